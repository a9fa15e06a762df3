"""Inferred mappings: found where one explains the difference, and nowhere else."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

from pudl_diff import compare_tables
from pudl_diff.analysis.mappings import rows, search

KEY = ["plant_id", "fuel_code", "timestamp"]
TIME, UNIT = pl.col("timestamp"), pl.col("unit_id")


def generate_hours(seed=0, zero_fraction=0.4):
    rng, index = np.random.default_rng(seed), np.arange(2000)
    return pl.DataFrame(
        {
            "plant_id": index // 200,
            "fuel_code": np.where(index // 100 % 2, "NG", "DFO"),
            "timestamp": np.datetime64("2023-01-01", "us") + index % 100 * np.timedelta64(1, "h"),
            "load_mw": rng.random(2000) * (rng.random(2000) > zero_fraction),
        }
    )


def generate_units():
    index = np.arange(600)
    return pl.DataFrame({"record_id": index, "plant_id": index // 12, "unit_id": index // 4})


def compare_frames(left, right, key):
    diff = compare_tables(left, right, key=key)
    assert not any("failed" in note for note in diff.profile.anomaly_notes)
    return diff


@pytest.mark.parametrize("plant_ids", [[3], list(range(10))])
def test_time_shift(plant_ids):
    left = generate_hours()
    shifted = pl.when(pl.col("plant_id").is_in(plant_ids)).then(TIME - dt.timedelta(hours=6))
    diff = compare_frames(left, left.with_columns(shifted.otherwise(TIME)), KEY)
    [mapping] = diff.profile.mappings
    assert (mapping.shift_seconds, mapping.row_count) == (-21_600, 200 * len(plant_ids))
    assert mapping.parent_values == (["3"] if len(plant_ids) == 1 else [])
    assert "shifted 6 hours earlier" in str(diff)
    assert "load_mw" not in str(diff)
    assert not diff.report.anomalies


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_recoded_labels_with_mostly_zeros(dtype):
    left = generate_hours(zero_fraction=0.9)
    right = left.with_columns(pl.col("fuel_code").replace({"NG": "gas"}))
    diff = compare_frames(left.cast({"fuel_code": dtype}), right.cast({"fuel_code": dtype}), KEY)
    assert diff.crosswalk().rows() == [
        ("fuel_code", None, "DFO", "DFO", 1000),
        ("fuel_code", None, "NG", "gas", 1000),
    ]


def test_serial_key_names_the_removed_row():
    left = pl.DataFrame({"name": [f"Mine {index}" for index in range(100)]})
    right = left.filter(pl.col("name") != "Mine 20")
    diff = compare_frames(left.with_row_index("id"), right.with_row_index("id"), ["id"])
    [mapping] = diff.profile.mappings
    assert (mapping.row_count, mapping.residual_counts) == (79, (1, 0))
    assert "1 row removed, with old key (20)" in str(diff)


def test_renumbering_counts_merges_and_splits():
    left = generate_units()
    new_id = pl.when(pl.col("record_id") == 40).then(999).otherwise(UNIT.replace(1, 0) + 200)
    diff = compare_frames(left, left.with_columns(unit_id=new_id), ["record_id"])
    [mapping] = diff.profile.mappings
    assert (mapping.merge_count, mapping.split_count, mapping.regrouped_row_count) == (1, 1, 5)
    assert diff.crosswalk()["row_count"].sum() == 600
    assert not diff.report.anomalies


def test_renumbering_within_parent():
    left = generate_units().with_columns(UNIT % 3)
    right = left.with_columns((UNIT + pl.col("plant_id")) % 3)
    [mapping] = compare_frames(left, right, ["record_id"]).profile.mappings
    assert (mapping.parent_column, mapping.regrouped_row_count) == ("plant_id", 0)


def test_wholesale_merges_are_an_anomaly():
    left = generate_units()
    diff = compare_frames(left, left.with_columns(UNIT // 2 * 2), ["record_id"])
    assert [anomaly.kind for anomaly in diff.report.anomalies] == ["regrouped_ids"]
    assert "75 merges" in str(diff)


def test_swapped_columns():
    left = generate_hours().with_columns(heat_mmbtu=pl.col("load_mw") * 1000)
    right = left.with_columns(load_mw="heat_mmbtu", heat_mmbtu="load_mw")
    [anomaly] = compare_frames(left, right, KEY).report.anomalies
    assert (anomaly.kind, {*anomaly.columns}) == ("swapped_columns", {"load_mw", "heat_mmbtu"})


@pytest.mark.parametrize("zero_fraction", [0, 0.95])
def test_unrelated_values_have_no_mapping(zero_fraction):
    left, right = generate_hours(0, zero_fraction), generate_hours(1, zero_fraction)
    right = right.with_columns(pl.col("fuel_code") + "2", TIME + dt.timedelta(hours=6))
    assert not compare_frames(left, right, KEY).profile.mappings


@pytest.mark.parametrize("column", ["unit_id", "record_id"])
def test_shuffled_column_has_no_mapping(column):
    left = generate_units().drop("plant_id").with_columns(cost=pl.col("record_id").sqrt())
    right = left.with_columns(pl.col(column).shuffle(0))
    assert not compare_frames(left, right, ["record_id"]).profile.mappings


def test_sampled_mapping_keeps_other_findings(monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROW_COUNT", 500)
    left = generate_hours()
    diff = compare_frames(left, left.with_columns(TIME + dt.timedelta(hours=1)), KEY)
    assert "1 hour later in 500 rows (inferred, in a sample)" in str(diff)
    assert "load_mw" in str(diff)


def test_failure_keeps_the_diff(monkeypatch):
    monkeypatch.setattr(search, "find_key_mappings", lambda update: 1 / 0)
    left = generate_units()
    diff = compare_tables(left, left.with_columns(UNIT + 1), key=["record_id"])
    assert diff.report.rows.changed == 600
    assert "The search for mappings failed with ZeroDivisionError." in diff.profile.anomaly_notes


@pytest.mark.parametrize("edited_count", [0, 1])
def test_constant_offset_is_not_a_key_mapping(edited_count):
    index = np.arange(100)
    left = pl.DataFrame({"id": index, "load_mw": index * 10, "cost": index < 0})
    right = left.with_columns(pl.col("load_mw") + 30, cost=index < edited_count)
    diff = compare_frames(left, right, ["id"])
    assert not diff.profile.mappings
    assert "raised by 30" in str(diff)


def test_serial_key_with_evenly_spaced_values():
    left = pl.DataFrame({"load_mw": np.arange(100) * 10})
    right = left.filter(pl.col("load_mw") != 200)
    diff = compare_frames(left.with_row_index("id"), right.with_row_index("id"), ["id"])
    assert "1 row removed, with old key (20)" in str(diff)


@pytest.mark.parametrize("interval", ["1mo", "1y"])
def test_calendar_move_is_not_a_constant_shift(interval):
    dates = pl.date_range(dt.date(1960, 1, 1), dt.date(2030, 1, 1), interval, eager=True).head(60)
    left = pl.DataFrame({"plant_id": range(10)}).join(dates.to_frame("report_date"), how="cross")
    left = left.with_columns(load_mw=np.random.default_rng(0).random(600))
    right = left.with_columns(pl.col("report_date").dt.offset_by(interval))
    diff = compare_frames(left, right, ["plant_id", "report_date"])
    [mapping] = diff.profile.mappings
    assert (mapping.kind, mapping.row_count, mapping.residual_counts) == ("recoded", 600, (0, 0))


def test_shift_count_excludes_removed_rows():
    left = generate_hours()
    right = left.with_columns(TIME + dt.timedelta(hours=6)).head(1980)
    [mapping] = compare_frames(left, right, KEY).profile.mappings
    assert (mapping.row_count, mapping.residual_counts) == (1980, (20, 0))


@pytest.mark.parametrize("is_related", [True, False])
def test_integer_year_is_recoded_only_if_values_follow(is_related):
    rng, index = np.random.default_rng(0), np.arange(600)
    left = pl.DataFrame({"plant_id": index // 10, "report_year": 2015 + index % 10})
    left = left.with_columns(load_mw=rng.random(600))
    right = left.with_columns(
        pl.col("report_year") + 1, load_mw="load_mw" if is_related else rng.random(600)
    )
    mappings = compare_frames(left, right, ["plant_id", "report_year"]).profile.mappings
    assert [(m.kind, m.row_count) for m in mappings] == ([("recoded", 600)] if is_related else [])


def test_merge_of_all_ids_is_an_anomaly():
    left = generate_units()
    diff = compare_frames(left, left.with_columns(UNIT * 0 + 7), ["record_id"])
    assert [anomaly.kind for anomaly in diff.report.anomalies] == ["regrouped_ids"]
    assert "149 of 150 ids" in str(diff)


def test_mapping_that_matches_no_row_is_omitted():
    left = generate_hours(zero_fraction=0).with_columns(
        fuel_code=pl.when(pl.col("plant_id") == 0)
        .then(pl.col("fuel_code") + "0")
        .otherwise("fuel_code")
    )
    # The recoded rows move by irregular times, so no mapped key of theirs exists.
    is_recoded = pl.col("plant_id") == 0
    seconds = pl.when(is_recoded).then(pl.int_range(pl.len()) + 1).otherwise(21_600)
    right = left.with_columns(
        TIME + pl.duration(seconds=seconds), pl.col("fuel_code").str.replace("0", "1")
    )
    [mapping] = compare_frames(left, right, KEY).profile.mappings
    assert (mapping.kind, mapping.row_count) == ("shifted", 1800)
