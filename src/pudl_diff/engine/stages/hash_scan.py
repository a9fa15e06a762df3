"""The two passes of both filter stages: hash every pending row, then read rows by their hashes."""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.spec import DEFAULT_SEED, SIDES, Side
from pudl_diff.engine.spill.hashes import HashSet, map_hash_ranges
from pudl_diff.engine.spill.row_hashes import RowHashFile
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.utilities.arrays import Hashes
from pudl_diff.utilities.concurrency import Commit, combine_commits

type BatchProcessor = Callable[[pl.DataFrame, Hashes], Commit]
"""Receives a batch with all columns and its hashes, in any thread."""


class HashScan:
    """Hashes the pending rows of each side, and reads them again with their hashes.

    Args:
        pending: The rows to hash.
        attempt: The current attempt.
        hash_files: Receive each row's hash.
        compute_hashes: Hashes a batch of the compared columns.
        seed: Recorded with the hashes.
        flag_bits: Bits that are stored in `hash_files`, but cleared in `sorters`.
    """

    def __init__(
        self,
        pending: PendingRows,
        attempt: Attempt,
        hash_files: Mapping[Side, RowHashFile],
        compute_hashes: Callable[[pl.DataFrame], Hashes],
        *,
        seed: int = DEFAULT_SEED,
        flag_bits: int = 0,
    ) -> None:
        self.sorters = {side: attempt.context.create_hash_sorter() for side in SIDES}
        self._pending = pending
        self._attempt = attempt
        self._hash_files = hash_files
        self._compute_hashes = compute_hashes
        self._seed = seed
        self._flag_bits = np.uint64(flag_bits)

    def close(self) -> None:
        """Free the sorters' memory and scratch files."""
        for sorter in self.sorters.values():
            sorter.close()

    def hash_side(self, side: Side, process_batch: BatchProcessor | None = None) -> None:
        """Hash the pending rows of `side`, and pass them to `process_batch` if there is one."""

        def hash_batch(frame: pl.DataFrame) -> Commit:
            hashes = self._compute_hashes(frame)
            self._hash_files[side].write_hashes(frame, hashes, self._seed)
            self.sorters[side].add_hashes(hashes & ~self._flag_bits if self._flag_bits else hashes)
            return process_batch(frame, hashes) if process_batch else combine_commits()

        columns = None if process_batch else self._attempt.context.comparator.columns
        self._scan_rows(self._pending, side, columns, hash_batch)

    def select_hashes(self, select: Callable[[Hashes, Hashes], Hashes]) -> HashSet:
        """Return what `select` returns for the sorted left and right hashes of each range."""
        budget = self._attempt.context.budget
        return HashSet.from_batches(map_hash_ranges(select, budget, *self.sorters.values()), budget)

    def read_side(
        self,
        side: Side,
        process_batch: BatchProcessor,
        is_needed: Callable[[Hashes], bool] | None = None,
    ) -> None:
        """Decode `side` again, without the row groups for whose hashes `is_needed` is false."""
        hash_file, pending = self._hash_files[side], self._pending
        if is_needed:
            start = pending.start_positions[side]
            row_groups = hash_file.select_row_groups(pending.row_groups[side], is_needed, start)
            pending = replace(pending, row_groups={**pending.row_groups, side: row_groups})
        self._scan_rows(
            pending, side, None, lambda frame: process_batch(frame, hash_file.read_hashes(frame))
        )

    def _scan_rows(
        self,
        pending: PendingRows,
        side: Side,
        columns: Collection[str] | None,
        prepare: Callable[[pl.DataFrame], Commit],
    ) -> None:
        batches = pending.iter_frames(
            self._attempt.context, side, columns, lambda frame: (prepare(frame), frame.height)
        )
        with closing(batches):
            for commit, row_count in batches:
                commit()
                self._attempt.report_scanned_rows(row_count // 2)
