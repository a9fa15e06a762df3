"""Findings about inferred pairs of removed and added rows. Each is labelled as inferred."""

from collections.abc import Iterator

from pudl_diff.dataset_report.profile import ColumnProfile, InferredPairs, SuggestedKey
from pudl_diff.dataset_report.table import RowChanges
from pudl_diff.insights.findings.columns import (
    MAX_DESCRIBED_COLUMNS,
    format_transition,
    list_change_clauses,
)
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

ROWS_MOVED = FindingKind("rows_moved", Severity.BREAKING, "group")
ROWS_EDITED = FindingKind("rows_edited", Severity.REVISION, "group")
VALUES_EDITED = FindingKind("values_edited", Severity.REVISION, "group")
ROWS_UNPAIRED = FindingKind("rows_unpaired", Severity.NOTE, "group")
SUGGESTED_KEY = FindingKind("suggested_key", Severity.NOTE, "group")


def describe_inferred_pairs(
    pairs: InferredPairs, rows: RowChanges, *, has_key: bool
) -> Iterator[Finding]:
    """Yield the reassigned keys or the edits, the rows that remain, and a possible key."""
    is_exact = pairs.sampled_row_count is None
    label = " (inferred)" if is_exact else " (inferred, in a sample)"
    extent = format_count(pairs.pair_count, "row")
    if not is_exact:
        extent = f"{pairs.pair_count:,} of {pairs.sampled_row_count:,} sampled removed rows"
    names = [column.name for column in pairs.columns]
    if has_key:
        moves = "; ".join(_describe_move(column, pairs.pair_count) for column in pairs.columns)
        yield ROWS_MOVED.create(f"{extent} moved: {moves} (inferred)", names)
    else:
        text = f"{extent} edited, each counted as removed and as added (inferred)"
        yield ROWS_EDITED.create(text, names)
        for column in pairs.columns[:MAX_DESCRIBED_COLUMNS]:
            text = f"{format_label(column.name)}: {_describe_edit(column)}{label}"
            yield VALUES_EDITED.create(text, [column.name])
        if others := pairs.columns[MAX_DESCRIBED_COLUMNS:]:
            labels = [f"{format_label(column.name)} ({column.changed:,})" for column in others]
            text = f"Also edited: {format_list(labels)}{label}"
            yield VALUES_EDITED.create(text, [column.name for column in others])
    for row_count, change in ((rows.removed, "removed"), (rows.added, "added")):
        if is_exact and (count := row_count - pairs.pair_count):
            text = f"{format_count(count, 'row')} {change} with no inferred pair"
            yield ROWS_UNPAIRED.create(text)
    if pairs.suggested_key:
        yield describe_suggested_key(pairs.suggested_key)


def are_most_rows_paired(pairs: InferredPairs, rows: RowChanges) -> bool:
    """Return whether pairs account for at least half of the removed rows or of the added rows."""
    if pairs.sampled_row_count is None:
        return 2 * pairs.pair_count >= min(rows.removed, rows.added)
    paired_fraction = pairs.pair_count / pairs.sampled_row_count
    return 2 * paired_fraction * rows.removed >= min(rows.removed, rows.added)


def _describe_move(column: ColumnProfile, pair_count: int) -> str:
    name = format_label(column.name)
    if column.changed < pair_count:
        name += f" ({format_count(column.changed, 'row')})"
    if column.all_pairs and len(column.all_pairs) == 1:
        [pair] = column.all_pairs
        return f"{name} {format_transition(pair.left, pair.right, column.kind)}"
    return f"{name} {', '.join(list_change_clauses(column))}"


def _describe_edit(column: ColumnProfile) -> str:
    extent = format_count(column.changed, "row")
    return ", ".join([extent, *list_change_clauses(column)])


def describe_suggested_key(key: SuggestedKey) -> Finding:
    """Name the columns of `key`, and the rows on which it was verified."""
    scope = (
        "unique in all rows of both tables"
        if key.is_verified_on_all_rows
        else f"verified only for {key.row_count:,} removed and added rows"
    )
    names = ", ".join(map(format_label, key.columns))
    return SUGGESTED_KEY.create(f"Possible key (inferred): {names}, {scope}", key.columns)
