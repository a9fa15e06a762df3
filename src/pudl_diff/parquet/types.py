"""Classify and transform Arrow types, and map them to types that Polars supports."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import pyarrow as pa
from pyarrow import types

type TypeCategory = Literal[
    "null",
    "boolean",
    "integer",
    "float",
    "decimal",
    "text",
    "bytes",
    "instant",
    "duration",
    "time",
    "interval",
    "list",
    "struct",
]

INTERVAL = pa.opaque(
    pa.struct(dict.fromkeys(("months", "days", "milliseconds"), pa.uint32())), "interval", "parquet"
)
"""Parquet's INTERVAL type, which pyarrow decodes as plain bytes."""

_MAX_POLARS_DIGITS = 38
_CATEGORY_PREDICATES: list[tuple[TypeCategory, list[Callable[[Any], bool]]]] = [
    ("integer", [types.is_integer]),
    ("float", [types.is_floating]),
    ("text", [types.is_string, types.is_large_string, types.is_string_view]),
    ("instant", [types.is_timestamp, types.is_date]),
    ("boolean", [types.is_boolean]),
    ("decimal", [types.is_decimal]),
    ("duration", [types.is_duration]),
    ("time", [types.is_time]),
    ("null", [types.is_null]),
    ("struct", [types.is_struct]),
    ("list", [types.is_nested]),
]
_CATEGORY_BY_TYPE_ID: dict[int, TypeCategory] = {}
"""A cache for unwrapped types. It never has the id of an extension or dictionary type."""


def unwrap_type(dtype: Any) -> Any:
    """Return the value type of `dtype`, without any extension or dictionary wrapper."""
    if isinstance(dtype, pa.BaseExtensionType):
        return unwrap_type(dtype.storage_type)
    return unwrap_type(dtype.value_type) if types.is_dictionary(dtype) else dtype


def is_interval(dtype: Any) -> bool:
    """Return whether `dtype` is `INTERVAL`."""
    return isinstance(dtype, pa.OpaqueType) and dtype.type_name == INTERVAL.type_name


def get_type_category(dtype: Any) -> TypeCategory:
    """Return the category of `dtype`. A map is a list of structs, and a UUID is text."""
    if category := _CATEGORY_BY_TYPE_ID.get(dtype.id):
        return category
    if isinstance(dtype, pa.UuidType):
        return "text"
    if is_interval(dtype):
        return "interval"
    dtype = unwrap_type(dtype)
    if dtype.id not in _CATEGORY_BY_TYPE_ID:
        categories = (name for name, tests in _CATEGORY_PREDICATES if any(t(dtype) for t in tests))
        _CATEGORY_BY_TYPE_ID[dtype.id] = next(categories, "bytes")
    return _CATEGORY_BY_TYPE_ID[dtype.id]


def get_child_fields(dtype: Any) -> list[Any]:
    """Return the fields of a struct type, or the item field of a list type."""
    dtype = unwrap_type(dtype)
    return [dtype.field(index) for index in range(dtype.num_fields)]


def get_decoded_width(dtype: Any) -> int:
    """Return the decoded bytes per row of `dtype`, excluding long strings and list items."""
    if types.is_dictionary(dtype):
        return 4
    if get_type_category(dtype) in ("integer", "float", "instant", "duration", "time"):
        return int(unwrap_type(dtype).byte_width)
    if types.is_fixed_size_binary(unwrap_type(dtype)):
        return 16 + int(unwrap_type(dtype).byte_width)
    return 1 if get_type_category(dtype) in ("boolean", "null") else 16


def is_wide_decimal(dtype: Any) -> bool:
    """Return whether `dtype` exceeds Polars' decimal precision, and so is decoded as text."""
    return (
        get_type_category(dtype) == "decimal" and unwrap_type(dtype).precision > _MAX_POLARS_DIGITS
    )


def get_polars_compatible_type(dtype: Any) -> Any:
    """Return a type that Polars supports and that represents every value of `dtype`."""
    category, dtype = get_type_category(dtype), unwrap_type(dtype)
    match category:
        case "list":
            return pa.large_list(get_polars_compatible_type(get_child_fields(dtype)[0].type))
        case "struct":
            return pa.struct(
                [
                    (field.name, get_polars_compatible_type(field.type))
                    for field in get_child_fields(dtype)
                ]
            )
        case "text":
            return pa.large_string()
        case "bytes":
            return pa.large_binary()
        case "decimal" if is_wide_decimal(dtype):
            return pa.large_string()
        case "decimal":
            return pa.decimal128(dtype.precision, dtype.scale)
        case "instant" if types.is_date(dtype):
            return pa.date32()
        case "instant":
            return pa.timestamp("ms" if dtype.unit == "s" else dtype.unit, dtype.tz and "UTC")
        case "duration" if dtype.unit == "s":
            return pa.duration("ms")
        case "time":
            return pa.time64("ns")
    return pa.float32() if types.is_float16(dtype) else dtype


def walk_types(dtype: Any) -> Iterator[Any]:
    """Yield `dtype` and every type nested in it."""
    yield dtype.storage_type if isinstance(dtype, pa.BaseExtensionType) else dtype
    for child in get_child_fields(dtype):
        yield from walk_types(child.type)


def map_child_fields(dtype: Any, transform: Callable[[Any], Any]) -> Any:
    """Return a nested type with `transform` applied to each child field, or a flat type as is."""
    if types.is_struct(dtype):
        return pa.struct(map(transform, dtype))
    if types.is_map(dtype):
        key_field = transform(dtype.key_field).with_nullable(False)
        return pa.map_(key_field, transform(dtype.item_field))
    if types.is_fixed_size_list(dtype):
        return pa.list_(transform(dtype.value_field), dtype.list_size)
    if types.is_list(dtype) or types.is_large_list(dtype):
        return (pa.list_ if types.is_list(dtype) else pa.large_list)(transform(dtype.value_field))
    return dtype


def map_leaf_types(dtype: Any, transform: Callable[[Any], Any]) -> Any:
    """Return `dtype` with `transform` applied to each of its leaf types, in order."""
    if not types.is_nested(dtype):
        return transform(dtype)
    return map_child_fields(dtype, lambda f: f.with_type(map_leaf_types(f.type, transform)))


def make_struct_fields_nullable(dtype: Any) -> Any:
    """Return `dtype` with nullable struct fields, since Polars nulls those of a null struct."""
    is_struct = types.is_struct(dtype)
    return map_child_fields(
        dtype,
        lambda f: f.with_type(make_struct_fields_nullable(f.type)).with_nullable(
            f.nullable or is_struct
        ),
    )


def replace_fixed_size_lists(dtype: Any) -> Any:
    """Return `dtype` with variable-size lists instead of fixed-size ones."""
    if not any(map(types.is_fixed_size_list, walk_types(dtype))):
        return dtype
    dtype = map_child_fields(
        unwrap_type(dtype), lambda f: f.with_type(replace_fixed_size_lists(f.type))
    )
    return pa.large_list(dtype.value_field) if types.is_fixed_size_list(dtype) else dtype
