"""Bipartite graphs of rows: proposing edges by nearest neighbors, and maximum matching."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pudl_diff.utilities.arrays import FloatArray, Indices
from pudl_diff.utilities.concurrency import CancellationCheck

MAX_WORK = 600_000_000
"""The work limit of `augment_matching` in edge visits, besides `_MAX_WORK_PER_VERTEX`."""
_MAX_WORK_PER_VERTEX = 4000
# The cost of one push, and of one vertex in a relabeling, in edge visits.
_PUSH_COST = 300
_RELABEL_VERTEX_COST = 20
_STEPS_PER_CHECK = 10_000

_MAX_POINTS = 2_000_000  # Building the tree cannot be interrupted.
_MAX_DIMENSIONS = 5  # The cost of a query grows exponentially with this.
_MAX_COORDINATE = 1e12
_QUERIES_PER_BATCH = 500
_JITTER = 0.001
_RADIUS = 1.01  # Allows for the jitter and for rounding error up to `_MAX_COORDINATE`.


def match_intervals(
    starts: Indices, ends: Indices, point_count: int, check_cancelled: CancellationCheck
) -> Indices:
    """Return for each interval `[start, end)` a distinct integer in it, or -1 if none is left.

    Giving the lowest free point to the interval that ends first yields a maximum matching.
    """
    points = np.full(len(starts), -1)
    next_free = np.arange(point_count + 1).data  # A disjoint-set forest.
    order = np.lexsort([starts, ends])
    for offset in range(0, len(order), _STEPS_PER_CHECK):
        check_cancelled()
        batch = order[offset : offset + _STEPS_PER_CHECK]
        batch_points = []
        for point, end in zip(starts[batch].tolist(), ends[batch].tolist(), strict=True):
            while (parent := next_free[point]) != point:
                next_free[point] = next_free[parent]
                point = next_free[point]
            if point < end:
                next_free[point] = point + 1
            batch_points.append(point if point < end else -1)
        points[batch] = batch_points
    return points


def augment_matching(
    offsets: Indices,
    neighbors: NDArray[np.int32],
    left_partners: Indices,
    right_count: int,
    check_cancelled: CancellationCheck,
) -> bool:
    """Enlarge the matching `left_partners` in place, and return whether it is maximum.

    Left vertex `i` is adjacent to the right vertices `neighbors[offsets[i] : offsets[i + 1]]`.
    The algorithm is push-relabel with periodic global relabeling. SciPy's own matching and flow
    routines have no work limit and cannot be interrupted.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    left_count = len(left_partners)
    adjacency = np.ones(len(neighbors), np.bool_), neighbors, offsets.astype(np.int32)
    transposed = csr_array(adjacency, shape=(left_count, right_count)).tocsc()
    weights = np.ones(len(neighbors))
    # The extra vertex `right_count` is the partner of every unmatched left vertex.
    reverse_offsets = np.append(transposed.indptr, transposed.indptr[-1])
    right_partners = np.full(right_count, -1)
    right_partners[left_partners[left_partners >= 0]] = np.flatnonzero(left_partners >= 0)
    bounds, has_edges = offsets.data, np.diff(offsets) > 0
    relabel_cost = len(neighbors) + _RELABEL_VERTEX_COST * (left_count + right_count)
    remaining_work = MAX_WORK + _MAX_WORK_PER_VERTEX * left_count
    while len(unmatched_right := np.flatnonzero(right_partners < 0)):
        check_cancelled()
        targets = np.where(left_partners < 0, right_count, left_partners).astype(np.int32)
        residual_graph = csr_array(
            (weights, targets[transposed.indices], reverse_offsets), shape=(right_count + 1,) * 2
        )
        # Each right vertex's distance from an unmatched one, along alternating paths.
        labels = dijkstra(residual_graph, indices=unmatched_right, min_only=True)
        if labels[right_count] == np.inf:
            break
        if remaining_work <= 0:
            return False
        active = np.flatnonzero((left_partners < 0) & has_edges).tolist()
        push_work = 0
        while active and push_work < relabel_cost:
            displaced = []
            for step, left in enumerate(active):
                if step % _STEPS_PER_CHECK == 0:
                    check_cancelled()
                candidates = neighbors[bounds[left] : bounds[left + 1]]
                push_work += _PUSH_COST + len(candidates)
                right = candidates[labels.take(candidates).argmin()]
                if labels[right] == np.inf:
                    continue
                if (previous := int(right_partners[right])) >= 0:
                    left_partners[previous] = -1
                    displaced.append(previous)
                left_partners[left], right_partners[right] = right, left
                labels[right] += 1
            active = displaced
        remaining_work -= relabel_cost + push_work
    return True


def scale_to_unit_tolerance(
    dimensions: Sequence[tuple[FloatArray, float, float]],
) -> FloatArray | None:
    """Map `(values, rtol, atol)` columns to points at most 1 apart on each axis if in tolerance.

    A dimension with no such scale is left out. Return None if no search is feasible.
    """
    axes = []
    for values, rtol, atol in dimensions:
        with np.errstate(all="ignore"):
            if rtol == 0:
                axis = values / atol
            else:  # The integral of 1 / (atol + rtol * |x|), times (1 - rtol).
                log_ratio = np.log(np.abs(values)) + np.log(rtol) - np.log(max(atol, 1e-300))
                axis = np.sign(values) * np.logaddexp(0, log_ratio) * (1 - rtol) / rtol
        if rtol < 1 and np.abs(axis).max() <= _MAX_COORDINATE and np.ptp(axis) > 1:
            axes.append(axis)
    if not axes or len(axes[0]) > _MAX_POINTS:
        return None
    points = np.column_stack(axes[:_MAX_DIMENSIONS])
    # A k-d tree cannot split equal points, and would scan them all for each query.
    return points + np.random.default_rng(0).random(points.shape) * _JITTER


def query_neighbors(
    queries: FloatArray, points: FloatArray, count: int
) -> Iterator[tuple[int, Indices]]:
    """Yield for each batch of `queries` its offset and the indices of the `count` nearest `points`.

    A row of indices is padded with `len(points)` if fewer may be within tolerance.
    """
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    for offset in range(0, len(queries), _QUERIES_PER_BATCH):
        batch = queries[offset : offset + _QUERIES_PER_BATCH]
        _, indices = tree.query(batch, count, p=np.inf, distance_upper_bound=_RADIUS)
        yield offset, indices.reshape(len(batch), count)
