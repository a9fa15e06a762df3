"""The engine's entry point, and the check of key uniqueness."""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.pipeline import run_pipeline
from pudl_diff.engine.spec import ComparisonSpec, DiffResult, Side, Sink, StageName
from pudl_diff.engine.spill.hashes import HashSet, map_hash_ranges
from pudl_diff.engine.spill.partitioning import SkewedPartition, iter_hash_partitions
from pudl_diff.parquet.frames import filter_frame
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup, Table
from pudl_diff.utilities.arrays import Hashes, Mask
from pudl_diff.utilities.hash_arrays import find_duplicates
from pudl_diff.utilities.memory import MemoryBudget


class TableComparison:
    """Two tables, ready to be compared under `spec`.

    Args:
        left: The baseline.
        right: The new data.
        spec: The columns, key and tolerances.
        budget: The memory that the comparison may use for data.
        scratch_directory: An existing directory for what exceeds `budget`.
        report_progress: Called with a lower bound on the completed fraction. It may raise to
            cancel the comparison.

    Raises:
        UnreadableColumnError: A column cannot be decoded. Every method that reads may raise it too.
    """

    def __init__(
        self,
        left: Table,
        right: Table,
        spec: ComparisonSpec,
        budget: MemoryBudget,
        scratch_directory: Path,
        report_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        self._context = ComparisonContext(
            left, right, spec, budget, scratch_directory, report_progress
        )
        self.tables = self._context.tables
        self.spec = spec
        self.budget = budget
        self.scratch_directory = scratch_directory
        self.column_names = list(self._context.aliases)
        """The right table's columns, then those that only the left table has."""

    @property
    def grouping_columns(self) -> list[str]:
        """The columns on which paired rows agree exactly: the key, or else all but floats."""
        comparator = self._context.comparator
        return comparator.get_source_names(comparator.grouping_columns)

    def diff[S: Sink](
        self, create_sink: Callable[[], S], disabled_stages: Collection[StageName] = ()
    ) -> DiffResult[S]:
        """Count the rows by outcome, and pass the differing ones to a sink.

        Args:
            create_sink: Called once per attempt. The sinks of discarded attempts are closed.
            disabled_stages: Stages before the join to skip. They affect only the speed.
        """
        return run_pipeline(self._context, create_sink, disabled_stages)

    def count_key_violations(self, side: Side) -> tuple[int, int]:
        """Return how many rows of `side` repeat an earlier key, and how many have a null in it."""
        return _count_key_violations(self._context, side)

    def get_schema(self, side: Side) -> Any:
        """Return the Arrow schema in which the columns of `side` are decoded."""
        return self._context.readers[side].schema

    def iter_rows[T](
        self,
        side: Side,
        columns: Collection[str],
        transform: Callable[[RowBatch], T],
        row_groups: Sequence[RowGroup] | None = None,
    ) -> Generator[T]:
        """Yield `transform(batch)` for `columns` of `row_groups`, or else the whole table."""
        context = self._context
        row_groups = self.tables[side].row_groups if row_groups is None else row_groups
        for result in context.iter_frames(
            side, row_groups, columns, lambda frame: transform(RowBatch(frame, context.aliases))
        ):
            context.check_cancelled()
            yield result

    def create_empty_rows(self, side: Side) -> RowBatch:
        """Return a batch with every column of `side` and no rows."""
        return RowBatch(self._context.create_empty_frame(side), self._context.aliases)

    def create_rows(self, side: Side, columns: Sequence[pl.Series]) -> RowBatch:
        """Return a batch without positions from decoded `columns` of `side`, under their names."""
        aliases = self._context.aliases
        frame = pl.DataFrame([column.alias(aliases[column.name]) for column in columns])
        return RowBatch(self._context.comparator.normalize_frame(side, frame), aliases)

    def compute_difference_masks(self, left: RowBatch, right: RowBatch) -> dict[str, Mask]:
        """Return where aligned rows differ beyond tolerance, for each column in which any does."""
        comparator, frames = self._context.comparator, (left.frame, right.frame)
        inequality_masks = comparator.compute_inequality_masks(*frames, comparator.all_columns)
        return comparator.compute_difference_masks(*frames, inequality_masks)

    def hash_columns(self, rows: RowBatch, names: Sequence[str]) -> Hashes:
        """Return one hash per row of the compared columns `names`, equal for equal values."""
        comparator = self._context.comparator
        return comparator.hash_rows(rows.frame, comparator.get_normalized_columns(names))

    def hash_groups(self, rows: RowBatch) -> Hashes:
        """Return one hash per row, equal for rows that agree on `grouping_columns`."""
        comparator = self._context.comparator
        return comparator.hash_rows(rows.frame, comparator.grouping_columns)


def _count_key_violations(context: ComparisonContext, side: Side) -> tuple[int, int]:
    table, key = context.tables[side], context.spec.key
    hash_keys = partial(context.comparator.hash_rows, columns=context.comparator.grouping_columns)
    has_null = pl.any_horizontal(pl.col(context.aliases[name]).is_null() for name in key)
    null_count = 0
    with closing(context.create_hash_sorter()) as sorter:

        def hash_batch(frame: pl.DataFrame) -> int:
            sorter.add_hashes(hash_keys(frame))
            return int(frame.select(has_null.sum()).item())

        for batch_null_count in context.iter_frames(side, table.row_groups, key, hash_batch):
            null_count += batch_null_count
            context.check_cancelled()
        batches = map_hash_ranges(find_duplicates, context.budget, sorter)
        duplicate_hashes = HashSet.from_batches(batches, context.budget)
    return _count_duplicates(context, side, duplicate_hashes) if duplicate_hashes else 0, null_count


def _count_duplicates(context: ComparisonContext, side: Side, duplicate_hashes: HashSet) -> int:
    """Compare by value the keys whose hashes are in `duplicate_hashes`."""
    key_columns = context.comparator.grouping_columns
    hash_keys = partial(context.comparator.hash_rows, columns=key_columns)
    empty_frame = context.create_empty_frame(side).select(key_columns)

    def select_rows(frame: pl.DataFrame) -> pl.DataFrame:
        return filter_frame(frame, duplicate_hashes.contains(hash_keys(frame)))

    with (
        context.create_spill_buffer(empty_frame, hash_keys) as key_buffer,
        context.create_spill_buffer(empty_frame, hash_keys) as empty_buffer,
    ):
        row_groups = context.tables[side].row_groups
        for frame in context.iter_frames(side, row_groups, context.spec.key, select_rows):
            key_buffer.add_rows(frame)
            context.check_cancelled()
        return key_buffer.row_count - sum(
            1 if isinstance(partition, SkewedPartition) else partition[0].n_unique()
            for partition in iter_hash_partitions(key_buffer, empty_buffer, hash_keys)
        )
