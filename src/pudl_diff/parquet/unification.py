"""Choose one type for a column whose files disagree, or whose values are in directory names."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import types

from pudl_diff.parquet.types import get_child_fields, get_type_category, unwrap_type

_TIME_UNITS = ("s", "ms", "us", "ns")
_INTEGER_DIGITS = 20
_MAX_DECIMAL128_DIGITS, _MAX_DECIMAL256_DIGITS = 38, 76
# Only canonical forms are inferred, so that distinct texts such as 1 and 01 stay distinct.
_INFERRED_TYPES = {
    r"0|-?[1-9][0-9]{0,17}": pa.int64(),
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}": pa.date32(),
    r"true|false": pa.bool_(),
}


def unify_types(first: Any, second: Any) -> Any:
    """Return a type that can represent the values of both Arrow types.

    The casts to it are checked, so a value that does not fit is an error when it is read.

    Raises:
        TypeError: There is no such type.
    """
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    categories = {get_type_category(first), get_type_category(second)}
    if categories == {"text"}:
        return pa.large_string()
    if categories == {"text", "bytes"} and pa.uuid() not in (first, second):
        return pa.large_binary()
    first, second = unwrap_type(first), unwrap_type(second)
    if categories == {"list"}:
        item_type = unify_types(get_child_fields(first)[0].type, get_child_fields(second)[0].type)
        if types.is_map(first) and types.is_map(second):
            return pa.map_(*(child.type for child in item_type))
        return pa.large_list(item_type)
    if categories == {"struct"}:
        fields = {child.name: child.type for child in first}
        for child in second:
            fields[child.name] = unify_types(fields.get(child.name, pa.null()), child.type)
        return pa.struct(fields)
    if categories in ({"float"}, {"float", "integer"}):
        return pa.float64()
    if categories == {"integer"} and (
        types.is_signed_integer(first) == types.is_signed_integer(second)
    ):
        return max(first, second, key=lambda dtype: dtype.bit_width)
    if categories == {"integer"} and pa.uint64() not in (first, second):
        return pa.int64()
    if categories <= {"integer", "decimal"}:
        return _unify_decimals(first, second)
    if categories == {"bytes"}:
        return pa.large_binary()
    if categories in ({"instant"}, {"duration"}, {"time"}):
        unit = max((getattr(t, "unit", "ms") for t in (first, second)), key=_TIME_UNITS.index)
        if categories == {"instant"}:
            zones = {dtype.tz for dtype in (first, second) if types.is_timestamp(dtype)}
            return pa.timestamp(unit, zones.pop() if len(zones) == 1 else "UTC")
        return pa.duration(unit) if categories == {"duration"} else _get_time_type(unit)
    raise TypeError(f"{first} and {second} have no common type")


def parse_partition_values(texts: Collection[str | None], dtype: Any) -> Any:
    """Parse Hive partition values as an array of `dtype`, or return None if one is invalid."""
    values = pa.array(list(texts), pa.string())
    if isinstance(dtype, pa.UuidType):
        return values  # compared as text
    dtype = unwrap_type(dtype)
    # A timestamp is UTC if its text has no offset, whether or not its type has a zone.
    zones = (None, "UTC") if types.is_timestamp(dtype) else ()
    for parsed_type in [pa.timestamp(dtype.unit, zone) for zone in zones] or [dtype]:
        with suppress(pa.ArrowException):
            if types.is_time(dtype):
                timestamps = pa.array(
                    [text and f"1970-01-01 {text}" for text in texts], pa.string()
                )
                return timestamps.cast(pa.timestamp(dtype.unit)).cast(dtype)
            return values.cast(parsed_type).cast(dtype)
    return None


def is_integer_text(text: str | None) -> bool:
    """Return whether the partition value `text` is a decimal integer."""
    return bool(text and re.fullmatch(r"[+-]?[0-9]+", text))


def can_parse_losslessly(texts: Collection[str | None], dtype: Any) -> bool:
    """Return whether distinct `texts` stay distinct as `dtype`, with no integer rounded."""
    values = parse_partition_values(texts, dtype)
    if values is None:
        return False
    if not types.is_floating(values.type):
        return len(values.unique()) == len(texts)
    numbers = values.cast(pa.float64()).to_pylist()
    return len(set(numbers)) == len(texts) and all(
        int(text) == number
        for text, number in zip(texts, numbers, strict=True)
        if text and is_integer_text(text)
    )


def infer_partition_type(texts: Collection[str | None]) -> Any:
    """Return the type of a Hive partition column: integer, date, boolean or string."""
    for pattern, dtype in _INFERRED_TYPES.items():
        is_match = all(text is None or re.fullmatch(pattern, text) for text in texts)
        if is_match and any(texts) and parse_partition_values(texts, dtype) is not None:
            return dtype
    return pa.string()


def _unify_decimals(*dtypes: Any) -> Any:
    scale = max(getattr(dtype, "scale", 0) for dtype in dtypes)
    precision = scale + max(
        getattr(dtype, "precision", _INTEGER_DIGITS) - getattr(dtype, "scale", 0)
        for dtype in dtypes
    )
    if precision > _MAX_DECIMAL256_DIGITS:
        raise TypeError(f"no decimal type has {precision} digits")
    is_wide = precision > _MAX_DECIMAL128_DIGITS
    return (pa.decimal256 if is_wide else pa.decimal128)(precision, scale)


def _get_time_type(unit: str) -> Any:
    return pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
