"""The table of URL schemes, and the store for each URL."""

import os
from functools import cache

from pudl_diff.storage.base import Store
from pudl_diff.storage.gcs import GcsStore
from pudl_diff.storage.http import HttpStore
from pudl_diff.storage.local import LocalStore
from pudl_diff.storage.object_store import RemoteStore
from pudl_diff.storage.s3 import S3Store

REMOTE_STORE_TYPES: dict[str, type[RemoteStore]] = {
    "s3": S3Store,
    "gs": GcsStore,
    "gcs": GcsStore,
    "https": HttpStore,
    "http": HttpStore,
}
"""The store for each URL scheme other than `file`."""

_LOCAL_STORE = LocalStore()


def get_store(url: str, *, billing_project: str | None, authenticated: bool) -> Store:
    """Return this process's store for `url`. It creates its client on the first request.

    Args:
        url: An absolute path, or a URL with a scheme in `REMOTE_STORE_TYPES`.
        billing_project: The project that pays for a requester-pays GCS bucket.
        authenticated: Use credentials even for PUDL's public S3 bucket.
    """
    if url.startswith("/"):
        return _LOCAL_STORE
    scheme, _, remainder = url.partition("://")
    authority = remainder.partition("/")[0]
    return _create_remote_store(scheme, authority, billing_project, authenticated, os.getpid())


@cache
def _create_remote_store(
    scheme: str, authority: str, billing_project: str | None, authenticated: bool, process_id: int
) -> Store:
    """`process_id` is in the cache key because a client's event loop does not survive a fork."""
    return REMOTE_STORE_TYPES[scheme](authority, billing_project, authenticated)
