"""What Dagster shows when part of a build is unselected, skipped, missing or unreadable."""

import json
import shutil

from support.dagster_runs import COMPLETED, TAG, UNCHANGED, VS_NIGHTLY
from support.tables import write_table

from pudl_diff.orchestration.pipeline import reports as pipeline
from pudl_diff.orchestration.pipeline import table_tasks
from pudl_diff.orchestration.pipeline.settings import SettingsResolver


def test_checks_state_table_selection(build_environment, run_nightly_job):
    run = run_nightly_job(baselines="nightly", tables=["fuels"])
    assert run.check_results == (True, True)
    for check in run.checks.values():
        assert "limited to 1 " in check.description.lower()
        assert check.metadata["nightly/tables_unselected"].value == 1


def test_allow_missing_tables_marks_table_unbuilt(build_environment, run_nightly_job):
    (build_environment.parquet / "fuels.parquet").unlink()
    assert run_nightly_job(baselines="nightly", allow_missing_tables=True).check_results == (
        True,
        True,
    )
    assert build_environment.read_reports()[VS_NIGHTLY].unbuilt_tables == ["fuels"]


def test_checks_and_metadata_name_skipped_paths(build_environment, run_nightly_job):
    write_table(build_environment.parquet / "unlisted/0.parquet", {"x": [1]})
    run = run_nightly_job(baselines="nightly")
    for name in (COMPLETED, UNCHANGED):
        assert "nightly: skipped unlisted" in run.checks[name].description
    [record] = run.materialized["pudl_diff"]["nightly/skipped"].records
    assert (record.data["side"], record.data["path"][:8]) == ("right", "unlisted")


def test_mistyped_root_replaces_asset_report_with_error_report(build_environment, run_nightly_job):
    (build_environment.public / "nightly/pudl_parquet_datapackage.json").unlink()
    assert run_nightly_job(left_root=str(build_environment.public / "nightly")).check_results == (
        True,
        True,
    )
    run = run_nightly_job(left_root=str(build_environment.public / "nihgtly"))
    assert run.check_results == (False, False)
    assert "nihgtly" in run.checks[COMPLETED].description
    assert build_environment.read_reports()[f"baseline-vs-{TAG}"].verdict == "error"


def test_table_op_returns_error_without_scratch_directory(build_environment, tmp_path, monkeypatch):
    tables = pipeline.plan_build(
        SettingsResolver({"baselines": "stable"}).resolve_settings()
    ).tables
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(tmp_path / "missing"))
    tasks = tables["002_fuels"]
    assert "PUDL_DIFF_SCRATCH" in table_tasks.compare_with_baselines(tasks)["stable"].report.error
    assert table_tasks.build_failure_results(tasks, "killed")["stable"].report.error == "killed"


def test_generated_descriptor_lists_actual_paths(build_environment, run_nightly_job, tmp_path):
    paths = {"a": "a.PQ", "b": "b", "c": "c.parquet"}
    for name in ("a.PQ", "b/year=2024/0.parquet", "c.parquet/0.parquet"):
        write_table(tmp_path / "left" / name, {"x": [1]})
    right = shutil.copytree(tmp_path / "left", tmp_path / "right")
    run = run_nightly_job(left_root=str(tmp_path / "left"), right_root=str(right))
    resources = json.loads((right / "datapackage.json").read_text())["resources"]
    assert {resource["name"]: resource["path"] for resource in resources} == paths
    [report] = build_environment.read_reports().values()
    assert (run.check_results, report.verdict, list(report.tables)) == (
        (True, True),
        "parity",
        [*paths],
    )
