"""Divide a table's rows and columns into batches that fit a memory budget."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pudl_diff.parquet.decoders import measure_longest_values
from pudl_diff.parquet.file import ParquetFileInfo
from pudl_diff.parquet.table import RowGroup, Table
from pudl_diff.utilities.memory import MemoryBudget

CODE_BYTES = 4
"""The size of a decoded dictionary index."""

_MAX_STREAMED_ROWS = 65_536
# The footer gives only the mean length of lists, and the longest ones may be adjacent.
_MAX_STREAMED_LIST_ROWS = 16
# The length to allow for a prefix-encoded string, which the footer bounds only by its chunk's size.
_PREFIX_ENCODED_VALUE_BYTES = 100_000


@dataclass(frozen=True)
class RowRange:
    """Consecutive rows of one file: whole row groups, or a slice of one."""

    row_groups: Sequence[RowGroup]
    row_offset: int
    row_count: int

    @property
    def file(self) -> ParquetFileInfo:
        """The file that contains the rows."""
        return self.row_groups[0].file

    @property
    def first_position(self) -> int:
        """The position of the first row in the table."""
        return self.row_groups[0].first_position + self.row_offset

    @property
    def covers_row_groups(self) -> bool:
        """Whether it has all the rows of its row groups."""
        return self.row_count == sum(row_group.row_count for row_group in self.row_groups)


class BatchPlanner:
    """Chooses the size of each read of `table` from its footers."""

    def __init__(self, table: Table, budget: MemoryBudget) -> None:
        self._table = table
        self._budget = budget
        self._column_indices = {name: index for index, name in enumerate(table.fields)}

    def split_into_ranges(
        self, row_groups: Sequence[RowGroup], columns: Collection[str]
    ) -> Iterator[RowRange]:
        """Yield the rows of `row_groups` in ranges whose `columns` fit in a batch."""
        run: list[RowGroup] = []
        run_bytes = 0
        for row_group, size_bytes in zip(
            row_groups, self._estimate_bytes(row_groups, columns), strict=True
        ):
            is_consecutive = (
                run and run[-1].file is row_group.file and run[-1].index + 1 == row_group.index
            )
            if run and (not is_consecutive or run_bytes + size_bytes > self._budget.batch_bytes):
                yield RowRange(run, 0, sum(member.row_count for member in run))
                run, run_bytes = [], 0
            if size_bytes <= self._budget.max_row_group_bytes:
                run.append(row_group)
                run_bytes += size_bytes
                continue
            step = -(-row_group.row_count // -(-size_bytes // self._budget.max_batch_bytes))
            for row_offset in range(0, row_group.row_count, step):
                yield RowRange([row_group], row_offset, min(step, row_group.row_count - row_offset))
        if run:
            yield RowRange(run, 0, sum(member.row_count for member in run))

    def get_prefetch_count(self, row_groups: Sequence[RowGroup], columns: Collection[str]) -> int:
        """Return how many ranges of `row_groups` the budget allows to be decoded at once."""
        budget = self._budget
        sizes = self._estimate_bytes(row_groups, columns)
        batches = (
            size_bytes if size_bytes <= budget.max_row_group_bytes else budget.max_batch_bytes
            for size_bytes in sizes
        )
        return budget.get_prefetch_count(max([budget.batch_bytes, *batches]))

    def can_slice(self, row_group: RowGroup) -> bool:
        """Return whether the chunks of `row_group` are small enough to decode in slices."""
        # A chunk may be a single page, which each slice decompresses again.
        sizes, max_bytes = (
            row_group.file.chunks.sizes[row_group.index],
            self._budget.max_batch_bytes,
        )
        return bool(sizes.sum() <= 8 * max_bytes and sizes.max(initial=0) <= 4 * max_bytes)

    def can_hold_codes(self, row_group: RowGroup, names: Collection[str]) -> bool:
        """Return whether the dictionary columns `names` of all of `row_group` fit in memory."""
        return row_group.row_count * CODE_BYTES * len(names) <= self._budget.max_row_group_bytes

    def group_columns(self, row_range: RowRange, names: Sequence[str]) -> Iterator[list[str]]:
        """Group `names` for separate reads. Polars maps a whole chunk to read a slice of it."""
        group: list[str] = []
        file, group_bytes = row_range.file, 0
        sizes = file.chunks.sizes[row_range.row_groups[0].index].tolist()
        for name in names:
            size_bytes = sizes[file.schema.leaf_indices[name][0]]
            if group and group_bytes + size_bytes > self._budget.max_batch_bytes:
                yield group
                group, group_bytes = [], 0
            group.append(name)
            group_bytes += size_bytes
        if group:
            yield group

    def choose_streamed_rows(self, row_groups: Sequence[RowGroup], columns: Collection[str]) -> int:
        """Return how many rows pyarrow may decode at once. It copies every repeat of a string."""
        file, batch_bytes = row_groups[0].file, self._budget.batch_bytes
        chunks, schema = file.chunks, file.schema
        leaves = [index for name in columns for index in schema.leaf_indices.get(name, ())]
        binary_leaves = [i for i in leaves if schema.leaves[i].physical_type == "BYTE_ARRAY"]
        list_columns = [
            name
            for name in columns
            if any(schema.leaves[i].max_repetition_level for i in schema.leaf_indices.get(name, ()))
        ]
        run_rows, batch_rows = (
            sum(row_group.row_count for row_group in row_groups),
            _MAX_STREAMED_ROWS,
        )
        if list_columns and max(self._estimate_bytes(row_groups, list_columns)) > batch_bytes:
            batch_rows = _MAX_STREAMED_LIST_ROWS
        for row_group, size_bytes in zip(
            row_groups, self._estimate_bytes(row_groups, columns), strict=True
        ):
            value_counts = chunks.value_counts[row_group.index, binary_leaves].astype(np.float64)
            max_lengths = chunks.uncompressed_sizes[row_group.index, binary_leaves]
            if value_counts @ max_lengths * run_rows / row_group.row_count > batch_bytes:
                if chunks.prefix_encoded_leaves.intersection(binary_leaves):
                    value_bytes = min(int(max_lengths.max()), _PREFIX_ENCODED_VALUE_BYTES)
                    batch_rows = min(batch_rows, batch_bytes // max(value_bytes, 1))
                max_lengths = np.array(measure_longest_values(row_group, binary_leaves))
            size_bytes += int(value_counts @ max_lengths)
            batch_rows = min(batch_rows, batch_bytes * row_group.row_count // size_bytes)
        return max(batch_rows, 1)

    def _estimate_bytes(
        self, row_groups: Sequence[RowGroup], columns: Collection[str]
    ) -> list[int]:
        """Return the decoded size of `columns` in each of `row_groups`."""
        indices = [self._column_indices[name] for name in columns]
        sizes = {
            file: self._table.get_decoded_sizes(file)[:, indices].sum(1).tolist()
            for file in {row_group.file for row_group in row_groups}
        }
        return [
            8 * row_group.row_count + sizes[row_group.file][row_group.index]
            for row_group in row_groups
        ]
