"""The parts of the JSON report that relate it to earlier builds."""

from typing import Literal

from pudl_diff.config.rules import ReportModel

type Classification = Literal["recurring", "unusual", "unknown"]
type UnusualReason = Literal["rare", "other_changes", "larger"]
type ChangePattern = Literal[
    "edited",
    "became_null",
    "were_null",
    "became_zero",
    "non_finite",
    "factor",
    "offset",
    "shift",
    "case_only",
    "space_only",
    "new_years",
]
type ComponentKind = (
    Literal[
        "values", "rows_added", "rows_removed", "column_added", "column_removed", "column_retyped"
    ]
    | ChangePattern
)


class ComponentHistory(ReportModel):
    """How one component of a table's change compares with the same component in earlier builds."""

    kind: ComponentKind
    """`values` is any change of a column's values, and `edited` one between two non-null values.
    `became_zero` includes the empty string."""
    column: str | None = None
    """The column, or null for added and removed rows."""
    classification: Classification
    """As for a table, from this component's counts alone."""
    reason: UnusualReason | None = None
    """Why it is unusual: `rare` or `larger`."""
    build_count: int
    """The earlier builds that would have recorded it."""
    changed_build_count: int
    """Those of them that had it."""


class TableHistory(ReportModel):
    """How a table's change compares with its changes in earlier builds. It is an inference, and
    affects no status or verdict."""

    classification: Classification
    """`recurring`: the same columns change in most builds, in the same way and by a similar
    amount. `unknown`: fewer than 7 earlier builds compared the table, or recorded one of its
    components. `unusual`: any other change."""
    reason: UnusualReason | None = None
    """Why it is unusual. `rare`: the table changes in at most half of the builds.
    `other_changes`: one of this change's columns or kinds does. `larger`: far more rows differ."""
    build_count: int
    """The earlier builds that were considered: the last 30 that compared the table."""
    changed_build_count: int
    """Those of them in which it changed."""
    median_row_count: int | None = None
    """The median of its differing rows in the builds in which it changed, or null without any."""
    unchanged_build_count: int = 0
    """The consecutive builds before this one in which it did not change, in all the history."""
    unusual_columns: list[str] = []
    """The columns whose values changed for `reason`."""
    unusual_kinds: list[Literal["rows_added", "rows_removed", "schema"]] = []
    """The other kinds of change to which `reason` applies."""
    components: list[ComponentHistory] = []
    """Each component of the change. Empty without earlier builds, and before version 1.4.0."""


class HistorySummary(ReportModel):
    """The state of the history that is saved with a report."""

    build_count: int
    """The builds in the history file, including this one if it has an entry."""
    entry_label: str | None = None
    """The label of this comparison's entry, or null if it does not enter the series."""
    warnings: list[str] = []
    """History that could not be read, or that is missing."""
