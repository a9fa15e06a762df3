"""What history says of a report's tables, as sentences and as a sort key."""

from pudl_diff.dataset_report.history import ComponentHistory, TableHistory
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

_KIND_NAMES = {"rows_added": "added rows", "rows_removed": "removed rows", "schema": "the schema"}
_PATTERN_NAMES = {
    "edited": "edits",
    "became_null": "values that became null",
    "were_null": "nulls that became values",
    "became_zero": "values that became zero or empty",
    "non_finite": "changes to or from NaN or infinity",
    "factor": "a constant factor",
    "offset": "a constant offset",
    "shift": "a time shift",
    "case_only": "changes of case",
    "space_only": "changes of white space",
    "new_years": "a new year",
}


def describe_table_history(history: TableHistory | None) -> str:
    """Return one clause that starts with the classification, or "" without earlier builds."""
    if history is None or not history.build_count:
        return ""
    if history.classification == "unknown":
        if (
            count := min((c.build_count for c in history.components), default=history.build_count)
        ) < history.build_count:
            builds = format_count(history.build_count, "earlier build")
            return f"too little history: {count} of {builds} recorded how its values changed"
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
        *(_describe_unusual_column(history, name) for name in history.unusual_columns),
        *(_KIND_NAMES[kind] for kind in history.unusual_kinds),
    ]
    match history.reason:
        case "other_changes":
            return f"unusual: {frequency}, but rarely in {format_list(names, 3)}"
        case "larger":
            scope = f" in {format_list(names, 3)}" if names else ""
            return f"unusual: far more rows than usual{scope}; {frequency}"
    return f"{history.classification}: {frequency}"


def describe_component_history(history: ComponentHistory) -> str:
    """Return one clause that starts with the classification."""
    frequency = f"this kind of change in {history.changed_build_count} of "
    if history.classification == "unknown":
        return (
            f"too little history: {frequency}{format_count(history.build_count, 'earlier build')}"
        )
    excess = "far more rows than usual; " if history.reason == "larger" else ""
    return f"{history.classification}: {excess}{frequency}the last {history.build_count} builds"


def get_history_rank(history: TableHistory | ComponentHistory | None) -> int:
    """Return a sort key that puts unusual changes first and recurring changes last."""
    return ("unusual", "unknown", "recurring").index(
        history.classification if history else "unknown"
    )


def _describe_unusual_column(history: TableHistory, name: str) -> str:
    """Name the column, and its unusual patterns unless any change of it is as unusual."""
    reason = "larger" if history.reason == "larger" else "rare"
    kinds = [c.kind for c in history.components if c.column == name and c.reason == reason]
    patterns = [_PATTERN_NAMES[kind] for kind in kinds if kind in _PATTERN_NAMES]
    if "values" in kinds or not patterns:
        return format_label(name)
    return f"{format_label(name)} ({', '.join(patterns)})"


def _round_count(count: int) -> int:
    """Round to two significant digits."""
    return round(count, 2 - len(str(count)))
