"""The kinds and the order of one table's findings."""

import polars as pl
from support.report_fixtures import build_frames_report

from pudl_diff.insights.findings import list_findings


def test_list_findings_sets_kind_and_unescaped_column_names(tmp_path):
    left = {"id": [1, 2], " n": [5, 6], "code": [1, 2]}
    right = pl.DataFrame({"id": [2, 3], " n": [7, 8], "code": [2.0, 3.0], "extra": ["a", "b"]})
    saved = build_frames_report(tmp_path, left, right, ["id"])
    findings = list_findings(
        saved.report.tables["t"], saved.read_profile("t"), saved.report.options
    )
    assert [(finding.kind, list(finding.columns)) for finding in findings] == [
        ("rows_removed", []),
        ("type_changed", ["code"]),
        ("rows_changed", []),
        ("values_changed", [" n"]),
        ("rows_added", []),
        ("columns_added", ["extra"]),
    ]
