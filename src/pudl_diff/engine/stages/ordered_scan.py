"""Scan both sides in order, in segments that begin and end at corresponding rows.

The calling thread only finds where each segment ends. Worker threads compare the segments.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.comparator import RowComparator
from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.spec import SIDES, Side
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.engine.stages.join import resolve_last_rows
from pudl_diff.engine.stages.segments import compare_segment, ends_aligned, get_alignment_columns
from pudl_diff.parquet.frames import estimate_frame_bytes
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import POSITION_COLUMN, Indices
from pudl_diff.utilities.concurrency import Commit, get_worker_count, run_ordered
from pudl_diff.utilities.hash_arrays import pair_equal_hashes

_TAIL_ROWS = 1024
_SHIFT_SAMPLE_PAIRS = 63
_MIN_PAIRED_FRACTION = 1 / 4
_MIN_UNORDERED_PAIRED_FRACTION = 3 / 4


class _Window:
    """The next rows of one side, at least `min_bytes` of them until the side ends."""

    def __init__(
        self, frames: Iterator[pl.DataFrame], empty_frame: pl.DataFrame, min_bytes: int
    ) -> None:
        self.rows = empty_frame
        self.is_last = False
        self._frames = frames
        self._min_bytes = min_bytes
        self._size_bytes = 0

    def load_rows(self) -> None:
        while not self.is_last and self._size_bytes < self._min_bytes:
            frame = next(self._frames, None)
            if frame is None:
                self.is_last = True
            else:
                self._size_bytes += estimate_frame_bytes(frame)
                frame = frame[self.rows.columns]
                self.rows = self.rows.vstack(frame) if self.rows.height else frame

    def take_rows(self, row_count: int) -> pl.DataFrame:
        self._size_bytes -= self._size_bytes * row_count // max(self.rows.height, 1)
        rows, self.rows = self.rows.head(row_count), self.rows.slice(row_count)
        return rows


def compare_ordered_rows(
    row_groups: Mapping[Side, Sequence[RowGroup]], attempt: Attempt
) -> PendingRows:
    """Compare `row_groups` while the sides stay aligned, and return the rows after that point."""
    context = attempt.context
    streams = {side: _iter_frames(context, side, row_groups[side]) for side in SIDES}
    min_bytes = max(context.budget.batch_bytes // 4, 1)
    left, right = (_Window(streams[s], context.create_empty_frame(s), min_bytes) for s in SIDES)

    def generate_jobs() -> Iterator[Callable[[], Commit]]:
        while True:
            left.load_rows()
            right.load_rows()
            row_counts = _find_segment_end(context.comparator, left, right)
            if not any(row_counts):
                return
            segment = left.take_rows(row_counts[0]), right.take_rows(row_counts[1])
            yield partial(compare_segment, attempt, segment)

    prefetch_count = min(
        reader.planner.get_prefetch_count(row_groups[side], reader.table.fields)
        for side, reader in context.readers.items()
    )
    with closing(streams["left"]), closing(streams["right"]):
        for commit in run_ordered(generate_jobs(), min(prefetch_count, get_worker_count())):
            commit()
        if not left.rows.height or not right.rows.height:
            for side, window in zip(SIDES, (left, right), strict=True):
                resolve_last_rows(attempt, side, chain([window.rows], streams[side]))
            return PendingRows.create_empty()
    positions = (window.rows[POSITION_COLUMN][0] for window in (left, right))
    return PendingRows.from_positions(row_groups, dict(zip(SIDES, positions, strict=True)))


def _iter_frames(
    context: ComparisonContext, side: Side, row_groups: Sequence[RowGroup]
) -> Generator[pl.DataFrame]:
    """Decode nothing in advance until the first row group has shown the sides to be aligned."""
    for part in (row_groups[:1], row_groups[1:]):
        yield from context.iter_frames(side, part, None, lambda frame: frame)


def _find_segment_end(comparator: RowComparator, left: _Window, right: _Window) -> tuple[int, int]:
    """Return how many rows of each window the next segment has: none if they cannot be aligned."""
    heights = left.rows.height, right.rows.height
    row_count = min(heights)
    if not row_count:
        return 0, 0
    if ends_aligned(comparator, (left.rows.head(row_count), right.rows.head(row_count))):
        return row_count, row_count
    if left.is_last and right.is_last and max(heights) <= row_count + row_count // 4 + _TAIL_ROWS:
        return heights
    # Few insertions and deletions leave the shorter window's last rows near the same index.
    tail_start = max(row_count - _TAIL_ROWS, 0)
    for start, end in ((tail_start, row_count + _TAIL_ROWS), (0, max(heights))):
        left_indices, right_indices = pair_equal_hashes(
            *(
                comparator.hash_rows(window.rows[start:end], get_alignment_columns(comparator))
                for window in (left, right)
            )
        )
        if _has_enough_pairs(right_indices, row_count - start):
            # The median shift of the last pairs is robust to a few rows that moved far.
            shifts = np.sort((right_indices - left_indices)[-_SHIFT_SAMPLE_PAIRS:])
            shift = int(shifts[len(shifts) // 2])
            left_end = min(start + int(left_indices[-1]) + 1, heights[1] - shift)
            return left_end, left_end + shift
    return 0, 0


def _has_enough_pairs(right_indices: Indices, row_count: int) -> bool:
    """Return whether enough of a window's `row_count` rows were paired to continue the scan."""
    # In a shuffled table of only a few windows, many rows are paired by chance.
    is_ordered = np.count_nonzero(np.diff(right_indices) < 0) <= len(right_indices) // 4
    min_fraction = _MIN_PAIRED_FRACTION if is_ordered else _MIN_UNORDERED_PAIRED_FRACTION
    return len(right_indices) >= min_fraction * row_count
