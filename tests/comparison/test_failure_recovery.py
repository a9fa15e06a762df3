"""Interrupted runs, full disks and shared directories: a correct result or a clear error."""

import json
import os
import resource
import signal
import subprocess
import sys

import polars as pl
import pytest
from support.tables import run_command, write_dataset, write_table

from pudl_diff import ReportError, compare_datasets, open_report
from pudl_diff.comparison.assemble import assemble_report
from pudl_diff.comparison.compare import build_failed_table_report, compare_table
from pudl_diff.comparison.plan import plan_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.dataset_report.dataset import SCHEMA_VERSION
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.writer import ReportDirectory

LEFT = pl.select(id=pl.int_range(20_000)).with_columns(v=pl.col("id").sqrt())
RIGHT = LEFT.with_columns(pl.col("v") + 1)
# The real command, whose progress callback blocks table `big` once table `small` is written.
PAUSED_COMMAND = """
import sys, threading, time
from pathlib import Path
from pudl_diff.cli import diff_actions
from pudl_diff.cli.diff import main
from pudl_diff.comparison.local import run_comparison

first_call = threading.Lock()

def pause(table_name, fraction):
    if table_name == "big" and first_call.acquire(blocking=False):
        while not Path("out/pudl_diff_details/small.profile.json").exists():
            time.sleep(0.01)
        print("paused", flush=True)
        sys.stdin.readline()

diff_actions.run_comparison = lambda *arguments, **options: run_comparison(
    *arguments, **options | {"on_progress": pause}
)
main()
"""
ARGUMENTS = ("-l", "old", "-r", "new", "-o", "out")


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    for name, table in (("old", LEFT), ("new", RIGHT)):
        write_dataset(
            tmp_path / name,
            {"big": table, "small": table.head(2)},
            {"big": ["id"], "small": ["id"]},
        )


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def start_paused_command():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen(
        [sys.executable, "-c", PAUSED_COMMAND, *ARGUMENTS], text=True, **pipes
    )
    assert process.stdout.readline() == "paused\n"
    return process


def create_plan():
    left, right = (open_dataset(Root.at(name)) for name in ("old", "new"))
    return plan_comparison(left, right, ReportDirectory(Root.at("out")), ComparisonRequest())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_leaves_incomplete_report_that_next_run_deletes(tmp_path, signal_number):
    run_command(*ARGUMENTS)
    user_files = {"notes.txt", "other_left_only.parquet", "pudl_diff_details/mine.json"}
    for name in user_files:
        (tmp_path / "out" / name).write_text("mine")
    with start_paused_command() as process:
        process.send_signal(signal_number)
        _, errors = process.communicate("\n", timeout=60)

    assert "small_left_only.parquet" in list_files(tmp_path / "out")
    with pytest.raises(ReportError, match="no finished report"):
        open_report("out")
    if signal_number != signal.SIGKILL:
        assert (process.returncode, errors) == (
            128 + signal_number,
            f"Stopped by {signal_number.name}\n",
        )
        assert not list((tmp_path / "scratch").iterdir())
    assert run_command("-l", "old", "-r", "old", "-o", "out").exit_code == 0
    report_files = {"pudl_diff_report.json", "pudl_diff_report.md", "pudl_diff_details/files.json"}
    report_files |= {"pudl_diff_release_notes.md"}
    report_files |= {"pudl_diff_summary.txt", "pudl_diff_details/history.jsonl.zst"}
    archived_files = {name for name in list_files(tmp_path / "out") if "history_archive/" in name}
    assert len(archived_files) == 1  # the series of the first run
    assert list_files(tmp_path / "out") == user_files | report_files | archived_files


def test_command_rejects_locked_output_directory():
    with start_paused_command() as process:
        second = run_command(*ARGUMENTS)
        process.communicate("\n", timeout=60)
    assert (second.exit_code, process.returncode) == (2, 1)
    assert "Another run is writing" in second.stderr
    assert open_report("out")["big"].changed().height == LEFT.height


def test_multiprocess_run_detects_takeover_of_output_directory():
    plan, tasks = create_plan()
    run_command("-l", "old", "-r", "old", "-o", "out")
    results = [compare_table(task) for task in tasks]
    assert all("taken over" in result.error for result in results)
    with pytest.raises(ReportError, match="taken over"):
        assemble_report(plan, results)
    assert open_report("out").verdict == "parity"


def test_assembly_fails_on_missing_table_result():
    plan, tasks = create_plan()
    report = assemble_report(plan, [compare_table(tasks[1])]).report
    assert (report.verdict, report.error) == ("error", "No result came back for big")


def test_compare_table_detects_file_replaced_after_listing(tmp_path):
    _, tasks = create_plan()
    write_table(tmp_path / "old/big.parquet", RIGHT)
    assert "was replaced during the comparison" in compare_table(tasks[0]).error


def test_run_preserves_untracked_file(tmp_path):
    (user_file := write_table(tmp_path / "out/big_left_only.parquet", {"mine": [1]})).touch()
    report = compare_datasets("old", "new", output="out").report
    assert "exists and is not listed" in report.tables["big"].error
    assert pl.read_parquet(user_file).columns == ["mine"]


def test_write_failure_fails_table_and_deletes_scratch_files(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [sys.executable, "-B", "-m", "pudl_diff", *ARGUMENTS]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    report = open_report("out").report
    assert (result.returncode, result.stderr, report.tables["small"].success) == (2, "", True)
    assert "File too large" in report.tables["big"].error
    assert not list_files(tmp_path / "scratch")
    assert not any(name.startswith("big") for name in list_files(tmp_path / "out"))


def test_command_names_unwritable_output_directory():
    # Permissions don't bind root, but no directory can be created inside a file.
    result = run_command(*ARGUMENTS, "-o", "old/big.parquet/out")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "Can't write to" in result.stderr


def test_command_rejects_scratch_inside_pudl_output(tmp_path, monkeypatch):
    monkeypatch.setenv("PUDL_OUTPUT", str(tmp_path))
    assert "inside PUDL_OUTPUT" in run_command(*ARGUMENTS).stderr


@pytest.mark.parametrize("name", ["../../escape", "/etc/escape", "a\\b\n", "x" * 400])
def test_table_name_cannot_escape_output_directory(tmp_path, name):
    descriptor = {"resources": [{"name": name, "path": "small.parquet"}]}
    for side in ("old", "new"):
        (tmp_path / side / "datapackage.json").write_text(json.dumps(descriptor))
    diff = compare_datasets("old", "new", output="out/deep")
    assert diff[name].left_only().height == 2
    assert all("/" not in file.path for file in diff[name].report.row_files)
    assert sorted(os.listdir(tmp_path)) == ["new", "old", "out", "scratch"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("big_left_only.parquet", "../old/big.parquet", "outside the report directory"),
        ("pudl_diff_details/big.profile.json", "/etc/hostname", "outside the report directory"),
        (f'"{SCHEMA_VERSION}"', '"2.0.0"', "needs another release"),
        ('"tables": {\n    "big"', '"tables": [', "Invalid JSON"),
    ],
)
def test_open_report_rejects_invalid_report(tmp_path, old, new, message):
    run_command(*ARGUMENTS)
    path = tmp_path / "out/pudl_diff_report.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ReportError, match=message):
        open_report("out")


def test_run_rejects_manifest_paths_outside_report(tmp_path):
    run_command(*ARGUMENTS)
    (tmp_path / "out/notes.txt").touch()
    write_table(tmp_path / "other/big.parquet", LEFT)
    (tmp_path / "out/pudl_diff_details/link").symlink_to(tmp_path / "other")
    (tmp_path / "out/pudl_diff_details/files.json").write_text(
        '["notes.txt", "pudl_diff_details/link/big.parquet"]'
    )
    assert "resolves outside the report directory" in run_command(*ARGUMENTS).stderr
    assert (tmp_path / "out/notes.txt").exists()
    assert (tmp_path / "other/big.parquet").exists()


def test_failed_table_needs_no_scratch_directory(tmp_path):
    _, tasks = create_plan()
    (tmp_path / "scratch").rmdir()
    assert build_failed_table_report(tasks[0], "the worker died").error == "the worker died"
