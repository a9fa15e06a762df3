"""Retain a table's removed and added rows for pairing, in bounded memory.

A side is kept complete while it fits. Beyond that it keeps, for each band of columns, the rows with
the smallest hashes: both rows of a pair that agrees on the band are then sampled, or neither is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pudl_diff.analysis.hashing import HashCounter, HashMatrix, sum_hashes
from pudl_diff.analysis.pairing.blocks import PairingColumns
from pudl_diff.dataset_report.profile import SIDE_PREFIXES
from pudl_diff.engine import SIDES, Side, TableComparison
from pudl_diff.parquet.frames import copy_buffers, estimate_frame_bytes
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import POSITION_COLUMN, Hashes, Indices, Mask
from pudl_diff.utilities.concurrency import Commit, combine_commits

ROWS_PER_BAND = 2_000

_ARRIVAL_COLUMN = "arrival_index"
_BANDS_COLUMN = "band_hashes"
_MAX_BAND_HASH = 2**32 - 1
# A band hash that more rows share identifies none of them.
_MAX_ROWS_PER_HASH = 8


@dataclass(frozen=True)
class RetainedRows:
    """Some of one side's unmatched rows."""

    rows: RowBatch
    positions: Indices
    arrival_indices: Indices
    """Each row's index among all of the side's differing rows, in the order of the engine."""
    represented_count: int
    """The number of rows that were searched to obtain these."""


@dataclass(frozen=True)
class PairingInput:
    """Removed and added rows among which to find pairs."""

    left: RetainedRows
    right: RetainedRows
    is_sample: bool


class UnmatchedRowCollector:
    """Collects both sides' unmatched rows, using about `capacity_bytes` for each."""

    def __init__(
        self, comparison: TableComparison, columns: PairingColumns, capacity_bytes: int
    ) -> None:
        self.is_enabled = columns.max_difference_count > 0
        self._sides = {s: _SideCollector(comparison, s, columns, capacity_bytes) for s in SIDES}

    def skip_changed_rows(self, row_count: int) -> None:
        """Account for changed rows, which take up arrival indices."""
        for collector in self._sides.values():
            collector.arrival_count += row_count

    def prepare_rows(self, side: Side, rows: RowBatch, column_hashes: HashMatrix | None) -> Commit:
        """Collect unmatched `rows`. Their `column_hashes` are computed if needed and None."""
        if not self.is_enabled:
            return combine_commits()
        collector, other = self._sides[side], self._sides["right" if side == "left" else "left"]
        band_hashes = None if collector.is_complete else collector.hash_bands(rows, column_hashes)

        def add_rows() -> None:
            is_searchable = other.can_stay_complete(collector.paired_row_limit)
            collector.add_rows(rows, band_hashes, is_searchable=is_searchable)

        return add_rows

    def iter_inputs(self) -> Iterator[PairingInput]:
        """Yield one input that covers all rows if that fits, or else each band's sample."""
        left, right = self._sides.values()
        if not left.row_count or not right.row_count:
            return
        left_rows, right_rows = left.find_candidates(right), right.find_candidates(left)
        if left_rows and right_rows:
            yield PairingInput(left_rows, right_rows, is_sample=False)
            return
        cutoffs = np.minimum(left.get_cutoffs(), right.get_cutoffs())
        sample_sizes = (left.band_hashes < cutoffs[:, None]).sum(axis=1)
        for index in np.argsort(-sample_sizes, kind="stable"):
            left_rows, right_rows = (s.get_sample(index, cutoffs[index]) for s in (left, right))
            if left_rows.represented_count and right_rows.represented_count:
                yield PairingInput(left_rows, right_rows, is_sample=True)


class _SideCollector:
    def __init__(
        self, comparison: TableComparison, side: Side, columns: PairingColumns, capacity_bytes: int
    ) -> None:
        self.row_count = self.arrival_count = 0
        self.is_complete = True
        self._cutoffs = np.full(len(columns.bands), _MAX_BAND_HASH, np.uint32)
        self._comparison = comparison
        self._side = side
        self._columns = columns
        self._capacity_bytes = capacity_bytes
        self._frames: list[pl.DataFrame] = []
        self._size_bytes = self._buffered_row_count = 0
        self._index_path = comparison.scratch_directory / f"{side}_band_hashes"
        self._index_dtype = np.dtype(
            [
                (POSITION_COLUMN, np.int64),
                (_ARRIVAL_COLUMN, np.int64),
                (_BANDS_COLUMN, np.uint32, (len(columns.bands),)),
            ]
        )

    def add_rows(self, rows: RowBatch, band_hashes: Hashes | None, *, is_searchable: bool) -> None:
        """Collect `rows`. If `is_searchable`, index on disk those that exceed the capacity."""
        arrival_indices = np.arange(self.arrival_count, self.arrival_count + rows.row_count)
        self.arrival_count += rows.row_count
        self.row_count += rows.row_count
        if self.is_complete:
            self._size_bytes += estimate_frame_bytes(self._to_frame(rows, arrival_indices))
            self._size_bytes += 8 * len(self._columns.names) * rows.row_count
            if self._size_bytes <= self._capacity_bytes:
                self._frames.append(copy_buffers(self._to_frame(rows, arrival_indices)))
                return
            self.is_complete = False
            self._index_path.write_bytes(b"")
            frames, self._frames = self._frames, []
            for frame in frames:
                retained = self._to_retained_rows(frame, frame.height)
                self._sample_rows(retained, None, is_searchable=is_searchable)
        retained = RetainedRows(rows, rows.positions, arrival_indices, rows.row_count)
        self._sample_rows(retained, band_hashes, is_searchable=is_searchable)

    @property
    def paired_row_limit(self) -> int:
        """An upper bound on the number of this side's rows that are matched."""
        return self._comparison.tables[self._side].row_count - self.row_count

    def can_stay_complete(self, paired_row_limit: int) -> bool:
        """Return whether its unmatched rows may fit, if at most `paired_row_limit` are matched."""
        min_row_count = self._comparison.tables[self._side].row_count - paired_row_limit
        min_bytes = 8 * len(self._columns.names) * min_row_count
        return self.is_complete and min_bytes <= self._capacity_bytes

    def find_candidates(self, other: _SideCollector) -> RetainedRows | None:
        """Return all rows that may pair with one of `other`, or None if they don't fit.

        The band samples are included, as a reference for how often rows agree by chance.
        """
        if self.is_complete:
            return self._to_retained_rows(self._frame, self.row_count)
        if not other.is_complete or (records := self._search_index(other.band_hashes)) is None:
            return None
        records = records[~np.isin(records[POSITION_COLUMN], self._frame[POSITION_COLUMN])]
        records = records[np.argsort(records[POSITION_COLUMN])]
        positions, table = records[POSITION_COLUMN], self._comparison.tables[self._side]

        def select_rows(rows: RowBatch) -> pl.DataFrame:
            rows = rows.filter(np.isin(rows.positions, positions))
            arrival_indices = records[_ARRIVAL_COLUMN][np.searchsorted(positions, rows.positions)]
            return copy_buffers(self._to_frame(rows, arrival_indices))

        frames, size_bytes = [self._frame], 0
        row_groups = [table.row_groups[i] for i in table.find_row_group_indices(positions)]
        for frame in self._comparison.iter_rows(self._side, table.fields, select_rows, row_groups):
            frames.append(frame)
            if (size_bytes := size_bytes + estimate_frame_bytes(frame)) > self._capacity_bytes:
                return None
        return self._to_retained_rows(pl.concat(frames, rechunk=True), self.row_count)

    def get_cutoffs(self) -> Any:
        """Return, for each band, the hash below which every row was retained."""
        if not self.is_complete:
            self._select_sample(self.band_hashes)
        return self._cutoffs

    def get_sample(self, band_index: int, cutoff: np.uint32) -> RetainedRows:
        """Return all rows whose hash in a band is below `cutoff`."""
        frame = self._frame.filter(self.band_hashes[band_index] < cutoff)
        return self._to_retained_rows(frame, frame.height)

    @cached_property
    def band_hashes(self) -> Hashes:
        """For each band, the hash of each retained row. Valid once all rows were added."""
        return self.hash_bands(self._to_retained_rows(self._frame, 0).rows, None)

    @cached_property
    def _frame(self) -> pl.DataFrame:
        empty_rows = self._comparison.create_empty_rows(self._side)
        frames = self._frames or [self._to_frame(empty_rows, np.arange(0))]
        self._frames = [pl.concat(frames, rechunk=True)]
        if not self.is_complete:
            self._prune_sample()
        return self._frames[0]

    @cached_property
    def _max_row_count(self) -> int:
        """The number of rows of average size, with their hashes, that fit in the capacity."""
        tables = self._comparison.tables.values()
        row_bytes = max(table.decoded_bytes // max(table.row_count, 1) for table in tables)
        return self._capacity_bytes // (row_bytes + 8 * len(self._columns.names))

    def _sample_rows(
        self, retained: RetainedRows, band_hashes: Hashes | None, *, is_searchable: bool
    ) -> None:
        if band_hashes is None:
            band_hashes = self.hash_bands(retained.rows, None)
        if is_searchable:
            records = np.empty(len(retained.positions), self._index_dtype)
            records[POSITION_COLUMN] = retained.positions
            records[_ARRIVAL_COLUMN] = retained.arrival_indices
            records[_BANDS_COLUMN] = band_hashes.T
            with self._index_path.open("ab") as file:
                file.write(records.data)
        indices = np.flatnonzero(self._select_sample(band_hashes))
        if len(indices):
            rows = retained.rows.take(indices)
            frame = self._to_frame(
                rows, retained.arrival_indices[indices], retained.positions[indices]
            )
            self._frames.append(copy_buffers(frame))
            self._buffered_row_count += len(indices)
        if self._buffered_row_count > min(
            3 * ROWS_PER_BAND * len(band_hashes), self._max_row_count
        ):
            self._prune_sample()

    def _select_sample(self, band_hashes: Hashes) -> Mask:
        """Lower the cutoffs to fit these rows alone, and return the rows that are below any."""
        max_rows = max(min(ROWS_PER_BAND, self._max_row_count // (2 * len(band_hashes))), 1)
        is_selected = np.zeros(band_hashes.shape[1], np.bool_)
        for index, hashes in enumerate(band_hashes):
            is_below_cutoff = hashes < self._cutoffs[index]
            if np.count_nonzero(is_below_cutoff) > max_rows:
                self._cutoffs[index] = np.partition(hashes[is_below_cutoff], max_rows)[max_rows]
                is_below_cutoff = hashes < self._cutoffs[index]
            is_selected |= is_below_cutoff
        return is_selected

    def _prune_sample(self) -> None:
        frame = pl.concat(self._frames, rechunk=True)
        band_hashes = self.hash_bands(self._to_retained_rows(frame, 0).rows, None)
        self._frames = [copy_buffers(frame.filter(self._select_sample(band_hashes)))]
        self._buffered_row_count = self._frames[0].height

    def _search_index(self, band_hashes: Hashes) -> Any:
        """Return the records that share a rare hash with `band_hashes`, or None if too many do."""
        counters = [HashCounter(hashes) for hashes in band_hashes]
        for records in self._iter_index():
            for counter, hashes in zip(counters, records[_BANDS_COLUMN].T, strict=True):
                counter.add_hashes(hashes)
        counts = [c.get_counts(hashes) for c, hashes in zip(counters, band_hashes, strict=True)]
        rare_hashes = {
            index: HashCounter(band_hashes[index][is_rare])
            for index, count in enumerate(counts)
            if (is_rare := (count > 0) & (count <= _MAX_ROWS_PER_HASH)).any()
        }
        matches = np.empty(0, self._index_dtype)
        for records in self._iter_index() if rare_hashes else ():
            hashes = records[_BANDS_COLUMN].T
            indices = [counter.find_tracked(hashes[i]) for i, counter in rare_hashes.items()]
            matches = np.concatenate([matches, records[np.unique(np.concatenate(indices))]])
            if len(matches) > self._max_row_count:
                return None
        return matches

    def _iter_index(self) -> Iterator[Any]:
        batch_bytes = self._comparison.budget.batch_bytes
        record_count = max(batch_bytes // self._index_dtype.itemsize, 1)
        with self._index_path.open("rb") as file:
            while len(records := np.fromfile(file, self._index_dtype, record_count)):
                yield records

    def hash_bands(self, rows: RowBatch, hashes: HashMatrix | None) -> Hashes:
        """Return each band's hashes of `rows`, whose column `hashes` are computed if None."""
        hashes = self._columns.hasher.hash_rows(rows) if hashes is None else hashes
        bands = self._columns.bands
        has_wide_band = any(2 * band.sum() > len(band) for band in bands)
        total = hashes.sum(axis=0) if has_wide_band else None
        band_hashes: Any = np.empty((len(bands), rows.row_count), np.uint32)
        for band, output in zip(bands, band_hashes, strict=True):
            np.right_shift(sum_hashes(hashes, band, total), 32, out=output, casting="unsafe")
        return band_hashes  # type: ignore[no-any-return]

    def _to_frame(
        self, rows: RowBatch, arrival_indices: Indices, positions: Indices | None = None
    ) -> pl.DataFrame:
        positions = rows.positions if positions is None else positions
        return pl.DataFrame(
            [
                pl.Series(POSITION_COLUMN, positions, pl.Int64),
                pl.Series(_ARRIVAL_COLUMN, arrival_indices, pl.Int64),
                *rows.get_columns(SIDE_PREFIXES[self._side]),
            ]
        )

    def _to_retained_rows(self, frame: pl.DataFrame, represented_count: int) -> RetainedRows:
        positions, arrival_indices, *columns = frame.get_columns()
        prefix = SIDE_PREFIXES[self._side]
        columns = [column.alias(column.name.removeprefix(prefix)) for column in columns]
        rows = self._comparison.create_rows(self._side, columns)
        return RetainedRows(
            rows, positions.to_numpy(), arrival_indices.to_numpy(), represented_count
        )
