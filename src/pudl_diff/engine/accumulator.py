"""Count rows as their outcome is decided, and pass the differing ones to the sink."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.spec import SIDES, RowCounts, Side, Sink
from pudl_diff.parquet.frames import (
    MAX_BUFFERED_FRAMES,
    copy_buffers,
    estimate_frame_bytes,
    filter_frame,
    split_frame,
)
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Mask, union_masks
from pudl_diff.utilities.concurrency import Commit, combine_commits


class MatchedRows(NamedTuple):
    """Rows paired by index, with a mask of the differing rows for each column that has any."""

    left: pl.DataFrame
    right: pl.DataFrame
    difference_masks: Mapping[str, Mask]


class DiffAccumulator:
    """Receives every row of both tables exactly once. Any thread may call a `prepare` method."""

    def __init__(self, context: ComparisonContext, sink: Sink) -> None:
        self.counts = RowCounts()
        self._sink = sink
        self._budget = context.budget
        self._aliases = context.aliases
        self._buffer: list[MatchedRows] = []
        self._buffer_bytes = 0
        comparator = context.comparator
        empty_frame = context.create_empty_frame("left").select(comparator.all_columns)
        hash_rows = partial(comparator.hash_rows, columns=comparator.all_columns)
        self.unmatched_buffers = {
            side: context.create_spill_buffer(empty_frame, hash_rows)
            for side in (SIDES if comparator.columns and not comparator.is_keyed else ())
        }
        """Without a key: the unmatched rows that may have an equal row in the other table."""

    def close(self) -> None:
        """Free its memory and its scratch files."""
        for buffer in self.unmatched_buffers.values():
            buffer.close()

    def add_unchanged(self, pair_count: int, tolerated_columns: Iterable[str] = ()) -> None:
        """Count `pair_count` pairs of equal rows, and record the columns that needed tolerance."""
        self.counts.unchanged += pair_count
        self.counts.tolerated_columns.update(tolerated_columns)

    def mark_upper_bound(self) -> None:
        """Record that tolerance matching may have missed some pairs."""
        self.counts.is_upper_bound = True

    def mark_one_sided(self) -> None:
        """Record that all further unmatched rows are on one side."""
        if not (self.counts.added or self.counts.removed):
            self._sink.mark_one_sided()

    def prepare_matched_rows(
        self, left: pl.DataFrame, right: pl.DataFrame, difference_masks: Mapping[str, Mask]
    ) -> Commit:
        """Count pairs with the same key: as changed if any column differs, else as unchanged."""
        is_changed = union_masks(difference_masks.values(), left.height)
        changed_count = int(np.count_nonzero(is_changed))
        unchanged_count = left.height - changed_count
        if not changed_count:
            return partial(self.add_unchanged, unchanged_count)
        if unchanged_count:
            left, right = filter_frame(left, is_changed), filter_frame(right, is_changed)
            difference_masks = {name: mask[is_changed] for name, mask in difference_masks.items()}
        column_counts = {name: int(np.count_nonzero(m)) for name, m in difference_masks.items()}

        def add_counts() -> None:
            self.counts.unchanged += unchanged_count
            self.counts.changed += changed_count
            self.counts.changed_by_column.update(column_counts)

        size_bytes = estimate_frame_bytes(left) + estimate_frame_bytes(right)
        left, right = left[sorted(left.columns)], right[sorted(right.columns)]
        if size_bytes < self._budget.small_batch_bytes:
            rows = MatchedRows(copy_buffers(left), copy_buffers(right), difference_masks)
            return combine_commits(add_counts, partial(self._buffer_rows, rows, size_bytes))
        commit = self._prepare_changed_rows(MatchedRows(left, right, difference_masks), size_bytes)
        return combine_commits(add_counts, self.flush, commit)

    def add_unmatched_rows(self, side: Side, frame: pl.DataFrame) -> None:
        """Count rows that only `side` has."""
        for batch in split_frame(frame, self._budget.max_batch_bytes):
            self.prepare_unmatched_rows(side, batch)()

    def prepare_unmatched_rows(
        self, side: Side, frame: pl.DataFrame, *, may_have_equal_row: bool = True
    ) -> Commit:
        """Return the commit that counts rows that only `side` has.

        Args:
            side: The table that the rows are from.
            frame: The rows.
            may_have_equal_row: False if the other table is known to have no row equal to any.
        """

        def add_count() -> None:
            if side == "left":
                self.counts.removed += frame.height
            else:
                self.counts.added += frame.height

        commits: list[Commit] = [add_count]
        for batch in split_frame(frame, self._budget.max_batch_bytes):
            commits.append(self._sink.prepare_unmatched_rows(side, RowBatch(batch, self._aliases)))
            if may_have_equal_row and self.unmatched_buffers:
                commits.append(self.unmatched_buffers[side].prepare_rows(batch))
        return combine_commits(*commits)

    def flush(self) -> None:
        """Pass the buffered changed rows to the sink, whose cost is mostly per call."""
        if not self._buffer:
            return
        buffer, size_bytes = self._buffer, self._buffer_bytes
        self._buffer, self._buffer_bytes = [], 0
        left = pl.concat([rows.left for rows in buffer], rechunk=len(buffer) > 1)
        right = pl.concat([rows.right for rows in buffer], rechunk=len(buffer) > 1)
        difference_masks = {
            name: np.concatenate([_get_difference_mask(rows, name) for rows in buffer])
            for name in dict.fromkeys(chain(*(rows.difference_masks for rows in buffer)))
        }
        del buffer
        self._prepare_changed_rows(MatchedRows(left, right, difference_masks), size_bytes)()

    def _buffer_rows(self, rows: MatchedRows, size_bytes: int) -> None:
        self._buffer.append(rows)
        self._buffer_bytes += size_bytes
        if (
            self._buffer_bytes > self._budget.batch_bytes
            or len(self._buffer) >= MAX_BUFFERED_FRAMES
        ):
            self.flush()

    def _prepare_changed_rows(self, rows: MatchedRows, size_bytes: int) -> Commit:
        left, right, difference_masks = rows
        batch_rows = max(left.height * 2 * self._budget.max_batch_bytes // size_bytes, 1)
        commits = []
        for start in range(0, left.height, batch_rows):
            masks = {n: mask[start : start + batch_rows] for n, mask in difference_masks.items()}
            commits.append(
                self._sink.prepare_changed_rows(
                    RowBatch(left.slice(start, batch_rows), self._aliases),
                    RowBatch(right.slice(start, batch_rows), self._aliases),
                    {name: mask for name, mask in masks.items() if mask.any()},
                )
            )
        return combine_commits(*commits)


def _get_difference_mask(rows: MatchedRows, name: str) -> Mask:
    return rows.difference_masks.get(name, np.zeros(rows.left.height, np.bool_))
