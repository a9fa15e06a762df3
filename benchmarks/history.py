"""What a full history adds to a comparison's CPU time, and to the size of its HTML page.

    python -m benchmarks.history [CHANGED_TABLES_PER_BUILD]

The baseline has two published reports, as `nightly/` does, each with 730 builds of 380 tables.
"""

import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.root import Root
from pudl_diff.insights.history.file import serialize_history
from pudl_diff.insights.history.series import MAX_BUILD_COUNT, BuildEntry, BuildIdentity
from pudl_diff.report_directory.layout import HISTORY_PATH, REPORT_HTML
from pudl_diff.views.renderers import get_renderers

TABLES = [f"core_bench__yearly_generation_fuel_table_{index}" for index in range(380)]
COLUMNS = ["net_generation_mwh", "fuel_consumed_mmbtu", "capacity_factor"]
DEFAULT_CHANGED_TABLE_COUNT = 40
RUN_COUNT = 3


def create_identity(day):
    created = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(day)
    tag = f"nightly-{created.date()}"
    sha = random.Random(day).randbytes(20).hex()
    return BuildIdentity(key=tag, label=tag, id=sha[:32], git_sha=sha, created=created)


def generate_entry(day, changed_count):
    """Half of the changed tables change in every build. Every file's size varies."""
    generator = random.Random(day)
    recurring_count = changed_count // 2
    others = generator.sample(TABLES[recurring_count:], changed_count - recurring_count)
    changes = {}
    for name in [*TABLES[:recurring_count], *others]:
        columns = {column: generator.randint(1, 5000) for column in COLUMNS}
        changes[name] = (generator.randint(0, 50), max(columns.values()), 0, columns, ())
    build = create_identity(day)
    return BuildEntry(
        build=build,
        predecessor=create_identity(day - 1),
        compared_at=build.created,
        tables=TABLES,
        row_counts=[100_000 * index + day for index in range(len(TABLES))],
        sizes=[generator.randint(20_000_000, 20_100_000) for _ in TABLES],
        changes=changes,
    )


def write_build(directory, day, changed_count):
    directory.mkdir()
    for index, name in enumerate(TABLES):
        values = [1.0, day if index < changed_count else 2.0]
        frame = pl.DataFrame({"id": [1, 2]} | dict.fromkeys(COLUMNS, values), strict=False)
        frame.write_parquet(directory / f"{name}.parquet")
    build = create_identity(day)
    resources = [{"name": name, "schema": {"primaryKey": ["id"]}} for name in TABLES]
    descriptor = {"id": build.id, "git_tags": [build.label], "resources": resources}
    (directory / "datapackage.json").write_text(json.dumps(descriptor))
    return directory


def measure_comparison(left, right, output):
    """Return the CPU seconds of a comparison with all of its views, and the page's bytes."""
    start = time.process_time()
    roots = map(Root.at, (left, right, output))
    run_comparison(*roots, ComparisonRequest(), renderers=get_renderers(html=True))
    return time.process_time() - start, (output / REPORT_HTML).stat().st_size


def main(directory, changed_count):
    left = write_build(directory / "left", MAX_BUILD_COUNT, changed_count)
    right = write_build(directory / "right", MAX_BUILD_COUNT + 1, changed_count)
    nightly = shutil.copytree(left, directory / "nightly")
    entries = [generate_entry(day, changed_count) for day in range(MAX_BUILD_COUNT + 1)]
    for name, series in (("a-vs-b", entries[1:]), ("stable-vs-b", entries[:-1])):
        Root.at(nightly / "pudl_diff" / name).write(HISTORY_PATH, serialize_history(series))
    del entries, series
    output = directory / "report"
    measure_comparison(left, right, output)  # loads the libraries
    added_seconds = []
    for _ in range(RUN_COUNT):
        base_seconds, base_bytes = measure_comparison(left, right, output)
        seconds, page_bytes = measure_comparison(nightly, right, output)
        added_seconds.append(seconds - base_seconds)
    print(f"CPU without history: {base_seconds:.2f} s")
    print(f"CPU added, median of {RUN_COUNT}: {statistics.median(added_seconds):.2f} s")
    print(f"Added to the page: {page_bytes - base_bytes:,} bytes")
    print(f"History file: {(output / HISTORY_PATH).stat().st_size:,} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else DEFAULT_CHANGED_TABLE_COUNT)
