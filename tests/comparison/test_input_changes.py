"""Assembly verifies that the inputs are still the files that were compared."""

import pytest
from support.tables import write_table

from pudl_diff.comparison.assemble import assemble_report
from pudl_diff.comparison.compare import compare_table
from pudl_diff.comparison.plan import plan_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.writer import ReportDirectory

FIRST_PART = "parts.parquet/0.parquet"
CHANGES = [
    ("write", "single.parquet", "single.parquet was replaced", ["single"]),
    ("delete", "single.parquet", "gained or lost files during the comparison: single", ["single"]),
    ("write", "added.parquet", "gained or lost files during the comparison: added", []),
    ("write", FIRST_PART, "0.parquet was replaced", ["parts"]),
    ("delete", FIRST_PART, "0.parquet was deleted", ["parts"]),
    ("write", "parts.parquet/2.parquet", "2.parquet was added", ["parts"]),
]


@pytest.fixture
def roots(tmp_path):
    for side, value in (("left", 1), ("right", 2)):
        for name in ("single.parquet", FIRST_PART, "parts.parquet/1.parquet"):
            write_table(tmp_path / side / name, {"x": [value]})
    return {side: Root.at(tmp_path / side) for side in ("left", "right")}


def compare_and_assemble(tmp_path, roots, change_inputs, **options):
    directory = ReportDirectory(Root.at(tmp_path / "out"))
    left, right = map(open_dataset, roots.values())
    plan, tasks = plan_comparison(left, right, directory, ComparisonRequest(DiffOptions(**options)))
    results = [compare_table(task) for task in tasks]
    assert all(result.row_files for result in results)
    change_inputs()
    return assemble_report(plan, results, tasks=tasks).report


def check_change_is_detected(tmp_path, roots, side, change):
    action, name, message, stale_tables = change
    content = write_table(tmp_path / "replacement.parquet", {"x": [3]}).read_bytes()
    assert len(content) == roots[side].stat("single.parquet").size

    def change_inputs():
        roots[side].write(name, content) if action == "write" else roots[side].delete(name)

    report = compare_and_assemble(tmp_path, roots, change_inputs)
    assert message in report.error
    assert (report.verdict, report.summary.failed_tables) == ("error", stale_tables)
    tables_with_files = {path.name.split("_")[0] for path in tmp_path.glob("out/*.parquet")}
    assert tables_with_files == {"single", "parts"} - set(stale_tables)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("change", CHANGES)
def test_assembly_detects_local_change(tmp_path, roots, side, change):
    check_change_is_detected(tmp_path, roots, side, change)


@pytest.mark.parametrize("change", [CHANGES[0], CHANGES[-1]])
def test_assembly_detects_bucket_change(tmp_path, roots, store, change):
    roots["left"] = Root.at(store.upload(tmp_path / "left", store.create_bucket()))
    check_change_is_detected(tmp_path, roots, "left", change)


def test_assembly_ignores_unselected_tables(tmp_path, roots):
    def change_inputs():
        for name in ("added.parquet", FIRST_PART):
            write_table(tmp_path / "right" / name, {"x": [3]})

    report = compare_and_assemble(tmp_path, roots, change_inputs, tables=["single"])
    assert report.success
