"""Suggested rules: they cover exactly the differences of a report."""

import re
import shutil
import tomllib
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest
from support.tables import run_command, write_dataset

import pudl_diff
from pudl_diff.analysis import sampling
from pudl_diff.config.rules import ExpectedChange, Rules
from pudl_diff.insights.suggested_rules.file import format_expected_change

RELEASED_REPORTS = Path(__file__).parents[1] / "released_reports"
ROW_COUNT = 60
SPECIAL_CHARACTERS = "a'b\"c\\ ] = 1\n[[expected]] # \x1b\x7f; -- é"


def build_table():
    ids = range(ROW_COUNT)
    return pl.DataFrame(
        {
            "id": ids,
            "report_date": [date(2020 + index % 3, 1, 1) for index in ids],
            "mw": [1.5 * index + 1 for index in ids],
            "fuel": [f"fuel {index % 7}" for index in ids],
        }
    )


def replace_values(table, column, ids, value):
    return table.with_columns(
        pl.when(pl.col("id").is_in(ids)).then(value).otherwise(column).alias(column)
    )


def edit_rows(table):
    """Remove rows 3 and 6 (2020), add one in 2022, and change `mw` in 2021 and `fuel` in 2022."""
    table = pl.concat([table, table.tail(1).with_columns(pl.col("id") + 100, mw=-1.0)])
    table = replace_values(table, "mw", [4, 7], 0.25)
    table = replace_values(table, "fuel", [5], pl.lit("gas"))
    return table.filter(~pl.col("id").is_in([3, 6]))


class Comparison:
    def __init__(self, directory):
        self.directory = directory
        self.rules_path = directory / "suggested.toml"

    def run(self, left, right, *arguments, key=("id",)):
        keys = {name: list(key) for name in left | right}
        roots = []
        for side, tables in (("left", left), ("right", right)):
            shutil.rmtree(self.directory / side, ignore_errors=True)
            side_keys = {name: keys[name] for name in tables}
            roots += [f"--{side}", write_dataset(self.directory / side, tables, side_keys)]
        return run_command(*roots, "-o", self.directory / "report", *arguments)

    def suggest(self, left, right, *arguments, key=("id",)):
        """Return the suggested rules, after asserting that they accept this diff and no larger."""
        result = self.run(left, right, *arguments, "--suggest-rules", self.rules_path, key=key)
        assert result.exit_code == 1, result.output
        rules = Rules.read(self.rules_path)
        self.accept_anomalies()
        arguments = [*arguments, "--rules", self.rules_path]
        result = self.run(left, right, *arguments, key=key)
        assert result.exit_code == 0, result.output + self.rules_path.read_text()
        name = next(iter(right))
        # Deleting a right row adds no removed row if that row is itself an added one.
        longer_table = pl.concat([left[name].head(1), left[name]])
        result = self.run(left | {name: longer_table}, right, *arguments, key=key)
        assert result.exit_code == 1, result.output
        return rules

    def accept_anomalies(self):
        """Uncomment the suggested entries of anomalies."""
        text, start, entries = self.rules_path.read_text().partition("\n# [[expected]]\n")
        self.rules_path.write_text(text + re.sub(r"(?m)^# ", "", start + entries))


@pytest.fixture
def comparison(tmp_path):
    return Comparison(tmp_path)


def list_entries(rules):
    return [(rule.change, rule.columns, rule.where, rule.max_rows) for rule in rules.expected]


ADDED_IN_2022 = (
    '(EXTRACT(YEAR FROM report_date) = 2022) AND "id" <> 0 AND report_date IS NOT NULL '
    'AND "mw" <> 0 AND ABS("mw") < \'inf\'::DOUBLE AND TRIM("fuel") <> \'\''
)
REGULAR_FLOAT = "new <> 0 AND ABS(new) < 'inf'::DOUBLE"


def in_year(condition):
    return f"EXTRACT(YEAR FROM report_date) {condition}"


def test_suggested_rules_name_partitions_columns_and_counts(comparison):
    rules = comparison.suggest({"plants": build_table()}, {"plants": edit_rows(build_table())})
    assert list_entries(rules) == [
        ("rows_removed", None, in_year("= 2020"), 2),
        ("rows_added", None, ADDED_IN_2022, 1),
        ("values_changed", ["mw"], in_year("= 2021"), 2),
        ("values_changed", ["fuel"], in_year("= 2022"), 1),
    ]
    assert rules.expected[0].reason == "TODO: explain why 2 rows were removed"
    assert {rule.table for rule in rules.expected} == {"plants"}


@pytest.mark.parametrize("key", [["id"], []], ids=["key", "no key"])
@pytest.mark.parametrize(
    "transform",
    [
        edit_rows,
        lambda table: table.drop("fuel").with_columns(is_new=True),
        lambda table: edit_rows(table).cast({"id": pl.Int32, "report_date": pl.Datetime}),
        lambda table: edit_rows(table).cast({"report_date": pl.String}),
        lambda table: replace_values(table, "report_date", [4], date(1999, 1, 1)),
        lambda table: replace_values(table, "report_date", [4], None),
        lambda table: pl.concat([table, table.tail(2)]),
        lambda table: edit_rows(table).rename({"mw": "capacity_mw"}),
        lambda table: edit_rows(table).rename({"report_date": "date"}),
        lambda table: table.with_columns(kw=pl.col("mw") * 1000).drop("mw"),
    ],
    ids=[
        *("rows", "columns", "widened", "retyped", "moved", "null partition", "duplicates"),
        *("renamed", "renamed partition", "rescaled"),
    ],
)
def test_suggested_rules_accept_same_diff_only(comparison, transform, key):
    rules = comparison.suggest({"t": build_table()}, {"t": transform(build_table())}, key=key)
    assert rules.expected


@pytest.mark.parametrize(
    ("name", "values", "expected_where"),
    [
        ("state_code", ["TX", "CO", None], "state_code = 'TX'"),
        ("state_code", [None, "CO", "TX"], "state_code IS NULL"),
        ("select", [-1, 2, 3], '"select" = -1'),
        ("is_new", [True, False, None], "is_new = true"),
        ("long_text", ["x" * 500, "x" * 501, "y"], f"long_text = '{'x' * 500}'"),
        (
            SPECIAL_CHARACTERS,
            [SPECIAL_CHARACTERS, "b", "c"],
            "\"{}\" = '{}'".format(
                SPECIAL_CHARACTERS.replace('"', '""'), SPECIAL_CHARACTERS.replace("'", "''")
            ),
        ),
        ("float_value", [0.1, 0.2, 0.3], None),
        ("list_value", [[1], [2], [3]], None),
    ],
)
def test_suggested_condition_keeps_names_and_values_as_text(
    comparison, name, values, expected_where
):
    table = pl.DataFrame({"id": range(9), name: values * 3})
    right = pl.concat([table.head(3), table.slice(4)])
    rules = comparison.suggest({"t": table}, {"t": right}, "--partition-by", name)
    assert list_entries(rules) == [("rows_removed", None, expected_where, 1)]


@pytest.mark.parametrize("name", ["*", "^.*$"])
def test_suggested_condition_never_expands_column_pattern(comparison, name):
    table = pl.DataFrame({"id": range(9), name: [1, 2, 3] * 3})
    right = pl.concat([table.head(3), table.slice(4)])
    rules = comparison.suggest({"t": table}, {"t": right}, "--partition-by", name)
    # Only Polars 2 can refer to such a column in SQL.
    assert list_entries(rules) in (
        [("rows_removed", None, where, 1)] for where in (None, f'"{name}" = 1')
    )


@pytest.mark.parametrize("name", ["t*", "t[12]", "t?", "t\"' # ]\n[x"])
def test_suggested_rules_match_only_the_named_table(comparison, name):
    table, edited = build_table(), edit_rows(build_table())
    comparison.suggest({name: table, "t1": table}, {name: edited, "t1": table})
    result = comparison.run(
        {name: table, "t1": table}, {name: edited, "t1": edited}, "--rules", comparison.rules_path
    )
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("transform", "expected_entries"),
    [
        (
            lambda table: table.filter((pl.col("id") % 3 > 0) | (pl.col("id") == 0)),
            [("rows_removed", None, in_year("= 2020"), 19)],
        ),
        (
            lambda table: replace_values(table, "fuel", range(1, ROW_COUNT, 3), pl.lit("gas")),
            [("values_changed", ["fuel"], in_year("= 2021"), 20)],
        ),
        (
            lambda table: replace_values(
                table, "report_date", range(1, ROW_COUNT), date(1999, 1, 1)
            ),
            [("values_changed", ["report_date"], None, 59)],
        ),
    ],
)
def test_suggested_rules_use_profile_when_sample_is_partial(
    comparison, monkeypatch, transform, expected_entries
):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 10)
    right = {"t": transform(build_table())}
    rules = comparison.suggest({"t": build_table()}, right, "--max-output-rows", 1)
    assert list_entries(rules) == expected_entries


@pytest.mark.parametrize("sample_row_count", [10, 1000])
def test_suggested_rules_cover_zoned_times_at_year_end(comparison, monkeypatch, sample_row_count):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", sample_row_count)
    times = pl.Series([datetime(2021, 1, 1, 2, tzinfo=UTC)] * ROW_COUNT)
    table = build_table().with_columns(report_date=times.dt.convert_time_zone("America/Denver"))
    rules = comparison.suggest({"t": table}, {"t": table.head(5)})
    assert rules.expected[0].max_rows == ROW_COUNT - 5


def test_suggested_rules_keep_existing_rules_and_add_only_the_rest(comparison, tmp_path):
    existing_path = tmp_path / "existing.toml"
    existing_path.write_text("""
        [tables."t*"]
        ignore = ["unit"]
        tolerance = { mw = { rtol = 1e-9, atol = 0.0 } }
        [[expected]]
        table = "*"
        change = "rows_removed"
        where = "report_date >= '2022-01-01'"
        reason = "withdrawn"
        [[expected]]
        table = "t"
        change = "values_changed"
        columns = ["fuel"]
        reason = "recoded"
        [[expected]]
        table = "t"
        change = "rows_added"
        max_rows = 0
        reason = "over its limit"
    """)
    right = edit_rows(build_table()).filter(pl.col("id") != 8)
    rules = comparison.suggest({"t": build_table()}, {"t": right}, "--rules", existing_path)
    existing = Rules.read(existing_path)
    assert (rules.tables, rules.expected[:3]) == (existing.tables, existing.expected)
    assert list_entries(rules)[3:] == [
        ("rows_removed", None, in_year("= 2020"), 2),
        ("rows_added", None, ADDED_IN_2022, 1),
        ("values_changed", ["mw"], in_year("= 2021"), 2),
    ]


def test_suggested_rules_state_drops_and_renames(comparison):
    table, other = build_table(), pl.DataFrame({"id": [1], "name": ["x"]})
    utilities = pl.DataFrame({"id": range(50), "name": [f"utility {i}" for i in range(50)]})
    rules = comparison.suggest(
        {"t": table, "dropped": other.drop("name"), "old": utilities},
        {"t": table.rename({"mw": "capacity_mw"}), "new": utilities.head(49)},
    )
    assert rules.tables["new"].renamed_from == "old"
    assert rules.tables["t"].rename == {"mw": "capacity_mw"}
    assert [(rule.table, rule.change) for rule in rules.expected] == [
        ("dropped", "table_dropped"),
        ("new", "rows_removed"),
        ("t", "column_renamed"),
    ]


def set_column(**columns):
    return lambda table: table.with_columns(**columns)


MW, FUEL = pl.col("mw"), pl.col("fuel")
MW_WITH_NULLS = pl.when(pl.col("id") > 2).then(MW * 1000)
NEW_ROWS = build_table().head(5).with_columns(pl.col("id") + 500)
WORSE_CHANGES = {
    "factor, other column null": (
        set_column(mw=MW * 2),
        set_column(mw=MW * 2, fuel=pl.lit(None, pl.String)),
    ),
    "factor with nulls, other column null": (
        set_column(mw=MW_WITH_NULLS),
        set_column(mw=MW_WITH_NULLS, fuel=pl.lit(None, pl.String)),
    ),
    **{
        f"relabel, {text!r}": (
            set_column(fuel=FUEL + pl.col("id").cast(pl.String)),
            set_column(fuel=pl.lit(text)),
        )
        for text in ("", " ")
    },
    **{
        f"edits, {value}": (set_column(mw=MW**2 + 1), set_column(mw=float(value)))
        for value in ("nan", "inf", "-inf", "0")
    },
    "few zeros, all": (set_column(mw=(MW**2 + 1).replace(2, 0)), set_column(mw=0.0)),
    "zero, NaN": (
        set_column(mw=(MW**2 + 1).replace(7.25, 0)),
        set_column(mw=(MW**2 + 1).replace(7.25, float("nan"))),
    ),
    "new rows, null rows": (
        lambda t: pl.concat([t, NEW_ROWS]),
        lambda t: pl.concat([t, NEW_ROWS.select("id", "report_date")], how="diagonal"),
    ),
    "rename, lost": (lambda t: t.rename({"mw": "capacity_mw"}), lambda t: t.drop("mw")),
    "relabel, nulls": (
        set_column(fuel=FUEL.replace("fuel 1", "gas")),
        set_column(fuel=FUEL.replace("fuel 1", None)),
    ),
    "factor, nulls": (set_column(mw=MW * 1000), set_column(mw=pl.lit(None, pl.Float64))),
    "few nulls, all": (set_column(mw=MW_WITH_NULLS), set_column(mw=pl.lit(None, pl.Float64))),
    "edits, nulls": (set_column(mw=MW**2 + 1), set_column(mw=pl.lit(None, pl.Float64))),
    "factor, empty": (set_column(mw=MW * 1000), pl.DataFrame.clear),
    "factor, half": (set_column(mw=MW * 1000), lambda t: t.head(30).with_columns(MW * 1000)),
    "retype, other": (lambda t: t.cast({"id": pl.UInt64}), lambda t: t.cast({"id": pl.Int8})),
}


@pytest.mark.parametrize("key", [["id"], []], ids=["key", "no key"])
@pytest.mark.parametrize("name", WORSE_CHANGES)
def test_suggested_rules_reject_worse_change(comparison, monkeypatch, name, key):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 10)
    left, (reviewed, worse) = {"t": build_table()}, WORSE_CHANGES[name]
    comparison.suggest(left, {"t": reviewed(left["t"])}, key=key)
    right = {"t": worse(left["t"])}
    assert comparison.run(left, right, "--rules", comparison.rules_path, key=key).exit_code == 1


@pytest.mark.parametrize(
    ("columns", "expected_values"),
    [
        ({"fuel": FUEL.replace("fuel 1", "it's")}, ["old = 'fuel 1' AND new = 'it''s'"]),
        ({"mw": MW.replace(1, -1e-7)}, ["old = 1.0 AND new = -0.0000001"]),
        ({"mw": MW.replace(1, float("nan"))}, ["ABS(new) >= 'inf'::DOUBLE"]),
        ({"mw": MW.replace(1, None)}, ["old = 1.0 AND new IS NULL"]),
        ({"mw": MW * 1000}, ["new = old * 1000"]),
        ({"mw": MW - 0.5}, ["new = old + -0.5"]),
        (
            {"mw": (MW / 3).round(7)},
            ["ABS(new - (old * 0.3333333333333333)) <= 0.0000003 * ABS(old)"],
        ),
        ({"mw": MW.replace(1, 7) * 1000}, [REGULAR_FLOAT]),
    ],
)
@pytest.mark.parametrize("sample_row_count", [10, 1000])
def test_suggested_rules_state_values(
    comparison, monkeypatch, columns, expected_values, sample_row_count
):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", sample_row_count)
    rules = comparison.suggest({"t": build_table()}, {"t": build_table().with_columns(**columns)})
    assert [rule.values for rule in rules.expected] == expected_values


@pytest.mark.parametrize(
    ("max_output_rows", "expected_conditions"),
    [
        (0, [None, "new IS NOT NULL"]),
        (20, [None, "new IS NOT NULL"]),
        (1000, ['"id" <> 0 AND "mw" <> 0 AND ABS("mw") < \'inf\'::DOUBLE', "new = old * 1000"]),
    ],
)
def test_suggested_condition_is_verified_in_all_rows(
    comparison, monkeypatch, max_output_rows, expected_conditions
):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 10)
    table = build_table().select("id", "mw")
    left, right = table.head(30), table.with_columns(MW * 1000)
    rules = comparison.suggest({"t": left}, {"t": right}, "--max-output-rows", max_output_rows)
    assert [rule.values or rule.where for rule in rules.expected] == expected_conditions


def test_suggested_rules_reject_loss_of_renamed_table(comparison):
    table = build_table()
    left = {"t": table.select("id"), "old": table}
    comparison.suggest(left, {"t": left["t"], "new": table})
    for right in ({}, {"new": table.clear()}):
        result = comparison.run(left, {"t": left["t"], **right}, "--rules", comparison.rules_path)
        assert result.exit_code == 1


def test_suggested_rules_list_results_that_no_rule_covers(comparison):
    left, right = {"a\nb": build_table()}, {"a\nb": edit_rows(build_table())}
    comparison.run(left, right, "--max-compare-rows", 5, "--suggest-rules", comparison.rules_path)
    text = comparison.rules_path.read_text()
    assert "# - a\\nb: the rows were not compared" in text
    assert tomllib.loads(text) == {}


@pytest.mark.parametrize("name", ["existing.toml", "link.toml", "existing.toml/rules.toml", "."])
def test_suggest_rules_rejects_path_before_comparing(comparison, tmp_path, name):
    (tmp_path / "existing.toml").write_text("mine")
    (tmp_path / "link.toml").symlink_to(tmp_path / "absent")
    tables = {"t": build_table()}
    result = comparison.run(tables, tables, "--suggest-rules", tmp_path / name)
    assert result.exit_code == 2
    assert "already exists" in result.stderr or "not a writable directory" in result.stderr
    assert (tmp_path / "existing.toml").read_text() == "mine"
    assert not (tmp_path / "report").exists()
    assert not (tmp_path / "absent").exists()


def test_suggest_rules_writes_nothing_for_failed_run(comparison):
    tables = {"t": build_table()}
    result = comparison.run(tables, tables, "typo", "--suggest-rules", comparison.rules_path)
    assert result.exit_code == 2
    assert not comparison.rules_path.exists()


def test_saved_report_and_api_suggest_same_rules(comparison, tmp_path):
    comparison.suggest({"t": build_table()}, {"t": edit_rows(build_table())})
    comparison.run({"t": build_table()}, {"t": edit_rows(build_table())})
    expected_text = comparison.rules_path.read_text()
    run_command("--from-report", tmp_path / "report", "--suggest-rules", tmp_path / "a/rules.toml")
    assert (tmp_path / "a/rules.toml").read_text() == expected_text
    assert pudl_diff.open_report(tmp_path / "report").suggest_rules() == expected_text
    pudl_diff.compare_datasets(tmp_path / "left", tmp_path / "right", suggest_rules=tmp_path / "b")
    assert (tmp_path / "b").read_text() == expected_text
    with pytest.raises(pudl_diff.SettingsError, match="already exists"):
        pudl_diff.compare_tables(build_table(), build_table(), suggest_rules=tmp_path / "b")


@pytest.mark.parametrize("directory", sorted(RELEASED_REPORTS.glob("1.*")), ids=lambda d: d.name)
def test_suggested_rules_count_rows_of_released_reports(directory):
    diff = pudl_diff.open_report(directory)
    rules = Rules.from_values(**tomllib.loads(diff.suggest_rules()))
    limits = {rule.table: rule.max_rows for rule in rules.expected if rule.change == "rows_removed"}
    removed_counts = {n: t.rows.removed for n, t in diff.report.tables.items() if t.rows}
    assert limits == {name: count for name, count in removed_counts.items() if count}
    assert limits


@pytest.mark.parametrize("clause", ['"a"', ' """ ', '\\"', '"\\', SPECIAL_CHARACTERS])
def test_long_condition_has_one_line_for_each_clause(clause):
    where = " AND ".join([clause] * 30)
    text = format_expected_change(
        ExpectedChange(table="t", change="rows_added", reason="r", where=where)
    )
    assert tomllib.loads(text)["expected"][0]["where"] == where
    assert text.count("\n    AND ") == 29
