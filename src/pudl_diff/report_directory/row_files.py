"""A table's two row files, with the kind of change of each row."""

import tempfile
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from pudl_diff.config import defaults
from pudl_diff.dataset_report.profile import SIDE_PREFIXES, RowChange
from pudl_diff.engine import SIDES, ComparisonSpec, Side, TableComparison, Tolerance
from pudl_diff.errors import ReportError
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import Table
from pudl_diff.report_directory.row_writer import RowFileWriter
from pudl_diff.utilities.arrays import POSITION_COLUMN, Indices, Mask
from pudl_diff.utilities.concurrency import Commit, combine_commits
from pudl_diff.utilities.memory import MemoryBudget

UNMATCHED_CHANGES: dict[Side, RowChange] = {"left": "removed", "right": "added"}
READ_BUDGET = MemoryBudget(defaults.DEFAULT_MEMORY_LIMIT // 2)


class RowFile:
    """One side's row file.

    Args:
        table: The file, with renamed columns under their right names.
        runs: The kinds of its rows, run-length encoded.
        aliases: The name of each column in the frames of `scan`.
    """

    def __init__(
        self,
        side: Side,
        table: Table,
        runs: Sequence[tuple[RowChange, int]],
        aliases: Mapping[str, str],
    ) -> None:
        self.table = table
        self._prefix = SIDE_PREFIXES[side]
        self._reader = TableReader(table, aliases, (), READ_BUDGET)
        self._run_changes = np.array([change for change, _ in runs], np.str_)
        self._run_lengths = np.array([row_count for _, row_count in runs], np.int64)
        self._run_ends = self._run_lengths.cumsum()
        self._pair_ends = (self._run_lengths * (self._run_changes == "changed")).cumsum()
        if (recorded_count := int(self._run_lengths.sum())) < table.row_count:
            raise ReportError(
                f"The {side} row file has {table.row_count:,} rows; "
                f"the table's profile records {recorded_count:,}"
            )

    def count_rows(self, change: RowChange) -> int:
        """Return the number of rows of the kind `change`."""
        return int(self._run_lengths[self._run_changes == change].sum())

    def scan(self, change_column: str) -> pl.LazyFrame:
        """Return all rows under their aliases, with their kind in `change_column`."""
        changes = pl.Series(self._run_changes.tolist(), dtype=pl.String)
        change = pl.col(POSITION_COLUMN).map_batches(
            lambda positions: changes.gather(self._find_runs(positions.to_numpy())),
            return_dtype=pl.String,
            is_elementwise=True,
        )
        return self._reader.scan().with_columns(change.alias(change_column))

    def create_empty_frame(self) -> pl.DataFrame:
        """Return a frame with the columns of `iter_frames` and no rows."""
        return self._add_prefix(self._reader.create_empty_frame())

    def iter_frames(self, change: RowChange, excluded_indices: Indices) -> Generator[pl.DataFrame]:
        """Yield the rows of the kind `change` in non-empty batches, with prefixed column names."""
        is_selected_run = self._run_changes == change

        def select_rows(frame: pl.DataFrame) -> pl.DataFrame:
            positions = frame[POSITION_COLUMN].to_numpy()
            is_selected = is_selected_run[self._find_runs(positions)]
            return self._add_prefix(
                frame.filter(is_selected & ~np.isin(positions, excluded_indices))
            )

        row_groups = []
        for row_group in self.table.row_groups:
            bounds = row_group.first_position + np.array([0, row_group.row_count - 1])
            first_run, last_run = self._find_runs(bounds)
            if is_selected_run[first_run : last_run + 1].any():
                row_groups.append(row_group)
        with closing(
            self._reader.iter_frames(row_groups, self.table.fields, select_rows)
        ) as frames:
            yield from (frame for frame in frames if frame.height)

    def find_rows(
        self, columns: Collection[str], match_rows: Callable[[RowBatch], Mask], max_count: int
    ) -> list[int]:
        """Return the first `max_count` indices that `match_rows` selects, decoding `columns`."""
        indices: list[int] = []
        frames = self._reader.iter_frames(self.table.row_groups, list(columns), lambda f: f)
        with closing(frames):
            for frame in frames:
                batch = RowBatch(frame, self._reader.aliases)
                indices += batch.positions[match_rows(batch)][: max_count - len(indices)].tolist()
                if len(indices) == max_count:
                    break
        return indices

    def iter_rows(self, indices: Sequence[int]) -> Generator[RowBatch]:
        """Yield the rows at `indices`, decoding only the row groups that contain them."""

        def select_rows(frame: pl.DataFrame) -> RowBatch:
            batch = RowBatch(frame, self._reader.aliases)
            return batch.filter(np.isin(batch.positions, indices))

        row_groups = [
            group
            for group in self.table.row_groups
            if any(0 <= index - group.first_position < group.row_count for index in indices)
        ]
        return self._reader.iter_frames(row_groups, self.table.fields, select_rows)

    def get_pair_index(self, index: int) -> int | None:
        """Return the index among the changed rows of row `index`, or None if it is unmatched.

        Both sides of a changed row have the same pair index.
        """
        run = int(self._find_runs(np.array(index)))
        if self._run_changes[run] != "changed":
            return None
        return int(index - self._run_ends[run] + self._pair_ends[run])

    def get_row_index(self, pair_index: int) -> int | None:
        """Invert `get_pair_index`. Return None if the file is capped before that row."""
        run = np.searchsorted(self._pair_ends, pair_index, side="right")
        if run == len(self._pair_ends):
            return None
        return int(pair_index - self._pair_ends[run] + self._run_ends[run])

    def _find_runs(self, positions: Indices) -> Indices:
        return np.searchsorted(self._run_ends, positions, side="right")

    def _add_prefix(self, frame: pl.DataFrame) -> pl.DataFrame:
        aliases = self._reader.aliases
        return pl.DataFrame([frame[aliases[n]].alias(self._prefix + n) for n in self.table.fields])


class RowFileSink:
    """Writes the engine's differing rows to two row files of at most `max_rows` rows each."""

    def __init__(self, comparison: TableComparison, max_rows: int | None) -> None:
        self.writers = {side: RowFileWriter(comparison, side, max_rows) for side in SIDES}

    def get_file_indices(self, side: Side, arrival_indices: Indices, positions: Indices) -> Indices:
        """Return the index in the file of `side` of rows, given their order and positions."""
        return self.writers[side].get_file_indices(arrival_indices, positions)

    def prepare_changed_rows(
        self, left: RowBatch, right: RowBatch, difference_masks: Mapping[str, Mask]
    ) -> Commit:
        """Return the commit that appends each side of some changed rows to its file."""
        return combine_commits(
            partial(self.writers["left"].add_rows, "changed", left),
            partial(self.writers["right"].add_rows, "changed", right),
        )

    def prepare_unmatched_rows(self, side: Side, rows: RowBatch) -> Commit:
        """Return the commit that appends removed or added `rows` to the file of `side`."""
        return partial(self.writers[side].add_rows, UNMATCHED_CHANGES[side], rows)

    def mark_one_sided(self) -> None:
        """Do nothing: the files are the same either way."""

    def close(self) -> None:
        """Close both files."""
        for writer in self.writers.values():
            writer.close()


def classify_rows(
    tables: Mapping[Side, Table], key: Collection[str], aliases: Mapping[str, str], scratch: Path
) -> dict[Side, RowFile]:
    """Return the row files of a table without a profile, which would record each row's kind.

    With a key, the files are compared again into `scratch`, which also aligns the changed rows.
    """
    if not key or len(tables) < len(SIDES):
        return {
            side: RowFile(side, table, [(UNMATCHED_CHANGES[side], table.row_count)], aliases)
            for side, table in tables.items()
        }
    left, right = tables["left"], tables["right"]
    columns = [name for name in right.fields if name in left.fields]
    spec = ComparisonSpec(columns, list(key), Tolerance(0, 0))
    directory = Path(tempfile.mkdtemp(dir=scratch))
    comparison = TableComparison(left, right, spec, READ_BUDGET, directory)
    files = {}
    with closing(comparison.diff(lambda: RowFileSink(comparison, None)).sink) as sink:
        for side, writer in sink.writers.items():
            writer.finish()
            table = Table.from_file(writer.path).rename_columns(tables[side].renames)
            files[side] = RowFile(side, table, writer.change_run_lengths, aliases)
    return files
