"""S3 as a store, through s3fs."""

from contextlib import suppress
from typing import Any

from pudl_diff.config import defaults
from pudl_diff.errors import DatasetError
from pudl_diff.storage import clients, object_store
from pudl_diff.storage.base import ByteRange, FileMetadata
from pudl_diff.storage.checksums import is_digest_etag
from pudl_diff.storage.object_store import (
    ObjectStore,
    compute_total_timeout,
    format_range,
    split_bucket_and_key,
)
from pudl_diff.utilities.concurrency import MAX_CONCURRENT_RANGES


class S3Store(ObjectStore):
    """An S3 bucket. PUDL's public one is read anonymously, and others with ambient credentials."""

    scheme = "s3"

    def _create_client(self) -> Any:
        from upath import UPath

        options: dict[str, Any] = {}
        config: dict[str, Any] = {
            "read_timeout": object_store.READ_TIMEOUT_SECONDS,
            "max_pool_connections": 2 * MAX_CONCURRENT_RANGES,
        }
        if self._authority == defaults.PUBLIC_BUCKET:
            options["anon"] = not self._authenticated
            options["client_kwargs"] = {"region_name": defaults.PUBLIC_BUCKET_REGION}
            config["s3"] = {"addressing_style": "path"}  # no certificate matches a name with dots
        return UPath(
            f"s3://{self._authority}/", use_listings_cache=False, config_kwargs=config, **options
        ).fs

    def _list_page(
        self, bucket: str, prefix: str, delimiter: str, token: str | None
    ) -> tuple[list[FileMetadata], list[str], str | None]:
        query = {"Prefix": prefix, "Delimiter": delimiter, "ContinuationToken": token}
        page = self._call_api(
            "list_objects_v2", Bucket=bucket, **{k: v for k, v in query.items() if v}
        )
        files = [
            _parse_s3_metadata(item["Key"], item["Size"], item) for item in page.get("Contents", [])
        ]
        prefixes = [item["Prefix"] for item in page.get("CommonPrefixes", [])]
        return files, prefixes, page.get("NextContinuationToken")

    def stat(self, url: str) -> FileMetadata | None:
        with suppress(FileNotFoundError):
            head = self._head_object(url)
            return _parse_s3_metadata("", head["ContentLength"], head)
        return None

    def get_first_part_size(self, url: str) -> int | None:
        with suppress(OSError):  # not every S3 server supports PartNumber
            return int(self._head_object(url, PartNumber=1)["ContentLength"])
        return None

    def is_access_denied(self, error: Exception) -> bool:
        return isinstance(error, PermissionError)

    async def _get_object(
        self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None
    ) -> bytes:
        # `cat_file` takes no If-Match, so this repeats its request inside its retry loop.
        bucket, key = split_bucket_and_key(url)
        query = {"Range": format_range(byte_range)} if byte_range else {}
        if pinned and pinned.etag:
            query["IfMatch"] = f'"{pinned.etag}"'

        async def read_body() -> bytes:
            response = await clients.call_s3(
                self._client, "get_object", Bucket=bucket, Key=key, **query
            )
            try:
                etag = response.get("ETag", "").strip('"')
                if pinned and pinned.etag and etag and etag != pinned.etag:
                    raise DatasetError(f"the response has ETag {etag}; expected {pinned.etag}")
                return bytes(await response["Body"].read())
            finally:
                response["Body"].close()

        return await clients.retry_s3(self._client, read_body)

    def has_cryptographic_checksum(self, url: str, file: FileMetadata) -> bool:
        if not is_digest_etag(file.etag):
            return False
        head = self._head_object(url)
        is_encrypted = head.get("ServerSideEncryption", "AES256") != "AES256"
        is_directory_bucket = head.get("StorageClass") == "EXPRESS_ONEZONE"
        return not (is_encrypted or "SSECustomerAlgorithm" in head or is_directory_bucket)

    def _has_reproducible_checksum(self, url: str, file: FileMetadata) -> bool:
        if not (file.etag and self.has_cryptographic_checksum(url, file)):
            return False
        part_count = int(file.etag.partition("-")[2] or 1)
        if part_count == 1:
            return True
        part_size = self.get_first_part_size(url)
        if not part_size or -(-file.size // part_size) != part_count:
            return False
        return all(
            self._head_object(url, PartNumber=number)["ContentLength"] == part_size
            for number in range(2, part_count)
        )

    def _build_upload_options(self, content_type: str) -> dict[str, Any]:
        return {"ContentType": content_type, "max_concurrency": 2}

    def _head_object(self, url: str, **query: Any) -> Any:
        bucket, key = split_bucket_and_key(url)
        return self._call_api("head_object", Bucket=bucket, Key=key, **query)

    def _call_api(self, method: str, **query: Any) -> Any:
        return self._run_coroutine(
            lambda: clients.call_s3(self._client, method, **query), compute_total_timeout()
        )


def _parse_s3_metadata(name: str, size_bytes: int, item: dict[str, Any]) -> FileMetadata:
    etag = item.get("ETag", "").strip('"')
    return FileMetadata(
        name,
        size_bytes,
        etag,
        etag or None,
        content_type=item.get("ContentType"),
        content_encoding=item.get("ContentEncoding"),
    )
