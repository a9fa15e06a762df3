"""The anomalies and the breaking changes that follow the verdict, each with a link."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode

from pudl_diff.insights.explanation import TABLE_RENAMED, Explanation
from pudl_diff.insights.findings import Finding, schema
from pudl_diff.insights.findings.model import Severity
from pudl_diff.insights.findings.pairs import ROWS_MOVED
from pudl_diff.insights.findings.table import ROWS_REMOVED
from pudl_diff.insights.summary import TableSummary

# These have no rows to show, so they link to the table's section.
_SCHEMA_KINDS = {
    TABLE_RENAMED,
    schema.COLUMN_RENAMED,
    schema.COLUMNS_REMOVED,
    schema.TYPE_CHANGED,
    schema.MEANING_CHANGED,
}


class Highlight(NamedTuple):
    """A sentence about `table`, as plain text, and the URL fragment of its rows or its schema."""

    table: str
    text: str
    url: str


def list_anomalies(explanation: Explanation) -> list[Highlight]:
    """Return the anomalies that no rule accepts."""
    return [
        Highlight(anomaly.table, anomaly.sentence, _build_url(anomaly.table) + "&rows")
        for anomaly in explanation.anomalies
        if not anomaly.is_accepted
    ]


def iter_breaking_changes(
    entries: list[TableSummary], findings: Mapping[str, list[Finding]]
) -> Iterator[Highlight]:
    """Yield the dropped tables, then the breaking `findings`, with removed and moved rows last."""
    for entry in entries:
        if entry.status in ("dropped", "expected drop"):
            suffix = " as expected" if entry.status == "expected drop" else ""
            yield Highlight(entry.name, f"The table was dropped{suffix}", _build_url(entry.name))
    changes = [
        (entry.name, entry.report, finding)
        for entry in entries
        if entry.report
        for finding in findings.get(entry.name, [])
        if finding.kind.severity == Severity.BREAKING
    ]
    changes.sort(key=lambda change: change[2].kind in (ROWS_REMOVED, ROWS_MOVED))
    for name, table, finding in changes:
        if finding.kind in _SCHEMA_KINDS:
            url = _build_url(name)
        elif len(finding.columns) == 1 and finding.columns[0] in table.column_changes:
            url = _build_url(name, column=finding.columns[0]) + "&rows"
        else:
            url = _build_url(name) + "&rows"
        yield Highlight(name, finding.text, url)


def _build_url(table: str, **parameters: str) -> str:
    return "#" + urlencode({"table": table, **parameters}, quote_via=quote)
