"""Redis and two Celery workers that share only buckets and Dagster's database."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import dagster as dg
import kombu
import pytest
from support.dagster_runs import (
    PROJECT_ROOT,
    SCRIPTS_DIRECTORY,
    VS_NIGHTLY,
    VS_STABLE,
    DagsterRunResult,
    build_asset_config,
    build_dagster_environment,
    build_execute_command,
    wait_until,
)

from pudl_diff.orchestration.worker import renew_leases

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")

LEASE_SECONDS = 6
MID_TABLE = "^GET .*stable/fuels.parquet"
REPORTS = "gs://builds/pudl_diff"
VOLATILE_FIELDS = {"created", "elapsed_seconds", "peak_rss_bytes", "peak_rss", "peak_rss_table"}
VOLATILE_FIELDS |= {"peak_cpu_percent", "run_id"}
# Only the local run has the GIT_TAG of a nightly, which adds an entry to the history.
VOLATILE_FIELDS |= {"build_count", "entry_label"}


@contextmanager
def run_process(command, log, **options):
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, start_new_session=True, **options
        ) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_documented_compute_logs():
    page = (PROJECT_ROOT / "docs/cluster.md").read_text()
    return re.search(r"^compute_logs:\n(?: .*\n)+", page, re.MULTILINE)[0]


def parse_stable_fields(report_json):
    def drop_volatile_fields(fields):
        return {name: value for name, value in fields.items() if name not in VOLATILE_FIELDS}

    return json.loads(report_json, object_hook=drop_volatile_fields)


def start_redis(directory, stack):
    """Start a Redis server that runs until `stack` closes, and return its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    log = directory / "redis.log"
    server = stack.enter_context(run_process(command, log))
    wait_until(lambda: "Ready to accept" in log.read_text(), server)
    return f"redis://127.0.0.1:{port}/0"


def test_renew_leases_requeues_only_expired_messages(tmp_path):
    with ExitStack() as stack:
        connection = stack.enter_context(kombu.Connection(start_redis(tmp_path, stack)))
        queue = connection.SimpleQueue("ops")
        for body in ("renewed", "expired"):
            queue.put(body)
        tags = [queue.get_nowait().delivery_tag for _ in range(2)]
        with queue.channel.conn_or_acquire() as redis:
            redis.zadd(queue.channel.unacked_index_key, dict.fromkeys(tags, 1))

        renew_leases(queue.channel, tags[:1])

        assert queue.qsize() == 1
        assert queue.get_nowait().payload == "expired"


class Cluster:
    """Redis and the workers `a@test` and `b@test`, each with its own scratch directory."""

    def __init__(self, directory, stack, work_bucket):
        self.directory, self.stack = directory, stack
        redis_url = start_redis(directory, stack)
        self.environment = build_dagster_environment(
            directory / "home", read_documented_compute_logs()
        ) | {
            "CELERY_BROKER_URL": redis_url,
            "CELERY_RESULT_BACKEND": redis_url,
            "GCP_BILLING_PROJECT": "project",
            "TMPDIR": str(directory),
            "PUDL_DIFF_WORK_BUCKET": work_bucket,
            "PUDL_DIFF_LEASE_SECONDS": str(LEASE_SECONDS),
        }
        self.instance = stack.enter_context(dg.DagsterInstance.from_config(str(directory / "home")))
        self.workers = {name: self._start_worker(name) for name in ("a@test", "b@test")}

    def launch(self, **config):
        target = ("pudl_diff.orchestration.cluster", "pudl_diff_cluster")
        arguments = build_execute_command(
            self.directory, *target, build_asset_config(run=True, **config)
        )
        log = self.directory / "job.log"
        return self._start([SCRIPTS_DIRECTORY / "dagster", *arguments], log, env=self.environment)

    def wait_for_run(self, job):
        assert job.wait(180) == 0, (self.directory / "job.log").read_text()[-5000:]
        return DagsterRunResult.from_latest_run(self.instance)

    def get_fuels_events(self, kind):
        return [
            e
            for e in DagsterRunResult.from_latest_run(self.instance).get_events(kind)
            if "fuels" in str(e.step_key)
        ]

    def get_fuels_workers(self):
        metadata_entries = [
            event.event_specific_data.metadata for event in self.get_fuels_events("ENGINE_EVENT")
        ]
        return [
            entry["Celery worker"].value for entry in metadata_entries if "Celery worker" in entry
        ]

    def _start_worker(self, name):
        scratch = self.directory / name
        scratch.mkdir()
        command = [SCRIPTS_DIRECTORY / "celery", "-A", "pudl_diff.orchestration.worker", "worker"]
        return self._start(
            [*command, "--concurrency", "1", "--hostname", name],
            self.directory / f"{name}.log",
            env=self.environment | {"PUDL_DIFF_SCRATCH": str(scratch), "TMPDIR": str(scratch)},
            cwd=scratch,
        )

    def _start(self, command, log, **options):
        return self.stack.enter_context(run_process(command, log, **options))


@pytest.fixture
def roots(build_environment, s3, gcs):
    build = gcs.upload(build_environment.output, gcs.create_bucket("builds"))
    return {
        "public_root": s3.upload(build_environment.public, s3.create_bucket()),
        "right_root": f"{build}/parquet",
    }


@pytest.fixture
def cluster(build_environment, gcs, tmp_path, monkeypatch):
    with ExitStack() as stack:
        with monkeypatch.context() as without_the_build:
            for name in build_environment.environment:
                without_the_build.delenv(name)
            started = Cluster(tmp_path, stack, gcs.create_bucket("work").removeprefix("gs://"))
        yield started


def test_cluster_reports_equal_local_reports_after_worker_kill(
    build_environment, run_nightly_job, roots, cluster, s3, gcs
):
    assert run_nightly_job(**roots).check_results == (True, False)
    fault = s3.inject_fault("no_response", MID_TABLE, times=1)
    job = cluster.launch(baselines="both", report_root=REPORTS, **roots)

    wait_until(lambda: fault.hits, job)
    time.sleep(2 * LEASE_SECONDS)
    # A live worker keeps its op after the lease's duration.
    [worker_name] = cluster.get_fuels_workers()
    os.killpg(cluster.workers[worker_name].pid, signal.SIGKILL)

    assert cluster.wait_for_run(job).check_results == (True, False)
    assert sorted(cluster.get_fuels_workers()) == ["a@test", "b@test"]
    for name in (VS_NIGHTLY, VS_STABLE):
        local = (build_environment.report_root / name / "pudl_diff_report.json").read_bytes()
        assert parse_stable_fields(
            gcs.get(f"{REPORTS}/{name}/pudl_diff_report.json")
        ) == parse_stable_fields(local)
    assert any("pudl_diff_table" in name for name in gcs.names("gs://work/pudl_diff/results"))
    assert any(name.endswith(".err") for name in gcs.names("gs://work/pudl_diff/logs"))


@pytest.mark.slow
def test_cluster_returns_table_error_after_repeated_kills(roots, cluster, s3, gcs):
    fault = s3.inject_fault("no_response", MID_TABLE)
    job = cluster.launch(baselines="stable", report_root=REPORTS, **roots)
    for kill_count in (1, 2):
        wait_until(lambda kill_count=kill_count: fault.hits == kill_count, job)
        os.kill(cluster.get_fuels_events("STEP_START")[-1].pid, signal.SIGKILL)

    assert cluster.wait_for_run(job).check_results == (False, False)
    tables = json.loads(gcs.get(f"{REPORTS}/{VS_STABLE}/pudl_diff_report.json"))["tables"]
    assert "lack of memory" in tables["fuels"]["error"]
    assert tables["plants"]["is_identical"]
