"""Resolve exactly equal rows at any position in the two tables, by a hash of each whole row.

This is the only stage in which equality rests on a hash. A hash is resolved only if both sides have
it equally often, so a change is missed only if a differing left row and a differing right row
collide. If there are enough differing rows for that to matter, a second hash verifies the result.
"""

from contextlib import closing
from functools import partial
from typing import Final

import numpy as np
import polars as pl

from pudl_diff.engine import spec as seeds
from pudl_diff.engine.attempt import Attempt, RetryRequired
from pudl_diff.engine.spec import SIDES, Side
from pudl_diff.engine.spill.hashes import HashSet
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.engine.stages.hash_scan import HashScan
from pudl_diff.parquet.frames import filter_frame
from pudl_diff.utilities.arrays import Hashes
from pudl_diff.utilities.concurrency import Commit, combine_commits
from pudl_diff.utilities.hash_arrays import find_duplicates, mark_duplicates, sort_distinct

MAX_COLLISION_PROBABILITY = 1e-10


class HashFilterStage:
    """Counts rows with balanced hashes as unchanged, and leaves the others to the join."""

    name: Final = "hash_filter"

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether both sides have pending rows, too many for one partition."""
        return all(pending.row_groups.values()) and not pending.fits_in_partition(attempt.context)

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        comparator, seed = attempt.context.comparator, seeds.generate_random_seed()
        hash_rows = partial(comparator.hash_rows, columns=comparator.all_columns, seed=seed)
        with closing(HashScan(pending, attempt, attempt.row_hashes, hash_rows, seed=seed)) as scan:
            residual_count = _Filter(scan, attempt, seed).filter_rows()
        attempt.accumulator.add_unchanged(pending.count_rows("left") - residual_count)
        return PendingRows.create_empty()


class _Filter:
    """Leaves the rows with unbalanced hashes to the join."""

    def __init__(self, scan: HashScan, attempt: Attempt, seed: int) -> None:
        self._scan = scan
        self._attempt = attempt
        self._seed = seed
        self._checksums = dict.fromkeys(SIDES, 0)

    def filter_rows(self) -> int:
        """Return the number of left rows that were left to the join."""
        scan, left_buffer = self._scan, self._attempt.residual_buffers["left"]
        initial_count = left_buffer.row_count
        scan.hash_side("left")
        # A right row whose hash the left side lacks is unbalanced, and need not be decoded again.
        left_hashes = scan.sorters["left"].create_set()
        scan.hash_side(
            "right", None if left_hashes is None else partial(self._prepare_new_rows, left_hashes)
        )
        unbalanced = scan.select_hashes(_find_unbalanced_hashes)
        scan.close()
        needs_verification = (
            not unbalanced.is_saturated
            and len(unbalanced) ** 2 / 4 > MAX_COLLISION_PROBABILITY * 2**64
        )
        self._read_side("right", unbalanced, left_hashes, needs_verification=needs_verification)
        del left_hashes
        self._read_side("left", unbalanced, None, needs_verification=needs_verification)
        if (self._checksums["left"] - self._checksums["right"]) % 2**64:
            raise RetryRequired
        return left_buffer.row_count - initial_count

    def _prepare_new_rows(
        self, left_hashes: HashSet, frame: pl.DataFrame, hashes: Hashes
    ) -> Commit:
        is_new = ~left_hashes.contains(hashes)
        return self._attempt.prepare_residual_rows("right", filter_frame(frame, is_new))

    def _read_side(
        self,
        side: Side,
        unbalanced: HashSet,
        remaining: HashSet | None,
        *,
        needs_verification: bool,
    ) -> None:
        """Add the rows whose hashes are in `unbalanced`, and in `remaining` if it is given."""
        comparator = self._attempt.context.comparator

        def has_residual_rows(hashes: Hashes) -> bool:
            hashes = hashes[unbalanced.contains(hashes)]
            return bool(len(hashes)) and (remaining is None or remaining.contains_any(hashes))

        def add_checksum(checksum: int) -> None:
            self._checksums[side] += checksum

        def prepare_rows(frame: pl.DataFrame, hashes: Hashes) -> Commit:
            is_residual, checksum = unbalanced.contains(hashes), 0
            if needs_verification:
                # The hash is hashed again, or its sum would not change if rows exchanged values.
                second_hashes = comparator.hash_rows(frame, comparator.all_columns, self._seed + 1)
                second_hashes = pl.Series(second_hashes).hash(self._seed).to_numpy()
                checksum = int(second_hashes[~is_residual].sum())
            if remaining is not None:
                is_residual[is_residual] = remaining.contains(hashes[is_residual])
            return combine_commits(
                self._attempt.prepare_residual_rows(side, filter_frame(frame, is_residual)),
                partial(add_checksum, checksum),
            )

        self._scan.read_side(side, prepare_rows, None if needs_verification else has_residual_rows)


def _find_unbalanced_hashes(left: Hashes, right: Hashes) -> Hashes:
    """Return the hashes that two sorted arrays do not contain equally often."""
    merged = np.sort(np.concatenate([left, right]), kind="stable")
    # Nearly every hash occurs once on each side, so only the others are counted.
    is_duplicate = mark_duplicates(merged)
    is_single = ~is_duplicate
    is_single[:-1] &= ~is_duplicate[1:]
    duplicates = sort_distinct(np.concatenate([find_duplicates(left), find_duplicates(right)]))
    left_counts, right_counts = (
        np.searchsorted(side, duplicates, "right") - np.searchsorted(side, duplicates)
        for side in (left, right)
    )
    return np.concatenate([merged[is_single], duplicates[left_counts != right_counts]])
