"""The mutable state of one run of the pipeline. A retry discards all of it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import polars as pl

from pudl_diff.engine.accumulator import DiffAccumulator
from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.spec import DEFAULT_SEED, SIDES, Side, Sink
from pudl_diff.engine.spill.hashes import HashSet
from pudl_diff.utilities.arrays import Hashes
from pudl_diff.utilities.concurrency import Commit

# The fraction of the progress bar for the stages before the join, and for the join.
_SCAN_PROGRESS, _JOIN_PROGRESS = 0.8, 0.2


class RetryRequired(Exception):
    """An assumption of this attempt failed: there was a hash collision, or else `conflicts`."""

    def __init__(self, conflicts: HashSet | None = None) -> None:
        self.conflicts = conflicts


class Attempt:
    """The counts, buffers and scratch files of one run of the pipeline.

    Args:
        context: The tables and their readers.
        sink: Receives the differing rows.
        conflicts: The hashes of the groups whose inexact pairs must go to the join, if an earlier
            attempt found any.
    """

    def __init__(self, context: ComparisonContext, sink: Sink, conflicts: HashSet | None) -> None:
        self.context = context
        self.conflicts = conflicts
        with ExitStack() as stack:
            self.accumulator = stack.enter_context(closing(DiffAccumulator(context, sink)))
            self.residual_buffers = {
                side: stack.enter_context(
                    context.create_spill_buffer(context.create_empty_frame(side), self.hash_groups)
                )
                for side in SIDES
            }
            """The decoded rows that are left to the join."""
            self.row_hashes = {
                side: stack.enter_context(closing(context.create_row_hash_file(side)))
                for side in SIDES
            }
            """Hashes of all compared columns, with their seeds, wherever a stage computed them."""
            self.provisional_hashes = {
                side: stack.enter_context(closing(context.create_hash_sorter())) for side in SIDES
            }
            """For the aligned pairs that are not exactly equal: see `stages.speculation`."""
            self._resources = stack.pop_all()
        self._scanned_row_count = 0
        self._total_row_count = sum(table.row_count for table in context.tables.values())

    def close(self) -> None:
        """Free its memory and its scratch files."""
        self._resources.close()

    def hash_groups(self, frame: pl.DataFrame, seed: int = DEFAULT_SEED) -> Hashes:
        """Hash the grouping columns of `frame`. Only rows with equal hashes can be paired."""
        comparator = self.context.comparator
        return comparator.hash_rows(frame, comparator.grouping_columns, seed)

    def prepare_residual_rows(self, side: Side, frame: pl.DataFrame) -> Commit:
        """Return the commit that leaves the rows of `frame` to the join."""
        self.context.counters.increment("residual_rows", frame.height)
        return self.residual_buffers[side].prepare_rows(frame)

    def iter_residual_hashes(self) -> Iterator[Hashes]:
        """Yield the group hashes of the residual rows of both sides."""
        for buffer in self.residual_buffers.values():
            yield from map(self.hash_groups, buffer.iter_frames())

    def report_scanned_rows(self, row_count: int) -> None:
        """Report that a stage before the join is done with `row_count` more rows of either side."""
        self._scanned_row_count += row_count
        fraction = min(self._scanned_row_count / max(self._total_row_count, 1), 1)
        self.context.report_progress(_SCAN_PROGRESS * fraction)

    def report_join_progress(self, fraction: float) -> None:
        """Report that the join is done with `fraction` of the residual rows."""
        self.context.report_progress(_SCAN_PROGRESS + _JOIN_PROGRESS * fraction)
