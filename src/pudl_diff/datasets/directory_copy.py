"""Copying a dataset's files to a local directory, with a manifest of the copied files."""

import filecmp
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.descriptor import DESCRIPTOR_NAMES, find_schema_file
from pudl_diff.datasets.download import (
    DownloadCache,
    map_table_files,
    match_reference_paths,
    require_local_files_unchanged,
)
from pudl_diff.datasets.paths import Inventory, list_ancestors, may_contain_parquet
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.errors import DatasetError, SettingsError
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import format_list

MANIFEST_NAME = ".pudl_diff_copy.json"

_STAGED_NAME = re.compile(r"\._[0-9a-f]{64}\.partial")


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
    if (
        not entries
        or directory.get_path(file.name).is_symlink()
        or not directory.is_inside(file.name)
    ):
        return None
    if entry := next((entry for entry in entries if entry.version == file.version), None):
        return entry
    sha256 = hash_file(directory.get_path(file.name))
    return next((replace(e, version=file.version) for e in entries if e.sha256 == sha256), None)


@dataclass(frozen=True)
class CopyPlan:
    """An update of `directory` that replaces and deletes only the files in `existing_files`."""

    dataset: Dataset
    directory: Root
    tables: list[TableSource]
    """The selected tables, and those that `directory` already has, so that all are of one build."""
    metadata_files: list[FileMetadata]
    """The schema files, followed by the descriptor."""
    existing_files: dict[str, CopiedFile]
    """The files that match the manifest or are verified equal to the dataset's, by path."""


def list_dataset_paths(dataset: Dataset) -> set[str]:
    """Return the relative paths of the descriptor and of every table's files."""
    paths = {file.name for table in dataset.tables.values() for file in table.files}
    return paths | {dataset.descriptor_file.name} if dataset.descriptor_file else paths


def plan_copy(
    dataset: Dataset, directory: Root, table_names: Collection[str], *, use_cache: bool
) -> CopyPlan:
    """Plan a copy of `table_names` and the descriptor to the locked `directory`, writing nothing.

    Raises:
        SettingsError: The copy would replace, or be mixed with, a file of no earlier copy.
        DatasetError: A file can't be read.
    """
    files_root = dataset.files_root or dataset.root
    schema_files = (find_schema_file(files_root, resource) for resource in dataset.resources)
    metadata_files = [*filter(None, dict.fromkeys([*schema_files, dataset.descriptor_file]))]
    sources = {f.name: (table.root, f) for table in dataset.tables.values() for f in table.files}
    sources |= {file.name: (files_root, file) for file in metadata_files}
    _require_valid_paths(dataset, directory, sources)

    manifest = read_manifest(directory)
    listed_files = Inventory.from_root(directory).files
    existing_files = {
        path: entry
        for path, file in listed_files.items()
        if (entry := find_matching_entry(directory, file, manifest.get(path, [])))
    }
    unrecorded_files = [file for path, file in listed_files.items() if path not in existing_files]
    source_directories = {ancestor for path in sources for ancestor in list_ancestors(path)}
    foreign_paths = [
        file.name
        for file in unrecorded_files
        if file.name not in sources
        and (
            may_contain_parquet(file)
            or file.name in DESCRIPTOR_NAMES
            or file.name in source_directories
            or not sources.keys().isdisjoint(list_ancestors(file.name))
        )
    ]
    if foreign_paths:
        raise SettingsError(
            f"{directory} contains files that {dataset.info.root} lacks "
            f"({format_list(foreign_paths)}). Remove them, or copy to another directory"
        )

    def adopt_file(local_file: FileMetadata) -> CopiedFile:
        root, file = sources[local_file.name]
        target = directory.get_path(file.name)
        with DownloadCache(use_cache=use_cache) as downloads:
            # The target of a link can change later, as when the other side's copy replaces it.
            if target.is_symlink():
                cause = "is a symbolic link"
            elif _are_equal(downloads.fetch_file(root, file, [target]), target):
                source_key = root.get_cache_key(file)
                return CopiedFile(file.name, hash_file(target), local_file.version, source_key)
            else:
                cause = "differs from the dataset's file"
        raise SettingsError(
            f"Can't copy {dataset.info.root} to {directory}: {file.name} {cause}, and "
            f"{MANIFEST_NAME} does not record it as an earlier copy. Nothing was replaced. "
            "Copy to another directory, or empty this one if its files are no longer needed"
        )

    candidates = [file for file in unrecorded_files if file.name in sources]
    adopted_files = map_concurrently(adopt_file, candidates, files_root.store.limits.tables)
    existing_files |= {entry.path: entry for entry in adopted_files}
    tables = [
        table
        for name, table in dataset.tables.items()
        if name in table_names or any(file.name in existing_files for file in table.files)
        if not table.error
    ]
    return CopyPlan(dataset, directory, tables, metadata_files, existing_files)


def copy_to_directory(
    plan: CopyPlan, references: Mapping[str, TableSource], *, use_cache: bool
) -> Dataset:
    """Stage every changed file in the directory, and only then replace the earlier copy.

    Args:
        plan: The result of `plan_copy`.
        references: The other side's tables, whose local files may spare downloads.
        use_cache: As for `DownloadCache`.

    Returns:
        The dataset, with the planned tables read from the copy. It still names the original root.

    Raises:
        DatasetError: A file can't be read or written, or changed during the copy.
    """
    dataset, directory = plan.dataset, plan.directory
    files_root = dataset.files_root or dataset.root

    def stage_file(
        root: Root, file: FileMetadata, reference_paths: Collection[Path] = ()
    ) -> CopiedFile:
        existing, source_key = plan.existing_files.get(file.name), root.get_cache_key(file)
        if existing and source_key and existing.source_key == source_key:
            return existing
        target = directory.get_path(file.name)
        previous_copies = [target] if existing else []
        with DownloadCache(use_cache=use_cache) as downloads:
            source = downloads.fetch_file(root, file, [*previous_copies, *reference_paths])
            if existing and _are_equal(source, target):
                return replace(existing, source_key=source_key)
            directory.write(staged_name := _get_staged_name(file.name), source)
        return CopiedFile(file.name, hash_file(directory.get_path(staged_name)), None, source_key)

    def stage_table(table: TableSource) -> list[CopiedFile]:
        paths = match_reference_paths(table, references.get(table.name))
        return map_table_files(table, lambda root, file: stage_file(root, file, paths[file]))

    # Tables can share a file, which only one thread may stage.
    owners = {file.name: table.name for table in plan.tables for file in table.files}
    disjoint_tables = [
        replace(table, files=files)
        for table in plan.tables
        if (files := tuple(file for file in table.files if owners[file.name] == table.name))
    ]
    _delete_staged_files(directory)  # those of a killed run
    try:
        staged_tables = map_concurrently(
            stage_table, disjoint_tables, files_root.store.limits.tables
        )
        entries = [entry for table_entries in staged_tables for entry in table_entries]
        entries += [stage_file(files_root, file) for file in plan.metadata_files]
        for table in plan.tables:
            require_local_files_unchanged(table)
        _commit_files(plan, entries)
    finally:
        _delete_staged_files(directory)
    copies = {
        table.name: table.with_copies(directory.get_path(file.name) for file in table.files)
        for table in plan.tables
    }
    return replace(dataset, tables=dataset.tables | copies)


def _commit_files(plan: CopyPlan, entries: list[CopiedFile]) -> None:
    """Delete the outdated files, descriptor first, and then rename the staged ones in order.

    Wherever this is interrupted, the files are of one build and the manifest lists each of them.
    """
    directory = plan.directory
    staged_entries = [entry for entry in entries if entry.version is None]
    outdated_paths = plan.existing_files.keys() - {entry.path for entry in entries if entry.version}
    for path in {*plan.existing_files, *(entry.path for entry in staged_entries)}:
        existing = plan.existing_files.get(path)
        if _get_version(directory, path) != (existing and existing.version):
            raise DatasetError(f"{directory / path} changed during the copy. Nothing was replaced")
    temporary_name = _get_staged_name(MANIFEST_NAME)
    write_manifest(directory, [*plan.existing_files.values(), *staged_entries], temporary_name)
    for path in sorted(outdated_paths, key=lambda path: path not in DESCRIPTOR_NAMES):
        directory.delete(path)
        with suppress(OSError):  # a directory is not empty
            for ancestor in list_ancestors(path)[:-1]:
                directory.get_path(ancestor).rmdir()
    for entry in staged_entries:
        target = directory.get_path(entry.path)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            directory.get_path(_get_staged_name(entry.path)).replace(target)
        except OSError as error:
            raise DatasetError(f"Can't write {target}: {error.strerror}") from error
    entries = [replace(e, version=e.version or _get_version(directory, e.path)) for e in entries]
    write_manifest(directory, entries, temporary_name)


def _get_version(directory: Root, path: str) -> str | None:
    file = directory.stat(path)
    return file.version if file else None


def _get_staged_name(path: str) -> str:
    """Return a name that starts with `._`, which an `Inventory` omits."""
    return f"._{hashlib.sha256(bytes(Path(path))).hexdigest()}.partial"


def _delete_staged_files(directory: Root) -> None:
    for name in filter(_STAGED_NAME.fullmatch, directory.list_directory().files):
        directory.delete(name)


def _require_valid_paths(dataset: Dataset, directory: Root, paths: Collection[str]) -> None:
    first_spellings: dict[str, str] = {}
    for path in sorted(paths):
        # File systems that ignore letter case would store such files as one.
        if (spelling := first_spellings.setdefault(path.casefold(), path)) != path:
            raise SettingsError(
                f"Can't copy {dataset.info.root}: the paths {spelling!r} and {path!r} differ only "
                "in letter case"
            )
        # An object's key can contain `..`, and a subdirectory can be a symbolic link.
        if {"", ".", ".."} & {*path.split("/")} or not directory.is_inside(path):
            raise SettingsError(f"Can't copy {path!r}: its path is not inside {directory}")


def _are_equal(left: Path, right: Path) -> bool:
    filecmp.clear_cache()  # it remembers results by size and modification time
    return left == right or filecmp.cmp(left, right, shallow=False)
