"""Anomalies in the data that the baseline already has."""

import numpy as np
import polars as pl
import pytest

from pudl_diff import compare_tables

KEY = ["plant_id", "year"]
PLANT, YEAR, MWH = pl.col("plant_id"), pl.col("year"), pl.col("mwh")
IS_OLD, IS_LAST = YEAR == 2015, YEAR == 2019


def generate_table(plant_count=60):
    index = np.arange(10 * plant_count)
    levels = np.random.default_rng(0).uniform(100, 900, plant_count)
    return pl.DataFrame(
        {
            "plant_id": index % plant_count,
            "year": 2010 + index // plant_count,
            "fuel": np.array(["gas", "coal", "oil"])[index % plant_count % 3],
            "mwh": levels[index % plant_count] + index / len(index),
        }
    )


TABLE = generate_table()


def replace_values(condition, value, name="mwh", table=TABLE):
    return table.with_columns(pl.when(condition).then(value).otherwise(name).alias(name))


def find_anomalies(left, right, key):
    diff = compare_tables(left, right, key=key)
    assert not any("incomplete" in finding for finding in diff.findings)
    return diff.profile.anomalies


DEFECTS = [
    ("lost_period", "2015", TABLE.filter(~IS_OLD)),
    ("lost_entity", "plant_id 7", TABLE.filter(PLANT != 7)),
    ("lost_entity", "fuel oil", TABLE.filter(pl.col("fuel") != "oil")),
    ("lost_rows", "in 2015", TABLE.filter(~IS_OLD | (PLANT < 30))),
    ("lost_rows", "150 rows", TABLE.filter((PLANT + YEAR) % 4 != 0)),
    ("became_null", "60 rows in 2015", replace_values(IS_OLD, None)),
    ("became_null", "plant_id 7", replace_values(PLANT == 7, None)),
    ("became_zero", "60 rows in 2015", replace_values(IS_OLD, 0)),
    ("rescaled_values", "1,000 times", replace_values(IS_OLD & (PLANT < 9), MWH * 1000)),
    ("rescaled_values", "-1 times", replace_values(IS_OLD, -MWH)),
    ("rescaled_values", "2 times", replace_values(IS_LAST, MWH * 2)),
    ("rescaled_values", "600 rows", TABLE.with_columns(MWH / 1000)),
    ("out_of_range", "-9999", replace_values(IS_OLD & (PLANT == 1), -9999)),
    ("out_of_range", "1 billion", replace_values(IS_OLD & (PLANT == 1), 1e9)),
    ("total_shift", "in 2015", replace_values(IS_OLD, MWH + 300)),
    ("duplicate_keys", "12 added rows", pl.concat([TABLE, TABLE.head(12)])),
]
SOUND_UPDATES = {
    "revisions": replace_values(IS_LAST & (PLANT < 6), MWH * 1.2),
    "few_nulls": replace_values(IS_OLD & (PLANT < 6), None),
    "few_removed_rows": TABLE.filter(~IS_LAST | (PLANT > 2)),
    "replaced_id": replace_values(PLANT == 7, 1007, "plant_id"),
    "replaced_label": replace_values(pl.col("fuel") == "oil", pl.lit("petroleum"), "fuel"),
    "new_entity": pl.concat([TABLE, TABLE.filter(PLANT == 7).with_columns(PLANT + 100)]),
}


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize(("kind", "evidence", "right"), DEFECTS)
def test_defect_raises_one_anomaly(kind, evidence, right, key):
    anomalies = find_anomalies(TABLE, right, key)
    assert [anomaly.kind for anomaly in anomalies] == [kind]
    assert evidence in anomalies[0].text
    assert not anomalies[0].is_estimate


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize("name", SOUND_UPDATES)
def test_sound_update_raises_none(name, key):
    assert find_anomalies(TABLE, SOUND_UPDATES[name], key) == []


@pytest.mark.parametrize("value", [None, MWH / 2, MWH * (0.2 + PLANT / 200)])
def test_completing_the_last_year_raises_none(value):
    assert find_anomalies(replace_values(IS_LAST, value), TABLE, KEY) == []


def test_null_key_is_an_anomaly():
    right = replace_values(IS_OLD & (PLANT == 1), None, "plant_id")
    assert [(a.kind, a.columns) for a in find_anomalies(TABLE, right, KEY)] == [
        ("null_keys", ["plant_id"])
    ]


def test_duplicates_like_those_of_the_baseline_raise_none():
    left = pl.concat([TABLE, TABLE.head(30)])
    assert find_anomalies(left, pl.concat([left, TABLE.tail(2)]), KEY) == []


@pytest.mark.parametrize(("retired_count", "kinds"), [(3, []), (30, ["lost_rows"])])
def test_table_without_periods_may_retire_few_entities(retired_count, kinds):
    left = TABLE.filter(IS_LAST).drop("year")
    anomalies = find_anomalies(left, left.slice(retired_count), ["plant_id"])
    assert [anomaly.kind for anomaly in anomalies] == kinds


def test_sampled_anomaly_is_an_estimate_with_a_series():
    left = generate_table(12_000)
    (anomaly,) = find_anomalies(left, replace_values(IS_OLD, None, table=left), KEY)
    assert (anomaly.kind, anomaly.row_count, anomaly.is_estimate) == ("became_null", 12_000, True)
    assert [point.period for point in anomaly.series if point.is_marked] == ["2015"]


@pytest.mark.parametrize(("value", "kind"), [(None, "became_null"), (MWH + 300, "total_shift")])
def test_defect_may_span_periods_of_one_row(value, kind):
    left = TABLE.select(MWH, date=pl.int_range(pl.len()).cast(pl.Date))
    right = replace_values(pl.int_range(pl.len()).is_between(100, 119), value, table=left)
    assert [anomaly.kind for anomaly in find_anomalies(left, right, ["date"])] == [kind]


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.Float32, pl.Decimal(18, 2)])
def test_column_types_and_names_do_not_matter(dtype, key):
    def convert_table(table):
        return table.with_columns(
            MWH.cast(dtype), pl.col("fuel").cast(pl.Categorical), tags=pl.concat_list(PLANT)
        ).rename({"mwh": "^.*$"})

    right = replace_values(IS_OLD, MWH * 1000).filter(PLANT != 7).with_columns(extra=1)
    anomalies = find_anomalies(convert_table(TABLE), convert_table(right), key)
    assert [(a.kind, a.columns) for a in anomalies] == [
        ("rescaled_values", ["^.*$"]),
        ("lost_entity", ["plant_id"]),
    ]


def test_emptied_table_loses_its_periods():
    assert [a.kind for a in find_anomalies(TABLE, TABLE.clear(), KEY)] == ["lost_period"]


@pytest.mark.parametrize("key", [KEY, None])
def test_column_of_null_type_became_null(key):
    anomalies = find_anomalies(TABLE, TABLE.with_columns(mwh=None), key)
    assert [anomaly.kind for anomaly in anomalies] == ["became_null"]


@pytest.mark.parametrize(("kind", "right"), [(kind, right) for kind, _, right in DEFECTS])
def test_defect_is_found_in_a_table_over_the_cell_budget(kind, right, tmp_path, monkeypatch):
    monkeypatch.setattr("pudl_diff.analysis.anomalies.update.MIN_CELL_BUDGET", 1)
    paths = tmp_path / "left.parquet", tmp_path / "right.parquet"
    for path, table in zip(paths, (TABLE, right), strict=True):
        table.write_parquet(path, row_group_size=50)
    assert [anomaly.kind for anomaly in find_anomalies(*paths, KEY)] == [kind]
