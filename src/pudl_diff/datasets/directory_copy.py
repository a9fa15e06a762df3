"""Copying a dataset's files to a local directory that the user keeps."""

import filecmp
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from pudl_diff.concurrency import map_concurrently
from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.descriptor import DESCRIPTOR_NAMES, find_schema_file
from pudl_diff.datasets.download import DownloadCache, map_table_files, match_reference_paths
from pudl_diff.datasets.inventory import Inventory, may_contain_parquet
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.errors import SettingsError


def list_dataset_paths(dataset: Dataset) -> set[str]:
    """Return the relative paths of the descriptor and of every table's files."""
    paths = {file.name for table in dataset.tables.values() for file in table.files}
    return paths | {dataset.descriptor_file.name} if dataset.descriptor_file else paths


def require_copy_target(dataset: Dataset, directory: Root) -> None:
    """Raise `SettingsError` unless a copy in `directory` would contain `dataset` and no more."""
    dataset_paths = list_dataset_paths(dataset)
    foreign_paths = [
        path
        for path, file in Inventory.from_root(directory).files.items()
        if path not in dataset_paths and (may_contain_parquet(file) or path in DESCRIPTOR_NAMES)
    ]
    if foreign_paths:
        raise SettingsError(
            f"{directory} contains files that {dataset.info.root} lacks "
            f"({len(foreign_paths):,}: {', '.join(foreign_paths[:5])}). "
            "Remove them, or copy to another directory"
        )
    # File systems that ignore letter case would store such files as one.
    first_spellings: dict[str, str] = {}
    for path in sorted(dataset_paths):
        if (spelling := first_spellings.setdefault(path.casefold(), path)) != path:
            raise SettingsError(
                f"Can't copy {dataset.info.root}: the paths {spelling!r} and {path!r} differ only "
                "in letter case"
            )
        _require_inside(directory, path)


def copy_to_directory(
    dataset: Dataset,
    directory: Root,
    table_names: Collection[str],
    references: Mapping[str, TableSource],
    *,
    use_cache: bool,
) -> Dataset:
    """Copy some tables and the descriptor. The caller must have called `require_copy_target`.

    A file that is already there is kept if it is verified equal and is not a symbolic link.

    Args:
        dataset: The source.
        directory: A local directory, which the caller has locked.
        table_names: The tables to copy.
        references: The other side's tables, whose local files may spare downloads.
        use_cache: As for `DownloadCache`.

    Returns:
        `dataset`, with those tables read from the copy. It still names the original root.

    Raises:
        DatasetError: A file can't be read or written.
    """

    def copy_file(root: Root, file: FileMetadata, reference_paths: Collection[Path] = ()) -> Path:
        target = directory.get_path(file.name)
        previous_copies = [target] if target.is_file() else []
        with DownloadCache(use_cache=use_cache) as downloads:
            source = downloads.fetch_file(root, file, [*previous_copies, *reference_paths])
            is_current = source == target or (previous_copies and _are_equal(source, target))
            # The file behind a link can change later, as when the other side's copy replaces it.
            if target.is_symlink() or not is_current:
                # Listings omit `._` files, and the next copy reuses one that a killed run left.
                name_hash = hashlib.sha256(bytes(Path(file.name))).hexdigest()
                directory.delete(temporary_name := f"._{name_hash}.partial")
                directory.write_atomically(file.name, source, temporary_name=temporary_name)
        return target

    def copy_table(table: TableSource) -> TableSource:
        paths = match_reference_paths(table, references.get(table.name))
        return table.with_copies(
            map_table_files(table, lambda root, file: copy_file(root, file, paths[file]))
        )

    tables = [table for name in table_names if not (table := dataset.tables[name]).error]
    files_root = dataset.files_root or dataset.root
    copies = map_concurrently(copy_table, tables, files_root.limits.tables)
    schema_files = (find_schema_file(files_root, resource) for resource in dataset.resources)
    # The descriptor comes last, so that an interrupted copy does not claim to be the new build.
    for file in filter(None, dict.fromkeys([*schema_files, dataset.descriptor_file])):
        _require_inside(directory, file.name)
        copy_file(files_root, file)
    return replace(dataset, tables=dataset.tables | {table.name: table for table in copies})


def _require_inside(directory: Root, path: str) -> None:
    """An object's key can contain `..`, and a subdirectory can be a symbolic link."""
    if {"", ".", ".."} & {*path.split("/")} or not directory.is_inside(path):
        raise SettingsError(f"Can't copy {path!r}: its path is not inside {directory}")


def _are_equal(left: Path, right: Path) -> bool:
    filecmp.clear_cache()  # it remembers results by size and modification time
    return filecmp.cmp(left, right, shallow=False)
