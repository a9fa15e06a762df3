"""The Batch entry script, run as the image runs it, against the loopback buckets."""

import json
import os
import signal
import string
import subprocess
import sys
from pathlib import Path

import pytest
from support.pudl_deploys import (
    WRITES,
    add_report_to_build,
    list_complete_reports,
    list_published_reports,
    make_build,
    upload_data,
)

DOCKER = Path(__file__).parents[2] / "docker"
TAG = "nightly-2026-09-16"
PUBLIC = "pudl.catalyst.coop"
BUILD_ID = "nightly-2026-09-16-0600-0123abcde-main"
BUILD_URL = f"gs://builds.catalyst.coop/{BUILD_ID}"
REPORTS = [f"nightly-2026-09-15-vs-{TAG}", f"v2026.9.0-vs-{TAG}"]


@pytest.fixture
def build(s3, gcs, tmp_path):
    gcs.create_bucket(PUBLIC)
    url = s3.create_bucket(PUBLIC)
    upload_data(make_build(tmp_path / "a", "nightly-2026-09-15", 11), f"{url}/nightly")
    upload_data(make_build(tmp_path / "b", "v2026.9.0", 10), f"{url}/stable")
    gcs.create_bucket("builds.catalyst.coop")
    gcs.upload(build := make_build(tmp_path / "build", TAG, 12), BUILD_URL)
    s3.reset_requests()
    return build


@pytest.fixture
def start_entrypoint(tmp_path):
    """Start the script with the variables that the job template sets, and any others."""
    (temporary := tmp_path / "temporary").mkdir()

    def start_entrypoint(environment="production", **variables):
        template = string.Template((DOCKER / "batch-job.json").read_text())
        values = dict.fromkeys(template.get_identifiers(), "unused")
        values |= {"DEPLOY_TO_GCS": "", "DEPLOY_TO_S3": ""}  # as envsubst renders unset variables
        values |= {"BUILD_ID": BUILD_ID, "GIT_TAG": TAG, "DEPLOYMENT_ENVIRONMENT": environment}
        task = json.loads(template.substitute(values))["taskGroups"][0]["taskSpec"]
        return subprocess.Popen(
            [DOCKER / "entrypoint.sh"],
            env=os.environ
            | task["environment"]["variables"]
            | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
            | {"DAGSTER_HOME": "", "TMPDIR": str(temporary)}
            | variables,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    yield start_entrypoint
    assert list(temporary.glob("tmp.*")) == []


def wait_for_exit(process, exit_code):
    output = process.communicate()[0]
    assert process.returncode == exit_code, output
    return output


def test_entrypoint_compares_saves_and_deploys_bucket_build(build, start_entrypoint, s3, gcs):
    wait_for_exit(start_entrypoint(), 0)
    saved = list_complete_reports(gcs.contents(BUILD_URL))
    assert [saved[name]["summary"]["rows_added"] for name in REPORTS] == [1, 2]
    for store in (s3, gcs):
        reports = list_published_reports(store.contents(f"{store.scheme}://{PUBLIC}/nightly"))
        assert reports == saved
    assert saved[REPORTS[0]]["right_dataset"]["root"] == f"{BUILD_URL}/parquet"


@pytest.mark.slow
def test_entrypoint_prefers_local_build_and_skips_deploy_without_environment(
    build, start_entrypoint, s3, gcs
):
    wait_for_exit(start_entrypoint("", PUDL_OUTPUT=str(build), PUDL_DIFF_BASELINES="nightly"), 0)
    saved = list_complete_reports(gcs.contents(BUILD_URL))
    assert list(saved) == REPORTS[:1]
    assert saved[REPORTS[0]]["right_dataset"]["root"] == f"{BUILD_URL}/parquet"
    assert gcs.find_requests(r"/parquet/") == s3.find_requests(WRITES) == []


def test_entrypoint_saves_reports_and_skips_deploy_after_failure(
    build, start_entrypoint, s3, gcs, tmp_path
):
    add_report_to_build(build, tmp_path / "a/parquet", "earlier-vs-x")
    (build / "parquet/datapackage.json").write_text("not JSON")
    assert "datapackage.json" in wait_for_exit(start_entrypoint(PUDL_OUTPUT=str(build)), 1)
    assert list(list_complete_reports(gcs.contents(BUILD_URL))) == ["earlier-vs-x"]
    assert s3.find_requests(WRITES) == []


def test_entrypoint_returns_deploy_exit_code(build, start_entrypoint, gcs):
    gcs.delete(f"{BUILD_URL}/success")
    assert "no success file" in wait_for_exit(start_entrypoint(PUDL_DIFF_RUN="false"), 2)


def test_entrypoint_skips_deploy_after_signal(build, start_entrypoint, s3):
    s3.inject_fault(lambda _: process.send_signal(signal.SIGTERM), times=1)
    process = start_entrypoint()
    assert "no report to save" in wait_for_exit(process, 143)
    assert s3.find_requests(WRITES) == []


@pytest.mark.parametrize("variable", ["PUDL_GCS_OUTPUT", "GIT_TAG"])
def test_entrypoint_names_missing_variable(start_entrypoint, variable):
    assert variable in wait_for_exit(start_entrypoint(**{variable: ""}), 1)
