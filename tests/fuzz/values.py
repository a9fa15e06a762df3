"""Random Arrow types and values, and the conversion of Arrow arrays to comparable Python values."""

import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
from pyarrow import types

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# At the default tolerance, each value is equal to its neighbors and to no other.
FLOAT_CHAIN = [1 + step * 0.8e-5 for step in range(8)]
SPECIAL_FLOATS = [0.0, -0.0, 5e-9, -3.0, 1e30, math.nan, math.inf, -math.inf]
STRINGS = ["", " ", "a", "A", "null", "é", "e\u0301", '", "', "a\0b", "]", "long text " * 30]
FLAT_TYPES = [
    *(pa.bool_(), pa.int8(), pa.int32(), pa.int64(), pa.uint16(), pa.uint64()),
    *(pa.float32(), pa.float64(), pa.float64(), pa.float64()),
    *(pa.string(), pa.large_string(), pa.binary(), pa.binary(3)),
    *(pa.decimal128(5, 2), pa.decimal128(18, 0), pa.decimal128(38, 10), pa.decimal256(50, 3)),
    *(pa.date32(), pa.time32("ms"), pa.time64("us"), pa.time64("ns")),
    *(pa.timestamp("ms"), pa.timestamp("us", "America/Denver"), pa.timestamp("ns")),
    *(pa.duration("ms"), pa.duration("ns")),
    *(pa.dictionary(pa.int32(), pa.string()), pa.dictionary(pa.int16(), pa.string())),
]


def generate_type(random, max_depth):
    """Return a flat type, or a nested one of at most `max_depth` levels."""
    if max_depth == 0 or random.random() < 0.4:
        return random.choice(FLAT_TYPES)
    child = generate_type(random, max_depth - 1)
    return random.choice(
        [
            pa.list_(child),
            pa.large_list(child),
            pa.list_(child, 2),
            pa.map_(pa.string(), child),
            pa.struct({"a": child}),
            pa.struct({"b": child, "a": generate_type(random, max_depth - 1)}),
        ]
    )


def generate_value(random, dtype, null_probability):
    """Return a value that `pa.array` accepts for `dtype`, with nulls at every level."""

    def generate_child(child_type):
        return generate_value(random, child_type, null_probability)

    if random.random() < null_probability:
        return None
    if types.is_struct(dtype):
        return {field.name: generate_child(field.type) for field in dtype}
    if types.is_map(dtype):
        keys = random.sample(STRINGS, random.randrange(3))
        return [(key, generate_child(dtype.item_type)) for key in keys]
    if types.is_nested(dtype):
        length = getattr(dtype, "list_size", random.randrange(4))
        return [generate_child(dtype.value_type) for _ in range(length)]
    if types.is_boolean(dtype):
        return random.random() < 0.5
    if types.is_integer(dtype):
        limits = np.iinfo(dtype.to_pandas_dtype())
        return random.choice([limits.min, limits.max, limits.max - 1, random.randrange(100)])
    if types.is_floating(dtype):
        return random.choice(random.choice([FLOAT_CHAIN, SPECIAL_FLOATS, [random.random()]]))
    if types.is_decimal(dtype):
        limit = 10**dtype.precision - 1
        digits = random.choice([limit, limit - 1, -limit, random.randint(-999, 999)])
        return Decimal(f"{digits}e-{dtype.scale}")
    if types.is_date(dtype):
        return random.randint(-100_000, 100_000)
    if types.is_time(dtype):
        ticks_per_day = 86_400 * 10**9 // NANOSECONDS[dtype.unit]
        return random.choice([0, 1, ticks_per_day - 1, random.randrange(ticks_per_day)])
    if types.is_temporal(dtype):
        limit = 2**62 // NANOSECONDS[dtype.unit]
        return random.choice([0, -1, limit, limit - 1, random.randint(-limit, limit)])
    if types.is_fixed_size_binary(dtype) or types.is_binary(dtype):
        length = 3 if types.is_fixed_size_binary(dtype) else random.randrange(4)
        return bytes(random.choices(b"\0a\xff", k=length))
    return random.choice([*STRINGS, f"text {random.randrange(1000)}"])


def list_types(dtype):
    """Return `dtype` and every type nested in it."""
    children = (dtype.field(index).type for index in range(dtype.num_fields))
    return [dtype, *(nested for child in children for nested in list_types(child))]


def to_python(array):
    """Convert `array` to values that do not depend on the writer.

    Times become nanoseconds, and a map becomes a list of dicts with a `key` and a `value`.
    """
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in to_python(chunk)]
    dtype = array.type
    if types.is_struct(dtype):
        names = [field.name for field in dtype]
        rows = zip(*map(to_python, array.flatten()), strict=True)
        values = [dict(zip(names, row, strict=True)) for row in rows]
    elif types.is_nested(dtype):
        items = to_python(array.values)
        if types.is_fixed_size_list(dtype):
            offsets = (np.arange(len(array) + 1) + array.offset) * dtype.list_size
        else:
            offsets = array.offsets.to_pylist()
        values = [items[offsets[index] : offsets[index + 1]] for index in range(len(array))]
    elif types.is_temporal(dtype):
        scale = NANOSECONDS[dtype.unit] if hasattr(dtype, "unit") else 86_400 * 10**9
        ticks = array.view(pa.int32() if dtype.bit_width == 32 else pa.int64()).to_pylist()
        return [tick and tick * scale for tick in ticks]
    else:
        return array.to_pylist()
    is_valid = array.is_valid().to_pylist()
    return [value if valid else None for value, valid in zip(values, is_valid, strict=True)]


def to_rows(table):
    """Convert an Arrow table to a list of dicts of `to_python` values."""
    rows = zip(*map(to_python, table.columns), strict=True)
    return [dict(zip(table.column_names, row, strict=True)) for row in rows]
