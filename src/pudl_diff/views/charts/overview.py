"""The figures for the totals of a report."""

from collections import Counter
from collections.abc import Mapping

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.insights.summary import ReportSummary
from pudl_diff.utilities.formatting import format_count, format_percentage
from pudl_diff.views.charts.figure import Figure, format_change_kind
from pudl_diff.views.charts.layout import Bar, build_bar_figure, compute_bar_fraction


def build_overview_figures(report: PudlDiffReport) -> list[Figure]:
    """Build a bar chart each for tables, rows and columns, or none if there is no table."""
    if not (report.tables or report.tables_only_in_left or report.tables_only_in_right):
        return []
    summary = report.summary
    tables = report.tables.values()
    statuses = Counter[str](table.status for table in ReportSummary(report).tables)
    schemas = [(table, table.schema_diff) for table in tables if table.schema_diff]
    shared_column_count = sum(s.left_column_count - len(s.columns_only_in_left) for _, s in schemas)
    changed_column_count = sum(len({*s.dtype_changes, *t.column_changes}) for t, s in schemas)
    unchanged_row_count = sum(table.rows.unchanged for table in tables if table.rows)
    rows_caption = f"{unchanged_row_count:,} unchanged"
    if summary.no_row_diff_table_count:
        rows_caption += f"; {format_count(summary.no_row_diff_table_count, 'table')} not compared"
    return [
        _build_totals_figure(
            "table",
            f"{statuses['identical']:,} of the {summary.table_count:,} on both sides identical",
            added=statuses["new"],
            changed=statuses["changed"] + statuses["expected"],
            removed=statuses["dropped"] + statuses["expected drop"],
        ),
        _build_totals_figure(
            "row",
            rows_caption,
            added=summary.rows_added,
            changed=summary.rows_changed,
            removed=summary.rows_removed,
        ),
        _build_totals_figure(
            "column",
            f"{shared_column_count:,} on both sides; {summary.columns_changed:,} retyped",
            added=summary.columns_added,
            changed=changed_column_count,
            removed=summary.columns_removed,
        ),
    ]


def _build_totals_figure(noun: str, caption: str, **counts: int) -> Figure:
    total = sum(counts.values())
    title = f"{format_count(total, noun)} {'differs' if total == 1 else 'differ'}"
    return build_bar_figure(title, caption, build_change_bars(counts))


def build_change_bars(counts: Mapping[str, int], total: int | None = None) -> list[Bar]:
    """Build a bar for each kind in `counts`, scaled to the largest count.

    If `total` is set, each bar's note includes its percentage of it.
    """
    max_count = max(counts.values())
    return [
        Bar(
            format_change_kind(kind),
            f"{count:,} ({format_percentage(count, total)})" if total and count else f"{count:,}",
            {kind: compute_bar_fraction(count, max_count)},
        )
        for kind, count in counts.items()
    ]
