"""Frames are converted to Parquet without loss, or rejected."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pudl_diff import DatasetError, compare_tables

VALID = pd.DataFrame({"v": [1]})


def build_object_frame(values):
    return pd.DataFrame({"v": pd.Series(values, dtype=object)})


@pytest.mark.parametrize(
    "values",
    [
        [date(2020, 1, 1), datetime(2020, 1, 2, 3)],
        [pd.Timestamp("2020-01-01 00:00:00.000000001")],
        [pd.Timedelta(1)],
        [time(1, tzinfo=UTC)],
        [datetime(2020, 1, 1), 5],
        [datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)],
        [1.5, True],
        [1000001, 0.5],
        ["a", b"b"],
        [["a"], "bc"],
        [[pd.Timedelta(1)]],
        [{"a": "a"}, {"a": b"b"}],
    ],
    ids=str,
)
def test_compare_tables_rejects_lossy_object_column(values):
    with pytest.raises(DatasetError, match="Column 'v' of the right frame"):
        compare_tables(VALID, build_object_frame(values))


def test_compare_tables_rejects_lossy_index_and_categories():
    frame = build_object_frame(["a", b"b"]).assign(x=1)
    for left in (frame.set_index("v"), frame.astype({"v": "category"})):
        with pytest.raises(DatasetError, match="Column 'v' of the left frame"):
            compare_tables(left, VALID)


@pytest.mark.parametrize(
    "values",
    [
        [1, np.int64(2), np.nan],
        [0.5, np.float32(1.5), None],
        [True, False, pd.NA],
        [Decimal("1.5"), 2, Decimal("NaN")],
        [pd.Timestamp("2020-01-01"), datetime(2020, 1, 2), pd.NaT],
        [np.datetime64(1, "ns"), np.datetime64(2, "ns")],
        [np.array([1.0, np.nan]), np.array([2.0])],
        [{"a": [1], "b": None}, {"a": [], "b": "x"}],
    ],
    ids=str,
)
def test_compare_tables_accepts_lossless_object_column(values):
    frame = build_object_frame(values)
    assert compare_tables(frame, frame[::-1]).is_identical
    assert compare_tables(frame, frame[1:]).report.rows.removed > 0


def test_compare_tables_rejects_date64_with_time_of_day():
    table = pa.table({"v": pa.array([1], pa.int64()).view(pa.date64())})
    with pytest.raises(DatasetError, match="Column 'v' of the left frame"):
        compare_tables(table, VALID)


@pytest.mark.parametrize("index_name", ["id", None])
def test_compare_tables_counts_rows_of_frame_without_columns(index_name):
    left, right = (pd.DataFrame(index=pd.RangeIndex(n, name=index_name)) for n in (3, 5))
    assert compare_tables(left, right).report.rows.added == 2


def test_compare_tables_compares_categories_of_periods():
    left, right = (
        pd.DataFrame({"v": pd.Categorical(pd.period_range(start, periods=2, freq="M"))})
        for start in ("2020-01", "2020-02")
    )
    rows = compare_tables(left, right).report.rows
    assert (rows.added, rows.removed, rows.unchanged) == (1, 1, 1)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": [1], "v": [1j]}),
        pl.DataFrame({"a": [1], "v": pl.Series([object()], dtype=pl.Object)}),
        pa.table({"a": [1], "v": [pa.MonthDayNano([1, 2, 3])]}),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_compare_tables_skips_unconvertible_ignored_column(frame):
    diff = compare_tables(frame, pl.DataFrame({"a": [2], "v": [0]}), ignore_columns="v")
    assert (diff.report.ignored_columns, diff.removed()["a"].to_list()) == (["v"], [1])
    assert compare_tables(frame, frame, rules={"tables": {"*": {"ignore": ["v"]}}}).is_identical
