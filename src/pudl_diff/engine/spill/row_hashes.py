"""Store one hash per row of a table, so that a later stage need not compute it again."""

import os
import tempfile
import threading
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from pudl_diff.engine.spec import DEFAULT_SEED
from pudl_diff.parquet.table import RowGroup, Table
from pudl_diff.utilities.arrays import POSITION_COLUMN, Hashes
from pudl_diff.utilities.concurrency import get_worker_count, run_ordered

_HASHES_PER_READ = 1 << 17


class RowHashFile:
    """Hashes in an anonymous scratch file, indexed by row position.

    Each row is written once. Any thread may write or read.
    """

    def __init__(self, table: Table, scratch_directory: Path) -> None:
        self._table = table
        self._file = tempfile.TemporaryFile(dir=scratch_directory)  # noqa: SIM115
        self._written_counts: Counter[tuple[RowGroup, int]] = Counter()
        self._lock = threading.Lock()

    def close(self) -> None:
        """Free its scratch file."""
        self._file.close()

    def write_hashes(self, frame: pl.DataFrame, hashes: Hashes, seed: int = DEFAULT_SEED) -> None:
        """Store the `hashes` of `frame`, whose rows are consecutive within each row group."""
        positions, start = frame[POSITION_COLUMN].to_numpy(), 0
        for index in self._table.find_row_group_indices(positions):
            row_group = self._table.row_groups[index]
            end = bisect(positions, row_group.first_position + row_group.row_count - 1)
            with self._lock:
                self._file.seek(8 * int(positions[start]))
                self._file.write(hashes[start:end].data)
                self._file.flush()
                self._written_counts[row_group, seed] += end - start
            start = end

    def read_hashes(self, frame: pl.DataFrame) -> Hashes:
        """Return the hashes of the consecutive rows of `frame`."""
        return self._read_range(frame[POSITION_COLUMN][0] if frame.height else 0, frame.height)

    def get_complete_row_groups(self) -> dict[RowGroup, int]:
        """Return the row groups whose rows were all hashed with one seed, and that seed."""
        return {
            row_group: seed
            for (row_group, seed), row_count in self._written_counts.items()
            if row_count == row_group.row_count
        }

    def select_row_groups(
        self,
        row_groups: Sequence[RowGroup],
        is_needed: Callable[[Hashes], bool],
        start_position: int = 0,
    ) -> list[RowGroup]:
        """Return the `row_groups` in which `is_needed` holds for a batch of hashes.

        Rows before `start_position` are ignored.
        """

        def has_needed_hashes(row_group: RowGroup) -> bool:
            end = row_group.first_position + row_group.row_count
            starts = range(max(row_group.first_position, start_position), end, _HASHES_PER_READ)
            return any(
                is_needed(self._read_range(start, min(_HASHES_PER_READ, end - start)))
                for start in starts
            )

        jobs = (partial(has_needed_hashes, row_group) for row_group in row_groups)
        return list(compress(row_groups, run_ordered(jobs, get_worker_count())))

    def _read_range(self, first_position: int, hash_count: int) -> Hashes:
        data = os.pread(self._file.fileno(), 8 * hash_count, 8 * first_position)
        return np.frombuffer(data, np.uint64)
