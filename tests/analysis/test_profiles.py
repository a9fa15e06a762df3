"""Profiles and findings against expected values."""

import datetime as dt

import polars as pl
import pytest

from pudl_diff import compare_tables
from pudl_diff.analysis import distribution
from pudl_diff.analysis.sampling import MAX_SAMPLE_ROWS

ID = pl.col("id")


def generate_plants(row_count, first_id=0):
    return pl.select(id=pl.int_range(first_id, first_id + row_count)).with_columns(
        report_date=pl.date(2020 + ID % 4, 1, 1),
        fuel=pl.when(ID % 2 == 0).then(pl.lit("gas")).otherwise(pl.lit("coal")),
        mw=ID + 0.5,
        name="Plant " + ID.cast(pl.String),
        seen=pl.lit(dt.datetime(2024, 1, 1)) + pl.duration(hours=ID),
    )


def replace_values(condition, **values):
    return [
        pl.when(condition).then(value).otherwise(name).alias(name) for name, value in values.items()
    ]


def get_column_profile(diff, name):
    return next(profile for profile in diff.profile.columns if profile.name == name)


def test_findings_describe_each_of_four_changes():
    left = generate_plants(1000)
    right = left.filter(~ID.is_between(101, 125) | (ID % 4 != 1)).with_columns(
        *replace_values(ID % 2 == 0, fuel=pl.lit("natural_gas")),
        *replace_values(ID >= 960, mw=pl.col("mw") * 1000),
    )
    right = pl.concat(
        [right, generate_plants(500, 1000).with_columns(report_date=pl.date(2024, 1, 1))]
    )

    findings = compare_tables(left, right, key="id").findings

    assert any(text.startswith("7 rows removed in 2021") for text in findings)
    assert "500 rows added in 2024, a new year" in findings
    assert 'fuel: 500 rows (33.3%), "gas" → "natural_gas"' in findings
    assert any(t.startswith("mw: 40 rows (2.7%), multiplied by 1,000; total") for t in findings)
    assert "fuel is the only changed column in 480 of 520 changed rows" in findings


@pytest.mark.parametrize(
    ("name", "value", "field", "expected", "description"),
    [
        ("mw", pl.col("mw") / 1000, "factor", 0.001, "divided by 1,000"),
        ("mw", pl.col("mw") - 2.5, "offset", -2.5, "lowered by 2.5"),
        (
            "seen",
            pl.col("seen") + pl.duration(hours=7),
            "shift_seconds",
            25_200,
            "moved 7 hours later",
        ),
        ("name", pl.col("name").str.to_uppercase(), "case_only", 30, "changed only in case"),
        ("name", pl.col("name") + " ", "space_only", 30, "changed only in white space"),
        ("mw", None, "to_null", 30, "all became null"),
    ],
)
def test_profile_detects_change_pattern(name, value, field, expected, description):
    diff = compare_tables(
        generate_plants(100),
        generate_plants(100).with_columns(replace_values(ID < 30, **{name: value})),
        key="id",
    )
    actual = getattr(get_column_profile(diff, name), field)
    assert getattr(actual, "value", actual) == expected
    assert f"{name}: 30 rows (30.0%), {description}" in [
        text.partition("; total")[0] for text in diff.findings
    ]


def test_profile_has_magnitudes_and_examples_without_pattern():
    right = generate_plants(5).with_columns(mw=pl.Series([1.5, -7.5, 6.5, None, 4.5]))
    profile = get_column_profile(compare_tables(generate_plants(5), right, key="id"), "mw")
    assert (profile.changed, profile.share, profile.to_null) == (4, 0.8, 1)
    assert (profile.largest_difference, profile.typical_difference) == (-9, 4)
    assert profile.factor is profile.offset is None
    assert (["1"], "1.5", "-7.5") in [(e.key, e.left, e.right) for e in profile.examples]


def test_profile_counts_are_exact_beyond_sample_and_output_limit():
    row_count = 3 * MAX_SAMPLE_ROWS
    right = generate_plants(row_count).with_columns(
        pl.col("name") + "!", *replace_values(ID % 1000 == 5, mw=pl.col("mw") * 1000)
    )
    diff = compare_tables(generate_plants(row_count), right, key="id", max_output_rows=3)

    frequent, rare = diff.profile.columns
    assert (frequent.changed, frequent.examined, frequent.alone, frequent.is_sampled) == (
        row_count,
        MAX_SAMPLE_ROWS,
        row_count - 30,
        True,
    )
    assert (rare.examined, rare.factor.count, rare.is_sampled) == (30, 30, False)
    assert [(p.value, p.changed) for p in diff.profile.partitions] == [
        (str(y), row_count // 4) for y in range(2020, 2024)
    ]
    assert diff.profile.minimap.changed == [row_count // 100] * 100
    assert diff.left_only().height == 3
    assert (
        diff.profile
        == compare_tables(generate_plants(row_count), right, key="id", max_output_rows=3).profile
    )


def test_profile_counts_co_changed_columns():
    right = generate_plants(100).with_columns(
        *replace_values(ID < 30, mw=-1.0, name=pl.lit("")), *replace_values(ID == 99, fuel=None)
    )
    together = compare_tables(generate_plants(100), right, key="id").profile.together
    assert [(sorted(group.columns), group.rows) for group in together] == [
        (["mw", "name"], 30),
        (["fuel"], 1),
    ]


@pytest.mark.parametrize("key", ["id", None])
def test_rename_is_distinguished_from_added_column(key):
    right = (
        generate_plants(5000)
        .rename({"mw": "capacity"})
        .drop("name")
        .with_columns(extra=ID * 2.0)
        .reverse()
    )
    renames = compare_tables(
        generate_plants(5000), right, key=key
    ).report.schema_diff.renamed_columns
    assert [(rename.left, rename.right) for rename in renames] == [("mw", "capacity")]


def test_partitions_accept_any_column_and_are_bounded(monkeypatch):
    monkeypatch.setattr(distribution, "MAX_PARTITIONS", 3)
    by_fuel = compare_tables(
        generate_plants(10), generate_plants(7), key="id", partition_by="fuel"
    ).profile
    assert [(p.value, p.removed) for p in by_fuel.partitions] == [("coal", 2), ("gas", 1)]
    by_name = compare_tables(
        generate_plants(10), generate_plants(2), key="id", partition_by="name"
    ).profile
    assert (len(by_name.partitions), by_name.other_partitions.removed) == (3, 5)


def test_profile_names_differing_column_without_key():
    diff = compare_tables(
        generate_plants(100),
        generate_plants(100).with_columns(replace_values(ID < 10, fuel=pl.lit("oil"))),
    )
    column = diff.profile.contrasts[0]
    assert (column.name, column.unmatched) == ("fuel", 10)
    assert {(v.value, v.removed, v.added) for v in column.values} == {
        ("oil", 0, 10),
        ("gas", 5, 0),
        ("coal", 5, 0),
    }
    assert "The removed and added rows differ only in fuel" in diff.findings


def test_key_check_counts_duplicates_and_nulls_in_equal_files():
    table = pl.DataFrame({"id": [1, 1, 1, None, None, 2], "v": range(6)})
    key = compare_tables(table, table, key="id", check_keys=True).report.key
    assert (key.left_check.duplicate_rows, key.right_check.null_rows) == (3, 2)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_partitions_count_times_at_year_boundaries(unit):
    times = [dt.datetime(1968, 12, 31, 23, 59), dt.datetime(1969, 12, 31, 23, 59), None]
    times += [dt.datetime(1969, 1, 1), dt.datetime(1970, 1, 1)]
    right = pl.DataFrame({"id": range(5), "report_date": pl.Series(times, dtype=pl.Datetime(unit))})

    partitions = compare_tables(right.clear(), right, key="id").profile.partitions

    assert {p.value: p.added for p in partitions} == {"1968": 1, "1969": 2, "1970": 1, None: 1}
