"""The sampled differences in the periods that the baseline has, and bounded reads to judge them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.periods import (
    NO_TIME,
    Frequency,
    find_frequency,
    format_time,
    get_period_starts,
    to_periods,
)
from pudl_diff.analysis.anomalies.update import TableUpdate, select_evenly
from pudl_diff.dataset_report.anomalies import PeriodStatistic
from pudl_diff.dataset_report.profile import CHANGE_COLUMN, DIFFERS_PREFIX, SIDE_PREFIXES, RowChange
from pudl_diff.engine import Side
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import FloatArray, Hashes, Indices, Mask

_MAX_BASELINE_VALUES = 1_000_000
_NEGLIGIBLE_FRACTION = 0.01
_SERIES_RADIUS = 12


@dataclass(frozen=True)
class SampledRows:
    """Rows in the format of the profile's sample file."""

    frame: pl.DataFrame
    times: Indices
    """`NO_TIME` throughout if the table has no time column."""
    weight: float
    """How many of the table's rows each one represents."""

    def get_column(self, side: Side, name: str) -> pl.Series:
        """Return the values of the column `name` on `side`."""
        return self.frame.get_column(SIDE_PREFIXES[side] + name).alias("")

    def filter(self, mask: Mask) -> SampledRows:
        """Return the rows where `mask` is true."""
        return replace(self, frame=self.frame[np.flatnonzero(mask)], times=self.times[mask])

    def estimate_count(self, mask: Mask | None = None) -> int:
        """Return how many of the table's rows these represent, or those in `mask`."""
        return round(self.weight * (len(self.times) if mask is None else int(mask.sum())))


def sum_by_group(groups: Indices | Hashes, weights: FloatArray | Mask) -> dict[int, float]:
    """Return the sum of `weights` for each distinct value of `groups`, in ascending order."""
    distinct, indices = np.unique(groups, return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(indices, weights).tolist(), strict=True))


class ExistingData:
    """The differing rows of `update`, except those added after the baseline's last time."""

    def __init__(self, update: TableUpdate, sample: pl.DataFrame) -> None:
        self.update = update
        self.comparison = update.comparison
        self.time_columns = list(update.roles.time_columns)
        self.left_row_count = update.comparison.tables["left"].row_count
        self.is_large = self.left_row_count * len(update.roles.by_column) > update.cell_budget
        """Whether reads of the baseline are sampled."""
        self._sample = sample
        self.removed = self._select_uniform("removed", "left", update.counts.removed)
        self.changed = self._select_uniform("changed", "left", update.counts.changed)
        added = self._select_uniform("added", "right", update.counts.added)
        self.added = added.filter(added.times <= self.last_time) if update.counts.added else added

    @cached_property
    def last_time(self) -> int:
        """The baseline's last time, or `NO_TIME`."""
        if not self.time_columns:
            return NO_TIME
        return int(self.update.get_time_ranges("left").max(initial=NO_TIME))

    @cached_property
    def _distinct_times(self) -> Indices:
        row_groups = self.comparison.tables["left"].row_groups
        if self.is_large and len(row_groups) > 2:
            row_groups = [row_groups[0], row_groups[-1]]
        times = pl.Series(self.read_baseline([], row_groups).times).unique().to_numpy()
        return np.setdiff1d(np.append(times, self.update.get_time_ranges("left")), [NO_TIME])

    @cached_property
    def period_starts(self) -> Indices:
        """The first second of each period in a sample of the baseline."""
        return np.unique(self.truncate_times(self._distinct_times))

    @cached_property
    def frequency(self) -> Frequency:
        """The length of the baseline's periods."""
        times = self._distinct_times
        return find_frequency(float(np.median(np.diff(times)))) if len(times) > 1 else "day"

    def truncate_times(self, times: Indices) -> Indices:
        """Return the first second of the period of each of `times`. `NO_TIME` is preserved."""
        if not self.time_columns:
            return times
        is_missing = times == NO_TIME
        periods = to_periods(np.where(is_missing, 0, times), self.frequency)
        return np.where(is_missing, NO_TIME, get_period_starts(periods, self.frequency))

    def get_negligible_count(self, starts: Indices | None) -> float:
        """Return how many differing rows do not justify a read of a large table.

        That is a small fraction of the expected rows in the span of `starts`, or else of all rows.
        """
        count = _NEGLIGIBLE_FRACTION * self.left_row_count * self.is_large
        if not count or starts is None or not len(self.period_starts):
            return count
        span, full_span = (
            np.ptp(to_periods(s, self.frequency)) + 1 for s in (starts, self.period_starts)
        )
        return float(count * span / full_span)

    def describe_periods(self, times: Indices) -> str:
        """Return a suffix such as ` in 2024-06`, or "" if any of `times` is missing."""
        if not len(times) or times.min() == NO_TIME:
            return ""
        first, last = (
            format_time(int(time), self.frequency) for time in (times.min(), times.max())
        )
        return f" in {first}" if first == last else f" between {first} and {last}"

    def build_series(self, values: Mapping[int, float], marked: Indices) -> list[PeriodStatistic]:
        """Return the `values`, by start of period, around the last of the `marked` periods."""
        starts = sorted(values.keys() - {NO_TIME})
        index = int(np.searchsorted(starts, marked.max()))
        return [
            PeriodStatistic(
                period=format_time(start, self.frequency),
                value=values[start] if np.isfinite(values[start]) else None,
                is_marked=start in marked,
            )
            for start in starts[max(index - _SERIES_RADIUS, 0) : index + _SERIES_RADIUS]
        ]

    def hash_rows(self, rows: SampledRows, side: Side, names: Sequence[str]) -> Hashes:
        """Return one hash per row of the columns `names`, comparable across sides."""
        columns = [rows.get_column(side, name).alias(name) for name in names]
        return self.comparison.hash_columns(self.comparison.create_rows(side, columns), names)

    def get_edits(self, name: str) -> SampledRows | None:
        """Return a uniform sample of the rows in which the column `name` changed, if any did."""
        rows = self.changed if self.comparison.spec.key else self.pairs
        if rows is None or DIFFERS_PREFIX + name not in rows.frame:
            return None
        if rows is not self.changed or rows.weight == 1:
            return rows.filter(rows.frame.get_column(DIFFERS_PREFIX + name).to_numpy())
        indices = self._sample.get_column(DIFFERS_PREFIX + name).arg_true()
        frame = self._sample[indices.head(rows.frame.height)]
        return self._create_rows(frame, "left", self.update.counts.changed_by_column[name])

    @cached_property
    def pairs(self) -> SampledRows | None:
        """The removed and added rows that appear to be the same rows, or None."""
        candidates = [] if self.comparison.spec.key else [*filter(None, [self._pair_by_labels()])]
        frame, summary = self.update.pairs, self.update.profile.inferred_pairs
        if frame is not None and summary:
            weight = self.update.counts.removed / (summary.sampled_row_count or np.inf) or 1
            candidates.append(self._create_rows(frame, "left", weight * frame.height))
        return max(candidates, key=lambda rows: rows.frame.height, default=None)

    def _pair_by_labels(self) -> SampledRows | None:
        """Pair the rows that are unique in both samples by time, entities and categories."""
        roles = self.update.roles
        names = roles.list_columns("time", "entity", "category")
        if not (names and len(self.removed.times) and len(self.added.times)):
            return None
        hashes = (
            self.hash_rows(self.removed, "left", names),
            self.hash_rows(self.added, "right", names),
        )
        unique = [np.flatnonzero(pl.Series(side).is_unique().to_numpy()) for side in hashes]
        _, left, right = np.intersect1d(
            hashes[0][unique[0]], hashes[1][unique[1]], return_indices=True
        )
        if not len(left):
            return None
        removed, added = self.removed.frame[unique[0][left]], self.added.frame[unique[1][right]]
        sides: dict[Side, pl.DataFrame] = {"left": removed, "right": added}
        columns = [
            frame.get_column(SIDE_PREFIXES[side] + name)
            for side, frame in sides.items()
            for name in roles.by_column
        ]
        weight = self.removed.weight * self.added.weight
        rows = SampledRows(pl.DataFrame(columns), self.removed.times[unique[0][left]], weight)
        masks = [
            pl.Series(
                DIFFERS_PREFIX + name,
                self.hash_rows(rows, "left", [name]) != self.hash_rows(rows, "right", [name]),
            )
            for name in roles.by_column
            if name not in names
        ]
        return replace(rows, frame=rows.frame.hstack(masks))

    def read_baseline(
        self, names: Sequence[str], row_groups: Sequence[RowGroup] | None = None
    ) -> SampledRows:
        """Read the times and the columns `names` of the baseline's `row_groups`, or a sample."""
        names = list(dict.fromkeys([*names, *self.time_columns]))
        row_groups = self.comparison.tables["left"].row_groups if row_groups is None else row_groups
        row_count = sum(group.row_count for group in row_groups)
        max_rows = _MAX_BASELINE_VALUES // len(names) if self.is_large else row_count

        def select_columns(rows: RowBatch) -> pl.DataFrame:
            return pl.DataFrame(
                [rows.get_column(n).alias(SIDE_PREFIXES["left"] + n) for n in names]
            )

        frames = [select_columns(self.comparison.create_empty_rows("left"))]
        selected = select_evenly(row_groups, max_rows / max(row_count, 1))
        for frame in self.comparison.iter_rows("left", names, select_columns, selected):
            frames.append(frame)
            if sum(map(len, frames)) >= 2 * max_rows:
                break
        return self._create_rows(pl.concat(frames[1:] or frames), "left", row_count)

    def read_periods(self, names: Sequence[str], starts: Indices) -> SampledRows:
        """Read the baseline's rows from the first to the last of the periods at `starts`."""
        ranges, table = self.update.get_time_ranges("left"), self.comparison.tables["left"]
        first, last = (self.truncate_times(times) for times in ranges.T)
        indices = np.flatnonzero((first <= starts.max()) & (last >= starts.min()))
        rows = self.read_baseline(names, [table.row_groups[index] for index in indices])
        row_starts = self.truncate_times(rows.times)
        return rows.filter((row_starts >= starts.min()) & (row_starts <= starts.max()))

    def select_row_groups(self, side: Side, starts: Indices) -> list[RowGroup]:
        """Return the row groups of `side` that can have rows of the periods at `starts`."""
        first, last = (self.truncate_times(t) for t in self.update.get_time_ranges(side).T)
        return self._select_overlapping(side, np.sort(starts), first, last)

    def select_row_groups_by_value(
        self, side: Side, name: str, values: pl.Series
    ) -> list[RowGroup]:
        """Return the row groups of `side` whose footers allow one of `values` in column `name`."""
        extremes = self.get_extremes(side, name)
        if extremes is None or not values.dtype.is_numeric() or values.has_nulls():
            return list(self.comparison.tables[side].row_groups)
        return self._select_overlapping(
            side, values.cast(pl.Float64).sort().to_numpy(), *extremes.T
        )

    def get_extremes(self, side: Side, name: str) -> FloatArray | None:
        """Return a numeric column's minimum and maximum by row group, if footers have them."""
        dtype = self.comparison.create_empty_rows(side).get_column(name).dtype
        if not (dtype.is_signed_integer() or dtype.is_float()):
            return None
        extremes = self.comparison.tables[side].get_raw_extremes(name)
        if not extremes or not all(isinstance(v, int | float) for pair in extremes for v in pair):
            return None
        values = np.array(extremes, np.float64)
        return values if np.isfinite(values).all() else None

    def _select_overlapping(
        self, side: Side, values: Indices | FloatArray, *bounds: Indices | FloatArray
    ) -> list[RowGroup]:
        mask = np.searchsorted(values, bounds[0]) < np.searchsorted(values, bounds[1], "right")
        return [self.comparison.tables[side].row_groups[index] for index in np.flatnonzero(mask)]

    def _select_uniform(self, change: RowChange, side: Side, row_count: int) -> SampledRows:
        indices = (self._sample[CHANGE_COLUMN] == change).arg_true()
        frame = self._sample[indices.head(self.update.profile.sampled.get(change, 0))]
        return self._create_rows(frame, side, row_count)

    def _create_rows(self, frame: pl.DataFrame, side: Side, row_count: float) -> SampledRows:
        times = np.full(frame.height, NO_TIME)
        if self.time_columns and frame.height:
            columns = [frame.get_column(SIDE_PREFIXES[side] + name) for name in self.time_columns]
            times = self.update.convert_times(columns)
        return SampledRows(frame, times, row_count / frame.height if frame.height else 1)
