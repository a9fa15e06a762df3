"""The notebook's outputs as marimo objects, so that its cells contain only layout."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import batched

import altair as alt
import marimo as mo
import polars as pl
from markupsafe import Markup

from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.history.summary import HistoryView
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.unchanged_rows import read_unchanged_rows
from pudl_diff.utilities.labels import MAX_LABEL_LENGTH, format_label
from pudl_diff.views.charts.aggregates.sample import TableSample
from pudl_diff.views.charts.anomalies import list_anomaly_figures
from pudl_diff.views.charts.column import column_view, list_column_choices
from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.charts.figure import SIGNS, Figure
from pudl_diff.views.charts.history import build_history_heatmap, build_table_timeline
from pudl_diff.views.charts.overview import build_overview_figures
from pudl_diff.views.charts.specs import altair_chart, apply_theme
from pudl_diff.views.charts.table import build_table_figures
from pudl_diff.views.detail import TableDetail, count_differing_rows
from pudl_diff.views.html import fragments
from pudl_diff.views.html.shared_changes import render_shared_changes
from pudl_diff.views.notebook.form import parse_group_mapping

_MAX_GRID_CELLS = 200_000
_VARIABLE_CONTENTS = {
    "left": "Removed rows, and the old side of changed rows",
    "right": "Added rows, and the new side of changed rows",
    "joined": "Changed rows, with old and new values side by side",
    "pairs": "Removed and added rows that are inferred to be one row, side by side",
}

_MIN_BUILD_COUNT = 2


class GroupingMode(Enum):
    """The options of the grouping dropdown that are not columns."""

    NONE = "(no grouping)"
    MAPPING = "(a JSON mapping)"


def wrap_fragment(html: Markup) -> mo.Html:
    """Wrap escaped `html` in the element to which the HTML report's styles apply."""
    return mo.Html(f'<div class="pudl-diff">{html}</div>')


def render_section(title: str, *children: object) -> mo.Html:
    """Render the constant heading `title` above `children`."""
    return mo.vstack([mo.md(f"## {title}"), *children], gap=0.75)


def render_note(text: str) -> mo.Html:
    """Render `text` as an escaped paragraph. `mo.md` would interpret names and values as markup."""
    return wrap_fragment(Markup('<p class="muted">{}</p>').format(text))


def render_error(error: PudlDiffError) -> mo.Html:
    """Render the message of `error` as a callout."""
    message = Markup('<p style="overflow-wrap: anywhere">{}</p>').format(format_error(error))
    return mo.callout(mo.Html(str(message)), kind="danger")


def render_overview(explanation: Explanation) -> mo.Html:
    """Render the verdict, the anomalies, the totals and the provenance."""
    saved = explanation.saved
    stylesheet = fragments.build_stylesheet("explanation.css", "notebook.css")
    return render_section(
        "Overview",
        wrap_fragment(
            Markup("<style>{}</style>").format(stylesheet) + fragments.render_verdict(saved.report)
        ),
        *map(render_note, explanation.warnings),
        *_render_anomalies(explanation),
        _render_figures(build_overview_figures(saved.report), column_count=3),
        wrap_fragment(fragments.render_provenance(saved.report, _get_base_url(saved))),
        render_note(f"The report directory is {saved.root}"),
    )


def render_change_groups(explanation: Explanation) -> mo.Html | None:
    """Render the shared changes and the affected entities, or return None if there are none."""
    try:
        html = render_shared_changes(explanation)
    except PudlDiffError as error:
        return render_note(f"Changes are not grouped across tables. {format_error(error)}")
    return wrap_fragment(html) if html else None


def render_table_list(explanation: Explanation) -> mo.Html | None:
    """Render every table of either side as a ranked, searchable list, or None if there is none."""
    kinds = ("added", "changed", "removed")
    records = [
        {"table": format_label(entry.name), "status": entry.status}
        | {f"{SIGNS[k]} {k}": getattr(entry.rows, k) if entry.rows else None for k in kinds}
        | {"differing": entry.differing_percentage}
        | {"what": "; ".join(filter(None, [entry.note, entry.history_note]))}
        for entry in explanation.summary.tables
    ]
    if not records:
        return None
    table = mo.ui.table(
        pl.DataFrame(records, infer_schema_length=None),
        selection=None,
        show_column_summaries=False,
        show_data_types=False,
        wrapped_columns=["what"],
    )
    return render_section("Tables", table)


def build_table_dropdown(explanation: Explanation, selected_name: str) -> mo.ui.dropdown | None:
    """Build a dropdown of the compared tables, or return None if there are none.

    If `selected_name` is "", the table with the most severe change is selected.
    """
    entries = sorted(
        explanation.summary.compared_tables,
        key=lambda entry: entry.status not in ("changed", "expected"),
    )
    options = _label_options({entry.name: entry.status for entry in entries})
    return _build_dropdown("Table", options, selected_name) if options else None


def render_table_view(explanation: Explanation, detail: TableDetail) -> mo.Html:
    """Render a table's findings, schema changes and figures."""
    saved = explanation.saved
    try:
        findings = explanation.findings[detail.name]
    except PudlDiffError:  # `render_change_groups` reports the unreadable profile
        findings = None
    figures = build_table_figures(detail.table, detail.profile)
    children = [
        wrap_fragment(fragments.render_table(saved.report, detail, _get_base_url(saved), findings)),
        _render_figures([figure for figure in figures if figure.chart != "minimap"]),
        _render_figures([figure for figure in figures if figure.chart == "minimap"]),
    ]
    if detail.unavailable_reason:
        children.append(render_note(detail.unavailable_reason))
    return mo.vstack(children, gap=1)


def build_column_dropdown(sample: TableSample) -> mo.ui.dropdown:
    """Build a dropdown of the table's columns, with the most changed one selected."""
    return _build_dropdown("Column", _label_options(list_column_choices(sample)))


def build_grouping_dropdown(sample: TableSample) -> mo.ui.dropdown:
    """Build a dropdown whose value is a `GroupingMode` or the name of a column."""
    modes: dict[str, object] = {mode.value: mode for mode in GroupingMode}
    labels = build_distinct_labels(sample.profile.column_kinds, MAX_LABEL_LENGTH, modes)
    return _build_dropdown("Group by", modes | {label: name for name, label in labels.items()})


def load_unchanged_rows(saved: SavedReport, name: str) -> tuple[pl.DataFrame | None, mo.Html]:
    """Sample the unchanged rows of table `name` from an original dataset.

    Returns:
        The rows, or None if they are unavailable, and a note with their count or the error.
    """
    try:
        rows = read_unchanged_rows(saved, name)
    except PudlDiffError as error:
        return None, render_note(f"Continuing without unchanged rows. {format_error(error)}.")
    return rows, render_note(f"Read {len(rows):,} unchanged rows from the original table.")


def render_column_figures(
    sample: TableSample,
    name: str,
    unchanged: pl.DataFrame | None = None,
    grouping: GroupingMode | str = GroupingMode.NONE,
    mapping_text: str = "",
) -> mo.Html:
    """Render the figures of column `name`, or the reason why there are none.

    Args:
        sample: The selected table's sample.
        name: The selected column.
        unchanged: The rows from `load_unchanged_rows`, if the user requested them.
        grouping: The value of the grouping dropdown.
        mapping_text: A JSON object from value to group, for `GroupingMode.MAPPING`.
    """
    group_by: str | Mapping[str, str] | None = grouping if isinstance(grouping, str) else None
    if grouping is GroupingMode.MAPPING:
        try:
            group_by = parse_group_mapping(mapping_text)
        except PudlDiffError as error:
            return render_error(error)
    note, figures = column_view(sample, name, unchanged, group_by=group_by)
    if group_by is None:
        return mo.vstack([render_note(note), _render_figures(figures)])
    # The first figure has up to twice as many labels, and needs the full width.
    rows = [_render_figures(figures[:1]), _render_figures(figures[1:])]
    return mo.vstack([render_note(note), *rows], gap=1)


def render_rows_view(saved: SavedReport, detail: TableDetail) -> mo.Html | None:
    """Render the differing rows and the inferred pairs, or return None if no row differs."""
    if not count_differing_rows(detail.table):
        return None
    # Uses the HTML report's grids, because `mo.ui.table` fails on some column names.
    document = fragments.render_rows(saved, detail, _MAX_GRID_CELLS)
    return render_section("Rows", mo.iframe(str(document), height="48rem"))


def render_variables(
    saved: SavedReport, detail: TableDetail, frames: Mapping[str, pl.LazyFrame | None]
) -> mo.Html:
    """Render the contents and the row count of each of the notebook's `frames`, by name."""
    rows, max_rows = detail.table.rows, saved.report.options.max_output_rows
    assert rows
    totals = {
        "left": rows.removed + rows.changed,
        "right": rows.added + rows.changed,
        "joined": rows.changed,
    }
    is_capped = max_rows is not None and max_rows < max(totals.values())
    lines = ["| Variable | Rows | Contents |", "|:--|--:|:--|"]
    for name, frame in frames.items():
        if frame is None:
            row_count = "`None`"
        elif name in totals and not is_capped:
            row_count = f"{totals[name]:,}"
        else:
            row_count = f"{frame.select(pl.len()).collect().item():,}"
            row_count += f" of {totals[name]:,}" if name in totals else ""
        lines.append(f"| `{name}` | {row_count} | {_VARIABLE_CONTENTS[name]} |")
    coverage = (
        f"**Only some of this table's differing rows** are in these lazy Polars frames: "
        f"`max_output_rows` capped each row file at {max_rows:,}. Compare again without it for all."
        if is_capped
        else "`left` and `right` contain every differing row of this table, as lazy Polars frames."
    )
    footer = (
        "`unchanged` is the sample of unchanged rows once they are included, and `diff` is the "
        "whole comparison. To add cells that use them, run `make notebook-edit`."
    )
    return render_section("Your own work", mo.md("\n".join([coverage, "", *lines, "", footer])))


def _render_anomalies(explanation: Explanation) -> Iterator[mo.Html]:
    for anomaly, figure in list_anomaly_figures(explanation.anomalies):
        yield wrap_fragment(fragments.render_template("anomaly.html", anomaly=anomaly))
        if figure:
            yield _render_figures([figure])


def _get_base_url(saved: SavedReport) -> str | None:
    """Return None unless the root is HTTP: a served page can't link to `file://` or `s3://`."""
    url = saved.root.store.get_browser_url(saved.root.url)
    return url and f"{url}/"


def _label_options(notes: Mapping[str, str]) -> dict[str, object]:
    """Map a distinct label, made of a name and its note, to each name in `notes`."""
    options: dict[str, object] = {}
    for name, note in notes.items():
        text = f"{format_label(name)} ({note})" if note else format_label(name)
        options[f"{text} #{len(options) + 1}" if text in options else text] = name
    return options


def _build_dropdown(
    label: str, options: dict[str, object], selected_name: str = ""
) -> mo.ui.dropdown:
    matches = (text for text, name in options.items() if selected_name and name == selected_name)
    selected_option = next(matches, next(iter(options)))
    return mo.ui.dropdown(
        options, selected_option, searchable=True, allow_select_none=False, label=label
    )


def _render_figures(figures: Sequence[Figure], column_count: int = 2) -> mo.Html:
    cards = []
    for figure in figures:
        chart = mo.as_html(altair_chart(figure)).style(
            min_width=f"{figure.min_width}px",
            max_width=f"{figure.max_width}px" if figure.max_width else "none",
        )
        title = wrap_fragment(Markup("<strong>{}</strong>").format(figure.title))
        frame = chart.style(max_height="56rem", overflow="auto")
        card = mo.vstack([title, frame, render_note(figure.caption)], gap=0.25)
        cards.append(card.style(flex="1 1 16rem", min_width="0"))
    rows = batched(cards, column_count, strict=False)
    return mo.vstack([mo.hstack(row, wrap=True, gap=1.5) for row in rows], gap=1)


def render_history(history: HistoryView) -> mo.Html | None:
    """Render the tables by builds, or return None if there is neither a series nor a warning."""
    notes = [render_note(note) for note in history.notes]
    if len(history.builds) < _MIN_BUILD_COUNT:
        return render_section("History", *notes) if notes else None
    heatmap = (
        _render_chart(build_history_heatmap(history))
        if history.ranked_tables
        else render_note("No table changed in these builds.")
    )
    return render_section("History", render_note(history.headline), *notes, heatmap)


def render_table_history(history: HistoryView, name: str) -> mo.Html | None:
    """Render the timeline of table `name`, or return None if under two builds have it."""
    if len(history.list_table_builds(name)) < _MIN_BUILD_COUNT:
        return None
    return mo.vstack(
        [
            wrap_fragment(Markup("<strong>Row count and changes by build</strong>")),
            _render_chart(build_table_timeline(history, name)),
            render_note("A point or a bar links to its build's commit, if that is known."),
        ],
        gap=0.25,
    )


def _render_chart(chart: alt.Chart | alt.VConcatChart) -> mo.Html:
    return mo.as_html(apply_theme(chart)).style(min_width="44rem").style(overflow="auto")
