"""The parts of the JSON report that relate it to earlier builds."""

from typing import Literal

from pudl_diff.config.rules import ReportModel

type Classification = Literal["recurring", "unusual", "unknown"]
type UnusualReason = Literal["rare", "other_changes", "larger"]


class TableHistory(ReportModel):
    """How a table's change compares with its changes in earlier builds. It is an inference, and
    affects no status or verdict."""

    classification: Classification
    """`recurring`: the same columns change in most builds, by a similar amount. `unknown`: fewer
    than 7 earlier builds compared the table. `unusual`: any other change."""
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
    """The consecutive builds before this one in which it did not change, in the whole history."""
    unusual_columns: list[str] = []
    """The columns whose values changed for `reason`."""
    unusual_kinds: list[Literal["rows_added", "rows_removed", "schema"]] = []
    """The other kinds of change to which `reason` applies."""


class HistorySummary(ReportModel):
    """The state of the history that is saved with a report."""

    build_count: int
    """The builds in the history file, including this one if it has an entry."""
    entry_label: str | None = None
    """The label of this comparison's entry, or null if it does not enter the series."""
    warnings: list[str] = []
    """History that could not be read, or that is missing."""
