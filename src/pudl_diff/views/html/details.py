"""Each table's findings and figures for the HTML report, packed into scripts."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.findings import Finding
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.concurrency import iter_concurrently
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.charts.column import column_view, list_column_choices, list_column_groupings
from pudl_diff.views.charts.figure import Figure
from pudl_diff.views.charts.table import build_table_figures
from pudl_diff.views.detail import TableDetail, count_differing_rows
from pudl_diff.views.html.fragments import render_table
from pudl_diff.views.html.row_data import get_row_script_path
from pudl_diff.views.html.scripts import DataScript, encode_json

_MAX_SCRIPT_BYTES = 1_000_000
# Each worker holds a table's sample, and mostly the GIL, so more only hide a bucket's latency.
_LOCAL_WORKER_COUNT = 2
# With more cells, the rows of the default table load only once they are scrolled to.
_MAX_PRELOADED_CELLS = 500_000


def serialize_figure(figure: Figure) -> dict[str, Any]:
    """Convert `figure` to the JSON object that figures.js renders."""
    return {
        "chart": figure.chart,
        "title": figure.title,
        "caption": figure.caption,
        "minWidth": figure.min_width,
        "maxWidth": figure.max_width,
        "isColumnSelector": figure.is_column_selector,
        "specOverrides": figure.to_spec_overrides(),
    }


def get_worker_count(saved: SavedReport) -> int:
    """Return how many tables of `saved` to read concurrently."""
    is_local = saved.root.find_local_path() is not None
    return _LOCAL_WORKER_COUNT if is_local else saved.root.store.limits.report_files


def build_detail_scripts(
    saved: SavedReport, names: list[str], findings: Mapping[str, list[Finding]]
) -> Iterator[tuple[DataScript, list[str]]]:
    """Pack the tables `names` with their `findings`, in order, into scripts of about 1 MB.

    Yields:
        A script, and the names of its tables.
    """
    buffer: dict[str, bytes] = {}
    serialize_table = partial(_serialize_table_detail, saved, findings)
    tables = iter_concurrently(serialize_table, names, get_worker_count(saved))
    for name, table in zip(names, tables, strict=True):
        if buffer and sum(map(len, buffer.values())) + len(table) > _MAX_SCRIPT_BYTES:
            yield _build_script(buffer)
            buffer = {}
        buffer[name] = table
    if buffer:
        yield _build_script(buffer)


def _build_script(tables: dict[str, bytes]) -> tuple[DataScript, list[str]]:
    return DataScript.from_json("page", b"[%s]" % b",".join(tables.values())), list(tables)


def _serialize_table_detail(
    saved: SavedReport, findings: Mapping[str, list[Finding]], name: str
) -> bytes:
    detail = TableDetail.read(saved, name)
    table, differing_row_count = detail.table, count_differing_rows(detail.table)
    column_count = table.schema_diff.right_column_count if table.schema_diff else 0
    columns = []
    if sample := detail.sample:
        for column, change in list_column_choices(sample).items():
            note, figures = column_view(sample, column)
            columns.append(
                {
                    "name": column,
                    "label": format_label(column),
                    "change": change,
                    "note": note,
                    "figures": [serialize_figure(figure) for figure in figures],
                    "groupings": [
                        {"label": f"Grouped {label}", "figures": [*map(serialize_figure, grouped)]}
                        for label, grouped in list_column_groupings(sample, column).items()
                    ],
                }
            )
    data = {
        "name": name,
        "html": str(render_table(saved.report, detail, findings=findings.get(name))),
        "unavailableReason": detail.unavailable_reason,
        "figures": [serialize_figure(f) for f in build_table_figures(detail.table, detail.profile)],
        "columns": columns,
        "columnNames": [*table.key_columns, *table.column_changes],
        "columnNotices": list(_describe_uncompared_columns(table)),
        "rowsPath": get_row_script_path(saved, name) if differing_row_count else None,
        "hasManyCells": differing_row_count * column_count > _MAX_PRELOADED_CELLS,
    }
    return encode_json(data)


def _describe_uncompared_columns(table: TableDiffReport) -> Iterator[tuple[str, str]]:
    """Yield the name and a notice for each ignored, removed or renamed column."""
    reasons = dict.fromkeys(table.ignored_columns, "was ignored")
    if schema := table.schema_diff:
        reasons |= dict.fromkeys(schema.columns_only_in_left, "was removed")
        for rename in schema.renamed_columns:
            suffix = " (inferred)" if rename.is_inferred else ""
            reasons[rename.left] = f"was renamed to {format_label(rename.right)}{suffix}"
    for name, reason in reasons.items():
        yield name, f"The column {format_label(name)} {reason}."
