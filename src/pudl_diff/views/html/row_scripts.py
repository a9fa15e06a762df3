"""The rows of all tables within one size budget, and which of them the page embeds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.report_directory.layout import DETAILS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import format_count
from pudl_diff.views.detail import TableDetail, count_differing_rows
from pudl_diff.views.html.details import get_worker_count
from pudl_diff.views.html.row_data import get_row_script_path, serialize_row_grids
from pudl_diff.views.html.row_grids import MAX_ROWS, read_row_grids
from pudl_diff.views.html.scripts import DataScript, compress_json, encode_json

MAX_HTML_BYTES = 150_000_000
"""The size of the page and its scripts together. Rows get what the other data leaves."""
MAX_EMBEDDED_ROW_BYTES = 15_000_000

# Size isn't proportional to the row count, so a retry aims below the quota.
_RETRY_FACTOR = 0.85


@dataclass
class RowScripts:
    """The scripts of a report's differing rows."""

    embedded: list[DataScript] = field(default_factory=list)
    external: list[DataScript] = field(default_factory=list)
    truncated_table_count: int = 0
    """The tables that have fewer rows than they would without the budget."""


def build_row_scripts(saved: SavedReport, names: list[str], max_bytes: int) -> RowScripts:
    """Build a script for each of the tables `names` that has differing rows.

    Args:
        saved: The report.
        names: Compared tables, most important first, which is the order of embedding.
        max_bytes: The total size. Each table has an equal quota, plus what smaller ones leave.
    """
    tables = saved.report.tables
    names = [name for name in names if count_differing_rows(tables[name])]
    names_by_size = sorted(names, key=lambda n: _count_rows(tables[n]) * _count_columns(tables[n]))
    result, scripts = RowScripts(), dict[str, DataScript]()
    for batch in batched(names_by_size, get_worker_count(saved), strict=False):
        build_script = partial(_build_row_script, saved, max_bytes // (len(names) - len(scripts)))
        outputs = map_concurrently(build_script, batch, len(batch))
        for name, (script, is_truncated) in zip(batch, outputs, strict=True):
            scripts[name] = script
            max_bytes -= len(script.content)
            result.truncated_table_count += is_truncated
    free_bytes = MAX_EMBEDDED_ROW_BYTES
    for name in names:
        if len(scripts[name].content) <= free_bytes:
            free_bytes -= len(scripts[name].content)
            result.embedded.append(scripts[name])
        else:
            result.external.append(scripts[name])
    return result


def describe_size_limits(rows: RowScripts) -> Iterator[str]:
    """Yield a sentence for each size limit that `rows` reached."""
    if rows.external:
        yield (
            f"This file embeds up to {MAX_EMBEDDED_ROW_BYTES / 1e6:g} MB of rows. Those of "
            f"{format_count(len(rows.external), 'table')} load from {DETAILS_DIRECTORY}/ beside it."
        )
    if rows.truncated_table_count:
        yield (
            f"To keep the HTML files within {MAX_HTML_BYTES / 1e6:g} MB, search covers only part "
            f"of the differing rows of {format_count(rows.truncated_table_count, 'table')}."
        )


def _build_row_script(saved: SavedReport, max_bytes: int, name: str) -> tuple[DataScript, bool]:
    """Return the script of table `name`, and whether `max_bytes` reduced its row count."""
    detail = TableDetail.read(saved, name)
    # The first attempt assumes one byte per cell.
    max_rows = max(0, min(MAX_ROWS, max_bytes // _count_columns(detail.table)))
    while True:
        rows = read_row_grids(saved, detail, max_rows)
        data = serialize_row_grids(rows)
        row_count = sum(grid.row_count for grid in rows.grids)
        is_truncated = max_rows < _count_rows(detail.table) and not rows.coverage.is_complete
        if is_truncated:
            data["coverage"] = (
                f"The report's size limit allows {max_rows:,} rows of this table. "
                + rows.coverage.text
            )
        content = compress_json(encode_json(data))
        if len(content) <= max_bytes or not max_rows:
            return DataScript(get_row_script_path(saved, name), content), is_truncated
        max_rows = int(min(max_rows, row_count) * _RETRY_FACTOR * max_bytes / len(content))


def _count_rows(table: TableDiffReport) -> int:
    return min(MAX_ROWS, count_differing_rows(table))


def _count_columns(table: TableDiffReport) -> int:
    return max(1, table.schema_diff.right_column_count if table.schema_diff else 0)
