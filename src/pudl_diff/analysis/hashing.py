"""Per-column hashes of rows, with their sums, counts and order-independent checksums."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pudl_diff.engine import Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Hashes, Indices, Mask
from pudl_diff.utilities.concurrency import Commit

type HashMatrix = Hashes
"""One array of row hashes for each column."""


def splitmix64(integers: Indices | Hashes) -> Hashes:
    """Hash `integers`. Unlike Polars' hash, the result is the same in every release."""
    bits: Hashes = (integers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


class ColumnHasher:
    """Hashes the compared columns, in alphabetical order so that column order has no effect."""

    def __init__(self, comparison: TableComparison) -> None:
        self.names = sorted(comparison.spec.columns)
        self._comparison = comparison
        # Distinct odd multipliers make a sum depend on which column has which value.
        self._multipliers = splitmix64(np.arange(len(self.names))) | np.uint64(1)

    def hash_rows(self, rows: RowBatch, column_indices: Sequence[int] | None = None) -> HashMatrix:
        """Return the hashes of `rows` in the columns at `column_indices`, or in all columns."""
        indices = range(len(self.names)) if column_indices is None else column_indices
        matrix = np.empty((len(indices), rows.row_count), np.uint64)
        for index, output in zip(indices, matrix, strict=True):
            hashes = self._comparison.hash_columns(rows, [self.names[index]])
            np.multiply(hashes, self._multipliers[index], out=output)
        return matrix


def sum_hashes(matrix: HashMatrix, column_mask: Mask, total: Hashes | None = None) -> Hashes:
    """Return each row's hash over the columns in `column_mask`.

    `total`, the sum over all columns, saves time if the mask selects most of them.
    """
    if total is not None and 2 * np.count_nonzero(column_mask) > len(column_mask):
        return total - sum_hashes(matrix, ~column_mask)
    hashes = np.zeros(matrix.shape[1], np.uint64)
    for index in np.flatnonzero(column_mask):
        hashes += matrix[index]
    return hashes


def count_equal_pairs(hashes: Hashes) -> int:
    """Return the number of unordered pairs of equal elements in `hashes`."""
    counts = np.unique(hashes, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())


class HashCounter:
    """Counts the occurrences of some tracked hashes in a stream of any length."""

    def __init__(self, tracked: Hashes) -> None:
        self._hashes = np.unique(tracked, return_counts=True)[0]
        self._counts = np.zeros(len(self._hashes), np.int64)
        self._bit_mask = 2 ** min((64 * len(self._hashes)).bit_length(), 22) - 1
        self._bitmap = np.zeros(self._bit_mask + 1, np.bool_)
        self._bitmap[self._hashes & self._bit_mask] = True

    def find_tracked(self, hashes: Hashes) -> Indices:
        """Return the indices of the elements of `hashes` that are tracked."""
        indices = np.flatnonzero(self._bitmap[(hashes & self._bit_mask).astype(np.intp)])
        is_tracked: Mask = self._hashes[self._find_slots(hashes[indices])] == hashes[indices]
        return indices[is_tracked]

    def select_tracked(self, hashes: Hashes) -> Hashes:
        """Return the tracked elements of `hashes`. Any thread may call it."""
        return hashes[self.find_tracked(hashes)]

    def add_hashes(self, hashes: Hashes) -> None:
        """Count the tracked elements of `hashes`."""
        np.add.at(self._counts, self._find_slots(self.select_tracked(hashes)), 1)

    def get_counts(self, tracked: Hashes) -> Indices:
        """Return the count of each element of `tracked`."""
        return self._counts[self._find_slots(tracked)]

    def _find_slots(self, hashes: Hashes) -> Indices:
        return np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)


class ColumnChecksums:
    """Sums of hashes, added rows minus removed rows. A sum of zero means equal multisets."""

    def __init__(self, names: Sequence[str]) -> None:
        self._column_sums = dict.fromkeys(names, 0)
        self._sums_without_column = dict.fromkeys(names, 0)

    def prepare_rows(self, side: Side, column_hashes: HashMatrix) -> Commit:
        """Return the commit that adds the hashes of removed (`side` is left) or added rows."""
        sign = -1 if side == "left" else 1
        row_hashes = column_hashes.sum(axis=0)
        sums = []
        for hashes in column_hashes:
            # Without a second hash, the sum would not change when rows exchange values.
            rehashed = pl.Series(row_hashes - hashes).hash(1).to_numpy()
            sums.append((int(hashes.sum()), int(rehashed.sum())))

        def add_sums() -> None:
            for name, (column_sum, other_sum) in zip(self._column_sums, sums, strict=True):
                self._column_sums[name] += sign * column_sum
                self._sums_without_column[name] += sign * other_sum

        return add_sums

    def find_differing_columns(self) -> list[str]:
        """Return the columns whose multisets of values differ between removed and added rows."""
        return [name for name, total in self._column_sums.items() if total % 2**64]

    def is_only_difference(self, name: str) -> bool:
        """Return whether the removed and added rows are equal multisets without column `name`."""
        return self._sums_without_column[name] % 2**64 == 0
