"""The data that scripts.js loads: embedded in the page, or from a script in the details directory.

A page opened from `file://` can't fetch files, but it can load scripts.
"""

import base64
import hashlib
import zlib
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from pudl_diff.report_directory.layout import DETAILS_DIRECTORY


class DataScript(NamedTuple):
    """JSON data for the page's `loadScriptData(path)`."""

    path: str
    """The id of its element in the page, or else its path relative to the report directory."""
    content: str
    """The base64 of the JSON's zlib stream, in which no value can close an element."""

    @classmethod
    def from_json(cls, prefix: str, json: bytes) -> Self:
        """Compress `json` under a path that is named after `prefix` and its content."""
        return cls(get_script_path(prefix, json), compress_json(json))

    def to_file_content(self) -> bytes:
        """Return a script that passes the data to a page that doesn't embed it."""
        return f'receiveData("{self.content}");\n'.encode()


def encode_json(data: Any) -> bytes:
    """Encode `data` as JSON in ASCII."""
    return to_json(data, ensure_ascii=True)


def compress_json(json: bytes) -> str:
    """Return the base64 of the zlib stream of `json`."""
    return base64.b64encode(zlib.compress(json, level=3)).decode()


def get_script_path(prefix: str, identity: bytes) -> str:
    """Return a path with the hash of `identity`, so that no browser uses a stale cached script."""
    return f"{DETAILS_DIRECTORY}/{prefix}-{hashlib.sha256(identity).hexdigest()[:16]}.js"
