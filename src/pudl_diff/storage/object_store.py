"""What the remote stores share, on top of fsspec. Their libraries load on first use.

Listings and lookups call each store's API through its client. The clients' own `ls` and `info`
send several requests for one answer, and report a missing bucket as a missing file.
"""

import gzip
import re
import threading
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pudl_diff.errors import DatasetError, SettingsError, format_error
from pudl_diff.storage import clients
from pudl_diff.storage.base import (
    ByteRange,
    FileMetadata,
    Store,
    get_content_type,
    require_range_length,
)
from pudl_diff.storage.checksums import LocalChecksums, is_digest_etag
from pudl_diff.utilities.concurrency import (
    MAX_CONCURRENT_RANGES,
    POLL_INTERVAL_SECONDS,
    check_cancelled,
    map_concurrently,
    wait_for_result,
)

READ_TIMEOUT_SECONDS: float = 15
"""A request times out if no byte arrives for this long. A bucket's client then retries it."""
TOTAL_TIMEOUT_SECONDS: float = 180
"""The limit for one call with all its retries, which the clients nest up to 125 deep."""
RANGE_BYTES = 4 << 20

_MIN_UPLOAD_BYTES_PER_SECOND = 100_000
_UPLOAD_PART_BYTES = 16 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_BUCKET_NAME = re.compile(r"[\w.-]+", re.ASCII)
# Shared by all downloads, so that their memory doesn't grow with the number of tables.
_range_semaphore = threading.BoundedSemaphore(MAX_CONCURRENT_RANGES)


def compute_total_timeout(content: bytes | Path = b"") -> float:
    """Return the seconds that one call may take, including the upload of any `content`."""
    size_bytes = content.stat().st_size if isinstance(content, Path) else len(content)
    return TOTAL_TIMEOUT_SECONDS + size_bytes / _MIN_UPLOAD_BYTES_PER_SECOND


def build_client_timeout() -> Any:
    """Return aiohttp's timeout for a connection that has stalled."""
    from aiohttp import ClientTimeout

    # A plain number would limit the whole transfer, even while it makes progress.
    return ClientTimeout(sock_connect=READ_TIMEOUT_SECONDS, sock_read=READ_TIMEOUT_SECONDS)


def split_bucket_and_key(url: str) -> tuple[str, str]:
    """Return the bucket and the key of `url`. The key of the bucket itself is empty."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def format_range(byte_range: ByteRange) -> str:
    """Return the HTTP Range header for `byte_range`."""
    return f"bytes={byte_range[0]}-{byte_range[1] - 1}"


def download_ranges(
    read_range: Callable[[ByteRange], bytes], target: Path, byte_ranges: Iterable[ByteRange]
) -> None:
    """Write each range at its offset in the existing file `target`, with concurrent requests."""

    def download_range(byte_range: ByteRange) -> None:
        while not _range_semaphore.acquire(timeout=POLL_INTERVAL_SECONDS):
            check_cancelled()
        try:
            with target.open("r+b") as part:
                part.seek(byte_range[0])
                part.write(require_range_length(read_range(byte_range), byte_range))
        finally:
            _range_semaphore.release()

    request_ranges = [
        (offset, min(offset + RANGE_BYTES, stop))
        for start, stop in byte_ranges
        for offset in range(start, stop, RANGE_BYTES)
    ]
    map_concurrently(download_range, request_ranges, MAX_CONCURRENT_RANGES)


def _decompress_in_place(path: Path) -> None:
    with gzip.open(path) as source:
        path.unlink()
        with path.open("wb") as target:
            while block := source.read(RANGE_BYTES):
                check_cancelled()
                target.write(block)


class RemoteStore(Store):
    """A store behind an asynchronous client. The arguments are those of `factory.get_store`."""

    def __init__(self, authority: str, billing_project: str | None, authenticated: bool) -> None:
        self._authority = authority
        self._billing_project = billing_project
        self._authenticated = authenticated

    @classmethod
    @abstractmethod
    def normalize_url(cls, url: str) -> str:
        """Return the canonical form of a user's URL, or raise `SettingsError`."""

    @property
    def _loop(self) -> Any:
        return self._client.loop

    @cached_property
    def _client(self) -> Any:
        return self._create_client()

    @abstractmethod
    def _create_client(self) -> Any:
        """Import the client library, and return the client."""

    def _run_coroutine[Result](
        self, function: Callable[[], Awaitable[Result]], timeout: float | None
    ) -> Result:
        """Await `function()` on the client's loop. fsspec's blocking methods can't be cancelled."""
        import asyncio

        async def call_with_timeout() -> Result:
            try:
                async with asyncio.timeout(timeout) as deadline:
                    return await function()
            except TimeoutError as error:
                seconds = timeout if deadline.expired() else READ_TIMEOUT_SECONDS
                raise DatasetError(f"request timed out after {seconds:g} s") from error

        loop = self._loop
        return wait_for_result(asyncio.run_coroutine_threadsafe(call_with_timeout(), loop))

    def format_error(self, error: BaseException, url: str) -> str:
        return "no such file" if isinstance(error, FileNotFoundError) else format_error(error)


class ObjectStore(RemoteStore):
    """What S3 and GCS have in common: paged listings, ranged downloads and verified uploads."""

    scheme: ClassVar[str]

    @classmethod
    def normalize_url(cls, url: str) -> str:
        # The message omits the URL, which may be invalid because it contains credentials.
        if not _BUCKET_NAME.fullmatch(split_bucket_and_key(url)[0]):
            raise SettingsError(
                f"{cls.scheme}:// must be followed by a bucket name of letters, digits, . _ and -"
            )
        return f"{cls.scheme}://{url.partition('://')[2].rstrip('/')}"

    def split_url(self, url: str) -> tuple[str, str]:
        return super().split_url(url) if split_bucket_and_key(url)[1] else (url, "")

    def list_entries(self, url: str, *, recursive: bool) -> Iterator[FileMetadata | str]:
        bucket, key = split_bucket_and_key(url)
        prefix = f"{key}/" if key else ""
        token = None
        while True:
            try:
                files, prefixes, token = self._list_page(
                    bucket, prefix, "" if recursive else "/", token
                )
            except FileNotFoundError as error:
                raise DatasetError(f"no such bucket: {self._authority}") from error
            for file in files:
                if not file.name.endswith("/"):  # consoles mark a directory with an empty object
                    yield replace(file, name=file.name.removeprefix(prefix))
            yield from filter(None, (name.removeprefix(prefix)[:-1] for name in prefixes))
            if not token:
                return

    @abstractmethod
    def _list_page(
        self, bucket: str, prefix: str, delimiter: str, token: str | None
    ) -> tuple[list[FileMetadata], list[str], str | None]:
        """Return one page's objects and common prefixes, by full key, and the next page token."""

    def read(self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None) -> bytes:
        return self._run_coroutine(
            lambda: self._get_object(url, byte_range, pinned), compute_total_timeout()
        )

    @abstractmethod
    async def _get_object(
        self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None
    ) -> bytes:
        """Request an object, with the client's retries. Pinned reads return the stored bytes."""

    def download(self, url: str, target: Path, pinned: FileMetadata | None) -> None:
        if not (file := pinned or self.stat(url)):
            raise FileNotFoundError
        target.write_bytes(b"")
        download_ranges(
            lambda byte_range: self.read(url, byte_range, file), target, [(0, file.size)]
        )
        self.finish_download(url, target, file)

    def finish_download(self, url: str, target: Path, file: FileMetadata) -> None:
        is_verified = LocalChecksums(target, file.size).matches_remote_checksum(
            file, lambda: self.get_first_part_size(url)
        )
        if not is_verified and self._has_reproducible_checksum(url, file):
            raise DatasetError(
                f"the {file.size:,} downloaded bytes don't match the checksum in the listing, "
                f"{file.md5 or file.crc32c or file.etag}"
            )
        with target.open("rb") as content:
            is_gzip = content.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        if is_gzip and (self.stat(url) or file).content_encoding == "gzip":
            _decompress_in_place(target)

    @abstractmethod
    def _has_reproducible_checksum(self, url: str, file: FileMetadata) -> bool:
        """Whether `LocalChecksums` must reproduce the checksum of `file` from correct content."""

    def get_cache_key(self, url: str, file: FileMetadata) -> str | None:
        if not (file.md5 or file.crc32c or is_digest_etag(file.etag)):
            return None
        return f"{url} {file.size} {file.version} {file.etag} {file.md5} {file.crc32c}"

    def is_copy_of(self, url: str, file: FileMetadata, path: Path) -> bool:
        actual_type, expected_type = (
            header.partition(";")[0] for header in (file.content_type or "", get_content_type(url))
        )
        checksums = LocalChecksums(path, path.stat().st_size)
        return actual_type == expected_type and checksums.matches_remote_checksum(
            file, lambda: self.get_first_part_size(url)
        )

    def write(self, url: str, content: bytes | Path) -> None:
        options = self._build_upload_options(get_content_type(url))
        options["chunksize"] = _UPLOAD_PART_BYTES
        timeout = compute_total_timeout(content)
        try:
            self._run_coroutine(
                lambda: clients.upload_object(self._client, url, content, **options), timeout
            )
        except FileNotFoundError as error:
            raise DatasetError(f"no such bucket: {self._authority}") from error

    @abstractmethod
    def _build_upload_options(self, content_type: str) -> dict[str, Any]:
        """Return the client's arguments for uploading a file of `content_type`."""

    def delete(self, url: str) -> None:
        self._run_coroutine(
            lambda: clients.delete_object(self._client, url), compute_total_timeout()
        )
