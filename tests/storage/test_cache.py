"""The cache that local runs share."""

import fcntl
import gc
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import downloads

from pudl_diff.errors import SettingsError
from pudl_diff.storage.cache import FileCache

OBJECT_PATTERN = r"^GET /(?!storage/).*\.(parquet|json)"


@pytest.fixture
def cache(cache_directory):
    return FileCache(cache_directory / "entries", 3500)


@pytest.fixture
def store_content(cache, tmp_path):
    def store_content(key, content):
        (source := tmp_path / f"source-{key}").write_bytes(content)
        cache.store(key, source)

    return store_content


def fetch_content(url, *, use_cache=True):
    gc.collect()  # an open dataset shares its parsed descriptor
    return downloads.fetch_content(
        downloads.open_table(url, use_cache=use_cache), use_cache=use_cache
    )


def upload_dataset(store, content=b"first"):
    url = store.create_bucket()
    store.put(f"{url}/t.parquet", content)
    store.put(f"{url}/datapackage.json", json.dumps({"resources": [{"name": "t"}]}).encode())
    return url


def test_cache_serves_table_and_descriptor_until_replaced(store):
    url = upload_dataset(store)
    assert fetch_content(url) == fetch_content(url) == b"first"
    assert len(store.find_requests(OBJECT_PATTERN)) == 2
    store.put(f"{url}/t.parquet", b"other")
    assert fetch_content(url) == b"other"
    assert len(store.find_requests(OBJECT_PATTERN)) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data[:-1] + b"!", lambda _: b""]
)
def test_cache_refetches_and_repairs_damaged_entry(s3, cache_directory, damage):
    fetch_content(url := upload_dataset(s3))
    for path in cache_directory.rglob("*.entry"):
        path.write_bytes(damage(path.read_bytes()))
    assert fetch_content(url) == fetch_content(url) == b"first"
    assert len(s3.find_requests(OBJECT_PATTERN)) == 4


@pytest.mark.parametrize("variable", ["BUILD_ID", "GIT_TAG", None])
def test_cache_is_unused_in_builds_and_when_disabled(s3, cache_directory, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(variable, "nightly-2026-09-15")
    assert fetch_content(upload_dataset(s3), use_cache=bool(variable)) == b"first"
    assert not list(cache_directory.iterdir())


def test_cache_omits_files_without_checksum(web, cache_directory):
    assert fetch_content(upload_dataset(web)) == b"first"
    assert not list(cache_directory.iterdir())


def test_cache_failure_does_not_fail_download(s3, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PUDL_DIFF_CACHE", str(tmp_path / "file"))
    assert fetch_content(upload_dataset(s3)) == b"first"
    assert caplog.text.count("Set PUDL_DIFF_CACHE") == 1


def test_from_environment_parses_size(monkeypatch):
    assert FileCache.from_environment().capacity_bytes == 5_000_000_000
    monkeypatch.setenv("PUDL_DIFF_CACHE_SIZE", "2MB")
    assert FileCache.from_environment().capacity_bytes == 2_000_000
    monkeypatch.setenv("PUDL_DIFF_CACHE_SIZE", "large")
    with pytest.raises(SettingsError, match="PUDL_DIFF_CACHE_SIZE='large'"):
        FileCache.from_environment()


def test_store_makes_entries_private(cache, store_content):
    cache.directory.mkdir(mode=0o755)
    store_content("a", b"a")
    paths = [cache.directory, *cache.directory.iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]


def test_store_evicts_least_recently_used_entry(cache, store_content, tmp_path):
    for timestamp, key in enumerate("abc"):
        store_content(key, bytes(1000))
        os.utime(cache._get_entry_path(key), (timestamp, timestamp))
    (cache.directory / "notes.txt").write_bytes(bytes(9000))
    assert cache.load("a", tmp_path / "target")
    store_content("d", bytes(1000))
    store_content("e", bytes(4000))
    assert [key for key in "abcde" if cache.load(key, tmp_path / "target")] == ["a", "c", "d"]
    assert (cache.directory / "notes.txt").exists()


def test_store_deletes_only_abandoned_partial_files(cache, store_content):
    cache.directory.mkdir()
    abandoned, active = (cache.directory / f"{'0' * 64}.{name}.partial" for name in "ab")
    abandoned.touch()
    with active.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        store_content("a", b"a")
    assert (abandoned.exists(), active.exists()) == (False, True)


def test_load_rejects_entry_of_another_key(cache, store_content, tmp_path):
    store_content("a", b"a")
    cache._get_entry_path("a").rename(cache._get_entry_path("b"))
    assert not cache.load("b", tmp_path / "target")


def test_cache_returns_only_intact_content_under_concurrent_eviction(cache, tmp_path, caplog):
    def store_and_load(index):
        key, path = str(index % 5), tmp_path / str(index)
        path.write_bytes(key.encode() * 1000)
        cache.store(key, path)
        path.unlink()
        return path.read_bytes() == key.encode() * 1000 if cache.load(key, path) else None

    with ThreadPoolExecutor(8) as pool:
        assert {*pool.map(store_and_load, range(200))} - {None} == {True}
    assert sum(path.stat().st_size for path in cache.directory.iterdir()) <= cache.capacity_bytes
    assert not caplog.text
