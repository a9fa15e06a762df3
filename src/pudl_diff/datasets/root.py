"""A local directory, bucket prefix or web location, and I/O on paths relative to it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pudl_diff.config import environment
from pudl_diff.errors import DatasetError, SettingsError, format_error
from pudl_diff.storage.base import (
    AccessDeniedError,
    ByteRange,
    FileMetadata,
    Store,
    require_range_length,
)
from pudl_diff.storage.factory import REMOTE_STORE_TYPES, get_store
from pudl_diff.storage.object_store import ObjectStore

if TYPE_CHECKING:
    from pudl_diff.storage.archive import ArchiveStore

__all__ = ["DirectoryListing", "FileMetadata", "Root"]


@dataclass(frozen=True)
class DirectoryListing:
    """The contents of a directory. Names are relative to the root."""

    files: dict[str, FileMetadata]
    subdirectories: list[str]
    errors: dict[str, str] = field(default_factory=dict)
    """The cause for each subdirectory that `Root.list_tree` could not list."""


@dataclass(frozen=True, repr=False)
class Root:
    """A base location and its access settings. It has no connection, so it can be pickled.

    Methods take paths relative to the root. Those that do I/O raise `DatasetError` on failure.
    """

    url: str
    """An absolute path with links resolved, or a URL without a trailing slash."""
    billing_project: str | None = None
    """The project that pays for reading a requester-pays GCS bucket."""
    authenticated: bool = False
    """Use credentials even for PUDL's public S3 bucket, which writing to it requires."""
    link: str | None = field(default=None, compare=False)
    """The absolute path of the symbolic link that was given as the location, if it was one."""
    archive: ArchiveStore | None = field(default=None, compare=False)
    """The zip archive that `url` is in. `open_archive` sets it."""

    @classmethod
    def at(
        cls,
        location: str | os.PathLike[str],
        *,
        billing_project: str | None = None,
        authenticated: bool = False,
    ) -> Self:
        """Parse a location, without any request.

        Args:
            location: A path, a `file` URL, or a URL with a scheme in `REMOTE_STORE_TYPES`.
            billing_project: Defaults to `$GCP_BILLING_PROJECT`.
            authenticated: Use credentials even for PUDL's public S3 bucket.

        Raises:
            SettingsError: `location` is empty, malformed or has another scheme.
        """
        text = str(location)
        if not text:
            raise SettingsError("location is empty; expected a path or URL")
        scheme = text.partition("://")[0].lower() if "://" in text else ""
        store_type = REMOTE_STORE_TYPES.get(scheme)
        if not store_type and scheme not in ("", "file"):
            raise SettingsError(
                f"unsupported URL scheme {scheme}://; expected a path, or one of the schemes "
                f"{', '.join(REMOTE_STORE_TYPES)} and file"
            )
        if store_type and issubclass(store_type, ObjectStore):
            billing_project = billing_project or environment.get_billing_project()
            return cls(store_type.normalize_url(text), billing_project, authenticated)
        try:
            if store_type:
                return cls(store_type.normalize_url(text))
            path = Path.from_uri(text) if scheme else Path(text).expanduser()
            link = str(path.parent.resolve() / path.name) if path.is_symlink() else None
            return cls(str(path.resolve()), link=link)
        except (ValueError, OSError, RuntimeError) as error:
            subject = f"{scheme} URL" if scheme else f"path {text!r}"  # a URL may have credentials
            raise SettingsError(f"invalid {subject}: {format_error(error)}") from error

    @property
    def store(self) -> Store:
        """The archive's store, or else the one for the scheme of `url`."""
        return self.archive or get_store(
            self.url, billing_project=self.billing_project, authenticated=self.authenticated
        )

    @property
    def scheme(self) -> str:
        """`s3`, `gs`, `https` or `http`; empty for a local path."""
        return "" if self.url.startswith("/") else self.url.partition("://")[0]

    def __str__(self) -> str:
        """Return the location without any password or token, safe to show and to record."""
        return self.store.format_url(self.url)

    def __repr__(self) -> str:
        return f"Root({str(self)!r})"

    def __truediv__(self, name: str) -> Self:
        if not name:
            return self
        return replace(self, url=self.store.join_url(self.url, name), link=None)

    def split(self) -> tuple[Self, str]:
        """Return the parent and the base name, which is empty at the top level."""
        parent_url, basename = self.store.split_url(self.url)
        return replace(self, url=parent_url, link=None), basename

    def get_relative_path(self, url: str) -> str | None:
        """Return the path of `url` relative to the root, or None if it is outside the root."""
        path = self.store.decode_path(url.removeprefix(f"{self}/"))
        return None if "://" in path or ".." in path.split("/") else path

    def get_path(self, name: str = "") -> Path:
        """Return the path of a file in a root that the caller created from a local path."""
        return Path(self.url, name)

    def find_local_path(self, name: str = "") -> Path | None:
        """Return the path at which a file can be opened without a download, or None."""
        return None if self.scheme or self.archive else Path((self / name).url)

    def find_backing_path(self, name: str) -> Path | None:
        """Return the local file that stores `name`, which may be an archive, or None."""
        return (
            None if self.scheme else Path(self.archive.url if self.archive else (self / name).url)
        )

    def open_archive(self, file: FileMetadata) -> Self:
        """Return a root for the members of the zip archive at this location, pinned to `file`."""
        from pudl_diff.storage.archive import ArchiveVersion, open_archive

        version = ArchiveVersion(self.url, file, self.billing_project, self.authenticated)
        return replace(self, archive=open_archive(version))

    def list_directory(self, directory: str = "") -> DirectoryListing:
        """List a directory's direct children. A missing one is empty; a missing bucket fails."""
        return self._list_entries(directory, recursive=False)

    def walk(self, directory: str = "") -> dict[str, FileMetadata]:
        """Return the files at any depth in `directory`, by path relative to the root."""
        return self._list_entries(directory, recursive=True).files

    def list_tree(self) -> DirectoryListing:
        """Return the files at any depth, and an error for each unreadable direct subdirectory.

        A bucket takes one request for each 1,000 objects, and gives no `subdirectories`.
        """
        if not self.store.has_directories:
            return self._list_entries("", recursive=True)
        listing = self.list_directory()
        for directory in listing.subdirectories:
            try:
                listing.files.update(self.walk(directory))
            except DatasetError as error:
                cause = self.store.format_error(error.__cause__ or error, self.url)
                listing.errors[directory] = cause
        return listing

    def stat(self, name: str) -> FileMetadata | None:
        """Return a file's current metadata, or None if it does not exist."""
        with self._translate_errors("find", name) as url:
            file = self.store.stat(url)
        return file and replace(file, name=name)

    def has_entry(self, name: str) -> bool:
        """Return whether a write to `name` would collide with a file, directory or link."""
        with self._translate_errors("find", name) as url:
            return self.store.has_entry(url)

    def is_inside(self, name: str) -> bool:
        """Return whether the directory of `name` is under the root once links are resolved."""
        path = self.find_local_path(name)
        return not path or path.parent.resolve().is_relative_to(self.get_path().resolve())

    def get_first_part_size(self, name: str) -> int | None:
        """Return the part size of a multipart upload, or None if the store does not report it."""
        with self._translate_errors("find", name) as url:
            return self.store.get_first_part_size(url)

    def has_cryptographic_checksum(self, file: FileMetadata) -> bool:
        """Return whether the checksum that the store lists for `file` is an MD5 of its content."""
        with self._pin_version("find", file) as (url, _):
            return self.store.has_cryptographic_checksum(url, file)

    def get_cache_key(self, file: FileMetadata) -> str | None:
        """Return a key that no other content can have, or None if `file` must not be cached."""
        return self.store.get_cache_key((self / file.name).url, file)

    def is_copy_of(self, file: FileMetadata, path: Path) -> bool:
        """Return whether `file` is verified, without a download, to be an upload of `path`."""
        with self._translate_errors("verify", file.name) as url:
            return self.store.is_copy_of(url, file, path)

    def read(self, file: str | FileMetadata, byte_range: ByteRange | None = None) -> bytes:
        """Return a file or a range of it. A `FileMetadata` pins the read to its version."""
        if byte_range and byte_range[0] == byte_range[1]:  # HTTP has no empty range
            return b""
        with self._pin_version("read", file) as (url, pinned):
            return require_range_length(self.store.read(url, byte_range, pinned), byte_range)

    def download(self, file: str | FileMetadata, target: Path) -> None:
        """Copy a file to `target` and verify it. A `FileMetadata` pins the copy to its version."""
        with self._pin_version("fetch", file) as (url, pinned):
            self.store.download(url, target, pinned)

    def finish_download(self, file: FileMetadata, target: Path) -> None:
        """Verify and decode `target`, which range requests filled with the bytes of `file`."""
        with self._pin_version("fetch", file) as (url, _):
            self.store.finish_download(url, target, file)

    def detect_modification(self, file: FileMetadata) -> DatasetError | None:
        """Return the error to raise if `file` was replaced or deleted since it was listed."""
        current = self.stat(file.name)
        if current and (current.size, current.version) == (file.size, file.version):
            return None
        if file.dangling_target and not current:
            return None
        change_kind = "replaced" if current else "deleted"
        return DatasetError(f"{self / file.name} was {change_kind} during the comparison")

    def write(self, name: str, content: bytes | Path) -> None:
        """Store bytes, or a copy of a local file. A bucket serves it with its content type."""
        with self._translate_errors("write", name) as url:
            self.store.write(url, content)

    def write_atomically(
        self, name: str, content: bytes | Path, *, temporary_name: str | None = None
    ) -> None:
        """Write so that no reader sees a partial file, through `temporary_name` if necessary."""
        temporary_file = self / (temporary_name or f"{name}.{uuid.uuid4().hex}.partial")
        with self._translate_errors("write", name) as url:
            self.store.write_atomically(url, content, temporary_file.url)

    def move_file(self, source: Path, name: str) -> None:
        """Store the local file `source` as `name`. `source` may no longer exist afterwards."""
        with self._translate_errors("write", name) as url:
            self.store.move_file(source, url)

    def delete(self, name: str) -> None:
        """Delete one file, if it exists."""
        with self._translate_errors("delete", name) as url, suppress(FileNotFoundError):
            self.store.delete(url)

    def remove_empty_directories(self, directory: str = "") -> None:
        """Remove the empty directories under `directory`, and itself if it is then empty."""
        if local_directory := self.find_local_path(directory):
            for path, _, _ in local_directory.walk(top_down=False):
                with suppress(OSError):  # the directory is not empty
                    path.rmdir()

    def _list_entries(self, directory: str, *, recursive: bool) -> DirectoryListing:
        prefix = f"{directory}/" if directory else ""
        listing = DirectoryListing({}, [])
        with self._translate_errors("list", directory) as url:
            for entry in self.store.list_entries(url, recursive=recursive):
                if isinstance(entry, str):
                    listing.subdirectories.append(prefix + entry)
                else:
                    listing.files[prefix + entry.name] = replace(entry, name=prefix + entry.name)
        return listing

    @contextmanager
    def _pin_version(
        self, operation: str, file: str | FileMetadata
    ) -> Iterator[tuple[str, FileMetadata | None]]:
        """Like `_translate_errors`, but report a pinned file's modification as the cause."""
        name, pinned = (file, None) if isinstance(file, str) else (file.name, file)
        try:
            with self._translate_errors(operation, name) as url:
                yield url, pinned
        except DatasetError as error:
            modification = None
            with suppress(DatasetError):
                modification = pinned and self.detect_modification(pinned)
            if modification:
                raise modification from error
            raise

    @contextmanager
    def _translate_errors(self, operation: str, name: str) -> Iterator[str]:
        """Yield the URL of `name`, and convert any exception to a `DatasetError`."""
        location = self / name
        try:
            yield location.url
        except Exception as error:  # the clients' exceptions have no common base class
            cause = self.store.format_error(error, location.url)
            error_type = AccessDeniedError if self.store.is_access_denied(error) else DatasetError
            raise error_type(f"Can't {operation} {location}: {cause}") from error
