"""The record of the files that belong to a dataset's copy, and so may be replaced or deleted."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DatasetError, SettingsError

MANIFEST_NAME = ".pudl_diff_copy.json"


@dataclass(frozen=True)
class CopiedFile:
    """A manifest entry. An interrupted update leaves an old and a new one for the same path."""

    path: str
    sha256: str
    version: str | None = None
    """The local file's version when it had this hash, which spares hashing it again."""
    source_key: str | None = None
    """The cache key of the remote object that it is a copy of."""


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a local file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DatasetError(f"Can't read {path}: {error.strerror}") from error


def read_manifest(directory: Root) -> dict[str, list[CopiedFile]]:
    """Return the entries by path. A directory without a manifest has none.

    Raises:
        SettingsError: The file is not a valid manifest.
    """
    entries: dict[str, list[CopiedFile]] = {}
    if directory.has_entry(MANIFEST_NAME):
        try:
            for fields in json.loads(directory.read(MANIFEST_NAME))["copied_files"]:
                entry = CopiedFile(**fields)
                entries.setdefault(entry.path, []).append(entry)
        except (ValueError, TypeError, KeyError) as error:
            raise SettingsError(
                f"{directory / MANIFEST_NAME} is not a valid list of copied files. "
                "Remove it, or copy to another directory"
            ) from error
    return entries


def write_manifest(directory: Root, entries: Iterable[CopiedFile], temporary_name: str) -> None:
    """Replace the manifest atomically, through the file `temporary_name`."""
    content = json.dumps({"copied_files": [*map(asdict, entries)]}, indent=1)
    directory.write_atomically(MANIFEST_NAME, content.encode(), temporary_name=temporary_name)


def find_matching_entry(
    directory: Root, file: FileMetadata, entries: list[CopiedFile]
) -> CopiedFile | None:
    """Return the entry that has the current content of `file`, with its current version."""
    if not entries or (directory / file.name).is_symlink() or not directory.is_inside(file.name):
        return None
    if entry := next((entry for entry in entries if entry.version == file.version), None):
        return entry
    sha256 = hash_file(directory.get_path(file.name))
    return next((replace(e, version=file.version) for e in entries if e.sha256 == sha256), None)
