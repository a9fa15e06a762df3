"""Totals of measures, the ranking of columns, and the coverage of new columns and tables."""

import polars as pl
import pytest

from pudl_diff import compare_datasets, compare_tables
from pudl_diff.analysis import totals
from pudl_diff.analysis.anomalies import update
from pudl_diff.insights.summary import ReportSummary

ID, MWH = pl.col("id"), pl.col("mwh")
LEFT = pl.select(id=pl.int_range(1000)).with_columns(
    report_date=pl.date(2020 + ID // 250, 1, 1), mwh=ID + 1.0, price=ID % 7 + 1.0
)


def get_column_finding(diff, name):
    return next(text for text in diff.findings if text.startswith(f"{name}: "))


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int32, pl.Decimal(12, 2)])
def test_totals_include_added_and_removed_rows(key, dtype):
    right = LEFT.with_columns(mwh=pl.when(ID % 3 > 0).then(MWH + ID % 5), price=ID % 9 + 1.0)
    left, right = (t.cast({"mwh": dtype}) for t in (LEFT.head(990), right.tail(980)))
    actual = compare_tables(left, right, key=key).profile.totals
    assert (actual["mwh"].left, actual["mwh"].right) == (left["mwh"].sum(), right["mwh"].sum())
    assert actual["price"].statistic == "mean"
    assert actual["price"].right == pytest.approx(right["price"].mean())


def test_finding_has_total_relative_change_and_largest_key():
    left = pl.DataFrame({"id": [1, 2, 3, 4], "mwh": [100.0, 200, 700, float("inf")]})
    right = left.with_columns(mwh=pl.Series([99.0, 180, 622, float("inf")]))
    assert get_column_finding(compare_tables(left, right, key="id"), "mwh") == (
        "mwh: 3 rows (75.0%), typically by 10.0%, at most by 78 at (3); "
        "total of finite values 1,000 → 901 (-9.9%)"
    )


def test_one_large_change_ranks_above_many_small_changes():
    right = LEFT.with_columns(
        price=pl.col("price") * 1.0005, mwh=pl.when(ID == 5).then(MWH * 50).otherwise(MWH)
    )
    diff = compare_tables(LEFT, right, key="id")
    assert [column.name for column in diff.profile.columns] == ["mwh", "price"]
    assert list(diff.report.column_changes) == ["mwh", "price"]


@pytest.mark.parametrize(("budget", "is_estimate"), [(10**6, False), (1000, False), (500, True)])
def test_partition_and_table_totals_within_budget(tmp_path, monkeypatch, budget, is_estimate):
    for module in (totals, update):
        monkeypatch.setattr(module, "MIN_CELL_BUDGET", budget)
    right = LEFT.with_columns(mwh=pl.when(ID >= 900).then(MWH + 10).otherwise(MWH))
    paths = tmp_path / "left.parquet", tmp_path / "right.parquet"
    for frame, path in zip((LEFT, right), paths, strict=True):
        frame.write_parquet(path, row_group_size=50, use_pyarrow=True)
    diff = compare_tables(*paths, key="id")
    total = diff.profile.totals["mwh"]
    assert (total.right - total.left, total.is_estimate) == (1000, is_estimate)
    assert total.left == pytest.approx(500_500, rel=0.1 * is_estimate)
    assert ("total about" in get_column_finding(diff, "mwh")) == is_estimate
    expected = (None,) * 4 if is_estimate else (250, 250, 218_875, 219_875)
    assert diff.partitions().rows() == [("2023", 0, 100, 0, *expected)]


def test_failure_in_totals_keeps_the_diff(monkeypatch):
    monkeypatch.setattr(totals, "_sum_rows", lambda *_: 1 / 0)
    diff = compare_tables(LEFT, LEFT.with_columns(MWH * 2), key="id")
    assert (diff.report.rows.changed, diff.profile.totals) == (1000, {})


def test_new_column_coverage():
    diff = compare_tables(LEFT, LEFT.with_columns(co2=pl.when(ID >= 600).then(ID % 11)), key="id")
    assert "1 column added: co2 (40.0% filled, 2022 to 2023)" in diff.findings


def test_new_table_coverage(tmp_path):
    for side in ("left", "right"):
        (tmp_path / side).mkdir()
        LEFT.write_parquet(tmp_path / side / "old.parquet")
    new = LEFT.select("report_date", co2=pl.when(ID < 500).then(ID))
    new.write_parquet(tmp_path / "right" / "new.parquet")
    report = compare_datasets(tmp_path / "left", tmp_path / "right").report
    (table,) = ReportSummary(report).unmatched_tables["new"]
    assert table.note.endswith("1,000 rows, 75.0% of cells filled, spanning 4 calendar years")
