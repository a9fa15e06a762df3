"""Count differing rows by partition and by position in the table."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from pudl_diff.analysis.columns import format_values
from pudl_diff.dataset_report.profile import Minimap, Partition, RowChange
from pudl_diff.engine import TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.parquet.types import get_polars_compatible_type, get_type_category, unwrap_type
from pudl_diff.utilities.arrays import Indices, Mask
from pudl_diff.utilities.concurrency import Commit

MAX_PARTITIONS = 500
POSITION_BIN_COUNT = 100

_YEAR_COLUMNS = ("report_year", "year")
_TICKS_PER_DAY = {"day": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


class PartitionCounts:
    """Counts differing rows by the value of `column`, or by its year if it is a time column."""

    def __init__(self, comparison: TableComparison, column: str) -> None:
        self._comparison = comparison
        self._column = column
        self._dtype = comparison.tables["left"].fields[column].type
        categories = {
            get_type_category(table.fields[column].type) for table in comparison.tables.values()
        }
        self.is_year = categories - {"null"} == {"instant"} or column in _YEAR_COLUMNS
        self._counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        self._overflow_counts: Counter[str] = Counter()
        self._time_zone = _get_time_zone(unwrap_type(self._dtype))

    def get_values(self, rows: RowBatch) -> pl.Series:
        """Return the partition of each of `rows`."""
        values = self._get_local_values(rows)
        if not (self.is_year and values.dtype in (pl.Date, pl.Datetime)):
            return values
        years = values[[values.arg_min() or 0, values.arg_max() or 0]].dt.year()
        if not values.has_nulls() and years[0] == years[1]:
            return years.new_from_index(0, len(values))
        return values.dt.year()

    def _get_local_values(self, rows: RowBatch) -> pl.Series:
        values = rows.get_column(self._column).alias("value")
        if self.is_year and self._time_zone and values.dtype == pl.Datetime:
            return pl.Series("value", _to_local_time(values.to_arrow(), self._time_zone))
        return cast_to_text(values) if values.dtype.is_nested() else values

    def prepare_rows(self, change: RowChange, rows: RowBatch) -> Commit:
        """Return the commit that counts `rows`, which are all of the kind `change`."""
        values = self._get_local_values(rows)
        if self.is_year and values.dtype in (pl.Date, pl.Datetime):
            counts = _count_years(values)
        else:
            counts = values.value_counts(sort=True)
        return partial(self._add_counts, change, counts, rows.row_count)

    def _add_counts(self, change: RowChange, counts: pl.DataFrame, row_count: int) -> None:
        if counts.height > MAX_PARTITIONS:
            text = cast_to_text(counts["value"])
            is_listed = text.is_in(
                pl.Series(list(self._counts), dtype=pl.String).implode(), nulls_equal=True
            )
            counts = counts.filter(is_listed | (pl.int_range(pl.len()) < MAX_PARTITIONS))
        self._overflow_counts[change] += row_count
        for value, count in zip(format_values(counts["value"]), counts["count"], strict=True):
            if value in self._counts or len(self._counts) < MAX_PARTITIONS:
                self._counts[value][change] += count
                self._overflow_counts[change] -= count

    def build_partitions(self) -> list[Partition]:
        """Return the partitions in order of value."""
        max_left_year = self._get_max_left_year()
        return [
            Partition(
                value=value,
                is_new=max_left_year < _parse_integer(value) < np.inf,
                **self._counts[value],
            )
            for value in sorted(
                self._counts, key=lambda value: (_parse_integer(value), value or "")
            )
        ]

    def get_overflow_counts(self) -> Partition | None:
        """Return the total of the partitions beyond `MAX_PARTITIONS`, or None."""
        return (
            Partition(value=None, **self._overflow_counts)
            if self._overflow_counts.total()
            else None
        )

    def _get_max_left_year(self) -> float:
        table = self._comparison.tables["left"]
        has_added_only_partition = any(set(counts) == {"added"} for counts in self._counts.values())
        is_needed = self.is_year and has_added_only_partition
        extremes = table.get_raw_extremes(self._column) if is_needed else None
        max_value = max((maximum for _, maximum in extremes or ()), default=None)
        if not isinstance(max_value, int):
            return np.inf
        if get_type_category(self._dtype) != "instant":
            return max_value
        if self._time_zone:
            timestamps = pa.array([max_value], get_polars_compatible_type(self._dtype))
            max_value = _to_local_time(timestamps, self._time_zone)[0].value
        days = (
            max_value
            // _TICKS_PER_DAY[getattr(get_polars_compatible_type(self._dtype), "unit", "day")]
        )
        ordinal = date(1970, 1, 1).toordinal() + days
        return date.fromordinal(ordinal).year if 1 <= ordinal <= date.max.toordinal() else np.inf


def _count_years(times: pl.Series) -> pl.DataFrame:
    """Return the `value` and `count` of each year in `times`, the most frequent first."""
    # Finding a year is slow, so that is done once for each distinct day, or once for all.
    extreme_years = times[[times.arg_min() or 0, times.arg_max() or 0]].dt.year()
    if not times.has_nulls() and extreme_years[0] == extreme_years[1]:
        return pl.DataFrame({"value": extreme_years.head(1), "count": [len(times)]})
    counts = (
        times.cast(pl.Date, strict=False).value_counts().group_by(pl.col("value").dt.year()).sum()
    )
    return counts.sort("count", "value", descending=True)


def _get_time_zone(dtype: pa.DataType) -> str | None:
    """Return the time zone of `dtype`, or None if it has none that the zone database lists."""
    time_zone: str | None = getattr(dtype, "tz", None)
    if time_zone is None or time_zone == "UTC":
        return None
    try:
        _to_local_time(pa.array([0], dtype), time_zone)
    except pa.ArrowInvalid:
        return None
    return time_zone


def _to_local_time(timestamps: pa.Array, time_zone: str) -> pa.Array:
    import pyarrow.compute as pc

    return pc.local_timestamp(timestamps.cast(pa.timestamp(timestamps.type.unit, time_zone)))


def _parse_integer(value: str | None) -> float:
    return int(value) if value and value.removeprefix("-").isdecimal() else np.inf


class PositionHistogram:
    """Counts differing rows in equal bins of their positions."""

    def __init__(self, comparison: TableComparison) -> None:
        self._row_counts = {side: table.row_count for side, table in comparison.tables.items()}
        self._bin_count = min(POSITION_BIN_COUNT, max(self._row_counts.values()))
        self._counts_by_change: dict[RowChange, Indices] = defaultdict(self._create_zero_counts)
        self._counts_by_column: dict[str, Indices] = defaultdict(self._create_zero_counts)

    def prepare_rows(
        self, change: RowChange, positions: Indices, difference_masks: Mapping[str, Mask]
    ) -> Commit:
        """Count the rows at `positions`, and the cells that `difference_masks` marks."""
        row_count = self._row_counts["left" if change == "removed" else "right"]
        bin_starts = -(-np.arange(self._bin_count + 1) * row_count // self._bin_count)

        def count_positions(positions: Indices) -> Indices:
            is_sorted = (positions[:-1] <= positions[1:]).all()
            ordered = positions if is_sorted else np.sort(positions)
            return np.diff(np.searchsorted(ordered, bin_starts))

        counts = count_positions(positions)
        column_counts = {
            name: counts if mask.all() else count_positions(positions[mask])
            for name, mask in difference_masks.items()
        }

        def add_counts() -> None:
            self._counts_by_change[change] += counts
            for name, cell_counts in column_counts.items():
                self._counts_by_column[name] += cell_counts

        return add_counts

    def build_minimap(self) -> Minimap:
        """Return the counts of each bin."""
        return Minimap(
            added=self._counts_by_change["added"].tolist(),
            changed=self._counts_by_change["changed"].tolist(),
            removed=self._counts_by_change["removed"].tolist(),
            columns={name: counts.tolist() for name, counts in self._counts_by_column.items()},
        )

    def _create_zero_counts(self) -> Indices:
        return np.zeros(self._bin_count, np.int64)
