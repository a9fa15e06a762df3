"""Divide the memory limit among concurrent comparisons and their buffers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pudl_diff.utilities.concurrency import get_worker_count

# The interpreter, its libraries (Dagster among them) and memory that allocators retain.
_OVERHEAD = 400_000_000
_CACHE_FRIENDLY_BATCH_BYTES = 40_000_000
_SHARE_COUNT = 3
# Footers up to this fraction of the pool are parsed before any share is acquired.
_FOOTER_FRACTION = 24


@dataclass(frozen=True)
class MemoryBudget:
    """The bytes of data that one comparison may use, and the capacity of each of its buffers."""

    total_bytes: int

    @property
    def batch_bytes(self) -> int:
        """The target size of a batch that combines small row groups."""
        return max(min(self.total_bytes // 40, _CACHE_FRIENDLY_BATCH_BYTES), 1)

    @property
    def small_batch_bytes(self) -> int:
        """The size below which a batch is copied out of its source, and combined with others."""
        return self.batch_bytes // 8

    @property
    def max_batch_bytes(self) -> int:
        """The maximum size of a batch that is decoded, spilled or written."""
        return max(self.total_bytes // 32, 1)

    @property
    def max_row_group_bytes(self) -> int:
        """The largest row group decoded in one batch. Each slice would decompress it again."""
        return max(self.total_bytes // 14, 1)

    def get_prefetch_count(self, batch_bytes: int) -> int:
        """Return how many batches of `batch_bytes` one side may decode in advance."""
        return max(min(get_worker_count() + 1, self.total_bytes // 10 // max(batch_bytes, 1)), 1)

    @property
    def partition_bytes(self) -> int:
        """The maximum size of the residual rows of both sides that are matched in memory."""
        return max(self.total_bytes // 12, 1)

    @property
    def max_hash_count(self) -> int:
        """The maximum number of 64-bit hashes that one sorter or set keeps in memory."""
        return max(self.total_bytes // 64, 4)


class MemoryPool:
    """Lets small tables be compared concurrently, and a large one only alone."""

    def __init__(self, limit: int) -> None:
        self.total_bytes = limit - _OVERHEAD
        self.footer_cache_bytes = self.total_bytes // 5
        """The capacity of the cache of parsed footers, for each side of a table."""
        self._shares = threading.Semaphore(_SHARE_COUNT)
        self._queue = threading.Lock()

    @contextmanager
    def reserve(self, footer_bytes: int) -> Iterator[MemoryReservation]:
        """Start one table's use of the pool. If `footer_bytes` is large, wait for all of it."""
        reservation = MemoryReservation(self)
        try:
            if footer_bytes > self.total_bytes // _FOOTER_FRACTION:
                reservation.acquire_budget(self.total_bytes, 0)
            yield reservation
        finally:
            if reservation.share_count:
                self._shares.release(reservation.share_count)

    def acquire_shares(self, decoded_bytes: int) -> int:
        """Wait until tables of `decoded_bytes` fit, and return the number of shares acquired."""
        share_count = 1 if decoded_bytes < self.total_bytes // _SHARE_COUNT else _SHARE_COUNT
        with self._queue:
            for _ in range(share_count):
                self._shares.acquire()
        return share_count


class MemoryReservation:
    """The shares of a `MemoryPool` that one table has acquired."""

    def __init__(self, pool: MemoryPool) -> None:
        self.share_count = 0
        self._pool = pool

    def acquire_budget(self, decoded_bytes: int, footer_bytes: int) -> MemoryBudget:
        """Return the budget for `decoded_bytes` of rows, less `footer_bytes` of parsed footers."""
        self.share_count = self.share_count or self._pool.acquire_shares(decoded_bytes)
        total_bytes = self._pool.total_bytes * self.share_count // _SHARE_COUNT
        return MemoryBudget(max(total_bytes - footer_bytes, total_bytes // 2))
