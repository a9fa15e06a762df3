"""The Vega bundle in the user's cache."""

import pytest

from pudl_diff.views.html import vega_bundle


@pytest.fixture
def bundler_runs(monkeypatch):
    runs = []
    monkeypatch.setattr(vega_bundle, "_run_bundler", lambda: runs.append(1) or b"script")
    yield runs
    vega_bundle._submit_bundling.cache_clear()


def get_bundle_as_new_process():
    vega_bundle._submit_bundling.cache_clear()
    vega_bundle.start_vega_bundling()
    return vega_bundle.get_vega_bundle()


def test_bundle_is_rebuilt_only_for_new_version_or_corrupt_entry(
    bundler_runs, cache_directory, monkeypatch
):
    assert [get_bundle_as_new_process() for _ in range(2)] == [b"script"] * 2
    assert len(bundler_runs) == 1
    (entry,) = cache_directory.rglob("*.entry")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [get_bundle_as_new_process() for _ in range(2)] == [b"script"] * 2
    assert len(bundler_runs) == 2
    monkeypatch.setattr(vega_bundle, "version", lambda _: "99")
    assert (get_bundle_as_new_process(), len(bundler_runs)) == (b"script", 3)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("CACHE", f"{__file__}/cache"), ("CACHE", "~no-such-user"), ("CACHE_SIZE", "invalid")],
    ids=["unwritable", "no home", "invalid size"],
)
def test_bundle_is_built_if_cache_is_unusable(bundler_runs, monkeypatch, variable, value):
    monkeypatch.setenv(f"PUDL_DIFF_{variable}", value)
    assert (get_bundle_as_new_process(), len(bundler_runs)) == (b"script", 1)
