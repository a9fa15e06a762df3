"""Every view states the rows, columns and tables that were not compared."""

import polars as pl
import pytest
from support.tables import run_command, write_dataset

from pudl_diff import assert_same, compare_datasets, compare_tables

FRAME = pl.DataFrame({"id": [1, 2, 3], "fuel": ["gas", "gas", "oil"], "mw": [1.0, 2.0, 3.0]})


def write_sides(tmp_path, left, right):
    return [
        write_dataset(tmp_path / name, tables, {table: ["id"] for table in tables})
        for name, tables in (("old", left), ("new", right))
    ]


def read_views(diff):
    names = "pudl_diff_summary.txt", "pudl_diff_report.md", "pudl_diff_report.html"
    return [" ".join(diff.saved.root.read(name).decode().split()) for name in names]


def test_condition_that_selects_no_row_is_unverified():
    right = FRAME.with_columns(mw=0.0)
    with compare_tables(FRAME, right, key="id", where="fuel = 'Gas'") as diff:
        assert (diff.is_identical, diff.report.status) == (False, "unverified")
        assert "No row meets the condition, so no row was compared" in diff.findings
    with pytest.raises(AssertionError, match="No row of any table meets fuel = 'Gas'"):
        assert_same(FRAME, right, key="id", where="fuel = 'Gas'")


def test_condition_may_select_no_row_in_one_of_several_tables(tmp_path):
    tables = {"a": FRAME, "b": FRAME.head(2), "c": FRAME.drop("fuel")}
    with compare_datasets(*write_sides(tmp_path, tables, tables), where="fuel = 'oil'") as diff:
        assert diff.verdict == "parity"
        for view in (str(diff), diff.to_markdown()):
            assert "All rows were compared" in view
            assert "No row meets the condition" in view


def test_rule_condition_that_selects_no_row_is_unverified(tmp_path):
    sides = write_sides(tmp_path, *[{"a": FRAME, "b": FRAME}] * 2)
    with compare_datasets(*sides, rules={"tables": {"a": {"where": "id > 9"}}}) as diff:
        assert [table.report.status for table in diff.values()] == ["unverified", "identical"]
        assert diff.report.exit_code == 1


def test_saved_rows_of_a_glob_skip_tables_without_the_column(tmp_path):
    left = {"a": FRAME, "b": FRAME.drop("fuel")}
    right = {name: frame.with_columns(mw=0.0) for name, frame in left.items()}
    compare_datasets(*write_sides(tmp_path, left, right), output=tmp_path / "out")
    arguments = "--from-report", tmp_path / "out", "--where"
    result = run_command("*", *arguments, "fuel = 'oil'")
    assert result.exit_code == 1
    assert "a: 1 of 3 differing rows" in result.stderr
    assert "Skipped 1 table without the columns of the condition: b" in result.stderr
    assert run_command("b", *arguments, "fuel = 'oil'").exit_code == 2
    assert run_command("*", *arguments, "feul = 'oil'").exit_code == 2


def test_every_view_names_omitted_columns(tmp_path):
    left = FRAME.with_columns(cost=10.0)
    right = left.with_columns(pl.col("mw") * (1 + 1e-7), cost=10.4, fuel=pl.lit("coal"))
    rules = {"tables": {"t": {"tolerance": {"cost": {"atol": 0.5}}}}}
    sides = write_sides(tmp_path, {"t": left}, {"t": right})
    with compare_datasets(*sides, ignore_columns="f*", rules=rules, html=True) as diff:
        assert diff.verdict == "parity"
        assert diff["t"].findings == [
            "Ignored: fuel",
            "Tolerance set for: cost (rtol 1e-05, atol 0.5)",
            "Differences within tolerance: cost, mw",
        ]
        for view in read_views(diff):
            assert "fuel in t" in view
            assert "cost (rtol 1e-05, atol 0.5) in t" in view
            assert "cost in t, mw in t" in view
        assert "No differences in the compared values" in view


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_columns_within_tolerance_do_not_depend_on_key_or_order(key, is_reversed):
    left = FRAME.with_columns(exact=pl.col("mw"))
    right = left.with_columns(pl.col("mw") * (1 + 1e-7))
    with compare_tables(left, right.reverse() if is_reversed else right, key=key) as diff:
        assert (diff.is_identical, diff.report.tolerated_columns) == (True, ["mw"])


def test_ignored_glob_excludes_the_key_and_selected_columns():
    with compare_tables(
        FRAME, FRAME.with_columns(mw=0.0), key="id", ignore_columns="*", columns="mw"
    ) as diff:
        assert (diff.report.ignored_columns, diff.report.rows.changed) == (["fuel"], 3)


@pytest.mark.parametrize("key", ["id", None])
def test_float_identifier_is_compared_exactly(key):
    left, right = (FRAME.with_columns(plant_id_eia=value) for value in (1234567.0, 1234578.0))
    with compare_tables(left, right, key=key) as diff:
        assert diff.report.rows.unchanged == 0
    rules = {"tables": {"*": {"tolerance": {"plant_id_eia": {"rtol": 1e-5}}}}}
    assert_same(left, right, key=key, rules=rules)


@pytest.mark.parametrize("damaged_bytes", [slice(-8, None), slice(4, 40)], ids=["footer", "page"])
def test_unreadable_new_table_is_an_error(tmp_path, damaged_bytes):
    left, right = write_sides(tmp_path, {"a": FRAME}, {"a": FRAME, "b": FRAME})
    content = bytearray((right / "b.parquet").read_bytes())
    content[damaged_bytes] = b"\xff" * len(content[damaged_bytes])
    (right / "b.parquet").write_bytes(content)
    with compare_datasets(left, right, html=True) as diff:
        assert diff.headline == "Error: 1 of 2 tables could not be compared."
        assert diff["b"].report.error.startswith("The new table can't be read: ")


def test_excluded_tables_are_counted_and_not_compared(tmp_path):
    left, right = write_sides(
        tmp_path, {"a": FRAME, "b1": FRAME, "b2": FRAME}, {"a": FRAME, "b1": FRAME.head(1)}
    )
    arguments = "-l", left, "-r", right, "-o", tmp_path / "out", "--exclude", "b*", "--exclude", "c"
    result = run_command(*arguments)
    assert result.exit_code == 0
    assert "Limited to 1 of 3 tables (2 not selected)" in " ".join(result.stdout.split())
    assert "Matched nothing: exclude c" in result.stdout
