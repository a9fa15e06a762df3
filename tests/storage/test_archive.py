"""Zip archives as roots."""

import io
import json
import pickle
import stat
import struct
import threading
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.downloads import encode_table, fetch_content, open_table

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError
from pudl_diff.storage import archive

DESCRIPTOR = json.dumps(
    {"id": "build", "resources": [{"name": "t", "schema": {"primaryKey": ["id"]}}]}
)


def encode_archive(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with (
        warnings.catch_warnings(action="ignore"),
        zipfile.ZipFile(buffer, "w", compression) as file,
    ):
        for name, content in members:
            file.writestr(name, content)
    return buffer.getvalue()


def declare_size(content, size_bytes):
    """Overwrite the last member's uncompressed size in the central directory."""
    offset = content.rindex(b"PK\x01\x02") + 24
    return content[:offset] + struct.pack("<I", size_bytes) + content[offset + 4 :]


@pytest.fixture
def open_content(tmp_path):
    def open_content(content):
        (tmp_path / "data.zip").write_bytes(content)
        return open_dataset(Root.at(tmp_path / "data.zip"))

    return open_content


@pytest.mark.parametrize("prefix", ["", "top dir/"])
@pytest.mark.parametrize("kind", ["local", "s3", "gcs", "web", "web without ranges"])
def test_run_comparison_reads_archive(request, tmp_path, monkeypatch, kind, prefix):
    members = {
        "t.parquet": encode_table({"id": [0, 1], "value": [1, 2]}),
        "pudl_parquet_datapackage.json": DESCRIPTOR,
    }
    content = encode_archive((prefix + name, data) for name, data in members.items())
    if kind == "local":
        (location := tmp_path / "old.zip").write_bytes(content)
    else:
        store = request.getfixturevalue(kind.split()[0])
        store.serves_ranges = kind != "web without ranges"
        store.put(location := f"{store.create_bucket(kind.replace(' ', '-') * 2)}/old.zip", content)
    for name in ("new", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(tmp_path / "scratch"))
    (tmp_path / "new/t.parquet").write_bytes(encode_table({"id": [0, 1], "value": [1, 3]}))
    roots = map(Root.at, (location, tmp_path / "new", tmp_path / "report"))
    report = run_comparison(*roots, ComparisonRequest()).report
    assert (report.error, report.tables["t"].rows.changed) == (None, 1)
    assert (report.left_dataset.root, report.left_dataset.id) == (str(location), "build")
    assert report.tables["t"].left_table_path.replace("%20", " ") == f"{location}/{prefix}t.parquet"
    assert not list((tmp_path / "scratch").iterdir())
    if kind == "web without ranges":
        assert len(store.find_requests("^GET")) == 2


def test_unpickled_table_fetches_only_its_member_and_is_cached(s3):
    members = [("t.parquet", b"small"), ("large.parquet", bytes(1_000_000))]
    s3.put(url := f"{s3.create_bucket()}/data.zip", encode_archive(members, zipfile.ZIP_STORED))
    pickled_table = pickle.dumps(open_table(url))
    assert fetch_content(pickle.loads(pickled_table), use_cache=True) == b"small"
    assert s3.count_bytes_sent() < 2000
    s3.reset_requests()
    assert fetch_content(pickle.loads(pickled_table), use_cache=True) == b"small"
    assert not s3.requests


def test_members_are_read_concurrently_after_one_read_of_index(s3, monkeypatch):
    members = {f"{name}.parquet": name.encode() * 100 for name in "tuv"}
    s3.put(url := f"{s3.create_bucket()}/data.zip", encode_archive(members.items()))
    root = open_table(url).root
    container, barrier = Root.at(url).store, threading.Barrier(len(members), timeout=30)
    read = container.read

    def read_together(*arguments):
        barrier.wait()
        return read(*arguments)

    monkeypatch.setattr(container, "read", read_together)
    with ThreadPoolExecutor(len(members)) as pool:
        assert list(pool.map(root.read, members)) == list(members.values())


def test_fetch_table_fails_if_archive_was_replaced(store):
    store.put(url := f"{store.create_bucket()}/data.zip", encode_archive([("t.parquet", b"first")]))
    table = open_table(url)
    store.put(url, encode_archive([("t.parquet", b"other")]))
    with pytest.raises(DatasetError, match="was replaced during"):
        fetch_content(table)


@pytest.mark.parametrize(
    ("names", "expected_tables"),
    [
        (["a/b/t.parquet", "a/.DS_Store", "__MACOSX/a/b/._t.parquet", "a/"], ["t"]),
        (["./t.parquet", "u\\part-0.parquet"], ["t", "u"]),
        (["t/year=1/a.parquet", "t/year=2/a.parquet"], ["t"]),
        (["top/t/year=1/a.parquet"], ["t"]),
        (["part-0.parquet", "part-1.parquet"], ["data"]),
    ],
)
def test_open_dataset_finds_tables_below_top_directory(open_content, names, expected_tables):
    assert list(open_content(encode_archive((n, b"x") for n in names)).tables) == expected_tables


def test_open_dataset_reads_directory_named_like_archive(tmp_path):
    (tmp_path / "data.zip").mkdir()
    (tmp_path / "data.zip/t.parquet").touch()
    assert list(open_dataset(Root.at(tmp_path / "data.zip")).tables) == ["t"]


def test_open_dataset_reports_missing_archive(s3, web):
    for store in (s3, web):
        url = f"{store.create_bucket()}/data.zip"
        assert open_dataset(Root.at(url)).error == f"There is no zip archive at {url}"


def build_symlink_member():
    member = zipfile.ZipInfo("link.parquet")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("../u.parquet", "outside the archive"),
        ("a/../../u.parquet", "outside the archive"),
        ("..\\u.parquet", "outside the archive"),
        ("/u.parquet", "outside the archive"),
        ("C:/u.parquet", "outside the archive"),
        ("t.parquet", "two members"),
        ("./t.parquet", "two members"),
        (build_symlink_member(), "symbolic link"),
    ],
)
def test_open_dataset_rejects_unsafe_member(open_content, member, message):
    assert message in open_content(encode_archive([("t.parquet", b"x"), (member, b"x")])).error


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_ARCHIVE_BYTES", 100, "archive size"),
        ("MAX_ARCHIVE_BYTES", 5000, "extracted size"),
        ("MAX_MEMBER_COUNT", 1, "member count 2"),
        ("MAX_CENTRAL_DIRECTORY_BYTES", 100, "central directory size"),
    ],
)
def test_open_dataset_rejects_archive_over_limit(open_content, monkeypatch, limit, value, message):
    monkeypatch.setattr(archive, limit, value)
    error = open_content(encode_archive([("t.parquet", bytes(9000)), ("u.parquet", b"")])).error
    assert message in error
    assert "over the limit" in error


def test_open_dataset_rejects_high_compression_ratio(open_content):
    content = declare_size(encode_archive([("t.parquet", b"x")]), 4_000_000_000)
    assert "100 times the archive size" in open_content(content).error


@pytest.mark.parametrize(
    "content", [b"", b"text" * 100, encode_archive([("t.parquet", b"x")])[:-9]]
)
def test_open_dataset_rejects_invalid_archive(open_content, content):
    assert "not a valid zip archive" in open_content(content).error


@pytest.mark.parametrize(("declared_bytes", "message"), [(10, "CRC"), (2_000_000, "declares")])
def test_fetch_table_rejects_incorrect_declared_size(open_content, declared_bytes, message):
    content = declare_size(encode_archive([("t.parquet", bytes(1_000_000))]), declared_bytes)
    with pytest.raises(DatasetError, match=message):
        fetch_content(open_content(content).tables["t"])


def test_fetch_table_rejects_unbounded_compression_method(open_content):
    dataset = open_content(encode_archive([("t.parquet", b"x")], zipfile.ZIP_BZIP2))
    with pytest.raises(DatasetError, match="Deflate"):
        fetch_content(dataset.tables["t"])
