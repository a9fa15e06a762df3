"""Blocks: the sets of columns whose hashes propose pairs. A pair agrees on at least one block."""

import numpy as np
import polars as pl

from pudl_diff.analysis.hashing import ColumnHasher
from pudl_diff.engine import TableComparison
from pudl_diff.parquet.types import get_type_category, walk_types
from pudl_diff.utilities.arrays import FloatArray, Mask

_MAX_DISJOINT_BANDS = 8
_MAX_LEAVE_ONE_OUT_BANDS = 8
_MAX_LEAVE_ONE_OUT_BLOCKS = 16
_MAX_SINGLE_COLUMN_BLOCKS = 6


class PairingColumns:
    """A table's compared columns. Each set of them is a mask over `names`."""

    def __init__(self, comparison: TableComparison, hasher: ColumnHasher) -> None:
        self.hasher = hasher
        self.names = names = hasher.names
        self.is_key = np.array([name in comparison.spec.key for name in names], np.bool_)
        self.has_floats = np.array([_has_floats(comparison, name) for name in names], np.bool_)
        self.may_differ = self.is_key if self.is_key.any() else ~self.is_key
        """The columns in which the rows of a pair may differ."""
        self._key_column_count = len(comparison.spec.key)
        self.max_difference_count = self.get_difference_limit(len(names))
        rows = comparison.create_empty_rows("left")
        # A Categorical is hashed by its code, which depends on the order of the rows.
        is_stable = np.array([rows.get_column(n).dtype != pl.Categorical for n in names], np.bool_)
        self.bands = self._build_bands(is_stable if is_stable.sum() > 1 else is_stable | True)
        """The few blocks by which rows beyond the memory budget are sampled and searched."""

    def get_difference_limit(self, column_count: int) -> int:
        """Return in how many of `column_count` columns the rows of a pair may differ."""
        if self.is_key.any():
            return min(self._key_column_count, column_count - 1)
        return max(min(-(-column_count // 3), (column_count - 1) // 2), 0)

    def build_blocks(self, match_probabilities: FloatArray, is_evidence: Mask) -> list[Mask]:
        """Return the blocks for rows in memory, those that imply the fewest differences first.

        They have only the columns in `is_evidence`.
        """
        is_few = np.count_nonzero(self.may_differ) <= _MAX_LEAVE_ONE_OUT_BLOCKS
        blocks = _leave_one_out(np.ones_like(self.is_key), self.may_differ) if is_few else []
        if self.is_key.any():
            # Floats that are equal only within tolerance have different hashes.
            blocks += [~self.is_key, *_leave_one_out(~self.has_floats, self.is_key)]
            blocks.append(~self.is_key & ~self.has_floats)
        else:
            indices = np.lexsort((match_probabilities, ~is_evidence))[:_MAX_SINGLE_COLUMN_BLOCKS]
            blocks += [~self.has_floats, *self.bands]
            blocks += [np.arange(len(self.names)) == index for index in indices]
        return _deduplicate_blocks([is_evidence, *(block & is_evidence for block in blocks)])

    def _build_bands(self, columns: Mask) -> list[Mask]:
        if self.is_key.any():
            bands = [columns & ~self.is_key, *_leave_one_out(columns, self.is_key)]
            return _deduplicate_blocks(bands)
        column_count = int(np.count_nonzero(columns))
        bands = []
        if column_count <= _MAX_LEAVE_ONE_OUT_BANDS:
            bands += [*_leave_one_out(columns, columns), columns]
        band_count = min(max(column_count // 3, 3), _MAX_DISJOINT_BANDS)
        bands += [columns & (columns.cumsum() % band_count == index) for index in range(band_count)]
        return _deduplicate_blocks([*bands, columns & ~self.has_floats])


def _has_floats(comparison: TableComparison, name: str) -> bool:
    dtypes = (table.fields[name].type for table in comparison.tables.values())
    return any(get_type_category(leaf) == "float" for dtype in dtypes for leaf in walk_types(dtype))


def _leave_one_out(columns: Mask, omittable: Mask) -> list[Mask]:
    return [columns & (np.arange(len(columns)) != index) for index in np.flatnonzero(omittable)]


def _deduplicate_blocks(blocks: list[Mask]) -> list[Mask]:
    """Drop repeated blocks, empty ones, and the one that no differing rows can agree on."""
    return list({b.tobytes(): b for b in blocks if b.any() and not b.all()}.values())
