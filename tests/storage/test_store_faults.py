"""After a fault, a store returns the correct bytes by retrying, or an error with the cause."""

import os

import pytest
from support.timeouts import disable_retry_backoff, set_short_timeouts

from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError
from pudl_diff.storage import object_store

CONTENT = os.urandom(50_000)


@pytest.fixture(autouse=True)
def _disable_backoff(monkeypatch):
    disable_retry_backoff(monkeypatch)


@pytest.fixture
def root(store):
    store.put(f"{store.create_bucket()}/file", CONTENT)
    return Root.at(f"{store.scheme}://bucket")


@pytest.mark.parametrize("fault", [500, 503, "truncate_body", "stall_body", "no_response"])
def test_listing_and_download_retry_transient_fault(store, root, fault, tmp_path, monkeypatch):
    monkeypatch.setattr(object_store, "RANGE_BYTES", 20_000)
    if fault in ("stall_body", "no_response"):
        set_short_timeouts(monkeypatch)
    listing_fault = store.inject_fault(fault, "^GET", times=1)
    (file,) = root.list_directory().files.values()
    download_fault = store.inject_fault(fault, "^GET", times=2, after=1)
    root.download(file, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENT
    assert (listing_fault.hits, download_fault.hits) == (1, 2)


@pytest.mark.parametrize("fault", [500, 503])
def test_write_retries_whole_upload(store, root, fault):
    upload_fault = store.inject_fault(fault, "^(PUT|POST)", times=2)
    root.write("new", CONTENT)
    assert upload_fault.hits == 2
    assert store.get(f"{root}/new") == CONTENT


@pytest.mark.parametrize(
    ("fault", "cause", "attempt_counts"),
    [
        (403, "Denied|Forbidden", {"s3": 1, "gs": 1}),
        (500, "injected", {"s3": 5, "gs": 6}),
        (503, "injected", {"s3": 25, "gs": 6}),
        ("truncate_body", "(?i)payload", {"s3": 5, "gs": 6}),
    ],
)
def test_read_reports_persistent_fault_after_bounded_retries(
    store, root, fault, cause, attempt_counts, capfd
):
    store.inject_fault(fault)
    with pytest.raises(DatasetError, match=cause) as exception_info:
        root.read("file", (0, 1000))
    assert str(exception_info.value).startswith(f"Can't read {root}/file: ")
    assert len(store.requests) == attempt_counts[store.scheme]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("fault", [403, 500])
def test_failed_request_raises_instead_of_returning_nothing(store, root, fault):
    store.inject_fault(fault)
    for operation in (root.stat, root.list_directory, root.walk, root.delete):
        with pytest.raises(DatasetError):
            operation("file")


@pytest.mark.parametrize("fault", ["stall_body", "no_response"])
def test_read_times_out_on_persistent_stall(store, root, fault, monkeypatch):
    monkeypatch.setattr(object_store, "TOTAL_TIMEOUT_SECONDS", 0.3)
    store.inject_fault(fault)
    with pytest.raises(DatasetError, match=r"request timed out after 0\.3 s"):
        root.read("file", (0, 1000))


def test_failed_download_stops_requesting_ranges(store, root, tmp_path, monkeypatch):
    monkeypatch.setattr(object_store, "RANGE_BYTES", 50)
    file = root.stat("file")
    store.inject_fault(403)
    with pytest.raises(DatasetError):
        root.download(file, tmp_path / "copy")
    assert len(store.requests) < 100


def test_read_rejects_response_that_ignores_range(store, root):
    store.inject_fault(lambda request: request.headers.pop("range"))
    with pytest.raises(DatasetError, match="returned 50,000 bytes; expected 10"):
        root.read("file", (10, 20))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (403, "status 403"),
        (503, "status 503"),
        ("truncate_body", "payload"),
        ("stall_body", r"timed out after 0\.3 s"),
    ],
)
def test_http_error_names_cause(web, fault, cause, tmp_path, monkeypatch):
    web.put(f"{web.create_bucket()}/file", CONTENT)
    if fault == "stall_body":
        set_short_timeouts(monkeypatch)
    web.inject_fault(fault)
    root = Root.at(web.create_bucket())
    with pytest.raises(DatasetError, match=cause):
        root.download("file", tmp_path / "copy")
    if isinstance(fault, int):
        with pytest.raises(DatasetError, match=cause):
            root.stat("file")
