"""The only uses of s3fs's and gcsfs's private names. tests/storage/test_clients.py pins them.

Their public blocking methods can't be cancelled, and can't pin a read to a version.
"""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any


async def call_s3(client: Any, operation: str, **parameters: Any) -> Any:
    """Return the response to one S3 API operation, with the client's retries."""
    return await client._call_s3(operation, **parameters)


async def retry_s3(client: Any, function: Callable[[], Awaitable[bytes]]) -> bytes:
    """Await `function()` with the client's retries and its translation of errors."""
    from s3fs.core import _error_wrapper

    return bytes(await _error_wrapper(function, retries=client.retries))


async def get_gcs_json(client: Any, template: str, *segments: str, **query: str | None) -> Any:
    """Return the JSON API's response. `segments` are quoted into the `{}` of `template`."""
    return await client._call("GET", template, *segments, json_out=True, **query)


async def get_gcs_media(client: Any, path: str, headers: dict[str, str], **query: Any) -> bytes:
    """Return the body of the response for `path`, which is relative to the client's endpoint."""
    _, content = await client._call("GET", f"{client._location}/{path}", headers=headers, **query)
    return bytes(content)


async def upload_object(client: Any, url: str, content: bytes | Path, **options: Any) -> None:
    """Upload bytes or a local file."""
    if isinstance(content, Path):
        await client._put_file(str(content), url, **options)
    else:
        await client._pipe_file(url, content, **options)


async def delete_object(client: Any, url: str) -> None:
    """Delete one object."""
    await client._rm_file(url)
