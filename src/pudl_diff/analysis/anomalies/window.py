"""Reading a table's new periods and the reference periods before them, within a budget."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.periods import (
    DAY,
    MIN_LENGTHS,
    NO_TIME,
    Frequency,
    find_frequency,
    format_time,
    get_period_starts,
    to_periods,
)
from pudl_diff.analysis.anomalies.update import MIN_CELL_BUDGET, TableUpdate, select_evenly
from pudl_diff.analysis.hashing import splitmix64
from pudl_diff.dataset_report.profile import CHANGE_COLUMN, RIGHT_PREFIX
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.arrays import FloatArray, Hashes, Indices, Mask

MIN_REFERENCE_COUNT = 3
_MAX_REFERENCE_COUNT = 25
# The diff has decoded both sides of the row groups that have new rows.
_NEW_ROW_GROUP_BUDGET_FRACTION = 0.2
_MAX_DECODED_CELLS = 200_000_000
_MIN_COVERAGE = 0.5
_MIN_SERIES_OVERLAP = 0.5
_MAX_GROUP_COUNT = 20


@dataclass(frozen=True)
class SeriesGroup:
    """The series that have one label in a category column."""

    column: str
    label: str
    series_indices: Indices


@dataclass(frozen=True)
class PeriodWindow:
    """Rows of the right table in its reference periods and its new periods."""

    frequency: Frequency
    periods: Indices
    """The number of each period that has rows, in order."""
    reference_count: int
    """How many of `periods` precede the new ones."""
    row_counts: Indices
    """The rows of each period, sampled or not."""
    coverage: FloatArray
    """The fraction of each period that lies between the table's first and last time."""
    rows: RowBatch
    """In the order of their times."""
    times: Indices
    period_indices: Indices
    """For each of `rows`, its index in `periods`."""
    is_subdivided: bool
    """Whether a series has several times in one period."""
    is_sample: bool
    label_columns: Sequence[str]
    """The columns that may identify a series, which is one entity's values over time."""
    category_columns: Sequence[str] = ()
    """The columns that divide the series into groups."""

    @property
    def new_indices(self) -> range:
        """The indices of the new periods."""
        return range(self.reference_count, len(self.periods))

    @cached_property
    def labels(self) -> list[str]:
        """The name of each period."""
        starts = get_period_starts(self.periods, self.frequency)
        return [format_time(start, self.frequency) for start in starts]

    @cached_property
    def offsets(self) -> Indices:
        """The seconds from the start of its period to each row."""
        return self.times - get_period_starts(self.periods, self.frequency)[self.period_indices]

    @cached_property
    def sampled_counts(self) -> Indices:
        """How many of `rows` each period has."""
        return np.bincount(self.period_indices, minlength=len(self.periods))

    @cached_property
    def label_hashes(self) -> dict[str, Hashes]:
        """The hash of each row's value in each of `label_columns`."""
        return {name: self.rows.get_column(name).hash().to_numpy() for name in self.label_columns}

    @cached_property
    def series_columns(self) -> list[str]:
        """The `label_columns` that vary within a period, and keep their values in the next one."""
        slices = [self.get_slice(self.reference_count - offset) for offset in (1, 2)]
        names = []
        for name, hashes in self.label_hashes.items():
            latest, previous = (pl.Series(hashes[rows]) for rows in slices)
            overlap = latest.is_in(previous.implode()).sum() / max(
                min(len(latest), len(previous)), 1
            )
            if latest.n_unique() > 1 and overlap >= _MIN_SERIES_OVERLAP:
                names.append(name)
        return names

    @cached_property
    def series_indices(self) -> Indices:
        """Each row's series, numbered from 0."""
        hashes = np.zeros(self.rows.row_count, np.uint64)
        for name in self.series_columns:
            hashes = splitmix64(hashes + self.label_hashes[name])
        return pl.Series(hashes).rank("dense").cast(pl.Int64).to_numpy() - 1

    @cached_property
    def series_order(self) -> Indices:
        """The indices of `rows`, sorted by series and then by time."""
        return np.argsort(self.series_indices, kind="stable")

    @cached_property
    def groups(self) -> list[SeriesGroup]:
        """The largest groups of each category column, by the latest row of each series."""
        last_rows = self.series_order[np.cumsum(np.bincount(self.series_indices)) - 1]
        groups = []
        for name in self.category_columns:
            labels = cast_to_text(self.rows.get_column(name).gather(last_rows))
            frame = (
                pl.DataFrame({"label": labels})
                .with_row_index()
                .drop_nulls()
                .group_by("label", maintain_order=True)
                .agg("index")
                .sort(pl.col("index").list.len(), descending=True, maintain_order=True)
                .head(_MAX_GROUP_COUNT)
            )
            groups += [
                SeriesGroup(name, label, indices.to_numpy().astype(np.int64))
                for label, indices in zip(frame["label"], frame["index"], strict=True)
            ]
        return groups

    def get_slice(self, index: int) -> slice:
        """Return the range of `rows` that is in the period at `index`."""
        return slice(*np.searchsorted(self.period_indices, [index, index + 1]))

    def compute_fractions(self, mask: Mask) -> FloatArray:
        """Return the fraction of each period's rows that `mask` marks, or NaN without any row."""
        parts = np.split(mask, np.cumsum(self.sampled_counts[:-1]))
        return np.array([np.count_nonzero(part) for part in parts]) / self.sampled_counts


def read_window(update: TableUpdate) -> PeriodWindow | None:
    """Return the window, or None if the right side has no time later than the left side's."""
    if not (update.roles.time_columns and update.counts.added and update.sample is not None):
        return None
    left_last = int(update.get_time_ranges("left")[:, 1].max(initial=NO_TIME))
    ranges = update.get_time_ranges("right")
    if left_last == NO_TIME or ranges[:, 1].max() <= left_last:
        return None
    first_time, last_time = int(ranges[ranges[:, 0] != NO_TIME, 0].min()), int(ranges[:, 1].max())
    added_rows, names = (
        update.sample.filter(pl.col(CHANGE_COLUMN) == "added"),
        update.roles.time_columns,
    )
    added_times = update.convert_times([added_rows[RIGHT_PREFIX + name] for name in names])
    step = _find_step(np.r_[added_times[added_times > left_last], left_last, last_time])
    frequency = _choose_frequency(step, last_time - left_last, left_last - first_time)
    start = get_period_starts(
        to_periods(np.array([left_last]), frequency) - _MAX_REFERENCE_COUNT + 1, frequency
    )[0]
    row_groups, start, is_sample = _select_row_groups(update, frequency, int(start), left_last)
    is_subdivided = step < MIN_LENGTHS["week"]
    rows, times, time_counts, is_filtered = _read_rows(
        update, row_groups, frequency, start, is_subdivided=is_subdivided
    )

    # One new time, or a gap before it, does not show the table's own step.
    if not is_subdivided and len(old_times := [t for t in time_counts if t <= left_last]) > 1:
        step = _find_step(np.array(old_times))
        is_subdivided = step < MIN_LENGTHS["week"]
        frequency = _choose_frequency(step, last_time - left_last, left_last - first_time)
    time_counts += _count_unread_rows(update, row_groups, frequency, start)
    periods, inverse = np.unique(
        to_periods(np.array([*time_counts]), frequency), return_inverse=True
    )
    starts, ends = (get_period_starts(periods + offset, frequency) for offset in (0, 1))
    coverage = np.ones(len(periods))
    if is_subdivided:
        coverage = (np.minimum(ends, last_time + step) - np.maximum(starts, first_time)) / (
            ends - starts
        )
    is_kept = coverage >= _MIN_COVERAGE  # a few hours do not represent a month
    is_new = (ends > left_last + step) if is_subdivided else (starts > left_last)
    row_periods = to_periods(times, frequency)
    is_row_kept = np.isin(row_periods, periods[is_kept])
    return PeriodWindow(
        frequency,
        periods[is_kept],
        int((is_kept & ~is_new).sum()),
        np.bincount(inverse, [*time_counts.values()]).astype(np.int64)[is_kept],
        coverage[is_kept],
        rows if is_row_kept.all() else rows.filter(is_row_kept),
        times[is_row_kept],
        np.searchsorted(periods[is_kept], row_periods[is_row_kept]),
        is_subdivided and step < int((ends - starts).min()),
        is_sample or is_filtered,
        _list_label_columns(update),
        [n for n in update.roles.list_columns("category") if rows.aliases[n] in rows.frame],
    )


def _find_step(times: Indices) -> int:
    """Return the typical interval between the distinct `times`, of which there are at least two."""
    return int(np.quantile(np.diff(np.unique(times)), 0.5, method="lower"))


def _choose_frequency(step: int, new_seconds: int, history_seconds: int) -> Frequency:
    """Return that of `step`. Days and hours are grouped by as much as the update adds."""
    if step >= MIN_LENGTHS["week"]:
        return find_frequency(step)
    return find_frequency(
        min(new_seconds, history_seconds / (MIN_REFERENCE_COUNT + 1), MIN_LENGTHS["month"])
    )


def _list_label_columns(update: TableUpdate) -> list[str]:
    roles, key = update.roles, update.comparison.spec.key
    if roles.time_columns[0] in key:
        return [name for name in key if name not in roles.time_columns]
    return roles.list_columns("entity", "category")


def _select_row_groups(
    update: TableUpdate, frequency: Frequency, start: int, left_last: int
) -> tuple[list[RowGroup], int, bool]:
    """Return the row groups to decode, the window's start, and whether they are a sample.

    A sample has the same relative positions in each period, where the same entities tend to be.
    """
    ranges, table = update.get_time_ranges("right"), update.comparison.tables["right"]
    column_count = len(update.roles.by_column)
    groups_by_period = defaultdict(list)
    new_row_count = 0
    for group, (first, last), period in zip(
        table.row_groups, ranges, to_periods(ranges[:, 1].clip(start), frequency), strict=True
    ):
        if last >= start:
            groups_by_period[period, first <= left_last].append(group)
            new_row_count += group.row_count * (last > left_last)
    cell_count = max(
        update.cell_budget, _NEW_ROW_GROUP_BUDGET_FRACTION * new_row_count * column_count
    )
    max_row_count = min(cell_count, _MAX_DECODED_CELLS) / column_count
    row_count = sum(group.row_count for groups in groups_by_period.values() for group in groups)
    fraction = min(max_row_count / row_count, 1)
    selected: list[RowGroup] = []
    old_period_count = 0
    for (period, is_old), groups in sorted(groups_by_period.items(), reverse=True):
        is_over_budget = fraction < 1 and sum(g.row_count for g in selected) > max_row_count
        if is_over_budget and old_period_count > MIN_REFERENCE_COUNT + 1:
            start = int(get_period_starts(np.array([period + 1]), frequency)[0])
            break
        selected += select_evenly(groups, fraction)
        old_period_count += is_old
    is_sample = len(selected) < np.count_nonzero(ranges[:, 1] >= start)
    return sorted(selected, key=lambda group: group.first_position), start, bool(is_sample)


def _read_rows(
    update: TableUpdate,
    row_groups: list[RowGroup],
    frequency: Frequency,
    start: int,
    *,
    is_subdivided: bool,
) -> tuple[RowBatch, Indices, Counter[int], bool]:
    """Return the rows from `start` on, their times, the count of each time, and whether sampled.

    A row is sampled by its series and its offset in the period, so that periods stay comparable.
    """
    comparison = update.comparison
    rows = comparison.create_empty_rows("right")
    names = [n for n in update.roles.by_column if not rows.get_column(n).dtype.is_nested()]
    label_columns = [name for name in _list_label_columns(update) if name in names]
    if update.roles.time_columns[0] not in comparison.spec.key:  # others may be new in each row
        label_columns = label_columns[:1]
    # A sample of hours still has every series, whereas one of monthly rows omits some.
    cell_count = MIN_CELL_BUDGET // (6 if is_subdivided else 1)
    max_row_count = min(cell_count, comparison.budget.total_bytes // 32) // len(names)
    threshold = max_threshold = 2**64 - 1

    def select_rows(batch: RowBatch) -> tuple[pl.DataFrame, Counter[int]]:
        times = update.get_times(batch)
        frame = batch.frame.select(batch.aliases[name] for name in names)
        frame = frame.with_columns(time=times).filter(pl.col("time") >= start)
        times = frame["time"].to_numpy()
        offsets = times - get_period_starts(to_periods(times, frequency), frequency)
        hashes = offsets.view(np.uint64) * np.uint64(is_subdivided)
        for name in label_columns:
            hashes = splitmix64(hashes) + frame[batch.aliases[name]].hash().to_numpy()
        return frame.with_columns(priority=splitmix64(hashes)), _count_times(times)

    frames: list[pl.DataFrame] = []
    time_counts = Counter[int]()
    for frame, counts in comparison.iter_rows("right", names, select_rows, row_groups):
        time_counts += counts
        frames.append(frame.filter(pl.col("priority") <= threshold))
        while sum(map(len, frames)) > max_row_count and threshold > max_threshold >> 16:
            threshold //= 2
            frames = [frame.filter(pl.col("priority") <= threshold) for frame in frames]
    frame = pl.concat(frames).sort("time", maintain_order=True)
    return (
        RowBatch(frame, rows.aliases),
        frame["time"].to_numpy(),
        time_counts,
        threshold < max_threshold,
    )


def _count_unread_rows(
    update: TableUpdate, read_groups: list[RowGroup], frequency: Frequency, start: int
) -> Counter[int]:
    """Count the window's other rows. A row group within one period counts at its first time."""
    ranges, excluded = update.get_time_ranges("right"), set(read_groups)
    periods = to_periods(ranges.clip(start - 1), frequency)
    counts, spanning_groups = Counter[int](), []
    groups = update.comparison.tables["right"].row_groups
    for group, (first, last), (first_period, last_period) in zip(
        groups, ranges, periods, strict=True
    ):
        if last >= start and group not in excluded:
            if first_period == last_period:
                counts[int(first)] += group.row_count
            else:
                spanning_groups.append(group)

    def count_batch(batch: RowBatch) -> Counter[int]:
        times = update.get_times(batch)
        return _count_times(times[times >= start])

    names = update.roles.time_columns
    for batch_counts in update.comparison.iter_rows("right", names, count_batch, spanning_groups):
        counts.update(batch_counts)
    return counts


def _count_times(times: Indices) -> Counter[int]:
    """Count `times` by day, which is the finest frequency."""
    days = pl.Series("day", times // DAY * DAY).value_counts()
    return Counter(dict(days.iter_rows()))
