"""Compare one segment of an ordered scan, and realign it after each insertion or deletion."""

from functools import partial

import numpy as np

from pudl_diff.engine.alignment import Runs, find_runs
from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.comparator import RowComparator
from pudl_diff.engine.spec import SIDES
from pudl_diff.engine.stages.speculation import (
    FramePair,
    compare_aligned_rows,
    prepare_result,
)
from pudl_diff.parquet.frames import filter_frame
from pudl_diff.utilities.arrays import union_masks
from pudl_diff.utilities.concurrency import Commit, combine_commits

_ALIGNMENT_PROBE_ROWS = 32
_MAX_MISALIGNED_FRACTION = 1 / 100


def get_alignment_columns(comparator: RowComparator) -> list[str]:
    """Return the columns by which a row is recognized on the other side."""
    return comparator.grouping_columns if comparator.is_keyed else comparator.all_columns


def ends_aligned(comparator: RowComparator, pair: FramePair) -> bool:
    """Return whether the last rows of equally long frames suggest that all correspond by index."""
    if not (columns := get_alignment_columns(comparator)):
        return True
    left, right = (frame[columns].tail(_ALIGNMENT_PROBE_ROWS) for frame in pair)
    # Misaligned rows usually differ in the first column, which saves comparing the others.
    inequality_masks = (
        comparator.compute_inequality_masks(left, right, names)
        for names in (columns[:1], columns[1:])
    )
    return not any(comparator.compute_difference_masks(left, right, m) for m in inequality_masks)


def compare_segment(attempt: Attempt, pair: FramePair) -> Commit:
    """Compare the rows of `pair` in any thread."""
    row_count = pair[0].height + pair[1].height
    return combine_commits(
        _compare_rows(attempt, pair), partial(attempt.report_scanned_rows, row_count)
    )


def _compare_rows(attempt: Attempt, pair: FramePair) -> Commit:
    comparator, (left, right) = attempt.context.comparator, pair
    if not left.height or not right.height:
        return combine_commits(*map(attempt.prepare_residual_rows, SIDES, pair, strict=True))
    result = None
    if left.height == right.height and ends_aligned(comparator, pair):
        result = compare_aligned_rows(attempt, pair, comparator.all_columns)
        # As many insertions as deletions align the ends, but not the rows between them.
        if result.misaligned_count <= _MAX_MISALIGNED_FRACTION * left.height:
            return prepare_result(attempt, result)
    hashes = [comparator.hash_rows(frame, get_alignment_columns(comparator)) for frame in pair]
    if not comparator.is_keyed:
        for side, frame, row_hashes in zip(SIDES, pair, hashes, strict=True):
            attempt.row_hashes[side].write_hashes(frame, row_hashes)
    runs = find_runs(*hashes)
    if result and runs.pair_count <= left.height - result.misaligned_count:
        return prepare_result(attempt, result)
    return _compare_runs(attempt, pair, runs)


def _compare_runs(attempt: Attempt, pair: FramePair, runs: Runs) -> Commit:
    """Compare the rows in `runs`, and leave the others to the join."""
    comparator = attempt.context.comparator
    selections = runs.create_masks(pair[0].height, pair[1].height)
    commits = [
        attempt.prepare_residual_rows(side, filter_frame(frame, ~is_paired))
        for side, frame, is_paired in zip(SIDES, pair, selections, strict=True)
    ]
    columns = comparator.all_columns
    if runs.is_ordered:
        # Only the pairs that are not exactly equal need a copy of their rows.
        masks = comparator.compute_inequality_masks(*pair, columns, selections)
        columns = list(masks)
        indices = runs.find_indices(np.flatnonzero(union_masks(masks.values(), runs.pair_count)))
    else:
        indices = runs.get_indices()
    result = compare_aligned_rows(attempt, (pair[0][indices[0]], pair[1][indices[1]]), columns)
    result.unchanged_count += runs.pair_count - len(indices[0])
    attempt.context.counters.increment("realigned_windows")
    return combine_commits(*commits, prepare_result(attempt, result))
