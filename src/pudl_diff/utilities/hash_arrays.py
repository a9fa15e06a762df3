"""Sort, pair and look up arrays of 64-bit hashes."""

import numpy as np

from pudl_diff.utilities.arrays import Hashes, Indices, Mask


def pair_equal_hashes(left: Hashes, right: Hashes) -> tuple[Indices, Indices]:
    """Return the indices of one-to-one pairs of equal hashes, nth with nth, in left order."""
    hash_count = len(left) + len(right)
    if not len(left) or not len(right):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    order, is_duplicate = argsort_hashes(np.concatenate([left, right]))
    if (is_duplicate[1:] & is_duplicate[:-1]).any():
        starts = np.flatnonzero(~is_duplicate)
        left_counts = np.add.reduceat(order < len(left), starts, dtype=np.int64)
        pair_counts = np.minimum(left_counts, np.diff(starts, append=hash_count) - left_counts)
        first_indices = concatenate_ranges(starts, pair_counts)
        left_indices, right_indices = (
            order[first_indices],
            order[first_indices + np.repeat(left_counts, pair_counts)],
        )
    else:
        second_indices = np.flatnonzero(is_duplicate)
        left_indices, right_indices = order[second_indices - 1], order[second_indices]
    partners = np.full(hash_count, -1)
    partners[left_indices] = right_indices
    left_indices = np.flatnonzero(partners[: len(left)] >= len(left))
    return left_indices, partners[left_indices] - len(left)


def argsort_hashes(hashes: Hashes) -> tuple[Indices, Mask]:
    """Return the stable sort order of `hashes`, and a mask of the duplicates in that order."""
    # Sorting values is several times faster than sorting indexes, so the index is packed into the
    # low bits. The order of the few hashes that differ only in those bits is then corrected.
    index_bits = np.uint64(len(hashes).bit_length())
    index_mask = (np.uint64(1) << index_bits) - np.uint64(1)
    packed = hashes & ~index_mask
    packed |= np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    packed &= index_mask
    order = packed.view(np.int64)
    sorted_values = hashes.take(order)
    if (sorted_values[1:] < sorted_values[:-1]).any():
        corrected_order = np.argsort(sorted_values, kind="stable")
        order, sorted_values = order[corrected_order], sorted_values[corrected_order]
    return order, mark_duplicates(sorted_values)


def mark_duplicates(sorted_values: Hashes | Indices) -> Mask:
    """Return a mask of the values of a sorted array that equal their predecessor."""
    is_duplicate = np.zeros(len(sorted_values), np.bool_)
    np.equal(sorted_values[1:], sorted_values[:-1], out=is_duplicate[1:])
    return is_duplicate


def sort_distinct(values: Hashes) -> Hashes:
    """Return the distinct `values` in order. `np.unique` is slower, and imports `numpy.ma`."""
    values = np.sort(values)
    return values[~mark_duplicates(values)]


def find_duplicates(sorted_values: Hashes) -> Hashes:
    """Return the distinct values that a sorted array contains more than once."""
    duplicates = sorted_values[mark_duplicates(sorted_values)]
    return duplicates[~mark_duplicates(duplicates)]


def concatenate_ranges(starts: Indices, lengths: Indices) -> Indices:
    """Return the concatenated integer ranges with the given `starts` and `lengths`."""
    offsets: Indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return offsets + np.arange(len(offsets))


def intersect_sorted(left: Hashes, right: Hashes) -> Hashes:
    """Return the distinct hashes that two sorted arrays both contain."""
    distinct = [side[~mark_duplicates(side)] for side in (left, right)]
    merged = np.sort(np.concatenate(distinct), kind="stable")  # which merges the two runs
    return merged[mark_duplicates(merged)]


def is_in_sorted(hashes: Hashes, sorted_values: Hashes) -> Mask:
    """Return a mask of the `hashes` that `sorted_values` contains."""
    if not len(sorted_values):
        return np.zeros(len(hashes), np.bool_)
    is_member: Mask = (
        sorted_values.take(np.searchsorted(sorted_values, hashes), mode="clip") == hashes
    )
    return is_member
