"""Measure the startup time of the command and the API, on tables of 1,000 rows.

python -m benchmarks.startup
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.cases import build_table_case
from benchmarks.measure import measure_command, run_tool

REPEAT_COUNT = 9

with tempfile.TemporaryDirectory() as directory:
    command = Path(sys.executable).with_name("pudl_diff")
    help_seconds = median(measure_command([command, "--help"])[0] for _ in range(REPEAT_COUNT))
    print(f"--help: {help_seconds:.2f} s")
    for change in ("same", "scattered", "column"):
        case = build_table_case(Path(directory), "long", 1000, change, seed=2)
        for tool in ("pudl_diff", "api"):
            runs = [run_tool(tool, case) for _ in range(REPEAT_COUNT)]
            outcomes = ", ".join({run.outcome for run in runs})
            print(f"{tool}, {change}: {median(run.seconds for run in runs):.2f} s, {outcomes}")
