"""Anomalies in a new period: each defect gets its own kind, and a sound update gets none."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

from pudl_diff import compare_tables
from pudl_diff.analysis.anomalies import window

KEY = ["plant_id", "report_date"]
DATE, PLANT, MWH, COST = (pl.col(n) for n in ("report_date", "plant_id", "output_mwh", "cost"))
IS_NEW = DATE.max() == DATE


def generate_table(every="1mo", period_count=30, plant_count=60, seed=0):
    """Return plants of very different sizes, with seasons, growth, noise and a sparse column."""
    rng = np.random.default_rng(seed)
    dates = pl.datetime_range(dt.datetime(1990, 1, 1), dt.datetime(2060, 1, 1), every, eager=True)
    table = pl.DataFrame({"report_date": dates[:period_count]}).join(
        pl.DataFrame(
            {
                "plant_id": range(plant_count),
                "fuel": np.resize(["gas", "coal", "wind"], plant_count),
                "size": rng.lognormal(8, 1.5, plant_count),
            }
        ),
        how="cross",
    )
    season = 1 + 0.4 * (DATE.dt.month() * np.pi / 6).cos()
    growth = 1.04 ** (DATE.dt.year() - 1990)
    noise = [pl.Series(rng.lognormal(0, 0.1, len(table))) for _ in range(2)]
    return table.select(
        *KEY,
        "fuel",
        output_mwh=pl.col("size") * season * growth * noise[0],
        cost=pl.when(PLANT % 4 > 0).then((PLANT + 5) * noise[1]),
    )


def find_anomalies(directory, left, right, key=KEY, **write_options):
    for name, table in (("left", left), ("right", right)):
        table.write_parquet(directory / f"{name}.parquet", **write_options)
    paths = directory / "left.parquet", directory / "right.parquet"
    result = compare_tables(*paths, key=key)
    assert result.report.anomaly_error is None
    return result.profile.anomalies


def find_in_update(directory, right, **options):
    return find_anomalies(directory, right.filter(~IS_NEW), right, **options)


def replace_new(name, value, condition=True):
    column = pl.when(IS_NEW & condition).then(value).otherwise(name)
    return lambda table: table.with_columns(column.alias(name))


def swap_columns(table):
    pairs = ("output_mwh", "cost"), ("cost", "output_mwh")
    return table.with_columns(pl.when(IS_NEW).then(b).otherwise(a).alias(a) for a, b in pairs)


def copy_previous_period(table):
    old_rows = table.filter(~IS_NEW)
    return pl.concat([old_rows, old_rows.filter(IS_NEW).with_columns(table["report_date"][-60:])])


DEFECTS = {
    "unit": (replace_new("output_mwh", MWH * 1000), "level_shift", ["output_mwh"]),
    "doubled": (replace_new("cost", COST * 2), "level_shift", ["cost"]),
    "group": (replace_new("cost", COST * 1000, PLANT < 12), "rescaled_entities", ["cost"]),
    "entity": (replace_new("cost", COST * 1000, PLANT == 7), "rescaled_entities", ["cost"]),
    "small entity": (replace_new("cost", COST / 1000, PLANT == 7), "rescaled_entities", ["cost"]),
    "sign": (replace_new("cost", -COST), "sign_change", ["cost"]),
    "entity sign": (replace_new("cost", -COST, PLANT == 7), "sign_change", ["cost"]),
    "null": (replace_new("output_mwh", None), "new_nulls", ["output_mwh"]),
    "nan": (replace_new("output_mwh", float("nan")), "new_nulls", ["output_mwh"]),
    "null label": (replace_new("fuel", None), "new_nulls", ["fuel"]),
    "zero fill": (replace_new("cost", COST.fill_null(0)), "new_zeros", ["cost"]),
    "sentinel": (replace_new("cost", -9999, PLANT < 6), "sentinel", ["cost"]),
    "swap": (swap_columns, "swapped_columns", ["output_mwh", "cost"]),
    "label": (
        replace_new("fuel", pl.col("fuel").replace("gas", "Gas")),
        "respelled_label",
        ["fuel"],
    ),
    "join": (
        replace_new("output_mwh", MWH.shuffle(1).over(DATE)),
        "misaligned_values",
        ["output_mwh"],
    ),
    "copy": (copy_previous_period, "copied_period", ["output_mwh", "cost"]),
    "missing": (lambda table: table.filter(~IS_NEW | (PLANT < 30)), "missing_rows", []),
    "duplicate": (lambda table: pl.concat([table, table.tail(9)]), "duplicate_rows", KEY),
}
FREQUENCIES = ["1y", "1q", "1mo", "1w", "1d"]


@pytest.mark.parametrize(
    ("defect", "every"), [*((name, "1mo") for name in DEFECTS), *(("unit", f) for f in FREQUENCIES)]
)
def test_defect_is_one_anomaly_of_its_kind(tmp_path, defect, every):
    inject, kind, columns = DEFECTS[defect]
    [anomaly] = find_in_update(tmp_path, inject(generate_table(every)))
    assert (anomaly.kind, anomaly.columns) == (kind, columns)
    assert [point.is_marked for point in anomaly.series][-2:] == [False, True]
    assert anomaly.series[-1].period in anomaly.text
    assert not anomaly.is_estimate


@pytest.mark.parametrize("every", FREQUENCIES)
@pytest.mark.parametrize("period_count", [5, 14, 32])
def test_seasons_and_growth_are_sound(tmp_path, every, period_count):
    assert find_in_update(tmp_path, generate_table(every, period_count, seed=period_count)) == []


def test_new_and_retired_plants_and_revisions_are_sound(tmp_path):
    table = generate_table().filter(pl.when(IS_NEW).then(PLANT > 3).otherwise(PLANT < 57))
    revised = table.with_columns(pl.when(PLANT % 9 == 0).then(MWH * 1.1).otherwise(MWH))
    assert find_anomalies(tmp_path, table.filter(~IS_NEW), revised) == []


def test_plant_that_starts_up_is_sound(tmp_path):
    idle = pl.when((PLANT == 7) & ~IS_NEW).then(DATE.dt.month() % 3).otherwise(MWH)
    assert find_in_update(tmp_path, generate_table().with_columns(output_mwh=idle)) == []


def test_partial_latest_year_is_sound(tmp_path):
    status = pl.when(IS_NEW).then(pl.lit("year_to_date")).otherwise(pl.lit("final"))
    table = generate_table("1y").with_columns(data_maturity=status)
    table = replace_new("output_mwh", MWH / 3)(table).filter(~IS_NEW | (PLANT < 25))
    assert find_in_update(tmp_path, table) == []


def test_gap_names_the_periods_around_it(tmp_path):
    table = generate_table()
    right = table.filter(dt.datetime(1992, 5, 1) != DATE)
    [anomaly] = find_in_update(tmp_path, right)
    assert anomaly.text == "No row lies between 1992-04 and 1992-06, a gap of 1 month"


def test_sentence_has_the_evidence(tmp_path):
    table = generate_table().with_columns(cost=pl.lit(8030.0) + PLANT % 3 - 1)
    [anomaly] = find_in_update(tmp_path, replace_new("cost", COST * 1000)(table))
    assert anomaly.text == (
        "cost in 1992-06 is typically about 1,000 times its level in 1992-05 (overall median 8.03 "
        "million against 8,030), a larger rise than any in the 25 months before"
    )


def test_year_and_month_columns_without_a_key(tmp_path):
    table = replace_new("cost", COST * 1000)(generate_table()).with_columns(
        report_year=DATE.dt.year(), report_month=DATE.dt.month()
    )
    sides = (rows.drop("report_date") for rows in (table.filter(~IS_NEW), table))
    [anomaly] = find_anomalies(tmp_path, *sides, key=None)
    assert anomaly.text.startswith("cost in 1992-06 is typically")


@pytest.mark.parametrize("factor", [1, 1000])
def test_hourly_table_is_judged_by_month_from_a_sample(tmp_path, monkeypatch, factor):
    monkeypatch.setattr(window, "MIN_CELL_BUDGET", 50_000)
    is_new = dt.datetime(1990, 7, 1) <= DATE
    table = generate_table("1h", 24 * 212, 12)
    table = table.with_columns(pl.when(is_new).then(COST * factor).otherwise(COST))
    anomalies = find_anomalies(tmp_path, table.filter(~is_new), table, row_group_size=5000)
    expected = [("level_shift", "1990-07", True)] * (factor > 1)
    assert [(a.kind, a.series[-1].period, a.is_estimate) for a in anomalies] == expected


def test_short_history_is_not_judged(tmp_path):
    table = replace_new("cost", COST * 1000)(generate_table(period_count=3))
    assert find_in_update(tmp_path, table) == []


@pytest.mark.parametrize("time_zone", ["Asia/Tokyo", "America/Denver", "UTC"])
def test_period_is_named_in_the_time_zone_of_its_column(tmp_path, time_zone):
    table = replace_new("cost", COST * 1000)(generate_table())
    [anomaly] = find_in_update(tmp_path, table.with_columns(DATE.dt.replace_time_zone(time_zone)))
    assert anomaly.text.startswith("cost in 1992-06 is typically")


@pytest.mark.parametrize("text_format", ["%G-W%V", "%GW%V", "%G-W%V-%u"])
def test_iso_weeks_in_text_are_periods(tmp_path, text_format):
    table = replace_new("cost", COST * 1000)(generate_table("1w", 60))
    [anomaly] = find_in_update(tmp_path, table.with_columns(DATE.dt.to_string(text_format)))
    assert anomaly.text.startswith("cost in 1991-02-18 is typically")


def test_biennial_periods_are_not_counted_as_years(tmp_path):
    table = replace_new("cost", COST * 1000)(generate_table("2y", 10))
    [anomaly] = find_in_update(tmp_path, table)
    assert anomaly.text.endswith("in the 9 periods before")


def test_reference_of_several_new_periods_names_its_end(tmp_path):
    table = replace_new("output_mwh", None)(generate_table())
    [anomaly] = find_anomalies(tmp_path, table.filter(DATE.dt.year() < 1992), table)
    assert anomaly.text.endswith("of 1992-06, against none in the 24 months before 1992-01")


def test_constant_row_count_is_not_described_as_a_range(tmp_path):
    [anomaly] = find_in_update(tmp_path, generate_table().filter(~IS_NEW | (PLANT < 30)))
    assert anomaly.text.endswith("the 25 months before have 60 each")


def test_single_null_key_in_a_new_period(tmp_path):
    [anomaly] = find_in_update(
        tmp_path, replace_new("plant_id", None, PLANT == 2)(generate_table())
    )
    assert (anomaly.kind, anomaly.columns) == ("new_nulls", ["plant_id"])


@pytest.mark.parametrize("factor", [0.1, 3, 10])
def test_factor_in_one_category_names_the_category(tmp_path, factor):
    table = replace_new("cost", COST * factor, pl.col("fuel") == "coal")(generate_table())
    [anomaly] = find_in_update(tmp_path, table)
    assert anomaly.kind == "rescaled_entities"
    assert anomaly.text.startswith("cost of fuel coal in 1992-06 is typically about")


def test_season_of_one_category_is_no_anomaly(tmp_path):
    is_peak = (DATE.dt.month() == 6) & (pl.col("fuel") == "coal")
    table = generate_table().with_columns(pl.when(is_peak).then(COST * 5).otherwise(COST))
    assert find_in_update(tmp_path, table) == []


def test_decline_of_a_small_category_is_no_anomaly(tmp_path):
    table = generate_table(plant_count=200).with_columns(site=(PLANT // 6).cast(pl.String))
    assert find_in_update(tmp_path, replace_new("output_mwh", MWH / 5, PLANT < 6)(table)) == []
