"""The Altair charts of a history. Names are passed only as data, never in an expression."""

import altair as alt

from pudl_diff.insights.history.series import TableRecord
from pudl_diff.insights.history.summary import BuildSummary, HistoryView
from pudl_diff.views.charts.figure import COLORS

MAX_HEATMAP_TABLES = 40
MAX_HEATMAP_BUILDS = 90


def build_history_heatmap(view: HistoryView) -> alt.Chart:
    """Chart the differing rows of the most often changed tables in the latest builds."""
    tables = [table.table for table in view.ranked_tables[:MAX_HEATMAP_TABLES]]
    cells = [
        _describe_cell(index, build, record) | {"table": table, "rank": rank}
        for rank, table in enumerate(tables)
        for index, (build, record) in enumerate(
            zip(view.builds, view.get_timeline(table), strict=True)
        )
        if record and index >= len(view.builds) - MAX_HEATMAP_BUILDS
    ]
    build_count = min(len(view.builds), MAX_HEATMAP_BUILDS)
    title = (
        f"Differing rows: {len(tables):,} of the {len(view.ranked_tables):,} tables that changed, "
        f"in the last {build_count:,} builds"
    )
    color = alt.Color("differing:Q", title="rows").scale(type="symlog", scheme="oranges")
    chart: alt.Chart = (
        alt.Chart(alt.InlineData(values=cells), title=title, width="container", height=alt.Step(16))
        .mark_rect(stroke="#8884", strokeWidth=0.5)
        .encode(
            x=_encode_builds(),
            y=alt.Y("table:N", title=None).sort(field="rank", op="min").axis(labelLimit=0),
            color=alt.when("datum.status == 'changed'").then(color).otherwise(alt.value("#8882")),
            href="url:N",
            tooltip=["table:N", *_build_tooltips()],
        )
    )
    return chart


def build_table_timeline(view: HistoryView, table: str) -> alt.VConcatChart:
    """Chart the row count and the differing rows of `table`. Each mark links to its commit."""
    cells = [
        _describe_cell(index, build, record)
        for index, (build, record) in enumerate(view.list_table_builds(table))
    ]
    base = alt.Chart(width=640, height=120).encode(
        x=_encode_builds(), href="url:N", tooltip=_build_tooltips()
    )
    row_counts = base.mark_line(point=True).encode(y=alt.Y("rows:Q").scale(zero=False))
    kinds = ["added", "changed", "removed"]
    changes = (
        base.transform_fold([*kinds], as_=["kind", "count"])
        .mark_bar()
        .encode(
            y=alt.Y("count:Q", title="differing rows"),
            color=alt.Color("kind:N", title=None).scale(
                domain=kinds, range=[COLORS[kind] for kind in kinds]
            ),
        )
    )
    return alt.vconcat(row_counts, changes, data=alt.InlineData(values=cells))


def _describe_cell(index: int, build: BuildSummary, record: TableRecord) -> dict[str, object]:
    return {
        "index": index,
        "build": build.label,
        "status": record.status,
        "rows": record.row_count,
        "added": record.added,
        "changed": record.changed,
        "removed": record.removed,
        "differing": record.differing_row_count,
    } | ({"url": build.commit.url} if build.commit else {})


def _encode_builds() -> alt.X:
    axis = alt.Axis(labelOverlap="greedy", labelAngle=0, labelSeparation=8, ticks=False)
    return alt.X("build:N", title=None, axis=axis).sort(field="index", op="min")


def _build_tooltips() -> list[alt.Tooltip]:
    counts = ("rows", "added", "changed", "removed")
    return [
        alt.Tooltip("build:N"),
        alt.Tooltip("status:N"),
        *(alt.Tooltip(f"{name}:Q", format=",") for name in counts),
    ]
