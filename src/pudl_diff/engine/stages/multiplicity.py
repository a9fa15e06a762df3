"""Without a key, count the distinct rows that both tables have, but not equally often."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, compress
from typing import Final

import polars as pl

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.spec import DEFAULT_SEED, Side
from pudl_diff.engine.spill.hashes import HashSet
from pudl_diff.engine.spill.partitioning import Partition, SkewedPartition, iter_hash_partitions
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.parquet.frames import filter_frame
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import POSITION_COLUMN
from pudl_diff.utilities.concurrency import run_ordered

_MAX_UNFILTERED_ROW_GROUPS = 4

type RowFilter = Callable[[pl.DataFrame], pl.DataFrame]


class MultiplicityStage:
    """Searches each table for rows equal to the other table's unmatched rows. It resolves none."""

    name: Final = "multiplicity"

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether there is no key, and some rows were matched."""
        return bool(attempt.accumulator.unmatched_buffers and attempt.accumulator.counts.unchanged)

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        searches = _Search(attempt, "left", "right"), _Search(attempt, "right", "left")
        attempt.accumulator.counts.multiplicity_changed = sum(s.count_rows() for s in searches)
        return pending


class _Search:
    """A search of the table on `searched_side` for the unmatched rows of `unmatched_side`."""

    def __init__(self, attempt: Attempt, unmatched_side: Side, searched_side: Side) -> None:
        self._context = attempt.context
        self._comparator = attempt.context.comparator
        self._side = searched_side
        self._table = attempt.context.tables[searched_side]
        self._unmatched = attempt.accumulator.unmatched_buffers[unmatched_side]
        self._row_hashes = attempt.row_hashes[searched_side]

    def count_rows(self) -> int:
        """Return how many distinct unmatched rows the searched table has."""
        if not self._unmatched.row_count:
            return 0
        context, comparator = self._context, self._comparator
        row_filter = self._build_filter(list(comparator.columns))
        row_groups = self._find_candidate_row_groups(row_filter)
        hash_rows = partial(comparator.hash_rows, columns=comparator.all_columns)
        with context.create_spill_buffer(self._unmatched.empty_frame, hash_rows) as candidates:
            for frame in context.iter_frames(
                self._side, row_groups, comparator.columns, row_filter
            ):
                candidates.add_rows(frame)
                context.check_cancelled()
            if not candidates.row_count:
                return 0
            partitions = iter_hash_partitions(self._unmatched, candidates, hash_rows)
            return sum(map(_count_shared_rows, partitions))

    def _find_candidate_row_groups(self, row_filter: RowFilter) -> list[RowGroup]:
        """Use the row hashes of earlier stages where there are any, and else a few columns."""
        seeds = self._row_hashes.get_complete_row_groups()
        candidates = []
        for seed in dict.fromkeys(seeds.values()):
            hashes = self._hash_unmatched_rows(self._comparator.all_columns, seed)
            row_groups = [g for g in self._table.row_groups if seeds.get(g) == seed]
            candidates += self._row_hashes.select_row_groups(row_groups, hashes.contains_any)
        unhashed = [row_group for row_group in self._table.row_groups if row_group not in seeds]
        return candidates + self._prefilter_row_groups(unhashed, row_filter)

    def _prefilter_row_groups(
        self, row_groups: list[RowGroup], row_filter: RowFilter
    ) -> list[RowGroup]:
        """Return the `row_groups` that a few selective columns cannot exclude."""
        if len(row_groups) <= _MAX_UNFILTERED_ROW_GROUPS:
            return row_groups
        names = self._choose_selective_columns(row_groups[len(row_groups) // 2], row_filter)
        if not names:
            return row_groups
        prefilter = self._build_filter(names)

        def find_indices(frame: pl.DataFrame) -> list[int]:
            return self._table.find_row_group_indices(prefilter(frame)[POSITION_COLUMN].to_numpy())

        batches = self._context.iter_frames(self._side, row_groups, names, find_indices)
        return [self._table.row_groups[i] for i in sorted(set(chain.from_iterable(batches)))]

    def _choose_selective_columns(self, row_group: RowGroup, row_filter: RowFilter) -> list[str]:
        """Return the fewest of the largest columns that filter one batch as well as all do."""
        sizes = row_group.file.chunks.sizes[row_group.index]
        leaf_indices = row_group.file.schema.leaf_indices
        names = sorted(
            self._comparator.columns,
            key=lambda name: -sum(sizes[index] for index in leaf_indices.get(name, ())),
        )
        frames = self._context.iter_frames(self._side, [row_group], names, lambda frame: frame)
        with closing(frames):
            batch = next(frames)
        min_row_count = row_filter(batch).height

        def is_selective(prefix: list[str]) -> bool:
            return self._build_filter(prefix)(batch).height == min_row_count

        prefixes = [names[:count] for count in range(2, len(names) // 2 + 1)]
        # Each job builds a set of all unmatched rows, so few may run at once.
        with closing(run_ordered((partial(is_selective, p) for p in prefixes), 2)) as results:
            return next(compress(prefixes, results), [])

    def _build_filter(self, names: Sequence[str]) -> RowFilter:
        """Return a filter for the rows that may equal an unmatched row in the columns `names`."""
        columns = self._comparator.get_normalized_columns(names)
        hashes = self._hash_unmatched_rows(columns)
        return lambda frame: filter_frame(
            frame, hashes.contains(self._comparator.hash_rows(frame, columns))
        )

    def _hash_unmatched_rows(self, columns: Sequence[str], seed: int = DEFAULT_SEED) -> HashSet:
        frames = self._unmatched.iter_frames()
        batches = (self._comparator.hash_rows(frame, columns, seed) for frame in frames)
        return HashSet.from_batches(batches, self._context.budget)


def _count_shared_rows(partition: Partition | SkewedPartition) -> int:
    if isinstance(partition, SkewedPartition):
        return int(bool(partition.left.row_count and partition.right.row_count))
    left, right = (frame.unique() for frame in partition)
    return left.height + right.height - pl.concat([left, right]).unique().height
