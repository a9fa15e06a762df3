"""Sets and sorted sequences of more 64-bit hashes than may fit in memory."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Self

import numpy as np

from pudl_diff.utilities.arrays import Hashes, Indices, Mask
from pudl_diff.utilities.concurrency import get_worker_count, run_all, run_ordered
from pudl_diff.utilities.hash_arrays import is_in_sorted
from pudl_diff.utilities.memory import MemoryBudget

_RANGE_BITS = 12
_RANGE_STARTS = np.arange(1 << _RANGE_BITS, dtype=np.uint64) << np.uint64(64 - _RANGE_BITS)
_HASHES_PER_JOB = 1 << 18
_SLOTS_PER_JOB = 1 << 18
_MAX_SLOT_BITS = 24
_MAX_BITMAP_MEMBERS = 1 << 19
_LINEAR_PROBE_COUNT = 4


class HashSet:
    """A set of the sorted `members`. With None it is saturated, and contains every hash."""

    def __init__(self, members: Hashes | None) -> None:
        self._members = members
        if members is not None:
            bits = min(max(len(members).bit_length(), 10), _MAX_SLOT_BITS)
            self._shift = np.uint64(64 - bits)
            self._slot_starts = np.empty(1 << bits, np.uint32)
            """For each value of a hash's top bits, the index of the first member not below it."""
            self._bitmap = _create_bitmap(members) if len(members) < _MAX_BITMAP_MEMBERS else None
            first_slots = range(0, 1 << bits, _SLOTS_PER_JOB)
            run_all([partial(self._index_slots, members, slot) for slot in first_slots])

    @classmethod
    def from_batches(cls, batches: Iterable[Hashes], budget: MemoryBudget) -> Self:
        """Return the set of the hashes in `batches`, saturated if they exceed `budget`."""
        members, member_count = [np.empty(0, np.uint64)], 0
        for batch in batches:
            members.append(batch)
            if (member_count := member_count + len(batch)) > budget.max_hash_count // 2:
                return cls(None)
        return cls(np.sort(np.concatenate(members)))

    @property
    def is_saturated(self) -> bool:
        """Whether it contains every hash."""
        return self._members is None

    def __len__(self) -> int:
        return sys.maxsize if self._members is None else len(self._members)

    def contains(self, hashes: Hashes) -> Mask:
        """Return a mask of the `hashes` that are members."""
        if self._members is None:
            return np.ones(len(hashes), np.bool_)
        if self._bitmap is None:
            return self._search_members(self._members, hashes)
        shift = np.uint64(65 - len(self._bitmap).bit_length())
        is_member: Mask = self._bitmap.take((hashes >> shift).view(np.int64))
        if len(indices := np.flatnonzero(is_member)):
            is_member[indices] = self._search_members(self._members, hashes.take(indices))
        return is_member

    def contains_any(self, hashes: Hashes) -> bool:
        """Return whether any of `hashes` is a member."""
        return bool(self.contains(hashes).any())

    def _search_members(self, members: Hashes, hashes: Hashes) -> Mask:
        indices = self._slot_starts.take((hashes >> self._shift).view(np.int64)).astype(np.int64)
        candidates = members.take(indices, mode="clip")
        is_member: Mask = candidates == hashes
        undecided = np.flatnonzero(candidates < hashes)
        for step in range(1, _LINEAR_PROBE_COUNT):
            probes = hashes.take(undecided)
            candidates = members.take(indices.take(undecided) + step, mode="clip")
            is_member[undecided] = candidates == probes
            undecided = undecided.take(np.flatnonzero(candidates < probes))
        is_member[undecided] = is_in_sorted(hashes[undecided], members)
        return is_member

    def _index_slots(self, members: Hashes, first_slot: int) -> None:
        starts = self._slot_starts[first_slot : first_slot + _SLOTS_PER_JOB]
        start = int(np.searchsorted(members, np.uint64(first_slot) << self._shift))
        max_hash = np.uint64(((first_slot + len(starts)) << int(self._shift)) - 1)
        slots = members[start : np.searchsorted(members, max_hash, "right")] >> self._shift
        counts = np.bincount(slots.view(np.int64) - first_slot, minlength=len(starts))
        starts[:] = start + counts.cumsum() - counts


def _create_bitmap(members: Hashes) -> Mask:
    """Mark the top bits of `members`. One lookup then rejects most other hashes."""
    bits = max(len(members).bit_length() + 4, 10)
    bitmap = np.zeros(1 << bits, np.bool_)
    bitmap[members >> np.uint64(64 - bits)] = True
    return bitmap


class ExternalHashSorter:
    """Collects hashes in sorted runs, and returns them one range of values at a time."""

    def __init__(self, budget: MemoryBudget, scratch_directory: Path) -> None:
        self.hash_count = 0
        self._budget = budget
        self._scratch_directory = scratch_directory
        self._buffer = np.empty(0, np.uint64)
        self._buffered_count = 0
        self._is_sorted = True
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._run_boundaries: list[Indices] = []

    def add_hashes(self, hashes: Hashes) -> None:
        """Append `hashes` from any thread, and spill a sorted run whenever the buffer is full."""
        with self._lock:
            self._append_hashes(hashes)

    def _append_hashes(self, hashes: Hashes) -> None:
        if not len(self._buffer) and len(hashes):
            self._buffer = np.empty(
                self._budget.max_hash_count, np.uint64
            )  # paged in only as it fills
        while len(hashes):
            if self._buffered_count == len(self._buffer):
                self._spill_buffer()
            batch = hashes[: len(self._buffer) - self._buffered_count]
            self._buffer[self._buffered_count : self._buffered_count + len(batch)] = batch
            self._buffered_count += len(batch)
            self.hash_count += len(batch)
            self._is_sorted = False
            hashes = hashes[len(batch) :]

    def sort_buffer(self) -> None:
        """Sort the hashes that are in memory, on all cores."""
        if self._is_sorted:
            return
        parts = [self._buffer[: self._buffered_count]]
        while len(parts) < get_worker_count() and len(parts[0]) > _HASHES_PER_JOB:
            run_all([partial(part.partition, len(part) // 2) for part in parts])
            parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
        run_all([part.sort for part in parts])
        self._is_sorted = True

    def create_set(self) -> HashSet | None:
        """Return a set that shares the sorter's memory, or None if any hash was spilled."""
        if self._file:
            return None
        self.sort_buffer()
        return HashSet(self._buffer[: self._buffered_count])

    def read_range(self, first_index: int, end_index: int) -> Hashes:
        """Return the sorted hashes in the given slice of the equal ranges of `_RANGE_STARTS`.

        Any thread may call it, after `sort_buffer`.
        """
        buffered = self._buffer[: self._buffered_count]
        start, stop = (
            np.searchsorted(buffered, _RANGE_STARTS[boundary])
            if boundary < len(_RANGE_STARTS)
            else len(buffered)
            for boundary in (first_index, end_index)
        )
        if self._file is None:
            return buffered[start:stop]
        batches = [buffered[start:stop]]
        for boundaries in self._run_boundaries:
            start, stop = 8 * boundaries[[first_index, end_index]]
            data = os.pread(self._file.fileno(), stop - start, start)
            batches.append(np.frombuffer(data, np.uint64))
        return np.sort(np.concatenate(batches))

    def close(self) -> None:
        """Free its memory and its scratch file."""
        self._buffer, self._buffered_count = np.empty(0, np.uint64), 0
        if self._file:
            self._file.close()

    def _spill_buffer(self) -> None:
        self.sort_buffer()
        self._file = self._file or tempfile.TemporaryFile(dir=self._scratch_directory)  # noqa: SIM115
        spilled_count = self.hash_count - self._buffered_count
        self._file.write(self._buffer.data)
        self._file.flush()
        self._run_boundaries.append(
            spilled_count
            + np.append(np.searchsorted(self._buffer, _RANGE_STARTS), self._buffered_count)
        )
        self._buffered_count = 0


def map_hash_ranges[T](
    function: Callable[..., T], budget: MemoryBudget, *sorters: ExternalHashSorter
) -> Iterator[T]:
    """Yield `function` of the sorted hashes of all `sorters`, for each small range of values."""
    for sorter in sorters:
        sorter.sort_buffer()
    hash_count = sum(sorter.hash_count for sorter in sorters)
    step = max(
        len(_RANGE_STARTS) * min(_HASHES_PER_JOB, budget.max_hash_count) // max(hash_count, 1), 1
    )
    boundaries = [
        (index, min(index + step, len(_RANGE_STARTS)))
        for index in range(0, len(_RANGE_STARTS), step)
    ]

    def map_range(first_index: int, end_index: int) -> T:
        return function(*(sorter.read_range(first_index, end_index) for sorter in sorters))

    jobs = (partial(map_range, *boundary) for boundary in boundaries)
    return run_ordered(jobs, get_worker_count())
