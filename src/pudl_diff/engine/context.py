"""The state that all stages share and that no stage modifies."""

from collections.abc import Callable, Collection, Generator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from pudl_diff.engine.comparator import RowComparator
from pudl_diff.engine.spec import SIDES, ComparisonSpec, Side
from pudl_diff.engine.spill.buffer import Partitioner, SpillBuffer, choose_bucket_count
from pudl_diff.engine.spill.hashes import ExternalHashSorter
from pudl_diff.engine.spill.row_hashes import RowHashFile
from pudl_diff.parquet.decoders import is_small_dictionary
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.rows import create_aliases
from pudl_diff.parquet.table import RowGroup, Table
from pudl_diff.utilities.counters import WorkCounters
from pudl_diff.utilities.memory import MemoryBudget


class ComparisonContext:
    """The readers of both tables, the comparator, the memory budget and the scratch directory."""

    def __init__(
        self,
        left: Table,
        right: Table,
        spec: ComparisonSpec,
        budget: MemoryBudget,
        scratch_directory: Path,
        report_progress: Callable[[float], None],
    ) -> None:
        self.tables: dict[Side, Table] = {"left": left, "right": right}
        self.spec = spec
        self.budget = budget
        self.scratch_directory = scratch_directory
        self.report_progress = report_progress
        self.counters = WorkCounters()
        self.aliases = create_aliases([*right.fields, *left.fields])
        # Polars keeps every label of every Categorical, so only small dictionaries may become one.
        categorical_columns = {
            name
            for name in left.fields.keys() & right.fields.keys()
            if is_small_dictionary(left, name) and is_small_dictionary(right, name)
        }
        self.readers = {
            side: TableReader(table, self.aliases, categorical_columns, budget, self.counters)
            for side, table in self.tables.items()
        }
        left_schema, right_schema = (self.readers[side].schema for side in SIDES)
        self.comparator = RowComparator(left_schema, right_schema, self.aliases, spec)

    def check_cancelled(self) -> None:
        """Raise if the caller has cancelled the comparison."""
        self.report_progress(0)

    def iter_frames[T](
        self,
        side: Side,
        row_groups: Sequence[RowGroup],
        columns: Collection[str] | None,
        transform: Callable[[pl.DataFrame], T],
    ) -> Generator[T]:
        """Yield `transform(batch)` for each normalized batch of `row_groups`.

        If `columns` is None, read all columns.
        """
        columns = self.tables[side].fields if columns is None else columns
        normalize = partial(self.comparator.normalize_frame, side)
        return self.readers[side].iter_frames(
            row_groups, columns, lambda frame: transform(normalize(frame))
        )

    def create_empty_frame(self, side: Side) -> pl.DataFrame:
        """Return a normalized frame with every column and no rows."""
        return self.comparator.normalize_frame(side, self.readers[side].create_empty_frame())

    def create_spill_buffer(self, empty_frame: pl.DataFrame, partition: Partitioner) -> SpillBuffer:
        """Return a buffer with enough buckets for all the rows of both tables."""
        size_bytes = sum(table.decoded_bytes for table in self.tables.values())
        bucket_count = choose_bucket_count(size_bytes, self.budget)
        return SpillBuffer(
            empty_frame, self.budget, self.scratch_directory, self.counters, partition, bucket_count
        )

    def create_hash_sorter(self) -> ExternalHashSorter:
        """Return an empty sorter within the budget."""
        return ExternalHashSorter(self.budget, self.scratch_directory)

    def create_row_hash_file(self, side: Side) -> RowHashFile:
        """Return an empty file for one hash per row of `side`."""
        return RowHashFile(self.tables[side], self.scratch_directory)
