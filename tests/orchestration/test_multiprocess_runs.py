"""The job as the nightly build runs it, with a process for each op."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from support.dagster_runs import (
    COMPLETED,
    PROJECT_ROOT,
    VS_NIGHTLY,
    VS_STABLE,
    build_asset_config,
    build_execute_command,
    launch_job,
)


def read_nightly_config():
    return yaml.safe_load((PROJECT_ROOT / "dg_nightly.yml").read_text())


def read_documented_config(page_name):
    """Return the first YAML block of a page in docs/, for the host project of these tests."""
    page = (PROJECT_ROOT / "docs" / page_name).read_text()
    text = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    return yaml.safe_load(text.replace("pudl.definitions", "support.host_project"))


def run_with_injected_kills(tmp_path, monkeypatch, **kill_counts):
    monkeypatch.setenv("KILL_COUNTS", json.dumps(kill_counts))
    config = read_nightly_config()
    forkserver = config["execution"]["config"]["multiprocess"]["start_method"]["forkserver"]
    forkserver["preload_modules"].append("support.kill_injection")
    command = build_execute_command(tmp_path, "pudl_diff.definitions", "pudl_diff_nightly", config)
    run = launch_job(tmp_path / "home", "dagster", *command)
    assert run.succeeded
    return run


@pytest.mark.slow
def test_dg_launch_runs_each_op_in_its_own_process(build_environment, tmp_path):
    arguments = ("launch", "--job", "pudl_diff_nightly", "--config", "dg_nightly.yml")
    run = launch_job(tmp_path / "home", "dg", *arguments)
    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert list(run.materialized) == ["pudl_datapackage", "pudl_diff"]
    worker_pids = {event.pid for event in run.get_events("STEP_START")}
    assert run.get_events("PIPELINE_START")[0].pid not in worker_pids
    assert (len(run.table_steps), len(worker_pids)) == (2, 5)
    assert set(build_environment.read_reports()) == {VS_NIGHTLY, VS_STABLE}


@pytest.mark.slow
def test_nightly_job_accepts_released_preload_modules(build_environment, tmp_path):
    modules = ["__main__", "pudl_diff.definitions"]
    modules += [f"pudl_diff.orchestration.{name}" for name in ("library_caches", "preload_pool")]
    executor = {"max_concurrent": 0, "start_method": {"forkserver": {"preload_modules": modules}}}
    config = {"execution": {"config": {"multiprocess": executor}}} | build_asset_config(run=True)
    command = build_execute_command(tmp_path, "pudl_diff.definitions", "pudl_diff_nightly", config)
    run = launch_job(tmp_path / "home", "dagster", *command)
    assert (run.succeeded, run.check_results) == (True, (True, False))


@pytest.mark.slow
def test_asset_materialize_runs_each_op_in_its_own_process(build_environment, tmp_path):
    arguments = ("asset", "materialize", "-m", "pudl_diff.definitions", "--select", "pudl_diff")
    run = launch_job(tmp_path / "home", "dagster", *arguments)
    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert len({event.pid for event in run.get_events("STEP_START")}) == 4


def test_host_job_runs_with_documented_config_and_s3_baselines(
    build_environment, tmp_path, s3, monkeypatch
):
    public = s3.upload(build_environment.public, s3.create_bucket("pudl.catalyst.coop"))
    monkeypatch.setenv("PUDL_DIFF_PUBLIC_ROOT", public)
    config = read_documented_config("adopting.md") | read_documented_config("nightly.md")
    command = build_execute_command(tmp_path, "support.host_project", "etl", config)
    run = launch_job(tmp_path / "home", "dagster", *command)
    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert list(run.materialized) == ["pudl_datapackage", "pudl_diff", "downstream_asset"]
    assert build_environment.read_reports()[VS_STABLE].is_identical


@pytest.mark.slow
def test_ops_recover_from_one_kill(build_environment, tmp_path, monkeypatch):
    run = run_with_injected_kills(tmp_path, monkeypatch, plan=1, table=1, assemble=1)
    assert len(run.get_events("STEP_UP_FOR_RETRY")) == 3
    assert run.check_results == (True, False)
    assert build_environment.read_reports()[VS_STABLE].summary.rows_changed == 1
    assert len(list(build_environment.report_root.glob("*/pudl_diff_report.html"))) == 2


@pytest.mark.slow
def test_table_and_assembly_ops_record_errors_after_repeated_kills(
    build_environment, tmp_path, monkeypatch
):
    run = run_with_injected_kills(tmp_path, monkeypatch, table=9, assemble=2)
    assert run.check_results == (False, False)
    assert "Rendering the reports failed" in run.checks[COMPLETED].description
    tables = build_environment.read_reports()[VS_STABLE].tables
    assert "lack of memory" in tables["fuels"].error
    assert tables["plants"].is_identical


def test_asset_compares_with_remote_archive(build_environment, tmp_path, s3, monkeypatch):
    archive = shutil.make_archive(tmp_path / "old", "zip", build_environment.public, "stable")
    s3.put(url := f"{s3.create_bucket()}/pudl_parquet.zip", Path(archive))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(scratch))
    config = read_nightly_config() | build_asset_config(run=True, left_root=url)
    command = build_execute_command(tmp_path, "pudl_diff.definitions", "pudl_diff_nightly", config)
    run = launch_job(tmp_path / "home", "dagster", *command)
    assert (run.succeeded, run.check_results) == (True, (True, False))
    [report] = build_environment.read_reports().values()
    assert (report.left_dataset.root, report.tables["fuels"].rows.changed) == (url, 1)
    assert report.tables["plants"].is_identical
    assert not list(scratch.iterdir())
