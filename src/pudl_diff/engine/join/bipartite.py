"""Maximum matching in bipartite graphs, in bounded work and with cancellation checks."""

import numpy as np
from numpy.typing import NDArray

from pudl_diff.concurrency import CancellationCheck
from pudl_diff.parquet.arrays import Indices

MAX_WORK = 600_000_000
"""The work limit of `augment_matching` in edge visits, besides `_MAX_WORK_PER_VERTEX`."""
_MAX_WORK_PER_VERTEX = 4000
# The cost of one push, and of one vertex in a relabeling, in edge visits.
_PUSH_COST = 300
_RELABEL_VERTEX_COST = 20
_STEPS_PER_CHECK = 10_000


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
