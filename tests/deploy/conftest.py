import pytest

from pudl_diff.config import defaults


@pytest.fixture(autouse=True)
def _assert_scratch_empty(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


@pytest.fixture
def public(s3, gcs):
    """Both public buckets, by URL."""
    return {store.create_bucket(defaults.PUBLIC_BUCKET): store for store in (gcs, s3)}
