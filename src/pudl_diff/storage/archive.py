"""A zip archive, in any other store, as a read-only store.

The archive is never unpacked as a whole. A member is extracted on request to a path that the caller
chooses, so each process extracts only what it compares, and no member's name reaches a file system.
"""

import io
import os
import stat
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from weakref import WeakValueDictionary, finalize

from pudl_diff.errors import DatasetError
from pudl_diff.storage.base import ByteRange, FileMetadata, Store, require_range_length
from pudl_diff.storage.factory import get_store
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.concurrency import REMOTE_LIMITS, check_cancelled
from pudl_diff.utilities.formatting import format_bytes

MAX_ARCHIVE_BYTES = 50_000_000_000
"""The limit for the archive's own size, and for the total size of its members."""
MAX_MEMBER_COUNT = 100_000
MAX_CENTRAL_DIRECTORY_BYTES = 20_000_000
MAX_COMPRESSION_RATIO = 100
RATIO_EXEMPT_BYTES = 500_000_000
"""Members up to this total size may have any compression ratio."""

_BLOCK_BYTES = 8 << 20
_ENCRYPTED_FLAG = 1
_READ_ONLY_MESSAGE = "zip archives are read-only"
_REMEDY = "If you trust the archive, extract it and compare the directory"


@dataclass(frozen=True)
class ArchiveVersion:
    """One version of an archive, and the settings for reading it."""

    url: str
    file: FileMetadata
    billing_project: str | None
    authenticated: bool

    @property
    def container(self) -> Store:
        """This process's store for `url`."""
        return get_store(
            self.url, billing_project=self.billing_project, authenticated=self.authenticated
        )


_open_stores: WeakValueDictionary[ArchiveVersion, ArchiveStore] = WeakValueDictionary()


def open_archive(archive: ArchiveVersion) -> ArchiveStore:
    """Return a store for `archive`, shared with other users so that its index is read once."""
    store = ArchiveStore(archive)
    return _open_stores.setdefault(archive, store) if archive.file.version else store


class ArchiveStore(Store):
    """The members of one version of an archive. Their URLs are below the archive's own."""

    limits = REMOTE_LIMITS
    is_writable = False

    def __init__(self, archive: ArchiveVersion) -> None:
        self.url = archive.url
        self._archive = archive
        self._content = _ArchiveContent(archive)
        self._members: dict[str, zipfile.ZipInfo] | None = None
        self._idle_zip_files: list[zipfile.ZipFile] = []
        self._index_lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_archive, (self._archive,)

    def join_url(self, url: str, name: str) -> str:
        return self._archive.container.join_url(url, name)

    def split_url(self, url: str) -> tuple[str, str]:
        return self._archive.container.split_url(url)

    def format_url(self, url: str) -> str:
        return self._archive.container.format_url(url)

    def decode_path(self, relative_url: str) -> str:
        return self._archive.container.decode_path(relative_url)

    def is_access_denied(self, error: Exception) -> bool:
        return self._archive.container.is_access_denied(error)

    def format_error(self, error: BaseException, url: str) -> str:
        return self._archive.container.format_error(error, url)

    def get_cache_key(self, url: str, file: FileMetadata) -> str | None:
        key = self._archive.container.get_cache_key(self.url, self._archive.file)
        return key and f"{key} {self._get_member_name(url)}"

    def list_entries(self, url: str, *, recursive: bool) -> Iterator[FileMetadata | str]:
        prefix = f"{self._get_member_name(url)}/".lstrip("/")
        subdirectories: dict[str, None] = {}
        for name, member in self._load_members().items():
            if not name.startswith(prefix):
                continue
            relative_name = name.removeprefix(prefix)
            if recursive or "/" not in relative_name:
                yield FileMetadata(
                    relative_name, member.file_size, _get_version(self._archive.file)
                )
            else:
                subdirectories[relative_name.partition("/")[0]] = None
        yield from subdirectories

    def stat(self, url: str) -> FileMetadata | None:
        """Return a member's metadata, with the current version of the archive."""
        if not (current := self._archive.container.stat(self.url)):
            return None
        member = self._load_members().get(self._get_member_name(url))
        return FileMetadata("", member.file_size, _get_version(current)) if member else None

    def read(self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None) -> bytes:
        start, stop = byte_range or (0, -1)
        with self._open_member(url) as content:
            return content.read(stop)[start:]

    def download(self, url: str, target: Path, pinned: FileMetadata | None) -> None:
        with self._open_member(url) as content, target.open("wb") as output:
            while block := content.read(_BLOCK_BYTES):
                check_cancelled()
                output.write(block)
        if pinned and (size_bytes := target.stat().st_size) != pinned.size:
            raise DatasetError(
                f"member {self._get_member_name(url)!r} has {size_bytes:,} bytes; "
                f"the archive declares {pinned.size:,}"
            )

    def write(self, url: str, content: bytes | Path) -> None:
        raise DatasetError(_READ_ONLY_MESSAGE)

    def delete(self, url: str) -> None:
        raise DatasetError(_READ_ONLY_MESSAGE)

    def _get_member_name(self, url: str) -> str:
        relative_url = self.format_url(url).removeprefix(self.format_url(self.url))
        return self.decode_path(relative_url).removeprefix("/")

    @contextmanager
    def _open_member(self, url: str) -> Iterator[IO[bytes]]:
        """Yield a stream that ends at the member's declared size, and verifies its CRC-32 there."""
        name = self._get_member_name(url)
        if not (member := self._load_members().get(name)):
            raise DatasetError(f"the archive has no member {name!r}")
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise DatasetError(f"member {name!r} is encrypted. {_REMEDY}")
        # For other methods, zipfile does not bound the output of one decompression step.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DatasetError(
                f"member {name!r} has compression method {member.compress_type}; "
                f"expected 0 (none) or 8 (Deflate). {_REMEDY}"
            )
        # A ZipFile serializes its reads, so each concurrent reader takes its own.
        with self._index_lock:
            idle_zip_files = self._idle_zip_files
            zip_file = idle_zip_files.pop() if idle_zip_files else self._content.open_zip_file()
        try:
            with zip_file.open(member) as content:
                yield content
        finally:
            idle_zip_files.append(zip_file)

    def _load_members(self) -> dict[str, zipfile.ZipInfo]:
        with self._index_lock:
            if self._members is None:
                self._content.ensure_seekable()
                zip_file = self._content.open_zip_file()
                self._members = _validate_members(zip_file.infolist(), self._content.size_bytes)
                self._idle_zip_files.append(zip_file)
            return self._members


class _ArchiveContent:
    """The bytes of an archive. Its index is requested once, for any number of `ZipFile`s."""

    def __init__(self, archive: ArchiveVersion) -> None:
        self.size_bytes = archive.file.size
        self._archive = archive
        self._local_copy: io.BufferedRandom | None = None
        self._index_ranges: dict[ByteRange, bytes] = {}

    def ensure_seekable(self) -> None:
        """Without range requests, copy the archive to an unlinked file that this object owns."""
        archive = self._archive
        _require_size_within_limit("archive size", self.size_bytes)
        if archive.container.supports_ranges(archive.url, archive.file):
            return
        with create_scratch_directory() as scratch:
            path = Path(scratch, "archive.zip")
            archive.container.download(archive.url, path, archive.file)
            self.size_bytes = path.stat().st_size
            self._local_copy = path.open("r+b")
            finalize(self, self._local_copy.close)
        _require_size_within_limit("archive size", self.size_bytes)

    def open_zip_file(self) -> zipfile.ZipFile:
        """Return a new `ZipFile`, which holds no resource that needs closing."""
        reader = _RangeReader(self._read_index_range, self.size_bytes)
        try:
            zip_file = zipfile.ZipFile(reader)
        except zipfile.BadZipFile as error:
            raise DatasetError(f"the file is not a valid zip archive ({error})") from error
        reader.read_range = self._read_range
        return zip_file

    def _read_index_range(self, byte_range: ByteRange) -> bytes:
        """zipfile reads the whole central directory at once, and then parses all of it."""
        size_bytes = byte_range[1] - byte_range[0]
        _require_size_within_limit(
            "central directory size", size_bytes, MAX_CENTRAL_DIRECTORY_BYTES
        )
        if byte_range not in self._index_ranges:
            self._index_ranges[byte_range] = self._read_range(byte_range)
        return self._index_ranges[byte_range]

    def _read_range(self, byte_range: ByteRange) -> bytes:
        archive, (start, stop) = self._archive, byte_range
        if self._local_copy:
            return os.pread(self._local_copy.fileno(), stop - start, start)
        try:
            content = archive.container.read(archive.url, byte_range, archive.file)
        except OSError as error:  # zipfile would report it as an invalid archive
            raise DatasetError(archive.container.format_error(error, archive.url)) from error
        return require_range_length(content, byte_range)


class _RangeReader(io.BufferedIOBase):
    """A seekable file that calls `read_range` once for each read."""

    def __init__(self, read_range: Callable[[ByteRange], bytes], size_bytes: int) -> None:
        self.read_range = read_range
        self._size_bytes = size_bytes
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size_bytes}
        if (position := origins[whence] + offset) < 0:
            raise OSError(f"offset {position} is before the start of the archive")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size_bytes if size is None or size < 0 else min(start + size, self._size_bytes)
        if stop <= start:
            return b""
        self._position = stop
        return self.read_range((start, stop))


def _get_version(archive_file: FileMetadata) -> str:
    return f"{archive_file.size} {archive_file.version}"


def _require_size_within_limit(subject: str, size_bytes: int, max_bytes: int | None = None) -> None:
    max_bytes = max_bytes or MAX_ARCHIVE_BYTES
    if size_bytes > max_bytes:
        raise DatasetError(
            f"{subject} {format_bytes(size_bytes)} is over the limit of "
            f"{format_bytes(max_bytes)} for a zip archive. {_REMEDY}"
        )


def _validate_members(
    members: list[zipfile.ZipInfo], archive_bytes: int
) -> dict[str, zipfile.ZipInfo]:
    """Return the regular files by normalized path, or raise `DatasetError` for an unsafe member."""
    if len(members) > MAX_MEMBER_COUNT:
        raise DatasetError(
            f"member count {len(members):,} is over the limit of {MAX_MEMBER_COUNT:,} "
            f"for a zip archive. {_REMEDY}"
        )
    total_bytes = sum(member.file_size for member in members)
    _require_size_within_limit("extracted size", total_bytes)
    if total_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * archive_bytes):
        raise DatasetError(
            f"extracted size {format_bytes(total_bytes)} is over the limit of "
            f"{MAX_COMPRESSION_RATIO} times the archive size, {format_bytes(archive_bytes)}. "
            f"{_REMEDY}"
        )
    files = {}
    for member in members:
        windows_path = PureWindowsPath(member.filename)
        if windows_path.anchor or ".." in windows_path.parts:
            raise DatasetError(f"member {member.filename!r} has a path outside the archive")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise DatasetError(f"member {member.filename!r} is a symbolic link")
        name = "/".join(windows_path.parts)
        if member.filename.endswith(("/", "\\")) or name.partition("/")[0] in ("", "__MACOSX"):
            continue
        if name in files:
            raise DatasetError(f"the archive has two members named {name!r}")
        files[name] = member
    return files
