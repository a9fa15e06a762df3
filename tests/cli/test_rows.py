"""`pudl_diff TABLE --from-report DIR`: the differing rows of a saved report."""

import json
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from support.tables import run_command, write_dataset

import pudl_diff

RELEASED_REPORTS = Path(__file__).parents[1] / "released_reports"
LEFT = {
    "id": [1, 2, 3, 5],
    "day": [date(2020, 1, day) for day in (1, 2, 3, 5)],
    "mw": [1.0, 2.0, 3.0, 5.0],
    "fuel": ["coal", "gas", None, "oil"],
}
RIGHT = {
    "id": [2, 3, 4, 5],
    "day": [date(2020, 1, day) for day in (2, 3, 4, 5)],
    "mw": [2.5, 3.0, float("nan"), 5.0],
    "fuel": ["gas", "null", "wind", "oil"],
}


@pytest.fixture
def create_report(tmp_path):
    def create(left=LEFT, right=RIGHT, *arguments, key=("id",)):
        same = {"same": {"id": [1]}}
        keys = {"plants": list(key)}
        run_command(
            *("-l", write_dataset(tmp_path / "left", {"plants": left} | same, keys)),
            *("-r", write_dataset(tmp_path / "right", {"plants": right, "new": LEFT} | same, keys)),
            *("-o", tmp_path / "report", *arguments),
        )
        return tmp_path / "report"

    return create


def list_rows(report, *arguments, table="plants"):
    return run_command(table, "--from-report", report, *arguments)


def test_rows_are_printed_old_beside_new(create_report):
    result = list_rows(create_report())
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "plants",
        "  changed  id=2",
        "      mw: 2.0 → 2.5",
        "  changed  id=3",
        '      fuel: null → "null"',
        '  removed  id=1, day=2020-01-01, mw=1.0, fuel="coal"',
        '  added  id=4, day=2020-01-04, mw=NaN, fuel="wind"',
    ]
    assert result.stderr == "plants: 4 differing rows\n"


@pytest.mark.parametrize(
    ("where", "expected_ids"),
    [("mw = 2.0", [2]), ("mw = 2.5", [2]), ("day >= '2020-01-03'", [3, 4]), ("id = 5", [])],
)
def test_where_selects_rows_by_either_side(create_report, where, expected_ids):
    report = create_report()
    result = list_rows(report, "--where", where, "--format", "json")
    assert [row["right"]["id"] for row in json.loads(result.stdout)] == expected_ids
    assert f"{len(expected_ids)} of 4 differing rows" in result.stderr
    assert pudl_diff.open_report(report)["plants"].side_by_side(where=where).height == len(
        expected_ids
    )


def test_json_and_markdown_rows_have_both_sides(create_report):
    report = create_report()
    assert json.loads(list_rows(report, "--where", "id = 2", "--format", "json").stdout) == [
        {
            "table": "plants",
            "change": "changed",
            "is_inferred": False,
            "changed_columns": ["mw"],
            "left": {"id": 2, "day": "2020-01-02", "mw": 2.0, "fuel": "gas"},
            "right": {"id": 2, "day": "2020-01-02", "mw": 2.5, "fuel": "gas"},
        }
    ]
    markdown = list_rows(report, "--format", "markdown").stdout
    assert "| id | day | mw | fuel |\n| --- | --- | --- | --- |\n" in markdown
    assert '| 2.0 → **2.5** | "gas" |' in markdown.replace("\u2060", "")
    assert 'id=2, day=2020-01-02, fuel="gas"\n' in list_rows(report, "--verbose").stdout


def test_inferred_pair_is_labelled(create_report):
    ids = range(50)
    left = pl.DataFrame({"id": ids, "name": [f"n{i}" for i in ids], "mw": [1.5 * i for i in ids]})
    left = left.with_columns(code=pl.col("id") * 7)
    right = left.with_columns(pl.col("mw").replace(4.5, 9.25))
    report = create_report(left, right, key=())
    assert list_rows(report).stdout.splitlines()[1:] == [
        '  changed (inferred pair)  id=3, name="n3", code=21',
        "      mw: 4.5 → 9.25",
    ]
    pairs = pudl_diff.open_report(report)["plants"].inferred_pairs()
    assert pairs.select("mw (left)", "mw (right)").rows() == [(4.5, 9.25)]


@pytest.mark.parametrize("output_format", ["text", "markdown", "json"])
def test_rows_escape_control_characters_and_markup(create_report, output_format):
    text = "\x1b[2J\x9b\u202e\n| <b> |"
    left, right = ({"id": [1], text: [value], "*": [[1]]} for value in ("a", text))
    output = list_rows(create_report(left, right), "--format", output_format).stdout
    assert output.replace("\u2060", "").replace("\n", "").isprintable()
    assert len(output.splitlines()) == {"text": 3, "markdown": 6, "json": 3}[output_format]
    assert ("<b>" in output) == (output_format != "markdown")


def test_capped_row_files_are_reported(create_report):
    result = list_rows(create_report(LEFT, RIGHT, "--max-output-rows", 1))
    assert "the row files are capped, and lack some of the 4 rows" in result.stderr


def test_rows_need_row_files_but_no_details(create_report):
    report = create_report()
    expected_output = list_rows(report).stdout
    shutil.rmtree(report / "pudl_diff_details")
    result = list_rows(report)
    assert result.stdout == expected_output
    assert "missing" in result.stderr
    (report / "plants_left_only.parquet").unlink()
    result = list_rows(report)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "has no plants_left_only.parquet" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plnts"], "Did you mean 'plants'?"),
        (["new"], "Only one side has the table 'new'"),
        (["--where", "id = 1"], "--where needs a table"),
        (["plants", "--where", "id ="], "Can't use where"),
        (["plants", "--where", "idd = 1", "--format", "json"], "idd"),
        (["plants", "--column", "mw"], "--column has no effect"),
    ],
)
def test_invalid_row_selection_is_rejected(create_report, arguments, message):
    result = run_command("--from-report", create_report(), *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_identical_table_has_no_rows(create_report):
    result = list_rows(create_report(), "--format", "json", table="s*")
    assert (result.stdout, result.stderr) == ("[]\n", "same: 0 differing rows\n")


@pytest.mark.parametrize("directory", sorted(RELEASED_REPORTS.glob("1.*")), ids=lambda d: d.name)
def test_released_report_rows_match_counts(directory):
    counts = pudl_diff.open_report(directory)["plants"].report.rows
    result = list_rows(directory, "--format", "json")
    changes = [row["change"] for row in json.loads(result.stdout)]
    assert changes
    assert tuple(map(changes.count, ("added", "changed", "removed"))) == counts[:3]


def test_closed_pipe_is_not_an_error(create_report):
    report = create_report({"id": range(20_000)}, {"id": [0]})
    command = [sys.executable, "-m", "pudl_diff", "plants", "--from-report", report]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"plants\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
