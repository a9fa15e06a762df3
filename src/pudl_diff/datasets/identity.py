"""Deciding whether two datasets, or a dataset and a report's record of it, are the same build."""

from collections.abc import Iterable
from enum import Enum, auto

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.datasets.table_source import TableSource

_ORIGIN_FIELDS = ("id", "git_sha", "created")


class Strictness(Enum):
    """Which provenance fields must be equal."""

    COMPATIBLE = auto()
    """Each of `id`, `git_sha` and `created` that both sides have."""
    SAME_ID = auto()
    """`id`, which both sides may lack."""
    SAME_ORIGIN = auto()
    """`id`, `git_sha` and `created`. Tags are excluded, because a build gains them later."""
    EXACT = auto()
    """Every field, including the root and the tags."""


def find_mismatched_field(
    left: DatasetInfo, right: DatasetInfo, strictness: Strictness
) -> str | None:
    """Return the name of the first field that differs under `strictness`, or None."""
    field_names: Iterable[str]
    match strictness:
        case Strictness.COMPATIBLE:
            field_names = (n for n in _ORIGIN_FIELDS if getattr(left, n) and getattr(right, n))
        case Strictness.SAME_ID:
            field_names = ["id"]
        case Strictness.SAME_ORIGIN:
            field_names = _ORIGIN_FIELDS
        case Strictness.EXACT:
            field_names = DatasetInfo.model_fields
    return next((name for name in field_names if getattr(left, name) != getattr(right, name)), None)


def is_same_build(left: DatasetInfo, right: DatasetInfo, strictness: Strictness) -> bool:
    """Return whether two provenance records agree under `strictness`."""
    return find_mismatched_field(left, right, strictness) is None


def are_interchangeable(left: Dataset, right: Dataset) -> bool:
    """Return whether two datasets have the same id or directory, and the same table sizes.

    The id alone is not enough: a prefix that is being refilled has it before all of its tables.
    """
    has_same_id = left.info.id is not None and is_same_build(
        left.info, right.info, Strictness.SAME_ID
    )
    paths = [side.root.find_local_path() for side in (left, right)]
    is_same_directory = bool(paths[0] and paths[1] and paths[0].resolve() == paths[1].resolve())
    left_sizes, right_sizes = (
        {name: table.size_bytes for name, table in side.tables.items()} for side in (left, right)
    )
    return (has_same_id or is_same_directory) and left_sizes == right_sizes


def is_identifiable(dataset: Dataset) -> bool:
    """Return whether a rebuild of `dataset` is detectable, by its id or by file timestamps."""
    return dataset.info.id is not None or dataset.root.find_local_path() is not None


def has_changed_since(dataset: Dataset, timestamp: float) -> bool:
    """Return whether the root or a table file has a later ctime. A remote file has none.

    A local table can be rebuilt, added or deleted while the descriptor stays the same.
    """
    paths = [dataset.root.find_local_path()]
    for table in dataset.tables.values():
        paths += [table.root.find_local_path(file.name) for file in table.files]
    return any(path and path.exists() and path.stat().st_ctime > timestamp for path in paths)


def was_written_since(table: TableSource, timestamp: float) -> bool:
    """Return whether a file of `table` has a later mtime. A remote file has none."""
    paths = (table.root.find_backing_path(file.name) for file in table.files)
    return any(path and path.stat().st_mtime > timestamp for path in paths)


def describe_file_change(
    root: Root, expected: Iterable[FileMetadata], current: Iterable[FileMetadata]
) -> str | None:
    """Name the first file that was added, deleted or replaced, or return None if none was."""
    expected_versions, current_versions = (
        {file.name: (file.size, file.version) for file in files} for files in (expected, current)
    )
    for name in sorted(expected_versions | current_versions):
        if name not in current_versions:
            return f"{root / name} was deleted during the comparison"
        if name not in expected_versions:
            return f"{root / name} was added during the comparison"
        if current_versions[name] != expected_versions[name]:
            return f"{root / name} was replaced during the comparison"
    return None
