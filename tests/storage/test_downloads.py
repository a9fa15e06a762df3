"""Downloads are pinned to the listed version, verified, decoded and cancellable."""

import gzip
import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.loopback import Reply
from support.tables import write_dataset

from pudl_diff import compare_datasets
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DatasetError
from pudl_diff.storage import object_store
from pudl_diff.storage.checksums import have_equal_checksums
from pudl_diff.utilities.concurrency import use_cancellation_check

MIB = 1 << 20
CONTENT = os.urandom(1000)
DOWNLOAD_PATTERN = r"^GET /(?!storage/).*/file"


@pytest.fixture(params=["s3", "gcs", "web"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def left(tmp_path):
    return write_dataset(tmp_path / "left", {"t": {"id": [1, 2], "v": [1, 2]}}, {"t": ["id"]})


@pytest.fixture
def right(tmp_path):
    return write_dataset(tmp_path / "right", {"t": {"id": [1, 2], "v": [1, 3]}}, {"t": ["id"]})


def put_file(server, content=CONTENT, **options):
    url = server.create_bucket()
    server.put(f"{url}/file", content, **options)
    return Root.at(url), Root.at(url).stat("file")


def test_comparison_pins_every_read(server, left, right):
    url = server.upload(left, server.create_bucket())
    assert compare_datasets(url, right)["t"].report.rows.changed == 1
    requests = server.find_requests(r"^GET /(?!storage/).*/(t\.parquet|datapackage\.json)")
    assert len(requests) >= 2
    assert all("if-match" in r.headers or "generation=" in r.target for r in requests)


def test_download_of_replaced_file_fails(server, tmp_path):
    root, file = put_file(server)
    server.put(f"{root}/file", CONTENT[::-1])
    with pytest.raises(DatasetError, match="was replaced during the comparison"):
        root.download(file, tmp_path / "copy")


@pytest.mark.parametrize(
    ("fixture_name", "size_bytes", "options"),
    [
        ("s3", 1000, {}),
        ("s3", 11 * MIB, {"part_size": 5 * MIB}),
        ("gcs", 1000, {}),
        ("gcs", 1000, {"composite": True}),
    ],
)
def test_download_rejects_stale_bytes_of_same_size(
    request, tmp_path, fixture_name, size_bytes, options
):
    store = request.getfixturevalue(fixture_name)
    root, file = put_file(store, b"x" * size_bytes, **options)
    stale_reply = Reply(206, {}, bytes(min(size_bytes, object_store.RANGE_BYTES)))
    store.inject_fault(
        lambda r: r.headers["range"].startswith("bytes=0-") and stale_reply, DOWNLOAD_PATTERN
    )
    with pytest.raises(DatasetError, match="don't match the checksum"):
        root.download(file, tmp_path / "copy")


@pytest.mark.parametrize(
    ("etag", "headers"),
    [
        ("a" * 32, {"x-amz-server-side-encryption": "aws:kms"}),
        ("a" * 32, {"x-amz-storage-class": "EXPRESS_ONEZONE"}),
        ("1767225600-1000", {}),
    ],
)
def test_download_accepts_etag_that_is_not_md5(s3, tmp_path, etag, headers):
    s3.inject_fault(lambda _: Reply(200, {"etag": f'"{etag}"'} | headers, CONTENT))
    Root.at(s3.create_bucket()).download("file", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENT


def test_download_accepts_uneven_upload_parts(s3, tmp_path):
    parts = [CONTENT[:400], CONTENT[400:700], CONTENT[700:]]
    digest = hashlib.md5(b"".join(hashlib.md5(part).digest() for part in parts)).hexdigest()

    def serve_part(request):
        number = request.target.partition("partNumber=")[2]
        return Reply(200, {"etag": f'"{digest}-3"'}, parts[int(number) - 1] if number else CONTENT)

    s3.inject_fault(serve_part)
    Root.at(s3.create_bucket()).download("file", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENT


@pytest.mark.parametrize("etag", ["0" * 32 + "-1", "1767225600-1000"])
def test_have_equal_checksums_rejects_etags_that_are_not_digests(etag):
    file = FileMetadata("t.parquet", 1000, etag, etag)
    assert not have_equal_checksums(file, file)


@pytest.mark.parametrize("is_right_remote", [False, True])
def test_comparison_decodes_gzip_encoded_objects(server, left, right, is_right_remote):
    url = server.create_bucket()
    for path in left.iterdir():
        server.put(f"{url}/{path.name}", gzip.compress(path.read_bytes()), content_encoding="gzip")
    diff = compare_datasets(url, url if is_right_remote else right)
    assert diff["t"].report.rows == ((0, 0, 0, 2) if is_right_remote else (0, 1, 0, 1))


def test_web_redirect_is_not_requoted(web, tmp_path):
    root, _ = put_file(web)
    target = "/bucket/file?signature=a%2Fb%7Ec%3A"
    web.inject_fault(lambda _: Reply(302, {"location": target}), "/link")
    web.inject_fault(403, "^HEAD .*signature")
    root.download(root.stat("link"), tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENT
    assert {request.target for request in web.find_requests("signature")} == {target}


def test_web_403_for_missing_key_fails_only_that_table(web, left, right):
    descriptor = json.loads((left / "datapackage.json").read_text())
    descriptor["resources"].append({"name": "u"})
    (left / "datapackage.json").unlink()
    (left / "pudl_parquet_datapackage.json").write_text(json.dumps(descriptor))
    write_dataset(right, {"u": {"id": [1]}})
    web.inject_fault(403, r"/(datapackage\.json|u\.parquet)")
    report = compare_datasets(web.upload(left, web.create_bucket()), right).report
    assert (report.error, report.tables["t"].rows.changed) == (None, 1)
    assert "status 403" in report.tables["u"].error


@pytest.mark.parametrize(("etag", "is_modified"), [('"1"', False), ('W/"1"', True)])
def test_last_modified_is_ignored_only_with_strong_etag(web, etag, is_modified):
    counter = itertools.count()
    web.inject_fault(lambda _: Reply(200, {"etag": etag, "last-modified": next(counter)}, CONTENT))
    root = Root.at(web.create_bucket())
    assert bool(root.detect_modification(root.stat("file"))) == is_modified


@pytest.mark.parametrize("operation", ["stat", "read", "download"])
def test_cancellation_ends_stalled_call(server, operation, tmp_path):
    root, file = put_file(server)
    fault = server.inject_fault("no_response")
    arguments = {"stat": ["file"], "read": [file], "download": [file, tmp_path / "copy"]}

    def cancel_after_request():
        if fault.hits:
            raise KeyboardInterrupt

    def call_operation():
        with use_cancellation_check(cancel_after_request):
            getattr(root, operation)(*arguments[operation])

    with ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(call_operation).exception(), KeyboardInterrupt)
    assert fault.hits == 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_command_during_stalled_download(server, left, right, signal_number, tmp_path):
    requested = threading.Event()
    server.inject_fault(lambda _: requested.set() or server._released.wait(), r"^GET .*/t\.parquet")
    arguments = [
        "-l",
        server.upload(left, server.create_bucket()),
        "-r",
        right,
        "-o",
        tmp_path / "out",
    ]
    with subprocess.Popen([sys.executable, "-m", "pudl_diff", *arguments]) as process:
        try:
            assert requested.wait(60)
            process.send_signal(signal_number)
            assert process.wait(60) in (-signal_number, 128 + signal_number)
        finally:
            process.kill()
    assert len(server.find_requests(r"^GET .*/t\.parquet")) == 1
