"""The wording of where a table's removed, added or changed rows are concentrated."""

from pudl_diff.dataset_report.profile import RowChange, TableProfile
from pudl_diff.dataset_report.scope import Concentration
from pudl_diff.insights.findings.columns import format_value
from pudl_diff.utilities.formatting import format_percentage
from pudl_diff.utilities.labels import format_label


def is_explained_by_mapping(profile: TableProfile, column: str) -> bool:
    """Return whether an inferred mapping makes the values of `column` in differing rows moot."""
    return any(m.is_key or column in m.explained_columns for m in profile.mappings)


def describe_concentration(profile: TableProfile, change: RowChange, row_count: int) -> str:
    """Return a suffix such as `, all with state = PR`, or "", for `row_count` rows of `change`."""
    found = next((c for c in profile.scope.concentrations if c.change == change), None)
    if found is None or is_explained_by_mapping(profile, found.column):
        return ""
    is_all = found.row_count == found.examined_count
    if found.examined_count < row_count:
        share = "all" if is_all else format_percentage(found.row_count, found.examined_count)
        quantity = f"{share} of a sample of {found.examined_count:,}"
    else:
        quantity = "all" if is_all else f"{found.row_count:,} of them"
    names = {
        entity.id: f" ({format_label(entity.name)})"
        for column in profile.scope.entity_columns
        if column.column == found.column
        for entity in column.entities
        if entity.name
    }
    *others, last = (format_value(v) + names.get(v or "", "") for v in found.values)
    values = f"{', '.join(others)} or {last}" if others else last
    effect = _describe_effect(found, is_exact=found.examined_count == row_count)
    return f", {quantity} with {format_label(found.column)} = {values}{effect}"


def _describe_effect(found: Concentration, *, is_exact: bool) -> str:
    """Return a suffix that compares the differing rows with all rows that have the values."""
    left, right = found.left_row_count, found.right_row_count
    if left is None or right is None:
        return ""
    if found.change == "changed":
        share = format_percentage(found.row_count, left)
        return f" ({share} of such rows)" if is_exact else ""
    if not right:
        return ", and none remains"
    if not left:
        return ", which no row had before"
    if left == right:
        return ""
    direction = "down" if right < left else "up"
    percentage = format_percentage(abs(right - left), left)
    return f" (such rows: {left:,} → {right:,}, {direction} {percentage})"
