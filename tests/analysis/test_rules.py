"""Rules files: table settings, expected changes and validation."""

import codecs
import datetime as dt

import polars as pl
import pytest
from support.tables import write_dataset

from pudl_diff import SettingsError, compare_datasets
from pudl_diff.config.rules import MAX_RULES_FILE_BYTES, Rules
from pudl_diff.insights.findings.table import describe_table_changes

LEFT = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "report_date": [dt.date(year, 1, 1) for year in (2023, 2024, 2025, 2025)],
        "mw": [1.0, 2.0, 3.0, 4.0],
        "fuel": pl.Series(["gas", "gas", "coal", "coal"], dtype=pl.Categorical),
    }
)
RECENT_CONDITION = "report_date >= '2025-01-01'"
LOST_PERIOD_RULE = {"change": "anomaly", "kind": "lost_period"}


@pytest.fixture
def compare(tmp_path):
    def compare_with_rules(right, *expected_rules, rules=None, dropped_tables=(), **settings):
        left = write_dataset(
            tmp_path / "left", dict.fromkeys(["plants", *dropped_tables], LEFT), {"plants": ["id"]}
        )
        right = write_dataset(tmp_path / "right", {"plants": right}, {"plants": ["id"]})
        expected = [{"table": "pl*", "reason": "known", **rule} for rule in expected_rules]
        return compare_datasets(left, right, rules=rules or {"expected": expected}, **settings)

    return compare_with_rules


@pytest.mark.parametrize(
    ("settings", "verdict", "unexpected"),
    [
        ({}, "parity_with_notes", {}),
        ({"where": RECENT_CONDITION}, "fail", {"rows_removed": 1}),
        ({"where": "fuel LIKE 'c%' OR id = 2"}, "parity_with_notes", {}),
        ({"where": "no_such_column > 0"}, "fail", {"rows_removed": 3}),
        ({"where": "NULL = id"}, "fail", {"rows_removed": 3}),
        ({"max_rows": 3}, "parity_with_notes", {}),
        ({"max_rows": 2}, "fail", {"rows_removed": 3}),
        ({"change": "rows_added"}, "fail", {"rows_removed": 3}),
        ({"table": "other"}, "fail", {"rows_removed": 3}),
    ],
)
def test_rule_covers_only_matching_rows_and_keeps_counts(compare, settings, verdict, unexpected):
    diff = compare(LEFT.head(1), {"change": "rows_removed", **settings}, LOST_PERIOD_RULE)
    table = diff.report.tables["plants"]
    assert (diff.verdict, table.unexpected, table.rows.removed) == (verdict, unexpected, 3)
    assert not diff.report.is_identical
    sample = diff.saved.read_sample(diff["plants"].profile)
    assert sample["unexpected"].sum() == sum(unexpected.values())


@pytest.mark.parametrize(
    ("settings", "violation"),
    [
        ({"max_percent": 75, "min_table_rows": 1}, None),
        ({"max_percent": 74.9}, "Over the limit of 74.9% of 4 rows"),
        ({"min_table_rows": 2}, "The right table has 1 row, under the minimum of 2"),
    ],
)
def test_rule_outside_its_limits_covers_nothing(compare, settings, violation):
    report = compare(LEFT.head(1), {"change": "rows_removed", **settings}, LOST_PERIOD_RULE).report
    findings = describe_table_changes(report.tables["plants"], None, report.options)
    assert f"{violation or 'Expected'}: 3 rows removed (known)" in findings
    assert report.exit_code == bool(violation)


def test_rule_covers_only_cells_that_meet_values(compare):
    fuel = pl.Series(["natural_gas", None, "coal", "oil"], dtype=pl.Categorical)
    right = LEFT.with_columns(fuel=fuel, mw=pl.Series([1000.0, 2, 3000, 5]))
    rules = [
        {"change": "values_changed", "columns": [column], "values": values}
        for column, values in (
            ("fuel", "old = 'gas' AND new = 'natural_gas'"),
            ("fuel", "new = 'oil'"),
            ("mw", "new = old * 1000"),
        )
    ]
    diff = compare(right, *rules)
    assert [match.count for match in diff.report.tables["plants"].expected] == [1, 1, 2]
    sample = diff.saved.read_sample(diff["plants"].profile)
    assert sorted(sample.filter("unexpected")["left:id"]) == [2, 4]


@pytest.mark.parametrize(
    ("settings", "unexpected"),
    [
        ({"change": "column_renamed", "columns": ["mw"]}, {"dtype_changed": 1}),
        ({"change": "column_renamed", "new_name": "capacity"}, {"dtype_changed": 1}),
        ({"change": "column_renamed", "new_name": "kw"}, None),
        (
            {"change": "dtype_changed", "new_type": "Int32"},
            {"column_added": 1, "column_removed": 1},
        ),
        ({"change": "dtype_changed", "new_type": "Int8"}, None),
        ({"change": "dtype_changed", "old_type": "Int8"}, None),
    ],
)
def test_rule_covers_only_stated_name_or_type(compare, settings, unexpected):
    right = LEFT.rename({"mw": "capacity"}).cast({"id": pl.Int32})
    table = compare(right, settings, rename_columns={"mw": "capacity"}).report.tables["plants"]
    assert [match.count for match in table.expected] == ([1] if unexpected else [])
    all_changes = {"column_added": 1, "column_removed": 1, "dtype_changed": 1}
    assert table.unexpected == (unexpected or all_changes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": "new > 0"}, "values requires columns"),
        ({"values": "mw > 0", "columns": ["mw"]}, "old and new only, got 'mw'"),
        ({"new_type": "Int32"}, "new_type doesn't apply to values_changed"),
        ({"max_percent": "5%"}, "max_percent"),
    ],
)
def test_invalid_exact_setting_raises_error(compare, settings, message):
    with pytest.raises(SettingsError, match=message):
        compare(LEFT, {"change": "values_changed", **settings})


def test_rules_must_cover_each_changed_column_of_row(compare):
    right = LEFT.with_columns(
        mw=pl.Series([9.0, 2, 9, 9]),
        fuel=pl.Series(["gas", "gas", "oil", "coal"], dtype=pl.Categorical),
    )
    mw_rule = {"change": "values_changed", "columns": ["mw"]}
    table = compare(right, mw_rule).report.tables["plants"]
    assert (table.unexpected, table.expected[0].count) == ({"values_changed": 1}, 3)
    fuel_rule = {"change": "values_changed", "columns": ["fuel"], "where": RECENT_CONDITION}
    assert compare(right, mw_rule, fuel_rule).verdict == "parity_with_notes"


def test_rule_condition_must_be_true_on_both_sides(compare):
    right = LEFT.with_columns(report_date=pl.date(2025, 1, 1))
    assert compare(right, {"change": "values_changed", "where": RECENT_CONDITION}).verdict == "fail"


def test_rules_cover_schema_changes_and_dropped_tables(compare):
    right = LEFT.drop("mw").with_columns(pl.col("id").cast(pl.Int32), new=0)
    expected_rules = [
        {"change": "column_added"},
        {"change": "column_removed", "columns": ["mw"]},
        {"change": "dtype_changed", "columns": ["id"]},
        {"change": "table_dropped", "table": "old"},
    ]
    assert compare(right, *expected_rules, dropped_tables=["old"]).verdict == "parity_with_notes"
    for omitted in expected_rules:
        assert (
            compare(
                right, *(e for e in expected_rules if e is not omitted), dropped_tables=["old"]
            ).verdict
            == "fail"
        )


def test_verdict_fails_for_unverified_rows(compare):
    diff = compare(LEFT.with_columns(new=0), {"change": "column_added"}, max_compare_rows=3)
    assert (diff.verdict, diff["plants"].report.status) == ("fail", "unverified")


def test_table_settings_are_applied_and_recorded(compare):
    right = LEFT.drop("fuel").with_columns(pl.col("mw") * 1.0005)
    settings = {
        "ignore": ["fuel", "typo"],
        "tolerance": {"mw": {"rtol": 1e-3}},
        "key": ["id", "report_date"],
    }
    rule = {"table": "*", "change": "rows_added", "reason": "new year"}
    report = compare(
        right, rules={"tables": {"p*": settings, "nothing": {}}, "expected": [rule]}
    ).report
    assert report.verdict == "parity"
    assert report.options.rules.tables["p*"].tolerance["mw"].rtol == 1e-3
    assert (report.tables["plants"].key.source, report.tables["plants"].ignored_columns) == (
        "user",
        ["fuel"],
    )
    assert sorted(report.unused_rules) == [
        "expected rows_added in * (new year)",
        "ignore typo in p*",
        "settings for tables nothing",
    ]


def test_rules_file_accepts_bom_and_crlf(compare, tmp_path):
    text = '[[expected]]\r\ntable = "*"\r\nchange = "rows_removed"\r\nreason = "déjà vu"\r\n'
    (path := tmp_path / "rules.toml").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert (
        "Expected: 3 rows removed (déjà vu)" in compare(LEFT.head(1), rules=path)["plants"].findings
    )


RULE_PREFIX = '[[expected]]\ntable = "t"\nreason = "r"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tables.t]\nignor = []", "tables.t.ignor: no such setting"),
        ("[tables.t]\ntolerance = { mw = { rtol = -1 } }", "rtol: Input should be greater"),
        ("[tables.t]\ntolerance = { mw = { atol = nan } }", "atol: Input should be a finite"),
        ("[table.t]", "table: no such setting"),
        ("[tables", "line 1|end of document"),
        ("a = " + "[" * 5000, "rules.toml"),
        ("#" * (MAX_RULES_FILE_BYTES + 1), "exceeds the limit"),
        (RULE_PREFIX + 'change = "rows_deleted"', "change: Input should be 'rows_added'"),
        (
            RULE_PREFIX + 'change = "column_added"\nwhere = "true"',
            "where doesn't apply to column_added",
        ),
        (RULE_PREFIX + 'change = "rows_added"\nwhere = "id >"', "Can't use where"),
        (RULE_PREFIX + 'change = "rows_added"\nwhere = "id > 1 junk"', "Can't use where"),
        (
            RULE_PREFIX + 'change = "rows_added"\nwhere = "id = MAX (id)"',
            "not allowed in a condition",
        ),
        (
            RULE_PREFIX + 'change = "rows_added"\nwhere = "true) FROM other AS t WHERE (true"',
            "Can't use where",
        ),
        (
            RULE_PREFIX + 'change = "rows_added"\nwhere = "id IN (SELECT 1)"',
            "not allowed in a condition",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_rules_file_error_names_invalid_setting(compare, tmp_path, text, message):
    (path := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        compare(LEFT, rules=path)


def test_missing_rules_file_is_named_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError) as error:
        Rules.read("absent.toml")
    assert str(tmp_path / "absent.toml") in str(error.value)
