"""The `no_anomalies` check, and the deploy's refusal of a build that fails it."""

import json

import pyarrow.parquet as pq
import pytest
from support.anomaly_gate import ANOMALY_RULE, KEY, build_monthly_table
from support.dagster_runs import TAG, VS_NIGHTLY, execute_in_process
from support.pudl_deploys import read_files
from support.tables import run_command

from pudl_diff.cli import deploy
from pudl_diff.definitions import defs


def add_monthly_table(build_environment, factor):
    for directory, value in (
        (build_environment.public / "nightly", None),
        (build_environment.public / "stable", None),
        (build_environment.parquet, factor),
    ):
        pq.write_table(build_monthly_table(value), directory / "generation.parquet")
        [path] = directory.glob("*.json")
        descriptor = json.loads(path.read_text())
        descriptor["resources"].append(
            {"name": "generation", "path": "generation.parquet", "schema": {"primaryKey": KEY}}
        )
        path.write_text(json.dumps(descriptor))


@pytest.mark.parametrize(
    ("factor", "fail_on", "count", "severity"),
    [(1, "anomaly", 0, "ERROR"), (1000, "anomaly", 1, "ERROR"), (1000, "difference", 1, "WARN")],
)
def test_check_counts_anomalies(
    build_environment, run_nightly_job, factor, fail_on, count, severity
):
    add_monthly_table(build_environment, factor)
    run = run_nightly_job(fail_on=fail_on, baselines="nightly")
    check = run.checks["no_anomalies"]
    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert (check.passed, check.severity.value) == (count == 0, severity)
    for metadata in (check.metadata, run.materialized["pudl_diff"]):
        assert metadata["nightly/anomalies_unaccepted"].value == count
    assert run.log.count("anomalies: 1 (1 unaccepted)") == count


@pytest.mark.parametrize("config", [{"max_compare_rows": 1}, {"fail_on": "anomalies"}])
def test_check_fails_on_incomplete_comparison(build_environment, run_nightly_job, config):
    add_monthly_table(build_environment, 1)
    assert not run_nightly_job(**config).checks["no_anomalies"].passed


@pytest.mark.parametrize("git_tag", [TAG, "v2026.10.0"])
@pytest.mark.parametrize("prepare_only", [False, True])
def test_deploy_refuses_anomaly_until_rule_accepts_it(
    build_environment, run_nightly_job, tmp_path, git_tag, prepare_only
):
    add_monthly_table(build_environment, 1000)
    run_nightly_job(baselines="nightly")
    (build_environment.output / "success").touch()
    (build_environment.public / "stable").rename(build_environment.public / "v2026.9.0")
    (bucket := tmp_path / "bucket").mkdir()
    build_environment.parquet.copy(bucket / "v2026.10.0")  # PUDL uploads a release's data first
    (rules_path := tmp_path / "rules.toml").write_text(ANOMALY_RULE)
    arguments = [git_tag, "--environment", "production", "--bucket", bucket]
    arguments += ["--public-root", build_environment.public] + ["--prepare-only"] * prepare_only
    original_files = read_files(tmp_path)

    result = run_command(*arguments, "--fail-on", "anomaly", command=deploy.main)
    assert (result.exit_code, read_files(tmp_path)) == (1, original_files)
    assert "level_shift in net_mwh" in result.stderr

    result = run_command(*arguments, "--dry-run", command=deploy.main)
    assert (result.exit_code, result.stdout.count("is not accepted")) == (0, 1)

    arguments += ["--fail-on", "anomaly", "--rules", rules_path]
    assert run_command(*arguments, command=deploy.main).exit_code == 0
    assert list((build_environment.output if prepare_only else bucket).rglob("pudl_diff.zip"))


@pytest.mark.parametrize(
    ("has_report", "fail_on", "message"),
    [
        (True, "anomaly", f"{VS_NIGHTLY}: generation: anomaly level_shift"),
        (False, "anomaly", "it has no report"),
        (False, "difference", "must be 'anomaly' or None, got 'difference'"),
    ],
)
def test_deploy_job_fails_on_refusal(
    build_environment, run_nightly_job, has_report, fail_on, message
):
    add_monthly_table(build_environment, 1000)
    if has_report:
        run_nightly_job(baselines="nightly")
    config = {"git_tag": TAG, "environment": "staging", "prepare_only": True, "fail_on": fail_on}
    run_config = {"ops": {"deploy_reports": {"config": config}}}
    run = execute_in_process(defs.resolve_job_def("pudl_diff_deploy"), run_config)
    [failure] = run.get_events("STEP_FAILURE")
    assert message in failure.event_specific_data.error.message
