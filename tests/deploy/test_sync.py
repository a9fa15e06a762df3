"""Uploads that are interrupted, corrupted or repeated."""

import itertools

import pytest
from support.loopback import Reply
from support.pudl_deploys import (
    JSON,
    WRITES,
    add_report_to_build,
    list_complete_reports,
    list_published_reports,
    make_build,
    read_files,
)
from support.timeouts import disable_retry_backoff

from pudl_diff.datasets.root import Root
from pudl_diff.deploy.run import run_deploy
from pudl_diff.deploy.staging import StagingDirectory
from pudl_diff.errors import DatasetError, DeployError


@pytest.fixture(scope="module")
def prepared_builds(tmp_path_factory):
    """Two prepared builds. The second replaces one report of the first, and drops the other."""
    directory = tmp_path_factory.mktemp("prepared")
    baseline = make_build(directory / "baseline", "v2026.9.0", 10) / "parquet"
    builds = []
    for row_count, names in ((11, ["a-vs-b", "outdated-vs-b"]), (12, ["a-vs-b"])):
        builds.append(
            build := make_build(directory / str(row_count), "nightly-2026-09-16", row_count)
        )
        for name in names:
            add_report_to_build(build, baseline, name)
        run_deploy("nightly-2026-09-16", "staging", outputs=build, prepare_only=True)
    return builds


def run_sync(build, url):
    StagingDirectory(Root.at(build)).sync_to(Root.at(url), log=lambda _: None, dry_run=False)


def read_report_files(build):
    return {name: data for name, data in read_files(build).items() if name.startswith("pudl_diff")}


@pytest.mark.slow
def test_sync_rerun_completes_after_failure_at_any_write(store, prepared_builds):
    old_build, new_build = prepared_builds
    url = f"{store.create_bucket()}/nightly"
    for write_count in itertools.count():
        store.delete(url)
        for name, data in read_report_files(old_build).items():
            store.put(f"{url}/{name}", data)
        fault = store.inject_fault(403, WRITES, after=write_count)
        try:
            run_sync(new_build, url)
            break
        except DatasetError:
            store.clear_faults()
        reports = list_complete_reports(store.contents(url))
        if "outdated-vs-b" not in reports:
            assert reports["a-vs-b"]["summary"]["rows_added"] == 2
        run_sync(new_build, url)
        assert store.contents(url) == read_report_files(new_build)
    assert fault.hits == 0
    assert write_count > len(read_report_files(new_build))


def test_sync_uploads_concurrently_and_rerun_writes_nothing(store, prepared_builds, monkeypatch):
    disable_retry_backoff(monkeypatch)
    url = store.create_bucket()
    store.latency = 0.05
    store.inject_fault(503, WRITES, times=2, after=2)
    run_sync(prepared_builds[0], url)
    assert store.max_concurrent_requests > 1
    assert len(list_published_reports(store.contents(url))) == 2
    store.clear_faults()
    store.reset_requests()
    run_sync(prepared_builds[0], url)
    assert store.find_requests(WRITES) == []


def test_sync_replaces_file_with_wrong_content_type(store, prepared_builds):
    url = store.upload(prepared_builds[1], store.create_bucket())
    run_sync(prepared_builds[1], url)
    assert store.content_type(f"{url}/pudl_diff/a-vs-b/{JSON}") == "application/json"
    assert store.content_type(f"{url}/pudl_diff/a-vs-b/pudl_diff_report.html")[:9] == "text/html"


@pytest.mark.parametrize("corrupt", [lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_sync_deletes_corrupted_upload_and_writes_no_json(store, prepared_builds, corrupt):
    url, name = store.create_bucket(), "pudl_diff/a-vs-b/plants_right_only.parquet"
    damaged = corrupt((prepared_builds[1] / name).read_bytes())
    store.inject_fault(
        lambda _: store.put(f"{url}/{name}", damaged), f"^(GET|HEAD) .*/{name}$", times=1
    )
    with pytest.raises(DeployError, match="wrong size or checksum"):
        run_sync(prepared_builds[1], url)
    assert not {name, f"pudl_diff/a-vs-b/{JSON}"} & {*store.names(url)}


def test_sync_verifies_by_download_if_etag_is_not_checksum(s3, prepared_builds):
    url = s3.create_bucket()

    def serve_with_opaque_etag(request):
        content = s3.contents(url).get(request.target.removeprefix("/bucket/"))
        if content and "range" in request.headers:
            first_offset, last_offset = map(
                int, request.headers["range"].removeprefix("bytes=").split("-")
            )
            return Reply(206, {"etag": '"0123"'}, content[first_offset : last_offset + 1])
        return content and Reply(200, {"etag": '"0123"'}, content)

    s3.inject_fault(serve_with_opaque_etag, "^(HEAD|GET) /bucket/")
    run_sync(prepared_builds[1], url)
    assert s3.contents(url) == read_report_files(prepared_builds[1])
    assert s3.count_bytes_sent(r"^GET /bucket/") == sum(
        map(len, read_report_files(prepared_builds[1]).values())
    )
