"""Invalid input loses neither a finished report nor an input file."""

import json
from pathlib import Path

import pytest
from support.pudl_deploys import JSON, read_files
from support.tables import run_command, write_dataset

from pudl_diff import SettingsError, compare_datasets, open_report
from pudl_diff.comparison.assemble import assemble_report
from pudl_diff.comparison.plan import plan_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.writer import ReportDirectory

ARGUMENTS = ("-l", "left", "-r", "right", "-o", "out")


@pytest.fixture(autouse=True)
def report_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side, values in (("left", [1, 2]), ("right", [1, 3])):
        write_dataset(tmp_path / side, {"t": {"id": [1, 2], "v": values}}, {"t": ["id"]})
    assert run_command(*ARGUMENTS).exit_code == 1
    return read_files("out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-l", "typo"], "typo doesn't exist"),
        (["-r", "typo", "--html"], "typo doesn't exist"),
        (["typo"], "No table matches 'typo'"),
        (["t", "--right-table", "typo"], "has no table 'typo'"),
        (["--datapackage", "typo.json"], "typo.json"),
    ],
)
def test_command_preserves_report_on_mistyped_input(report_files, arguments, message):
    result = run_command(*ARGUMENTS, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert read_files("out") == report_files


def test_command_prints_json_error_report_and_preserves_report(report_files):
    result = run_command(*ARGUMENTS, "typo", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (2, "error")
    assert read_files("out") == report_files


def test_command_replaces_earlier_error_report():
    for name in ("first", "second"):
        run_command(*ARGUMENTS, name, "-o", "errors")
        assert name in open_report("errors").report.error


def test_compare_datasets_returns_error_and_preserves_report(report_files):
    with compare_datasets("typo", "right", output="out") as result:
        assert result.verdict == "error"
        assert "typo doesn't exist" in str(result.headline)
    assert read_files("out") == report_files


def test_plan_comparison_replaces_asset_report_with_error():
    datasets = [open_dataset(Root.at(name)) for name in ("typo", "right")]
    directory = ReportDirectory(Root.at("out"), producer="asset")
    plan, _ = plan_comparison(*datasets, directory, ComparisonRequest())
    assemble_report(plan, [])
    assert open_report("out").verdict == "error"


@pytest.mark.parametrize(
    "arguments",
    [
        ["-l", "out/t_left_only.parquet", "-r", "out/t_right_only.parquet"],
        ["-l", "links/t.parquet", "-r", "right/t.parquet"],
        ["-l", "links"],
        ["-l", "typo", "-r", "links"],
    ],
)
def test_command_rejects_input_in_previous_report(report_files, arguments):
    Path("links").mkdir()
    Path("links/t.parquet").symlink_to("../out/t_left_only.parquet")
    result = run_command(*ARGUMENTS, *arguments)
    assert result.exit_code == 2
    assert "would overwrite or delete the input" in result.stderr
    assert read_files("out") == report_files


def test_run_rejects_rules_file_in_previous_report():
    rules = Path("out/pudl_diff_report.md")
    rules.write_text("[tables.t]")
    assert "would overwrite" in run_command(*ARGUMENTS, "--rules", rules).stderr
    with pytest.raises(SettingsError, match="would overwrite"):
        compare_datasets("left", "right", output="out", rules=rules)
    assert rules.read_text() == "[tables.t]"


def test_from_report_rejects_output_that_contains_source_files(report_files):
    Path("links").mkdir()
    for path in Path("out").iterdir():
        Path("links", path.name).symlink_to(path.resolve())
    result = run_command("--from-report", "links", "-o", "out")
    assert "would overwrite or delete the input" in result.stderr
    assert read_files("out") == report_files
    assert JSON in report_files
