"""One table's update as the detectors see it, and bounded reads of its two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.periods import NO_TIME, to_seconds
from pudl_diff.analysis.roles import TableRoles
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.table import SchemaDiffSummary
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.engine import RowCounts, Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import Indices

MIN_CELL_BUDGET = 8_000_000
_BUDGET_FRACTION = 0.03


@dataclass
class TableUpdate:
    """A finished comparison. Both of its tables are local, so reading them downloads nothing."""

    comparison: TableComparison
    roles: TableRoles
    declared: tuple[DeclaredSchema | None, DeclaredSchema | None]
    schema_diff: SchemaDiffSummary
    counts: RowCounts
    profile: TableProfile
    sample: pl.DataFrame | None
    """The contents of the profile's sample file."""
    pairs: pl.DataFrame | None
    """The contents of the file of inferred pairs."""
    created: str | None = None
    """When the right side was built, if its descriptor says so."""
    notes: list[str] = field(default_factory=list)
    """A detector appends a sentence if it does not apply for lack of data."""
    _time_ranges: dict[Side, Indices] = field(default_factory=dict, init=False)

    @property
    def cell_budget(self) -> int:
        """How many values one statistic may decode. A table within it is never sampled."""
        table = self.comparison.tables["right"]
        return max(MIN_CELL_BUDGET, int(_BUDGET_FRACTION * table.row_count * len(table.fields)))

    def get_times(self, rows: RowBatch) -> Indices:
        """Return the time of each of `rows` in seconds, or `NO_TIME`."""
        return self.convert_times([rows.get_column(name) for name in self.roles.time_columns])

    def convert_times(self, columns: Sequence[pl.Series]) -> Indices:
        """Return the seconds of either side's time `columns`, in the right side's time zone."""
        names = self.roles.time_columns
        dtype = self.comparison.tables["right"].fields[names[0]].type
        return to_seconds(columns, names, getattr(dtype, "tz", None))

    def get_time_ranges(self, side: Side) -> Indices:
        """Return the first and the last time of each row group, or `NO_TIME` twice.

        A row group is decoded only if its footer lacks them.
        """
        if side not in self._time_ranges:
            row_groups = self.comparison.tables[side].row_groups
            ranges = self._read_stored_ranges(side)
            if ranges is None:
                ranges = np.array([self._decode_range(side, group) for group in row_groups])
            self._time_ranges[side] = ranges.reshape(-1, 2).astype(np.int64)
        return self._time_ranges[side]

    def _read_stored_ranges(self, side: Side) -> Indices | None:
        names, table = self.roles.time_columns, self.comparison.tables[side]
        dtype = self.comparison.create_empty_rows(side).get_column(names[0]).dtype
        if len(names) > 1 or not (dtype.is_integer() or dtype.is_temporal()):
            return None
        extremes = table.get_raw_extremes(names[0])
        if extremes is None or not all(isinstance(v, int) for pair in extremes for v in pair):
            return None
        values = pl.Series([value for pair in extremes for value in pair], dtype=pl.Int64)
        return self.convert_times([values.cast(dtype, strict=False)])

    def _decode_range(self, side: Side, row_group: RowGroup) -> tuple[int, int]:
        batches = self.comparison.iter_rows(
            side, self.roles.time_columns, self.get_times, [row_group]
        )
        times = np.concatenate([np.unique(batch) for batch in batches])
        times = times[times != NO_TIME]
        return (times.min(), times.max()) if len(times) else (NO_TIME, NO_TIME)


def select_evenly(row_groups: Sequence[RowGroup], fraction: float) -> list[RowGroup]:
    """Return about `fraction` of `row_groups` at equal intervals, and at least the first."""
    count = min(max(round(fraction * len(row_groups)), 1), len(row_groups))
    return [row_groups[index * len(row_groups) // count] for index in range(count)]
