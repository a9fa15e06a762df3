"""Which comparisons enter the series, and how they inherit and recover it."""

import json
import shutil
from compression import zstd
from pathlib import Path

import pytest
from support.history_series import (
    compare_builds,
    get_tag,
    list_labels,
    write_dataset,
    write_series,
)

from pudl_diff.api.history import open_history
from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.root import Root
from pudl_diff.insights.history.loading import read_saved_history
from pudl_diff.insights.history.recording import HistoryPolicy
from pudl_diff.report_directory.layout import HISTORY_PATH, REPORT_JSON

TAGS = [get_tag(day) for day in range(1, 4)]
RELEASED_REPORTS = Path(__file__).parents[2] / "released_reports"


def make_plants(value):
    return {"id": [1, 2], "name": ["confidential", str(value)]}


def write_next_build(directory, tag=get_tag(4), value=4, **fields):  # noqa: B008
    return write_dataset(directory / "next", {"plants": make_plants(value)}, tag, **fields)


@pytest.fixture
def builds(tmp_path):
    return write_series(tmp_path / "builds", map(make_plants, range(4)))


@pytest.fixture
def nightly(builds, tmp_path):
    return shutil.copytree(builds[-1], tmp_path / "public" / "nightly")


def test_comparison_inherits_series_beside_baseline(nightly, tmp_path):
    saved = compare_builds(nightly, write_next_build(tmp_path))
    assert list_labels(saved) == [*TAGS, get_tag(4)]
    assert (saved.report.history.entry_label, saved.report.history.warnings) == (get_tag(4), [])
    history = saved.report.tables["plants"].history
    assert (history.classification, history.changed_build_count) == ("unknown", 3)
    text = zstd.decompress(saved.root.read(HISTORY_PATH)).decode()
    assert '"name":1' in text
    assert "confidential" not in text
    assert "/" not in text


@pytest.mark.parametrize(
    ("tag", "options"),
    [
        (None, {}),
        ("branch-2026-01-05-0900-abc-fix", {}),
        ("v2026.1.0", {}),
        (get_tag(4), {"tables": ["plants"]}),
        (get_tag(4), {"where": "id > 1"}),
        (get_tag(3), {}),
        (get_tag(2), {}),
    ],
    ids=["local", "branch", "release", "tables", "where", "same night", "earlier night"],
)
def test_other_comparison_uses_series_without_entering_it(nightly, tmp_path, tag, options):
    tables = {"plants": make_plants(9), "fuels": {"id": [1]}}
    saved = compare_builds(nightly, write_dataset(tmp_path / "next", tables, tag, run=1), **options)
    assert saved.report.history.entry_label is None
    assert saved.root.read(HISTORY_PATH) == next(nightly.rglob("history.*")).read_bytes()
    assert saved.report.tables["plants"].history.build_count > 0


def test_stable_baseline_with_nightly_tag_adds_no_entry(nightly, builds, tmp_path):
    stable = shutil.copytree(builds[1], nightly.with_name("stable"))
    assert list_labels(compare_builds(stable, write_next_build(tmp_path))) == TAGS


@pytest.mark.parametrize(("tag", "expected"), [("v2025.12.0", None), (None, get_tag(4))])
def test_nightly_job_adds_entry_unless_baseline_is_release(tmp_path, tag, expected):
    left = write_dataset(tmp_path / "left", {"plants": make_plants(0)}, tag)
    roots = map(Root.at, (left, write_next_build(tmp_path, None), tmp_path / "report"))
    policy = HistoryPolicy(nightly_tag=get_tag(4))
    saved = run_comparison(*roots, ComparisonRequest(history_policy=policy))
    assert saved.report.history.entry_label == expected


def test_baseline_older_than_predecessor_adds_no_entry(builds, tmp_path):
    saved = compare_builds(builds[1], write_next_build(tmp_path), history=[builds[-1]])
    assert list_labels(saved) == TAGS


def test_failed_comparison_passes_series_on(nightly, tmp_path):
    build = write_next_build(tmp_path)
    (build / "plants.parquet").write_bytes(b"truncated")
    saved = compare_builds(nightly, build)
    assert (saved.report.verdict, list_labels(saved)) == ("error", TAGS)


def test_rerun_replaces_entry_and_ignores_it_in_classification(nightly, tmp_path):
    output = tmp_path / "report"
    compare_builds(nightly, write_next_build(tmp_path), output)
    rerun = write_dataset(
        tmp_path / "rerun", {"plants": {"id": [1], "name": [""]}}, get_tag(4), run=1
    )
    saved = compare_builds(nightly, rerun, output, history=[output])
    entries = read_saved_history(saved).entries
    assert (len(entries), entries[-1].get_record("plants").removed) == (4, 1)
    assert saved.report.tables["plants"].history.build_count == 3


def test_datasets_without_descriptors_form_series_in_one_output_directory(tmp_path):
    output = tmp_path / "report"
    paths = [write_dataset(tmp_path / f"v{n}", {"plants": make_plants(n)}) for n in range(4)]
    for path in paths:
        (path / "datapackage.json").unlink()
    for left, right in ((0, 1), (1, 2), (2, 3), (2, 3), (0, 3)):
        saved = compare_builds(paths[left], paths[right], output, history=[output])
        assert (saved.report.history.entry_label is None) == (right > left + 1)
    assert list_labels(saved) == ["v1", "v2", "v3"]
    assert open_history(output).notes == []


def test_history_in_output_directory_survives_interrupted_run(builds, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    output = Root.at(shutil.copytree(next((builds[-1] / "pudl_diff").iterdir()), tmp_path / "out"))
    sides = (Root.at(builds[0]), Root.at(builds[1]))
    with pytest.raises(KeyboardInterrupt):
        run_comparison(
            *sides, output, ComparisonRequest(history_roots=[output]), on_progress=interrupt
        )
    assert [build.label for build in open_history(output.url).builds] == TAGS


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"damaged")])
def test_unreadable_history_is_reported_and_recovered(nightly, builds, tmp_path, damage):
    damage(next(nightly.rglob("history.*")))
    build = write_next_build(tmp_path)

    saved = compare_builds(nightly, build)
    assert saved.report.verdict == "fail"
    assert ["Can't read the history" in text for text in saved.report.history.warnings] == [True]
    assert list_labels(saved) == [get_tag(3), get_tag(4)]

    assert list_labels(compare_builds(nightly, build, history=[builds[2]])) == [*TAGS, get_tag(4)]
    shutil.copytree(builds[2], nightly.with_name("stable"))
    assert list_labels(compare_builds(nightly, build)) == [*TAGS, get_tag(4)]


def test_absent_history_is_reported(nightly, builds, tmp_path):
    shutil.rmtree(nightly / "pudl_diff")
    build = write_next_build(tmp_path)
    assert compare_builds(nightly, build).report.history.warnings == [
        f"No history was found for the baseline, {get_tag(3)}."
    ]
    saved = compare_builds(nightly, build, tmp_path / "report", [builds[1], tmp_path / "typo"])
    missing_path, missing_entry = saved.report.history.warnings
    assert "typo: no directory or" in missing_path
    assert missing_entry.endswith(f"The last entry is {get_tag(1)}.")
    assert open_history(tmp_path / "report").notes == [
        f"No entry records the changes between {get_tag(1)} and {get_tag(3)}."
    ]


def test_listing_failure_is_warning(s3, nightly, tmp_path):
    url = s3.upload(nightly, f"{s3.create_bucket('reports')}/nightly")
    s3.inject_fault(403, "^(GET|HEAD)")
    saved = compare_builds(nightly, write_next_build(tmp_path), history=[url])
    assert saved.report.verdict == "fail"
    assert saved.report.history.warnings[0].startswith("History may be missing. Can't list s3://")


@pytest.mark.parametrize("version", ["1.1.0", "1.2.0"])
def test_earlier_formats_are_imported_from_json(builds, version):
    expected = open_history(builds[-1]).render("plants", format="json")
    for path in builds[0].parent.rglob(REPORT_JSON):
        report = json.loads(path.read_text()) | {"schema_version": version}
        del report["history"]
        path.write_text(json.dumps(report))
        (path.parent / HISTORY_PATH).unlink()
    assert open_history(builds[0].parent).render("plants", format="json") == expected


def test_released_report_is_imported():
    history = open_history(RELEASED_REPORTS)
    assert "plants" in [table.table for table in history.ranked_tables]
