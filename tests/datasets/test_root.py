"""Roots on the local file system, S3, GCS and HTTP."""

import os
import pickle
from pathlib import Path

import pytest
from support.loopback import Reply

from pudl_diff.config import defaults
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, SettingsError
from pudl_diff.storage import object_store

SPECIAL_NAMES = [
    "a b+c.parquet",
    "100%25 [x]*.parquet",
    "what?v=1#2.parquet",
    "café ü 表.parquet",
    "{0}&<a>'\".parquet",
    "year=2024/a::b.parquet",
]


@pytest.fixture(params=["disk", "s3", "gcs"])
def root(request, tmp_path):
    if request.param == "disk":
        return Root.at(tmp_path / "in here")
    return Root.at(request.getfixturevalue(request.param).create_bucket() + "/in here")


@pytest.mark.parametrize(
    ("location", "url"),
    [
        ("s3://bucket/nightly/", "s3://bucket/nightly"),
        ("S3://bucket", "s3://bucket"),
        ("gcs://bucket/a b", "gs://bucket/a b"),
        ("https://127.0.0.1/my data/", "https://127.0.0.1/my%20data"),
        ("https://127.0.0.1/a%20b/?sig=x%2By/", "https://127.0.0.1/a%20b?sig=x%2By/"),
        ("file:///data/a%20b", "/data/a b"),
    ],
)
def test_root_at_normalizes_location(location, url):
    assert Root.at(location).url == url


@pytest.mark.parametrize(
    "location", ["", "s3://", "gs:///x", "ftp://x/y", "https://", "https://[x", "a\0b", "file://x"]
)
def test_root_at_rejects_invalid_location(location):
    with pytest.raises(SettingsError):
        Root.at(location)


def test_root_at_error_omits_credentials_in_bucket_url():
    with pytest.raises(SettingsError, match="bucket name") as exception_info:
        Root.at("s3://key:hunter2@bucket/nightly")
    assert "hunter2" not in str(exception_info.value)


@pytest.mark.parametrize(
    ("location", "parent", "name"),
    [
        ("/data/t.parquet", "/data", "t.parquet"),
        ("s3://bucket/t.parquet", "s3://bucket", "t.parquet"),
        ("s3://bucket.parquet", "s3://bucket.parquet", ""),
        ("https://127.0.0.1/a/b c?x=1", "https://127.0.0.1/a?x=1", "b c"),
    ],
)
def test_split_returns_parent_and_basename(location, parent, name):
    assert Root.at(location).split() == (Root.at(parent), name)


def test_root_operations_accept_special_characters(root, tmp_path):
    for name in SPECIAL_NAMES:
        root.write(name, name.encode())
    files = root.walk()
    assert sorted(files) == sorted(SPECIAL_NAMES)
    assert root.list_directory().subdirectories == ["year=2024"]
    assert list(root.list_directory("year=2024").files) == ["year=2024/a::b.parquet"]
    for name, file in files.items():
        assert root.stat(name) == file
        assert root.read(name) == name.encode()
        assert root.read(name, (1, 4)) == name.encode()[1:4]
        root.download(name, tmp_path / "copy")
        assert (tmp_path / "copy").read_bytes() == name.encode()
        root.delete(name)
    assert root.walk() == {}


def test_root_operations_handle_missing_file(root):
    root.write("directory/file", b"x")
    assert (
        root.stat("absent") is root.stat("directory") is root.stat("directory/file/below") is None
    )
    assert root.walk("absent") == root.walk("dir") == root.walk("directory/file") == {}
    root.delete("absent")
    with pytest.raises(DatasetError, match=r"(?i)Can't read .*/absent: .*no such file"):
        root.read("absent")


def test_write_atomically_changes_version(root):
    root.write_atomically("file", b"one")
    original_file = root.stat("file")
    root.write_atomically("file", b"two")
    assert root.stat("file").version != original_file.version
    assert list(root.walk()) == ["file"]


def test_read_rejects_range_past_end(root):
    root.write("file", b"short")
    with pytest.raises(DatasetError, match="returned 3 bytes; expected 8"):
        root.read("file", (2, 10))


def test_read_and_download_accept_empty_file(root, tmp_path):
    root.write("empty", b"")
    root.download("empty", tmp_path / "copy")
    assert root.read("empty", (0, 0)) == (tmp_path / "copy").read_bytes() == b""


def test_root_survives_pickling(root):
    root.write("file", b"content")
    assert pickle.loads(pickle.dumps(root)).read("file") == b"content"


def test_list_directory_skips_concurrently_deleted_file(tmp_path, monkeypatch):
    (tmp_path / "z").touch()
    monkeypatch.setattr(
        Path, "iterdir", lambda directory: iter([directory / "gone", directory / "z"])
    )
    assert list(Root.at(tmp_path).list_directory().files) == ["z"]


def test_multipart_upload_round_trips(store, tmp_path, monkeypatch):
    monkeypatch.setattr(object_store, "_UPLOAD_PART_BYTES", 5 << 20)
    data = os.urandom(11 << 20)
    (tmp_path / "big").write_bytes(data)
    root = Root.at(store.create_bucket())
    root.write("big.zip", tmp_path / "big")
    assert len(store.find_requests("partNumber|upload_id")) == 3
    assert store.content_type(f"{root}/big.zip") == "application/zip"
    root.download("big.zip", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == data


def test_list_directory_follows_pagination(store):
    url = store.create_bucket()
    names = [f"t{index:04}.parquet" for index in range(1005)]
    for name in [*names, "z/below"]:
        store.put(f"{url}/nightly/{name}", b"x")
    listing = Root.at(url).list_directory("nightly")
    assert list(listing.files) == [f"nightly/{name}" for name in names]
    assert listing.subdirectories == ["nightly/z"]
    assert len(store.requests) == 2

    store.inject_fault(403, "(?i)token")
    with pytest.raises(DatasetError, match="Can't list"):
        Root.at(url).list_directory("nightly")


def test_walk_skips_directory_markers(s3):
    url = s3.create_bucket()
    for name in ("nightly/", "nightly/sub/", "nightly/t.parquet"):
        s3.put(f"{url}/{name}", b"")
    assert list(Root.at(f"{url}/nightly").walk()) == ["t.parquet"]


def test_missing_bucket_raises_error(store):
    root = Root.at(f"{store.scheme}://absent/nightly")
    with pytest.raises(DatasetError, match="no such bucket"):
        root.list_directory()
    with pytest.raises(DatasetError, match="no such bucket"):
        root.write("file", b"x")


def test_public_bucket_is_read_anonymously_and_path_style(s3):
    s3.put(f"{s3.create_bucket(defaults.PUBLIC_BUCKET)}/nightly/file", b"content")
    assert os.environ["AWS_ACCESS_KEY_ID"]
    root = Root.at(defaults.NIGHTLY_ROOT)
    assert root.list_directory().files["file"] == root.stat("file")
    assert root.read("file") == b"content"
    assert not any("authorization" in request.headers for request in s3.requests)
    assert all(request.target.startswith("/pudl.catalyst.coop") for request in s3.requests)
    # With an endpoint that is an IP address, requests alone wouldn't show these.
    client = root.store._client.s3.meta
    assert (client.region_name, client.config.s3["addressing_style"]) == ("us-west-2", "path")


@pytest.mark.parametrize(
    ("bucket", "authenticated", "region"),
    [("private", False, "us-east-1"), (defaults.PUBLIC_BUCKET, True, "us-west-2")],
)
def test_write_uses_ambient_credentials(s3, bucket, authenticated, region):
    Root.at(s3.create_bucket(bucket), authenticated=authenticated).write("file", b"x")
    signature = s3.requests[-1].headers["authorization"]
    assert os.environ["AWS_ACCESS_KEY_ID"] in signature
    assert f"/{region}/" in signature


def test_requester_pays_bucket_requires_billing_project(gcs, monkeypatch, tmp_path):
    message = "Bucket is a requester pays bucket but no user project provided."
    body = f'{{"error": {{"code": 400, "message": "{message}"}}}}'.encode()
    gcs.inject_fault(lambda request: "userProject=payer" in request.target or Reply(400, {}, body))
    url = gcs.create_bucket()
    with pytest.raises(DatasetError, match="requester-pays: set GCP_BILLING_PROJECT"):
        Root.at(url).list_directory()

    explicit_root = Root.at(url, billing_project="payer")
    monkeypatch.setenv("GCP_BILLING_PROJECT", "payer")
    for root in (explicit_root, Root.at(url)):
        root.write("file", b"content")
        root.download("file", tmp_path / "copy")
        assert list(root.walk()) == ["file"]
        assert (tmp_path / "copy").read_bytes() == b"content"
        root.delete("file")


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_http_root_is_readable_only(web, tmp_path, serves_ranges):
    web.serves_ranges = serves_ranges
    root = Root.at(web.create_bucket("my data"))
    for name in SPECIAL_NAMES:
        web.put(f"{web.create_bucket('my data')}/{name}", name.encode())
        assert root.stat(name).size == len(name.encode())
        root.download(name, tmp_path / "copy")
        assert root.read(name) == (tmp_path / "copy").read_bytes() == name.encode()
    assert root.stat("absent") is None
    with pytest.raises(DatasetError, match="no directory listing"):
        root.list_directory()
    with pytest.raises(DatasetError, match="read-only"):
        root.write("file", b"x")


@pytest.mark.parametrize("fault", [403, 404, 500, "truncate_body"])
def test_http_credentials_are_sent_but_not_displayed(web, tmp_path, fault):
    web.put(f"{web.create_bucket()}/file", b"content")
    root = Root.at(web.create_bucket().replace("://", "://me:hunter2@") + "?sig=a%2Bhunter3")
    assert root.read("file") == b"content"
    assert web.requests[0].target == "/bucket/file?sig=a%2Bhunter3"
    assert web.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="

    web.inject_fault(fault)
    with pytest.raises(DatasetError) as exception_info:
        root.download("file", tmp_path / "copy")
    assert "hunter" not in f"{exception_info.value} {root} {root!r}"
