"""Verifying that Arrow's type inference preserves the Python objects in a pandas frame.

Arrow infers one type for an object column and silently coerces the other values to it: a datetime
loses its time after a date, and a Timestamp loses its nanoseconds.
"""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# A subclass precedes its base class. Integers and decimals are both compared exactly.
_VALUE_KINDS: tuple[Any, ...] = (
    bool,
    int | Decimal,
    float,
    str,
    bytes | bytearray | memoryview,
    datetime,
    date,
    time,
    timedelta,
)


def verify_object_columns(frame: Any) -> None:
    """Check every column, index level and set of categories of `frame` that has dtype object.

    Raises:
        ValueError: Conversion to Arrow would change a value or its type.
    """
    arrays = [column for _, column in frame.items()]
    arrays += [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    for values in arrays:
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.dtype.categories
        if values.dtype != object or pd.api.types.infer_dtype(values) == "string":
            continue
        converted_values = pa.array(values, from_pandas=True).to_pylist()
        for original, converted in zip(values, converted_values, strict=True):
            if not _is_preserved(original, converted):
                raise ValueError(
                    f"{original!r:.100} would become {converted!r:.100}. "
                    "Convert the column to one type with astype, or list it in ignore_columns."
                )


def _is_preserved(original: Any, converted: Any) -> bool:
    if converted is None:
        return pd.isna(original) is True
    if isinstance(converted, dict):
        # A struct has the keys of all rows, with null for those that a row lacks.
        return (
            isinstance(original, dict)
            and original.keys() <= converted.keys()
            and all(_is_preserved(value, converted[key]) for key, value in original.items())
        )
    if isinstance(converted, list):
        return (
            isinstance(original, list | tuple | set | np.ndarray)
            and len(original) == len(converted)
            and all(map(_is_preserved, original, converted, strict=True))
        )
    if isinstance(original, np.datetime64 | np.timedelta64):
        return bool(converted == original)
    if isinstance(original, np.generic):
        original = original.item()
    is_equal = original == converted or (original != original and converted != converted)
    return _get_value_kind(original) == _get_value_kind(converted) and bool(is_equal)


def _get_value_kind(value: object) -> object:
    return next((kind for kind in _VALUE_KINDS if isinstance(value, kind)), None)
