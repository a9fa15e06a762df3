"""Run the nightly job on a build, and print its time and its largest process's memory.

    python benchmarks/dagster_job.py LEFT RIGHT REPORT_ROOT [--fan-out changed] [--two-baselines]

The job runs with dg_nightly.yml, on a new Dagster instance with the default storage. The result is
one line of JSON. Linux only.
"""

import argparse
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import yaml

NIGHTLY_CONFIG = Path(__file__).parents[1] / "dg_nightly.yml"
PR_SET_CHILD_SUBREAPER = 36


def build_run_config(arguments):
    config = yaml.safe_load(NIGHTLY_CONFIG.read_text())
    executor = config["execution"]["config"]["multiprocess"]
    if arguments.max_concurrent:
        executor["max_concurrent"] = arguments.max_concurrent
    settings = config["ops"]["pudl_diff"]["config"]
    settings |= {
        "right_root": arguments.right,
        "report_root": str(arguments.report_root.resolve()),
        "fan_out": arguments.fan_out,
        "memory_limit": arguments.memory_limit,
        **arguments.config,
    }
    if arguments.two_baselines:
        settings |= {"baselines": "both", "public_root": arguments.left}
    else:
        settings["left_root"] = arguments.left
    return config


def run_job(config, home):
    """The job's figures, start-up included. CPU time is that of all its processes."""
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    (home / "run.yml").write_text(yaml.safe_dump(config))
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "PUDL_DIFF_SCRATCH"
        or not name.startswith(("PUDL_", "GIT_TAG", "BUILD_ID", "PYTHONDONTWRITEBYTECODE"))
    } | {"DAGSTER_HOME": str(home), "PUDL_OUTPUT": str(home / "output")}
    command = [sys.executable, "-m", "dagster", "job", "execute", "-m", "pudl_diff.definitions"]
    command += ["-d", NIGHTLY_CONFIG.parent]
    command += ["-j", "pudl_diff_nightly", "-c", home / "run.yml"]

    # The forkserver outlives its parent. Adopting it makes getrusage count its ops' CPU time.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    start_time = time.perf_counter()
    with (home / "job.log").open("w") as log:
        job = subprocess.run(command, env=environment, stdout=log, stderr=log)
    wall_seconds = time.perf_counter() - start_time
    with suppress(ChildProcessError):
        while True:
            os.wait()
    if job.returncode:
        sys.exit((home / "job.log").read_text()[-3000:])
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "wall_seconds": round(wall_seconds, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_process_bytes": usage.ru_maxrss * 1024,
        "retries": (home / "job.log").read_text().count(" - STEP_UP_FOR_RETRY - "),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("left")
    parser.add_argument("right")
    parser.add_argument("report_root", type=Path)
    parser.add_argument("--fan-out", choices=("all", "changed"), default="all")
    parser.add_argument(
        "--two-baselines", action="store_true", help="LEFT contains nightly/ and stable/"
    )
    parser.add_argument("--max-concurrent", type=int, help="how many ops run at once")
    parser.add_argument("--memory-limit", default="2GB", help="for each op")
    parser.add_argument("--config", type=json.loads, default={}, help="more settings, in JSON")
    arguments = parser.parse_args()

    start_time = time.time()
    with tempfile.TemporaryDirectory() as home:
        result = run_job(build_run_config(arguments), Path(home))
    paths = sorted(arguments.report_root.glob("*/pudl_diff_report.json"))
    reports = {
        path.parent.name: json.loads(path.read_bytes())
        for path in paths
        if path.stat().st_mtime >= start_time
    }
    tables = {name for report in reports.values() for name in report["tables"]}
    verdicts = {name: report["verdict"] for name, report in reports.items()}
    print(json.dumps(result | {"tables": len(tables), "verdicts": verdicts}))
    # The job succeeds even if the comparison fails, and a failed one would look fast.
    if not verdicts or "error" in verdicts.values():
        sys.exit(f"Expected at least one report and no error verdict; got {verdicts}")


if __name__ == "__main__":
    main()
