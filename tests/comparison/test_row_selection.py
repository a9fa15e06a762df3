"""Limiting a comparison with `where` and `columns`."""

import pandas as pd
import polars as pl
import pytest
from support.comparisons import build_table, compare_frames
from support.report_fixtures import build_frames_report, build_report

from pudl_diff.comparison.unused_settings import describe_unused_rules
from pudl_diff.insights.summary import format_headline
from pudl_diff.views.text.terminal import format_report

LEFT = pl.DataFrame({"id": range(4), "year": [None, 2020, 2021, 2021], "x": [1, 2, 3, 4]})
RIGHT = LEFT.with_columns(x=pl.Series([9, 2, 9, 4]))
LEFT_TABLES = {"a": build_table([1, 2], y=[1, 1]), "b": build_table([1, 2])}
RIGHT_TABLES = {"a": build_table([1, 2], y=[1, 9]), "b": build_table([1, 2])}


def compare_sides(directory, **options):
    return build_frames_report(directory, LEFT, RIGHT, ["id"], **options).report


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("year = 2020", (0, 0, 0, 1)),
        ("year <> 2020", (0, 1, 0, 1)),
        ("year IS NULL", (0, 1, 0, 0)),
        ("x < 9", (0, 0, 2, 2)),
    ],
)
def test_where_filters_each_side(tmp_path, where, rows):
    report = compare_sides(tmp_path, where=where)
    assert report.tables["t"].rows == rows
    assert report.is_limited
    assert list(describe_unused_rules(report, ())) == []


def test_where_with_missing_column_compares_all_rows(tmp_path):
    table = compare_sides(tmp_path, where="month = 1").tables["t"]
    assert table.rows == (0, 2, 0, 2)
    assert any("All rows were compared" in warning for warning in table.warnings)


def test_where_without_matching_rows_is_reported(tmp_path):
    report = compare_sides(tmp_path, where="year = 1900")
    assert list(describe_unused_rules(report, ())) == ["where year = 1900 in *"]


def test_where_with_type_error_fails_table(tmp_path):
    report = compare_sides(tmp_path, where="year = 'a'")
    assert "Can't use where" in report.tables["t"].error
    assert list(describe_unused_rules(report, ())) == []


@pytest.mark.parametrize("key", [None, ["id"]])
def test_where_excludes_pandas_row_numbers(tmp_path, key):
    for side, frame in (("left", LEFT), ("right", LEFT.reverse())):
        (tmp_path / side).mkdir()
        data = pd.DataFrame(frame.to_dict(as_series=False))
        data.to_parquet(tmp_path / side / "t.parquet", index=True)
    paths = (tmp_path / name for name in ("left", "right", "report"))
    report = build_report(*paths, where="year = 2021", key=key).report
    assert report.tables["t"].rows == (0, 0, 0, 2)


@pytest.mark.parametrize(("column", "rows"), [("year", (0, 0, 0, 4)), ("x", (0, 2, 0, 2))])
def test_columns_limits_comparison(tmp_path, column, rows):
    report = compare_sides(tmp_path, columns=[column])
    assert report.tables["t"].rows == rows
    assert report.is_limited


@pytest.mark.parametrize(
    ("options", "expected_sentence"),
    [
        ({"where": "x = 1"}, "Limited to rows where x = 1."),
        ({"columns": ["x"]}, "Limited to the key and x."),
        (
            {"rules": {"tables": {"a": {"where": "x = 1"}}}},
            "Limited to rows where x = 1 in 1 of 2 tables; the rest had no row filter.",
        ),
    ],
)
def test_headline_labels_a_row_or_column_selection(tmp_path, options, expected_sentence):
    report = compare_frames(tmp_path, LEFT_TABLES, RIGHT_TABLES, **options).report
    assert report.is_limited
    assert format_headline(report).startswith("Parity: ")
    assert format_headline(report).endswith(expected_sentence)


def test_summary_counts_the_tables_without_a_selected_column(tmp_path):
    text = " ".join(
        format_report(compare_frames(tmp_path, LEFT_TABLES, RIGHT_TABLES, columns=["y"])).split()
    )
    assert "IDENTICAL b" not in text
    assert "no named column is in 1 table" in text


def test_unknown_selected_column_is_a_run_error(tmp_path):
    report = compare_frames(tmp_path, LEFT_TABLES, RIGHT_TABLES, columns=["x", "yy"]).report
    assert report.error == "No compared table has the selected column 'yy'"


def test_condition_on_an_unknown_column_is_an_unused_rule(tmp_path):
    report = compare_frames(tmp_path, LEFT_TABLES, RIGHT_TABLES, where="yy = 1").report
    assert (report.verdict, report.is_limited) == ("fail", False)
    assert report.unused_rules == ["where yy = 1 in *"]
