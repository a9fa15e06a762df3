"""A host's job on Dagster's multiprocess executor, with tables that block or kill their op.

Each table has two optional control files in `$DAGSTER_HOME`:
`block-<table>` makes its comparison wait for cancellation, and `kill-<table>` sends it SIGKILL.
"""

import os
import signal
import time
from pathlib import Path

import dagster as dg

from pudl_diff.orchestration import pudl_diff_definitions
from pudl_diff.orchestration.nightly_job import pudl_datapackage
from pudl_diff.orchestration.pipeline import table_tasks

compare_table = table_tasks.compare_table


def compare_controlled_table(task, **options):
    home = Path(os.environ["DAGSTER_HOME"])
    if (home / f"kill-{task.name}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    while (home / f"block-{task.name}").exists():
        (home / "blocked").touch()
        time.sleep(0.05)
    return compare_table(task, **options)


def get_job():
    table_tasks.compare_table = compare_controlled_table
    job = dg.define_asset_job("etl", selection="pudl_diff", executor_def=dg.multiprocess_executor)
    host = dg.Definitions(assets=[pudl_datapackage], jobs=[job])
    return dg.Definitions.merge(host, pudl_diff_definitions()).resolve_job_def("etl")


def execute_run(mode, parent_run_id=None):
    """Execute the job, or re-execute `parent_run_id` with the `mode` `all` or `from_failure`."""
    modules = ["support.cancellable_job", "pudl_diff.orchestration.preload"]
    executor = {"max_concurrent": 1, "start_method": {"forkserver": {"preload_modules": modules}}}
    config = {
        "execution": {"config": executor},
        "ops": {"pudl_diff": {"config": {"baselines": "nightly"}}},
    }
    job = dg.build_reconstructable_job("support.cancellable_job", "get_job")
    with dg.DagsterInstance.get() as instance:
        options = None
        if mode == "all":
            options = dg.ReexecutionOptions(parent_run_id)
        elif mode == "from_failure":
            options = dg.ReexecutionOptions.from_failure(parent_run_id, instance)
        dg.execute_job(job, instance, config, reexecution_options=options)
