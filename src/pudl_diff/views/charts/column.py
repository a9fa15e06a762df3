"""The figures for one column."""

from collections.abc import Iterator

import polars as pl

from pudl_diff.utilities.labels import format_label
from pudl_diff.views.charts.aggregates.numbers import is_continuous
from pudl_diff.views.charts.aggregates.sample import SampledValues, TableSample
from pudl_diff.views.charts.categories import build_category_figures
from pudl_diff.views.charts.figure import Figure
from pudl_diff.views.charts.grouping import Grouping, build_grouped_figures, find_grouping_columns
from pudl_diff.views.charts.numbers import build_number_figures


def list_column_choices(sample: TableSample) -> dict[str, str]:
    """Map every column's name to a short note on its changes, most changed column first."""
    profile = sample.profile
    notes = {column.name: f"{column.changed:,} changed" for column in profile.columns}
    notes |= {
        name: f"{count:,} unmatched" for name, count in sample.unmatched_counts_by_column.items()
    }
    # Time columns come first: they usually explain added and removed rows best.
    remaining_names = sorted(
        profile.column_kinds, key=lambda name: profile.column_kinds[name] != "time"
    )
    notes |= {n: "key" if n in profile.key else "" for n in remaining_names if n not in notes}
    schema_notes = _describe_schema_changes(sample)
    return {
        name: ", ".join(filter(None, [schema_notes.get(name), note]))
        for name, note in notes.items()
    }


def _describe_schema_changes(sample: TableSample) -> dict[str, str]:
    if not (schema := sample.schema):
        return {}
    notes = dict.fromkeys(schema.columns_only_in_left, "removed column")
    notes |= dict.fromkeys(schema.columns_only_in_right, "added column")
    for rename in schema.renamed_columns:
        suffix = " (inferred)" if rename.is_inferred else ""
        notes[rename.left] = f"renamed to {format_label(rename.right)}{suffix}"
        notes[rename.right] = f"renamed from {format_label(rename.left)}{suffix}"
    return notes


def list_column_groupings(sample: TableSample, name: str) -> dict[str, list[Figure]]:
    """Build the figures of column `name` by each column that appears to classify its values."""
    return {
        f"by {format_label(column)}": column_view(sample, name, group_by=column)[1]
        for column in find_grouping_columns(sample, name)
    }


def column_view(
    sample: TableSample,
    name: str,
    unchanged: pl.DataFrame | None = None,
    *,
    group_by: Grouping | None = None,
) -> tuple[str, list[Figure]]:
    """Build the figures for one column.

    Args:
        sample: The table's sampled rows.
        name: The column.
        unchanged: A sample of the unchanged rows, to render in grey with the rows that changed
            only in other columns.
        group_by: Another column, or a mapping from each value to its group. The values are then
            treated as categories, and arranged by group.

    Returns:
        A sentence on which rows the figures use, and the figures. There are none if no
        differing row has a changed, added or removed value in the column.

    Raises:
        SettingsError: `group_by` names no column of the table.
    """
    groups = sample.get_column_values(name, unchanged)
    if all(group.kind == "unchanged" for group in groups):
        if schema_note := _describe_schema_changes(sample).get(name):
            return f"No value of this column is in a chart: {schema_note}.", []
        return "No differing row has a changed, added or removed value in this column.", []
    note = f"Drawn from {', '.join(_describe_sample_sizes(groups))}."
    if any(group.sampled_row_count < group.total_row_count for group in groups):
        note += " Counts are estimates, scaled up from the sample."
    if group_by is not None:
        return note, build_grouped_figures(sample, name, unchanged, group_by)
    build_figures = build_number_figures if is_continuous(groups) else build_category_figures
    return note, build_figures(groups)


def _describe_sample_sizes(groups: list[SampledValues]) -> Iterator[str]:
    for group in reversed(groups):
        noun = ("value" if group.kind == "changed" else "row") + "s" * (group.total_row_count != 1)
        total = f"{group.total_row_count:,} {group.kind} {noun}"
        if group.is_changed_elsewhere:
            total = f"{group.total_row_count:,} {noun} that changed only in other columns"
        if group.sampled_row_count < group.total_row_count:
            yield f"a sample of {group.sampled_row_count:,} of the {total}"
        else:
            yield f"{'the' if group.total_row_count == 1 else 'all'} {total}"
