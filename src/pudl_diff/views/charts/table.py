"""The figures for one table."""

from dataclasses import replace

from pudl_diff.dataset_report.profile import Partition, RowChange, TableProfile
from pudl_diff.dataset_report.table import RowChanges, TableDiffReport
from pudl_diff.insights.findings.columns import format_total
from pudl_diff.utilities.formatting import format_count, format_percentage
from pudl_diff.utilities.labels import MAX_LABEL_LENGTH, format_label
from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.charts.figure import Figure, format_change_kind
from pudl_diff.views.charts.layout import (
    Bar,
    HistogramFacet,
    build_bar_figure,
    build_faceted_histogram,
    compute_bar_fraction,
)
from pudl_diff.views.charts.minimap import build_minimap_figure
from pudl_diff.views.charts.overview import build_change_bars

MAX_PARTITIONS = 40

_MAX_PARTITION_BARS = 12
_MAX_TOOLTIP_TOTALS = 5
_MAX_TICK_LENGTH = 18
_OTHER_PARTITIONS_LABEL = "all others"
_ROW_CHANGES = ("added", "changed", "removed")


def build_table_figures(table: TableDiffReport, profile: TableProfile | None) -> list[Figure]:
    """Build the figures that have data: none if the rows weren't compared.

    Without `profile`, only the counts of rows and of changes by column are available.
    """
    if not (rows := table.rows):
        return []
    figures = [_build_row_bars(table, rows), _build_column_bars(table, rows)]
    if profile:
        figures += [
            _build_unmatched_value_bars(profile, rows),
            _build_partition_histogram(profile),
            _build_partition_bars(profile),
            build_minimap_figure(table, profile),
        ]
    return [figure for figure in figures if figure]


def _build_row_bars(table: TableDiffReport, rows: RowChanges) -> Figure:
    total = sum(rows)
    counts = rows._asdict()
    total_bar = Bar(
        "All rows",
        f"{rows.unchanged:,} unchanged ({format_percentage(rows.unchanged, total)})",
        {kind: compute_bar_fraction(counts[kind], total) for kind in ("unchanged", *_ROW_CHANGES)},
    )
    kinds = _ROW_CHANGES if table.key_columns else ("added", "removed")
    bars = [total_bar, *build_change_bars({kind: counts[kind] for kind in kinds}, total)]
    caption = "Grey is unchanged. The lower bars are scaled to the largest of them."
    if not table.key_columns:
        caption += " Without a key, an edited row counts as one removed and one added."
    return build_bar_figure("Rows", caption, bars)


def _build_column_bars(table: TableDiffReport, rows: RowChanges) -> Figure | None:
    if not (changes := table.column_changes):
        return None
    matched_row_count = rows.changed + rows.unchanged
    max_count = max(changes.values())
    bars = [
        Bar(
            format_label(name),
            f"{count:,} changed ({format_percentage(count, sum(rows))})",
            {"changed": compute_bar_fraction(count, max_count)},
            tooltip=f"{format_label(name)}: {count:,} changed, "
            f"{matched_row_count - count:,} unchanged",
        )
        for name, count in changes.items()
    ]
    caption = f"{format_count(len(bars), 'column')} changed, "
    caption += f"in the {format_count(matched_row_count, 'row')} "
    caption += f"whose key is on both sides. Percentages are of all {sum(rows):,} rows of either "
    caption += "side. Bars are scaled to the longest."
    figure = build_bar_figure("Changes by column", caption, bars)
    return replace(figure, is_column_selector=True)


def _build_unmatched_value_bars(profile: TableProfile, rows: RowChanges) -> Figure | None:
    counts = {c.name: c.unmatched for c in profile.contrasts if c.unmatched}
    if not counts:
        return None
    max_count = max(counts.values())
    bars = [
        Bar(
            format_label(name),
            f"{count:,} unmatched",
            {"changed": compute_bar_fraction(count, max_count)},
        )
        for name, count in sorted(counts.items(), key=lambda item: -item[1])
    ]
    totals: dict[RowChange, int] = {"added": rows.added, "removed": rows.removed}
    smaller_side, larger_side = (
        format_count(count, f"{'sampled ' * (count < totals[kind])}{kind} row")
        for count, kind in sorted((profile.sampled.get(kind, 0), kind) for kind in totals)
    )
    caption = f"How many values of the {smaller_side} are left over after each is matched with "
    caption += f"an equal value of the {larger_side}, one to one."
    return replace(
        build_bar_figure("Columns that set the rows apart", caption, bars), is_column_selector=True
    )


def _build_partition_histogram(profile: TableProfile) -> Figure | None:
    if profile.partition_by is None or not profile.partitions:
        return None
    by_size = sorted(profile.partitions, key=lambda p: -(p.added + p.changed + p.removed))
    top_values = {partition.value for partition in by_size[:MAX_PARTITIONS]}
    top_partitions = [
        partition for partition in profile.partitions if partition.value in top_values
    ]
    if profile.partition_is_year:
        top_partitions = _fill_missing_years(top_partitions)
    other_partitions = [*by_size[MAX_PARTITIONS:], *filter(None, [profile.other_partitions])]
    bins = [[partition] for partition in top_partitions] + (
        [other_partitions] if other_partitions else []
    )
    names, tick_labels = (
        _format_partitions(top_partitions, max_length)
        + [_OTHER_PARTITIONS_LABEL] * bool(other_partitions)
        for max_length in (MAX_LABEL_LENGTH, _MAX_TICK_LENGTH)
    )
    facets = []
    for kind in _ROW_CHANGES:
        counts = {
            index: sum(getattr(p, kind) for p in partitions)
            for index, partitions in enumerate(bins)
        }
        if total := sum(counts.values()):
            label = f"{format_change_kind(kind)}: {format_count(total, 'row')}"
            label += f" (tallest bar {max(counts.values()):,})"
            facets.append(HistogramFacet(label, kind, counts))
    column = format_label(profile.partition_by)
    title = f"Changes by year of {column}" if profile.partition_is_year else f"Changes by {column}"
    # Step backwards, so that the last partition always has a label.
    stride = len(names) // 14 + 1 if profile.partition_is_year else 1
    ticks = {index + 0.45: tick_labels[index] for index in range(len(names) - 1, -1, -stride)}
    return build_faceted_histogram(
        title, "Each kind of change has its own scale.", facets, names, ticks
    )


def _build_partition_bars(profile: TableProfile) -> Figure | None:
    sizes = {
        p.value: (p.left_row_count or 0) + p.added
        for p in profile.partitions
        if p.left_row_count is not None
    }
    partitions = [p for p in profile.partitions if p.value in sizes]
    if not partitions:
        return None
    by_size = sorted(partitions, key=lambda p: -(p.added + p.changed + p.removed))
    partitions = [p for p in partitions if p in by_size[:_MAX_PARTITION_BARS]]
    bars = []
    for p, label in zip(partitions, _format_partitions(partitions, MAX_LABEL_LENGTH), strict=True):
        counts = {kind: getattr(p, kind) for kind in _ROW_CHANGES}
        counts = {"unchanged": max(sizes[p.value] - sum(counts.values()), 0)} | counts
        note = f"{p.left_row_count:,} → {p.right_row_count:,} rows"
        totals = [f"{format_label(n)}: {format_total(total)}" for n, total in p.totals.items()]
        fractions = {k: compute_bar_fraction(n, sum(counts.values())) for k, n in counts.items()}
        tooltip = "; ".join([f"{label}: {note}", *totals[:_MAX_TOOLTIP_TOTALS]])
        bars.append(Bar(label, note, fractions, tooltip=tooltip))
    caption = "Each bar is all rows of a partition, and its tooltip has the measures' totals."
    if len(bars) < len(profile.partitions):
        caption += f" These are the {len(bars)} partitions with the most differing rows."
    return build_bar_figure("Partitions before and after", caption, bars)


def _format_partitions(partitions: list[Partition], max_length: int) -> list[str]:
    values = (partition.value for partition in partitions)
    labels = build_distinct_labels(values, max_length, [_OTHER_PARTITIONS_LABEL])
    return [labels[p.value] + (" (new)" if p.is_new else "") for p in partitions]


def _fill_missing_years(partitions: list[Partition]) -> list[Partition]:
    """Sort by year, and insert empty years unless the range exceeds `MAX_PARTITIONS`."""
    years = {int(p.value): p for p in partitions if p.value and p.value.isdecimal()}
    year_range = range(min(years, default=0), max(years, default=-1) + 1)
    axis_years = year_range if len(year_range) <= MAX_PARTITIONS else sorted(years)
    undated = [partition for partition in partitions if partition not in years.values()]
    return [years.get(year) or Partition(value=str(year)) for year in axis_years] + undated
