"""The cache of downloads and of the Vega bundle that local runs share.

An entry is one file: the SHA-256 of its key and content, then the content. It is renamed into place
when complete, and readers verify a private copy, so eviction needs no coordination with them.
"""

import fcntl
import hashlib
import io
import logging
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Self

from pydantic import ByteSize, TypeAdapter, ValidationError

from pudl_diff.config import environment
from pudl_diff.errors import SettingsError
from pudl_diff.utilities.concurrency import check_cancelled

DEFAULT_CACHE_BYTES = 5_000_000_000

_BLOCK_BYTES = 1 << 20
_DIGEST_BYTES = hashlib.sha256().digest_size
_FILE_NAME = re.compile(r"[0-9a-f]{64}\.(entry|\w+\.partial)")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileCache:
    """A directory of entries, private to the user. An I/O error counts as a cache miss."""

    directory: Path
    capacity_bytes: int

    @classmethod
    def from_environment(cls) -> Self | None:
        """Return the user's cache, or None in a nightly, branch or release build.

        Raises:
            SettingsError: `PUDL_DIFF_CACHE_SIZE` is not a size.
        """
        if environment.get_build_id() or environment.get_git_tag():
            return None
        from platformdirs import user_cache_dir

        size = environment.get_setting("cache_size") or DEFAULT_CACHE_BYTES
        try:
            capacity_bytes = int(TypeAdapter(ByteSize).validate_python(size))
        except ValidationError as error:
            raise SettingsError(
                f"PUDL_DIFF_CACHE_SIZE={size!r} is not a size such as 5GB"
            ) from error
        location = environment.get_setting("cache") or user_cache_dir("pudl_diff")
        return cls(Path(location).expanduser() / "entries-v1", capacity_bytes)

    def load(self, key: str, target: Path) -> bool:
        """Copy the entry for `key` to `target`, and return whether it was there and intact."""
        return self._read_entry(key, lambda: target.open("wb"))

    def load_bytes(self, key: str) -> bytes | None:
        """Return the entry for `key`, or None if it is missing or corrupt."""
        output = io.BytesIO()
        return output.getvalue() if self._read_entry(key, lambda: nullcontext(output)) else None

    def store(self, key: str, source: Path | bytes) -> None:
        """Save a copy of `source` under `key`, unless it alone exceeds the capacity."""
        path = self._get_entry_path(key)
        try:
            size_bytes = source.stat().st_size if isinstance(source, Path) else len(source)
            if size_bytes + _DIGEST_BYTES > self.capacity_bytes:
                return
            self._ensure_private_directory()
            with (
                source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as content,
                tempfile.NamedTemporaryFile(
                    prefix=f"{path.stem}.",
                    suffix=".partial",
                    dir=self.directory,
                    delete_on_close=False,
                ) as entry,
            ):
                fcntl.flock(entry, fcntl.LOCK_EX)  # tells `_evict_entries` that its writer is alive
                entry.seek(_DIGEST_BYTES)
                digest = _copy_with_digest(key, content, entry)
                entry.seek(0)
                entry.write(digest)
                entry.flush()
                with suppress(FileNotFoundError):  # it was evicted before it was locked
                    Path(entry.name).replace(path)
            self._evict_entries()
        except OSError as error:
            _warn_once(self.directory, error.strerror or str(error))

    def _read_entry(
        self, key: str, open_output: Callable[[], AbstractContextManager[IO[bytes]]]
    ) -> bool:
        path = self._get_entry_path(key)
        try:
            self._ensure_private_directory()
            with path.open("rb") as entry, open_output() as output:
                os.utime(entry.fileno())
                expected_digest = entry.read(_DIGEST_BYTES)
                is_intact = _copy_with_digest(key, entry, output) == expected_digest
            self._evict_entries()
        except OSError:
            return False
        return is_intact

    def _get_entry_path(self, key: str) -> Path:
        return self.directory / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.entry"

    def _ensure_private_directory(self) -> None:
        for directory in (self.directory.parent, self.directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (owner_id := self.directory.lstat().st_uid) != os.geteuid():
            raise PermissionError(
                f"the directory belongs to user {owner_id}; expected {os.geteuid()}"
            )
        self.directory.chmod(0o700)

    def _evict_entries(self) -> None:
        """Delete killed writers' partial files, and the least recently used excess entries."""
        entries = []
        for path in self.directory.iterdir():
            if not _FILE_NAME.fullmatch(path.name):
                continue
            with suppress(FileNotFoundError, BlockingIOError):  # another process is at work on it
                if path.suffix == ".entry":
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
                else:
                    with path.open("rb") as partial_file:
                        fcntl.flock(partial_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        path.unlink()
        total_bytes = 0
        for _, size_bytes, path in sorted(entries, reverse=True):
            total_bytes += size_bytes
            if total_bytes > self.capacity_bytes:
                path.unlink(missing_ok=True)


def fetch_through_cache(key: str | None, target: Path, download: Callable[[], Path | None]) -> Path:
    """Fill `target` from the user's cache or else with `download`, and return the file's path.

    Args:
        key: Identifies the content. None bypasses the cache.
        target: A scratch path.
        download: Writes `target`, or returns the path of a local copy, which is not cached.
    """
    if not key or not (file_cache := FileCache.from_environment()):
        return download() or target
    if not file_cache.load(key, target):
        if copy_path := download():
            return copy_path
        file_cache.store(key, target)
    return target


def _copy_with_digest(key: str, source: IO[bytes], target: IO[bytes]) -> bytes:
    """Copy the rest of `source`, and return the SHA-256 of `key` and the copied bytes."""
    hasher = hashlib.sha256(ascii(key).encode())
    while block := source.read(_BLOCK_BYTES):
        check_cancelled()
        hasher.update(block)
        target.write(block)
    return hasher.digest()


@cache
def _warn_once(directory: Path, cause: str) -> None:
    logger.warning(
        "Can't write to the cache %s: %s. Set PUDL_DIFF_CACHE to another directory",
        directory,
        cause,
    )
