"""Running one tool on one case as a whole process, and checking its counts."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from pudl_diff.dataset_report.dataset import PudlDiffReport

_PEERS = Path(__file__).with_name("peers.py")
_FLOOR = Path(__file__).with_name("floor.py")
_JOB = Path(__file__).with_name("dagster_job.py")
_API_CALL = "import sys, pudl_diff; pudl_diff.compare_datasets(*sys.argv[1:3], output=sys.argv[3])"
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {usage.ru_maxrss}")
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    outcome: str
    """`correct`, `incorrect`, `failed`, `needs a key` or `timed out`."""


def measure_command(command, timeout=None):
    """A command's wall seconds and peak resident bytes, or None if it ran out of time."""
    with tempfile.NamedTemporaryFile("r") as figures:
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", _MEASURER, figures.name, *map(str, command)],
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        seconds, peak = figures.read().split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def warm_page_cache(case):
    """So that the first tool to run doesn't pay for the disk."""
    for path in (*case.left.iterdir(), *case.right.iterdir()):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def run_tool(tool, case, *, peer_python=None, timeout=None, wrapper=()):
    """Time a tool: `pudl_diff`, `api`, `job`, `job_changed`, `floor`, or one in peers.py."""
    with tempfile.TemporaryDirectory() as output:
        command = {
            "pudl_diff": [
                Path(sys.executable).with_name("pudl_diff"),
                "-l",
                case.left,
                "-r",
                case.right,
                "-o",
            ],
            "api": [sys.executable, "-c", _API_CALL, case.left, case.right],
            "job": [sys.executable, _JOB, "--fan-out=all", case.left, case.right],
            "job_changed": [sys.executable, _JOB, "--fan-out=changed", case.left, case.right],
            "floor": [sys.executable, _FLOOR, case.left, case.right],
        }.get(tool, [peer_python, _PEERS, tool, case.left, case.right])
        figures = measure_command([*wrapper, *command, output], timeout)
        if figures is None:
            return Measurement(timeout, 0, "timed out")
        # The job writes its report to a subdirectory.
        report_directory = next(Path(output).glob("*-vs-*"), Path(output))
        counts = _read_counts(report_directory)
        if counts is None:
            return Measurement(*figures, "failed")
        if any(table["added"] < 0 for table in counts.values()):
            return Measurement(*figures, "needs a key")
        is_correct = tool == "floor" or (
            counts == case.expected_counts
            and (tool == "compara" or _has_row_files(report_directory, counts))
        )
        return Measurement(*figures, "correct" if is_correct else "incorrect")


def _read_counts(output):
    if (path := output / "answer.json").exists():
        return json.loads(path.read_text())
    if not (path := output / "pudl_diff_report.json").exists():
        return None
    report = PudlDiffReport.model_validate_json(path.read_bytes())
    if not report.success:
        return None
    return {
        name: dict(
            zip(("added", "changed", "removed"), table.rows, strict=False),
            columns=table.column_changes,
        )
        for name, table in report.tables.items()
        if not table.is_identical
    }


def _has_row_files(output, counts):
    return all(
        pq.read_metadata(Path(output, f"{name}_{side}_only.parquet")).num_rows
        == rows["changed"] + rows[change_kind]
        for name, rows in counts.items()
        for side, change_kind in (("left", "removed"), ("right", "added"))
    )
