"""Tolerance matching on dense inputs is maximum or flagged, bounded, and cancellable."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from pudl_diff.engine.comparator import is_close
from pudl_diff.engine.join import bipartite
from pudl_diff.engine.join import tolerance as matching
from pudl_diff.utilities.counters import WorkCounters


def match_rows(left, right, tolerance=(0, 1), check_cancelled=lambda: None):
    """Return the matched pairs' values in sorted order, and whether the matching is maximum."""
    rows = np.concatenate([left, right])
    groups, tolerances = np.zeros(len(rows), np.uint64), [tolerance] * rows.shape[1]
    result = matching.ToleranceMatcher(
        groups, len(left), list(rows.T), tolerances, WorkCounters(), check_cancelled
    ).find_matching()
    indices = np.flatnonzero(result.partners[: len(left)] >= 0)
    partners = result.partners[indices]
    assert np.array_equal(result.partners[partners], indices)
    assert np.count_nonzero(result.partners >= 0) == 2 * len(indices)
    assert is_close(rows[indices], rows[partners], *tolerance).all()
    return sorted(np.hstack([rows[indices], rows[partners]]).tolist()), result.is_maximum


def compute_maximum_size(left, right, tolerance):
    size = len(left) + len(right)
    capacities = np.zeros((size + 2, size + 2), np.int32)
    is_edge = is_close(*np.broadcast_arrays(left[:, None], right[None]), *tolerance).all(axis=2)
    capacities[: len(left), len(left) : size] = is_edge
    capacities[size, : len(left)] = capacities[len(left) : size, size + 1] = 1
    return maximum_flow(csr_array(capacities), size, size + 1).flow_value


@pytest.mark.parametrize("dimension_count", [1, 2, 3, 5, 12])
@pytest.mark.parametrize("tolerance", [(0, 1), (0.3, 0.2), (1.5, 0)])
def test_matcher_finds_maximum_matching_in_any_row_order(dimension_count, tolerance):
    random = np.random.default_rng(dimension_count)
    for scale in (0.4, 0.7, 1, 3, 10, 40):
        left, right = (
            random.normal(mean, scale, (random.integers(100, 200), dimension_count)).round(1)
            for mean in (0, 0.5)
        )
        pairs, is_maximum = match_rows(left, right, tolerance)
        assert (len(pairs), is_maximum) == (compute_maximum_size(left, right, tolerance), True)
        shuffled = random.permutation(left), random.permutation(right)
        assert match_rows(*shuffled, tolerance) == (pairs, True)


def test_matcher_is_exact_in_one_dimension_past_candidate_limit():
    left = np.column_stack([np.arange(20_000) / 4096, np.ones(20_000)])
    pairs, is_maximum = match_rows(left, left + np.array([2, 0]))
    assert (len(pairs), is_maximum) == (20_000 - 4096, True)


@pytest.mark.parametrize("tolerance", [(0, 1), (0.06, 0), (0.05, 0.5)])
def test_matcher_is_exact_on_sparse_graph_past_candidate_limit(monkeypatch, tolerance):
    monkeypatch.setattr(matching, "MAX_CANDIDATE_PAIRS", 20_000)
    left, right = np.random.default_rng(0).random((2, 1000, 3)) * 12 + [4, -16, 4]
    pairs, is_maximum = match_rows(left, right, tolerance)
    assert (len(pairs), is_maximum) == (compute_maximum_size(left, right, tolerance), True)
    assert match_rows(left[::-1], right[::-1], tolerance) == (pairs, True)


def test_matcher_flags_result_past_work_limit(monkeypatch):
    left, right = np.random.default_rng(0).random((2, 300, 2)) * 10
    pairs, is_maximum = match_rows(left, right)
    assert is_maximum
    monkeypatch.setattr(bipartite, "MAX_WORK", 1)
    monkeypatch.setattr(bipartite, "_MAX_WORK_PER_VERTEX", 0)
    limited_pairs, is_maximum = match_rows(left, right)
    assert not is_maximum
    assert 0 < len(limited_pairs) <= len(pairs)


def test_augment_matching_propagates_cancellation():
    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bipartite.augment_matching(np.array([0, 1]), np.zeros(1, "i4"), np.array([-1]), 1, cancel)
