"""A web server as a read-only store. aiohttp loads on first use."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from pudl_diff.errors import DatasetError
from pudl_diff.storage.base import ByteRange, FileMetadata, mask_secrets
from pudl_diff.storage.object_store import RemoteStore, build_client_timeout, format_range

_READ_ONLY_MESSAGE = "a web server can only be read"


class HttpStore(RemoteStore):
    """A web server. It can be read, but not listed or written to."""

    is_listable = False
    is_writable = False

    def __init__(self, origin: str) -> None:
        self._origin = origin

    def _create_client(self) -> Any:
        from upath import UPath

        # Requoting the target of a redirect would invalidate its signature.
        session_options = {
            "timeout": build_client_timeout(),
            "trust_env": True,
            "requote_redirect_url": False,
        }
        return UPath(self._origin, encoded=True, client_kwargs=session_options).fs

    def join_url(self, url: str, name: str) -> str:
        parts = urlsplit(url)
        return parts._replace(path=f"{parts.path}/{quote(name)}").geturl()

    def split_url(self, url: str) -> tuple[str, str]:
        parts = urlsplit(url)
        parent_path, _, basename = parts.path.rpartition("/")
        return parts._replace(path=parent_path).geturl(), unquote(basename)

    def format_url(self, url: str) -> str:
        parts = urlsplit(url)
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))

    def decode_path(self, relative_url: str) -> str:
        return unquote(relative_url.partition("?")[0])

    def get_browser_url(self, url: str) -> str:
        return self.format_url(url)

    def list_entries(self, url: str, *, recursive: bool) -> Iterator[FileMetadata | str]:
        raise DatasetError("a web server's directories can't be listed")

    def stat(self, url: str) -> FileMetadata | None:
        from aiohttp import ClientResponseError

        async def request_metadata(method: str) -> FileMetadata:
            async with self._send_request(method, url) as response:
                is_encoded = response.headers.get("Content-Encoding", "identity") != "identity"
                size_bytes = 0 if is_encoded else response.content_length or 0
                return FileMetadata("", size_bytes, _get_version(response.headers))

        try:
            try:
                return self._run_coroutine(lambda: request_metadata("HEAD"), None)
            except ClientResponseError:  # a signed URL is valid for GET only
                return self._run_coroutine(lambda: request_metadata("GET"), None)
        except FileNotFoundError:
            return None

    def read(self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None) -> bytes:
        async def read_body() -> bytes:
            async with self._send_request("GET", url, byte_range, pinned) as response:
                return bytes(await response.read())

        return self._run_coroutine(read_body, None)

    def download(self, url: str, target: Path, pinned: FileMetadata | None) -> None:
        # In one stream, because not every web server supports range requests.
        async def copy_body() -> None:
            async with self._send_request("GET", url, None, pinned) as response:
                async for chunk in response.content.iter_any():
                    file.write(chunk)

        with target.open("wb") as file:
            self._run_coroutine(copy_body, None)

    def supports_ranges(self, url: str, file: FileMetadata) -> bool:
        async def request_status() -> int:
            async with self._send_request("GET", url, (0, 1), file) as response:
                return int(response.status)

        if not file.size:  # the server gave no length, or that of encoded content
            return False
        return self._run_coroutine(request_status, None) == HTTPStatus.PARTIAL_CONTENT

    def write(self, url: str, content: bytes | Path) -> None:
        raise DatasetError(_READ_ONLY_MESSAGE)

    def delete(self, url: str) -> None:
        raise DatasetError(_READ_ONLY_MESSAGE)

    def is_access_denied(self, error: Exception) -> bool:
        return getattr(error, "status", None) == HTTPStatus.FORBIDDEN

    def format_error(self, error: BaseException, url: str) -> str:
        # The client's messages contain the URL, including any token in it.
        if status := getattr(error, "status", None):
            return f"the server answered with status {status}"
        parts = urlsplit(url)
        return mask_secrets(super().format_error(error, url), [parts.query, parts.password])

    @asynccontextmanager
    async def _send_request(
        self,
        method: str,
        url: str,
        byte_range: ByteRange | None = None,
        pinned: FileMetadata | None = None,
    ) -> AsyncIterator[Any]:
        # A server that compresses on request also changes the ETag.
        headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache"}
        if byte_range:
            headers["Range"] = format_range(byte_range)
        if pinned and _is_strong_etag(pinned.version):
            headers["If-Match"] = pinned.version
        session = await self._client.set_session()
        encoded_url = self._client.encode_url(url)
        async with session.request(method, encoded_url, headers=headers) as response:
            if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise FileNotFoundError
            response.raise_for_status()
            version = _get_version(response.headers)
            if pinned and pinned.version and version and version != pinned.version:
                raise DatasetError(f"got version {version} instead of {pinned.version}")
            yield response


def _is_strong_etag(text: str) -> bool:
    return text.startswith('"')


def _get_version(headers: Mapping[str, str]) -> str:
    """Return a strong ETag alone: mirrors of the same bytes differ in Last-Modified."""
    etag = headers.get("ETag", "")
    if etag and not etag.startswith("W/"):
        return etag
    return f"{etag} {headers.get('Last-Modified', '')}".strip()
