"""Classifying a table's change against its earlier changes, by median and median deviation."""

from collections.abc import Sequence
from itertools import chain, islice, takewhile
from statistics import median, median_low
from typing import Literal

from pudl_diff.history.series import History, TableRecord
from pudl_diff.history_report import TableHistory, UnusualReason

MIN_BUILD_COUNT = 7
WINDOW_BUILD_COUNT = 30

_MEDIAN_FACTOR = 3
_DEVIATION_FACTOR = 6
_MIN_EXCESS_ROWS = 5

type _Component = tuple[Literal["values", "rows_added", "rows_removed", "schema"], str]
"""A kind of change, and the column that it affects if any."""


def classify_change(history: History, table: str, current: TableRecord) -> TableHistory:
    """Classify `current`, the change of `table` in a build that follows all of `history`."""
    records = (record for _, record in history.iter_records(table) if record.is_compared)
    window = list(islice(records, WINDOW_BUILD_COUNT))
    changes = [record for record in window if record.status == "changed"]
    row_counts = [record.differing_row_count for record in changes]
    unchanged = takewhile(lambda record: record.status == "identical", chain(window, records))
    result = TableHistory(
        classification="unknown",
        build_count=len(window),
        changed_build_count=len(changes),
        median_row_count=median_low(row_counts) if changes else None,
        unchanged_build_count=sum(1 for _ in unchanged),
    )
    if len(window) < MIN_BUILD_COUNT:
        return result
    if 2 * len(changes) <= len(window):
        return _mark_unusual(result, "rare")
    amounts = _count_by_component(current)
    earlier = [_count_by_component(record) for record in changes]
    samples = {key: [counts[key] for counts in earlier if key in counts] for key in amounts}
    if rare := [key for key in amounts if 2 * len(samples[key]) <= len(window)]:
        return _mark_unusual(result, "other_changes", rare)
    if current.differing_row_count > compute_upper_limit(row_counts):
        return _mark_unusual(result, "larger")
    if larger := [key for key in amounts if amounts[key] > compute_upper_limit(samples[key])]:
        return _mark_unusual(result, "larger", larger)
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


def _count_by_component(record: TableRecord) -> dict[_Component, int]:
    counts: dict[_Component, int] = {
        ("rows_added", ""): record.added,
        ("rows_removed", ""): record.removed,
    }
    counts |= {("values", name): count for name, count in record.column_changes.items()}
    counts |= {("schema", f"{kind} {name}"): 1 for kind, name in record.schema_changes}
    return {component: count for component, count in counts.items() if count}


def _mark_unusual(
    result: TableHistory, reason: UnusualReason, components: Sequence[_Component] = ()
) -> TableHistory:
    return result.model_copy(
        update={
            "classification": "unusual",
            "reason": reason,
            "unusual_columns": [name for kind, name in components if kind == "values"],
            "unusual_kinds": list(dict.fromkeys(k for k, _ in components if k != "values")),
        }
    )
