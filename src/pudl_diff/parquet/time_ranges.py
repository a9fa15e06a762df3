"""Choose the type of the time columns whose values decide which type can represent them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from pudl_diff.parquet.conversion import get_leaf_array
from pudl_diff.parquet.file import READ_ERRORS, ParquetFileInfo
from pudl_diff.parquet.file_schema import Leaf
from pudl_diff.parquet.table import Table, UnreadableColumnError
from pudl_diff.parquet.types import map_leaf_types, walk_types

_NANOSECOND_RANGE_MS = np.iinfo(np.int64).max // 1_000_000 - 1
_YEAR_10000_MS = 253_402_300_800_000
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_BATCH_ROWS = 1 << 13


def choose_int96_unit(table: Table, column: str) -> str | None:
    """Return the unit that represents the INT96 values of `column` exactly, or None if it has none.

    Raises:
        UnreadableColumnError: The values need both nanoseconds and the range of microseconds.
    """
    is_out_of_range = has_nanoseconds = is_int96 = False
    for file, index, leaf in _iter_leaves(table, column):
        if leaf.physical_type != "INT96":
            continue
        is_int96 = True
        streams = (_read_leaf(table, column, file, index, unit) for unit in ("ms", "us", "ns"))
        for batches in zip(*streams, strict=True):
            millis, micros, nanos = map(_get_ticks, batches)
            is_out_of_range |= bool((np.abs(millis) > _NANOSECOND_RANGE_MS).any())
            # Both sides of this comparison overflow alike. Spark corrupts later years.
            is_valid = np.abs(millis) < _YEAR_10000_MS
            has_nanoseconds |= bool(((nanos != micros * 1000) & is_valid).any())
    if is_out_of_range and has_nanoseconds:
        reason = (
            "the column has INT96 times outside the years 1677 to 2262 as well as nanoseconds, "
            "and no timestamp type represents both"
        )
        raise UnreadableColumnError(table, column, table.files[0], reason)
    return ("us" if is_out_of_range else "ns") if is_int96 else None


def choose_decoded_type(table: Table, column: str, int96_unit: str | None) -> Any:
    """Return the Arrow type in which to decode `column`.

    It is the column's own, except that INT96 timestamps are in `int96_unit`, and that times of day
    become durations if any is outside 00:00 to 24:00, since Polars would make those null.
    """
    dtype = table.fields[column].type
    if int96_unit == "us":
        dtype = map_leaf_types(
            dtype, lambda t: pa.timestamp("us", t.tz) if types.is_timestamp(t) else t
        )
    if any(map(types.is_time, walk_types(dtype))) and _exceeds_day(table, column):
        dtype = map_leaf_types(dtype, lambda t: pa.duration(t.unit) if types.is_time(t) else t)
    return dtype


def _exceeds_day(table: Table, column: str) -> bool:
    for file, index, leaf in _iter_leaves(table, column):
        for values in (
            _read_leaf(table, column, file, index) if '"Time"' in leaf.logical_type else ()
        ):
            ticks = _get_ticks(values)
            if ((ticks < 0) | (ticks >= _TICKS_PER_DAY[values.type.unit])).any():
                return True
    return False


def _iter_leaves(table: Table, column: str) -> Iterator[tuple[ParquetFileInfo, int, Leaf]]:
    for file in table.files:
        for index in file.schema.leaf_indices.get(column, ()):
            yield file, index, file.schema.leaves[index]


def _read_leaf(
    table: Table, column: str, file: ParquetFileInfo, leaf_index: int, int96_unit: str = "ns"
) -> Iterator[Any]:
    try:
        with file.open(coerce_int96_timestamp_unit=int96_unit) as reader:
            row_groups = range(len(file.row_counts))
            for batch in reader.iter_batches(_BATCH_ROWS, row_groups, [leaf_index]):
                yield get_leaf_array(batch.column(0))
    except READ_ERRORS as error:
        raise UnreadableColumnError(table, column, file, error) from error


def _get_ticks(values: Any) -> Any:
    integer_type = pa.int32() if types.is_time32(values.type) else pa.int64()
    return np.from_dlpack(values.drop_null().view(integer_type))
