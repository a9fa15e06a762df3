"""Downloads from a bucket, counted at the server."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.downloads import encode_table, open_table

from pudl_diff.datasets.download import DownloadCache
from pudl_diff.errors import DatasetError
from pudl_diff.storage import object_store
from pudl_diff.storage.s3 import S3Store
from pudl_diff.utilities.concurrency import MAX_CONCURRENT_RANGES

MIB = 1 << 20
DOWNLOAD_PATTERN = r"^GET /(?!storage/)"  # GCS sends metadata as a body too


def build_parquet(size_bytes, seed=0):
    """Files of equal `size_bytes` have the same footer for any `seed`."""
    columns = {"blob": [random.Random(seed).randbytes(size_bytes)]}
    return encode_table(columns, compression="none", write_statistics=False, use_dictionary=False)


def get_footer(data):
    return data[-8 - int.from_bytes(data[-8:-4], "little") :]


def upload_table(store, data, bucket="bucket", **options):
    url = store.create_bucket(bucket)
    store.put(f"{url}/t.parquet", data, **options)
    table = open_table(url)
    store.reset_requests()
    return table


@pytest.fixture
def write_local_table(tmp_path):
    def write_table(data):
        (tmp_path / "t.parquet").write_bytes(data)
        return open_table(tmp_path)

    return write_table


@pytest.fixture
def cache():
    with DownloadCache() as cache:
        yield cache


parametrize_uploads = pytest.mark.parametrize(
    ("fixture_name", "size_bytes", "options"),
    [
        ("s3", 100_000, {}),
        ("s3", 100_000, {"part_size": 5 * MIB}),
        ("s3", 11 * MIB, {"part_size": 5 * MIB + 123}),
        ("gcs", 100_000, {}),
        ("gcs", 3 * MIB, {"composite": True}),
    ],
    ids=["etag", "one part", "three parts", "md5", "crc32c"],
)


@parametrize_uploads
def test_fetch_table_pair_reads_only_footer_of_unchanged_table(
    request, write_local_table, cache, fixture_name, size_bytes, options
):
    store, data = request.getfixturevalue(fixture_name), build_parquet(size_bytes)
    left, right = cache.fetch_table_pair(
        upload_table(store, data, **options), right_input := write_local_table(data)
    )
    assert left == right == [right_input.root.get_path("t.parquet")]
    assert store.count_bytes_sent() == len(get_footer(data))
    assert len(store.requests) == (2 if size_bytes > 5 * MIB else 1)


@parametrize_uploads
def test_fetch_table_pair_downloads_once_if_only_checksum_differs(
    request, write_local_table, cache, fixture_name, size_bytes, options
):
    store, left_content, right_input = (
        request.getfixturevalue(fixture_name),
        build_parquet(size_bytes),
        build_parquet(size_bytes, seed=1),
    )
    assert (len(left_content), get_footer(left_content)) == (
        len(right_input),
        get_footer(right_input),
    )
    baseline = upload_table(store, left_content, **options)
    left, right = cache.fetch_table_pair(baseline, write_local_table(right_input))
    assert (left[0].read_bytes(), right[0].read_bytes()) == (left_content, right_input)
    assert cache.fetch_table(baseline) == left
    assert store.count_bytes_sent(DOWNLOAD_PATTERN) <= len(left_content)


def test_checksum_tries_common_part_sizes_if_unreported(s3, write_local_table, cache):
    data = build_parquet(11 * MIB)
    s3.inject_fault(403, "partNumber")
    left, right = cache.fetch_table_pair(
        upload_table(s3, data, part_size=10 * MIB), write_local_table(data)
    )
    assert left == right


def test_fetch_table_pair_downloads_if_etag_is_unreproducible(s3, write_local_table, cache):
    data = build_parquet(11 * MIB)
    s3.inject_fault(403, "partNumber")
    left, right = cache.fetch_table_pair(
        upload_table(s3, data, part_size=7 * MIB), write_local_table(data)
    )
    assert left != right
    assert left[0].read_bytes() == data


def test_fetch_table_pair_reads_only_footers_of_equal_objects(s3, gcs, cache):
    data = build_parquet(100_000)
    left, right = cache.fetch_table_pair(upload_table(s3, data), upload_table(gcs, data))
    assert left == right
    assert pq.read_metadata(left[0]).num_rows == 1
    assert s3.count_bytes_sent() == gcs.count_bytes_sent() == 16 << 10


def test_fetch_table_pair_reads_footer_longer_than_first_range(s3, gcs, cache):
    buffer = io.BytesIO()
    pq.write_table(pa.table({f"column_{i}": [i] for i in range(300)}), buffer)
    data = buffer.getvalue()
    (path,), _ = cache.fetch_table_pair(upload_table(s3, data), upload_table(gcs, data))
    assert pq.read_metadata(path).num_columns == 300
    assert s3.count_bytes_sent() == len(get_footer(data)) > 16 << 10


def test_fetch_table_pair_downloads_once_if_checksum_algorithms_differ(s3, gcs, cache):
    data = build_parquet(100_000)
    left, right = cache.fetch_table_pair(
        upload_table(s3, data), upload_table(gcs, data, composite=True)
    )
    assert left == right
    assert left[0].read_bytes() == data
    assert (s3.count_bytes_sent(), gcs.count_bytes_sent(DOWNLOAD_PATTERN)) == (
        len(get_footer(data)),
        len(data),
    )


def test_cache_downloads_each_content_once(s3, gcs, cache):
    left_content, right_input = build_parquet(100_000), build_parquet(120_000)
    nightly, stable = (
        upload_table(s3, left_content, "nightly"),
        upload_table(s3, left_content, "stable"),
    )
    build = upload_table(gcs, right_input)
    pairs = [cache.fetch_table_pair(baseline, build) for baseline in (nightly, stable)]
    assert pairs[0] == pairs[1]
    assert [paths[0].read_bytes() for paths in pairs[0]] == [left_content, right_input]
    assert s3.count_bytes_sent() == len(left_content) + len(get_footer(left_content))
    assert gcs.count_bytes_sent(DOWNLOAD_PATTERN) == len(right_input)


def test_cache_reads_local_file_once_for_two_baselines(s3, write_local_table, cache, monkeypatch):
    data = build_parquet(11 * MIB)
    baselines = [upload_table(s3, data, name, part_size=5 * MIB) for name in ("nightly", "stable")]
    right_input, lengths = write_local_table(data), []

    class CountingFile(io.FileIO):
        def read(self, length=-1):
            lengths.append(len(block := super().read(length)))
            return block

    monkeypatch.setattr(Path, "open", lambda path, mode: CountingFile(path, mode))
    for baseline in baselines:
        left, right = cache.fetch_table_pair(baseline, right_input)
        assert left == right
    assert len(data) <= sum(lengths) < len(data) + 100_000


def test_fetch_table_pair_downloads_only_changed_part(store, tmp_path, cache):
    parts = [build_parquet(50_000, seed) for seed in range(6)]
    directory = tmp_path / "t.parquet"
    directory.mkdir()
    for index, data in enumerate(parts):
        (directory / f"{index}.parquet").write_bytes(data)
    url = store.upload(tmp_path, store.create_bucket())
    (directory / "4.parquet").write_bytes(build_parquet(60_000))
    left, right = cache.fetch_table_pair(open_table(url), open_table(tmp_path))
    assert [path.read_bytes() for path in left] == parts
    assert [index for index in range(6) if left[index] != right[index]] == [4]


def test_concurrent_downloads_share_range_limit(s3, monkeypatch):
    monkeypatch.setattr(object_store, "RANGE_BYTES", 1000)
    data = build_parquet(10_000)
    table = upload_table(s3, data)
    active_ranges, active_counts = [], []
    read = S3Store.read

    def read_and_count(self, url, byte_range, pinned):
        active_ranges.append(byte_range)
        active_counts.append(len(active_ranges))
        try:
            return read(self, url, byte_range, pinned)
        finally:
            active_ranges.pop()

    def fetch_content(_):
        with DownloadCache() as cache:
            return cache.fetch_table(table)[0].read_bytes()

    monkeypatch.setattr(S3Store, "read", read_and_count)
    s3.latency = 0.05
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(fetch_content, range(10))) == {data}
    assert s3.max_concurrent_requests > 1
    assert max(active_counts) <= MAX_CONCURRENT_RANGES


@pytest.mark.parametrize(
    ("replacement", "change_kind"),
    [
        (None, "deleted"),
        (build_parquet(50_000, seed=1), "replaced"),
        (build_parquet(100), "replaced"),
    ],
    ids=["deleted", "same size", "smaller"],
)
def test_download_rejects_modified_file_and_deletes_scratch(
    store, replacement, change_kind, tmp_path, monkeypatch
):
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(tmp_path))
    monkeypatch.setattr(object_store, "RANGE_BYTES", 10_000)
    table = upload_table(store, build_parquet(50_000))
    url = f"{table.root}/t.parquet"
    store.inject_fault(
        lambda _: store.put(url, replacement) if replacement else store.delete(url),
        DOWNLOAD_PATTERN,
        times=1,
        after=2,
    )
    with (
        pytest.raises(DatasetError, match=f"{url} was {change_kind} during"),
        DownloadCache() as cache,
    ):
        cache.fetch_table(table)
    assert list(tmp_path.iterdir()) == []


def test_cancellation_check_ends_download(s3, monkeypatch):
    def raise_interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(object_store, "RANGE_BYTES", 100)
    table = upload_table(s3, build_parquet(100_000))
    with pytest.raises(KeyboardInterrupt), DownloadCache(raise_interrupt) as cache:
        cache.fetch_table(table)
    assert len(s3.requests) < 200


@pytest.mark.parametrize("data", [b"", b"PAR1", b"not Parquet at all", b"\xff" * 8 + b"PAR1"])
def test_fetch_table_pair_returns_invalid_file_for_reader_to_reject(
    s3, gcs, write_local_table, cache, data
):
    for right in (upload_table(gcs, data), write_local_table(data)):
        (path,), _ = cache.fetch_table_pair(
            upload_table(s3, data, right.root.scheme + "left"), right
        )
        with pytest.raises((pa.ArrowException, OSError)):
            pq.read_metadata(path)
