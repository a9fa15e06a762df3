"""The figures for a column whose values aren't continuous, such as text."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from pudl_diff.utilities.labels import MAX_LABEL_LENGTH
from pudl_diff.views.charts.aggregates.categories import (
    MAX_LABELS,
    Label,
    PlaceholderLabel,
    Transition,
    count_frequencies,
    count_transitions,
)
from pudl_diff.views.charts.aggregates.sample import RowKind, SampledValues
from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.charts.figure import (
    SIGNS,
    Figure,
    build_axis_params,
    format_change_kind,
    to_columnar,
)
from pudl_diff.views.charts.layout import Bar, build_bar_figure, compute_bar_fraction

_OTHER_LABEL = "(all others)"
_RESERVED_LABELS = (_OTHER_LABEL, format_change_kind("added"), format_change_kind("removed"))
_MAX_TICK_LENGTH = 26
_CELL_PIXELS = 27
_CHARACTER_PIXELS = 6

type LabelFormatter = Callable[[list[str | None], int], Mapping[str | None, str]]
"""Maps categories to distinct labels of about a given length."""


def build_category_figures(groups: list[SampledValues]) -> list[Figure]:
    """Build a heatmap of transitions if any value changed, and a bar chart of frequencies."""
    if any(group.kind == "changed" for group in groups):
        return [build_transition_heatmap(count_transitions(groups)), build_frequency_bars(groups)]
    return [build_frequency_bars(groups)]


def format_categories(categories: list[str | None], max_length: int) -> dict[str | None, str]:
    """Map `categories` to labels that differ from each other and from the placeholders."""
    return build_distinct_labels(categories, max_length, _RESERVED_LABELS)


def _get_label(label: Label, texts: Mapping[str | None, str], missing_row_kind: str = "") -> str:
    if not isinstance(label, PlaceholderLabel):
        return texts[label]
    return _OTHER_LABEL if label is PlaceholderLabel.OTHER else format_change_kind(missing_row_kind)


def build_transition_heatmap(
    transitions: list[Transition],
    format_labels: LabelFormatter = format_categories,
    section_indices: Mapping[Label, int] | None = None,
) -> Figure:
    """Build a heatmap of left labels by right labels.

    Args:
        transitions: The result of `count_transitions`.
        format_labels: Formats the categories of both axes at once, so that equal labels on the
            two axes mean equal values.
        section_indices: Orders each axis by these, with a line between sections.
    """
    sections = section_indices or {}
    # One order for both axes, so that unchanged values form a diagonal.
    ordered_labels = sorted(
        dict.fromkeys(label for t in transitions for label in (t.left, t.right)),
        key=lambda v: (
            v is PlaceholderLabel.NO_ROW,
            v is PlaceholderLabel.OTHER,
            sections.get(v, 0),
        ),
    )
    left_labels, right_labels = (
        [label for label in ordered_labels if label in side]
        for side in ({t.left for t in transitions}, {t.right for t in transitions})
    )
    counts: dict[tuple[int, int], Counter[RowKind]] = {}
    for left, right, kind, row_count in transitions:
        indices = (left_labels.index(left), right_labels.index(right))
        counts.setdefault(indices, Counter())[kind] += row_count
    # Changed and unchanged rows can share a cell. The changed rows come first, and override.
    cells = {indices: next(iter(by_kind.items())) for indices, by_kind in counts.items()}
    categories = [v for v in (*left_labels, *right_labels) if not isinstance(v, PlaceholderLabel)]
    names, tick_labels = (
        format_labels(categories, n) for n in (MAX_LABEL_LENGTH, _MAX_TICK_LENGTH)
    )
    params: dict[str, Any] = {"maxCount": max(row_count for _, row_count in cells.values())}
    separators = []
    for axis, labels, missing_row_kind in (
        ("x", left_labels, "added"),
        ("y", right_labels, "removed"),
    ):
        ticks = {
            float(index): _get_label(label, tick_labels, missing_row_kind)
            for index, label in enumerate(labels)
        }
        params |= build_axis_params(axis, ticks)
        params[f"{axis}Names"] = [_get_label(label, names, missing_row_kind) for label in labels]
        separators += [
            (index - 0.5, index - 0.5, -0.5, len(right_labels) - 0.5)
            if axis == "x"
            else (-0.5, len(left_labels) - 0.5, index - 0.5, index - 0.5)
            for index in range(1, len(labels))
            if sections.get(labels[index]) != sections.get(labels[index - 1])
        ]
    caption = "How many rows went from each old value to each new one (~, yellow)."
    if PlaceholderLabel.OTHER in (*left_labels, *right_labels):
        caption += " Only the values in the commonest changes are named."
    if any(transition.kind == "unchanged" for transition in transitions):
        caption += " Unchanged values (=) are grey."
    if any(len(by_kind) > 1 for by_kind in counts.values()):
        caption += " A yellow cell counts only its changed values."
    margin_pixels = 50 + _CHARACTER_PIXELS * max(map(len, params["yLabels"]))
    return Figure(
        "heatmap",
        "Left against right",
        caption,
        max(_CELL_PIXELS * len(right_labels), 60),
        {
            "cells": to_columnar(
                "left right kind rows", (indices + cell for indices, cell in cells.items())
            ),
            "separators": to_columnar("x x2 y y2", separators),
        },
        params,
        min_width=margin_pixels + 28 * len(left_labels),
        max_width=margin_pixels + 60 + 70 * len(left_labels),
    )


def build_frequency_bars(
    groups: list[SampledValues], format_labels: LabelFormatter = format_categories
) -> Figure:
    """Build a bar chart of each value's count in the differing rows of each side."""
    frequencies = count_frequencies(groups)
    categories = [v.value for v in frequencies.values if not isinstance(v.value, PlaceholderLabel)]
    labels = format_labels(categories, MAX_LABEL_LENGTH)
    labeled_values = [
        value for value in frequencies.values if value.value is not PlaceholderLabel.OTHER
    ]
    total = 2 * max(max(value.left, value.right) for value in labeled_values)
    bars = []
    for value, left, right in frequencies.values:
        # OTHER gets no bar, because its total can be far larger than any labeled value.
        removed_fraction, added_fraction = (
            0 if value is PlaceholderLabel.OTHER else compute_bar_fraction(n, total)
            for n in (left, right)
        )
        counts = {"removed": left, "added": right}
        note = "  ".join(f"{SIGNS[kind]}{count:,}" for kind, count in counts.items() if count)
        label = _get_label(value, labels)
        tooltip = f"{label}: {left:,} on the left, {right:,} on the right, net {right - left:+,}"
        bars.append(
            Bar(
                label,
                note,
                {"removed": removed_fraction, "added": added_fraction},
                0.5 - removed_fraction,
                tooltip,
            )
        )
    caption = (
        "How often each value stands in the differing rows on the left "
        f"({SIGNS['removed']}) and on the right (+), largest net change first."
    )
    if frequencies.distinct_count > MAX_LABELS:
        caption += f" {MAX_LABELS} of the {frequencies.distinct_count:,} values seen are named."
    return build_bar_figure("Change in frequency", caption, bars)
