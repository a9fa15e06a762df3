from support.dagster_runs import TAG, VS_NIGHTLY, VS_STABLE, execute_in_process

from pudl_diff.definitions import defs


def run_deploy_job(**config):
    run_config = {"ops": {"deploy_reports": {"config": config}}}
    return execute_in_process(defs.resolve_job_def("pudl_diff_deploy"), run_config)


def test_deploy_job_publishes_nightly_reports(build_environment, run_nightly_job, s3):
    run_nightly_job()
    (build_environment.output / "success").touch()
    bucket = s3.create_bucket()
    settings = {"git_tag": TAG, "environment": "staging", "buckets": [bucket]}

    dry_run_result = run_deploy_job(**settings, dry_run=True)
    assert (dry_run_result.succeeded, s3.names(bucket)) == (True, [])
    assert "pudl_diff.zip" in dry_run_result.log

    assert run_deploy_job(**settings).succeeded
    reports = {f"pudl_diff/{name}/pudl_diff_report.json" for name in (VS_NIGHTLY, VS_STABLE)}
    assert {"pudl_diff.zip", *reports} <= set(s3.names(f"{bucket}/staging/nightly"))


def test_deploy_job_prepares_release_report(build_environment):
    (build_environment.public / "stable").rename(build_environment.public / "v2026.9.0")
    run = run_deploy_job(
        git_tag="v2026.10.0", environment="production", prepare_only=True, rtol=0.5
    )
    assert run.succeeded
    report = build_environment.read_reports()["v2026.9.0-vs-v2026.10.0"]
    assert (report.summary.rows_changed, report.options.rtol) == (1, 0.5)


def test_deploy_job_fails_run_on_error(build_environment, tmp_path):
    run = run_deploy_job(git_tag=TAG, environment="staging", buckets=[str(tmp_path / "bucket")])
    [failure] = run.get_events("STEP_FAILURE")
    assert "has no success file" in failure.event_specific_data.error.message
