"""The rules of comparison, row by row in plain Python. It shares no code with the engine."""

import math
from collections import Counter, defaultdict


def to_hashable(value):
    """A hashable form that is equal for exact copies."""
    if isinstance(value, float):
        return "nan" if math.isnan(value) else value + 0.0
    if isinstance(value, dict):
        return ("struct", *((name, to_hashable(value[name])) for name in sorted(value)))
    if isinstance(value, list):
        return ("list", *map(to_hashable, value))
    return value


def are_values_equal(left, right, rtol, atol):
    if isinstance(left, float) and isinstance(right, float):
        if math.isfinite(left) and math.isfinite(right):
            return abs(left - right) <= atol + rtol * abs(right)
    elif isinstance(left, dict) and isinstance(right, dict):
        return all(are_values_equal(left[name], right[name], rtol, atol) for name in left)
    elif isinstance(left, list) and isinstance(right, list):
        pairs = zip(left, right, strict=False)
        return len(left) == len(right) and all(are_values_equal(a, b, rtol, atol) for a, b in pairs)
    return to_hashable(left) == to_hashable(right)


def subtract_multiset(rows, others):
    available = Counter(map(to_hashable, others))
    remainder = []
    for row in rows:
        available[to_hashable(row)] -= 1
        if available[to_hashable(row)] < 0:
            remainder.append(row)
    return remainder


def compute_maximum_matching(left, right, rtol, atol):
    matched_left_indices = {}

    def find_augmenting_path(index, visited):
        for right_index, row in enumerate(right):
            if right_index not in visited and are_values_equal(left[index], row, rtol, atol):
                visited.add(right_index)
                if right_index not in matched_left_indices or find_augmenting_path(
                    matched_left_indices[right_index], visited
                ):
                    matched_left_indices[right_index] = index
                    return True
        return False

    return sum(find_augmenting_path(index, set()) for index in range(len(left)))


def compare_rows(left, right, key, rtol, atol):
    """Rows added, changed and removed, given rows as dicts."""
    groups = defaultdict(lambda: ([], []))
    for side, rows in enumerate((left, right)):
        for row in rows:
            groups[tuple(to_hashable(row[name]) for name in key)][side].append(row)
    added = changed = removed = 0
    for left_rows, right_rows in groups.values():
        left_rows, right_rows = (
            subtract_multiset(left_rows, right_rows),
            subtract_multiset(right_rows, left_rows),
        )
        close_count = compute_maximum_matching(left_rows, right_rows, rtol, atol)
        changed_count = min(len(left_rows), len(right_rows)) - close_count if key else 0
        changed += changed_count
        removed += len(left_rows) - close_count - changed_count
        added += len(right_rows) - close_count - changed_count
    return added, changed, removed
