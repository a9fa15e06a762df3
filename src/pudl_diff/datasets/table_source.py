"""The files of one table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.datasets.paths import parse_partition_values
from pudl_diff.datasets.root import FileMetadata, Root


@dataclass(frozen=True)
class TableSource:
    """The files of one table as they were listed: the whole input to its comparison."""

    name: str
    root: Root
    files: tuple[FileMetadata, ...]
    recorded_root: str
    recorded_path: str
    declared: DeclaredSchema | None = None
    """Its declared schema, or None if no descriptor lists it."""
    directory: str | None = None
    """The directory of a partitioned table."""
    error: str | None = None
    """Why it can't be compared, if the listing already shows that."""
    copy_paths: tuple[Path, ...] = ()
    """A verified local copy of each of `files`, if they were copied before the comparison."""

    @property
    def size_bytes(self) -> int:
        """The total size of its files."""
        return sum(file.size for file in self.files)

    def with_copies(self, paths: Iterable[Path]) -> Self:
        """Return this table with `paths` as its `copy_paths`."""
        return replace(self, copy_paths=tuple(paths))

    def find_local_paths(self) -> list[Path]:
        """Return the paths at which its files can be opened without a download, if any."""
        own_paths = (self.root.find_local_path(file.name) for file in self.files)
        return list(self.copy_paths or filter(None, own_paths))

    def has_same_partition_values(self, other: TableSource) -> bool:
        """Return whether the files of both tables, in order, have the same Hive values."""
        values, other_values = (
            [*map(table.parse_hive_partition_values, table.files)] for table in (self, other)
        )
        return values == other_values

    def parse_hive_partition_values(self, file: FileMetadata) -> dict[str, str | None]:
        """Return the partition values in the path of `file`, as in `t/year=2024/`. None is null."""
        return dict(parse_partition_values(file.name))
