"""The expected counts for thousands of rows. It shares no code with the engine."""

import math
from collections import Counter, defaultdict

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from support.reference_diff import are_values_equal, subtract_multiset, to_hashable


def get_key(row, key):
    return tuple(to_hashable(row[name]) for name in key)


def count_row_changes(left_rows, right_rows, key, tolerance):
    """Return the numbers of added, changed and removed rows."""
    sides = subtract_multiset(left_rows, right_rows), subtract_multiset(right_rows, left_rows)
    groups = defaultdict(lambda: ([], []))
    unmatched_counts = defaultdict(lambda: [0, 0])
    for side, rows in enumerate(sides):
        for row in rows:
            floats = []
            groups[get_key(row, key), extract_floats(row, floats)][side].append(floats)
    for (key_values, _), (left, right) in groups.items():
        match_count = count_matches(left, right, *tolerance)
        unmatched_counts[key_values][0] += len(left) - match_count
        unmatched_counts[key_values][1] += len(right) - match_count
    changed = sum(map(min, unmatched_counts.values())) if key else 0
    removed, added = (sum(counts[side] for counts in unmatched_counts.values()) for side in (0, 1))
    return added - changed, changed, removed - changed


def count_column_changes(row_pairs, tolerance):
    """Return for each column the number of `row_pairs` in which it differs."""
    return Counter(
        name
        for left, right in row_pairs
        for name in left
        if not are_values_equal(left[name], right[name], *tolerance)
    )


def extract_floats(value, floats):
    """Append the finite floats in `value` to `floats`, and return the rest in a hashable form."""
    if isinstance(value, float) and math.isfinite(value):
        floats.append(value)
        return float
    if isinstance(value, dict):
        return tuple((name, extract_floats(value[name], floats)) for name in sorted(value))
    if isinstance(value, list):
        return tuple(extract_floats(item, floats) for item in value)
    return to_hashable(value)


def count_matches(left, right, rtol, atol):
    """Return the size of a maximum matching between two lists of float vectors."""
    if not left or not right:
        return 0
    is_edge = np.ones((len(left), len(right)), bool)
    for left_values, right_values in zip(np.array(left).T, np.array(right).T, strict=True):
        is_edge &= abs(left_values[:, None] - right_values) <= atol + rtol * abs(right_values)
    if min(is_edge.shape) == 1:
        return int(is_edge.any())
    source, sink = len(left) + len(right), len(left) + len(right) + 1
    left_indices, right_indices = is_edge.nonzero()
    tails = np.r_[left_indices, [source] * len(left), len(left) : source]
    heads = np.r_[right_indices + len(left), : len(left), [sink] * len(right)]
    graph = csr_array((np.ones(len(tails), np.int32), (tails, heads)), shape=(sink + 1,) * 2)
    return int(maximum_flow(graph, source, sink, method="dinic").flow_value)
