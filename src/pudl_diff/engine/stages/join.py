"""Resolve every remaining row: directly if one side has none, or with a partitioned hash join."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Final

import polars as pl

from pudl_diff.engine.attempt import Attempt, RetryRequired
from pudl_diff.engine.join.external import match_skewed_partition
from pudl_diff.engine.join.partition_matcher import PartitionMatcher
from pudl_diff.engine.spec import SIDES, Side
from pudl_diff.engine.spill.partitioning import SkewedPartition, iter_hash_partitions
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.engine.stages.speculation import find_conflicts
from pudl_diff.utilities.concurrency import Commit, run_ordered

# The batches are already decoded in advance, so more would only take memory.
_PREFETCH_COUNT = 2


class JoinStage:
    """Verifies the provisional pairs, then matches the pending and the residual rows by value."""

    name: Final = "join"

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return True: only this stage can resolve any input."""
        return True

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        for side in SIDES:
            frames = pending.iter_frames(attempt.context, side, None, lambda frame: frame)
            with closing(frames):
                if all(pending.row_groups.values()):
                    commit_frames(attempt, partial(attempt.prepare_residual_rows, side), frames)
                else:
                    resolve_last_rows(attempt, side, frames)
        if conflicts := find_conflicts(attempt):
            raise RetryRequired(conflicts)
        if all(buffer.row_count for buffer in attempt.residual_buffers.values()):
            _match_partitions(attempt)
        else:
            attempt.accumulator.mark_one_sided()
            for side, buffer in attempt.residual_buffers.items():
                for frame in buffer.iter_frames():
                    attempt.accumulator.add_unmatched_rows(side, frame)
                    attempt.context.check_cancelled()
        attempt.accumulator.flush()
        return PendingRows.create_empty()


def _match_partitions(attempt: Attempt) -> None:
    context = attempt.context
    left, right = attempt.residual_buffers.values()
    matcher = PartitionMatcher(
        context.comparator, attempt.accumulator, context.counters, context.check_cancelled
    )
    matched_row_count = 0
    for partition in iter_hash_partitions(left, right, attempt.hash_groups):
        if isinstance(partition, SkewedPartition):
            context.counters.increment("skewed_partitions")
            match_skewed_partition(partition, left, right, matcher)
            matched_row_count += partition.left.row_count
        else:
            context.counters.increment("partitions")
            matcher.match_partition(*partition)
            matched_row_count += partition[0].height
        attempt.report_join_progress(matched_row_count / left.row_count)


def resolve_last_rows(attempt: Attempt, side: Side, frames: Iterable[pl.DataFrame]) -> None:
    """Add `frames`, the last pending rows of both sides, to the accumulator or to the join.

    They bypass the join's buffers if there is no residual row or provisional pair to match.
    """
    needs_join = any(buffer.row_count for buffer in attempt.residual_buffers.values()) or any(
        sorter.hash_count for sorter in attempt.provisional_hashes.values()
    )
    if needs_join:
        commit_frames(attempt, partial(attempt.prepare_residual_rows, side), frames)
    else:
        attempt.accumulator.mark_one_sided()
        commit_frames(attempt, partial(attempt.accumulator.prepare_unmatched_rows, side), frames)


def commit_frames(
    attempt: Attempt, prepare: Callable[[pl.DataFrame], Commit], frames: Iterable[pl.DataFrame]
) -> None:
    """Call `prepare` for each of `frames` in a worker, and commit the results in order."""

    def prepare_batch(frame: pl.DataFrame) -> tuple[Commit, int]:
        return prepare(frame), frame.height

    jobs = (partial(prepare_batch, frame) for frame in frames)
    for commit, row_count in run_ordered(jobs, _PREFETCH_COUNT):
        commit()
        attempt.report_scanned_rows(row_count)
