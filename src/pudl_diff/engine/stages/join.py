"""Resolve every remaining row with a partitioned hash join."""

from contextlib import closing
from functools import partial
from typing import Final

from pudl_diff.engine.attempt import Attempt, RetryRequired
from pudl_diff.engine.join.external import match_skewed_partition
from pudl_diff.engine.join.partition_matcher import PartitionMatcher
from pudl_diff.engine.spec import SIDES
from pudl_diff.engine.spill.partitioning import SkewedPartition, iter_hash_partitions
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.engine.stages.one_sided import commit_frames, resolve_last_rows
from pudl_diff.engine.stages.speculation import find_conflicts


class JoinStage:
    """Verifies the provisional pairs, then matches the pending and the residual rows by value."""

    name: Final = "join"

    def applies(self, pending: PendingRows, attempt: Attempt) -> bool:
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
