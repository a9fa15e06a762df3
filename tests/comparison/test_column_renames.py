"""Inferred and stated renames of columns."""

import random

import numpy as np
import polars as pl
import pytest
from support.comparisons import compare_frames
from support.report_fixtures import build_frames_report

from pudl_diff import compare_tables

generator = random.Random(0)
FRAME = pl.DataFrame({"id": range(40), "x": [generator.random() for _ in range(40)]})


def compare_table(directory, left, right, key=("id",), **options):
    return build_frames_report(directory, left, right, key, **options).report.tables["t"]


def list_renames(table):
    return [(r.left, r.right, r.is_inferred, r.factor) for r in table.schema_diff.renamed_columns]


def build_text_table(name, row_count, value_interval=1):
    values = [f"v{index}" if index % value_interval == 0 else None for index in range(row_count)]
    return pl.DataFrame({"id": range(row_count), name: values})


@pytest.mark.parametrize(
    ("key", "rows"), [(["id"], (0, 1, 0, 39)), ([], (1, 0, 1, 39))], ids=["key", "keyless"]
)
def test_inferred_rename_compares_values(tmp_path, key, rows):
    right = FRAME.select("id", y=pl.when(pl.col("id") == 4).then(9.0).otherwise("x"))
    table = compare_table(tmp_path, FRAME, right, key)
    assert list_renames(table) == [("x", "y", True, None)]
    assert table.rows == rows


def test_inferred_rename_with_factor_counts_changed_rows(tmp_path):
    table = compare_table(tmp_path, FRAME, FRAME.select("id", y=pl.col("x") * 1000))
    assert list_renames(table) == [("x", "y", True, 1000)]
    assert table.rows == (0, 40, 0, 0)


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        (pl.col("x"), pl.col("x").reverse()),
        (pl.col("x") > 0.5, pl.col("id") % 2 == 0),
        (pl.lit(1), pl.lit(2)),
    ],
    ids=["shuffled", "flags", "constants"],
)
def test_unrelated_columns_are_not_paired(tmp_path, key, left, right):
    table = compare_table(tmp_path, FRAME.select("id", a=left), FRAME.select("id", b=right), key)
    assert list_renames(table) == []


def test_stated_rename_needs_no_evidence(tmp_path):
    right = FRAME.select("id", y=pl.col("x").reverse())
    table = compare_table(tmp_path, FRAME, right, rename_columns={"x": "y"})
    assert list_renames(table) == [("x", "y", False, None)]
    assert table.rows == (0, 40, 0, 0)


def test_stated_swap_warns(tmp_path):
    frame = FRAME.with_columns(y=-pl.col("x"))
    table = compare_table(tmp_path, frame, frame, rename_columns={"x": "y", "y": "x"})
    assert list_renames(table) == []
    assert sum("was not applied" in warning for warning in table.warnings) == 2


def test_rename_is_not_inferred_if_most_values_have_null_counterparts(tmp_path):
    left, right = build_text_table("old", 600, 6), build_text_table("new", 600)
    assert list_renames(compare_table(tmp_path, left, right)) == []


def test_rename_is_inferred_for_sparse_column_of_longer_table(tmp_path):
    left, right = build_text_table("old", 600, 6), build_text_table("new", 6000, 6)
    assert list_renames(compare_table(tmp_path, left, right)) == [("old", "new", True, None)]


def test_renamed_column_reports_type_change_under_right_name():
    left = pl.DataFrame({"id": range(50), "old": range(100, 150)})
    right = left.select("id", new=pl.col("old").cast(pl.Int32))
    diff = compare_tables(left, right, key=["id"])
    assert diff.report.schema_diff.dtype_changes == {"new": ("Int64", "Int32")}
    assert "new: retyped from Int64 to Int32" in diff.findings


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([0, 1] * 5, [0, 1] * 4 + [1, 0]),
        ([1] * 10, [1] * 10),
        ([None] * 9 + [1], [None] * 9 + [1]),
        ([1] + [0] * 99, [0] * 99 + [1]),
    ],
)
def test_columns_with_chance_agreement_are_not_renamed(old, new):
    left, right = (pl.DataFrame(data).with_row_index("id") for data in ({"old": old}, {"new": new}))

    assert not compare_tables(left, right, key="id").report.schema_diff.renamed_columns


def test_columns_with_the_same_categories_are_not_renamed():
    states = [f"S{index % 20}" for index in range(400)]
    left = pl.DataFrame({"value": range(400), "mine_state": states})
    right = pl.DataFrame({"value": range(400, 800), "headquarters": states})

    assert not compare_tables(left, right).report.schema_diff.renamed_columns


def test_renames_of_many_columns_are_found_through_the_index(tmp_path):
    generator = np.random.default_rng(0)
    left = {f"a{index}": generator.random(100) for index in range(30)}
    right = {f"b{29 - i}": left[f"a{i}"] * (1000 if i % 2 else 1) for i in range(30)}
    sides = ({"table": {"id": range(100), **columns}} for columns in (left, right))
    renames = compare_frames(tmp_path, *sides).report.tables["table"].schema_diff.renamed_columns
    assert {r.left: r.right for r in renames} == {f"a{i}": f"b{29 - i}" for i in range(30)}
