"""Propose pairs of removed and added rows that differ in few columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pudl_diff.analysis.hashing import HashCounter, HashMatrix, count_equal_pairs, sum_hashes
from pudl_diff.analysis.pairing.blocks import PairingColumns
from pudl_diff.analysis.pairing.collection import RetainedRows
from pudl_diff.engine import TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import FloatArray, Hashes, Indices, Mask


class DistinctRows:
    """One side's retained rows, with equal rows as one. Indices refer to the distinct rows."""

    def __init__(self, retained: RetainedRows, columns: PairingColumns) -> None:
        self.retained = retained
        hashes = columns.hasher.hash_rows(retained.rows)
        row_hashes = hashes.sum(axis=0)
        self._order = np.argsort(row_hashes)
        row_hashes = row_hashes[self._order]
        self._starts = np.flatnonzero(np.concatenate([[True], row_hashes[1:] != row_hashes[:-1]]))
        self.row_count = len(self._starts)
        self.multiplicities: Indices = np.diff(self._starts, append=len(row_hashes))
        self.row_hashes: Hashes = row_hashes[self._starts]
        self.column_hashes: HashMatrix = hashes.take(self._order[self._starts], axis=1)

    def hash_columns(self, column_mask: Mask) -> Hashes:
        """Return each distinct row's hash over the columns in `column_mask`."""
        return sum_hashes(self.column_hashes, column_mask, self.row_hashes)

    def take_rows(self, indices: Indices) -> RowBatch:
        """Return the values of the distinct rows at `indices`."""
        return self.retained.rows.take(self._order[self._starts[indices]])

    def expand_indices(self, indices: Indices, counts: Indices) -> Indices:
        """Return the indices in `retained` of `counts` occurrences of each distinct row."""
        offsets = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        sorted_indices: Indices = np.repeat(self._starts[indices], counts) + offsets
        return self._order[sorted_indices]


@dataclass(frozen=True)
class CandidatePairs:
    """One-to-one pairs of distinct rows."""

    left: DistinctRows
    right: DistinctRows
    left_indices: Indices
    right_indices: Indices
    differences: Mask
    """For each column, the pairs that differ in it beyond tolerance."""
    is_evidence: Mask
    """The columns whose agreement supports a pair."""

    def __len__(self) -> int:
        return len(self.left_indices)

    def select(self, selection: Mask | Indices) -> Self:
        """Return the pairs that `selection` marks or lists."""
        return replace(
            self,
            left_indices=self.left_indices[selection],
            right_indices=self.right_indices[selection],
            differences=self.differences[:, selection],
        )


def compute_match_probabilities(*matrices: HashMatrix) -> FloatArray:
    """Return, for each column, the probability that two rows drawn with replacement agree."""
    row_count = sum(matrix.shape[1] for matrix in matrices)
    pair_counts = [count_equal_pairs(np.concatenate(h)) for h in zip(*matrices, strict=True)]
    return np.array([(2 * count + row_count) / row_count**2 for count in pair_counts], np.float64)


def propose_pairs(
    comparison: TableComparison,
    columns: PairingColumns,
    left: DistinctRows,
    right: DistinctRows,
    blocks: list[Mask],
    is_evidence: Mask,
) -> CandidatePairs:
    """Pair rows that are the only unpaired ones with their hash in a block, and are similar.

    Only the columns in `is_evidence` count toward the limit on differences.
    """
    partners = np.full(left.row_count, -1)
    rejected_partners = partners.copy()
    is_right_paired = np.zeros(right.row_count, np.bool_)
    differences = np.zeros((len(columns.names), left.row_count), np.bool_)
    for block in blocks:
        left_indices, right_indices = np.flatnonzero(partners < 0), np.flatnonzero(~is_right_paired)
        if not len(left_indices) or not len(right_indices):
            break
        left_matches, right_matches = _join_unique_hashes(
            left.hash_columns(block)[left_indices], right.hash_columns(block)[right_indices]
        )
        left_indices, right_indices = left_indices[left_matches], right_indices[right_matches]
        is_new = rejected_partners[left_indices] != right_indices
        left_indices, right_indices = left_indices[is_new], right_indices[is_new]
        rejected_partners[left_indices] = right_indices
        # Hashes decide the exact columns. Only the remaining pairs need their values compared.
        masks = left.column_hashes[:, left_indices] != right.column_hashes[:, right_indices]
        is_similar = _is_similar(columns, masks & ~columns.has_floats[:, None], is_evidence)
        left_indices, right_indices = left_indices[is_similar], right_indices[is_similar]
        if not len(left_indices):
            continue
        masks_by_name = comparison.compute_difference_masks(
            left.take_rows(left_indices), right.take_rows(right_indices)
        )
        no_differences = np.zeros(len(left_indices), np.bool_)
        masks = np.array([masks_by_name.get(name, no_differences) for name in columns.names])
        is_similar = _is_similar(columns, masks, is_evidence) & masks.any(axis=0)
        partners[left_indices[is_similar]] = right_indices[is_similar]
        is_right_paired[right_indices[is_similar]] = True
        differences[:, left_indices[is_similar]] = masks[:, is_similar]
    indices = np.flatnonzero(partners >= 0)
    return CandidatePairs(
        left, right, indices, partners[indices], differences[:, indices], is_evidence
    )


def _is_similar(columns: PairingColumns, differences: Mask, is_evidence: Mask) -> Mask:
    limit = columns.get_difference_limit(int(is_evidence.sum()))
    is_within_limit: Mask = differences[is_evidence].sum(axis=0) <= limit
    return is_within_limit & ~differences[~columns.may_differ].any(axis=0)


def _join_unique_hashes(left_hashes: Hashes, right_hashes: Hashes) -> tuple[Indices, Indices]:
    """Return the aligned indices of the hashes that occur exactly once on each side."""
    if len(left_hashes) > len(right_hashes):
        return _join_unique_hashes(right_hashes, left_hashes)[::-1]
    # Most blocks have few matches, so that filtering first leaves little to sort.
    right_indices = HashCounter(left_hashes).find_tracked(right_hashes)
    if not len(right_indices):
        return right_indices, right_indices
    left_indices = HashCounter(right_hashes[right_indices]).find_tracked(left_hashes)
    # Both sides now have the same distinct hashes.
    left_order = left_indices[np.argsort(left_hashes[left_indices])]
    right_order = right_indices[np.argsort(right_hashes[right_indices])]
    left_counts = np.unique(left_hashes[left_order], return_counts=True)[1]
    right_counts = np.unique(right_hashes[right_order], return_counts=True)[1]
    is_unique = (left_counts == 1) & (right_counts == 1)
    return (
        left_order[left_counts.cumsum()[is_unique] - 1],
        right_order[right_counts.cumsum()[is_unique] - 1],
    )
