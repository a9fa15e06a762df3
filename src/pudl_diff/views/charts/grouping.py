"""The figures of a column whose categories are grouped by another column or by a mapping."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from pudl_diff.dataset_report.profile import LEFT_PREFIX
from pudl_diff.errors import SettingsError, format_suggestion
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.charts.aggregates.categories import MAX_LABELS, Label, count_transitions
from pudl_diff.views.charts.aggregates.sample import SampledValues, TableSample
from pudl_diff.views.charts.categories import (
    build_frequency_bars,
    build_transition_heatmap,
    format_categories,
)
from pudl_diff.views.charts.figure import Figure

type Grouping = str | Mapping[Any, str]
"""The name of another column, or a mapping from each value to the name of its group."""

MAX_GROUPED_LABELS = 24

_UNMAPPED_GROUP = "(ungrouped)"
_MAX_GROUPING_COLUMNS = 2
_MAX_INSPECTED_ROWS = 1000
_MIN_CATEGORY_COUNT = 4
_MIN_ROWS_PER_CATEGORY = 3


def find_grouping_columns(sample: TableSample, name: str) -> list[str]:
    """Return up to two text columns whose few values each contain several categories of `name`."""
    kinds = sample.profile.column_kinds
    if kinds[name] != "text" or all(column.name != name for column in sample.profile.columns):
        return []
    rows = sample.by_kind["changed"].head(_MAX_INSPECTED_ROWS)
    values = rows.get_column(LEFT_PREFIX + name)
    category_count = values.n_unique()
    if not _MIN_CATEGORY_COUNT <= category_count <= len(rows) / _MIN_ROWS_PER_CATEGORY:
        return []
    group_counts = {}
    for candidate, kind in kinds.items():
        groups = rows.get_column(LEFT_PREFIX + candidate, default=None)
        if kind != "text" or groups is None:
            continue
        group_count = groups.n_unique()
        if (
            1 < group_count <= min(MAX_LABELS, category_count - 1)
            and pl.DataFrame({"value": values, "group": groups}).n_unique() == category_count
        ):
            group_counts[candidate] = group_count
    return sorted(group_counts, key=lambda column: -group_counts[column])[:_MAX_GROUPING_COLUMNS]


def build_grouped_figures(
    sample: TableSample, name: str, unchanged: pl.DataFrame | None, group_by: Grouping
) -> list[Figure]:
    """Build the figures of the categories arranged by group, then those of the groups' totals.

    Raises:
        SettingsError: `group_by` names no column of the table.
    """
    values = sample.get_column_values(name, unchanged)
    if isinstance(group_by, str):
        if group_by not in (columns := list(sample.profile.column_kinds)):
            raise SettingsError(
                f"group_by={group_by!r} is not a column of this table."
                f"{format_suggestion(group_by, columns)}"
            )
        groups = sample.get_column_values(name, unchanged, value_column=group_by)
        suffix = f", by {format_label(group_by)}"
    else:
        mapping = {cast_to_text(pl.Series([key]))[0]: str(group) for key, group in group_by.items()}
        groups = [_map_to_groups(kind_values, mapping) for kind_values in values]
        suffix = ", by group"
    categories = _GroupedCategories(groups, values)
    frequency_bars = replace(build_frequency_bars(groups), title=f"Change in frequency{suffix}")
    if all(kind_values.kind != "changed" for kind_values in values):
        return [build_frequency_bars(categories.codes, categories.format_labels), frequency_bars]
    heatmap = build_transition_heatmap(
        count_transitions(categories.codes, MAX_GROUPED_LABELS),
        categories.format_labels,
        categories.compute_section_indices(),
    )
    totals = build_transition_heatmap(count_transitions(groups))
    totals_caption = f"{totals.caption} A change within a group has the same group on both axes."
    return [
        replace(heatmap, title=heatmap.title + suffix),
        replace(totals, title=f"Totals{suffix}", caption=totals_caption),
        frequency_bars,
    ]


def _map_to_groups(values: SampledValues, mapping: Mapping[str | None, str]) -> SampledValues:
    left, right = (
        None
        if side is None
        else pl.Series([mapping.get(text, _UNMAPPED_GROUP) for text in cast_to_text(side)])
        for side in (values.left, values.right)
    )
    return replace(values, left=left, right=right)


class _GroupedCategories:
    """Each distinct pair of a group and a value as one category, named by a code."""

    def __init__(self, groups: list[SampledValues], values: list[SampledValues]) -> None:
        self._codes: dict[tuple[str | None, str | None], str] = {}
        self.codes = [
            replace(
                kind_values,
                left=self._encode_side(kind_groups.left, kind_values.left),
                right=self._encode_side(kind_groups.right, kind_values.right),
            )
            for kind_groups, kind_values in zip(groups, values, strict=True)
        ]
        self._pairs: dict[str | None, tuple[str | None, str | None]] = {
            code: pair for pair, code in self._codes.items()
        }

    def format_labels(self, codes: list[str | None], max_length: int) -> dict[str | None, str]:
        """Label each of `codes` as `group: value`."""
        pairs = {code: self._pairs[code] for code in codes}
        groups = format_categories([group for group, _ in pairs.values()], max_length // 2)
        values = format_categories([value for _, value in pairs.values()], max_length)
        return {code: f"{groups[group]}: {values[value]}" for code, (group, value) in pairs.items()}

    def compute_section_indices(self) -> dict[Label, int]:
        """Map each code to the alphabetical rank of its group."""
        groups = sorted({group for group, _ in self._codes}, key=lambda g: (g is None, g))
        ranks = {group: rank for rank, group in enumerate(groups)}
        return {code: ranks[group] for (group, _), code in self._codes.items()}

    def _encode_side(self, groups: pl.Series | None, values: pl.Series | None) -> pl.Series | None:
        if groups is None or values is None:
            return None
        pairs = zip(cast_to_text(groups), cast_to_text(values), strict=True)
        return pl.Series([self._codes.setdefault(pair, str(len(self._codes))) for pair in pairs])
