"""Tables whose columns are not simply those of one file: parts, Hive values, pandas indexes."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.tables import write_table

from pudl_diff import DatasetError, compare_tables
from pudl_diff.parquet.footer import locate_footer, split_footer


def write_files(directory, *tables):
    for index, table in enumerate(tables):
        write_table(directory / f"{index}.parquet", table)
    return directory


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        (pa.array([-1], pa.int64()), pa.array([2**63], pa.uint64()), [-1, 2**63]),
        (pa.array([0.5], pa.float32()), [0.1], [0.5, 0.1]),
        ([1], [Decimal("0.25")], [1, Decimal("0.25")]),
        (pa.array(["a"]).dictionary_encode(), ["b"], ["a", "b"]),
        ([dt.date.min], [dt.datetime.max], [dt.datetime.min, dt.datetime.max]),
        ([[{"a": 1}]], [[{"b": "x"}]], [[{"a": 1, "b": None}], [{"a": None, "b": "x"}]]),
        ([[]], [[1.5]], [[], [1.5]]),
    ],
)
def test_table_unifies_files_in_a_lossless_type(tmp_path, first, second, expected):
    right = write_files(tmp_path / "t.parquet", {"v": first}, {"new": [7], "v": second})
    diff = compare_tables(pa.table({"v": pa.nulls(0)}), right)
    assert diff.added().rows() == [(expected[0], None), (expected[1], 7)]


def test_column_of_integer_and_float_files_gets_no_tolerance(tmp_path):
    left, right = (
        write_files(tmp_path / f"{value}.parquet", {"v": [value]}, {"v": [1.0, None]})
        for value in (1_000_001, 1_000_002)
    )
    assert compare_tables(left, right).report.rows == (1, 0, 1, 2)


def test_integer_that_the_common_float_type_would_round_is_an_error(tmp_path):
    left = write_files(tmp_path / "t.parquet", {"v": [2**53 + 1]}, {"v": [0.5]})
    with pytest.raises(DatasetError, match=r"column 'v' of .*0\.parquet"):
        compare_tables(left, pa.table({"v": [2.0**53, 0.5]}))


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2023, 2024, None], pa.int16()),
        pa.array(["01", "1", None]),
        pa.array(["A/B", "c d", None]).dictionary_encode(),
        pa.array([True, False, None]),
        pa.array([0.1, 2.0, None]),
        pa.array([dt.date(2024, 1, 1), dt.date(2024, 1, 2), None]),
        pa.array([dt.datetime(2024, 1, 1, 5), dt.datetime(2024, 1, 2), None]),
        pa.array([0, 1000, None], pa.timestamp("ms", "UTC")),
    ],
    ids=lambda values: str(values.type),
)
def test_hive_values_take_the_type_of_the_other_side(tmp_path, values):
    table = pa.table({"id": [1, 2, 3], "p": values})
    pq.write_to_dataset(table, partitioned := tmp_path / "t.parquet", partition_cols=["p"])
    assert compare_tables(table, partitioned).is_identical
    moved = table.set_column(0, "id", [[1, 3, 2]])
    assert compare_tables(partitioned, moved, key="id").report.column_changes == {"p": 2}


@pytest.mark.parametrize(("text", "expected"), [("7", 7), ("07", "07"), ("x", "x")])
def test_hive_type_is_inferred_from_both_sides(tmp_path, text, expected):
    left = write_table(tmp_path / "a.parquet/p=1/0.parquet", {"v": [1]}).parents[1]
    right = write_table(tmp_path / f"b.parquet/p={text}/0.parquet", {"v": [1]}).parents[1]
    diff = compare_tables(left, right)
    assert (diff.added().rows(), diff.report.schema_diff.is_identical) == ([(1, expected)], True)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("left_index", "right_index", "key", "is_identical"),
    [
        (None, [5, 3], None, True),
        ([0, 1], [5, 3], None, True),
        ([4, 3], [5, 3], "v", True),
        ([5, 6], pd.RangeIndex(5, 7), None, True),
        ([4, 3], [5, 3], None, False),
        (pd.RangeIndex(1, 3), pd.RangeIndex(2, 4), None, False),
    ],
)
def test_unnamed_index_is_compared_only_if_it_identifies_rows(
    tmp_path, as_file, left_index, right_index, key, is_identical
):
    sides = [pd.DataFrame({"v": [1, 2]}, index) for index in (left_index, right_index)]
    for index, frame in enumerate(sides if as_file else []):
        frame.to_parquet(path := tmp_path / f"{index}.parquet")
        sides[index] = path
    diff = compare_tables(*sides, key=key)
    assert diff.is_identical == is_identical
    assert ("--ignore-column __index_level_0__" in str(diff)) != is_identical


def test_interval_categories_are_compared():
    left, right = (pd.DataFrame({"v": pd.cut([1, v, 9], [0, 2, 4])}) for v in (1, 3))
    assert compare_tables(left, right).report.rows == (1, 0, 1, 2)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": [1, 2], "bad": [1, "a"]}),
        pd.DataFrame({"v": [1], "bad": [2**70]}),
        pd.DataFrame({"v": [1], "bad": [1j]}),
        pd.DataFrame({"v": [1], "bad": pd.arrays.SparseArray([1])}),
        pd.DataFrame({"v": [1, 2]}, pd.Index([1, "a"], name="bad")),
        pl.DataFrame({"v": [1], "bad": [object()]}),
        pa.table({"v": [1], "bad": [{}]}),
    ],
)
def test_unconvertible_frame_error_names_side_and_column(frame):
    with pytest.raises(DatasetError, match="Column 'bad' of the right frame"):
        compare_tables(pa.table({"v": [1]}), frame)


@pytest.mark.parametrize("create_table", [pa.table, pl.DataFrame])
def test_footer_segments_describe_every_row_group(tmp_path, create_table):
    table = create_table({"id": range(500), "v": [[str(n)] * 2 for n in range(500)]})
    footer = locate_footer(write_table(tmp_path / "t.parquet", table, row_group_size=5))
    segments = [segment.parse()[0] for segment in split_footer(footer, 100_000)]
    assert len(segments) > 5
    row_groups = [group for segment in segments for group in segment.to_dict()["row_groups"]]
    assert row_groups == footer.parse()[0].to_dict()["row_groups"]


def test_hive_value_that_contradicts_the_stored_column_is_compared(tmp_path):
    tables = [
        write_table(tmp_path / f"{x}.parquet/x={x}/0.parquet", {"x": [1]}).parents[1]
        for x in (1, 2, 3)
    ]
    assert compare_tables(tables[0], pa.table({"x": [1]})).is_identical
    assert not compare_tables(tables[0], tables[1]).is_identical
    diff = compare_tables(tables[1], tables[2], key="x")
    assert diff.report.column_changes == {"x (directory)": 1}


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1000001"], [1000002.0]),
        (["16777217"], pa.array([16777216.0], pa.float32())),
        ([str(2**53 + 1)], [2.0**53]),
        (["1", "01"], [1, 1]),
    ],
)
def test_hive_values_are_not_rounded_or_merged(tmp_path, texts, values):
    for text in texts:
        write_table(tmp_path / f"t.parquet/p={text}/0.parquet", {"v": [1]})
    right = pa.table({"v": [1] * len(texts), "p": values})
    assert compare_tables(tmp_path / "t.parquet", right).report.rows.removed == 1
