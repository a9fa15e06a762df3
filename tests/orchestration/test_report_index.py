"""The index page and text summary in the report root."""

import codecs
import shutil

import pytest
from support.browser import launch_chromium, open_monitored_page
from support.dagster_runs import ONE_EDIT, TAG, VS_NIGHTLY, VS_STABLE, write_build

from pudl_diff.datasets.root import Root
from pudl_diff.views.report_index import INDEX_FILES


def read_index_texts(report_root):
    return [(report_root / name).read_text("utf-8-sig") for name in INDEX_FILES]


def test_index_shows_and_links_each_report(build_environment, run_nightly_job):
    root, table_name = build_environment.report_root, "<img src=x onerror=alert(1)>é{0}"
    write_build(build_environment.public / "stable", None, {table_name: [1]}, descriptor=None)
    write_build(build_environment.parquet, None, {table_name: [2]}, descriptor=None)

    metadata = run_nightly_job().materialized["pudl_diff"]

    assert metadata["index"].value == str(root / "index.html")
    assert metadata["index_summary"].value == str(root / "pudl_diff_summary.txt")
    assert (root / "pudl_diff_summary.txt").read_bytes().startswith(codecs.BOM_UTF8)
    with (
        launch_chromium() as browser,
        open_monitored_page(browser, allowed_url_prefix=root.as_uri()) as page,
    ):
        page.goto((root / "index.html").as_uri())
        for text in (page.inner_text("body"), read_index_texts(root)[1]):
            assert f"CHANGED {table_name}" in text
            assert metadata["nightly/headline"].value in text
            assert metadata["stable/headline"].value in text
        page.get_by_role("link", name=VS_STABLE).click()
        assert page.url.startswith((root / VS_STABLE / "pudl_diff_report.html").as_uri())


@pytest.mark.parametrize("root_path", ["output/pudl_diff", "archive"])
def test_index_covers_earlier_report_only_while_current(
    build_environment, run_nightly_job, tmp_path, root_path
):
    root = tmp_path / root_path
    run_nightly_job(baselines="stable", report_root=str(root))
    run_nightly_job(baselines="nightly", report_root=str(root))
    for text in read_index_texts(root):
        assert (VS_NIGHTLY in text, VS_STABLE in text) == (True, True)
    write_build(build_environment.parquet, TAG, ONE_EDIT)

    run_nightly_job(baselines="nightly", report_root=str(root))

    for text in read_index_texts(root):
        assert (VS_NIGHTLY in text, VS_STABLE in text) == (True, False)


def test_index_states_failures_without_local_paths(build_environment, run_nightly_job, tmp_path):
    shutil.rmtree(build_environment.public / "stable")
    build_environment.report_root.mkdir()
    (build_environment.report_root / VS_NIGHTLY).write_text("not a directory")

    run = run_nightly_job()

    for text in read_index_texts(build_environment.report_root):
        assert "The comparison against nightly wrote no report" in text
        assert f"baseline-vs-{TAG}" in text
        assert tmp_path.name not in text
    assert run.check_results == (False, False)


@pytest.mark.parametrize("name", INDEX_FILES)
def test_asset_preserves_user_file(build_environment, run_nightly_job, name):
    root, content = build_environment.report_root, "A user's notes.\n" * 20
    root.mkdir()
    (root / name).write_text(content)

    run = run_nightly_job(baselines="nightly")

    assert ((root / name).read_text(), run.check_results) == (content, (True, True))
    assert f"Did not write {name}" in run.log
    assert len(run.materialized["pudl_diff"].keys() & {"index", "index_summary"}) == 1


def test_invalid_setting_removes_index_but_disabled_asset_does_not(
    build_environment, run_nightly_job
):
    paths = [build_environment.report_root / name for name in INDEX_FILES]
    run_nightly_job(baselines="nightly")
    run_nightly_job(run=False)
    assert [path.exists() for path in paths] == [True, True]

    run_nightly_job(rtol=-1.0)

    assert [path.exists() for path in paths] == [False, False]


def test_index_is_replaced_in_bucket(build_environment, run_nightly_job, s3):
    root = Root.at(s3.create_bucket("reports"))
    run_nightly_job(baselines="nightly", report_root=str(root))
    assert b"Parity" in root.read("index.html")
    write_build(build_environment.parquet, TAG, ONE_EDIT)

    run_nightly_job(baselines="nightly", report_root=str(root))

    assert [b"1 of 2 tables changed" in root.read(name) for name in INDEX_FILES] == [True, True]
