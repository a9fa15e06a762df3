"""The `pudl_diff` command."""

import json
import subprocess
import sys

import pytest
from support.tables import run_command, write_dataset, write_table

LEFT = {"id": [1, 2, 3], "mw": [1.0, 2.0, 3.0]}
RIGHT = {"id": [2, 3, 4], "mw": [2.0, 3.3, 4.0]}
KEYS = {"plants": ["id"]}


@pytest.fixture
def root_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left = write_dataset(tmp_path / "old", {"plants": LEFT, "same": LEFT}, KEYS)
    right = write_dataset(tmp_path / "parquet", {"plants": RIGHT, "same": LEFT, "new": LEFT}, KEYS)
    return "-l", left, "-r", right


def run_json_report(*arguments):
    return json.loads(run_command(*arguments, "--format", "json").stdout)


def test_command_prints_summary_and_writes_to_current_directory(root_arguments, tmp_path):
    result = run_command(*root_arguments)
    assert result.exit_code == 1
    assert "CHANGED plants  key  cols +0/~0/-0  rows +1/~1/-1\n" in result.stdout
    assert "mw: 1 row (25.0%), 3.0 → 3.3" in result.stdout
    assert result.stdout.endswith("New: new\nFail: 1 of 2 tables changed, 1 table new.\n")
    assert "same" not in result.stdout.split("\n", 2)[2]
    assert run_command("--from-report", ".").stdout == result.stdout
    markdown = run_command("--from-report", "pudl_diff_report.json", "--format", "markdown")
    assert (markdown.exit_code, markdown.stdout) == (
        1,
        (tmp_path / "pudl_diff_report.md").read_text("utf-8-sig"),
    )


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_text"),
    [
        (["same"], 0, "Parity: no difference in the 1 table compared."),
        (["s*", "n*"], 0, "Parity with notes"),
        (["same", "--verbose"], 0, "IDENTICAL same"),
        (["same", "--max-compare-rows", 2], 1, "UNVERIFIED same"),
        (["same", "--max-compare-rows", 0], 0, "Parity"),
        (["plants", "--right-table", "new"], 0, "Parity"),
        (["plants", "--rtol", 0.2], 1, "+1/~0/-1"),
        (["plants", "--atol", 0.5], 1, "+1/~0/-1"),
        (["plants", "--ignore-column", "mw"], 1, "+1/~0/-1"),
        (["plants", "--key", "id,mw"], 1, "+2/~0/-2"),
        (["plants", "--partition-by", "id"], 1, "1 row added in id 4"),
        (["plants", "--check-keys"], 1, "1 checked, 0 with duplicates or nulls"),
        (["plants", "--key", "idd"], 2, "Did you mean 'id'?"),
        (["plnts"], 2, "Did you mean 'plants'?"),
        (["new"], 2, "on both sides"),
        (["plants", "--color"], 1, "\x1b["),
    ],
)
def test_command_applies_options(root_arguments, arguments, exit_code, expected_text):
    result = run_command(*root_arguments, *arguments)
    assert result.exit_code == exit_code
    assert expected_text in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rtol", "-1"], "rtol"),
        (["--atol", "nan"], "atol"),
        (["--memory-limit", "lots"], "not a size"),
        (["--memory-limit", "5MB"], "the minimum is 500.0 MB"),
        (["--rules", "missing.toml"], "missing.toml"),
        (["--datapackage", "missing.json"], "no descriptor"),
        (["--right-table", "new"], "exactly one table"),
        (["-o", "parquet/../old"], "one of the compared roots"),
        (["-l", "ftp://host/data"], "ftp://"),
        (["--from-report", "."], "--left has no effect"),
    ],
)
def test_command_rejects_invalid_options_before_writing(
    root_arguments, tmp_path, arguments, message
):
    result = run_command(*root_arguments, *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert not list(tmp_path.rglob("pudl_diff*"))


def test_command_reads_right_root_and_rules_from_environment(root_arguments, tmp_path, monkeypatch):
    assert "PUDL_OUTPUT" in run_command(*root_arguments[:2]).stderr
    (tmp_path / "rules.toml").write_text('[tables.plants]\nignore = ["id", "mw"]')
    monkeypatch.setenv("PUDL_OUTPUT", str(tmp_path))
    monkeypatch.setenv("PUDL_DIFF_RULES", "rules.toml")
    assert run_json_report(*root_arguments[:2])["verdict"] == "parity_with_notes"


def test_command_compares_files_with_datapackage_key(root_arguments):
    for files in (
        ["-l", "old/plants.parquet", "-r", "b.parquet"],
        ["old/plants.parquet", "b.parquet"],
    ):
        write_table(root_arguments[1].parent / "b.parquet", RIGHT)
        assert run_json_report(*files, "--datapackage", "old")["summary"]["rows_changed"] == 1


def test_command_writes_error_report_for_failed_run(root_arguments, tmp_path):
    result = run_command(*root_arguments, "-l", "nowhere")
    saved = json.loads((tmp_path / "pudl_diff_report.json").read_text())
    assert (result.exit_code, saved["success"], saved["is_identical"]) == (2, False, False)
    assert saved["error"].endswith("nowhere doesn't exist")


def test_from_report_copies_and_renders_report(root_arguments, tmp_path):
    run_command(*root_arguments, "-o", "first")
    result = run_command("--from-report", "first", "-o", "second", "--html")
    names = [
        {path.relative_to(tmp_path / d) for path in (tmp_path / d).rglob("*")}
        for d in ("first", "second")
    ]
    assert result.stderr.endswith("second/pudl_diff_report.html\n")
    assert names[0] < names[1]
    run_command(*root_arguments, "-o", "second")
    assert not (tmp_path / "second/pudl_diff_report.html").exists()


def test_terminal_output_is_escaped_and_within_80_columns(tmp_path):
    name, value = "[bold]t\x1b[2J" + "x" * 50, "[/red]\x1b]0;x\x07\u202e\n"
    for side, cell in (("a", "plain"), ("b", value)):
        write_dataset(tmp_path / side, {name: {"id": [1], "\r[red]": [cell]}}, {name: ["id"]})
    text = run_command("-l", tmp_path / "a", "-r", tmp_path / "b", "-o", tmp_path / "out").stdout
    assert r'\r[red]: 1 row (100%), "plain" → "[/red]\x1b]0;x\x07\u202e\n"' in text
    assert all(line.isprintable() and len(line) <= 80 for line in text.split("\n")[2:])


@pytest.mark.parametrize(
    ("arguments", "unexpected_modules"),
    [
        (["--help"], "polars pyarrow pydantic rich"),
        (["same"], "polars"),
        ([], "dagster altair scipy pandas fsspec s3fs gcsfs aiohttp"),
    ],
)
def test_command_imports_libraries_lazily(root_arguments, arguments, unexpected_modules):
    command = [sys.executable, "-X", "importtime", "-m", "pudl_diff", *root_arguments, *arguments]
    imported = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "click" in imported
    assert not imported & set(unexpected_modules.split())


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_command_escapes_unencodable_characters(root_arguments, monkeypatch, output_format):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-m", "pudl_diff", *root_arguments, "--format", output_format]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert r"\u2192" in result.stdout
