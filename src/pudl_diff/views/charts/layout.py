"""Layout of the two general-purpose charts: bars and faceted histograms."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.charts.figure import Figure, build_axis_params, to_columnar

MIN_BAR_FRACTION = 0.012
"""The minimum length of a nonzero count, as a fraction of the width, to keep it visible."""

_BAR_PIXELS = 36
_FACET_PIXELS = 76
_SHORT_LABEL_LENGTHS = {"medium": 32, "short": 16}


class Bar(NamedTuple):
    """One row of a bar chart."""

    label: str
    note: str
    fractions: Mapping[str, float]
    """The length of each kind's segment, as a fraction of the chart's width."""
    start: float = 0
    tooltip: str | None = None


class HistogramFacet(NamedTuple):
    """One histogram of several that share an x axis."""

    label: str
    kind: str
    row_counts: Mapping[int, int]
    """Counts by position."""


def compute_bar_fraction(count: float, total: float) -> float:
    """Return `count / total`, but at least `MIN_BAR_FRACTION` unless `count` is 0."""
    return max(count / total, MIN_BAR_FRACTION) if count else 0


def build_bar_figure(title: str, caption: str, bars: Sequence[Bar]) -> Figure:
    """Build a horizontal bar chart. A bar whose fractions sum to more than 1 is scaled to fit."""
    segments = []
    for index, bar in enumerate(bars):
        scale_factor = max(1, sum(bar.fractions.values()))
        start = bar.start
        for kind, length in bar.fractions.items():
            if length:
                segments.append(
                    (index, round(start, 4), round(start + length / scale_factor, 4), kind)
                )
                start += length / scale_factor
    rows = ((bar.label, bar.note, bar.tooltip or f"{bar.label}: {bar.note}") for bar in bars)
    data = {
        "rows": to_columnar("label note tooltip", rows) | _shorten_bar_labels(bars),
        "segments": to_columnar("top start end kind", segments),
    }
    return Figure("bars", title, caption, _BAR_PIXELS * len(bars), data, {"count": len(bars)})


def _shorten_bar_labels(bars: Sequence[Bar]) -> dict[str, list[str]]:
    """Return the labels for narrow containers, in which Vega's truncation could equate two."""
    labels = [bar.label for bar in bars]
    columns = {}
    for field, max_length in _SHORT_LABEL_LENGTHS.items():
        short_labels = build_distinct_labels(labels, max_length)
        columns[field] = [
            label if len(label) <= max_length else short_labels[label] for label in labels
        ]
    return columns


def build_faceted_histogram(
    title: str,
    caption: str,
    facets: Sequence[HistogramFacet],
    bin_labels: list[str],
    ticks: Mapping[float, str],
    *,
    start: int = 0,
    unit_label: str = "",
) -> Figure:
    """Build vertically stacked histograms, each scaled to its own maximum.

    Args:
        title: The figure's title.
        caption: The text below the figure.
        facets: The histograms, from top to bottom.
        bin_labels: The tooltip of each position, from `start`.
        ticks: The labels of the x axis, keyed by position.
        start: The position of the first bin.
        unit_label: The unit or time zone, shown below the x axis.
    """
    bars = []
    for index, facet in enumerate(facets):
        max_count = max(facet.row_counts.values(), default=0)
        bars += [
            (index, position, round(row_count / max_count, 3), facet.kind, row_count)
            for position, row_count in facet.row_counts.items()
            if row_count
        ]
    data = {
        "facets": {"label": [facet.label for facet in facets]},
        "bars": to_columnar("facet start size kind rows", bars),
    }
    params = {
        "count": len(facets),
        "start": start,
        "end": start + len(bin_labels),
        "names": bin_labels,
        "unitLabel": unit_label,
        "labelWidth": len(ticks) * (7 * max(map(len, ticks.values()), default=0) + 4),
    }
    height = max(_FACET_PIXELS * len(facets), 200)
    return Figure(
        "faceted_histogram", title, caption, height, data, params | build_axis_params("x", ticks)
    )
