"""Writing the differing rows to two Parquet files, each in its own side's types."""

import hashlib
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pudl_diff.dataset_report.profile import RowChange
from pudl_diff.engine import Side, TableComparison
from pudl_diff.parquet.conversion import cast_to_original_type
from pudl_diff.parquet.frames import to_arrow
from pudl_diff.parquet.pandas_metadata import get_period_encoding
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.types import (
    get_type_category,
    make_struct_fields_nullable,
    map_leaf_types,
    replace_fixed_size_lists,
    walk_types,
)
from pudl_diff.utilities.arrays import Indices

_MIN_DEFERRED_ROWS = 1000


class RowFileWriter:
    """Writes one side's file. A thread encodes each batch while the engine finds the next.

    While it appears that every row of the table differs, rows are only marked as deferred. If all
    do differ, the table's own file is copied, which is many times faster than encoding it again.
    """

    def __init__(self, comparison: TableComparison, side: Side, max_rows: int | None) -> None:
        self.path = comparison.scratch_directory / f"{side}_only.parquet"
        self.change_run_lengths: list[tuple[RowChange, int]] = []
        self._comparison = comparison
        self._side = side
        self._table = table = comparison.tables[side]
        self._schema = _build_writable_schema(table, comparison.get_schema(side))
        self._remaining_rows = table.row_count if max_rows is None else max_rows
        max_deferred_rows = min(self._remaining_rows, comparison.budget.max_row_group_bytes)
        can_copy = table.is_stored_verbatim() and table.row_count <= max_deferred_rows
        self._deferred_mask = np.zeros(table.row_count, np.bool_) if can_copy else None
        self._reordered_mask = self._deferred_mask
        self._deferred_count = 0
        self._buffer: list[Any] = []
        self._buffer_bytes = 0
        self._writer: Any = None
        self._thread = ThreadPoolExecutor(1)
        self._pending_write: Future[Any] | None = None

    def add_rows(self, change: RowChange, rows: RowBatch) -> None:
        """Append `rows`, up to the file's row limit."""
        row_count = min(rows.row_count, self._remaining_rows)
        if not row_count:
            return
        self._remaining_rows -= row_count
        runs = self.change_run_lengths
        previous_count = runs.pop()[1] if runs and runs[-1][0] == change else 0
        runs.append((change, previous_count + row_count))
        if self._deferred_mask is not None and self._can_defer(rows.positions):
            self._deferred_mask[rows.positions] = True
            self._deferred_count += row_count
            return
        self._wait_for_write()
        self._write_deferred_rows()
        self._pending_write = self._thread.submit(self._buffer_rows, rows.head(row_count))

    def get_file_indices(self, arrival_indices: Indices, positions: Indices) -> Indices:
        """Return the index in the file of rows, given their order of arrival and positions."""
        if self._reordered_mask is None or not self._deferred_count:
            return arrival_indices
        # Deferred rows are written first, in the order of the table.
        ranks = np.searchsorted(np.flatnonzero(self._reordered_mask), positions)
        return np.where(arrival_indices < self._deferred_count, ranks, arrival_indices)

    def finish_with_digest(self) -> Future[str]:
        """Start `finish` in the background, and return the future of the file's SHA-256 digest."""

        def finish_and_hash() -> str:
            self.finish()
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        return self._thread.submit(finish_and_hash)

    def finish(self) -> None:
        """Complete the file."""
        self._wait_for_write()
        if self._deferred_count and self._deferred_count == self._table.row_count:
            shutil.copyfile(self._table.files[0].path, self.path)
        else:
            self._write_deferred_rows()
            self._flush_buffer()
            self._writer.close()

    def close(self) -> None:
        """Stop the thread and close the file, whether or not it is complete."""
        self._thread.shutdown()
        if self._writer:
            self._writer.close()

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def _can_defer(self, positions: Indices) -> bool:
        end = self._deferred_count + len(positions)
        if end < _MIN_DEFERRED_ROWS:
            return False
        if self._comparison.spec.key:  # changed rows correspond by their index in the two files
            return np.array_equal(positions, np.arange(self._deferred_count, end))
        return bool(self._deferred_count or positions.max() < 1.25 * end)

    def _write_deferred_rows(self) -> None:
        mask, self._deferred_mask = self._deferred_mask, None
        if mask is None or not self._deferred_count:
            return
        row_groups = [
            row_group
            for row_group in self._table.row_groups
            if mask[row_group.first_position :][: row_group.row_count].any()
        ]
        for rows in self._comparison.iter_rows(
            self._side,
            self._table.fields,
            lambda rows: rows.filter(mask[rows.positions]),
            row_groups,
        ):
            for batch in rows.split(self._comparison.budget.batch_bytes):
                self._buffer_rows(batch)

    def _buffer_rows(self, rows: RowBatch) -> None:
        columns = []
        for name, field in zip(self._table.fields, self._schema, strict=True):
            values = to_arrow(rows.get_column(name))
            if period := get_period_encoding(field):
                values = period.encode(values.cast(period.value_type))
            columns.append(cast_to_original_type(values, field.type))
        self._buffer.append(pa.Table.from_arrays(columns, schema=self._schema))
        self._buffer_bytes += self._buffer[-1].get_total_buffer_size()
        if self._buffer_bytes >= self._comparison.budget.batch_bytes // 2:
            self._flush_buffer()

    def _flush_buffer(self) -> None:
        text_columns = [f.name for f in self._schema if get_type_category(f.type) == "text"]
        self._writer = self._writer or pq.ParquetWriter(
            self.path,
            self._schema,
            compression="snappy",
            use_dictionary=text_columns,
            write_statistics=False,
        )
        if self._buffer:
            # A second dictionary in one row group makes plain pages that Polars cannot read.
            self._writer.write_table(pa.concat_tables(self._buffer).unify_dictionaries())
        self._buffer, self._buffer_bytes = [], 0


def _build_writable_schema(table: Table, decoded_schema: Any) -> Any:
    """Return the table's own schema, widened to hold rows from any of its row groups."""
    fields = []
    # Only Polars can store a null fixed-size list, and a missing column is null.
    may_have_null_lists = len(table.files) > 1 or table.files[0].created_by.startswith("Polars")
    for field in decoded_schema:
        schemas = (file.schema for file in table.files if field.name in file.schema.fields)
        stored_field = next((schema.stored_fields[field.name] for schema in schemas), field)
        is_period = table.column_types[field.name].logical_type.name == "Extension"
        if is_period and get_period_encoding(stored_field):
            fields.append(stored_field.with_nullable(field.nullable))
            continue
        own_type = table.fields[field.name].type
        has_times = any(map(pa.types.is_time, walk_types(own_type)))  # perhaps decoded as durations
        dtype = make_struct_fields_nullable(own_type if has_times else field.type)
        # Each row group had a dictionary of its own, which narrow indices could address.
        dtype = map_leaf_types(dtype, _widen_dictionary) if len(table.row_groups) > 1 else dtype
        dtype = replace_fixed_size_lists(dtype) if may_have_null_lists else dtype
        fields.append(field.with_type(dtype))
    stored_names = {new: old for old, new in table.renames.items()}
    fields = [field.with_name(stored_names.get(field.name, field.name)) for field in fields]
    return table.files[0].schema.pandas.apply_to_subset(pa.schema(fields, decoded_schema.metadata))


def _widen_dictionary(dtype: Any) -> Any:
    if pa.types.is_dictionary(dtype) and dtype.index_type in (pa.int8(), pa.int16()):
        return pa.dictionary(pa.int32(), dtype.value_type, dtype.ordered)
    return dtype
