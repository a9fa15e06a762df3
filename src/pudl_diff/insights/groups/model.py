"""The `ChangeGroup` type: one change that several tables share."""

from dataclasses import dataclass, field
from typing import Literal

from pudl_diff.dataset_report.profile import ColumnProfile, ValueKind, ValuePair
from pudl_diff.insights.findings.columns import is_relabelled
from pudl_diff.insights.findings.model import Severity

MIN_GROUP_TABLES = 2

type ChangeGroupKind = Literal[
    "columns_removed",
    "became_null",
    "constant",
    "value_pairs",
    "case_only",
    "space_only",
    "were_null",
    "column_renamed",
    "type_changed",
    "columns_added",
    "new_years",
]


@dataclass(frozen=True)
class ChangeGroup:
    """One change, and the tables that have it. No changed cell is counted in two groups."""

    kind: ChangeGroupKind
    columns: list[str]
    """The changed columns. For `column_renamed`, the left name and then the right name."""
    row_counts: dict[str, int]
    """The rows that have the change, by table name. Zero for a change of schema."""
    is_exact: bool = True
    """False if some count is a lower bound, because it comes from a sample."""
    inferred_tables: list[str] = field(default_factory=list)
    """The tables in which the rows or the columns were paired by inference."""
    labels: tuple[str, ...] = ()
    """The left and right type for `type_changed`, or the years for `new_years`."""
    value_kind: ValueKind = "other"
    pairs: list[ValuePair] = field(default_factory=list)
    """For `value_pairs` and nulls, the known old and new values, the most frequent first."""
    constant_column: ColumnProfile | None = None
    """For `constant`, the profile that has the factor, offset or shift at its lowest precision."""

    @property
    def row_count(self) -> int:
        """The rows that have the change, in all tables."""
        return sum(self.row_counts.values())

    @property
    def severity(self) -> Severity:
        """Whether the change is breaking, a revision or an addition."""
        if self.kind in ("columns_added", "new_years"):
            return Severity.ADDITION
        if self.kind in ("columns_removed", "column_renamed", "type_changed") or is_relabelled(
            self.columns[0], self.value_kind, self.pairs, self.row_count
        ):
            return Severity.BREAKING
        return Severity.REVISION

    @property
    def is_inferred(self) -> bool:
        """Whether the change rests on an inference in any table."""
        return bool(self.inferred_tables)
