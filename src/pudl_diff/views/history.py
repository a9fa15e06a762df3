"""What history says of a report's tables, as sentences and as a sort key."""

from pudl_diff.formatting import format_count, format_list
from pudl_diff.history_report import TableHistory
from pudl_diff.views.labels import format_label

_KIND_NAMES = {"rows_added": "added rows", "rows_removed": "removed rows", "schema": "the schema"}


def describe_table_history(history: TableHistory | None) -> str:
    """Return one clause that starts with the classification, or "" without earlier builds."""
    if history is None or not history.build_count:
        return ""
    if history.classification == "unknown":
        builds = format_count(history.build_count, "earlier build")
        return f"too little history: changed in {history.changed_build_count} of {builds}"
    if not history.changed_build_count:
        return f"unusual: first change in {history.unchanged_build_count + 1:,} builds"
    frequency = f"changed in {history.changed_build_count} of the last {history.build_count} builds"
    if history.median_row_count:
        frequency += (
            f", usually about {format_count(_round_count(history.median_row_count), 'row')}"
        )
    names = [
        *map(format_label, history.unusual_columns),
        *(_KIND_NAMES[kind] for kind in history.unusual_kinds),
    ]
    match history.reason:
        case "other_changes":
            return f"unusual: {frequency}, but rarely in {format_list(names, 3)}"
        case "larger":
            scope = f" in {format_list(names, 3)}" if names else ""
            return f"unusual: far more rows than usual{scope}; {frequency}"
    return f"{history.classification}: {frequency}"


def get_history_rank(history: TableHistory | None) -> int:
    """Return a sort key that puts unusual changes first and recurring changes last."""
    return ("unusual", "unknown", "recurring").index(
        history.classification if history else "unknown"
    )


def _round_count(count: int) -> int:
    """Round to two significant digits."""
    return round(count, 2 - len(str(count)))
