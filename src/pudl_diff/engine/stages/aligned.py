"""Compare the rows that are in the same order on both sides, decoding each at most once."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Final

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.spec import SIDES, Side
from pudl_diff.engine.stages.base import PendingRows, RowGroupPair
from pudl_diff.engine.stages.byte_identity import exclude_paired, find_aligned_pairs
from pudl_diff.engine.stages.ordered_scan import compare_ordered_rows
from pudl_diff.engine.stages.speculation import FramePair, compare_aligned_rows, prepare_result
from pudl_diff.parquet.batches import RowRange
from pudl_diff.utilities.arrays import POSITION_COLUMN
from pudl_diff.utilities.concurrency import Commit, combine_commits, run_ordered


class AlignedStage:
    """Compares paired row groups, then scans the other rows until the sides lose alignment."""

    name: Final = "aligned"

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether both sides have pending rows."""
        return all(pending.row_groups.values())

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        pairs = find_aligned_pairs(pending.row_groups, attempt.context)
        _compare_row_group_pairs(pairs, attempt)
        return compare_ordered_rows(exclude_paired(pending.row_groups, pairs), attempt)


def _compare_row_group_pairs(pairs: Sequence[RowGroupPair], attempt: Attempt) -> None:
    """Compare each of `pairs` row by row, and record the results in `attempt`."""
    context = attempt.context
    planner, columns = context.readers["left"].planner, context.tables["left"].fields

    def generate_jobs() -> Iterator[Callable[[], Commit]]:
        for _, batch in groupby(pairs, _get_batching_key):
            adjacent_pairs = list(batch)
            right_groups = {pair.left: pair.right for pair in adjacent_pairs}
            for left in planner.split_into_ranges(list(right_groups), columns):
                right = replace(left, row_groups=[right_groups[g] for g in left.row_groups])
                ranges: dict[Side, RowRange] = {"left": left, "right": right}
                yield partial(_compare_ranges, attempt, ranges, adjacent_pairs[0].equal_columns)

    context.counters.increment("aligned_row_groups", len(pairs))
    prefetch_count = planner.get_prefetch_count([pair.left for pair in pairs], columns)
    for commit in run_ordered(generate_jobs(), prefetch_count):
        commit()


def _get_batching_key(pair: RowGroupPair) -> Hashable:
    """Return a key that is equal for adjacent pairs that can be decoded in one read per side."""
    return pair.equal_columns, pair.right.file, pair.right.index - pair.left.index


def _compare_ranges(
    attempt: Attempt, ranges: dict[Side, RowRange], equal_columns: frozenset[str]
) -> Commit:
    context = attempt.context
    comparator, readers, aliases = context.comparator, context.readers, context.aliases
    frames = {side: readers[side].read_range(ranges[side], ()) for side in SIDES}
    # Equal chunks decode to different types if the other files of one table widen the column.
    left_schema, right_schema = (readers[side].schema for side in SIDES)
    reusable_columns = {
        name
        for name in equal_columns
        if left_schema.field(name).type == right_schema.field(name).type
    }

    def load_columns(requested: Collection[str] | None) -> FramePair:
        for side in SIDES:
            loaded = set(frames[side].columns)
            names = context.tables[side].fields if requested is None else requested
            missing = [name for name in names if aliases[name] not in loaded]
            reused = [name for name in missing if side == "right" and name in reusable_columns]
            if not missing:
                continue
            frame = readers[side].read_range(ranges[side], [n for n in missing if n not in reused])
            frame = frame.hstack([frames["left"][aliases[name]] for name in reused])
            frame = comparator.normalize_frame(side, frame).drop(POSITION_COLUMN)
            frames[side] = frames[side].hstack(frame)
        return frames["left"], frames["right"]

    names = [name for name in comparator.columns if name not in equal_columns]
    columns = comparator.get_normalized_columns(names)
    result = compare_aligned_rows(attempt, load_columns(names), columns, load_columns)
    report_progress = partial(attempt.report_scanned_rows, 2 * ranges["left"].row_count)
    return combine_commits(prepare_result(attempt, result), report_progress)
