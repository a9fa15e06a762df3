"""A web server as a read-only store. aiohttp loads on first use."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import wait
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit
from weakref import finalize

from pudl_diff.errors import DatasetError, SettingsError
from pudl_diff.storage.base import ByteRange, FileMetadata, mask_secrets
from pudl_diff.storage.object_store import RemoteStore, build_client_timeout, format_range

_READ_ONLY_MESSAGE = "HTTP locations are read-only"
_URL_SAFE_CHARACTERS = "%/:@!$&'()*+,;=?"


class HttpStore(RemoteStore):
    """A web server. It can be read, but not listed or written to."""

    is_listable = False
    is_writable = False

    @classmethod
    def normalize_url(cls, url: str) -> str:
        """Return the URL as it will be sent. The client must not requote it: it may be signed."""
        parts = urlsplit(url)
        if not parts.hostname:
            raise SettingsError(f"{parts.scheme}:// must be followed by a hostname")
        path, query = (
            quote(part, _URL_SAFE_CHARACTERS) for part in (parts.path.rstrip("/"), parts.query)
        )
        return urlunsplit((parts.scheme, parts.netloc, path, query, ""))

    @property
    def _loop(self) -> Any:
        from fsspec.asyn import get_loop

        return get_loop()

    def _create_client(self) -> Any:
        """Return an aiohttp session. Only a coroutine on `_loop` may call this."""
        from aiohttp import ClientSession

        # Requoting the target of a redirect would invalidate its signature.
        session = ClientSession(
            timeout=build_client_timeout(), trust_env=True, requote_redirect_url=False
        )
        finalize(self, _close_session, session, self._loop, os.getpid())
        return session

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
        raise DatasetError("HTTP has no directory listing")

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
            return f"the server returned HTTP status {status}"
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
        from yarl import URL

        # A server that compresses on request also changes the ETag.
        headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache"}
        if byte_range:
            headers["Range"] = format_range(byte_range)
        if pinned and _is_strong_etag(pinned.version):
            headers["If-Match"] = pinned.version
        async with self._client.request(
            method, URL(url, encoded=True), headers=headers
        ) as response:
            if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise FileNotFoundError
            response.raise_for_status()
            version = _get_version(response.headers)
            if pinned and pinned.version and version and version != pinned.version:
                raise DatasetError(f"the response has version {version}; expected {pinned.version}")
            yield response


def _close_session(session: Any, loop: Any, process_id: int) -> None:
    import asyncio

    if process_id == os.getpid():  # the loop's thread does not survive a fork
        wait([asyncio.run_coroutine_threadsafe(session.close(), loop)], timeout=1)


def _is_strong_etag(text: str) -> bool:
    return text.startswith('"')


def _get_version(headers: Mapping[str, str]) -> str:
    """Return a strong ETag alone: mirrors of the same bytes differ in Last-Modified."""
    etag = headers.get("ETag", "")
    if etag and not etag.startswith("W/"):
        return etag
    return f"{etag} {headers.get('Last-Modified', '')}".strip()
