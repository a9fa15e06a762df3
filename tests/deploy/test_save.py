"""Saving reports with their build."""

from support.pudl_deploys import (
    JSON,
    add_report_to_build,
    list_complete_reports,
    list_indexed_reports,
    make_build,
    read_files,
)

from pudl_diff.datasets.root import Root
from pudl_diff.deploy.save import save_reports


def test_save_reports_replaces_failed_reports_and_keeps_successful_ones(tmp_path):
    baseline = make_build(tmp_path / "baseline", "v2026.9.0", 10) / "parquet"
    saved_build, local_build = (
        make_build(tmp_path / name, "nightly-2026-09-16", 11) for name in "ab"
    )
    add_report_to_build(saved_build, baseline, "earlier-vs-x")
    add_report_to_build(saved_build, tmp_path / "absent", "failed-vs-x")
    original_files = read_files(saved_build)
    add_report_to_build(local_build, baseline, "earlier-vs-x")
    (local_build / "pudl_diff/earlier-vs-x" / JSON).unlink()

    save_reports(Root.at(local_build), Root.at(saved_build), print)
    assert read_files(saved_build) == original_files

    add_report_to_build(local_build, baseline, "new-vs-x")
    save_reports(Root.at(local_build), Root.at(saved_build), print)
    final_files = read_files(saved_build)
    assert list(list_complete_reports(final_files)) == ["earlier-vs-x", "new-vs-x"]
    assert list_indexed_reports(final_files) == ["earlier-vs-x", "new-vs-x"]
    assert all(
        final_files[name] == data
        for name, data in original_files.items()
        if "failed-vs" not in name
    )
