"""Two deploys that write to one prefix at the same time."""

import itertools
from contextlib import suppress

import pytest
from support.pudl_deploys import (
    JSON,
    add_report_to_build,
    list_complete_reports,
    make_build,
    read_files,
)

from pudl_diff.datasets.root import Root
from pudl_diff.deploy import sync
from pudl_diff.errors import DeployError, PudlDiffError
from pudl_diff.storage.base import Store
from pudl_diff.utilities.concurrency import LOCAL_LIMITS


@pytest.fixture(params=["a-vs-b", "a-vs-c"], ids=["same_directory", "other_directory"])
def builds(request, tmp_path):
    baseline = make_build(tmp_path / "baseline", "v2026.9.0", 10) / "parquet"
    builds = [make_build(tmp_path / str(count), "nightly-2026-09-16", count) for count in (11, 12)]
    for build, name in zip(builds, ("a-vs-b", request.param), strict=True):
        add_report_to_build(build, baseline, name)
    return builds


def run_sync(build, target):
    sync.ReportSync(Root.at(build), Root.at(target), log=lambda _: None).run()


def run_interleaved(builds, target, is_trigger):
    """Sync `builds[0]`, and all of `builds[1]` before the write that `is_trigger` selects."""
    pending_builds, write_atomically = [builds[1]], Root.write_atomically

    def write_after_other_deploy(root, name, *arguments, **keywords):
        if pending_builds and is_trigger(name):
            run_sync(pending_builds.pop(), target)
        write_atomically(root, name, *arguments, **keywords)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Store, "limits", LOCAL_LIMITS)  # one write at a time
        monkeypatch.setattr(Root, "write_atomically", write_after_other_deploy)
        run_sync(builds[0], target)


def assert_reports_unmixed(files, builds):
    for name in list_complete_reports(files):
        prefix = f"pudl_diff/{name}/"
        candidates = [
            {path: data for path, data in read_files(build).items() if path.startswith(prefix)}
            for build in builds
        ]
        assert {path: data for path, data in files.items() if path.startswith(prefix)} in candidates


def test_sync_leaves_only_complete_reports_after_overlap_at_any_write(builds, tmp_path):
    for index in range(len(read_files(builds[0] / "pudl_diff")) + 1):  # and the journal
        target, counter = tmp_path / f"bucket{index}", itertools.count()
        with suppress(PudlDiffError):
            run_interleaved(builds, target, lambda _, c=counter, i=index: next(c) == i)
        assert next(counter) == index + 1
        assert_reports_unmixed(read_files(target), builds)
        run_sync(builds[1], target)
        assert read_files(target / "pudl_diff") == read_files(builds[1] / "pudl_diff")


def test_sync_retracts_json_written_after_other_deploy_in_bucket(builds, store):
    url = store.create_bucket()
    with pytest.raises(DeployError, match="Another deploy"):
        run_interleaved(builds, url, lambda name: name.endswith(JSON))
    assert f"pudl_diff/a-vs-b/{JSON}" not in store.names(url)
    assert_reports_unmixed(store.contents(url), builds)


def test_sync_retracts_json_of_other_deploy_whose_files_it_deleted(builds, tmp_path):
    target = tmp_path / "bucket"
    run_sync(builds[1], target)
    (json_path,) = target.rglob(JSON)
    content = json_path.read_bytes()
    json_path.unlink()

    def finish_other_deploy(line):
        if line.startswith("copy") and line.endswith(JSON) and "a-vs-c" in str(json_path):
            json_path.write_bytes(content)

    sync.ReportSync(Root.at(builds[0]), Root.at(target), log=finish_other_deploy).run()
    assert read_files(target / "pudl_diff") == read_files(builds[0] / "pudl_diff")
