"""A table's sampled rows, split by column and by kind of change."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from pudl_diff.dataset_report.profile import (
    CHANGE_COLUMN,
    DIFFERS_PREFIX,
    LEFT_PREFIX,
    RIGHT_PREFIX,
    RowChange,
    TableProfile,
)
from pudl_diff.dataset_report.table import RowChanges, SchemaDiffSummary

type RowKind = Literal["added", "changed", "removed", "unchanged"]


@dataclass(frozen=True)
class SampledValues:
    """One column in rows of one kind. Added rows have no left side, and removed no right."""

    kind: RowKind
    left: pl.Series | None
    right: pl.Series | None
    total_row_count: int
    """The count of rows of this kind in the table."""
    is_changed_elsewhere: bool = False
    """True for rows that are `unchanged` in this column, but changed in another."""

    @property
    def sides(self) -> list[pl.Series]:
        """Those of `left` and `right` that aren't None."""
        return [side for side in (self.left, self.right) if side is not None]

    @property
    def sampled_row_count(self) -> int:
        """The count of rows in the sample."""
        return len(self.sides[0])

    @property
    def weight(self) -> float:
        """The table rows per sampled row. Kinds are sampled at different rates."""
        return self.total_row_count / self.sampled_row_count


class TableSample:
    """A sample file, with the profile that identifies its uniformly sampled rows."""

    def __init__(
        self,
        frame: pl.DataFrame,
        profile: TableProfile,
        rows: RowChanges,
        schema: SchemaDiffSummary | None = None,
    ) -> None:
        self.profile = profile
        self.rows = rows
        self.schema = schema
        kinds: tuple[RowChange, ...] = ("added", "changed", "removed")
        self.by_kind = {kind: frame.filter(frame[CHANGE_COLUMN] == kind) for kind in kinds}
        distributions = sorted(profile.contrasts, key=lambda distribution: -distribution.unmatched)
        self.unmatched_counts_by_column = {
            c.name: c.unmatched for c in distributions if c.unmatched
        }
        """Without a key, each column's count of unmatched values, in descending order."""
        self._changed_columns = {column.name: column for column in profile.columns}

    def get_column_values(
        self, name: str, unchanged: pl.DataFrame | None = None, value_column: str | None = None
    ) -> list[SampledValues]:
        """Return the sampled values of one column, for each kind of row that has any.

        Args:
            name: The column. Only rows that changed in this column count as changed.
            unchanged: A sample of the unchanged rows, read from an original table. With it, the
                rows that changed only in other columns are included too.
            value_column: Return this column's values in the same rows. They are null on a side
                that lacks it.
        """
        value_name = name if value_column is None else value_column
        has_left, has_right = (
            prefix + name in self.by_kind["changed"].columns
            for prefix in (LEFT_PREFIX, RIGHT_PREFIX)
        )

        def select_sides(rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
            return _get_column(rows, LEFT_PREFIX + value_name), _get_column(
                rows, RIGHT_PREFIX + value_name
            )

        column = self._changed_columns.get(name)
        changed_rows = self.by_kind["changed"]
        groups = []
        if unchanged is not None and has_left and has_right:
            if name in unchanged.columns:
                values = _get_column(unchanged, value_name)
                groups.append(SampledValues("unchanged", values, values, self.rows.unchanged))
            row_count = self.rows.changed - (column.changed if column else 0)
            sides = select_sides(self._sample_rows_changed_elsewhere(name))
            groups.append(SampledValues("unchanged", *sides, row_count, is_changed_elsewhere=True))
        if has_left:
            left, _ = select_sides(self._get_uniform_sample("removed"))
            groups.append(SampledValues("removed", left, None, self.rows.removed))
        if has_right:
            _, right = select_sides(self._get_uniform_sample("added"))
            groups.append(SampledValues("added", None, right, self.rows.added))
        if column:
            rows = changed_rows.filter(changed_rows[DIFFERS_PREFIX + name]).head(column.examined)
            groups.append(SampledValues("changed", *select_sides(rows), column.changed))
        return [values for values in groups if values.sampled_row_count and values.total_row_count]

    def _get_uniform_sample(self, kind: RowChange) -> pl.DataFrame:
        return self.by_kind[kind].head(self.profile.sampled.get(kind, 0))

    def _sample_rows_changed_elsewhere(self, name: str) -> pl.DataFrame:
        rows = self._get_uniform_sample("changed")
        if name not in self._changed_columns:
            return rows
        uniform_rows, all_rows = (
            frame.filter(~frame[DIFFERS_PREFIX + name]) for frame in (rows, self.by_kind["changed"])
        )
        # Rows this rare can be missing from the uniform sample, but follow it in the file.
        is_complete = len(all_rows) == self.rows.changed - self._changed_columns[name].changed
        return all_rows if is_complete or uniform_rows.is_empty() else uniform_rows


def _get_column(rows: pl.DataFrame, name: str) -> pl.Series:
    if name in rows.columns:
        return rows.get_column(name)
    return pl.Series(name, dtype=pl.Null).extend_constant(None, len(rows))
