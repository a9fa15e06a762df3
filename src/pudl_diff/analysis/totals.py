"""The totals of changed measures on both sides, for a table and for its differing partitions."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Self

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.periods import DAY, NO_TIME, to_periods
from pudl_diff.analysis.anomalies.update import MIN_CELL_BUDGET, TableUpdate, select_evenly
from pudl_diff.analysis.columns import format_values
from pudl_diff.analysis.distribution import PartitionCounts
from pudl_diff.dataset_report.profile import MeasureTotal, TableProfile
from pudl_diff.engine import SIDES, Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import FloatArray
from pudl_diff.utilities.concurrency import Commit, combine_commits

_MAX_MEASURES = 20


@dataclass
class _Sums:
    """By column: the sum and the count of the finite values, and the count of the non-finite."""

    row_count: int = 0
    columns: dict[str, FloatArray] = field(default_factory=lambda: defaultdict(lambda: np.zeros(3)))

    @classmethod
    def from_columns(cls, columns: Mapping[str, pl.Series], row_count: int) -> Self:
        sums = cls(row_count)
        for name, column in columns.items():
            values = column.drop_nulls().cast(pl.Float64).to_numpy()
            with np.errstate(all="ignore"):
                total, count = values.sum(), len(values)
                if not np.isfinite(total):
                    finite = values[np.isfinite(values)]
                    total, count = finite.sum(), len(finite)
            sums.columns[name] = np.array([total, count, len(values) - count])
        return sums

    def add_sums(self, other: _Sums, factor: float = 1) -> None:
        self.row_count += round(factor * other.row_count)
        with np.errstate(all="ignore"):
            for name, values in other.columns.items():
                self.columns[name] += factor * values


class MeasureTotals:
    """Reads both sides of a small table. For a large one, adds the differing rows to the left."""

    def __init__(
        self, comparison: TableComparison, names: Sequence[str], partitions: PartitionCounts | None
    ) -> None:
        self._comparison = comparison
        self._names = [name for name in names if name not in comparison.spec.key]
        self._partitions = partitions
        self._row_count = sum(table.row_count for table in comparison.tables.values())
        self._differing = {side: _Sums() for side in SIDES}

    def prepare_rows(
        self, rows_by_side: Mapping[Side, RowBatch], changed_columns: Collection[str]
    ) -> Commit:
        """Return the commit that sums `changed_columns`, or all numbers of one-sided rows."""
        if self._row_count * (len(self._names) + 1) <= MIN_CELL_BUDGET:
            return combine_commits()
        names = [n for n in self._names if len(rows_by_side) == 1 or n in changed_columns]
        return combine_commits(
            *(
                partial(self._differing[side].add_sums, _sum_rows(rows, names))
                for side, rows in rows_by_side.items()
            )
        )

    def add_totals(self, profile: TableProfile, update: TableUpdate) -> TableProfile:
        """Return `profile` with its totals, and its partitions' if both sides fit the budget."""
        if not update.counts.has_differences:
            return profile
        names = [column.name for column in profile.columns] + profile.differing_columns
        names += self._names if update.counts.added or update.counts.removed else []
        measures = set(update.roles.measures).intersection(self._names)
        names = [name for name in dict.fromkeys(names) if name in measures][:_MAX_MEASURES]
        is_small = self._row_count * (len(names) + 1) <= update.cell_budget
        groups = {side: table.row_groups for side, table in self._comparison.tables.items()}
        if not is_small:
            profile = profile.model_copy(update={"totals": self._derive_totals(names, update)})
            groups = {side: _select_partition_groups(side, profile, update) for side in SIDES}
            row_count = sum(group.row_count for side in SIDES for group in groups[side])
            if row_count * (len(names) + 1) > update.cell_budget:
                return profile
        (left, left_parts), (right, right_parts) = (
            self._read_side(side, names, profile, groups[side]) for side in SIDES
        )
        totals = _build_totals(names, left, right, update) if is_small else profile.totals
        partitions = []
        for partition in profile.partitions:
            old, new = left_parts[partition.value], right_parts[partition.value]
            fields = {
                "left_row_count": old.row_count,
                "right_row_count": new.row_count,
                "totals": _build_totals(names, old, new, update),
            }
            partitions.append(partition.model_copy(update=fields))
        return profile.model_copy(update={"totals": totals, "partitions": partitions})

    def _read_side(
        self, side: Side, names: Sequence[str], profile: TableProfile, groups: Sequence[RowGroup]
    ) -> tuple[_Sums, dict[str | None, _Sums]]:
        """Return the sums of the row `groups`, and their sums by partition of `profile`."""
        columns = {*names, *([] if profile.partition_by is None else [profile.partition_by])}
        listed = {partition.value for partition in profile.partitions}

        def sum_batch(rows: RowBatch) -> tuple[_Sums, list[tuple[str | None, _Sums]]]:
            parts = []
            if self._partitions and rows.row_count:
                frame = self._partitions.get_values(rows).to_frame("value").with_row_index()
                frame = frame.group_by("value").agg("index")
                for index, label in enumerate(format_values(frame["value"])):
                    if label in listed:
                        indices = frame["index"][index]
                        values = {name: rows.get_column(name).gather(indices) for name in names}
                        parts.append((label, _Sums.from_columns(values, len(indices))))
            return _sum_rows(rows, names), parts

        total, by_partition = _Sums(), defaultdict[str | None, _Sums](_Sums)
        batches = self._comparison.iter_rows(side, columns, sum_batch, groups) if columns else ()
        for sums, parts in batches:
            total.add_sums(sums)
            for label, part in parts:
                by_partition[label].add_sums(part)
        return total, by_partition

    def _derive_totals(self, names: Sequence[str], update: TableUpdate) -> dict[str, MeasureTotal]:
        if not names:
            return {}
        table, left, right = self._comparison.tables["left"], _Sums(), _Sums()
        fraction = update.cell_budget / max(table.row_count * len(names), 1)
        groups = select_evenly(table.row_groups, fraction) if table.row_count else []
        row_count = sum(group.row_count for group in groups)
        sum_rows = partial(_sum_rows, names=names)
        for sums in self._comparison.iter_rows("left", names, sum_rows, groups):
            left.add_sums(sums, table.row_count / max(row_count, 1))
        estimated = set(names) if row_count < table.row_count else set()
        counts = update.counts
        for name in names:
            if counts.changed_by_column[name] + counts.removed == table.row_count:
                left.columns[name] = self._differing["left"].columns[name]
                estimated.discard(name)
        right.add_sums(left)
        right.add_sums(self._differing["left"], -1)
        right.add_sums(self._differing["right"])
        return _build_totals(names, left, right, update, estimated)


def rank_columns(profile: TableProfile, update: TableUpdate) -> TableProfile:
    """Order the columns of `profile`, and of `update.counts` in place, by the size of change."""
    measures = set(update.roles.measures)
    unscaled = {"typical_relative_change": None, "mean_change_size": 1}
    columns = [c if c.name in measures else c.model_copy(update=unscaled) for c in profile.columns]
    columns.sort(key=lambda column: -column.changed * column.mean_change_size)
    update.counts.changed_by_column.clear()
    update.counts.changed_by_column.update({column.name: column.changed for column in columns})
    return profile.model_copy(update={"columns": columns})


def _select_partition_groups(
    side: Side, profile: TableProfile, update: TableUpdate
) -> list[RowGroup]:
    """Return the row groups of `side` that can have rows of the partitions of `profile`."""
    table = update.comparison.tables[side]
    labels = [partition.value or "" for partition in profile.partitions]
    is_by_year = profile.partition_is_year and all(label.isdecimal() for label in labels)
    is_by_time = list(update.roles.time_columns) == [profile.partition_by]
    if not (is_by_year and is_by_time and table.get_raw_extremes(profile.partition_by or "")):
        return list(table.row_groups)
    years, ranges = np.array([int(label) - 1970 for label in labels]), update.get_time_ranges(side)
    is_undated = (ranges == NO_TIME).any(axis=1)
    # Partitions are in local time, so an instant may be up to a day outside its year in UTC.
    margin = DAY if getattr(table.fields[profile.partition_by or ""].type, "tz", None) else 0
    bounds = to_periods(
        np.where(ranges == NO_TIME, 0, ranges) + np.array([-margin, margin]), "year"
    )
    overlaps = ((bounds[:, :1] <= years) & (years <= bounds[:, 1:])).any(axis=1)
    return list(compress(table.row_groups, overlaps | is_undated))


def _sum_rows(rows: RowBatch, names: Sequence[str]) -> _Sums:
    return _Sums.from_columns({name: rows.get_column(name) for name in names}, rows.row_count)


def _build_totals(
    names: Sequence[str],
    left: _Sums,
    right: _Sums,
    update: TableUpdate,
    estimated: Collection[str] = (),
) -> dict[str, MeasureTotal]:
    totals = {}
    for name in names:
        is_additive = update.roles.by_column[name] == "measure"
        sides = [sums.columns[name].tolist() for sums in (left, right)]
        if all(math.isfinite(total) for total, _, _ in sides):
            old, new = (
                total / (1 if is_additive else count) if count > 0 else None
                for total, count, _ in sides
            )
            totals[name] = MeasureTotal(
                statistic="total" if is_additive else "mean",
                left=old,
                right=new,
                is_estimate=name in estimated,
                has_non_finite=any(count > 0 for _, _, count in sides),
            )
    return totals
