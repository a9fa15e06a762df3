import random

import polars as pl
import pytest
from support.report_fixtures import build_frames_report

generator = random.Random(0)
FRAME = pl.DataFrame({"id": range(40), "x": [generator.random() for _ in range(40)]})


def compare_table(directory, left, right, key=("id",), **options):
    return build_frames_report(directory, left, right, key, **options).report.tables["t"]


def list_renames(table):
    return [(r.left, r.right, r.is_inferred, r.factor) for r in table.schema_diff.renamed_columns]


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
