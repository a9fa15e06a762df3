"""`ReportSummary`, the view model that all renderers share."""

import polars as pl
import pytest
from support.report_fixtures import build_report, write_dataset

from pudl_diff.insights.summary import ReportSummary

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
