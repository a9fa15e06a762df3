"""The view model that all renderers share: `ReportSummary` and typed findings."""

from dataclasses import replace

import polars as pl
import pytest
from support.report_fixtures import build_frames_report, build_report, write_dataset
from support.tables import write_table

from pudl_diff.insights.findings import list_findings
from pudl_diff.insights.summary import ReportSummary
from pudl_diff.views.text.terminal import format_report

TABLE = pl.DataFrame({"id": [1, 2], "n": [5, 6]})


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    directory = tmp_path_factory.mktemp("summary")
    left = dict.fromkeys(["equal", "grown", "shrunk", "dropped", "retired"], TABLE)
    right = {
        "equal": TABLE,
        "grown": TABLE.with_columns(extra=0),
        "shrunk": TABLE.head(1),
        "new": TABLE,
    }
    rule = {"table": "retired", "change": "table_dropped", "reason": "Superseded"}
    saved = build_report(
        write_dataset(directory / "left", left),
        write_dataset(directory / "right", right),
        directory / "report",
        rules={"expected": [rule]},
    )
    return ReportSummary(saved.report)


def test_report_summary_ranks_tables_of_both_sides(summary):
    assert [(table.name, table.status) for table in summary.tables] == [
        ("dropped", "dropped"),
        ("shrunk", "changed"),
        ("grown", "changed"),
        ("retired", "expected drop"),
        ("new", "new"),
        ("equal", "identical"),
    ]
    assert summary.exclusions == {
        "Dropped": ["dropped (2 rows)"],
        "Dropped as expected": ["retired (Superseded)"],
        "New": ["new"],
    }


def test_report_summary_changes_have_counts_only_for_compared_tables(summary):
    assert [(t.name, t.status, t.row_counts, str(t.column_counts)) for t in summary.changes] == [
        ("dropped", "dropped", None, "+0/~0/-0"),
        ("retired", "dropped", None, "+0/~0/-0"),
        ("shrunk", "changed", (0, 0, 1), "+0/~0/-0"),
        ("grown", "changed", (0, 0, 0), "+1/~0/-0"),
        ("new", "new", None, "+0/~0/-0"),
    ]


def test_list_findings_sets_kind_and_unescaped_column_names(tmp_path):
    left = {"id": [1, 2], " n": [5, 6], "code": [1, 2]}
    right = pl.DataFrame({"id": [2, 3], " n": [7, 8], "code": [2.0, 3.0], "extra": ["a", "b"]})
    saved = build_frames_report(tmp_path, left, right, ["id"])
    findings = list_findings(
        saved.report.tables["t"], saved.read_profile("t"), saved.report.options
    )
    assert [(finding.kind, list(finding.columns)) for finding in findings] == [
        ("rows_removed", []),
        ("rows_added", []),
        ("rows_changed", []),
        ("values_changed", [" n"]),
        ("columns_added", ["extra"]),
        ("type_changed", ["code"]),
    ]


def test_terminal_hides_descriptor_warning_of_identical_table_by_kind(tmp_path):
    write_table(tmp_path / "data/t.parquet", {"id": [1]})
    saved = build_report(tmp_path / "data", tmp_path / "data", tmp_path / "report")
    warnings = saved.report.tables["t"].warning_details
    assert [warning.kind for warning in warnings] == ["no_descriptor"]
    warnings[0] = warnings[0].model_copy(update={"message": "Reworded"})
    assert "Reworded" not in format_report(saved)
    warnings[0] = warnings[0].model_copy(update={"kind": "other"})
    assert "Reworded" in format_report(replace(saved))  # `saved` caches its findings
