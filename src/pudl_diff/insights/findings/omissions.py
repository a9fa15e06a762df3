"""Findings about what a table's comparison left out."""

from collections.abc import Iterator
from typing import NamedTuple

from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.findings.model import Finding, FindingKind
from pudl_diff.utilities.formatting import format_list
from pudl_diff.utilities.labels import format_label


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
        Omission("ignored_columns", "Ignored", _label_columns(table.ignored_columns)),
        Omission("column_tolerances", "Tolerance set for", tolerances),
        Omission("within_tolerance", "Differences within tolerance", _label_columns(tolerated)),
    ]
    return [omission for omission in omissions if omission.labels]


def describe_omissions(table: TableDiffReport) -> Iterator[Finding]:
    """Yield an empty row selection, and each of `list_omissions`."""
    if table.applied_where is not None and table.rows and not any(table.rows):
        yield Finding("no_rows_selected", "No row meets the condition, so no row was compared")
    for kind, heading, labels in list_omissions(table):
        yield Finding(kind, f"{heading}: {format_list([*labels.values()])}", list(labels))


def _label_columns(names: list[str]) -> dict[str, str]:
    return {name: format_label(name) for name in names}
