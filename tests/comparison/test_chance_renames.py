"""Tables and columns that agree only as often as chance predicts are not renamed."""

import numpy as np
import polars as pl
import pytest

from pudl_diff import compare_datasets, compare_tables


def generate_flags(row_count, true_fraction, seed, year_count=1):
    indices = np.arange(row_count)
    flags = np.random.default_rng(seed).random(row_count) < true_fraction
    return pl.DataFrame(
        {"plant_id": indices // year_count, "year": 2000 + indices % year_count, "flag": flags}
    )


def count_table_renames(directory, left, right):
    for side, frame in (("left", left), ("right", right)):
        (directory / side).mkdir()
        frame.write_parquet(directory / side / f"only_{side}.parquet")
        pl.DataFrame({"id": [1]}).write_parquet(directory / side / "shared.parquet")
    return len(compare_datasets(directory / "left", directory / "right").report.renamed_tables)


@pytest.mark.parametrize("year_count", [1, 10])
@pytest.mark.parametrize(("row_count", "true_fraction"), [(30, 0.1), (1000, 0.05), (20_000, 0.01)])
def test_tables_with_independent_flags_are_not_renamed(
    tmp_path, row_count, true_fraction, year_count
):
    left, right = (generate_flags(row_count, true_fraction, seed, year_count) for seed in (1, 2))

    assert count_table_renames(tmp_path, left, right) == 0


@pytest.mark.parametrize("year_count", [1, 10])
def test_table_with_equal_rare_flags_is_renamed(tmp_path, year_count):
    left = generate_flags(1000, 0.05, 1, year_count)

    assert count_table_renames(tmp_path, left, left.reverse().head(900)) == 1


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
