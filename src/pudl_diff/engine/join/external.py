"""Match a key or group whose residual rows do not fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import polars as pl

from pudl_diff.engine.comparator import compute_tolerance_radius, to_float_array
from pudl_diff.engine.join.partition_matcher import PartitionMatcher
from pudl_diff.engine.spec import SIDES
from pudl_diff.engine.spill.buffer import SpillBuffer, choose_bucket_count
from pudl_diff.engine.spill.partitioning import (
    SkewedPartition,
    iter_hash_partitions,
    iter_range_partitions,
    repartition,
)
from pudl_diff.parquet.frames import copy_buffers, estimate_frame_bytes
from pudl_diff.utilities.arrays import Mask, union_masks

_MIN_BOUNDARY_BYTES = 4_000_000


def match_skewed_partition(
    skewed_partition: SkewedPartition,
    left: SpillBuffer,
    right: SpillBuffer,
    matcher: PartitionMatcher,
) -> None:
    """Match the rows of `skewed_partition` out of core, spilling the intermediate results."""
    comparator, accumulator = matcher.comparator, matcher.accumulator
    with ExitStack() as stack:

        def create_buffers() -> tuple[SpillBuffer, SpillBuffer]:
            return stack.enter_context(left.create_empty_copy()), stack.enter_context(
                right.create_empty_copy()
            )

        remaining = create_buffers()
        hash_rows = partial(comparator.hash_rows, columns=comparator.all_columns)
        bucket_count = choose_bucket_count(skewed_partition.size_bytes, left.budget)
        with repartition(left, right, skewed_partition, hash_rows, bucket_count) as row_buffers:
            for partition in iter_hash_partitions(*row_buffers, hash_rows):
                for pair in _split_into_batches(partition, left, right):
                    _add_to_buffers(remaining, matcher.match_exact_rows(*pair))
                    matcher.check_cancelled()
        if comparator.tolerance_columns and remaining[0].row_count and remaining[1].row_count:
            _match_sorted_ranges(remaining, remaining := create_buffers(), matcher)
        if not comparator.is_keyed:
            for side, buffer in zip(SIDES, remaining, strict=True):
                for frame in buffer.iter_frames():
                    accumulator.add_unmatched_rows(side, frame)
            return
        left_rows, right_rows = (
            _iter_sorted_frames(buffer, comparator.all_columns) for buffer in remaining
        )
        for left_batch, right_batch in _zip_batches(
            left_rows, right_rows, left.empty_frame, right.empty_frame
        ):
            if left_batch.height == right_batch.height:
                is_pair = ~union_masks(
                    comparator.compute_inequality_masks(
                        left_batch, right_batch, comparator.grouping_columns
                    ).values(),
                    left_batch.height,
                )
                matcher.compare_pairs(left_batch.filter(is_pair), right_batch.filter(is_pair))
                left_batch, right_batch = left_batch.filter(~is_pair), right_batch.filter(~is_pair)
            accumulator.add_unmatched_rows("left", left_batch)
            accumulator.add_unmatched_rows("right", right_batch)
            matcher.check_cancelled()


def _split_into_batches(
    partition: tuple[pl.DataFrame, pl.DataFrame] | SkewedPartition,
    left: SpillBuffer,
    right: SpillBuffer,
) -> Iterable[tuple[pl.DataFrame, pl.DataFrame]]:
    """Return `partition` in batches. If it is skewed, its rows are all equal, so any can pair."""
    if isinstance(partition, SkewedPartition):
        return _zip_batches(
            partition.left.iter_frames(),
            partition.right.iter_frames(),
            left.empty_frame,
            right.empty_frame,
        )
    return [partition]


def _match_sorted_ranges(
    buffers: tuple[SpillBuffer, SpillBuffer],
    remaining: tuple[SpillBuffer, SpillBuffer],
    matcher: PartitionMatcher,
) -> None:
    """Match within tolerance along one float column, one range of its values at a time.

    Rows that the next range could match differently are deferred to it.
    """
    first_frame = next(buffers[0].iter_frames())
    column = max(
        matcher.comparator.tolerance_columns,
        key=lambda c: first_frame[c.float_column or ""].n_unique(),
    )
    other_columns = [
        other.float_column or ""
        for other in matcher.comparator.tolerance_columns
        if other is not column
    ]
    max_boundary_bytes = max(buffers[0].budget.partition_bytes // 2, _MIN_BOUNDARY_BYTES)
    boundary_rows = buffers[0].empty_frame, buffers[1].empty_frame
    is_maximum = True
    for left_rows, right_rows in iter_range_partitions(
        *buffers, [column.float_column or "", *other_columns]
    ):
        left_rows, right_rows = (
            pl.concat([boundary_rows[0], left_rows]),
            pl.concat([boundary_rows[1], right_rows]),
        )
        matcher.counters.increment("sorted_ranges")
        matching = matcher.find_tolerance_matching(left_rows, right_rows)
        is_unmatched = matching.partners < 0
        values = pl.concat(
            [left_rows[column.float_column or ""], right_rows[column.float_column or ""]]
        )
        is_on_boundary = _mark_upper_boundary(values, *column.tolerance)
        is_deferred = np.isin(matching.clusters, matching.clusters[is_on_boundary])
        max_deferred_count = (
            len(is_deferred)
            * max_boundary_bytes
            // (estimate_frame_bytes(left_rows) + estimate_frame_bytes(right_rows))
        )
        is_maximum &= matching.is_maximum and bool(is_deferred.sum() <= max_deferred_count)
        if is_deferred.sum() > max_deferred_count:
            is_deferred = is_on_boundary & is_unmatched
            is_deferred &= np.cumsum(is_deferred) <= max_deferred_count
        matcher.add_tolerance_matches(left_rows, right_rows, matching, ~is_unmatched & ~is_deferred)
        _add_to_buffers(remaining, _select_rows(left_rows, right_rows, is_unmatched & ~is_deferred))
        boundary_rows = _select_rows(left_rows, right_rows, is_deferred)
        matcher.check_cancelled()
    _add_to_buffers(remaining, matcher.match_within_tolerance(*boundary_rows))
    if not is_maximum and remaining[0].row_count and remaining[1].row_count:
        matcher.accumulator.mark_upper_bound()


def _mark_upper_boundary(values: pl.Series, rtol: float, atol: float) -> Mask:
    """Mark the values that may be close to a larger one. Nulls sort first, and NaN last."""
    if values.dtype == pl.List:
        values = values.list.first()
    maximum = values.sort().tail(1)
    is_on_boundary: Mask = values.eq_missing(maximum).to_numpy(writable=True)
    floats, max_float = to_float_array(values), to_float_array(maximum)
    with np.errstate(invalid="ignore", over="ignore"):
        return is_on_boundary | (max_float - floats <= compute_tolerance_radius(floats, rtol, atol))


def _select_rows(
    left_rows: pl.DataFrame, right_rows: pl.DataFrame, mask: Mask
) -> tuple[pl.DataFrame, pl.DataFrame]:
    return copy_buffers(left_rows.filter(mask[: left_rows.height])), copy_buffers(
        right_rows.filter(mask[left_rows.height :])
    )


def _add_to_buffers(
    buffers: tuple[SpillBuffer, SpillBuffer], frames: tuple[pl.DataFrame, pl.DataFrame]
) -> None:
    for buffer, frame in zip(buffers, frames, strict=True):
        buffer.add_rows(frame)


def _iter_sorted_frames(buffer: SpillBuffer, columns: list[str]) -> Iterator[pl.DataFrame]:
    with buffer.create_empty_copy() as empty_buffer:
        yield from (frame for frame, _ in iter_range_partitions(buffer, empty_buffer, columns))


def _zip_batches(
    left: Iterator[pl.DataFrame],
    right: Iterator[pl.DataFrame],
    left_rows: pl.DataFrame,
    right_rows: pl.DataFrame,
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield two streams in batches of equal length, then the rest of one beside empty frames."""
    while True:
        left_rows = (
            left_rows
            if left_rows.height
            else next((frame for frame in left if frame.height), left_rows)
        )
        right_rows = (
            right_rows if right_rows.height else next((f for f in right if f.height), right_rows)
        )
        row_count = min(left_rows.height, right_rows.height) or max(
            left_rows.height, right_rows.height
        )
        if not row_count:
            return
        yield left_rows.head(row_count), right_rows.head(row_count)
        left_rows, right_rows = left_rows.slice(row_count), right_rows.slice(row_count)
