"""Re-execute > From failure, after a run is cancelled while table ops are queued."""

import signal
import subprocess
import sys

import dagster as dg
import pytest
from support.dagster_runs import (
    COMPLETED,
    TAG,
    VS_NIGHTLY,
    DagsterRunResult,
    build_dagster_environment,
    wait_until,
    write_build,
)

# Ops start with the largest table, so in this order.
BASELINE = {"a": list(range(3000)), "b": list(range(300)), "c": list(range(30)), "d": [0, 1, 2]}
EDITED = BASELINE | {"c": [-1, -1, *range(2, 30)], "d": [0, 1, -1]}


class RunLauncher:
    """Executes each run in a process of its own, as a re-execution of the previous run."""

    def __init__(self, home):
        self.home, self.environment = home, build_dagster_environment(home)
        self.run_id = None

    def execute(self, mode, cancel_at=None):
        code = f"import support.cancellable_job as job; job.execute_run({mode!r}, {self.run_id!r})"
        block_file = self.home / f"block-{cancel_at}"
        block_file.touch()
        (self.home / "blocked").unlink(missing_ok=True)
        with subprocess.Popen([sys.executable, "-c", code], env=self.environment) as process:
            try:
                if cancel_at:
                    wait_until((self.home / "blocked").exists, process)
                    process.send_signal(signal.SIGINT)
                process.wait(300)
            finally:
                block_file.unlink()
        with dg.DagsterInstance.from_config(str(self.home)) as instance:
            (run,) = instance.get_runs(limit=1)
            assert run.parent_run_id == self.run_id
            self.run_id = run.run_id
            return DagsterRunResult.from_latest_run(instance)


@pytest.fixture
def launcher(build_environment, tmp_path):
    for path in tmp_path.rglob("*.parquet"):
        path.unlink()
    nightly = build_environment.public / "nightly"
    write_build(nightly, "nightly-2026-09-15", BASELINE, "pudl_parquet_datapackage.json")
    write_build(build_environment.parquet, TAG, EDITED)
    return RunLauncher(tmp_path / "home")


def read_changed_row_counts(build_environment):
    tables = build_environment.read_reports()[VS_NIGHTLY].tables
    return {name: None if table.error else table.rows.changed for name, table in tables.items()}


def test_reexecution_compares_tables_whose_ops_never_started(build_environment, launcher):
    run = launcher.execute("new", cancel_at="b")
    assert (run.succeeded, len(run.table_steps)) == (False, 2)

    run = launcher.execute("from_failure")

    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert read_changed_row_counts(build_environment) == {"a": 0, "b": 0, "c": 2, "d": 1}
    assert "c against nightly: changed; rows: 0 added, 2 changed, 0 removed" in run.log
    assert "a against nightly" not in run.log


@pytest.mark.slow
def test_reexecution_ignores_results_of_earlier_plan(build_environment, launcher):
    index_path = build_environment.report_root / "index.html"
    write_build(build_environment.parquet, TAG, BASELINE)
    assert launcher.execute("new").check_results == (True, True)
    assert "Parity" in index_path.read_text()
    write_build(build_environment.parquet, TAG, EDITED)
    run = launcher.execute("all", cancel_at="b")
    assert (run.succeeded, len(run.table_steps), index_path.exists()) == (False, 2, False)

    run = launcher.execute("from_failure")

    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert read_changed_row_counts(build_environment) == {"a": 0, "b": 0, "c": 2, "d": 1}
    assert "2 of 4 tables changed" in index_path.read_text()


@pytest.mark.parametrize(
    ("fatal_tables", "expected_counts"),
    [
        ("c", {"a": 0, "b": 0, "c": None, "d": 1}),
        ("cd", {"a": 0, "b": 0, "c": None, "d": None}),
    ],
)
@pytest.mark.slow
def test_table_that_kills_assembly_gets_error_result(
    build_environment, launcher, fatal_tables, expected_counts
):
    launcher.execute("new", cancel_at="b")
    for name in fatal_tables:
        (launcher.home / f"kill-{name}").touch()

    run = launcher.execute("from_failure")

    assert (run.succeeded, run.check_results) == (True, (False, False))
    assert "the assembly op failed or was killed" in run.checks[COMPLETED].description
    assert read_changed_row_counts(build_environment) == expected_counts
