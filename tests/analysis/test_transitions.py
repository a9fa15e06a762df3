"""Counting the pairs of old and new values in a changed column."""

import polars as pl
import pytest

from pudl_diff.analysis.transitions import MAX_DISTINCT_PAIRS, TransitionCounter


def count_pairs(*batches):
    counter = TransitionCounter()
    for left, right in batches:
        counter.prepare_values(pl.Series(left), pl.Series(right))()
    pairs = counter.list_pairs()
    return pairs and [(pair.left, pair.right, pair.count) for pair in pairs]


def test_transition_counter_adds_counts_across_batches():
    assert count_pairs(([1] * 20_000, [2] * 20_000), ([3, 1], [None, 2]), ([None], [4])) == [
        ("1", "2", 20_001),
        ("3", None, 1),
        (None, "4", 1),
    ]


@pytest.mark.parametrize(
    "batches",
    [
        [([index], [-1]) for index in range(MAX_DISTINCT_PAIRS + 1)],
        [([0] * 1000 + list(range(1000)), [-1] * 2000)],
        [(["a" * 201], ["b"]), (["a"], ["b"])],
        [([[1]], [[2]])],
    ],
    ids=["across_batches", "after_prefix", "long_value", "nested_value"],
)
def test_transition_counter_returns_none_over_a_limit(batches):
    assert count_pairs(*batches) is None
