"""A forkserver preload module that sends ops SIGKILL, as the kernel does when out of memory.

`$KILL_COUNTS` maps `plan`, `table` (for `fuels`) and `assemble` to the number of killed attempts.
"""

import json
import os
import signal
from pathlib import Path

from pudl_diff.orchestration.pipeline import reports as pipeline
from pudl_diff.orchestration.pipeline import table_tasks


def _inject_sigkill(stage, function, is_fatal):
    def kill_or_call(*arguments, **options):
        counter_file = Path(os.environ["DAGSTER_HOME"], f"kills-in-{stage}")
        counter_file.touch()
        kill_count = json.loads(os.environ["KILL_COUNTS"]).get(stage, 0)
        if is_fatal(*arguments) and counter_file.stat().st_size < kill_count:
            counter_file.write_text(counter_file.read_text() + "x")
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)

    return kill_or_call


pipeline.plan_build = _inject_sigkill("plan", pipeline.plan_build, lambda _: True)
table_tasks.compare_table = _inject_sigkill(
    "table", table_tasks.compare_table, lambda task: task.name == "fuels"
)
# The first baseline's report is finished by then.
pipeline.assemble_report = _inject_sigkill(
    "assemble", pipeline.assemble_report, lambda plan, *_: plan.left.root.url.endswith("stable")
)
