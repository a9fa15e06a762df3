"""The local file system as a store."""

import fcntl
import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pudl_diff.errors import format_error
from pudl_diff.storage.base import ByteRange, FileMetadata, Store
from pudl_diff.utilities.concurrency import LOCAL_LIMITS


class LocalStore(Store):
    """The local file system. Its URLs are absolute paths."""

    limits = LOCAL_LIMITS
    supports_locking = True
    has_directories = True

    def list_entries(self, url: str, *, recursive: bool) -> Iterator[FileMetadata | str]:
        return self._list_directory(Path(url), (), recursive=recursive)

    def _list_directory(
        self, directory: Path, ancestors: tuple[Path, ...], *, recursive: bool
    ) -> Iterator[FileMetadata | str]:
        try:
            paths = sorted(directory.iterdir(), key=str)
        except FileNotFoundError, NotADirectoryError:
            return
        ancestors = (*ancestors, directory.resolve())
        for path in paths:
            if not path.is_dir():
                with suppress(FileNotFoundError):  # another process has just moved it
                    yield _read_metadata(path.name, path, follow_symlinks=path.exists())
            elif any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors):
                continue  # a symbolic link cycle
            elif not recursive:
                yield path.name
            else:
                for file in self._list_directory(path, ancestors, recursive=True):
                    if isinstance(file, FileMetadata):
                        yield replace(file, name=f"{path.name}/{file.name}")

    def stat(self, url: str) -> FileMetadata | None:
        path = Path(url)
        try:
            return None if path.is_dir() else _read_metadata("", path)
        except FileNotFoundError, NotADirectoryError:
            return None

    def has_entry(self, url: str) -> bool:
        return Path(url).exists(follow_symlinks=False)

    def is_missing_directory(self, url: str) -> bool:
        return not Path(url).is_dir()

    def is_symlink(self, url: str) -> bool:
        return Path(url).is_symlink()

    def find_symlink(self, url: str) -> str | None:
        return next((str(path) for path in Path(url).rglob("*") if path.is_symlink()), None)

    def resolve_symlinks(self, url: str) -> str:
        return os.path.realpath(url)

    def read(self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None) -> bytes:
        with Path(url).open("rb") as file:
            if not byte_range:
                return file.read()
            start, stop = byte_range
            file.seek(start)
            return file.read(stop - start)

    def download(self, url: str, target: Path, pinned: FileMetadata | None) -> None:
        shutil.copyfile(url, target)

    def is_copy_of(self, url: str, file: FileMetadata, path: Path) -> bool:
        try:
            return filecmp.cmp(path, url, shallow=False)
        except FileNotFoundError:  # another process has just deleted it
            return False

    def write(self, url: str, content: bytes | Path) -> None:
        Path(url).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, url)
        else:
            Path(url).write_bytes(content)

    def write_atomically(self, url: str, content: bytes | Path, temporary_url: str) -> None:
        try:
            self.write(temporary_url, content)
            Path(url).parent.mkdir(parents=True, exist_ok=True)
            Path(temporary_url).replace(url)
        finally:
            with suppress(OSError):  # it would mask the write's error
                Path(temporary_url).unlink()

    def move_file(self, source: Path, url: str) -> None:
        try:
            source.replace(url)
        except OSError:  # a rename needs an existing directory on the same file system
            self.write(url, source)

    def delete(self, url: str) -> None:
        Path(url).unlink()

    @contextmanager
    def lock_directory(self, url: str) -> Iterator[None]:
        Path(url).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(url, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)

    def format_error(self, error: BaseException, url: str) -> str:
        return getattr(error, "strerror", None) or format_error(error)


def _read_metadata(name: str, path: Path, *, follow_symlinks: bool = True) -> FileMetadata:
    status = path.stat(follow_symlinks=follow_symlinks)
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    target = str(path.readlink()) if not follow_symlinks and path.is_symlink() else None
    return FileMetadata(name, status.st_size, version, dangling_target=target)
