"""Small builds, and running real Dagster jobs on them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq

from pudl_diff.dataset_report.dataset import PudlDiffReport

PROJECT_ROOT = Path(__file__).parents[2]
SCRIPTS_DIRECTORY = Path(sys.executable).parent
TIMEOUT_SECONDS = 300
COMPLETED, UNCHANGED = "comparison_completed", "no_unexpected_changes"
TAG = "nightly-2026-09-16"
VS_NIGHTLY, VS_STABLE = f"nightly-2026-09-15-vs-{TAG}", f"v2026.9.0-vs-{TAG}"
TABLES = {"plants": list(range(1000)), "fuels": [1, 2, 3]}
ONE_EDIT = TABLES | {"fuels": [1, 2, 30]}


def write_build(directory, tag, tables=TABLES, descriptor="datapackage.json", **fields):
    """Tables of an `id` key and a `value`, and unless `descriptor` is None a descriptor."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, values in tables.items():
        table = pa.table({"id": range(len(values)), "value": values})
        pq.write_table(table, directory / f"{name}.parquet")
    resources = [
        {"name": name, "path": f"{name}.parquet", "schema": {"primaryKey": ["id"]}}
        for name in tables
    ]
    contents = {"id": f"id-of-{tag}", "git_tags": [tag] if tag else [], "resources": resources}
    if descriptor:
        (directory / descriptor).write_text(json.dumps(contents | fields))


@dataclass
class BuildEnvironment:
    """A public root, and a nightly build that is the same as `nightly/` but not `stable/`."""

    public: Path
    output: Path

    @classmethod
    def create(cls, directory):
        build_environment = cls(directory / "public", directory / "output")
        public = "pudl_parquet_datapackage.json"
        write_build(build_environment.public / "nightly", "nightly-2026-09-15", TABLES, public)
        write_build(build_environment.public / "stable", "v2026.9.0", ONE_EDIT, public)
        write_build(build_environment.parquet, TAG)
        return build_environment

    @property
    def parquet(self):
        return self.output / "parquet"

    @property
    def report_root(self):
        return self.output / "pudl_diff"

    @property
    def environment(self):
        return {
            "GIT_TAG": TAG,
            "PUDL_OUTPUT": str(self.output),
            "PUDL_DIFF_PUBLIC_ROOT": str(self.public),
        }

    def read_reports(self):
        return {
            path.parent.name: PudlDiffReport.model_validate_json(path.read_bytes())
            for path in self.report_root.glob("*/pudl_diff_report.json")
        }


@dataclass
class DagsterRunResult:
    """A run's status and event log."""

    succeeded: bool
    entries: list

    @classmethod
    def from_latest_run(cls, instance):
        run = instance.get_runs(limit=1)[0]
        return cls(run.is_success, instance.all_logs(run.run_id))

    def get_events(self, kind):
        items = (entry.dagster_event for entry in self.entries if entry.dagster_event)
        return [event for event in items if event.event_type_value == kind]

    @property
    def checks(self):
        results = (event.event_specific_data for event in self.get_events("ASSET_CHECK_EVALUATION"))
        return {result.check_name: result for result in results}

    @property
    def check_results(self):
        """Whether the comparison completed, and whether nothing changed."""
        return self.checks[COMPLETED].passed, self.checks[UNCHANGED].passed

    @property
    def materialized(self):
        items = [
            e.event_specific_data.materialization for e in self.get_events("ASSET_MATERIALIZATION")
        ]
        return {m.asset_key.to_user_string(): m.metadata for m in items}

    @property
    def table_steps(self):
        return [
            e.step_key for e in self.get_events("STEP_START") if "pudl_diff_table" in e.step_key
        ]

    @property
    def log(self):
        return "\n".join(entry.user_message for entry in self.entries)


def build_asset_config(**config):
    return {"ops": {"pudl_diff": {"config": config}}}


def execute_in_process(job, run_config=None, **options):
    """Run a job in this process."""
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        job.execute_in_process(run_config, instance, raise_on_error=False, **options)
        return DagsterRunResult.from_latest_run(instance)


def build_dagster_environment(home, settings=""):
    """The environment of a Dagster process with an instance of its own."""
    home.mkdir(exist_ok=True)
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n" + settings)
    python_path = f"{PROJECT_ROOT / 'src'}:{PROJECT_ROOT / 'tests'}"
    return os.environ | {"DAGSTER_HOME": str(home), "PYTHONPATH": python_path}


def build_execute_command(directory, module, job, run_config):
    """The arguments of `dagster` that run a job."""
    path = directory / "run.yml"
    path.write_text(json.dumps(run_config))
    return ["job", "execute", "-m", module, "-j", job, "-c", path]


def wait_until(condition, process=None):
    """Poll `condition`, and fail on timeout or if `process` exits first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process is None or process.poll() is None, f"{process.args} exited"
        assert time.monotonic() < deadline, f"{condition} is false after {TIMEOUT_SECONDS} s"
        time.sleep(0.1)


def launch_job(home, program, *arguments):
    """Run a job with one of Dagster's commands, in the project directory."""
    result = subprocess.run(
        [SCRIPTS_DIRECTORY / program, *map(str, arguments)],
        env=build_dagster_environment(home),
        cwd=PROJECT_ROOT,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-6000:]
    with dg.DagsterInstance.from_config(str(home)) as instance:
        return DagsterRunResult.from_latest_run(instance)
