"""The tables and the entity names that entity_search.js needs to search a whole report."""

from contextlib import suppress
from typing import Any

from pudl_diff.errors import PudlDiffError
from pudl_diff.insights.explanation import Explanation
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.views.detail import count_differing_rows
from pudl_diff.views.html.row_data import get_row_script_path


def build_search_index(saved: SavedReport) -> dict[str, Any]:
    """List the row scripts, the tables whose rows weren't compared, and the named entities."""
    explanation = saved.get_view(Explanation)
    entries, entities = explanation.summary.tables, []
    with suppress(PudlDiffError):  # the table with the corrupt profile shows the error
        entities = explanation.entities
    return {
        "rowPaths": [
            [entry.name, get_row_script_path(saved, entry.name)]
            for entry in entries
            if entry.report and count_differing_rows(entry.report)
        ],
        "uncomparedTables": [e.name for e in entries if e.rows is None and e.status != "identical"],
        "entities": [[e.entity_type, e.id, e.name] for e in entities if e.name],
    }
