"""Shortening the timeouts and retry delays that suit a real network."""

import asyncio
from functools import cache

from pudl_diff.storage import factory, object_store


def disable_retry_backoff(monkeypatch):
    """Keep the clients' retry counts, but remove the delay between attempts."""
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _, *arguments: sleep(0, *arguments))


def set_short_timeouts(monkeypatch, *, total_timeout_seconds=object_store.TOTAL_TIMEOUT_SECONDS):
    monkeypatch.setattr(object_store, "READ_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(object_store, "TOTAL_TIMEOUT_SECONDS", total_timeout_seconds)
    # Cached stores keep the read timeout with which their clients were created.
    monkeypatch.setattr(
        factory, "_create_remote_store", cache(factory._create_remote_store.__wrapped__)
    )
