"""Find a maximum one-to-one matching of rows whose floats are within tolerance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pudl_diff.engine.comparator import compute_tolerance_radius, is_close
from pudl_diff.engine.join.bipartite import (
    augment_matching,
    match_intervals,
    query_neighbors,
    scale_to_unit_tolerance,
)
from pudl_diff.utilities.arrays import FloatArray, Hashes, Indices, Mask
from pudl_diff.utilities.concurrency import CancellationCheck
from pudl_diff.utilities.counters import WorkCounters
from pudl_diff.utilities.hash_arrays import (
    argsort_hashes,
    concatenate_ranges,
    mark_duplicates,
    pair_equal_hashes,
)

MAX_CANDIDATE_PAIRS = 5_000_000
_MAX_SPLIT_DIMENSIONS = 8
# Each further multiple of this many dimensions lowers the limit on candidate pairs.
_DIMENSIONS_PER_COMPARISON = 8
_NARROW_WINDOW = 32
_MAX_NEIGHBORS = 64
_PAIRS_PER_BATCH = 250_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass
class Matching:
    """Pairs of rows. The left rows are numbered first, then the right rows."""

    partners: Indices
    """For each row, the row that it is matched with, or -1."""
    clusters: Indices
    """Rows that are connected by pairs within tolerance have the same number."""
    is_maximum: bool = True


class ToleranceMatcher:
    """Matches rows within groups. `floats` has one array of finite numbers per dimension."""

    def __init__(
        self,
        group_hashes: Hashes,
        left_count: int,
        floats: list[FloatArray],
        tolerances: list[tuple[float, float]],
        counters: WorkCounters,
        check_cancelled: CancellationCheck,
    ) -> None:
        self._counters = counters
        self._left_count = left_count
        self._check_cancelled = check_cancelled
        # Unlike a sample of rows, this estimate does not depend on row order.
        distinct_counts = [pl.Series(values).approx_n_unique() for values in floats]
        dimension_order = np.argsort(-np.array(distinct_counts, np.int64), kind="stable")
        self._dimensions = [(floats[index], *tolerances[index]) for index in dimension_order]
        self._result = Matching(np.full(len(group_hashes), -1), np.arange(len(group_hashes)))
        self._group_hashes = group_hashes
        comparison_cost = max(-(-len(floats) // _DIMENSIONS_PER_COMPARISON), 1)
        self._max_pairs = max(MAX_CANDIDATE_PAIRS // comparison_cost, 1)

    def find_matching(self) -> Matching:
        """Split the groups at the gaps in each dimension, then match the ambiguous clusters."""
        rows, is_duplicate = argsort_hashes(self._group_hashes)
        rows, clusters = self._resolve_trivial_clusters(rows, is_duplicate)
        for dimension in self._dimensions[:_MAX_SPLIT_DIMENSIONS]:
            self._check_cancelled()
            if len(rows):
                rows, clusters = self._resolve_trivial_clusters(
                    *self._split_clusters(rows, clusters, *dimension)
                )
        if len(rows):
            self._match_ambiguous_clusters(rows, clusters)
        return self._result

    def _are_close(self, left_rows: Indices, right_rows: Indices) -> Mask:
        candidate_indices = np.arange(len(left_rows))
        for values, rtol, atol in self._dimensions:
            self._check_cancelled()
            candidate_indices = candidate_indices[
                is_close(
                    values[left_rows[candidate_indices]],
                    values[right_rows[candidate_indices]],
                    rtol,
                    atol,
                )
            ]
        is_close_pair = np.zeros(len(left_rows), np.bool_)
        is_close_pair[candidate_indices] = True
        return is_close_pair

    def _record_pairs(self, left_rows: Indices, right_rows: Indices) -> None:
        self._result.partners[left_rows], self._result.partners[right_rows] = right_rows, left_rows

    def _resolve_trivial_clusters(
        self, rows: Indices, continues_cluster: Mask
    ) -> tuple[Indices, Indices]:
        """Resolve the clusters with one side or one row per side, and renumber the others."""
        starts = np.flatnonzero(~continues_cluster)
        sizes = np.diff(starts, append=len(rows))
        left_counts = np.add.reduceat(rows < self._left_count, starts, dtype=np.int64)
        single_pair_starts = starts[(sizes == 2) & (left_counts == 1)]
        first, second = rows[single_pair_starts], rows[single_pair_starts + 1]
        left_rows, right_rows = np.minimum(first, second), np.maximum(first, second)
        is_close_pair = self._are_close(left_rows, right_rows)
        self._record_pairs(left_rows[is_close_pair], right_rows[is_close_pair])
        self._result.clusters[right_rows[is_close_pair]] = left_rows[is_close_pair]
        is_unresolved = (sizes > 2) & (left_counts > 0) & (left_counts < sizes)
        return rows[np.repeat(is_unresolved, sizes)], np.repeat(
            np.arange(is_unresolved.sum()), sizes[is_unresolved]
        )

    def _split_clusters(
        self, rows: Indices, clusters: Indices, values: FloatArray, rtol: float, atol: float
    ) -> tuple[Indices, Mask]:
        rows = rows[_argsort_within_clusters(clusters, values[rows])]
        sorted_values, continues_cluster = values[rows], mark_duplicates(clusters)
        with np.errstate(over="ignore"):
            continues_cluster[1:] &= np.diff(sorted_values) <= compute_tolerance_radius(
                sorted_values[1:], rtol, atol
            )
        return rows, continues_cluster

    def _match_ambiguous_clusters(self, rows: Indices, clusters: Indices) -> None:
        rows = self._sort_by_value(rows, clusters)
        self._result.clusters[rows] = rows[~mark_duplicates(clusters)][clusters]
        is_left = rows < self._left_count
        cluster_hashes = clusters.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        first, second = pair_equal_hashes(cluster_hashes[is_left], cluster_hashes[~is_left])
        left_rows, right_rows = rows[is_left][first], rows[~is_left][second]
        is_close_pair = self._are_close(left_rows, right_rows)
        self._record_pairs(left_rows[is_close_pair], right_rows[is_close_pair])
        # If pairing in sorted order matched every row of one side, the matching is maximum.
        is_unresolved = np.isin(clusters, clusters[is_left][first][~is_close_pair])
        if not is_unresolved.any():
            return
        rows, clusters = (
            rows[is_unresolved],
            np.cumsum(~mark_duplicates(clusters[is_unresolved])) - 1,
        )
        dimension_counts, last_dimensions = self._find_constraining_dimensions(rows, clusters)
        is_linear = dimension_counts[clusters] == 1
        for index in np.unique(last_dimensions[dimension_counts == 1]):
            mask = is_linear & (last_dimensions[clusters] == index)
            self._match_one_dimension(rows[mask], clusters[mask], *self._dimensions[index])
        rows, clusters = rows[~is_linear], clusters[~is_linear]
        # A few candidates per row often suffice to match a whole side of a dense cluster.
        for max_window in (_NARROW_WINDOW, MAX_CANDIDATE_PAIRS):
            if len(rows):
                is_unresolved = self._match_by_search(rows, clusters, max_window)
                rows, clusters = rows[is_unresolved], clusters[is_unresolved]
        if len(rows):
            for cluster_rows in np.split(rows, np.flatnonzero(np.diff(clusters)) + 1):
                self._result.is_maximum &= self._match_nearest_neighbors(cluster_rows)

    def _sort_by_value(self, rows: Indices, clusters: Indices) -> Indices:
        """Sort each cluster by every dimension, so that no result depends on row order."""
        ranks, is_tie = clusters, mark_duplicates(clusters)
        for values, _, _ in self._dimensions:
            self._check_cancelled()
            if not is_tie.any():
                break
            rows = rows[_argsort_within_clusters(ranks, values[rows])]
            sorted_values = values[rows]
            is_tie[1:] &= sorted_values[1:] == sorted_values[:-1]
            ranks = np.cumsum(~is_tie)
        return rows

    def _find_constraining_dimensions(
        self, rows: Indices, clusters: Indices
    ) -> tuple[Indices, Indices]:
        """Count per cluster the dimensions whose range exceeds the tolerance, and give the last."""
        starts = np.flatnonzero(~mark_duplicates(clusters))
        counts, last_indices = np.zeros((2, len(starts)), np.int64)
        for index, (values, rtol, atol) in enumerate(self._dimensions):
            self._check_cancelled()
            low, high = (f.reduceat(values[rows], starts) for f in (np.minimum, np.maximum))
            with np.errstate(over="ignore"):
                spread = high - low
                tolerance = atol + rtol * np.abs(np.clip(0, low, high))
            is_constraining = (spread > tolerance) | (spread == np.inf)
            counts += is_constraining
            last_indices[is_constraining] = index
        return counts, last_indices

    def _match_one_dimension(
        self, rows: Indices, clusters: Indices, values: FloatArray, rtol: float, atol: float
    ) -> None:
        """Match clusters of any size exactly: each right row is near an interval of left rows."""
        self._counters.increment("interval_matchings")
        rows = rows[_argsort_within_clusters(clusters, values[rows], is_stable=True)]
        is_left = rows < self._left_count
        left_rows, right_rows = rows[is_left], rows[~is_left]
        left_values, right_values = values[left_rows], values[right_rows]

        def bisect(*, is_end: bool) -> Indices:
            low = np.searchsorted(clusters[is_left], clusters[~is_left])
            high = np.searchsorted(clusters[is_left], clusters[~is_left], side="right")
            while (is_active := low < high).any():
                self._check_cancelled()
                middle = (low + high) // 2
                probes = left_values.take(middle, mode="clip")
                is_before = np.where(
                    is_close(probes, right_values, rtol, atol), is_end, probes < right_values
                )
                low = np.where(is_active & is_before, middle + 1, low)
                high = np.where(is_before, high, middle)
            return low

        starts, ends = bisect(is_end=False), bisect(is_end=True)
        indices = match_intervals(starts, ends, len(left_rows), self._check_cancelled)
        self._result.partners[rows] = -1
        self._record_pairs(left_rows[indices[indices >= 0]], right_rows[indices >= 0])

    def _match_by_search(self, rows: Indices, clusters: Indices, max_window: int) -> Mask:
        """Enlarge the matching, trying at most `max_window` right rows for each left row.

        Return the mask of the rows whose cluster's matching is not proved maximum.
        """
        self._counters.increment("graph_matchings")
        clusters = np.cumsum(~mark_duplicates(clusters)) - 1
        is_left = rows < self._left_count
        left_rows, left_clusters = rows[is_left], clusters[is_left]
        searches = (
            self._find_candidate_ranges(rows, clusters, *d)
            for d in self._dimensions[:_MAX_SPLIT_DIMENSIONS]
        )
        order, starts, counts = min(searches, key=lambda search: search[2].sum())
        right_rows = rows[~is_left][order]
        left_counts, right_counts = np.bincount(left_clusters), np.bincount(clusters[~is_left])
        left_bounds, right_bounds = (np.append(0, c.cumsum()) for c in (left_counts, right_counts))

        max_pairs = self._max_pairs
        is_too_dense = np.bincount(left_clusters, counts) > max_pairs
        windows = np.where(is_too_dense, max_pairs // left_counts, max_window).clip(max=max_window)
        excess = (counts - windows[left_clusters]).clip(min=0)
        is_unproved = np.bincount(left_clusters, excess) > 0
        # Left rows with the same candidates get windows that are spread evenly over them.
        ranks = np.arange(len(left_rows)) - left_bounds[left_clusters]
        starts = starts + (ranks * _GOLDEN_RATIO % 1 * (excess + 1)).astype(np.int64)
        counts = counts - excess

        pair_counts = np.bincount(left_clusters, counts).astype(np.int64)
        for first, end in _split_by_weight(pair_counts, max_pairs):
            left_slice = slice(left_bounds[first], left_bounds[end])
            batch_left_rows, batch_right_rows = (
                left_rows[left_slice],
                right_rows[right_bounds[first] : right_bounds[end]],
            )
            edges = self._find_edges(
                batch_left_rows,
                batch_right_rows,
                starts[left_slice] - right_bounds[first],
                counts[left_slice],
            )
            if not self._augment(batch_left_rows, batch_right_rows, *edges):
                is_unproved[first:end] = True
        match_counts = np.bincount(left_clusters, self._result.partners[left_rows] >= 0)
        is_unresolved: Mask = is_unproved & (match_counts < np.minimum(left_counts, right_counts))
        return is_unresolved[clusters]

    def _match_nearest_neighbors(self, rows: Indices) -> bool:
        """Enlarge one cluster's matching with each left row's nearest right rows.

        Return whether the matching is proved maximum.
        """
        is_left = rows < self._left_count
        left_rows, right_rows = rows[is_left], rows[~is_left]
        neighbor_count = min(self._max_pairs // len(left_rows), _MAX_NEIGHBORS)
        dimensions = [
            (v[rows], rtol, atol) for v, rtol, atol in self._dimensions[:_MAX_SPLIT_DIMENSIONS]
        ]
        points = scale_to_unit_tolerance(dimensions)
        if not neighbor_count or points is None:
            return False
        is_complete = True
        degrees, neighbors = [np.zeros(1, np.int64)], []
        for first, indices in query_neighbors(points[is_left], points[~is_left], neighbor_count):
            is_edge = indices < len(right_rows)
            is_complete &= not is_edge[:, -1].any()
            sources = left_rows[first + is_edge.nonzero()[0]]
            is_edge[is_edge.copy()] = self._are_close(sources, right_rows[indices[is_edge]])
            degrees.append(is_edge.sum(axis=1))
            neighbors.append(indices[is_edge].astype(np.int32))
        edges = np.concatenate(degrees).cumsum(), np.concatenate(neighbors)
        is_maximum = self._augment(left_rows, right_rows, *edges) and is_complete
        return is_maximum or any(
            (self._result.partners[side] >= 0).all() for side in (left_rows, right_rows)
        )

    def _augment(
        self,
        left_rows: Indices,
        right_rows: Indices,
        offsets: Indices,
        neighbors: NDArray[np.int32],
    ) -> bool:
        """Apply `augment_matching` to the current matching of some whole clusters."""
        partners = self._result.partners
        matches = np.full(len(left_rows), -1)
        is_matched, order = partners[left_rows] >= 0, np.argsort(right_rows)
        matches[is_matched] = order[
            np.searchsorted(right_rows[order], partners[left_rows[is_matched]])
        ]
        is_maximum = augment_matching(
            offsets, neighbors, matches, len(right_rows), self._check_cancelled
        )
        partners[left_rows] = partners[right_rows] = -1
        self._record_pairs(left_rows[matches >= 0], right_rows[matches[matches >= 0]])
        return is_maximum

    def _find_edges(
        self, left_rows: Indices, right_rows: Indices, starts: Indices, counts: Indices
    ) -> tuple[Indices, NDArray[np.int32]]:
        """Return in CSR form the indices in each left row's range of `right_rows` that are near."""
        degrees, neighbors = [np.zeros(1, np.int64)], []
        for first, end in _split_by_weight(counts, _PAIRS_PER_BATCH):
            sources = np.repeat(np.arange(end - first), counts[first:end])
            targets = concatenate_ranges(starts[first:end], counts[first:end])
            is_edge = self._are_close(left_rows[first:end][sources], right_rows[targets])
            degrees.append(np.bincount(sources[is_edge], minlength=end - first))
            neighbors.append(targets[is_edge].astype(np.int32))
        return np.concatenate(degrees).cumsum(), np.concatenate(neighbors)

    def _find_candidate_ranges(
        self, rows: Indices, clusters: Indices, values: FloatArray, rtol: float, atol: float
    ) -> tuple[Indices, Indices, Indices]:
        """Return the order of the right rows in one dimension, and each left row's range in it."""
        self._check_cancelled()
        is_left = rows < self._left_count
        left_values, right_values = values[rows[is_left]], values[rows[~is_left]]
        distinct_values = np.unique(right_values)
        sort_keys = clusters[~is_left] * (len(distinct_values) + 1) + np.searchsorted(
            distinct_values, right_values
        )
        order = np.argsort(sort_keys, kind="stable")
        base, distance = (
            clusters[is_left] * (len(distinct_values) + 1),
            compute_tolerance_radius(left_values, rtol, atol),
        )
        with np.errstate(over="ignore"):
            lower_bounds = np.searchsorted(
                distinct_values, np.nextafter(left_values - distance, -np.inf)
            )
            upper_bounds = np.searchsorted(
                distinct_values, np.nextafter(left_values + distance, np.inf), side="right"
            )
        starts, ends = (
            np.searchsorted(sort_keys[order], base + bounds)
            for bounds in (lower_bounds, upper_bounds)
        )
        return order, starts, ends - starts


def _split_by_weight(weights: Indices, max_weight: int) -> Iterator[tuple[int, int]]:
    """Yield index ranges whose `weights` sum to at most `max_weight`, or that have one item."""
    totals, first = np.append(0, weights.cumsum()), 0
    while first < len(weights):
        end = max(int(np.searchsorted(totals, totals[first] + max_weight, "right")) - 1, first + 1)
        yield first, end
        first = end


def _argsort_within_clusters(
    clusters: Indices, values: FloatArray, *, is_stable: bool = False
) -> Indices:
    """Return the order by cluster and then by value, several times faster than `lexsort`."""
    by_value = np.argsort(values, stable=is_stable)
    packed = clusters[by_value] << 32 | np.arange(len(values))
    packed.sort()
    order: Indices = by_value[packed & 0xFFFFFFFF]
    return order
