"""The time and size of the HTML report for as many tables as PUDL has, all of them changed.

It also times the Rows section of a table of 100,000 changed rows and 100 columns.

    python -m benchmarks.html_report [DIRECTORY]

If DIRECTORY is set, the data and the report are kept there and reused by the next run.
"""

import json
import resource
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.layout import REPORT_HTML, REPORT_JSON
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.views.html import render_html_files
from pudl_diff.views.html.row_grids import MAX_ROWS

TABLE_COUNT = 378
# The largest fills the sample of added rows, so more rows wouldn't increase the report's size.
ROW_COUNTS = [2_000, 20_000, 100_000]
# A median of 14 and a mean of 24, with a few as wide as PUDL's widest.
COLUMN_COUNTS = [5, 6, 8, 9, 10, 12, 14, 14, 16, 20, 24, 32, 50, 112]
PAGE_LOAD_COUNT = 5
WIDE_COLUMN_COUNT = 100
# No match, which scans every value; one row; nearly every row; several words.
SEARCH_QUERIES = ["navajo", "99999", "1", "plant name 4321 code_7"]


def generate_column(random, index, row_count):
    match index % 5:
        case 0 | 1:
            return pl.Series(random.lognormal(4, 2, row_count)).round(2)
        case 2:
            return pl.Series(random.integers(0, 60_000, row_count))
        case 3:
            return ("code_" + pl.Series(random.zipf(1.5, row_count) % 40).cast(str)).cast(
                pl.Categorical
            )
        case _:
            return "Plant name " + pl.Series(random.integers(0, 5_000, row_count)).cast(str)


def generate_table_versions(table_index):
    """Return both sides. The right has a new year, 1% fewer rows and 20% of columns revised."""
    random = np.random.default_rng(table_index)
    row_count, column_count = (
        ROW_COUNTS[table_index % len(ROW_COUNTS)],
        COLUMN_COUNTS[table_index % len(COLUMN_COUNTS)],
    )
    table = pl.DataFrame({"id": np.arange(row_count)}).with_columns(
        report_date=pl.date(2016 + pl.col("id") * 10 // row_count, 1, 1),
        **{
            f"column_{index}": generate_column(random, index, row_count)
            for index in range(column_count - 2)
        },
    )
    revised = [
        pl.when(pl.Series(random.random(row_count) < random.choice([0.001, 0.02, 0.3])))
        .then(pl.col(name).shift(1))
        .otherwise(name)
        for name in random.choice(table.columns[2:], column_count // 5, replace=False).tolist()
    ]
    right = table.with_columns(revised).filter(pl.Series(random.random(row_count) > 0.01))
    return table.head(row_count * 9 // 10), right


def write_report(directory):
    sides = [directory / "left", directory / "right"]
    resources = []
    for table_index in range(TABLE_COUNT):
        name = f"core_bench__table_{table_index}"
        for side, frame in zip(sides, generate_table_versions(table_index), strict=True):
            frame.write_parquet(side / f"{name}.parquet", mkdir=True)
        key = ["id"] if table_index % 9 > 1 else []
        resources.append({"name": name, "schema": {"primaryKey": key}})
    for side in sides:
        (side / "datapackage.json").write_text(json.dumps({"resources": resources}))
    datasets = (open_dataset(Root.at(side)) for side in sides)
    run_comparison(*datasets, Root.at(directory / "report"), ComparisonRequest())


def write_wide_report(directory):
    """Every row changes, in 20% of the columns."""
    random = np.random.default_rng(0)
    columns = {
        f"column_{index}": generate_column(random, index, MAX_ROWS)
        for index in range(WIDE_COLUMN_COUNT - 1)
    }
    left = pl.DataFrame({"id": np.arange(MAX_ROWS), **columns})
    right = left.with_columns(pl.col(left.columns[1 : 1 + WIDE_COLUMN_COUNT // 5]).shift(1))
    for name, frame in {"left": left, "right": right}.items():
        frame.write_parquet(directory / name / "wide.parquet", mkdir=True)
    datasets = (open_dataset(Root.at(directory / name)) for name in ("left", "right"))
    request = ComparisonRequest(DiffOptions(key=["id"]))
    run_comparison(*datasets, Root.at(directory / "report"), request, renderers=[render_html_files])


def measure_row_seconds(page_path):
    """Return the seconds to load the wide table's rows, to answer each search, and to sort."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{page_path.as_uri()}#table=wide", wait_until="commit")
        loaded = page.wait_for_function("document.querySelector('#grids td') && performance.now()")
        timings_ms = {"load": loaded.json_value()}
        page.wait_for_function("!document.querySelector('figure[aria-busy=true]')")
        for query in [*SEARCH_QUERIES, ""]:
            timings_ms[f"search {query!r}"] = page.evaluate(
                """async (query) => {
                    const input = document.getElementById("row-filter");
                    const start = performance.now();
                    await new Promise((resolve) => {
                        const grids = document.getElementById("grids");
                        const options = {childList: true, subtree: true};
                        new MutationObserver(resolve).observe(grids, options);
                        Object.assign(input, {value: query}).dispatchEvent(new Event("input"));
                    });
                    return performance.now() - start;
                }""",
                query,
            )
        timings_ms["sort"] = page.evaluate(
            """() => {
                const start = performance.now();
                document.querySelector("#grids th.left button").click();
                return performance.now() - start;
            }"""
        )
    return {name: milliseconds / 1000 for name, milliseconds in timings_ms.items()}


def measure_load_seconds(page_path):
    """Return the median seconds until search is usable and until all charts are rendered."""
    timings_ms = []
    with sync_playwright() as playwright:
        # Playwright turns Chromium's background networking off.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(PAGE_LOAD_COUNT):
            page = browser.new_page()
            page.goto(page_path.as_uri(), wait_until="commit")
            conditions = [
                "document.getElementById('table-search')?.oninput",
                "document.querySelector('#column figure') && "
                "!document.querySelector('figure[aria-busy=true]')",
            ]
            timings_ms.append(
                [
                    page.wait_for_function(f"({condition}) && performance.now()").json_value()
                    for condition in conditions
                ]
            )
            page.close()
    return [statistics.median(times) / 1000 for times in zip(*timings_ms, strict=True)]


def main(directory):
    if not (directory / "report" / REPORT_JSON).exists():
        write_report(directory)
    saved = SavedReport.open(Root.at(directory / "report"))
    wall_seconds, cpu_seconds = time.perf_counter(), time.process_time()
    files = render_html_files(saved)
    ReportDirectory(saved.root).add_files(files)
    wall_seconds, cpu_seconds = (
        time.perf_counter() - wall_seconds,
        time.process_time() - cpu_seconds,
    )
    changed_count = sum(table.status == "changed" for table in saved.report.tables.values())
    print(f"Changed tables:    {changed_count}")
    print(f"Writing:           {wall_seconds:.1f} s ({cpu_seconds:.1f} s of CPU)")
    sizes = {path: saved.root.get_path(path).stat().st_size for path in files}
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"Peak memory:       {peak_megabytes:,.0f} MB, with the comparison unless it was reused")
    print(f"All files:         {sum(sizes.values()):,} bytes in {len(sizes)}")
    print(f"First page:        {sizes[REPORT_HTML]:,} bytes")
    interactive_seconds, rendered_seconds = measure_load_seconds(saved.root.get_path(REPORT_HTML))
    print(f"Usable after:      {interactive_seconds:.2f} s")
    print(f"All charts after:  {rendered_seconds:.2f} s")
    write_wide_report(directory / "wide")
    for name, seconds in measure_row_seconds(directory / "wide/report" / REPORT_HTML).items():
        print(f"Wide table, {name}: {seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch_directory))
