"""The data scripts in the details directory, which scripts.js loads.

A page opened from `file://` can't fetch files, but it can load scripts.
"""

import hashlib
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from pudl_diff.report_directory.layout import DETAILS_DIRECTORY


class DataScript(NamedTuple):
    """A script's path relative to the report directory, and its content."""

    path: str
    content: bytes

    @classmethod
    def from_json(cls, prefix: str, json: bytes) -> Self:
        """Wrap `json` in a script that is named after `prefix` and its content."""
        return cls(get_script_path(prefix, json), wrap_json(json))


def encode_json(data: Any) -> bytes:
    """Encode `data` in ASCII, which a script needs if it is served without a charset."""
    return to_json(data, ensure_ascii=True)


def wrap_json(json: bytes) -> bytes:
    """Return a script that passes `json` to the page."""
    return b"receiveData(%s);\n" % json


def get_script_path(prefix: str, identity: bytes) -> str:
    """Return a path with the hash of `identity`, so that no browser uses a stale cached script."""
    return f"{DETAILS_DIRECTORY}/{prefix}-{hashlib.sha256(identity).hexdigest()[:16]}.js"
