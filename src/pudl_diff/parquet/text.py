"""Format values of any type as strings."""

from collections.abc import Callable

import polars as pl

from pudl_diff.parquet.frames import (
    build_lists,
    flatten_lists,
    get_struct_fields,
    split_nested_values,
)

# Polars cannot print a time more than about 260,000 years away.
_PRINTABLE_DAYS = 90_000_000
_TICKS_PER_DAY = {"ms": 86_400_000, "us": 86_400_000_000}


def cast_to_text(values: pl.Series) -> pl.Series:
    """Format `values` as strings, preserving nulls. Distinct values give distinct strings."""
    dtype = values.dtype
    if isinstance(dtype, pl.List):
        texts = (
            join_lists(frame_slice, _format_nested_item)
            for frame_slice in split_nested_values(values)
        )
        return pl.concat(texts).alias(values.name)
    if isinstance(dtype, pl.Struct):
        fields = [
            f"{field.name}: " + _format_nested_item(field) for field in get_struct_fields(values)
        ]
        return join_fields(values, fields).alias(values.name)
    if dtype == pl.Binary:
        return ("0x" + values.bin.encode("hex")).alias(values.name)
    if dtype == pl.Duration:
        return values.dt.to_string("polars")
    if dtype == pl.Time:
        return values.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Date or isinstance(dtype, pl.Datetime):
        return _format_timestamps(values)
    return values.cast(pl.String)


def join_lists(values: pl.Series, format_items: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Format each list of `values` in brackets, with `format_items` applied to its items."""
    items, lengths = flatten_lists(values)
    joined = build_lists(format_items(items), lengths).list.join(", ")
    return _propagate_nulls(values, "[" + joined + "]")


def join_fields(values: pl.Series, fields: list[pl.Series]) -> pl.Series:
    """Format each struct of `values` in braces, from its formatted `fields`."""
    joined = pl.select(pl.concat_str(fields, separator=", ")).to_series()
    return _propagate_nulls(values, "{" + joined + "}")


def _propagate_nulls(values: pl.Series, text: pl.Series) -> pl.Series:
    return pl.select(pl.when(values.is_not_null()).then(text)).to_series()


def _format_nested_item(values: pl.Series) -> pl.Series:
    text = cast_to_text(values)
    if values.dtype == pl.String:
        text = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return text.fill_null("null")


def _format_timestamps(values: pl.Series) -> pl.Series:
    dtype, ticks = values.dtype, values.to_physical()
    unit, pattern = "days", "%Y-%m-%d"
    if isinstance(dtype, pl.Datetime):
        unit, pattern = dtype.time_unit, "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else "")
    if unit == "ns":
        return values.dt.to_string(pattern)
    limit = _PRINTABLE_DAYS * _TICKS_PER_DAY.get(unit, 1)
    is_printable = ticks.is_between(-limit, limit)
    if is_printable.all():
        return values.dt.to_string(pattern)
    formatted = pl.select(pl.when(is_printable).then(values)).to_series().dt.to_string(pattern)
    return formatted.fill_null(ticks.cast(pl.String) + f" {unit} after 1970").alias(values.name)
