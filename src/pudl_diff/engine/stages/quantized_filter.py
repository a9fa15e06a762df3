"""Resolve a large table without a key in which a column has changed in most rows.

Nearly every row is then unmatched, which can be proved without spilling it. Floats are quantized
into bins much wider than the tolerance. A row that is not near an edge of its bin can match only
rows in the same bin, so it has no match if the other side has none there. Bins only exclude pairs:
all other rows go to the join, which compares their values.
"""

from collections import deque
from contextlib import ExitStack, closing
from functools import partial
from typing import Final

import numpy as np
import polars as pl

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.comparator import RowComparator, compute_tolerance_radius
from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.spec import SIDES, Side, Tolerance
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.engine.stages.hash_scan import HashScan
from pudl_diff.parquet.frames import copy_buffers, filter_frame, get_float_buffers
from pudl_diff.utilities.arrays import Hashes, Indices, union_masks
from pudl_diff.utilities.concurrency import Commit, combine_commits
from pudl_diff.utilities.hash_arrays import intersect_sorted

_PROBE_ROWS = 1000
# Read as an integer, a positive float grows by 2**52 each time it doubles, which is 256 bins.
_BIN_BITS = 44
_BIN_WIDTH = 1 << _BIN_BITS
# Keeps round numbers away from the bin edges.
_BIN_OFFSET = int(_BIN_WIDTH * 0.6180339887)
_EDGE_FLAG = 1


class QuantizedFilterStage:
    """Counts the rows that cannot have a match as unmatched, and leaves the others to the join."""

    name: Final = "quantized_filter"

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether the tables are large, equally long, and differ in a few whole columns."""
        context = attempt.context
        row_counts = {table.row_count for table in context.tables.values()}
        return (
            not context.comparator.is_keyed
            and len(row_counts | {pending.count_rows("left")}) == 1
            and not pending.fits_in_partition(context)
            and all(_has_rewritten_column(context, is_end=is_end) for is_end in (False, True))
        )

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        context = attempt.context
        with ExitStack() as stack:
            files = {
                s: stack.enter_context(closing(context.create_row_hash_file(s))) for s in SIDES
            }
            compute_hashes = partial(_compute_bin_hashes, context.comparator)
            scan = HashScan(pending, attempt, files, compute_hashes, flag_bits=_EDGE_FLAG)
            with closing(scan):
                for side in SIDES:
                    scan.hash_side(side)
                shared_bins = scan.select_hashes(intersect_sorted)

            def prepare_rows(side: Side, frame: pl.DataFrame, bins: Hashes) -> Commit:
                may_match = (bins & _EDGE_FLAG).astype(np.bool_) | shared_bins.contains(bins)
                return combine_commits(
                    attempt.prepare_residual_rows(side, filter_frame(frame, may_match)),
                    attempt.accumulator.prepare_unmatched_rows(
                        side, filter_frame(frame, ~may_match), may_have_equal_row=False
                    ),
                )

            for side in SIDES:
                scan.read_side(side, partial(prepare_rows, side))
        return PendingRows.create_empty()


def _has_rewritten_column(context: ComparisonContext, *, is_end: bool) -> bool:
    """Return whether most of the first or last rows differ by index, while most columns do not."""
    comparator = context.comparator
    frames = [_read_probe_rows(context, side, is_end=is_end) for side in SIDES]
    row_count = min(frame.height for frame in frames)
    left, right = (frame.tail(row_count) if is_end else frame.head(row_count) for frame in frames)
    inequality_masks = comparator.compute_inequality_masks(left, right, comparator.all_columns)
    difference_masks = comparator.compute_difference_masks(left, right, inequality_masks)
    changed_fraction = union_masks(difference_masks.values(), row_count).mean()
    return 2 * len(difference_masks) <= len(comparator.columns) and bool(changed_fraction >= 0.5)


def _read_probe_rows(context: ComparisonContext, side: Side, *, is_end: bool) -> pl.DataFrame:
    def select_rows(frame: pl.DataFrame) -> pl.DataFrame:
        return copy_buffers(frame.tail(_PROBE_ROWS) if is_end else frame.head(_PROBE_ROWS))

    row_group = context.tables[side].row_groups[-1 if is_end else 0]
    frames = context.iter_frames(side, [row_group], context.comparator.columns, select_rows)
    with closing(frames):
        return deque(frames, maxlen=1).pop() if is_end else next(frames)


def _compute_bin_hashes(comparator: RowComparator, frame: pl.DataFrame) -> Hashes:
    """Hash each row's bin, and set `_EDGE_FLAG` if a row within tolerance may be in another."""
    is_on_edge = np.zeros(frame.height, np.bool_)
    bins = []
    for column in comparator.tolerance_columns:
        values, margin = frame[column.float_column or ""], _compute_margin(column.tolerance)
        # A tolerance about as wide as a bin would put every row on an edge.
        if values.dtype != pl.List and 8 * margin < _BIN_WIDTH:
            integers = _to_ordered_integers(values, column.tolerance)
            is_on_edge |= (integers + margin) & (_BIN_WIDTH - 1) <= 2 * margin
            bins.append(pl.Series(f"{column.alias} bin", integers >> _BIN_BITS))
    columns = [*comparator.grouping_columns, *(series.name for series in bins)]
    hashes = comparator.hash_rows(frame.hstack(bins), columns)
    flagged_hashes: Hashes = hashes & ~np.uint64(_EDGE_FLAG) | is_on_edge
    return flagged_hashes


def _get_min_magnitude(tolerance: Tolerance) -> float:
    """Return the magnitude to which smaller ones are raised, so that `atol` is relatively small."""
    return max(tolerance.atol * 1e6, 1e-300)


def _compute_margin(tolerance: Tolerance) -> int:
    """Return how far apart the ordered integers of two floats within `tolerance` can be."""
    magnitude = _get_min_magnitude(tolerance)
    relative_radius = float(compute_tolerance_radius(np.array(magnitude), *tolerance)) / magnitude
    return int(relative_radius * 2**53) + 2 if relative_radius < 1 else _BIN_WIDTH


def _to_ordered_integers(values: pl.Series, tolerance: Tolerance) -> Indices:
    """Map floats to integers that grow with their magnitude. Null and NaN map to the smallest."""
    floats, is_valid = get_float_buffers(values)
    magnitudes = np.abs(floats)
    integers: Indices = magnitudes.view(np.int64)
    if is_valid is not None:
        integers *= is_valid
    np.fmax(magnitudes, _get_min_magnitude(tolerance), out=magnitudes)
    integers += _BIN_OFFSET
    return integers
