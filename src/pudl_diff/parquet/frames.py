"""Convert Polars frames from and to Arrow, and measure, split and concatenate them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from pudl_diff.utilities.arrays import FloatArray, Indices, Mask

MAX_BUFFERED_FRAMES = 32
"""How many frames a buffer may keep apart. Each column costs far more than a few rows' data."""

_VIEW_DTYPES = {pl.String, pl.Binary}
_NESTED_SLICE_BYTES = 500_000
_SHARED_BUFFER_DTYPES = {*_VIEW_DTYPES, pl.List, pl.Struct}

# The first such call registers `Series` with a dispatcher, which fails any concurrent call.
pl.DataFrame([pl.Series()])


def from_arrow(name: str, values: Any) -> pl.Series:
    """Convert the Arrow array `values` to a series called `name`."""
    if not pa.types.is_nested(values.type):
        # Given the array itself, Polars would import `pyarrow.compute`, which takes 50 ms.
        return pl.Series(SimpleNamespace(__arrow_c_array__=values.__arrow_c_array__)).alias(name)
    # `pl.Series` corrupts a large list of strings (Polars 1.42). A table is safe.
    return pl.DataFrame(pa.table([values], ["values"])).to_series().alias(name)


def to_arrow(values: pl.Series) -> Any:
    """Convert the series `values` to an Arrow array."""
    if not values.dtype.is_nested():
        return values.to_arrow()
    # Polars 1.42 exports a sliced struct, at any depth, with its offset applied twice.
    null_mask = values.is_null().to_arrow() if values.has_nulls() else None
    if values.dtype == pl.Struct:
        fields = get_struct_fields(values)
        names = [field.name for field in fields]
        return pa.StructArray.from_arrays([*map(to_arrow, fields)], names, mask=null_mask)
    items, lengths = flatten_lists(values)
    return pa.LargeListArray.from_arrays(_get_offsets(lengths), to_arrow(items), mask=null_mask)


def to_mask(values: pl.Series) -> Mask:
    """Convert Booleans without nulls to a mask, ten times as fast as `to_numpy`."""
    array = values.to_arrow()
    return _unpack_bits(array.buffers()[1], array.offset, len(array))


def get_float_buffers(values: pl.Series) -> tuple[FloatArray, Mask | None]:
    """Return `values` as Float64 without a copy, and a mask of the non-null ones if any is null.

    The array's element for a null is arbitrary.
    """
    array = values.cast(pl.Float64).to_arrow()
    validity, data = array.buffers()
    floats = np.frombuffer(data or b"", np.float64, array.offset + len(array))[array.offset :]
    return floats, _unpack_bits(validity, array.offset, len(array)) if array.null_count else None


def _unpack_bits(buffer: Any, offset: int, length: int) -> Mask:
    packed = np.frombuffer(buffer or b"", np.uint8)[offset // 8 :]
    bits = np.unpackbits(packed, count=offset % 8 + length, bitorder="little")
    return bits[offset % 8 :].view(np.bool_)


def get_struct_fields(values: pl.Series) -> list[pl.Series]:
    """Return the fields of a struct series by index, since Polars may parse a name as a pattern."""
    return values.struct.unnest().get_columns()


def flatten_lists(values: pl.Series) -> tuple[pl.Series, Indices]:
    """Return the concatenated items of a list series, and the length of each list."""
    lengths = values.list.len().fill_null(0).to_numpy().astype(np.int64)
    return values.explode(empty_as_null=False, keep_nulls=False), lengths


def build_lists(items: pl.Series, lengths: Indices) -> pl.Series:
    """Return non-null lists of `items` with `lengths`: the inverse of `flatten_lists`."""
    lists = pa.LargeListArray.from_arrays(_get_offsets(lengths), to_arrow(items))
    return from_arrow(items.name, lists)


def _get_offsets(lengths: Indices) -> Any:
    return pl.Series(np.concatenate([[0], np.cumsum(lengths)])).to_arrow()


def estimate_frame_bytes(frame: pl.DataFrame) -> int:
    """Return the bytes of a copy of `frame`, including the string views that Polars omits."""
    if frame.is_empty():  # Polars may count the buffers that an empty slice refers to.
        return 0
    views = sum(type(dtype) in _VIEW_DTYPES for dtype in frame.dtypes)
    return int(frame.estimated_size()) + 16 * views * frame.height


def filter_frame(frame: pl.DataFrame, mask: Mask) -> pl.DataFrame:
    """Return the rows where `mask` is true. Unlike `DataFrame.filter`, it plans no query."""
    if 16 * np.count_nonzero(mask) < len(mask):
        return frame[np.flatnonzero(mask)]
    return frame if mask.all() else pl.DataFrame([*filter_columns(frame, mask)])


def filter_columns(frame: pl.DataFrame, mask: Mask) -> Iterator[pl.Series]:
    """Yield each column's values where `mask` is true, filtering it only when it is requested."""
    if mask.all():
        return frame.iter_columns()
    predicate = pl.Series(mask)
    return (column.filter(predicate) for column in frame.iter_columns())


def split_frame(frame: pl.DataFrame, max_bytes: int) -> Iterator[pl.DataFrame]:
    """Yield `frame` in slices of at most about `max_bytes`."""
    size_bytes = estimate_frame_bytes(frame)
    if size_bytes <= max_bytes or frame.height <= 1:
        yield from [frame] if frame.height else []
        return
    for frame_slice in frame.iter_slices(max(frame.height * max_bytes // size_bytes, 1)):
        # Rows vary in size, so a slice of average length may still be too large.
        is_oversized = (
            2 * max_bytes < estimate_frame_bytes(frame_slice)
            and 2 * frame_slice.height <= frame.height
        )
        yield from split_frame(frame_slice, max_bytes) if is_oversized else [frame_slice]


def split_nested_values(values: pl.Series) -> list[pl.Series]:
    """Split a nested series for an operation whose temporary arrays are many times its size."""
    slices = split_frame(values.alias("").to_frame(), _NESTED_SLICE_BYTES)
    return [frame_slice.to_series().alias(values.name) for frame_slice in slices] or [values]


def coalesce_frames(frames: Iterable[pl.DataFrame], size_bytes: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of `frames`, concatenated into frames of about `size_bytes`."""
    buffer, buffer_bytes = [], 0
    for frame in frames:
        buffer.append(frame)
        if (buffer_bytes := buffer_bytes + estimate_frame_bytes(frame)) >= size_bytes:
            yield pl.concat(buffer, rechunk=True)
            buffer, buffer_bytes = [], 0
    if buffer:
        yield pl.concat(buffer, rechunk=True)


def split_at_chunks(*columns: pl.Series) -> list[tuple[int, int]]:
    """Return the start and length of each range of rows that is in one chunk of all `columns`."""
    offsets = {0}.union(*(accumulate(column.chunk_lengths()) for column in columns))
    return [(start, end - start) for start, end in pairwise(sorted(offsets))]


def align_chunks(left: pl.DataFrame, right: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return two frames of equal height with equal chunk boundaries, so Polars copies neither."""
    columns = left.to_series(-1), right.to_series(-1)
    if columns[0].chunk_lengths() == columns[1].chunk_lengths():
        return left, right
    row_ranges = split_at_chunks(*columns)
    return (
        pl.concat([left.slice(*row_range) for row_range in row_ranges]),
        pl.concat([right.slice(*row_range) for row_range in row_ranges]),
    )


def filter_aligned_columns(
    frames: Sequence[pl.DataFrame], masks: Sequence[Mask]
) -> Iterator[Iterator[pl.Series]]:
    """Yield `filter_columns` of each frame, such that all results have equal chunk boundaries.

    Each of `masks` selects the same number of rows.
    """
    dropped_indices = [np.flatnonzero(~mask) for mask in masks]
    boundaries = {0}
    for frame, dropped in zip(frames, dropped_indices, strict=True):
        ends = np.cumsum(frame.to_series(-1).chunk_lengths())
        boundaries.update((ends - np.searchsorted(dropped, ends)).tolist())
    offsets = np.array(sorted(boundaries))
    for frame, mask, dropped in zip(frames, masks, dropped_indices, strict=True):
        selected_counts = dropped - np.arange(len(dropped))
        first, last = (
            (indices + np.searchsorted(selected_counts, indices, "right")).tolist()
            for indices in (offsets[:-1], offsets[1:] - 1)
        )
        slices = [slice(start, end + 1) for start, end in zip(first, last, strict=True)]
        slices = slices or [slice(0, 0)]
        yield filter_columns(
            pl.concat([frame[rows] for rows in slices]),
            np.concatenate([mask[rows] for rows in slices]),
        )


def copy_buffers(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a copy of `frame` that shares no string buffer with its source batch."""
    copy = frame.rechunk()
    for index, dtype in enumerate(frame.dtypes):
        if type(dtype) in _SHARED_BUFFER_DTYPES:
            column = copy.to_series(index)
            copy.replace_column(index, from_arrow(column.name, to_arrow(column)))
    return copy
