"""Measure what limits one table's comparison on many cores, without start-up.

python benchmarks/threads.py LEFT RIGHT
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SAMPLES_PER_SECOND = 100


def measure_threads(case):
    """Return the fractions of CPU time in the coordinating thread and of wall time in the GIL."""
    with tempfile.NamedTemporaryFile("r") as stacks:
        command = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--format=raw"]
        # A profiler that pauses the process can fall behind, and then keeps it paused.
        command += ["--nonblocking", f"--rate={_SAMPLES_PER_SECOND}", f"--output={stacks.name}"]
        command += ["--", sys.executable, __file__, case.left, case.right]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        seconds = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        # The main thread, whose stacks start in this file, only imports and waits.
        sample_count = sum(
            int(line.split()[-1]) for line in stacks if line.startswith("_bootstrap (threading")
        )
    gil_seconds = sample_count / _SAMPLES_PER_SECOND
    return seconds["coordinator"] / seconds["cpu"], gil_seconds / seconds["wall"]


def main(left, right):
    from pudl_diff.cli.process import configure_process

    configure_process()

    import pudl_diff.comparison.differences
    from pudl_diff.comparison import local

    compare_table = local.compare_table
    clocks = {"coordinator": time.thread_time, "cpu": time.process_time, "wall": time.perf_counter}

    def time_table(*arguments, **keywords):
        start_times = {name: clock() for name, clock in clocks.items()}
        report = compare_table(*arguments, **keywords)
        seconds = {name: clock() - start_times[name] for name, clock in clocks.items()}
        if report.error:
            raise RuntimeError(report.error)
        print(json.dumps(seconds), flush=True)
        return report

    local.compare_table = time_table
    with tempfile.TemporaryDirectory() as output:
        pudl_diff.compare_datasets(left, right, output=output)


if __name__ == "__main__":
    main(*sys.argv[1:])
