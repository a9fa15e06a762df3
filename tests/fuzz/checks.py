"""Running one seed: generate a case, compare it, and check every result."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.testing import assert_frame_equal
from support.reference_diff import subtract_multiset

from fuzz import engine_probes, reference
from fuzz.cases import generate_case
from fuzz.values import to_rows
from fuzz.writers import write_table
from pudl_diff.comparison.compare import compare_table
from pudl_diff.comparison.plan import plan_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.insights.findings import describe_table_changes
from pudl_diff.report_directory.writer import ReportDirectory


def run_seed(seed):
    """Check the case of `seed`, and return the names of the paths and features that it covered."""
    random = Random(seed)
    case = generate_case(random)
    writer_seeds = 2 * seed, 2 * seed + (not case.has_same_layout)
    coverage = {f"key: {case.key_kind}"}
    writers = []
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        try:
            for side, writer_seed in zip(("left", "right"), writer_seeds, strict=True):
                table = getattr(case, side)
                writer, paths = write_table(Random(f"w{writer_seed}"), table, directory / side)
                writers.append(writer)
                coverage |= {f"writer: {writer}", "part files" if paths[1:] else "single file"}
                for path in paths:
                    coverage |= check_decoders(path, case.memory_bytes)
            return coverage | check_comparison(case, directory)
        except BaseException as error:
            schema = ", ".join(f"{field.name}: {field.type}" for field in case.left.schema)
            error.add_note(
                f"{len(case.left)} and {len(case.right)} rows of ({schema}), {writers=}, "
                f"key={case.key}, rtol={case.rtol}, atol={case.atol}, "
                f"memory_bytes={case.memory_bytes}\n"
                f"Reproduce with: make fuzz SEED={seed} DURATION=0"
            )
            raise


def check_decoders(path, memory_bytes):
    try:
        pq.read_table(path)
    except pa.ArrowException, OSError:
        return {"file unreadable by pyarrow"}
    if (frames := engine_probes.decode_with_both(path, memory_bytes)) is None:
        return set()
    assert_frame_equal(*frames, check_exact=True)
    return {"decoders compared"}


def check_comparison(case, directory):
    options = DiffOptions(rtol=case.rtol, atol=case.atol, key=case.key or None)
    datasets = (open_dataset(Root.at(directory / side)) for side in ("left", "right"))
    output_directory = directory / "report"
    report_directory = ReportDirectory(Root.at(output_directory))
    _, (task,) = plan_comparison(*datasets, report_directory, ComparisonRequest(options))
    with engine_probes.record_paths() as paths:
        report = compare_table(
            task, memory_pool=engine_probes.create_memory_pool(case.memory_bytes)
        )
    assert report.error is None, report.error

    sides = to_rows(case.left), to_rows(case.right)
    expected = reference.count_row_changes(*sides, case.key, (case.rtol, case.atol))
    actual = report.rows.added, report.rows.changed, report.rows.removed
    if report.row_diff.compared.is_upper_bound:
        paths.add("upper bound")
        assert min(a - e for a, e in zip(actual, expected, strict=True)) >= 0, (actual, expected)
    else:
        assert actual == expected, f"added, changed, removed: {actual}, expected {expected}"
    assert report.rows.unchanged + report.rows.changed + report.rows.removed == len(case.left)
    if any(actual):
        profile_json = (output_directory / report.profile_path).read_bytes()
        profile = TableProfile.model_validate_json(profile_json)
        assert describe_table_changes(report, profile, options)
        check_row_files(case, sides, report, profile, output_directory)
    return paths


def check_row_files(case, sides, report, profile, output_directory):
    """Check that the row files contain the differing rows, and that the column counts match."""
    tolerance, counts = (case.rtol, case.atol), report.rows
    summaries = report.row_diff.left_only_parquet, report.row_diff.right_only_parquet
    files = [to_rows(read_row_file(output_directory / summary.path)) for summary in summaries]
    expected_lengths = [counts.changed + counts.removed, counts.changed + counts.added]
    assert list(map(len, files)) == expected_lengths, "row file lengths"
    for file_rows, table_rows in zip(files, sides, strict=True):
        extra_rows = subtract_multiset(file_rows, table_rows)
        assert not extra_rows, f"row file has a row that is not in its table: {extra_rows[0]}"
    unchanged_rows = map(subtract_multiset, sides, files, strict=True)
    remaining_counts = reference.count_row_changes(*unchanged_rows, case.key, tolerance)
    assert remaining_counts == (0, 0, 0), f"rows outside the row files differ: {remaining_counts}"

    runs = profile.left_runs, profile.right_runs
    changed_rows = map(select_changed_rows, files, runs, strict=True)
    pairs = list(zip(*changed_rows, strict=True))
    assert len(pairs) == counts.changed, "changed rows in the row files"
    for left, right in pairs:
        assert reference.get_key(left, case.key) == reference.get_key(right, case.key)
    expected = dict(reference.count_column_changes(pairs, tolerance))
    assert report.column_changes == expected, f"{report.column_changes}, expected {expected}"


def read_row_file(path):
    try:
        return pq.read_table(path)
    except pa.ArrowInvalid:  # pyarrow cannot read a null fixed-size list from any writer.
        return pl.read_parquet(path).to_arrow()


def select_changed_rows(rows, runs):
    kinds = (kind for kind, length in runs for _ in range(length))
    return [row for row, kind in zip(rows, kinds, strict=True) if kind == "changed"]
