"""Findings about what a table's comparison left out."""

from collections.abc import Iterator
from typing import NamedTuple

from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity
from pudl_diff.utilities.formatting import format_list
from pudl_diff.utilities.labels import format_label

NO_ROWS_SELECTED = FindingKind("no_rows_selected", Severity.NOTE, "note")
IGNORED_COLUMNS = FindingKind("ignored_columns", Severity.NOTE, "overview")
COLUMN_TOLERANCES = FindingKind("column_tolerances", Severity.NOTE, "overview")
WITHIN_TOLERANCE = FindingKind("within_tolerance", Severity.NOTE, "overview")


class Omission(NamedTuple):
    """The columns of one table that were not compared, or not exactly, for one reason."""

    kind: FindingKind
    heading: str
    labels: dict[str, str]
    """The text for each column, by its name."""


def list_omissions(table: TableDiffReport) -> list[Omission]:
    """Return the ignored columns, those with their own tolerance, and those that needed one."""
    tolerances = {
        name: f"{format_label(name)} (rtol {tolerance.rtol:g}, atol {tolerance.atol:g})"
        for name, tolerance in table.column_tolerances.items()
        if tolerance.rtol or tolerance.atol
    }
    changed_columns = table.column_changes
    tolerated = [name for name in table.tolerated_columns if name not in changed_columns]
    omissions = [
        Omission(IGNORED_COLUMNS, "Ignored", _label_columns(table.ignored_columns)),
        Omission(COLUMN_TOLERANCES, "Tolerance set for", tolerances),
        Omission(WITHIN_TOLERANCE, "Differences within tolerance", _label_columns(tolerated)),
    ]
    return [omission for omission in omissions if omission.labels]


def describe_omissions(table: TableDiffReport) -> Iterator[Finding]:
    """Yield an empty row selection, and each of `list_omissions`."""
    if table.applied_where is not None and table.rows and not any(table.rows):
        yield NO_ROWS_SELECTED.create("No row meets the condition, so no row was compared")
    for kind, heading, labels in list_omissions(table):
        yield kind.create(f"{heading}: {format_list([*labels.values()])}", list(labels))


def _label_columns(names: list[str]) -> dict[str, str]:
    return {name: format_label(name) for name in names}
