"""A table stored in one or more Parquet files, with one schema for all of them."""

from bisect import bisect
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

from pudl_diff.errors import DatasetError
from pudl_diff.parquet.file import FileLoader, ParquetFileInfo
from pudl_diff.parquet.file_schema import FileSchema, rename_keys
from pudl_diff.parquet.logical_type import LogicalType, get_logical_type
from pudl_diff.parquet.types import get_decoded_width, get_type_category, walk_types
from pudl_diff.parquet.unification import (
    can_parse_losslessly,
    infer_partition_type,
    is_integer_text,
    unify_types,
)

# An item of a nested value is in memory twice: as decoded, and in the form that is compared.
NESTED_ITEM_BYTES = 32


class UnreadableColumnError(DatasetError):
    """One column of a table cannot be decoded. The other columns may be readable."""

    def __init__(self, table: Table, column: str, file: ParquetFileInfo, reason: object) -> None:
        super().__init__(f"Cannot read column {column!r} of {file.display_path}: {reason}")
        self.table = table
        self.column = column


class ColumnType(NamedTuple):
    """The type of a table's column."""

    field: Any
    """The Arrow field of its values."""
    logical_type: LogicalType


@dataclass(frozen=True, eq=False, slots=True)
class RowGroup:
    """One row group, and its position in its file and its table."""

    file: ParquetFileInfo
    index: int
    file_row_offset: int
    first_position: int
    row_count: int


class Table:
    """The files of a table, with their columns unified by name.

    Args:
        files: The files, in row order.
        partition_types: The preferred type of each Hive partition column. A column that is not
            listed, or whose values do not parse as that type, gets an inferred type.
        excluded_columns: Columns to exclude.
    """

    def __init__(
        self,
        files: Sequence[ParquetFileInfo],
        partition_types: Mapping[str, ColumnType] = {},
        excluded_columns: Collection[str] = (),
    ) -> None:
        self.files = files
        self.excluded_columns = frozenset(excluded_columns)
        self._partition_types = partition_types
        self.unreadable_columns: dict[str, tuple[ParquetFileInfo, str]] = {}
        """The columns that cannot be compared, each with a file and the reason."""
        self.exact_columns: set[str] = set()
        """The float columns that some file stores as integers, to which no tolerance applies."""
        for file in files:
            for name, reason in file.unreadable_columns.items():
                self.unreadable_columns.setdefault(name, (file, reason))
        names = dict.fromkeys(name for file in files for name in _get_column_names(file))
        schemas = {file.schema for file in files}
        uniform_types = _get_column_types(*schemas) if len(schemas) == 1 else {}
        self.column_types = {
            name: uniform_types.get(name) or self._unify_column(name)
            for name in names
            if name not in excluded_columns
        }
        self.fields = {
            name: column.field.with_name(name) for name, column in self.column_types.items()
        }
        self.row_groups: list[RowGroup] = []
        self.row_count = 0
        for file in files:
            file_row_offset = file.row_offset
            for index, row_count in enumerate(file.row_counts):
                if row_count:
                    self.row_groups.append(
                        RowGroup(file, index, file_row_offset, self.row_count, row_count)
                    )
                    file_row_offset += row_count
                    self.row_count += row_count
        self._decoded_sizes: dict[ParquetFileInfo, Any] = {}

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Open a table that is stored in the one file at `path`."""
        return cls(list(FileLoader().open(path)))

    def exclude_columns(self, names: Iterable[str]) -> Table:
        """Return this table without the columns in `names`."""
        return Table(self.files, self._partition_types, self.excluded_columns.union(names))

    @property
    def renames(self) -> Mapping[str, str]:
        """The current name of each renamed column, by its name in the files."""
        return self.files[0].schema.renames

    def rename_columns(self, names: Mapping[str, str]) -> Table:
        """Return this table with each column in `names` under a new name that it does not have."""
        if not names:
            return self
        schemas = {
            schema: schema.rename_columns(names) for schema in {f.schema for f in self.files}
        }
        files = [file.rename_columns(names, schemas[file.schema]) for file in self.files]
        return Table(files, rename_keys(self._partition_types, names), self.excluded_columns)

    def is_stored_verbatim(self) -> bool:
        """Return whether the table is one file that stores exactly its columns."""
        return len(self.files) == 1 and self.fields.keys() == self.files[0].schema.fields.keys()

    @cached_property
    def decoded_bytes(self) -> int:
        """An estimate of the memory that all its rows would take."""
        return sum(int(self.get_decoded_sizes(file).sum()) for file in self.files)

    def get_decoded_sizes(self, file: ParquetFileInfo) -> Any:
        """Return the estimated decoded bytes of `file`, by row group and then by column.

        Repeats of a dictionary-encoded string count as references to one copy.
        """
        import numpy as np

        if file not in self._decoded_sizes:
            chunks, row_counts = file.chunks, np.array(file.row_counts, np.int64)
            sizes = np.empty((len(row_counts), len(self.fields)), np.int64)
            for index, (name, field) in enumerate(self.fields.items()):
                leaves = file.schema.leaf_indices.get(name, range(0))
                columns = np.s_[:, leaves.start : leaves.stop]
                stored_bytes = chunks.uncompressed_sizes[columns].sum(1)
                if get_type_category(field.type) in ("list", "struct"):
                    item_bytes = NESTED_ITEM_BYTES * chunks.value_counts[columns].sum(1)
                    sizes[:, index] = stored_bytes + item_bytes
                else:
                    value_bytes = row_counts * get_decoded_width(field.type)
                    sizes[:, index] = np.maximum(value_bytes, stored_bytes)
            self._decoded_sizes[file] = sizes
        return self._decoded_sizes[file]

    def find_row_group_indices(self, positions: Any) -> list[int]:
        """Return the indices of the row groups that contain the rows at sorted `positions`."""
        indices: list[int] = []
        start = 0
        while start < len(positions):
            indices.append(
                bisect(
                    self.row_groups,
                    positions[start],
                    key=lambda row_group: row_group.first_position,
                )
                - 1
            )
            row_group = self.row_groups[indices[-1]]
            start = bisect(positions, row_group.first_position + row_group.row_count - 1)
        return indices

    def get_raw_extremes(self, column: str) -> list[tuple[Any, Any]] | None:
        """Return a flat column's stored minimum and maximum in each row group, if all have them."""
        extremes = []
        for row_group in self.row_groups:
            schema = row_group.file.schema
            stored_field = schema.stored_fields.get(column)
            if stored_field is None or stored_field.type != self.fields[column].type:
                return None
            chunk = row_group.file.metadata.row_group(row_group.index).column(
                schema.leaf_indices[column][0]
            )
            if not ((statistics := chunk.statistics) and statistics.has_min_max):
                return None
            extremes.append((statistics.min_raw, statistics.max_raw))
        return extremes

    def _unify_column(self, name: str) -> ColumnType:
        # One file represents all those that have the same schema.
        files = {file.schema: file for file in self.files if name in file.schema.fields}
        columns = {
            file: ColumnType(schema.fields[name], schema.logical_types[name])
            for schema, file in files.items()
        }
        virtual_files = [file for file in self.files if name not in file.schema.fields]
        if range_files := [file for file in virtual_files if name in file.range_indexes]:
            columns[range_files[0]] = _create_column_type(name, pa.int64())
        if hive_files := [file for file in virtual_files if name in file.partition_values]:
            preferred_type = next(iter(columns.values()), self._partition_types.get(name))
            columns[hive_files[0]] = choose_partition_type(name, hive_files, preferred_type)
        is_nullable = any(column.field.nullable for column in columns.values()) or any(
            file.partition_values.get(name) is None and name not in file.range_indexes
            for file in virtual_files
        )
        typed = {
            p: c for p, c in columns.items() if get_type_category(c.field.type) != "null"
        } or columns
        column = self._unify_types(name, typed)
        if get_type_category(column.field.type) == "float" and any(
            is_integer_text(file.partition_values[name]) for file in hive_files
        ):
            self.exact_columns.add(name)
        return column._replace(field=column.field.with_nullable(is_nullable))

    def _unify_types(self, name: str, columns: Mapping[ParquetFileInfo, ColumnType]) -> ColumnType:
        first, *others = columns.values()
        if all(other.logical_type == first.logical_type for other in others) and (
            get_type_category(first.field.type) != "bytes"
            or all(c.field == first.field for c in others)
        ):
            return first
        dtypes = [column.field.type for column in columns.values()]
        logical_types = {column.logical_type for column in columns.values()}
        try:
            dtype = reduce(unify_types, dtypes)
            if len(logical_types) == 1:
                return first._replace(field=first.field.with_type(dtype))
            # Their parameters, such as a coordinate system, give the stored values their meaning.
            if any(logical.name in ("Extension", "Geometry") for logical in logical_types):
                raise TypeError
        except TypeError:
            file = next(p for p, c in columns.items() if c.logical_type != first.logical_type)
            reason = (
                f"the type is {columns[file].logical_type} in this file and {first.logical_type} "
                "in another file of the table, and no type can represent both"
            )
            self.unreadable_columns.setdefault(name, (file, reason))
            return first
        integer_counts = [
            [*map(get_type_category, walk_types(t))].count("integer") for t in (dtype, *dtypes)
        ]
        if integer_counts[0] < max(integer_counts):
            self.exact_columns.add(name)
        return _create_column_type(name, dtype)


def choose_partition_type(
    name: str, files: Iterable[ParquetFileInfo], preferred_type: ColumnType | None
) -> ColumnType:
    """Return `preferred_type` if it represents every Hive value, or else the inferred type."""
    texts = {file.partition_values[name] for file in files if name in file.partition_values}
    if preferred_type and can_parse_losslessly(texts, preferred_type.field.type):
        return preferred_type
    return _create_column_type(name, infer_partition_type(texts))


def create_table_pair(
    left_files: Sequence[ParquetFileInfo], right_files: Sequence[ParquetFileInfo]
) -> tuple[Table, Table]:
    """Return two tables in which a Hive column has the type of that column on the other side."""
    tables = Table(left_files), Table(right_files)
    all_files = [*left_files, *right_files]
    partition_types = {}
    for name in {name for file in all_files for name in file.partition_values}:
        stored_types = (
            table.column_types[name]
            for table in tables
            if any(name in file.schema.fields for file in table.files)
        )
        partition_types[name] = next(stored_types, None) or choose_partition_type(
            name, all_files, None
        )
    if not partition_types:
        return tables
    return Table(left_files, partition_types), Table(right_files, partition_types)


def _get_column_types(schema: FileSchema) -> dict[str, ColumnType]:
    return {name: ColumnType(f, schema.logical_types[name]) for name, f in schema.fields.items()}


def _get_column_names(file: ParquetFileInfo) -> list[str]:
    return [*file.schema.fields, *file.partition_values, *file.range_indexes]


def _create_column_type(name: str, dtype: Any) -> ColumnType:
    field = pa.field(name, dtype)
    return ColumnType(field, get_logical_type(field))
