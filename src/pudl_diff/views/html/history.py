"""The data of the history view, which history.js renders."""

from typing import Any

from pudl_diff.insights.history.series import TableRecord
from pudl_diff.insights.history.summary import HistoryView
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.utilities.labels import format_label

MAX_BUILDS = 120


def serialize_history(saved: SavedReport) -> dict[str, Any] | None:
    """Convert the last `MAX_BUILDS` builds to JSON data, or return None for fewer than two."""
    view = HistoryView.read(saved, MAX_BUILDS)
    if len(view.builds) < 2:
        return None
    report = saved.report
    frequencies = {
        item.table: f"{item.changed_build_count} of {item.build_count}"
        for item in view.ranked_tables
    }
    names = [
        *frequencies,
        *report.tables,
        *report.tables_only_in_left,
        *report.tables_only_in_right,
    ]
    has_entry = report.history is not None and report.history.entry_label is not None
    entry_notes = [] if has_entry else ["This comparison is not among these builds."]
    notes = [view.headline, *entry_notes, *view.notes]
    if len(view.builds) == MAX_BUILDS:
        notes.append(f"This page shows at most {MAX_BUILDS}; pudl_diff_history prints them all.")
    return {
        "summary": " ".join(map(escape_control_characters, notes)),
        "timelineNotes": entry_notes,
        "builds": [
            {
                "label": format_label(build.label),
                "date": build.date,
                "commit": build.commit and build.commit._asdict(),
            }
            for build in view.builds
        ],
        "tables": [
            {
                "name": name,
                "label": format_label(name),
                "frequency": frequencies.get(name),
                "records": [_serialize_record(record) for record in view.get_timeline(name)],
            }
            for name in dict.fromkeys(names)
        ],
    }


def _serialize_record(record: TableRecord | None) -> list[Any] | None:
    """Return the row count; then, unless identical, the status and the counts of changes."""
    if record is None:
        return None
    if record.status == "identical":
        return [record.row_count]
    counts = [record.added, record.changed, record.removed, len(record.schema_changes)]
    return [record.row_count, record.status, *counts]
