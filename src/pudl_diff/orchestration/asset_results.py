"""The asset's check results and materialization metadata, as Dagster objects."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from pudl_diff.datasets.root import Root
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.groups.summary import GroupSummary
from pudl_diff.insights.summary import ReportSummary, TableSummary, format_headline
from pudl_diff.orchestration.pipeline.checks import (
    CheckOutcome,
    SkippedPath,
    check_anomalies,
    check_completed,
    check_unchanged,
    count_anomalies,
    count_exclusions,
    list_skipped_paths,
)
from pudl_diff.orchestration.pipeline.reports import BuildResult
from pudl_diff.report_directory.layout import REPORT_HTML, REPORT_MARKDOWN, REPORT_SUMMARY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.base import TEXT_FILE_ENCODING
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.views.report_index import INDEX_HTML
from pudl_diff.views.text.markdown import escape_markdown

ASSET_KEY = dg.AssetKey("pudl_diff")
COMPLETED_CHECK = dg.AssetCheckSpec(
    "comparison_completed",
    asset=ASSET_KEY,
    description="Passes if every table was compared, and every report was written.",
)
UNCHANGED_CHECK = dg.AssetCheckSpec(
    "no_unexpected_changes",
    asset=ASSET_KEY,
    description="Passes if nothing changed or was dropped, apart from what the rules expect.",
)
ANOMALIES_CHECK = dg.AssetCheckSpec(
    "no_anomalies",
    asset=ASSET_KEY,
    description="Passes if every table was searched for anomalies, and rules accept any found.",
)
CHECK_SPECS = (COMPLETED_CHECK, UNCHANGED_CHECK, ANOMALIES_CHECK)
_INDEX_LABELS = {INDEX_HTML: "index", REPORT_SUMMARY: "index_summary"}
# Each label counts the tables of one status, as a clause of the headline does.
_COUNT_LABELS = {
    "changed": "tables_changed",
    "expected": "tables_changed_as_expected",
    "unverified": "tables_unverified",
    "error": "tables_failed",
    "dropped": "tables_dropped",
    "expected drop": "tables_dropped_as_expected",
    "new": "tables_new",
    "unbuilt": "tables_not_built",
}
_CHANGES_SCHEMA = dg.TableSchema.from_name_type_dict(
    {"table": "string", "status": "string", "added": "int", "changed": "int", "removed": "int"}
    | {"columns": "string", "history": "string"}
)
_GROUPS_SCHEMA = dg.TableSchema.from_name_type_dict(
    dict.fromkeys(("change", "extent", "status", "inferred_origins", "tables"), "string")
)
_SKIPPED_SCHEMA = dg.TableSchema.from_name_type_dict(dict.fromkeys(SkippedPath._fields, "string"))


def build_check_results(result: BuildResult) -> list[dg.AssetCheckResult]:
    """Evaluate the checks. None passes on an incomplete comparison, and none blocks."""
    is_gate = any(saved.report.options.fail_on == "anomaly" for saved in result.reports.values())
    anomaly_severity = dg.AssetCheckSeverity.ERROR if is_gate else dg.AssetCheckSeverity.WARN
    return [
        dg.AssetCheckResult(
            check_name=spec.name,
            passed=outcome.passed,
            severity=severity,
            description=_format_description(outcome),
            metadata=outcome.metadata,
        )
        for spec, severity, outcome in (
            (COMPLETED_CHECK, dg.AssetCheckSeverity.ERROR, check_completed(result)),
            (UNCHANGED_CHECK, dg.AssetCheckSeverity.WARN, check_unchanged(result)),
            (ANOMALIES_CHECK, anomaly_severity, check_anomalies(result)),
        )
    ]


def _format_description(outcome: CheckOutcome) -> str:
    """Return Markdown: the one-line summary that the UI's lists show, then the details."""
    details = (f"- {escape_control_characters(line)}" for line in outcome.details)
    code_block = ["", "```", *details, "```"] if outcome.details else []
    return "\n".join([escape_markdown(outcome.summary), *code_block])


def build_report_metadata(
    reports: Mapping[str, SavedReport], index_files: Mapping[str, Root]
) -> dict[str, dg.MetadataValue[Any]]:
    """Return the paths of `index_files`, and each report's entries as `<baseline>/<entry>`."""
    index_metadata: dict[str, dg.MetadataValue[Any]] = {
        _INDEX_LABELS[name]: dg.MetadataValue.path(str(path)) for name, path in index_files.items()
    }
    return index_metadata | {
        f"{name}/{label}": value
        for name, saved in reports.items()
        for label, value in _iter_metadata_entries(saved)
    }


def _iter_metadata_entries(saved: SavedReport) -> Iterator[tuple[str, dg.MetadataValue[Any]]]:
    report, totals, value = saved.report, saved.report.summary, dg.MetadataValue
    summary = ReportSummary(report)
    yield "verdict", value.text(report.verdict)
    yield "headline", value.text(format_headline(report))
    if saved.root.stat(REPORT_MARKDOWN):
        yield "summary", value.md(saved.root.read(REPORT_MARKDOWN).decode(TEXT_FILE_ENCODING))
    if groups := [_build_group_record(group) for group in saved.get_view(Explanation).groups]:
        yield "grouped_changes", value.table(groups, _GROUPS_SCHEMA)
    status_counts = Counter[str](table.status for table in report.tables.values())
    status_counts.update({status: len(t) for status, t in summary.unmatched_tables.items()})
    counts = {
        "tables_compared": totals.table_count,
        **{label: status_counts[status] for status, label in _COUNT_LABELS.items()},
        "tables_renamed": len(report.renamed_tables),
        "rows_added": totals.rows_added,
        "rows_changed": totals.rows_changed,
        "rows_removed": totals.rows_removed,
        **count_anomalies(report),
        **count_exclusions(report),
    }
    yield from ((label, value.int(count)) for label, count in counts.items())
    yield "left_root", value.path(report.left_dataset.root)
    yield "right_root", value.path(report.right_dataset.root)
    yield "report", value.path(str(saved.root))
    if saved.root.stat(REPORT_HTML):
        yield "page", value.path(str(saved.root / REPORT_HTML))
    if changes := [_build_change_record(table) for table in summary.changes]:
        yield "changes", value.table(changes, _CHANGES_SCHEMA)
    if report.history and (warnings := report.history.warnings):
        yield "history_warnings", value.text(escape_control_characters(" ".join(warnings)))
    if skipped_paths := list_skipped_paths(report):
        records = [_build_text_record(path._asdict()) for path in skipped_paths]
        yield "skipped", value.table(records, _SKIPPED_SCHEMA)


def _build_change_record(table: TableSummary) -> dg.TableRecord:
    row_counts = table.row_counts._asdict() if table.row_counts else {}
    return dg.TableRecord(
        {
            "table": escape_control_characters(table.name),
            "status": table.status,
            **{kind: row_counts.get(kind) for kind in ("added", "changed", "removed")},
            "columns": str(table.column_counts) if any(table.column_counts) else None,
            "history": table.history_note or None,
        }
    )


def _build_group_record(group: GroupSummary) -> dg.TableRecord:
    cells = {
        "change": group.text,
        "extent": group.extent,
        "status": group.status,
        "inferred_origins": ", ".join(origin.table for origin in group.origins),
        "tables": ", ".join(group.tables),
    }
    return _build_text_record(cells)


def _build_text_record(cells: Mapping[str, str]) -> dg.TableRecord:
    return dg.TableRecord({name: escape_control_characters(text) for name, text in cells.items()})
