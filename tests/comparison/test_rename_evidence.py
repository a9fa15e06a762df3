"""Nulls, added rows and types of a renamed column."""

import polars as pl

from pudl_diff import compare_tables


def list_renames(left, right):
    schema_diff = compare_tables(left, right, key=["id"]).report.schema_diff
    return [(rename.left, rename.right) for rename in schema_diff.renamed_columns]


def build_table(name, row_count, value_interval=1):
    values = [f"v{index}" if index % value_interval == 0 else None for index in range(row_count)]
    return pl.DataFrame({"id": range(row_count), name: values})


def test_rename_is_not_inferred_if_most_values_have_null_counterparts():
    assert list_renames(build_table("old", 600, 6), build_table("new", 600)) == []


def test_rename_is_inferred_for_sparse_column_of_longer_table():
    assert list_renames(build_table("old", 600, 6), build_table("new", 6000, 6)) == [("old", "new")]


def test_renamed_column_reports_type_change_under_right_name():
    left = pl.DataFrame({"id": range(50), "old": range(100, 150)})
    right = left.select("id", new=pl.col("old").cast(pl.Int32))
    diff = compare_tables(left, right, key=["id"])
    assert diff.report.schema_diff.dtype_changes == {"new": ("Int64", "Int32")}
    assert "new: retyped from Int64 to Int32" in diff.findings
