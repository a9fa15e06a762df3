"""Cast both sides of a column to one flat type without losing information."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import types

from pudl_diff.parquet.frames import (
    build_lists,
    flatten_lists,
    from_arrow,
    get_struct_fields,
    split_nested_values,
)
from pudl_diff.parquet.text import cast_to_text, join_fields, join_lists
from pudl_diff.parquet.types import (
    get_child_fields,
    get_polars_compatible_type,
    get_type_category,
    is_wide_decimal,
    unwrap_type,
)
from pudl_diff.utilities.arrays import Indices

_NUMERIC_CATEGORIES = {"integer", "decimal", "float"}
_NANOSECONDS = {"day": 86_400 * 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MAX_DECIMAL_DIGITS = 38
_INTEGER_DIGITS = 20
# Larger than any 64-bit integer, and than any duration in nanoseconds.
_CODE_BASE = 2**90


def is_nested_pair(source_type: Any, other_type: Any) -> bool:
    """Return whether two types are compared item by item or field by field."""
    return {get_type_category(source_type), get_type_category(other_type)} - {"null"} in (
        {"list"},
        {"struct"},
    )


def is_float_pair(source_type: Any, other_type: Any) -> bool:
    """Return whether two flat types are compared with tolerance. Integers never are."""
    categories = {get_type_category(source_type), get_type_category(other_type)} - {"null"}
    is_integral = any(
        get_type_category(dtype) == "integer" or getattr(unwrap_type(dtype), "scale", None) == 0
        for dtype in (source_type, other_type)
    )
    return "float" in categories and categories <= _NUMERIC_CATEGORIES and not is_integral


def contains_float_pair(source_type: Any, other_type: Any) -> bool:
    """Return whether the tolerance applies anywhere inside two types."""
    if not is_nested_pair(source_type, other_type):
        return is_float_pair(source_type, other_type)
    return any(
        contains_float_pair(*pair) for pair in _pair_child_types(source_type, other_type).values()
    )


def normalize_flat_values(
    values: pl.Series, source_type: Any, other_type: Any, *, exact: bool
) -> pl.Series:
    """Cast `values` of `source_type` to the type that they share with `other_type`.

    With `exact`, as for a key, no number is rounded to a float.
    """
    if get_type_category(source_type) == "null" and get_type_category(other_type) != "null":
        return normalize_flat_values(
            _create_nulls(len(values), other_type), other_type, source_type, exact=exact
        )
    other_type = source_type if get_type_category(other_type) == "null" else other_type
    categories = {get_type_category(source_type), get_type_category(other_type)}
    if categories == {"null"}:
        return values.cast(pl.Boolean)
    if categories == {"float"} or (is_float_pair(source_type, other_type) and not exact):
        return values.cast(pl.Float64)
    if categories == {"integer"}:
        is_unsigned_64 = any(
            types.is_uint64(unwrap_type(dtype)) for dtype in (source_type, other_type)
        )
        return values.cast(pl.Int128 if is_unsigned_64 else pl.Int64)
    if categories == {"integer", "float"}:
        return _encode_floats_as_integers(values)
    if categories in ({"interval"}, {"interval", "duration"}, {"time", "duration"}):
        return _encode_intervals(values)
    if categories <= _NUMERIC_CATEGORIES:
        return _cast_to_exact_numbers(values, source_type, other_type)
    if categories in ({"instant"}, {"duration"}):
        # Counted in 128 bits, as a finer unit spans fewer years.
        units = [
            _NANOSECONDS[getattr(get_polars_compatible_type(dtype), "unit", "day")]
            for dtype in (source_type, other_type)
        ]
        return values.to_physical().cast(pl.Int128) * _to_int128(units[0] // min(units))
    if categories <= {"text", "bytes"} and "bytes" in categories:
        if isinstance(source_type, pa.UuidType):
            return values.str.replace_all("-", "", literal=True).str.decode("hex")
        return values.cast(pl.Binary)
    return cast_to_text(values)


def normalize_nested_values(
    values: pl.Series, source_type: Any, other_type: Any, *, exact: bool
) -> tuple[pl.Series, pl.Series]:
    """Split nested values into text without their finite floats, and lists of those floats.

    Two values are equal if their texts are, and each pair of floats is within tolerance.
    """
    pieces = [
        _split_floats(v, source_type, other_type, exact=exact) for v in split_nested_values(values)
    ]
    texts, floats = (pl.concat(series, rechunk=True) for series in zip(*pieces, strict=True))
    return texts, floats


def _split_floats(
    values: pl.Series, source_type: Any, other_type: Any, *, exact: bool
) -> tuple[pl.Series, pl.Series]:
    float_batches: list[tuple[Indices, Any]] = []

    def serialize_structure(
        series: pl.Series, row_indices: Indices, source_type: Any, other_type: Any
    ) -> pl.Series:
        if get_type_category(source_type) == "null" and get_type_category(other_type) != "null":
            series, source_type, other_type = (
                _create_nulls(len(series), other_type),
                other_type,
                source_type,
            )
        if not is_nested_pair(source_type, other_type):
            flat = normalize_flat_values(series, source_type, other_type, exact=exact)
            text = cast_to_text(_replace_negative_zero(flat))
            if is_float_pair(source_type, other_type) and not exact:
                is_finite = flat.is_finite().fill_null(False)
                float_batches.append(
                    (row_indices[is_finite.to_numpy()], flat.filter(is_finite).to_numpy())
                )
                text = text.set(is_finite, "")
            return (text.str.len_bytes().cast(pl.String) + ":" + text).fill_null("-")
        child_types = _pair_child_types(source_type, other_type)
        if get_type_category(source_type) == "list":
            item_row_indices = np.repeat(row_indices, flatten_lists(series)[1])
            text = join_lists(
                series, lambda items: serialize_structure(items, item_row_indices, *child_types[""])
            )
        else:
            fields = {field.name: field for field in get_struct_fields(series)}
            nulls = pl.Series([], dtype=pl.Null).clear(len(series))
            field_texts = [
                serialize_structure(fields.get(name, nulls), row_indices, *child_types[name])
                for name in child_types
            ]
            text = join_fields(series, field_texts)
        return text.fill_null("-")

    text = serialize_structure(values, np.arange(len(values)), source_type, other_type)
    row_indices = np.concatenate(
        [np.empty(0, np.int64), *(row_indices for row_indices, _ in float_batches)]
    )
    floats = np.concatenate([np.empty(0), *(floats for _, floats in float_batches)])
    float_batches.clear()  # the recursive closure is a reference cycle that retains the arrays
    ordered_floats = pl.Series(floats[np.argsort(row_indices, kind="stable")])
    return text, build_lists(ordered_floats, np.bincount(row_indices, minlength=len(values)))


def _pair_child_types(source_type: Any, other_type: Any) -> dict[str, tuple[Any, Any]]:
    """Return the child types of two lists or structs by name. A missing child has type null."""
    source_children, other_children = (
        {
            "" if get_type_category(dtype) == "list" else child.name: child.type
            for child in get_child_fields(dtype)
        }
        for dtype in (source_type, other_type)
    )
    names = sorted(source_children.keys() | other_children.keys())
    return {
        name: (source_children.get(name, pa.null()), other_children.get(name, pa.null()))
        for name in names
    }


def _create_nulls(count: int, dtype: Any) -> pl.Series:
    return from_arrow("", pa.nulls(count, get_polars_compatible_type(dtype)))


def _replace_negative_zero(values: pl.Series) -> pl.Series:
    return values.set((values == 0).fill_null(False), 0.0) if values.dtype.is_float() else values


def _encode_floats_as_integers(values: pl.Series) -> pl.Series:
    """Map integers to themselves, and each other float to its own code above all integers."""
    if values.dtype.is_integer():
        return values.cast(pl.Int128)
    values = values.cast(pl.Float64).fill_nan(np.nan)  # all NaNs get the same bits
    is_integer = (values == values.floor()) & (values.abs() <= 2.0**64)
    integers = values.cast(pl.Int128, strict=False)
    if is_integer.all():
        return integers
    bits = pl.Series(values.fill_null(0).to_numpy().view(np.int64)).cast(pl.Int128)
    codes = pl.when(is_integer).then(integers).when(~is_integer).then(bits + _to_int128(_CODE_BASE))
    return pl.select(codes).to_series()


def _encode_intervals(values: pl.Series) -> pl.Series:
    """Map times, durations and intervals to nanoseconds, with a code for any months."""
    if values.dtype == pl.Time:
        return values.to_physical().cast(pl.Int128)
    if isinstance(values.dtype, pl.Duration):
        return values.to_physical().cast(pl.Int128) * _to_int128(
            _NANOSECONDS[values.dtype.time_unit]
        )
    months, days, milliseconds = (field.cast(pl.Int128) for field in get_struct_fields(values))
    return (
        months * _to_int128(_CODE_BASE)
        + days * _to_int128(_NANOSECONDS["day"])
        + milliseconds * _to_int128(_NANOSECONDS["ms"])
    )


def _to_int128(value: int) -> pl.Series:
    return pl.Series([value], dtype=pl.Int128)


def _cast_to_exact_numbers(values: pl.Series, source_type: Any, other_type: Any) -> pl.Series:
    pair = (unwrap_type(source_type), unwrap_type(other_type))
    if not any(get_type_category(dtype) == "float" or is_wide_decimal(dtype) for dtype in pair):
        scale = max(getattr(dtype, "scale", 0) for dtype in pair)
        digits = max(
            getattr(t, "precision", _INTEGER_DIGITS) - getattr(t, "scale", 0) for t in pair
        )
        if digits + scale <= _MAX_DECIMAL_DIGITS:
            return values.cast(pl.Decimal(_MAX_DECIMAL_DIGITS, scale))
    if values.dtype.is_integer():
        return values.cast(pl.String)
    return _map_distinct_values(values, _format_positional)


def _format_positional(number: float | Decimal | str) -> str:
    """Return the shortest decimal form of `number` without an exponent."""
    is_integer = isinstance(number, float) and number.is_integer()
    value = Decimal(number if is_integer else str(number))
    text = f"{value or Decimal(0):f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _map_distinct_values(values: pl.Series, format_value: Callable[[Any], str]) -> pl.Series:
    distinct = values.drop_nulls().unique()
    texts = pl.Series([format_value(value) for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, texts, default=None, return_dtype=pl.String)
