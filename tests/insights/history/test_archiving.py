"""No run loses the history of a reused output directory, or applies it to other data."""

import json
import shutil
from compression import zstd
from itertools import pairwise

import pytest
from support.history_series import compare_builds, get_tag, list_labels, write_dataset

from pudl_diff.api.history import open_history
from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.history_archive import ARCHIVE_DIRECTORY
from pudl_diff.report_directory.layout import HISTORY_PATH
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import ReportDirectory

LABELS = ["b1-0", "b2-0", "b3-0"]


def write_builds(directory, prefix, count, table="plants"):
    return [
        write_dataset(directory / f"{prefix}{n}", {table: {"id": list(range(n + 1))}})
        for n in range(count)
    ]


def read_archives(output):
    return [path.read_bytes() for path in (output / ARCHIVE_DIRECTORY).glob("*")]


@pytest.fixture
def builds(tmp_path):
    return write_builds(tmp_path, "b", 5)


@pytest.fixture
def output(builds, tmp_path):
    for left, right in pairwise(builds[:4]):
        compare_builds(left, right, tmp_path / "report")
    return tmp_path / "report"


def test_series_continues_without_history_option(builds, output):
    assert list_labels(compare_builds(*builds[3:], output)) == [*LABELS, "b4-0"]
    assert read_archives(output) == []


@pytest.mark.parametrize(
    ("left", "right", "options"),
    [(3, 2, {}), (4, 3, {}), (3, 0, {}), (3, 4, {"where": "id > 0"}), (3, 4, {"key": ["typo"]})],
    ids=["swapped", "swapped with new build", "reversed", "limited", "failed"],
)
def test_comparison_without_entry_preserves_file(builds, output, left, right, options):
    expected = (output / HISTORY_PATH).read_bytes()
    compare_builds(builds[left], builds[right], output, **options)
    assert (output / HISTORY_PATH).read_bytes() == expected


def test_interrupted_run_preserves_series(builds, output):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_comparison(
            *map(Root.at, (*builds[3:], output)), ComparisonRequest(), on_progress=interrupt
        )
    assert [build.label for build in open_history(output).builds] == LABELS


@pytest.mark.parametrize(
    ("table", "is_nightly", "is_source"),
    [("plants", False, False), ("fuels", False, True), ("plants", True, True)],
)
def test_unrelated_comparison_archives_series(builds, output, table, is_nightly, is_source):
    expected = (output / HISTORY_PATH).read_bytes()
    sides = [
        write_dataset(output.parent / f"x{n}", {table: {"id": [n]}}, is_nightly and get_tag(n))
        for n in range(2)
    ]
    saved = compare_builds(*sides, output, history=[output] if is_source else [])
    assert (saved.report.history.build_count, saved.report.tables[table].history.build_count) == (
        1,
        0,
    )
    assert ARCHIVE_DIRECTORY in saved.report.history.warnings[0]
    assert read_archives(output) == [expected]
    [path] = (output / ARCHIVE_DIRECTORY).iterdir()
    assert [build.label for build in open_history(path).builds] == LABELS
    saved.copy_to(Root.at(output.parent / "copy"))
    assert read_archives(output.parent / "copy") == []
    assert list_labels(compare_builds(*builds[3:], output)) == [*LABELS, "b4-0"]


def test_unrelated_history_beside_baseline_is_not_inherited(output, tmp_path):
    left, right = write_builds(tmp_path, "x", 2, "fuels")
    shutil.copytree(output, left / "pudl_diff" / "private")
    assert list_labels(compare_builds(left, right)) == ["x1-0"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-3],
        lambda content: zstd.compress(zstd.decompress(content).replace(b":1}", b":2}", 1)),
    ],
    ids=["truncated", "later format"],
)
def test_unreadable_file_is_archived(builds, output, damage):
    expected = damage((output / HISTORY_PATH).read_bytes())
    (output / HISTORY_PATH).write_bytes(expected)
    assert ARCHIVE_DIRECTORY in compare_builds(*builds[3:], output).report.history.warnings[0]
    compare_builds(*builds[3:], output)
    assert read_archives(output) == [expected]


def test_copy_to_archives_history_of_target(output, tmp_path):
    expected = (output / HISTORY_PATH).read_bytes()
    other = compare_builds(*write_builds(tmp_path, "x", 2), tmp_path / "other")
    for _ in range(2):
        assert list_labels(other.copy_to(Root.at(output))) == ["x1-0"]
    assert read_archives(output) == [expected]


def test_delete_report_preserves_history_in_bucket(s3, builds, output):
    root = Root.at(s3.upload(output, f"{s3.create_bucket('reports')}/report"))
    ReportDirectory(root).delete_report()
    assert [name.rpartition("/")[0] for name in root.walk()] == [ARCHIVE_DIRECTORY]
    run_comparison(*map(Root.at, builds[3:]), root, ComparisonRequest())
    assert list_labels(SavedReport.open(root)) == [*LABELS, "b4-0"]


def test_datasets_with_constant_id_form_series(builds, tmp_path):
    for path in (build / "datapackage.json" for build in builds):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"id": "doi:10.5281/1"}))
    for left, right in [*pairwise(builds), (builds[4], builds[4]), (builds[4], builds[3])]:
        saved = compare_builds(left, right, tmp_path / "report")
    assert list_labels(saved) == ["b1", "b2", "b3", "b4"]
