"""The `pudl_diff_history` command."""

import json
import shutil
from functools import partial

import pytest
from support import tables
from support.history_series import compare_builds, get_tag, write_dataset, write_series

from pudl_diff.cli.history import main

HOSTILE = "<b>|\x1b[31m"
VERSIONS = [
    {"id": ["a", "null", None], HOSTILE: ["x", "y", "z"]},
    {"id": ["a", "null", None], HOSTILE: ["x", "y2", "z"]},
    {"id": ["a", "null", None], HOSTILE: ["x", "y2", "z"]},
    {"id": ["null", None], HOSTILE: [HOSTILE, "z2"]},
]
run_command = partial(tables.run_command, command=main)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("builds"), VERSIONS)[0].parent


def test_command_ranks_tables(builds):
    assert run_command(builds).output.splitlines() == [
        "3 builds: nightly-2026-01-02 to nightly-2026-01-04. 1 of 1 table changed.",
        "",
        "Table   Builds changed  Median rows  Last change",
        "plants  2 of 3          1            nightly-2026-01-04",
    ]


def test_command_prints_timeline_as_json(builds):
    data = json.loads(run_command(builds, "--table", "plants", "--format", "json").output)
    assert [(b["build"], b["row_count"], b["changed"], b["removed"]) for b in data["builds"]] == [
        (get_tag(1), 3, 1, 0),
        (get_tag(2), 3, 0, 0),
        (get_tag(3), 2, 2, 1),
    ]


@pytest.mark.parametrize(("value", "expected"), [("null", ["z2"]), ('"null"', ["y2", HOSTILE])])
def test_command_distinguishes_null_from_text(builds, value, expected):
    data = json.loads(run_command(builds, "--key", f"id={value}", "--format", "json").output)
    assert [change["new"][HOSTILE] for change in data["changes"]] == expected


@pytest.mark.parametrize("option", [["--table", "plants"], ["--key", 'id="null"']])
def test_command_escapes_names_and_values(builds, option):
    assert "<b>|\\x1b[31m" in run_command(builds, *option).output
    markdown = run_command(builds, *option, "--format", "markdown").output
    assert "&#60;b&#62;&#124;" in markdown
    assert "<b>" not in markdown
    assert "](https://github.com/catalyst-cooperative/pudl/commit/" in markdown


def test_command_states_unsearched_builds(builds, tmp_path):
    output = run_command(
        shutil.copytree(builds / get_tag(3), tmp_path / "last"), "--key", "id=a"
    ).output
    assert "1 change. Searched 2 of 3 builds." in output
    assert f"Not fully searched: {get_tag(1)}: the row files do not exist" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table", "plant"], "Did you mean 'plants'?"),
        (["--key", "id"], "COLUMN=VALUE"),
        (["--key", "id=1", "--key", "id=2"], "given twice"),
    ],
)
def test_command_rejects_invalid_options(builds, arguments, message):
    result = run_command(builds, *arguments)
    assert (result.exit_code, message in result.output) == (2, True)


def test_command_rejects_path_without_reports(tmp_path):
    result = run_command(tmp_path)
    assert (result.exit_code, "contains no report" in result.output) == (2, True)


def test_command_rejects_missing_path(tmp_path):
    result = run_command(tmp_path / "typo")
    assert (result.exit_code, "typo: no directory or" in result.output) == (
        2,
        True,
    )


@pytest.mark.parametrize("option", [["--table", "plants"], ["--key", "id=1"]])
def test_command_shows_date_of_untagged_build(tmp_path, option):
    left, right = (
        write_dataset(tmp_path / name, {"plants": {"id": [1], "name": [name]}}) for name in "ab"
    )
    saved = compare_builds(left, right)
    header, row = run_command(right, *option).output.splitlines()[2:]
    assert (header.split()[1], row.split()[1]) == ("Date", saved.report.created[:10])


def test_command_aligns_wide_characters(tmp_path):
    write_series(tmp_path, [{"id": [1], "name": [name]} for name in ("発電所", "x")])
    header, row = run_command(tmp_path, "--key", "id=1").output.splitlines()[2:]
    assert header.endswith("Old     New")
    assert row.endswith("発電所  x")
