"""Copying both datasets to local directories before they are compared."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pudl_diff.comparison.plan import validate_settings
from pudl_diff.config.options import DiffOptions
from pudl_diff.config.rules import matches_table_pattern
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.directory_copy import (
    copy_to_directory,
    list_dataset_paths,
    plan_copy,
    read_manifest,
)
from pudl_diff.datasets.download import DownloadCache, have_equal_listings
from pudl_diff.datasets.root import Root
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.errors import DatasetError, SettingsError, format_error
from pudl_diff.report_directory.writer import list_dataset_files
from pudl_diff.utilities.concurrency import map_concurrently


@contextmanager
def copy_datasets(
    left: Dataset | Root,
    right: Dataset | Root,
    output: Root,
    options: DiffOptions,
    *,
    download: bool = False,
    left_directory: str | os.PathLike[str] | None = None,
    right_directory: str | os.PathLike[str] | None = None,
    use_cache: bool = False,
) -> Iterator[tuple[Dataset | Root, Dataset | Root]]:
    """Yield both sides with their selected tables read from copies, under their original roots.

    Args:
        left: A dataset, or a root to open once the settings are valid. Likewise `right`.
        output: The report directory.
        options: Selects the tables.
        download: Fetch what the comparison needs to the scratch directory, until the block ends.
        left_directory: Receives a copy of `left` that is kept. Likewise `right_directory`.
        use_cache: As for `DownloadCache`.

    Raises:
        SettingsError: A setting is invalid, or a directory is unsuitable or in use.
        DatasetError: A file can't be copied to its directory.
    """
    directories = [_parse_directory(location) for location in (left_directory, right_directory)]
    if not (download or any(directories)):
        yield left, right
        return
    validate_settings(
        options, output, *(s if isinstance(s, Root) else s.root for s in (left, right))
    )
    sides = [
        open_dataset(side, use_cache=use_cache) if isinstance(side, Root) else side
        for side in (left, right)
    ]
    with ExitStack() as stack:
        if not any(side.error for side in sides):  # the report records the error
            targets = {
                index: directory
                for index, directory in enumerate(directories)
                if directory and directory != sides[index].root
            }
            plans = {}
            for index, directory in targets.items():
                _require_separate_directory(directory, directories[1 - index], output, sides)
                _lock_directory(directory, stack)
                names = _select_table_names(sides[index], options, is_right=bool(index))
                plans[index] = plan_copy(sides[index], directory, names, use_cache=use_cache)
            for index, plan in plans.items():
                sides[index] = copy_to_directory(plan, sides[1 - index].tables, use_cache=use_cache)
            if download:
                downloads = stack.enter_context(DownloadCache(use_cache=use_cache))
                sides = _download_table_pairs(sides[0], sides[1], options, downloads)
        yield sides[0], sides[1]


def _parse_directory(location: str | os.PathLike[str] | None) -> Root | None:
    directory = None if location is None else Root.at(location)
    if directory and not directory.find_local_path():
        raise SettingsError(f"Can't copy a dataset to {directory}: name a local directory")
    return directory


def _require_separate_directory(
    directory: Root, other_directory: Root | None, output: Root, sides: list[Dataset]
) -> None:
    """Raise `SettingsError` if a copy in `directory` could change an input or another output."""
    path = directory.get_path()
    conflicts = {"the path is also the output directory": directory == output}
    if other_directory:
        other_path = other_directory.get_path()
        is_nested = path.is_relative_to(other_path) or other_path.is_relative_to(path)
        conflicts[f"the path overlaps the directory for the other side, {other_directory}"] = (
            is_nested
        )
    for side in sides:
        root_path = side.root.find_local_path()
        conflicts[f"the path is within the compared root {side.root}"] = bool(
            root_path and path.is_relative_to(root_path)
        )
    names = set(read_manifest(directory)).union(*map(list_dataset_paths, sides))
    copied_urls = {(directory / name).url for name in names}
    for file in (file for side in sides for file in list_dataset_files(side)):
        if file.url in copied_urls or file.store.resolve_symlinks(file.url) in copied_urls:
            conflicts[f"the directory contains the input {file}"] = True
    if cause := next((cause for cause, is_conflict in conflicts.items() if is_conflict), None):
        raise SettingsError(f"Can't copy a dataset to {directory}: {cause}. Use another directory")


def _lock_directory(directory: Root, stack: ExitStack) -> None:
    try:
        stack.enter_context(directory.store.lock_directory(directory.url))
    except BlockingIOError as error:
        raise SettingsError(f"Another run is using the copy in {directory}") from error
    except OSError as error:
        raise SettingsError(f"Can't copy a dataset to {directory}: {error.strerror}") from error


def _select_table_names(dataset: Dataset, options: DiffOptions, *, is_right: bool) -> list[str]:
    patterns = [options.right_table] if is_right and options.right_table else options.tables
    return [
        name
        for name in dataset.tables
        if not patterns or name in patterns or any(matches_table_pattern(p, name) for p in patterns)
        if not options.is_excluded(name)
    ]


def _download_table_pairs(
    left: Dataset, right: Dataset, options: DiffOptions, downloads: DownloadCache
) -> list[Dataset]:
    """Fetch each selected table that both sides have. A failure becomes that table's error."""
    if left.is_single_file and right.is_single_file:
        name_pairs = list(zip(left.tables, right.tables, strict=True))
    else:
        left_names = _select_table_names(left, options, is_right=False)
        name_pairs = [(name, options.right_table or name) for name in left_names]

    def download_pair(pair: tuple[TableSource, TableSource]) -> tuple[TableSource, TableSource]:
        left_table, right_table = pair
        if left_table.error or right_table.error or have_equal_listings(*pair):
            return pair
        try:
            left_paths, right_paths = downloads.fetch_complete_pair(*pair)
        except DatasetError as error:
            return replace(left_table, error=format_error(error)), right_table
        return left_table.with_copies(left_paths), right_table.with_copies(right_paths)

    pairs = map_concurrently(
        download_pair,
        [(left.tables[a], right.tables[b]) for a, b in name_pairs if b in right.tables],
        max(side.root.store.limits.tables for side in (left, right)),
    )
    return [
        replace(side, tables=side.tables | {pair[index].name: pair[index] for pair in pairs})
        for index, side in enumerate((left, right))
    ]
