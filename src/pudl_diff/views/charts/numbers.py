"""The figures for a column of numbers or times."""

from collections.abc import Iterator
from dataclasses import replace

from pudl_diff.utilities.formatting import format_count
from pudl_diff.views.charts.aggregates.axis import Axis
from pudl_diff.views.charts.aggregates.numbers import (
    NO_ROW_BIN,
    SPECIAL_BIN_LABELS,
    Histogram2D,
    compute_difference_histogram,
    compute_histogram_2d,
)
from pudl_diff.views.charts.aggregates.sample import SampledValues
from pudl_diff.views.charts.figure import Figure, build_axis_params, format_change_kind, to_columnar
from pudl_diff.views.charts.layout import HistogramFacet, build_faceted_histogram

_STRIP_WIDTH_FRACTION = 0.045
_STRIP_GAP_FRACTION = 0.03
_HEIGHT_PIXELS = 360


def build_number_figures(groups: list[SampledValues]) -> list[Figure]:
    """Build the 2-D and difference histograms if any value changed, or else the distributions."""
    histogram = compute_histogram_2d(groups)
    figures = []
    for group in groups:
        if group.kind == "changed":
            figures += [_build_histogram_2d(histogram), _build_difference_histogram(group)]
    return [figure for figure in figures if figure] or [_build_distributions(histogram)]


def _describe_scale(axis: Axis) -> str:
    return " The scale is logarithmic." if axis.scale == "log" else ""


def _build_histogram_2d(histogram: Histogram2D) -> Figure:
    bin_count = histogram.axis.bin_count
    cells = to_columnar(
        "left right rows kind",
        (
            (*cell, kind)
            for kind, kind_cells in histogram.cells.items()
            for cell in zip(*kind_cells, strict=True)
        ),
    )
    strip_width = bin_count * _STRIP_WIDTH_FRACTION
    params = {
        "bins": bin_count,
        "stripWidth": strip_width,
        "maxCount": max(cells["rows"]),
        "names": histogram.axis.format_bin_ranges(),
        "stripNames": [*SPECIAL_BIN_LABELS.values(), "no row"],
        "unitLabel": histogram.axis.description and f"Both axes: {histogram.axis.description}",
    }
    areas = [(0.0, float(bin_count), 0.0, float(bin_count))]
    for name, side, missing_row_kind in (("x", "left", "added"), ("y", "right", "removed")):
        ticks = histogram.axis.compute_ticks()
        start = 0.0
        strip_starts = []
        strip_labels = SPECIAL_BIN_LABELS | {NO_ROW_BIN: format_change_kind(missing_row_kind)}
        for index, label in strip_labels.items():
            if index in cells[side]:
                start -= strip_width + bin_count * _STRIP_GAP_FRACTION
                ticks[round(start + strip_width / 2, 3)] = label
                strip = (start, start + strip_width)
                areas.append((*strip, 0, bin_count) if name == "x" else (0, bin_count, *strip))
            strip_starts.append(start)
        params |= build_axis_params(name, ticks) | {
            f"{name}Start": start,
            f"{name}StripStarts": strip_starts,
        }
    data = {
        "cells": cells,
        "areas": to_columnar("x x2 y y2", areas),
        "margins": to_columnar("side bin start end kind rows", _compute_marginal_bars(histogram)),
    }
    caption = (
        "Changed values (~, yellow) above the dashed diagonal grew, and those below it shrank. "
        "Stronger colour means more rows. The bars show each side's distribution of the "
        "finite values in these rows."
    )
    if "unchanged" in histogram.cells:
        caption += " Unchanged values (=) are grey."
    caption += _describe_scale(histogram.axis)
    return Figure(
        "histogram_2d", "Left against right", caption, _HEIGHT_PIXELS, data, params, max_width=500
    )


def _compute_marginal_bars(
    histogram: Histogram2D,
) -> Iterator[tuple[str, int, float, float, str, int]]:
    """Yield both sides' marginal histograms, stacked by kind and each scaled to its maximum."""
    stack_heights: dict[tuple[str, int], int] = {}
    segments = []
    for kind in reversed(histogram.cells):
        for side in ("left", "right"):
            for index, row_count in histogram.compute_marginal(kind, side).items():
                if index not in SPECIAL_BIN_LABELS:
                    offset = stack_heights.get((side, index), 0)
                    stack_heights[side, index] = offset + row_count
                    segments.append((side, index, offset, kind, row_count))
    max_heights = {
        side: row_count
        for (side, _), row_count in sorted(stack_heights.items(), key=lambda item: item[1])
    }
    for side, index, offset, kind, row_count in segments:
        max_height = max_heights[side]
        yield (
            side,
            index,
            round(offset / max_height, 3),
            round((offset + row_count) / max_height, 3),
            kind,
            row_count,
        )


def _build_difference_histogram(changed: SampledValues) -> Figure | None:
    left, right = changed.sides
    axis, counts, unit, extremes = compute_difference_histogram(left, right, changed.weight)
    if not counts:
        return None
    label = (
        f"{format_change_kind('changed')} (tallest bar {format_count(max(counts.values()), 'row')})"
    )
    caption = "Right minus left, where both are finite: "
    caption += f"from {' to '.join(extremes)}" if len(extremes) > 1 else f"always {extremes[0]}"
    caption += " in the sample." if changed.weight > 1 else "."
    caption += " This shows changes that are too small to leave the diagonal."
    caption += _describe_scale(axis)
    facets = [HistogramFacet(label, "changed", counts)]
    title = f"Size of the changes, in {unit}" if unit else "Size of the changes"
    figure = build_faceted_histogram(
        title,
        caption,
        facets,
        axis.format_bin_ranges(),
        axis.compute_ticks(),
        unit_label=axis.description,
    )
    return replace(figure, height=_HEIGHT_PIXELS)


def _build_distributions(histogram: Histogram2D) -> Figure:
    facets = []
    for kind in histogram.cells:
        counts = histogram.compute_marginal(kind, "right" if kind == "added" else "left")
        side = {"added": ", right", "removed": ", left"}.get(kind, "")
        noun = "values" if kind == "unchanged" else "rows"
        label = f"{format_change_kind(kind)} {noun}{side} (tallest bar {max(counts.values()):,})"
        facets.append(HistogramFacet(label, kind, counts))
    axis = histogram.axis
    bin_labels, ticks, start = axis.format_bin_ranges(), axis.compute_ticks(), 0
    special_positions = {}
    for index, label in SPECIAL_BIN_LABELS.items():
        if any(index in facet.row_counts for facet in facets):
            padding = [""] * (1 + axis.bin_count // 12)
            start -= 1 + len(padding)
            bin_labels = [label, *padding, *bin_labels]
            ticks[start + 0.45] = label
            special_positions[index] = start
    facets = [
        facet._replace(
            row_counts={
                special_positions.get(index, index): n for index, n in facet.row_counts.items()
            }
        )
        for facet in facets
    ]
    caption = "This column's values in the rows that only one side has"
    caption += ", and in the other rows (=)." if "unchanged" in histogram.cells else "."
    caption += _describe_scale(axis)
    return build_faceted_histogram(
        "Distributions",
        caption,
        facets,
        bin_labels,
        ticks,
        start=start,
        unit_label=axis.description,
    )
