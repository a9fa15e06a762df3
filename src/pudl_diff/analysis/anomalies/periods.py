"""Times in any representation as seconds since 1970, and their division into periods."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import polars as pl

from pudl_diff.analysis.roles import split_words
from pudl_diff.utilities.arrays import Indices

type Frequency = Literal["year", "quarter", "month", "week", "day"]

DAY = 86_400
NO_TIME = np.iinfo(np.int64).min
"""Stands for a null or an unparsable time."""
MIN_LENGTHS: dict[Frequency, int] = {
    "year": 360 * DAY,
    "quarter": 88 * DAY,
    "month": 27 * DAY,
    "week": 13 * DAY // 2,
    "day": 0,
}
"""A little less than the shortest period of each frequency, in seconds."""

_MONTH_COUNTS = {"year": 12, "quarter": 3, "month": 1}
_DAY_COUNTS = {"week": 7, "day": 1}
_MONDAY_OFFSET_DAYS = 3
_TEXT_PATTERN = r"^\s*(\d{4})(?:[-_/ ]?[Qq]([1-4])|[-_/M]?(\d\d)(?:[-_/]?(\d\d))?)?"
_WEEK_PATTERN = r"^\s*\d{4}[-_/ ]?[Ww](\d\d?)(?:-?([1-7]))?"


def to_seconds(
    columns: Sequence[pl.Series], names: Sequence[str], time_zone: str | None = None
) -> Indices:
    """Return the times that `TableRoles.time_columns`, with the values `columns`, represent.

    Numbers and text may be like 2024, 202406, 20240630, `2024-06`, `2024Q2` and `2024-W23`.
    A timestamp counts as its local time in `time_zone`, which determines its period.
    """
    values = columns[0].alias("time")
    if time_zone and time_zone != "UTC" and values.dtype == pl.Datetime:
        with suppress(pl.exceptions.ComputeError):  # an unknown zone leaves the times in UTC
            values = values.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    if values.dtype in (pl.Date, pl.Datetime):
        return values.dt.epoch("s").fill_null(NO_TIME).to_numpy()
    text = values.cast(pl.String, strict=False)
    if len(columns) > 1:
        separator = "Q" if "quarter" in split_words(names[1]) else "-"
        text = text + separator + columns[1].cast(pl.String).str.zfill(1 + (separator == "-"))
    distinct = text.unique()
    groups = (
        pl.col("time").str.extract(_TEXT_PATTERN, index).cast(pl.Int32) for index in range(1, 5)
    )
    year, quarter, month, day = groups
    iso_text = pl.format("{}-{}-{}", year, pl.coalesce(month, 3 * quarter - 2, 1), day.fill_null(1))
    iso_week = pl.format(
        "{}-{}-{}",
        year,
        pl.col("time").str.extract(_WEEK_PATTERN, 1),
        pl.col("time").str.extract(_WEEK_PATTERN, 2).fill_null("1"),
    )
    date = pl.coalesce(
        iso_week.str.to_date("%G-%V-%u", strict=False),
        iso_text.str.to_date("%Y-%m-%d", strict=False),
    )
    dates = distinct.to_frame().select(date).to_series()
    seconds = text.replace_strict(distinct, dates.dt.epoch("s"), return_dtype=pl.Int64)
    return seconds.fill_null(NO_TIME).to_numpy()


def find_frequency(interval_seconds: float) -> Frequency:
    """Return the coarsest frequency whose periods fit in `interval_seconds`."""
    return next(name for name, length in MIN_LENGTHS.items() if interval_seconds >= length)


def to_periods(seconds: Indices, frequency: Frequency) -> Indices:
    """Return the number of each time's period. Consecutive periods have consecutive numbers."""
    days = seconds // DAY
    if frequency in _DAY_COUNTS:
        return (days + _MONDAY_OFFSET_DAYS) // _DAY_COUNTS[frequency]
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return months // _MONTH_COUNTS[frequency]


def get_period_starts(periods: Indices, frequency: Frequency) -> Indices:
    """Return the first second of each of `periods`."""
    if frequency in _DAY_COUNTS:
        return (periods * _DAY_COUNTS[frequency] - _MONDAY_OFFSET_DAYS) * DAY
    months = (periods * _MONTH_COUNTS[frequency]).astype("datetime64[M]")
    return months.astype("datetime64[s]").astype(np.int64)


def format_time(seconds: int, frequency: Frequency) -> str:
    """Name the period that contains `seconds`: `2026`, `2026Q2`, `2026-06` or its first day."""
    start = get_period_starts(to_periods(np.array([seconds]), frequency), frequency)[0]
    year, month, day = str(np.datetime64(int(start // DAY), "D")).rsplit("-", 2)
    names = {"year": year, "quarter": f"{year}Q{(int(month) + 2) // 3}", "month": f"{year}-{month}"}
    return names.get(frequency, f"{year}-{month}-{day}")
