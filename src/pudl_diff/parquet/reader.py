"""Read a table as Polars frames of bounded size."""

import logging
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyarrow as pa

from pudl_diff.parquet.batches import CODE_BYTES, BatchPlanner, RowRange
from pudl_diff.parquet.decoders import (
    POLARS_ERRORS,
    PolarsDecoder,
    PyArrowDecoder,
    has_enum_metadata,
    is_small_dictionary,
)
from pudl_diff.parquet.file_schema import FileSchema
from pudl_diff.parquet.frames import estimate_frame_bytes, split_frame
from pudl_diff.parquet.polars_adapter import scan_frames
from pudl_diff.parquet.table import NESTED_ITEM_BYTES, RowGroup, Table, UnreadableColumnError
from pudl_diff.parquet.time_ranges import choose_decoded_type, choose_int96_unit
from pudl_diff.parquet.types import get_type_category
from pudl_diff.parquet.unification import parse_partition_values
from pudl_diff.utilities.arrays import POSITION_COLUMN
from pudl_diff.utilities.concurrency import run_ordered
from pudl_diff.utilities.counters import WorkCounters
from pudl_diff.utilities.lru_cache import LruCache
from pudl_diff.utilities.memory import MemoryBudget

logger = logging.getLogger(__name__)


class TableReader:
    """Reads a table's columns under their aliases, with each row's position.

    Args:
        table: The table to read.
        aliases: The name of each column in the frames.
        categorical_columns: The dictionary columns to read as Categoricals.
        budget: Sets the size of the batches.
        counters: Counts the decoded rows and values.

    Raises:
        UnreadableColumnError: The footers show that a column cannot be decoded.
    """

    def __init__(
        self,
        table: Table,
        aliases: Mapping[str, str],
        categorical_columns: Collection[str],
        budget: MemoryBudget,
        counters: WorkCounters | None = None,
    ) -> None:
        for name, (file, reason) in table.unreadable_columns.items():
            if name in table.fields:
                raise UnreadableColumnError(table, name, file, reason)
        self.table = table
        self.aliases = aliases
        self._categorical_columns = categorical_columns
        self._dictionary_columns = {n for n in table.fields if is_small_dictionary(table, n)}
        self._counters = counters or WorkCounters()
        self._budget = budget
        self.planner = BatchPlanner(table, budget)
        int96_units = {
            name: unit for name in table.fields if (unit := choose_int96_unit(table, name))
        }
        fields = [
            field.with_type(choose_decoded_type(table, name, int96_units.get(name)))
            for name, field in table.fields.items()
        ]
        self.schema = pa.schema(fields, table.files[0].schema.arrow_schema.metadata)
        """The table's Arrow schema, in the types in which the columns are decoded."""
        value_types = {field.name: field.type for field in fields}
        self._polars = PolarsDecoder(table)
        self._pyarrow = PyArrowDecoder(table, value_types, int96_units, categorical_columns)
        self._sliced_columns = LruCache(budget.max_batch_bytes)
        schemas = {file.schema for file in table.files}
        self._enum_columns = {
            schema: {name for name, f in schema.stored_fields.items() if has_enum_metadata(f)}
            for schema in schemas
        }

    def create_empty_frame(self) -> pl.DataFrame:
        """Return a frame with every column and no rows."""
        return self._empty_frame.clone()

    @cached_property
    def _empty_frame(self) -> pl.DataFrame:
        columns = [self._pyarrow.to_series(name, pa.nulls(0)) for name in self.table.fields]
        return _create_positions(0, 0).hstack(self._apply_aliases(columns))

    def scan(self) -> pl.LazyFrame:
        """Return the table as a lazy frame."""
        table, file = self.table, self.table.files[0]
        is_plain = table.is_stored_verbatim() and not self._enum_columns[file.schema]
        if is_plain and self._polars.can_decode(file):
            stored_fields = file.schema.stored_fields
            columns = (pl.col(stored_fields[n].name).alias(self.aliases[n]) for n in table.fields)
            return self._polars.get_scan(file).select(columns).with_row_index(POSITION_COLUMN)
        return scan_frames(
            lambda: self.iter_frames(table.row_groups, table.fields, lambda frame: frame),
            self._empty_frame.schema,
        )

    def can_seek(self, row_group: RowGroup) -> bool:
        """Return whether `read_range` can decode a slice of `row_group` within the budget."""
        file = row_group.file
        return (
            self.planner.can_slice(row_group)
            and self.planner.can_hold_codes(row_group, self._enum_columns[file.schema])
            and self._polars.can_decode(file)
        )

    def iter_frames[T](
        self,
        row_groups: Sequence[RowGroup],
        columns: Collection[str],
        transform: Callable[[pl.DataFrame], T],
    ) -> Generator[T]:
        """Yield `transform(batch)` for each batch of `row_groups` in order, with prefetching."""
        budget = self._budget

        def split_and_transform(frame: pl.DataFrame) -> Iterator[T]:
            # Repeats of a string share memory once decoded, but not once they are copied.
            if estimate_frame_bytes(frame) > 2 * budget.max_row_group_bytes:
                return map(transform, split_frame(frame, budget.batch_bytes))
            return iter([transform(frame)])

        def read_and_transform(row_range: RowRange) -> Iterator[T]:
            return split_and_transform(self.read_range(row_range, columns))

        def generate_jobs() -> Iterator[Callable[[], Iterator[T]]]:
            for row_range in self.planner.split_into_ranges(row_groups, columns):
                if all(map(self.can_seek, row_range.row_groups)):
                    yield partial(read_and_transform, row_range)
                elif row_range.row_offset == 0:
                    yield from (
                        partial(split_and_transform, f)
                        for f in self._stream_frames(row_range.row_groups, columns)
                    )

        with closing(
            run_ordered(generate_jobs(), self.planner.get_prefetch_count(row_groups, columns))
        ) as results:
            for result in results:
                yield from result

    def read_range(self, row_range: RowRange, columns: Collection[str]) -> pl.DataFrame:
        """Decode `columns` of a range for whose row groups `can_seek` is true."""
        schema = row_range.file.schema
        stored = [name for name in columns if name in schema.fields]
        # pyarrow is faster for dictionary columns, and unlike Polars it ignores Enum metadata.
        enum_names = self._enum_columns[schema]
        pyarrow_names = [n for n in stored if n in enum_names or n in self._dictionary_columns]
        if not self.planner.can_hold_codes(row_range.row_groups[0], pyarrow_names):
            pyarrow_names = [name for name in pyarrow_names if name in enum_names]
        frame = _create_positions(row_range.first_position, row_range.row_count)
        try:
            for names in self.planner.group_columns(
                row_range, [n for n in stored if n not in pyarrow_names]
            ):
                frame = frame.hstack(self._read_with_polars(row_range, names))
        except POLARS_ERRORS:
            logger.debug("Polars cannot read %s", row_range.file.display_path, exc_info=True)
            is_in_range = pl.col(POSITION_COLUMN).is_between(
                row_range.first_position, row_range.first_position + row_range.row_count - 1
            )
            return pl.concat(
                f.filter(is_in_range) for f in self._stream_frames(row_range.row_groups, columns)
            )
        if pyarrow_names:
            frame = frame.hstack(self._read_with_pyarrow(row_range, pyarrow_names))
        self._count_decoded(frame.height, len(stored))
        return self._add_virtual_columns(frame, row_range.row_groups[0], columns)

    def _read_with_polars(self, row_range: RowRange, names: Sequence[str]) -> pl.DataFrame:
        file = row_range.file
        scan = self._polars.get_scan(file).select(
            self._select_column(file.schema, n) for n in names
        )
        start = row_range.row_groups[0].file_row_offset + row_range.row_offset
        frame = scan.slice(start, row_range.row_count).collect()
        self._counters.increment("polars_batches")
        return frame

    def _read_with_pyarrow(self, row_range: RowRange, names: Sequence[str]) -> list[pl.Series]:
        """pyarrow decodes whole row groups, so the last one is kept for its other slices."""
        row_groups = row_range.row_groups
        decode = partial(self._pyarrow.read_row_groups, row_groups, names)
        if row_range.covers_row_groups:
            return self._apply_aliases(decode())
        size_bytes = row_groups[0].row_count * CODE_BYTES * len(names)
        columns = self._sliced_columns.get((row_groups[0], *names), size_bytes, decode)
        slices = [column.slice(row_range.row_offset, row_range.row_count) for column in columns]
        return self._apply_aliases(slices)

    def _select_column(self, schema: FileSchema, name: str) -> pl.Expr:
        column = pl.col(schema.stored_fields[name].name).alias(self.aliases[name])
        if name in self._categorical_columns:
            return column.cast(pl.Categorical)
        return (
            column.cast(pl.String)
            if get_type_category(self.table.fields[name].type) == "text"
            else column
        )

    def _stream_frames(
        self, row_groups: Sequence[RowGroup], columns: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        """Yield `columns` of consecutive row groups of one file, decoded by pyarrow."""
        position, end = (
            row_groups[0].first_position,
            row_groups[-1].first_position + row_groups[-1].row_count,
        )
        stored = [name for name in columns if name in row_groups[0].file.schema.fields]
        batch_rows = self.planner.choose_streamed_rows(row_groups, columns)
        batches = self._pyarrow.iter_batches(
            row_groups, stored, batch_rows, self._budget.batch_bytes // NESTED_ITEM_BYTES
        )
        buffer: list[pl.DataFrame] = []
        buffer_bytes = 0
        while position < end:
            series = next(batches) if stored else []
            row_count = len(series[0]) if stored else min(batch_rows, end - position)
            buffer.append(
                _create_positions(position, row_count).hstack(self._apply_aliases(series))
            )
            buffer_bytes += estimate_frame_bytes(buffer[-1])
            position += row_count
            if buffer_bytes >= self._budget.batch_bytes // 2 or position >= end:
                frame = pl.concat(buffer, rechunk=True)
                buffer, buffer_bytes = [], 0
                self._counters.increment("pyarrow_batches")
                self._count_decoded(frame.height, len(stored))
                yield self._add_virtual_columns(frame, row_groups[0], columns)

    def _count_decoded(self, row_count: int, column_count: int) -> None:
        self._counters.increment("decoded_rows", row_count if column_count else 0)
        self._counters.increment("decoded_values", row_count * column_count)

    def _apply_aliases(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        return [column.alias(self.aliases[column.name]) for column in columns]

    def _add_virtual_columns(
        self, frame: pl.DataFrame, row_group: RowGroup, columns: Collection[str]
    ) -> pl.DataFrame:
        """Return all `columns` in order, adding those that the file does not store."""
        file, virtual_columns = row_group.file, []
        for name in columns:
            if name in file.schema.fields:
                continue
            if index := file.range_indexes.get(name):
                row_indices = frame[POSITION_COLUMN] - (
                    row_group.first_position - row_group.file_row_offset
                )
                values = (row_indices * index.step + index.start).to_arrow()
                virtual_columns.append(self._pyarrow.to_series(name, values))
                continue
            text, dtype = file.partition_values.get(name), self.table.fields[name].type
            value = pa.nulls(1) if text is None else parse_partition_values([text], dtype)
            virtual_columns.append(
                self._pyarrow.to_series(name, value).new_from_index(0, len(frame))
            )
        frame = frame.hstack(self._apply_aliases(virtual_columns))
        return frame[[POSITION_COLUMN, *(self.aliases[name] for name in columns)]]


def _create_positions(first: int, row_count: int) -> pl.DataFrame:
    return pl.Series(POSITION_COLUMN, np.arange(first, first + row_count)).to_frame()
