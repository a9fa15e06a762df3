"""Compare aligned row pairs speculatively, assuming that no other row could match either.

Exactly equal rows always match. A pair that is changed, or equal only within tolerance, is
provisional: it is final only if its group has no other such pair and no residual row. That is
checked before the join. If it fails, the next attempt leaves the conflicting groups to the join.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from pudl_diff.engine.accumulator import MatchedRows
from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.spec import SIDES, Side
from pudl_diff.engine.spill.hashes import HashSet, map_hash_ranges
from pudl_diff.parquet.frames import filter_frame
from pudl_diff.utilities.arrays import Hashes, union_masks
from pudl_diff.utilities.concurrency import Commit, combine_commits
from pudl_diff.utilities.hash_arrays import (
    find_duplicates,
    intersect_sorted,
    is_in_sorted,
    sort_distinct,
)

type FramePair = tuple[pl.DataFrame, pl.DataFrame]
type ColumnLoader = Callable[[Collection[str] | None], FramePair]
"""Returns the aligned rows with at least the given columns decoded, or all columns for None."""


@dataclass
class BatchResult:
    """The outcome of comparing one batch of aligned rows."""

    unchanged_count: int
    misaligned_count: int = 0
    """The pairs that cannot be the same row."""
    tolerated_columns: set[str] = field(default_factory=set)
    matched_rows: MatchedRows | None = None
    residual_rows: FramePair | None = None
    provisional_hashes: dict[Side, Hashes] = field(default_factory=dict)
    """For the provisional pairs: the hashes of their keys, or without one of each side's floats."""


def compare_aligned_rows(
    attempt: Attempt,
    pair: FramePair,
    columns: Sequence[str],
    load_columns: ColumnLoader | None = None,
) -> BatchResult:
    """Compare rows at equal indices. It modifies no state, so any thread can call it.

    Args:
        attempt: The current attempt.
        pair: The rows of both sides.
        columns: The normalized columns in which they may differ.
        load_columns: Decodes more columns, if `pair` does not have all.
    """
    comparator, row_count = attempt.context.comparator, pair[0].height
    inequality_masks = comparator.compute_inequality_masks(*pair, columns)
    if not inequality_masks:
        return BatchResult(row_count)
    is_inexact = union_masks(inequality_masks.values(), row_count)
    # Selecting the inexact rows costs a copy, which pays only when they are few.
    selection = is_inexact if np.count_nonzero(is_inexact) < row_count // 2 else None

    def load_rows(names: Collection[str] | None) -> FramePair:
        left, right = load_columns(names) if load_columns else pair
        return (
            (left, right)
            if selection is None
            else (filter_frame(left, selection), filter_frame(right, selection))
        )

    if selection is not None:
        inequality_masks = {column: mask[selection] for column, mask in inequality_masks.items()}
        is_inexact = is_inexact[selection]
    left, right = load_rows(())
    difference_masks = comparator.compute_difference_masks(left, right, inequality_masks)
    is_different = union_masks(difference_masks.values(), left.height)
    is_residual = is_different.copy()
    if comparator.is_keyed:
        key_masks = (m for c, m in inequality_masks.items() if c in comparator.grouping_columns)
        is_residual = union_masks(key_masks, left.height)
    hashed_columns = (
        comparator.grouping_columns if comparator.is_keyed else comparator.float_columns
    )
    if load_columns:
        needs_whole_rows = is_different.any() or attempt.conflicts
        left, right = load_rows(
            None if needs_whole_rows else comparator.get_source_names(hashed_columns)
        )

    result = BatchResult(row_count, int(np.count_nonzero(is_residual)))
    is_provisional = is_inexact & ~is_residual
    if attempt.conflicts:
        is_residual |= is_provisional & attempt.conflicts.contains(attempt.hash_groups(left))
    elif is_provisional.any():
        frames = zip(SIDES, (left,) if comparator.is_keyed else (left, right), strict=False)
        result.provisional_hashes = {
            side: comparator.hash_rows(frame, hashed_columns)[is_provisional]
            for side, frame in frames
        }
    result.tolerated_columns = comparator.find_tolerated_columns(
        inequality_masks, difference_masks, ~is_residual
    )
    if is_residual.any():
        result.residual_rows = filter_frame(left, is_residual), filter_frame(right, is_residual)
        result.unchanged_count -= result.residual_rows[0].height
        difference_masks = {name: mask[~is_residual] for name, mask in difference_masks.items()}
        difference_masks = {name: mask for name, mask in difference_masks.items() if mask.any()}
        if difference_masks:
            left, right = filter_frame(left, ~is_residual), filter_frame(right, ~is_residual)
    if difference_masks:
        result.matched_rows = MatchedRows(left, right, difference_masks)
        result.unchanged_count -= left.height
    return result


def prepare_result(attempt: Attempt, result: BatchResult) -> Commit:
    """Return the commit that adds `result` to the state of `attempt`."""
    commits: list[Commit] = [
        partial(attempt.accumulator.add_unchanged, result.unchanged_count, result.tolerated_columns)
    ]
    if result.matched_rows:
        commits.append(attempt.accumulator.prepare_matched_rows(*result.matched_rows))
    commits += map(attempt.prepare_residual_rows, SIDES, result.residual_rows or (), strict=False)
    for side, hashes in result.provisional_hashes.items():
        attempt.provisional_hashes[side].add_hashes(hashes)  # in any order, as they are sorted
    return combine_commits(*commits)


def find_conflicts(attempt: Attempt) -> HashSet | None:
    """Return the groups in which a provisional pair may be wrong, or None if there are none.

    All residual rows must have been added. It closes the provisional hashes.
    """
    budget = attempt.context.budget
    left_hashes, right_hashes = attempt.provisional_hashes.values()
    with closing(left_hashes), closing(right_hashes):
        if not left_hashes.hash_count:
            return None
        if attempt.context.comparator.is_keyed:
            residual_hashes = right_hashes  # a key is hashed on the left only
            for hashes in attempt.iter_residual_hashes():
                residual_hashes.add_hashes(hashes)
            batches = map_hash_ranges(_find_conflicting_keys, budget, left_hashes, residual_hashes)
            return HashSet.from_batches(batches, budget) or None
        # A row of a provisional pair may be exactly equal to a row of another, which has priority.
        if any(map(len, map_hash_ranges(intersect_sorted, budget, left_hashes, right_hashes))):
            return HashSet(None)
        return (
            HashSet.from_batches(map(sort_distinct, attempt.iter_residual_hashes()), budget) or None
        )


def _find_conflicting_keys(provisional: Hashes, residual: Hashes) -> Hashes:
    shared_hashes = residual[is_in_sorted(residual, provisional)]
    return sort_distinct(np.concatenate([find_duplicates(provisional), shared_hashes]))
