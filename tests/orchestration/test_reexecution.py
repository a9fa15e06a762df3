"""Dagster's Re-execute > From failure and Re-execute > From selected."""

import hashlib
import json
import os
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.dagster_runs import (
    COMPLETED,
    VS_STABLE,
    DagsterRunResult,
    build_asset_config,
)
from support.pudl_deploys import read_files

from pudl_diff.definitions import defs
from pudl_diff.orchestration.pipeline import reports as pipeline

FUELS_STEP = "pudl_diff.pudl_diff_table[002_fuels]"
ASSEMBLE_STEP = "pudl_diff.pudl_diff_assemble"


def get_nightly_job():
    return defs.resolve_job_def("pudl_diff_nightly")


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


def execute(instance, reexecution=None, **settings):
    config = build_asset_config(run=True, baselines="stable", **settings)
    # With retries enabled, Dagster would retry the interrupted op instead of ending the run.
    config["execution"] = {"config": {"in_process": {"retries": {"disabled": {}}}}}
    job = dg.reconstructable(get_nightly_job)
    with dg.execute_job(job, instance, config, reexecution_options=reexecution) as result:
        return result.run_id, DagsterRunResult.from_latest_run(instance)


def reexecute(instance, parent_run_id, *step_keys):
    return execute(instance, dg.ReexecutionOptions(parent_run_id, list(step_keys)))


def write_fuels(build_environment, values):
    pq.write_table(
        pa.table({"id": range(3), "value": values}), build_environment.parquet / "fuels.parquet"
    )


def test_reexecution_from_failure_rejects_stale_result(build_environment, instance, monkeypatch):
    def cancel(*arguments, **options):
        raise dg.DagsterExecutionInterruptedError

    write_fuels(build_environment, [1, 2, 30])
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "assemble_build", cancel)
        run_id, run = execute(instance)
    assert (run.succeeded, len(run.table_steps), build_environment.read_reports()) == (False, 2, {})
    write_fuels(build_environment, [1, 2, 31])

    _, run = execute(instance, dg.ReexecutionOptions.from_failure(run_id, instance))

    assert (run.table_steps, run.check_results) == ([], (False, False))
    assert "fuels.parquet was replaced" in run.checks[COMPLETED].description
    assert build_environment.read_reports()[VS_STABLE].summary.failed_tables == ["fuels"]


def test_reexecution_from_selected_replaces_result(build_environment, instance):
    directory = build_environment.report_root / VS_STABLE
    first_run_id, _ = execute(instance)
    assert build_environment.read_reports()[VS_STABLE].summary.rows_changed == 1

    write_fuels(build_environment, [7, 8, 9])
    run_id, run = reexecute(instance, first_run_id, FUELS_STEP, ASSEMBLE_STEP)
    report = build_environment.read_reports()[VS_STABLE]
    assert (run.table_steps, run.check_results) == ([FUELS_STEP], (True, False))
    assert (report.summary.rows_changed, report.tables["plants"].is_identical) == (3, True)
    assert [file.hash for file in report.tables["fuels"].row_files] == [
        f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        for path in sorted(directory.glob("*.parquet"))
    ]

    write_fuels(build_environment, [1, 2, 30])
    _, run = reexecute(instance, run_id, FUELS_STEP, ASSEMBLE_STEP)
    assert (run.check_results, build_environment.read_reports()[VS_STABLE].verdict) == (
        (True, True),
        "parity",
    )
    assert "fuels" not in (directory / "pudl_diff_report.md").read_text()
    assert not list(directory.rglob("fuels*"))
    assert "fuels" not in (directory / "pudl_diff_details/files.json").read_text()


def test_reexecution_preserves_key_from_datapackage_option(build_environment, instance, tmp_path):
    resource = {"name": "fuels", "path": "fuels.parquet", "schema": {"primaryKey": ["value"]}}
    (descriptor := tmp_path / "keys.json").write_text(json.dumps({"resources": [resource]}))
    run_id, _ = execute(instance, datapackage=str(descriptor))
    write_fuels(build_environment, [1, 2, 31])

    options = dg.ReexecutionOptions(run_id, [FUELS_STEP, ASSEMBLE_STEP])
    execute(instance, options, datapackage=str(descriptor))

    fuels = build_environment.read_reports()[VS_STABLE].tables["fuels"]
    assert (fuels.key_columns, fuels.rows.added, fuels.rows.removed) == (["value"], 1, 1)


def test_assembly_rejects_result_whose_files_another_reexecution_replaced(
    build_environment, instance
):
    run_id, _ = execute(instance)
    reexecute(instance, run_id, FUELS_STEP)
    assert build_environment.read_reports() == {}

    _, run = reexecute(instance, run_id, ASSEMBLE_STEP)

    assert run.check_results == (False, False)
    assert (
        "Re-execute this table's op"
        in build_environment.read_reports()[VS_STABLE].tables["fuels"].error
    )


@pytest.mark.parametrize("size_bytes", [None, 0, 20], ids=["deleted", "empty", "truncated"])
def test_assembly_compares_table_whose_stored_result_is_lost(
    build_environment, instance, size_bytes
):
    run_id, _ = execute(instance)
    path = Path(instance.storage_directory(), run_id, FUELS_STEP, "result")
    path.unlink() if size_bytes is None else os.truncate(path, size_bytes)

    _, run = reexecute(instance, run_id, ASSEMBLE_STEP)

    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert build_environment.read_reports()[VS_STABLE].summary.rows_changed == 1


def test_table_reexecution_removes_index(build_environment, instance):
    run_id, _ = execute(instance)
    reexecute(instance, run_id, FUELS_STEP)
    assert [path.name for path in build_environment.report_root.iterdir()] == [VS_STABLE]


def test_reexecution_of_replaced_plan_preserves_index(build_environment, instance):
    run_id, _ = execute(instance)
    execute(instance)
    expected_files = read_files(build_environment.report_root)

    _, run = reexecute(instance, run_id, FUELS_STEP, ASSEMBLE_STEP)

    assert run.check_results == (False, False)
    assert "index.html" in expected_files
    assert read_files(build_environment.report_root) == expected_files
