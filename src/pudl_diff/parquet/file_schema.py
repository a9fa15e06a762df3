"""The schema of one Parquet file: its columns' types, and the leaves that store them."""

import base64
import copy
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from pudl_diff.parquet.logical_type import LogicalType, get_geometry_type, get_logical_type
from pudl_diff.parquet.pandas_metadata import PandasMetadata, get_period_encoding
from pudl_diff.parquet.types import INTERVAL, get_child_fields, map_leaf_types, walk_types


class Leaf(NamedTuple):
    """The Parquet schema of a leaf column. Unlike pyarrow's, it does not keep the footer alive."""

    physical_type: str
    converted_type: str
    logical_type: str
    """As JSON."""
    length: int
    max_definition_level: int
    max_repetition_level: int


def read_leaves(metadata: Any) -> tuple[Leaf, ...]:
    """Return the leaf columns of pyarrow's `FileMetaData`."""
    # `metadata.schema` would make a reference cycle, which keeps the footer in memory.
    schema = pq.ParquetSchema(metadata)
    return tuple(
        Leaf(
            leaf.physical_type,
            leaf.converted_type,
            leaf.logical_type.to_json(),
            leaf.length,
            leaf.max_definition_level,
            leaf.max_repetition_level,
        )
        for leaf in map(schema.column, range(metadata.num_columns))
    )


class FileSchema:
    """A file's columns. The files of a table share one instance where their schemas are equal.

    Args:
        arrow_schema: The schema as pyarrow decodes it.
        leaves: The Parquet leaf columns.
        embedded_schema: The footer's `ARROW:schema` entry, if any.
        unsupported_types: The type names of the columns that pyarrow cannot represent.
    """

    def __init__(
        self,
        arrow_schema: Any,
        leaves: tuple[Leaf, ...],
        embedded_schema: bytes | None,
        unsupported_types: Mapping[str, str],
    ) -> None:
        self.arrow_schema = arrow_schema
        self.leaves = leaves
        self.renames: dict[str, str] = {}
        """The current name of each renamed column, by its name in the file."""
        self.pandas = PandasMetadata(arrow_schema)
        self._embedded_schema = embedded_schema
        self._unsupported_types = unsupported_types
        self.stored_fields = {field.name: field for field in arrow_schema}
        self.leaf_indices: dict[str, range] = {}
        end = 0
        for field in arrow_schema:
            self.leaf_indices[field.name] = range(end, end := end + _count_leaves(field.type))
        timedelta_columns = self.pandas.get_timedelta_columns()
        self.fields = {
            name: self._get_value_field(field, name in timedelta_columns)
            for name, field in self.stored_fields.items()
        }
        """Each column with the type of its values, such as dates for pandas' period ordinals."""

    def rename_columns(self, names: Mapping[str, str]) -> Self:
        """Return this schema with the columns in `names` under new names. `arrow_schema` stays."""
        schema = copy.copy(self)
        stored_names = {new: old for old, new in self.renames.items()}
        schema.renames = self.renames | {
            stored_names.get(old, old): new for old, new in names.items()
        }
        schema.stored_fields = rename_keys(self.stored_fields, names)
        schema.leaf_indices = rename_keys(self.leaf_indices, names)
        schema.fields = rename_keys(self.fields, names)
        schema.logical_types = rename_keys(self.logical_types, names)
        schema.unreadable_columns = rename_keys(self.unreadable_columns, names)
        schema.embedded_types = rename_keys(self.embedded_types, names)
        return schema

    @cached_property
    def logical_types(self) -> dict[str, LogicalType]:
        """Each column's type, for comparing schemas."""
        metadata = self.arrow_schema.metadata or {}
        logical_types = {}
        for name, field in self.stored_fields.items():
            leaf_types = [self.leaves[index].logical_type for index in self.leaf_indices[name]]
            logical_types[name] = get_geometry_type(field, metadata, leaf_types) or (
                get_logical_type(field if get_period_encoding(field) else self.fields[name])
            )
        return logical_types | {n: LogicalType(t) for n, t in self._unsupported_types.items()}

    @cached_property
    def unreadable_columns(self) -> dict[str, str]:
        """The columns that cannot be compared, each with the reason."""
        reasons = {n: f"type {t} is not supported" for n, t in self._unsupported_types.items()}
        for name, count in Counter(self.arrow_schema.names).items():
            if count > 1:
                reasons[name] = "more than one column has that name"
        for name, field in self.stored_fields.items():
            for dtype in filter(types.is_struct, walk_types(field.type)):
                if len(set(dtype.names)) < dtype.num_fields:
                    reasons[name] = f"the fields of {dtype} do not have distinct names"
        return reasons

    @cached_property
    def embedded_types(self) -> dict[str, Any]:
        """The Arrow types that the writer declared, which may differ from those it stored."""
        if not self._embedded_schema:
            return {}
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self._embedded_schema)))
        return {field.name: field.type for field in schema}

    def _get_value_field(self, field: Any, is_timedelta: bool) -> Any:
        if period := get_period_encoding(field):
            return pa.field(field.name, period.value_type, field.nullable)
        if is_timedelta and types.is_time(field.type):
            return field.with_type(pa.duration(field.type.unit))
        leaves = [self.leaves[index] for index in self.leaf_indices[field.name]]
        is_interval = [leaf.converted_type == "INTERVAL" for leaf in leaves]
        if not any(is_interval):
            return field
        flags = iter(is_interval)
        return field.with_type(map_leaf_types(field.type, lambda t: INTERVAL if next(flags) else t))


def rename_keys[T](mapping: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    """Return `mapping` with each key in `names` replaced by its new name, in the same order."""
    return {names.get(key, key): value for key, value in mapping.items()}


def _count_leaves(dtype: Any) -> int:
    return sum(_count_leaves(child.type) for child in get_child_fields(dtype)) or 1
