"""The layout of the lineage graph: one table per row, with the edges in vertical lanes.

Unlike a layered layout, its width doesn't grow with the length of the names.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

ROW_HEIGHT = 30

_LANE_WIDTH = 16
_CORNER_RADIUS = 8


class LineageNode(NamedTuple):
    """A table, and its position in pixels."""

    name: str
    parents: Sequence[str]
    x: int
    y: int
    label_x: int


class LineageEdge(NamedTuple):
    """A line from a table to its descendant, with its SVG path data."""

    parent: str
    child: str
    path: str


class LineageLayout(NamedTuple):
    """The nodes from top to bottom, and the edges."""

    nodes: list[LineageNode]
    edges: list[LineageEdge]


def compute_lineage_layout(parents: Mapping[str, Sequence[str]]) -> LineageLayout:
    """Put each table below and to the right of its `parents`, except to close a cycle."""
    children: dict[str, list[str]] = {name: [] for name in parents}
    for name, parent_names in parents.items():
        for parent in parent_names:
            children[parent].append(name)
    rows = {name: index for index, name in enumerate(_sort_topologically(parents, children))}
    lanes: dict[str, int] = {}
    occupied_lanes: list[set[int]] = [set() for _ in rows]
    for name, row in rows.items():
        connected_rows = [row, *(rows[child] for child in children[name])]
        spanned_rows = occupied_lanes[min(connected_rows) : max(connected_rows) + 1]
        unavailable_lanes = set().union(*spanned_rows)
        first_lane = max((lanes.get(parent, -1) for parent in parents[name]), default=-1) + 1
        lanes[name] = next(lane for lane in count(first_lane) if lane not in unavailable_lanes)
        for row_lanes in spanned_rows:
            row_lanes.add(lanes[name])
    nodes = {
        name: LineageNode(
            name,
            parents[name],
            (lanes[name] + 1) * _LANE_WIDTH,
            row * ROW_HEIGHT + ROW_HEIGHT // 2,
            (max(occupied_lanes[row]) + 2) * _LANE_WIDTH,
        )
        for name, row in rows.items()
    }
    edges = [
        LineageEdge(parent, name, _build_edge_path(nodes[parent], node))
        for name, node in nodes.items()
        for parent in node.parents
    ]
    return LineageLayout(list(nodes.values()), edges)


def _sort_topologically(
    parents: Mapping[str, Sequence[str]], children: Mapping[str, Sequence[str]]
) -> list[str]:
    """Order depth first, so that edges are short, from the origin with the most children."""
    ordered: dict[str, None] = {}
    # A table that has parents is a starting point only if a cycle has kept it unvisited.
    for start in sorted(parents, key=lambda name: (bool(parents[name]), -len(children[name]))):
        stack = [start]
        while stack:
            if (name := stack.pop()) not in ordered:
                ordered[name] = None
                ready = [c for c in children[name] if all(p in ordered for p in parents[c])]
                stack += sorted(ready, key=lambda child: (len(children[child]), child))[::-1]
    return list(ordered)


def _build_edge_path(parent: LineageNode, child: LineageNode) -> str:
    corner_y = child.y - (_CORNER_RADIUS if child.y > parent.y else -_CORNER_RADIUS)
    corner_x = parent.x + (_CORNER_RADIUS if child.x > parent.x else -_CORNER_RADIUS)
    return f"M{parent.x} {parent.y}V{corner_y}Q{parent.x} {child.y} {corner_x} {child.y}H{child.x}"
