"""Reuse of local column chunks, counted at the server."""

import base64
import io
import random
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption
from support.downloads import open_table
from support.hourly_tables import build_hourly_table, build_table_change, write_hourly_table
from support.loopback import Reply

from pudl_diff.datasets.chunk_reuse import plan_chunk_reuse
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.datasets.partial_download import _coalesce_ranges, _subtract_ranges
from pudl_diff.errors import DatasetError

OBJECT_PATTERN = r"^GET /(?!storage/).*\.parquet"


def list_ranges(store):
    headers = (request.headers["range"] for request in store.find_requests(OBJECT_PATTERN))
    return sorted(tuple(map(int, header.removeprefix("bytes=").split("-"))) for header in headers)


def fetch_baseline(store, old_content, directory, *, use_cache=False, **options):
    """Fetch `old_content`, check the copy, and return the fraction of its bytes that were sent."""
    url = store.create_bucket() if not store.requests else f"{store.scheme}://bucket"
    if not store.names(url):
        store.put(f"{url}/t.parquet", old_content, **options)
    store.reset_requests()
    with DownloadCache(use_cache=use_cache) as downloads:
        [path], _ = downloads.fetch_table_pair(open_table(url), open_table(directory))
        assert path.read_bytes() == old_content
    assert all(left[1] < right[0] for left, right in pairwise(list_ranges(store)))
    return store.count_bytes_sent() / len(old_content)


def encode_table(columns, **options):
    """Without compression, changed values within the same bounds leave the footer unchanged."""
    buffer = io.BytesIO()
    options = {"compression": "none", "use_dictionary": False, "row_group_size": 5000} | options
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


@pytest.fixture
def columns():
    values = np.random.default_rng(0).random((16, 20_000))
    values[:, ::5000], values[:, 1::5000] = -1, 2
    return {f"c{index}": column for index, column in enumerate(values)}


@pytest.fixture(scope="module", params=["polars", "pyarrow"])
def writer(request):
    return request.param


@pytest.mark.parametrize(
    ("change", "max_fraction"),
    [("appended", 0.05), ("one column", 0.25), ("scattered", 1.05), ("shuffled", 1.05)],
)
def test_fetch_table_pair_meets_byte_targets(s3, gcs, tmp_path, writer, change, max_fraction):
    old, new = build_table_change(change, 400_000)
    old_content = write_hourly_table(old, tmp_path / "old", writer).read_bytes()
    directory = write_hourly_table(new, tmp_path / "new", writer).parent
    assert len(old_content) > 5 << 20
    for store, options in ((s3, {}), (s3, {"part_size": 5 << 20}), (gcs, {})):
        store.reset()
        fraction = fetch_baseline(store, old_content, directory, use_cache=True, **options)
        assert fraction <= max_fraction
        if (change, writer) == ("appended", "polars"):
            assert len(list_ranges(store)) <= 3
        assert fetch_baseline(store, old_content, directory, use_cache=True) <= 0.02
        assert not list_ranges(store)


def test_fetch_table_pair_refetches_only_column_with_unchanged_metadata(store, tmp_path, columns):
    old_content = encode_table(columns)
    columns["c5"] = np.where(abs(columns["c5"]) < 1, columns["c5"] / 2, columns["c5"])
    (tmp_path / "t.parquet").write_bytes(new_content := encode_table(columns))
    assert new_content[-3000:] == old_content[-3000:]
    assert 1 / 17 < fetch_baseline(store, old_content, tmp_path) < 0.1


def test_fetch_table_pair_refetches_column_with_partly_changed_metadata(store, tmp_path, columns):
    old_content = encode_table(columns)
    columns["c5"][[7, 5007]] = 0.5, 99
    (tmp_path / "t.parquet").write_bytes(encode_table(columns))
    assert 1 / 17 < fetch_baseline(store, old_content, tmp_path) < 0.1


def test_fetch_table_pair_fetches_all_candidates_once_after_mismatch(store, tmp_path, columns):
    old_content = encode_table(columns)
    columns["c5"][7] = 0.5
    (tmp_path / "t.parquet").write_bytes(encode_table(columns))
    assert 1 <= fetch_baseline(store, old_content, tmp_path) < 1.01


def test_fetch_table_pair_reuses_chunks_at_other_positions(store, tmp_path, columns):
    columns["id"] = np.arange(20_000.0)
    old_content = encode_table(columns)
    new_columns = {name: np.r_[np.zeros(5000), columns[name]] for name in reversed(columns)}
    (tmp_path / "t.parquet").write_bytes(encode_table(new_columns))
    assert fetch_baseline(store, old_content, tmp_path) < 0.02


@pytest.mark.parametrize("options", [{}, {"data_page_version": "2.0"}])
@pytest.mark.parametrize("is_baseline_shorter", [True, False])
def test_fetch_table_pair_reuses_pages_of_extended_row_group(
    s3, tmp_path, options, is_baseline_shorter
):
    columns = build_hourly_table(102_000).drop("hour", "^value_.*$").to_arrow()
    columns = columns.append_column("value", [np.random.default_rng(0).random(102_000)])
    options |= {"row_group_size": None, "max_rows_per_page": 999, "use_dictionary": ["code_0"]}
    contents = [encode_table(columns.slice(0, n), **options) for n in (100_000, 102_000)]
    (tmp_path / "t.parquet").write_bytes(contents[is_baseline_shorter])
    assert fetch_baseline(s3, contents[not is_baseline_shorter], tmp_path) < 0.05


def test_fetch_table_pair_refetches_only_wrongly_guessed_pages(s3, tmp_path, columns):
    options = {"max_rows_per_page": 500}
    old_content = encode_table({name: c[:17_000] for name, c in columns.items()}, **options)
    columns["c5"][15_007] = 0.5
    (tmp_path / "t.parquet").write_bytes(encode_table(columns, **options))
    assert 2 / 17 < fetch_baseline(s3, old_content, tmp_path) < 0.15


def test_fetch_table_pair_fetches_encrypted_column(s3, tmp_path, columns):
    class PlaintextKeyService(encryption.KmsClient):
        def wrap_key(self, key_bytes, master_key_identifier):
            return base64.b64encode(key_bytes)

    configuration = encryption.EncryptionConfiguration(
        footer_key="footer", column_keys={"key": ["c5"]}, plaintext_footer=True
    )
    factory = encryption.CryptoFactory(lambda _: PlaintextKeyService())
    old_content, new_content = (
        encode_table(
            columns,
            encryption_properties=factory.file_encryption_properties(
                encryption.KmsConnectionConfig(), configuration
            ),
        )
        for _ in range(2)
    )
    (tmp_path / "t.parquet").write_bytes(new_content)
    assert fetch_baseline(s3, old_content, tmp_path) < 0.1


def test_fetch_table_pair_reuses_nothing_with_crc32c_only(gcs, tmp_path, columns):
    (tmp_path / "t.parquet").write_bytes(encode_table(columns | {"extra": columns["c0"]}))
    assert fetch_baseline(gcs, encode_table(columns), tmp_path, composite=True) >= 1


def test_fetch_table_pair_rejects_corrupt_range(s3, tmp_path, columns):
    s3.put(f"{s3.create_bucket()}/t.parquet", encode_table(columns))
    (tmp_path / "t.parquet").write_bytes(encode_table(columns | {"c5": columns["c5"] * 2}))

    def send_zeros(request):
        start, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        return Reply(206, {}, bytes(last + 1 - start))

    s3.inject_fault(send_zeros, OBJECT_PATTERN, after=2, times=1)
    with DownloadCache() as downloads, pytest.raises(DatasetError, match="checksum"):
        downloads.fetch_table_pair(open_table("s3://bucket"), open_table(tmp_path))


@pytest.mark.parametrize("local_content", [b"", b"not Parquet" * 9000, b"\xff" * 90_000 + b"PAR1"])
def test_fetch_table_pair_ignores_invalid_reference(s3, tmp_path, columns, local_content):
    (tmp_path / "t.parquet").write_bytes(local_content)
    assert fetch_baseline(s3, encode_table(columns), tmp_path) >= 1


def test_plan_chunk_reuse_keeps_candidates_in_bounds_for_corrupt_footers(tmp_path, columns):
    content = encode_table({"a": columns["c0"], "b": columns["c1"]})
    footer = content[-8 - int.from_bytes(content[-8:-4], "little") :]
    (path := tmp_path / "t.parquet").write_bytes(content)
    data_bytes, generator = len(content) - len(footer), random.Random(0)
    assert len(plan_chunk_reuse(footer, data_bytes, {path: footer}).candidates) == 8
    for _ in range(300):
        corrupt = bytearray(footer)
        corrupt[generator.randrange(len(footer))] = generator.randrange(256)
        candidates, _ = plan_chunk_reuse(bytes(corrupt), data_bytes, {path: footer})
        offsets = [0, *(offset for c in candidates for offset in (c.start, c.stop)), data_bytes]
        assert offsets == sorted(offsets)


def test_is_verified_copy_reads_only_footer(store, tmp_path, columns):
    store.put(f"{store.create_bucket()}/t.parquet", content := encode_table(columns))
    remote = open_table(f"{store.scheme}://bucket")
    columns["c5"][7] = 0.5
    for local_content in (content, encode_table(columns)):
        (tmp_path / "t.parquet").write_bytes(local_content)
        with DownloadCache() as downloads:
            is_copy = downloads.is_verified_copy(remote, open_table(tmp_path))
            assert is_copy == (local_content == content)
    with DownloadCache() as downloads:
        assert downloads.is_verified_copy(remote, remote)
        assert pq.read_metadata(downloads.fetch_footers(remote)[0]).num_rows == 20_000
    assert store.count_bytes_sent() < 0.05 * len(content)


def test_subtract_ranges_handles_overlapping_and_spanning_exclusions():
    assert _subtract_ranges([(0, 10), (12, 20)], [(2, 4), (3, 5), (8, 14), (19, 30)]) == [
        (0, 2),
        (5, 8),
        (14, 19),
    ]


def test_coalesce_ranges_joins_smallest_gaps_within_budget():
    assert _coalesce_ranges([(0, 1), (9, 10), (12, 13), (16, 17)], 6) == [(0, 1), (9, 17)]
