"""Time pudl_diff beside other tools, and print a Markdown table. See docs/performance.md."""

import argparse
import shlex
import shutil
import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.cases import BUILD_ROWS, ROWS, build_case, build_table_case
from benchmarks.data import CHANGES
from benchmarks.hard_cases import HARD_CASES, build_hard_case
from benchmarks.measure import run_tool, warm_page_cache
from benchmarks.threads import measure_threads

DEFAULT_TOOLS = ("pudl_diff", "duckdb", "diffly", "datacompy", "floor")
TOOLS = (*DEFAULT_TOOLS, "compara", "api", "job", "job_changed")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], help="globs such as 'long *', '* shuffled', 'hard *'")
    add("--tools", nargs="+", choices=TOOLS, default=DEFAULT_TOOLS)
    add("--scale", type=float, default=1, help="multiplies the number of rows")
    add("--rows", type=int, help="gives every shape this many rows")
    add("--cems", type=int, metavar="ROWS", help="use one CEMS-shaped table of this many rows")
    add("--threads", action="store_true", help="measure the coordinating thread and the GIL")
    add("--repeat", type=int, default=3)
    add("--seed", type=int, default=1)
    add("--timeout", type=float, default=900, help="seconds, for one run")
    add("--wrap", type=shlex.split, default=[], help="a command prefix, such as a memory cap")
    add("--data", type=Path, default=Path("benchmark_data"))
    add("--keep", action="store_true", help="keep the generated data for the next run")
    add(
        "--peer-python",
        default=sys.executable,
        help="the interpreter that has DuckDB and the other peers",
    )
    return parser.parse_args()


def get_case_factories(options):
    sizes = {shape: options.rows or int(count * options.scale) for shape, count in ROWS.items()}
    factories = {
        f"{shape} {change}": partial(
            build_table_case, options.data, shape, count, change, options.seed
        )
        for shape, count in ({"cems": options.cems} if options.cems else sizes).items()
        for change in CHANGES
    }
    if not options.cems:
        total = int(BUILD_ROWS * options.scale)
        factories["whole build"] = partial(build_case, options.data, total, options.seed)
    if any(glob.startswith("hard") for glob in options.cases):
        factories |= {
            f"hard {n}": partial(build_hard_case, options.data, n, options.scale)
            for n in HARD_CASES
        }
    return [
        factory
        for name, factory in factories.items()
        if any(fnmatch(name, g) for g in options.cases)
    ]


def format_result_cell(runs, pudl_diff_runs):
    """Format the median time and peak memory, and a peer's median time ratio to pudl_diff."""
    if faults := {run.outcome for run in runs} - {"correct"}:
        return ", ".join(sorted(faults))
    text = (
        f"{median(r.seconds for r in runs):.2f} s, {max(r.peak_bytes for r in runs) / 1e9:.2f} GB"
    )
    if runs is pudl_diff_runs or any(run.outcome != "correct" for run in pudl_diff_runs):
        return text
    ratio = median(
        peer.seconds / run.seconds for peer, run in zip(runs, pudl_diff_runs, strict=True)
    )
    return f"**{ratio:.1f}x** ({text})"


def main():
    options = parse_arguments()
    tools = list(dict.fromkeys(["pudl_diff", *options.tools]))
    settings = {
        "peer_python": options.peer_python,
        "timeout": options.timeout,
        "wrapper": options.wrap,
    }
    headers = ["Case", *tools, *(["Coordinator", "GIL"] if options.threads else [])]
    print(f"| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
    baselines = set()
    for make in get_case_factories(options):
        case = make()
        if not options.cems:
            warm_page_cache(case)
        rounds = [
            [run_tool(tool, case, **settings) for tool in tools] for _ in range(options.repeat)
        ]
        runs = list(zip(*rounds, strict=True))
        cells = [case.name, *(format_result_cell(own, runs[0]) for own in runs)]
        if options.threads and case.name != "whole build":
            cells += [f"{fraction:.1%}" for fraction in measure_threads(case)]
        print(f"| {' | '.join(cells)} |", flush=True)
        if not options.keep:
            shutil.rmtree(case.right)
            baselines.add(case.left.parent)
    for directory in baselines:
        shutil.rmtree(directory)


main()
