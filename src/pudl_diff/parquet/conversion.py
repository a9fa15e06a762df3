"""Convert Arrow arrays between their stored types and the types that Polars supports."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from pudl_diff.parquet.frames import from_arrow, to_arrow
from pudl_diff.parquet.types import (
    get_child_fields,
    get_polars_compatible_type,
    get_type_category,
    is_interval,
)

_UUID_BYTES = 16


def cast_to_polars_type(values: Any, dtype: Any) -> Any:
    """Validate decoded `values`, and cast them to `get_polars_compatible_type(dtype)`.

    `dtype` is the column's type in the whole table, which may be wider than in one file.

    Raises:
        ArrowException: A value is invalid, or the cast would change it.
    """
    target = get_polars_compatible_type(dtype)
    if isinstance(values.type, pa.UuidType):
        return _format_uuids(values.storage)
    if isinstance(values, pa.ExtensionArray):
        return cast_to_polars_type(values.storage, dtype)
    if types.is_null(values.type):
        return pa.nulls(len(values), target)
    if types.is_dictionary(values.type):
        return cast_to_polars_type(values.dictionary, dtype).take(values.indices)
    null_mask = values.is_null() if values.null_count else None
    if types.is_struct(values.type):
        fields = dict(zip(values.type.names, values.flatten(), strict=True))
        arrays = [
            cast_to_polars_type(fields.get(child.name, pa.nulls(len(values))), child.type)
            for child in get_child_fields(dtype)
        ]
        return pa.StructArray.from_arrays(arrays, fields=list(target), mask=null_mask)
    if types.is_nested(values.type):
        offsets = np.from_dlpack(values.offsets).astype(np.int64)
        items = values.values.slice(offsets[0], offsets[-1] - offsets[0])
        items = cast_to_polars_type(items, get_child_fields(dtype)[0].type)
        return pa.LargeListArray.from_arrays(
            _wrap_numpy_array(offsets - offsets[0]), items, mask=null_mask
        )
    if is_interval(dtype):
        words = np.frombuffer(values.buffers()[1] or b"", "<u4", 3 * (values.offset + len(values)))
        arrays = [
            _wrap_numpy_array(words[3 * values.offset + index :: 3].copy()) for index in range(3)
        ]
        return pa.StructArray.from_arrays(arrays, fields=list(target), mask=null_mask)
    if types.is_time(values.type) and get_type_category(dtype) == "duration":
        ticks = values.view(pa.int32() if types.is_time32(values.type) else pa.int64())
        values = ticks.cast(pa.int64()).view(pa.duration(values.type.unit))
    values.validate(full=True)
    if types.is_integer(values.type) and types.is_decimal(target):
        values = values.cast(
            pa.decimal128(20, 0)
        )  # pyarrow requires the precision of any 64-bit value
    return cast_array(values, target)


def cast_to_original_type(values: Any, dtype: Any) -> Any:
    """Cast `values` from `get_polars_compatible_type(dtype)` back to `dtype`."""
    if values.type == dtype:
        return values
    if isinstance(dtype, pa.UuidType):
        digits = from_arrow("", values).str.replace_all("-", "", literal=True)
        return dtype.wrap_array(to_arrow(digits.str.decode("hex")).cast(pa.binary(_UUID_BYTES)))
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.wrap_array(cast_to_original_type(values, dtype.storage_type))
    if types.is_null(dtype):
        return pa.nulls(len(values))
    if types.is_dictionary(dtype) and not types.is_dictionary(values.type):
        return values.dictionary_encode().cast(dtype)
    if types.is_time(dtype) and types.is_duration(values.type):
        ticks = values.cast(pa.duration(dtype.unit)).view(pa.int64())
        return (ticks.cast(pa.int32()) if types.is_time32(dtype) else ticks).view(dtype)
    if not types.is_nested(dtype):
        return cast_array(values, dtype)
    null_mask = values.is_null() if values.null_count else None
    fields = get_child_fields(dtype)
    if types.is_struct(dtype):
        arrays = [
            cast_to_original_type(values.field(index), field.type)
            for index, field in enumerate(fields)
        ]
        return pa.StructArray.from_arrays(arrays, fields=fields, mask=null_mask)
    # pyarrow rejects a slice's offsets together with a null mask, so they are copied.
    offsets, items = (
        pa.concat_arrays([values.offsets]),
        cast_to_original_type(values.values, fields[0].type),
    )
    if types.is_map(dtype):
        return pa.MapArray.from_arrays(
            offsets.cast(pa.int32()), *items.flatten(), dtype, mask=null_mask
        )
    return pa.LargeListArray.from_arrays(offsets, items, mask=null_mask).cast(dtype)


def cast_array(values: Any, dtype: Any) -> Any:
    """Do `values.cast(dtype)` without importing `pyarrow.compute`, which takes 50 ms."""
    if values.type == dtype:
        return values
    batch = pa.RecordBatch.from_arrays([values], [""])
    reader = pa.RecordBatchReader.from_batches(batch.schema, [batch])
    return reader.cast(pa.schema({"": dtype})).read_next_batch().column(0)


def get_leaf_array(values: Any) -> Any:
    """Return the innermost array of a nested array that has one leaf."""
    values = getattr(values, "storage", values)
    if not get_child_fields(values.type) or types.is_dictionary(values.type):
        return values
    return get_leaf_array(values.field(0) if types.is_struct(values.type) else values.values)


def _format_uuids(values: Any) -> Any:
    digits = from_arrow("", values.cast(pa.large_binary())).bin.encode("hex")
    return to_arrow(digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-"))


def _wrap_numpy_array(values: Any) -> Any:
    """Wrap a NumPy array. `pa.array` would import pandas."""
    dtype = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(dtype, len(values), [None, pa.py_buffer(values)])
