"""The HTML report's page. It embeds findings, charts and rows, so it contains cell values."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import get_args

from markupsafe import Markup

from pudl_diff.errors import PudlDiffError
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.summary import TableSummary
from pudl_diff.report_directory.layout import REPORT_HTML
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import FileContents
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.html.history import serialize_history
from pudl_diff.views.html.lineage import ROW_HEIGHT, compute_lineage_layout
from pudl_diff.views.html.scripts import DataScript, encode_json
from pudl_diff.views.html.vega_bundle import get_vega_bundle, start_vega_bundling

_UNMATCHED_PHRASES = {
    "dropped": "was dropped",
    "expected drop": "was dropped as expected",
    "new": "is new",
    "unbuilt": "wasn't built",
}

# Reserved for Vega, and for the element or the function call around each table's rows.
_RESERVED_BYTES = 3_000_000


def render_html_files(saved: SavedReport) -> FileContents:
    """Render `pudl_diff_report.html` and the scripts of the rows that it doesn't embed.

    Returns:
        The content of each file, by its path relative to the report directory.
    """
    start_vega_bundling()
    # Altair and Polars take a second to import, so import them only to render.
    from pudl_diff.views.charts.anomalies import list_anomaly_figures
    from pudl_diff.views.charts.figure import ChartName
    from pudl_diff.views.charts.overview import build_overview_figures
    from pudl_diff.views.charts.specs import build_vega_template
    from pudl_diff.views.html import fragments, highlights, row_scripts
    from pudl_diff.views.html.details import build_detail_scripts, serialize_figure
    from pudl_diff.views.html.search_index import build_search_index
    from pudl_diff.views.html.shared_changes import render_shared_changes

    report, explanation = saved.report, saved.get_view(Explanation)
    entries = explanation.summary.tables
    shared_changes, findings = "", {}
    with suppress(PudlDiffError):  # the table with the corrupt profile shows the error
        findings = explanation.findings
        shared_changes = str(render_shared_changes(explanation))
    names = [entry.name for entry in entries if entry.report]
    table_scripts = list(build_detail_scripts(saved, names, findings))
    data_scripts = {
        prefix: DataScript.from_json(prefix, encode_json(data))
        for prefix, data in {
            "anomalies": [
                {
                    "html": str(fragments.render_template("anomaly.html", anomaly=anomaly)),
                    "figure": figure and serialize_figure(figure),
                }
                for anomaly, figure in list_anomaly_figures(explanation.anomalies)
            ],
            "groups": shared_changes,
            "history": serialize_history(saved),
            "search": build_search_index(saved),
        }.items()
        if data
    }
    render_page = partial(
        fragments.render_template,
        "page.html",
        report=report,
        entries=entries,
        verdict=fragments.render_verdict(
            report,
            fragments.render_template(
                "highlights.html",
                anomalies=highlights.list_anomalies(explanation),
                breaking_changes=list(highlights.iter_breaking_changes(entries, findings)),
            ),
        ),
        provenance=fragments.render_provenance(report),
        lineage=(explanation.graph.parents or explanation.graph.missing_tables)
        and fragments.render_template(
            "lineage.html",
            layout=compute_lineage_layout(explanation.graph.parents),
            entries={entry.name: entry for entry in entries},
            missing_tables=explanation.graph.missing_tables,
            row_height=ROW_HEIGHT,
        ),
        notices=explanation.warnings,
        styles=fragments.build_stylesheet("page.css", "explanation.css", "history.css", "rows.css"),
        data={
            "templates": {
                name: build_vega_template(name) for name in get_args(ChartName.__value__)
            },
            "overview": [serialize_figure(figure) for figure in build_overview_figures(report)],
            "scripts": [[name, script.path] for script, names in table_scripts for name in names],
            "defaultTable": next(
                (entry.name for entry in entries if entry.status in ("changed", "expected")), None
            ),
            "tableNotices": list(_describe_uncompared_tables(entries)),
            **{f"{prefix}Path": script.path for prefix, script in data_scripts.items()},
        },
        script=fragments.read_assets(
            *("dom.js", "scripts.js", "figures.js", "link_list.js", "table_list.js"),
            *("lineage.js", "history.js", *fragments.ROW_SCRIPTS, "entity_search.js", "page.js"),
        ),
    )
    scripts = [*(script for script, _ in table_scripts), *data_scripts.values()]
    base_page = render_page(vega="", embedded_scripts=scripts, row_notes=[])
    used_bytes = len(base_page.encode(errors="backslashreplace")) + _RESERVED_BYTES
    rows = row_scripts.build_row_scripts(saved, names, row_scripts.MAX_HTML_BYTES - used_bytes)
    page = render_page(
        vega=Markup(get_vega_bundle().decode()),
        embedded_scripts=[*scripts, *rows.embedded],
        row_notes=list(row_scripts.describe_size_limits(rows)),
    )
    files = {script.path: script.to_file_content() for script in rows.external}
    return {**files, REPORT_HTML: page.encode(errors="backslashreplace")}


def _describe_uncompared_tables(entries: list[TableSummary]) -> Iterator[tuple[str, str]]:
    """Yield the name and a notice for each table that has no entry of its own to open."""
    for entry in entries:
        label = format_label(entry.name)
        if entry.report is None:
            note = escape_control_characters(entry.note).removesuffix(".")
            phrase = _UNMATCHED_PHRASES[entry.status]
            yield entry.name, f"{label} {phrase}, so it wasn't compared. {note}."
        elif (right_name := entry.report.right_table_name) != entry.name:
            yield right_name, f"{format_label(right_name)} is listed under its old name, {label}."
