"""The interface of every store: the local file system, S3, GCS and HTTP."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from pudl_diff.errors import DatasetError, format_error
from pudl_diff.utilities.concurrency import REMOTE_LIMITS, ConcurrencyLimits

_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".md": "text/markdown; charset=utf-8",
    ".parquet": "application/vnd.apache.parquet",
    ".txt": "text/plain; charset=utf-8",
    ".zip": "application/zip",
}

TEXT_FILE_ENCODING = "utf-8-sig"
"""The codec of `.txt` and `.md` files: UTF-8 with a byte order mark.

Other tools, such as gcloud, upload them with no charset, and a browser then guesses the encoding.
JSON forbids the mark, so JSON files are ASCII.
"""

type ByteRange = tuple[int, int]
"""A start offset and an exclusive stop offset."""


class AccessDeniedError(DatasetError):
    """Status 403, which S3 also gives for a missing key if the caller can't list the bucket."""


@dataclass(frozen=True)
class FileMetadata:
    """A file's attributes at the time when it was listed."""

    name: str
    """The path relative to the root."""
    size: int
    version: str
    """Differs once the file has been replaced."""
    etag: str | None = None
    """The checksum that S3 computed."""
    md5: str | None = None
    """The checksums that GCS computed, in base64. A composite object has no MD5."""
    crc32c: str | None = None
    content_type: str | None = field(default=None, compare=False)
    """The Content-Type header. S3's listings omit it."""
    content_encoding: str | None = field(default=None, compare=False)
    """If `gzip`, the size and checksums are of compressed bytes. S3's listings omit it."""
    dangling_target: str | None = field(default=None, compare=False)
    """The missing target, if this is a dangling symbolic link."""

    @property
    def has_checksum(self) -> bool:
        """Whether the store lists a checksum for it."""
        return bool(self.etag or self.md5 or self.crc32c)


def get_content_type(name: str) -> str:
    """Return the Content-Type with which a bucket should serve the file `name`."""
    return _CONTENT_TYPES.get(Path(name).suffix, "application/octet-stream")


def require_range_length(content: bytes, byte_range: ByteRange | None) -> bytes:
    """Return `content`, or raise `DatasetError` if its length differs from `byte_range`'s."""
    if byte_range and len(content) != (expected_length := byte_range[1] - byte_range[0]):
        raise DatasetError(
            f"the read at offset {byte_range[0]:,} returned {len(content):,} bytes; "
            f"expected {expected_length:,}"
        )
    return content


class Store(ABC):
    """One kind of storage.

    Methods take absolute paths or URLs, and raise the client's own exceptions. The default
    implementations suit a flat key space with atomic writes and no symbolic links.
    """

    limits: ClassVar[ConcurrencyLimits] = REMOTE_LIMITS
    is_listable: ClassVar[bool] = True
    is_writable: ClassVar[bool] = True
    supports_locking: ClassVar[bool] = False
    """Whether `lock_directory` excludes other processes."""
    has_directories: ClassVar[bool] = False
    """Whether directories are entries, which can be empty or unreadable, and not key prefixes."""

    def join_url(self, url: str, name: str) -> str:
        """Return the URL of the relative path `name` under `url`."""
        return f"{url.rstrip('/')}/{name}"

    def split_url(self, url: str) -> tuple[str, str]:
        """Return the parent's URL and the base name, which is empty at the top level."""
        parent_url, _, basename = url.rpartition("/")
        return parent_url or "/", basename

    def format_url(self, url: str) -> str:
        """Return `url` without credentials."""
        return url

    def decode_path(self, relative_url: str) -> str:
        """Return the file name that a relative URL refers to."""
        return relative_url

    def get_browser_url(self, url: str) -> str | None:
        """Return the URL that a served web page can link to, or None if there is none."""
        return None

    @abstractmethod
    def list_entries(self, url: str, *, recursive: bool) -> Iterator[FileMetadata | str]:
        """Yield the files and, unless `recursive`, subdirectory names, relative to `url`."""

    @abstractmethod
    def stat(self, url: str) -> FileMetadata | None:
        """Return a file's metadata, or None if it does not exist. The caller sets `name`."""

    def has_entry(self, url: str) -> bool:
        """Return whether a write to `url` would collide with a file, directory or link."""
        return self.stat(url) is not None

    def is_missing_directory(self, url: str) -> bool:
        """Return whether `url` is known not to be a directory. Any key prefix is a valid one."""
        return False

    def is_symlink(self, url: str) -> bool:
        """Return whether `url` is a symbolic link."""
        return False

    def find_symlink(self, url: str) -> str | None:
        """Return any symbolic link under the directory `url`, or None."""
        return None

    def resolve_symlinks(self, url: str) -> str:
        """Return the canonical form of `url`."""
        return url

    @abstractmethod
    def read(self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None) -> bytes:
        """Return a file or a range of it. A remote store serves version `pinned` or fails."""

    @abstractmethod
    def download(self, url: str, target: Path, pinned: FileMetadata | None) -> None:
        """Copy version `pinned` of a file, or else the current version, to `target`."""

    def finish_download(self, url: str, target: Path, file: FileMetadata) -> None:
        """Verify and decode `target`, which range requests filled with the bytes of `file`."""
        return

    def supports_ranges(self, url: str, file: FileMetadata) -> bool:
        """Return whether `read` serves any range of the decoded content of `file`."""
        return not file.content_encoding

    def has_cryptographic_checksum(self, url: str, file: FileMetadata) -> bool:
        """Return whether the checksum that the store lists for `file` is an MD5 of its content."""
        return False

    def get_cache_key(self, url: str, file: FileMetadata) -> str | None:
        """Return a key that no other content can have, or None if `file` must not be cached."""
        return None

    def get_first_part_size(self, url: str) -> int | None:
        """Return the part size of a multipart upload, or None if the store does not report it."""
        return None

    def is_copy_of(self, url: str, file: FileMetadata, path: Path) -> bool:
        """Return whether `file` is verified, without a download, to be `write(url, path)`."""
        return False

    @abstractmethod
    def write(self, url: str, content: bytes | Path) -> None:
        """Store bytes, or a copy of a local file."""

    def write_atomically(self, url: str, content: bytes | Path, temporary_url: str) -> None:
        """Write so that no reader sees a partial file, through `temporary_url` if necessary."""
        self.write(url, content)

    def move_file(self, source: Path, url: str) -> None:
        """Store the local file `source`, which may no longer exist afterwards."""
        self.write(url, source)

    @abstractmethod
    def delete(self, url: str) -> None:
        """Delete a file. A missing one may raise `FileNotFoundError`."""

    def lock_directory(self, url: str) -> AbstractContextManager[None]:
        """Create and exclusively lock a directory, if the store `supports_locking`.

        Raises:
            BlockingIOError: Another process has the lock.
            OSError: The directory can't be created or opened.
        """
        return nullcontext()

    def is_access_denied(self, error: Exception) -> bool:
        """Return whether `error` represents HTTP status 403."""
        return False

    def format_error(self, error: BaseException, url: str) -> str:
        """Return a message, without credentials, for an error from an operation on `url`."""
        return format_error(error)


def mask_secrets(text: str, secrets: Iterable[str | None]) -> str:
    """Return `text` with `***` instead of each non-empty string in `secrets`."""
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return text
