"""Count what comparing with a bucket costs, at S3 and GCS servers on loopback.

    python benchmarks/buckets.py

It prints a Markdown table, and needs the `dev` extra and 1 GB each of memory and disk. Linux only.
"""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.datasets.root import Root
from pudl_diff.utilities.formatting import format_bytes

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.hourly_tables import build_table_change, write_hourly_table
from support.stores import FakeGcsServer, FakeS3Server, redirect_clients_to_loopback

SMALL_TABLE_COUNT = 200
LARGE_ROW_COUNT = 3_000_000
HOURLY_ROW_COUNT = 1_000_000
PART_BYTES = 8 << 20
LATENCY_SECONDS = 0.05


def write_tables(directory, table_count, row_count, *, edited=False):
    directory.mkdir()
    for index in range(table_count):
        values = np.random.default_rng(index).random(row_count)
        values[row_count // 2] += edited
        table = pa.table({"id": np.arange(row_count), "value": values})
        options = {"compression": "none", "use_dictionary": False, "row_group_size": 100_000}
        pq.write_table(table, directory / f"t{index}.parquet", **options)
    return directory


def get_size_bytes(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


def run_comparison_command(store, left, right, *, changed_count, cache_directory=None):
    """Run the command, check its result, and return its wall time."""
    store.reset_requests()
    with tempfile.TemporaryDirectory() as output, tempfile.TemporaryDirectory() as empty_cache:
        variables = os.environ | {"PUDL_DIFF_CACHE": str(cache_directory or empty_cache)}
        command = [Path(sys.executable).with_name("pudl_diff"), "-l", left, "-r", right]
        start_time = time.perf_counter()
        result = subprocess.run(
            [*command, "-o", output], capture_output=True, text=True, env=variables
        )
        seconds = time.perf_counter() - start_time
        if result.returncode != int(bool(changed_count)):
            sys.exit(f"Exit code {result.returncode} for {left}:\n{result.stdout}{result.stderr}")
        summary = json.loads(Path(output, "pudl_diff_report.json").read_text())["summary"]
    if summary["changed_table_count"] != changed_count:
        sys.exit(f"Incorrect result for {left}: {summary}")
    return seconds


def format_traffic(store):
    return f"{len(store.requests):,} requests, {format_bytes(store.count_bytes_sent())}"


def read_process_statistic(file, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self", file).read_text())[1])


def measure_download_memory(url, table_count):
    """Return the growth in peak resident bytes while `table_count` tables download at once."""
    tables = list(open_dataset(Root.at(url)).tables.values())[:table_count]
    initial_value = read_process_statistic("status", "VmRSS")
    with DownloadCache() as cache, ThreadPoolExecutor(table_count) as pool:
        list(pool.map(cache.fetch_table, tables))
    return (read_process_statistic("status", "VmHWM") - initial_value) * 1024


def measure_checksum_bytes_read(urls, directory):
    build, *baselines = (open_dataset(Root.at(root)).tables["t0"] for root in (directory, *urls))
    initial_value = read_process_statistic("io", "rchar")
    with DownloadCache() as cache:
        for baseline in baselines:
            left, right = cache.fetch_table_pair(baseline, build)
            assert left == right
    return read_process_statistic("io", "rchar") - initial_value


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def benchmark_large_table(s3, gcs, work_directory):
    large_directory = write_tables(work_directory / "big", 1, LARGE_ROW_COUNT)
    edited = write_tables(work_directory / "big edited", 1, LARGE_ROW_COUNT, edited=True)
    size = format_bytes(get_size_bytes(large_directory))
    for name, store, options in (
        ("S3", s3, {}),
        ("S3, uploaded in parts", s3, {"part_size": PART_BYTES}),
        ("GCS, MD5", gcs, {}),
        ("GCS, CRC32C only", gcs, {"composite": True}),
    ):
        url = store.upload(large_directory, f"{store.scheme}://bucket/nightly", **options)
        run_comparison_command(store, url, large_directory, changed_count=0)
        yield f"An unchanged table of {size} ({name})", format_traffic(store)
        run_comparison_command(store, url, edited, changed_count=1)
        yield f"The same with one value changed ({name})", format_traffic(store)
    urls = [
        s3.upload(large_directory, f"s3://bucket/{name}", part_size=PART_BYTES)
        for name in ("a", "b")
    ]
    bytes_read = run_in_subprocess(measure_checksum_bytes_read, urls, large_directory)
    yield "Read from disk to prove it equal to two baselines", format_bytes(bytes_read)

    for index in range(10):
        s3.put(f"s3://bucket/ten/t{index}.parquet", large_directory / "t0.parquet")
    for table_count in (1, 10):
        growth_bytes = run_in_subprocess(measure_download_memory, "s3://bucket/ten", table_count)
        yield (
            f"Memory for downloading such tables, {table_count} at once (S3)",
            format_bytes(growth_bytes),
        )


def benchmark_changed_table(s3, gcs, work_directory):
    """Exit with an error if a run exceeds its target fraction of the baseline's bytes."""
    targets = {"appended": 0.05, "one column": 0.25, "scattered": 1.05}
    for writer, (change, target) in product(("polars", "pyarrow"), targets.items()):
        old, new = (
            write_hourly_table(table, work_directory / side, writer)
            for side, table in zip("ab", build_table_change(change, HOURLY_ROW_COUNT), strict=True)
        )
        size_bytes = old.stat().st_size
        for name, store, options in (
            ("S3, uploaded in parts", s3, {"part_size": PART_BYTES}),
            ("GCS, MD5", gcs, {}),
        ):
            url = store.upload(old.parent, f"{store.scheme}://bucket/hourly", **options)
            runs = {change: target} | ({"repeated": 0.02} if change == "scattered" else {})
            with tempfile.TemporaryDirectory() as cache:
                for run, max_fraction in runs.items():
                    run_comparison_command(
                        store, url, new.parent, changed_count=1, cache_directory=cache
                    )
                    fraction = store.count_bytes_sent() / size_bytes
                    case = f"{format_bytes(size_bytes)} written by {writer}, {run} ({name})"
                    yield case, f"{format_traffic(store)}, {fraction:.2%}"
                    if fraction > max_fraction:
                        sys.exit(f"{case}: over the target of {max_fraction:.0%}")


def benchmark_small_tables(s3, work_directory):
    small_directory = write_tables(work_directory / "small", SMALL_TABLE_COUNT, 1000)
    edited = write_tables(work_directory / "small edited", SMALL_TABLE_COUNT, 1000, edited=True)
    url = s3.upload(small_directory, "s3://bucket/small")
    total_size = format_bytes(get_size_bytes(small_directory))
    for state, right, changed_count in (
        ("unchanged", small_directory, 0),
        ("changed", edited, SMALL_TABLE_COUNT),
    ):
        s3.latency = 0
        baseline_seconds = run_comparison_command(s3, url, right, changed_count=changed_count)
        yield (f"{SMALL_TABLE_COUNT} {state} tables, {total_size} (S3)", format_traffic(s3))
        s3.latency = LATENCY_SECONDS
        delayed_seconds = run_comparison_command(s3, url, right, changed_count=changed_count)
        yield (
            f"The same at {LATENCY_SECONDS * 1000:.0f} ms a request",
            f"{delayed_seconds:.1f} s instead of {baseline_seconds:.1f} s, up to "
            f"{s3.max_concurrent_requests} requests at once; "
            f"one by one they would add {len(s3.requests) * LATENCY_SECONDS:.1f} s",
        )


def main():
    s3, gcs = FakeS3Server(), FakeGcsServer()
    redirect_clients_to_loopback(s3, gcs)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for store in (s3, gcs):
        store.start().create_bucket()
    print("| Case | Cost |\n|---|---|")
    with tempfile.TemporaryDirectory() as work_directory:
        for rows in (
            benchmark_large_table(s3, gcs, Path(work_directory)),
            benchmark_changed_table(s3, gcs, Path(work_directory)),
            benchmark_small_tables(s3, Path(work_directory)),
        ):
            for case, cost in rows:
                print(f"| {case} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
