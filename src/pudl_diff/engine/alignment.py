"""Propose which rows of two frames correspond, as runs of consecutive rows."""

from typing import NamedTuple

import numpy as np

from pudl_diff.utilities.arrays import Hashes, Indices, Mask
from pudl_diff.utilities.hash_arrays import concatenate_ranges, pair_equal_hashes

_ANCHOR_BOUND = np.uint64(2**64 // 32)


class Runs(NamedTuple):
    """Disjoint ranges of left rows in ascending order, and the right range of each."""

    left_starts: Indices
    right_starts: Indices
    lengths: Indices

    @property
    def pair_count(self) -> int:
        """The number of rows of each side that are in a run."""
        return int(self.lengths.sum())

    @property
    def is_ordered(self) -> bool:
        """Whether the right ranges ascend too."""
        return bool((np.diff(self.right_starts) > 0).all())

    def get_indices(self) -> tuple[Indices, Indices]:
        """Return the aligned indices of all left and right rows."""
        return (
            concatenate_ranges(self.left_starts, self.lengths),
            concatenate_ranges(self.right_starts, self.lengths),
        )

    def find_indices(self, pair_indices: Indices) -> tuple[Indices, Indices]:
        """Return the elements of `get_indices` at `pair_indices`."""
        ends = self.lengths.cumsum()
        runs = np.searchsorted(ends, pair_indices, "right")
        offsets = pair_indices - (ends - self.lengths)[runs]
        return self.left_starts[runs] + offsets, self.right_starts[runs] + offsets

    def create_masks(self, left_count: int, right_count: int) -> tuple[Mask, Mask]:
        """Return a mask of the rows in a run, for frames of `left_count` and `right_count` rows."""
        return (
            _create_mask(self.left_starts, self.lengths, left_count),
            _create_mask(self.right_starts, self.lengths, right_count),
        )


def find_runs(left: Hashes, right: Hashes) -> Runs:
    """Pair rows one to one by their hashes. The caller must compare the pairs by value.

    One hash in 32 is an anchor. The rows between two anchors are paired in order if their hashes
    have the same count and sum on both sides. The other rows are paired if their hashes are equal.
    """
    runs = _find_anchored_runs(left, right)
    left_indices, right_indices = (
        np.flatnonzero(~mask) for mask in runs.create_masks(len(left), len(right))
    )
    left_pairs, right_pairs = pair_equal_hashes(left[left_indices], right[right_indices])
    pairs = left_indices[left_pairs], right_indices[right_pairs], np.ones_like(left_pairs)
    combined = [np.concatenate(arrays) for arrays in zip(runs, pairs, strict=True)]
    order = np.argsort(combined[0], kind="stable")
    return Runs(*(array[order] for array in combined))


def _find_anchored_runs(left: Hashes, right: Hashes) -> Runs:
    left_anchors, right_anchors = (np.flatnonzero(side < _ANCHOR_BOUND) for side in (left, right))
    left_pairs, right_pairs = pair_equal_hashes(left[left_anchors], right[right_anchors])
    starts = left_anchors[left_pairs]
    shifts = right_anchors[right_pairs] - starts
    # In a run no anchor is skipped on either side, so that runs cannot overlap.
    is_continued = (np.diff(shifts) == 0) & (np.diff(left_pairs) == 1) & (np.diff(right_pairs) == 1)
    left_sums = np.add.reduceat(left, left_anchors)[left_pairs[:-1]]
    is_continued &= left_sums == np.add.reduceat(right, right_anchors)[right_pairs[:-1]]
    edges = np.flatnonzero(np.diff(is_continued, prepend=False, append=False))
    first, last = edges[::2], edges[1::2]
    return Runs(starts[first], starts[first] + shifts[first], starts[last] - starts[first])


def _create_mask(starts: Indices, lengths: Indices, row_count: int) -> Mask:
    gap_starts = np.concatenate([[0], np.sort(starts + lengths)])
    gap_lengths = np.concatenate([np.sort(starts), [row_count]]) - gap_starts
    mask = np.ones(row_count, np.bool_)
    mask[concatenate_ranges(gap_starts, gap_lengths)] = False
    return mask
