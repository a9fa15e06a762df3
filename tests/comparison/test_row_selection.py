import pandas as pd
import polars as pl
import pytest
from support.report_fixtures import build_frames_report, build_report

from pudl_diff.comparison.unused_settings import describe_unused_rules

LEFT = pl.DataFrame({"id": range(4), "year": [None, 2020, 2021, 2021], "x": [1, 2, 3, 4]})
RIGHT = LEFT.with_columns(x=pl.Series([9, 2, 9, 4]))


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
