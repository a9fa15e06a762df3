"""Google Cloud Storage as a store, through gcsfs."""

import logging
import os
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from pudl_diff.storage import clients
from pudl_diff.storage.base import (
    ByteRange,
    FileMetadata,
)
from pudl_diff.storage.object_store import (
    ObjectStore,
    build_client_timeout,
    compute_total_timeout,
    format_range,
    split_bucket_and_key,
)


class GcsStore(ObjectStore):
    """A GCS bucket, with ambient credentials if there are any."""

    scheme = "gs"

    def _create_client(self, **options: Any) -> Any:
        # The class registered for `gs://` first requests the bucket's type over gRPC.
        from gcsfs.core import GCSFileSystem

        # It logs a traceback for each error that it raises, which would reach the terminal.
        if not (log := logging.getLogger("gcsfs")).handlers:
            log.addHandler(logging.NullHandler())
        return GCSFileSystem(
            token="anon" if os.environ.get("STORAGE_EMULATOR_HOST") else None,
            requester_pays=self._billing_project or False,
            requests_timeout=build_client_timeout(),
            use_listings_cache=False,
            **options,
        )

    def _list_page(
        self, bucket: str, prefix: str, delimiter: str, token: str | None
    ) -> tuple[list[FileMetadata], list[str], str | None]:
        query = {"prefix": prefix or None, "delimiter": delimiter or None, "pageToken": token}
        page = self._get_json("b/{}/o", bucket, **query)
        files = [_parse_gcs_metadata(item) for item in page.get("items", [])]
        return files, page.get("prefixes", []), page.get("nextPageToken")

    def stat(self, url: str) -> FileMetadata | None:
        with suppress(FileNotFoundError):
            return _parse_gcs_metadata(self._get_json("b/{}/o/{}", *split_bucket_and_key(url)))
        return None

    async def _get_object(
        self, url: str, byte_range: ByteRange | None, pinned: FileMetadata | None
    ) -> bytes:
        bucket, key = split_bucket_and_key(url)
        media_path = f"download/storage/v1/b/{bucket}/o/{quote(key, '')}"
        headers = {"Range": format_range(byte_range)} if byte_range else {}
        # Without a generation, GCS may serve a public object from a cache for an hour.
        query = {"alt": "media", "generation": pinned.version if pinned else None}
        client = self._client
        if pinned and pinned.content_encoding:
            # The listed size and checksums are those of the encoded bytes.
            client = self._create_client(session_kwargs={"auto_decompress": False})
            headers["Accept-Encoding"] = pinned.content_encoding
            if byte_range == (0, pinned.size):
                del headers["Range"]
        return await clients.get_gcs_media(client, media_path, headers, **query)

    def has_cryptographic_checksum(self, url: str, file: FileMetadata) -> bool:
        return bool(file.md5)

    def _has_reproducible_checksum(self, url: str, file: FileMetadata) -> bool:
        return bool(file.md5 or file.crc32c)

    def format_error(self, error: BaseException, url: str) -> str:
        if "requester pays" in str(error):
            return (
                "the bucket is requester-pays: set GCP_BILLING_PROJECT or --billing-project to the "
                "project that pays"
            )
        return super().format_error(error, url)

    def _build_upload_options(self, content_type: str) -> dict[str, Any]:
        return {"content_type": content_type}

    def _get_json(self, path: str, *names: str, **query: str | None) -> Any:
        return self._run_coroutine(
            lambda: clients.get_gcs_json(self._client, path, *names, **query),
            compute_total_timeout(),
        )


def _parse_gcs_metadata(item: dict[str, Any]) -> FileMetadata:
    return FileMetadata(
        item["name"],
        int(item["size"]),
        item["generation"],
        md5=item.get("md5Hash"),
        crc32c=item.get("crc32c"),
        content_type=item.get("contentType"),
        content_encoding=item.get("contentEncoding"),
    )
