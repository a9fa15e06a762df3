"""Classifying a table's change against its earlier changes, by median and median deviation."""

from collections.abc import Sequence
from itertools import chain, islice, takewhile
from statistics import median, median_low
from typing import cast, get_args

from pudl_diff.dataset_report.history import (
    ChangePattern,
    Classification,
    ComponentHistory,
    ComponentKind,
    TableHistory,
    UnusualReason,
)
from pudl_diff.insights.history.series import History, TableRecord

MIN_BUILD_COUNT = 7
WINDOW_BUILD_COUNT = 30

_MEDIAN_FACTOR = 3
_DEVIATION_FACTOR = 6
_MIN_EXCESS_ROWS = 5

_PATTERNS = get_args(ChangePattern.__value__)
# Where earlier builds recorded no patterns, the counts of the column decide for these.
_ORDINARY_PATTERNS = ("edited", "offset", "shift", "new_years")

type _Component = tuple[ComponentKind, str | None]
"""A kind of change, and the column that it affects if any."""


def classify_change(history: History, table: str, current: TableRecord) -> TableHistory:
    """Classify `current`, the change of `table` in a build that follows all of `history`."""
    records = (record for _, record in history.iter_records(table) if record.is_compared)
    window = list(islice(records, WINDOW_BUILD_COUNT))
    changes = [record for record in window if record.status == "changed"]
    row_counts = [record.differing_row_count for record in changes]
    unchanged = takewhile(lambda record: record.status == "identical", chain(window, records))
    components = _classify_components(window, current) if window else []
    result = TableHistory(
        classification="unknown",
        build_count=len(window),
        changed_build_count=len(changes),
        median_row_count=median_low(row_counts) if changes else None,
        unchanged_build_count=sum(1 for _ in unchanged),
        components=components,
    )
    if len(window) < MIN_BUILD_COUNT:
        return result
    if 2 * len(changes) <= len(window):
        return _mark_unusual(result, "rare")
    if rare := [component for component in components if component.reason == "rare"]:
        return _mark_unusual(result, "other_changes", rare)
    if current.differing_row_count > compute_upper_limit(row_counts):
        return _mark_unusual(result, "larger")
    if larger := [component for component in components if component.reason == "larger"]:
        return _mark_unusual(result, "larger", larger)
    if any(c.classification == "unknown" and c.kind not in _ORDINARY_PATTERNS for c in components):
        return result
    return result.model_copy(update={"classification": "recurring"})


def compute_upper_limit(row_counts: Sequence[int]) -> float:
    """Return the largest row count that is similar to `row_counts`."""
    center = median(row_counts)
    deviation = median(abs(count - center) for count in row_counts)
    return max(
        _MEDIAN_FACTOR * center,
        center + _DEVIATION_FACTOR * deviation,
        center + _MIN_EXCESS_ROWS,
    )


def _classify_components(
    window: Sequence[TableRecord], current: TableRecord
) -> list[ComponentHistory]:
    earlier = [(record.patterns is not None, _count_by_component(record)) for record in window]
    components = []
    for (kind, column), row_count in _count_by_component(current).items():
        recorded = [
            counts for has_patterns, counts in earlier if has_patterns or kind not in _PATTERNS
        ]
        row_counts = [counts[kind, column] for counts in recorded if (kind, column) in counts]
        classification: Classification = "unusual"
        reason: UnusualReason | None = None
        if len(recorded) < MIN_BUILD_COUNT:
            classification = "unknown"
        elif 2 * len(row_counts) <= len(recorded):
            reason = "rare"
        elif row_count > compute_upper_limit(row_counts):
            reason = "larger"
        else:
            classification = "recurring"
        components.append(
            ComponentHistory(
                kind=kind,
                column=column,
                classification=classification,
                reason=reason,
                build_count=len(recorded),
                changed_build_count=len(row_counts),
            )
        )
    return components


def _count_by_component(record: TableRecord) -> dict[_Component, int]:
    counts: dict[tuple[str, str | None], int] = {
        ("rows_added", None): record.added,
        ("rows_removed", None): record.removed,
    }
    counts |= {("values", name): count for name, count in record.column_changes.items()}
    counts |= {(f"column_{kind}", name): 1 for kind, name in record.schema_changes}
    for name, patterns in (record.patterns or {}).items():
        counts |= {(pattern, name): count for pattern, count in patterns.items()}
    return {cast(_Component, component): count for component, count in counts.items() if count}


def _mark_unusual(
    result: TableHistory, reason: UnusualReason, components: Sequence[ComponentHistory] = ()
) -> TableHistory:
    columns = [c.column for c in components if c.kind == "values" or c.kind in _PATTERNS]
    kinds = [
        "schema" if c.kind.startswith("column_") else c.kind
        for c in components
        if c.kind.startswith(("column_", "rows_"))
    ]
    return result.model_copy(
        update={
            "classification": "unusual",
            "reason": reason,
            "unusual_columns": list(dict.fromkeys(columns)),
            "unusual_kinds": list(dict.fromkeys(kinds)),
        }
    )
