"""The contract with the private names of s3fs and gcsfs, against the fake servers."""

import pytest
from fsspec.asyn import sync
from support.timeouts import disable_retry_backoff

from pudl_diff.datasets.root import Root
from pudl_diff.storage import clients


def call_adapter(url, function, *arguments, **keywords):
    client = Root.at(url).store._client
    return sync(client.loop, function, client, *arguments, **keywords)


@pytest.mark.parametrize("is_path", [False, True])
def test_upload_object_and_delete_object_change_bucket(store, tmp_path, is_path):
    url = f"{store.create_bucket()}/file"
    (path := tmp_path / "file").write_bytes(b"content")
    call_adapter(url, clients.upload_object, url, path if is_path else b"content")
    assert store.get(url) == b"content"
    call_adapter(url, clients.delete_object, url)
    assert store.names(f"{store.scheme}://bucket") == []


def test_call_s3_returns_response_or_raises_file_not_found(s3):
    s3.put(url := f"{s3.create_bucket()}/file", b"content")
    response = call_adapter(url, clients.call_s3, "head_object", Bucket="bucket", Key="file")
    assert response["ContentLength"] == 7
    with pytest.raises(FileNotFoundError):
        call_adapter(url, clients.call_s3, "head_object", Bucket="bucket", Key="absent")


def test_retry_s3_retries_after_timeout(s3, monkeypatch):
    disable_retry_backoff(monkeypatch)
    errors = [TimeoutError(), TimeoutError()]

    async def read_body():
        if errors:
            raise errors.pop()
        return b"content"

    assert call_adapter(s3.create_bucket(), clients.retry_s3, read_body) == b"content"


def test_gcs_adapters_return_metadata_and_range(gcs):
    gcs.put(url := f"{gcs.create_bucket()}/a/file", b"content")
    assert call_adapter(url, clients.get_gcs_json, "b/{}/o/{}", "bucket", "a/file")["size"] == "7"
    path, headers = "download/storage/v1/b/bucket/o/a%2Ffile", {"Range": "bytes=1-3"}
    assert call_adapter(url, clients.get_gcs_media, path, headers, alt="media") == b"ont"
