"""Findings about the values of a table's columns."""

from collections.abc import Iterator

from pudl_diff.analysis.profile import ColumnContrast, ColumnProfile, TableProfile, ValueKind
from pudl_diff.formatting import format_count, format_list, format_percentage
from pudl_diff.table_report import RowChanges
from pudl_diff.views.findings.constants import describe_constant, format_number, format_upper_bound
from pudl_diff.views.findings.model import Finding
from pudl_diff.views.labels import format_label, trim_common_prefix, truncate_middle

MAX_DESCRIBED_COLUMNS = 5

_MAX_VALUE_LENGTH = 40


def describe_column_changes(profile: TableProfile, rows: RowChanges) -> Iterator[Finding]:
    """Describe the changed columns of a table that has a key.

    Yields:
        The dominant column, the most changed columns, other columns with a constant factor or
        time shift, a list of the remaining columns, and the columns that change together.
    """
    columns, changed_row_count = profile.columns, rows.changed
    dominant = max(columns, key=lambda column: column.alone)
    if changed_row_count > dominant.alone >= changed_row_count / 2:
        yield Finding(
            "dominant_column",
            f"{format_label(dominant.name)} accounts for all but "
            f"{changed_row_count - dominant.alone:,} of {changed_row_count:,} changed rows",
            [dominant.name],
        )
    columns_with_pattern = [
        column
        for column in columns[MAX_DESCRIBED_COLUMNS:]
        if (column.factor or column.shift_seconds) and describe_constant(column)
    ]
    described = columns[:MAX_DESCRIBED_COLUMNS] + columns_with_pattern[:MAX_DESCRIBED_COLUMNS]
    for column in described:
        text = f"{format_label(column.name)}: {_describe_column(column, sum(rows))}"
        yield Finding("values_changed", text, [column.name])
    if counts := {column.name: column.changed for column in columns if column not in described}:
        labels = [f"{format_label(name)} ({count:,})" for name, count in counts.items()]
        yield Finding("other_changed_columns", f"Also changed: {format_list(labels)}", list(counts))
    yield from _describe_co_changed_columns(profile, changed_row_count)


def describe_differing_columns(profile: TableProfile) -> Iterator[Finding]:
    """Yield the columns in which removed and added rows differ, for a table without a key."""
    if 0 < len(profile.differing_columns) < len(profile.contrasts):
        names = format_list(profile.differing_columns)
        text = (
            f"The removed and added rows differ only in {names}"
            if profile.other_columns_match
            else f"The removed and added rows differ in {names}; every other column has the same "
            "values in both, but not necessarily in the same rows"
        )
        yield Finding("differing_columns", text, profile.differing_columns)


def describe_distribution_changes(profile: TableProfile, rows: RowChanges) -> Iterator[Finding]:
    """Yield how each column's values differ between removed and added rows."""
    sampled_row_count = profile.sampled.get("added", 0) + profile.sampled.get("removed", 0)
    suffix = " (in a sample)" if sampled_row_count < rows.added + rows.removed else ""
    distributions = [distribution for distribution in profile.contrasts if distribution.unmatched]
    for distribution in distributions[:MAX_DESCRIBED_COLUMNS]:
        text = f"{format_label(distribution.name)}: {_describe_distribution(distribution)}{suffix}"
        yield Finding("distribution_changed", text, [distribution.name])


def format_value(text: str | None, kind: ValueKind | None = None) -> str:
    """Format a cell value for a sentence: truncated, and quoted if `kind` is `text`."""
    if text is None:
        return "null"
    text = truncate_middle(text, _MAX_VALUE_LENGTH)
    return f'"{text}"' if kind == "text" else text


def _describe_co_changed_columns(
    profile: TableProfile, changed_row_count: int
) -> Iterator[Finding]:
    group = next((group for group in profile.together if len(group.columns) > 1), None)
    if group is None:
        return
    sampled_row_count = profile.sampled.get("changed", changed_row_count)
    row_count = group.inclusive_row_count or group.rows
    if row_count > 1 and row_count >= sampled_row_count / 10:
        extent = (
            f"{row_count:,} of {sampled_row_count:,} sampled rows"
            if profile.together_is_sampled
            else format_count(row_count, "row")
        )
        qualifier = "" if group.inclusive_row_count else ", with no other column,"
        text = f"{format_list(group.columns)} change together{qualifier} in {extent}"
        yield Finding("co_changed_columns", text, group.columns)


def list_change_clauses(column: ColumnProfile) -> list[str]:
    """Return the clauses that say how the values of `column` changed."""

    def append_extent(count: int, description: str) -> str:
        if column.is_sampled:
            return f"{description} in {format_percentage(count, column.examined)} of a sample"
        return description if count == column.changed else f"{description} in {count:,}"

    clauses = [append_extent(*pattern) for pattern in _describe_patterns(column)]
    is_case_or_whitespace_only = column.examined in (column.case_only, column.space_only)
    has_non_null_changes = column.changed > column.to_null + column.from_null
    if not clauses and not is_case_or_whitespace_only and has_non_null_changes:
        clauses = [_describe_typical_change(column)]
    clauses += [
        append_extent(count, f"changed only in {aspect}")
        for count, aspect in ((column.case_only, "case"), (column.space_only, "white space"))
        if count and count >= column.examined / 10
    ]
    clauses += [
        f"{'all' if count == column.changed else f'{count:,}'} {predicate}"
        for count, predicate in ((column.to_null, "became null"), (column.from_null, "were null"))
        if count
    ]
    if column.non_finite_count:
        clauses.append(f"{column.non_finite_count:,} to or from NaN or infinity")
    return clauses


def _describe_column(column: ColumnProfile, total_row_count: int) -> str:
    percentage = format_percentage(column.changed, total_row_count)
    total = f"{format_count(column.changed, 'row')} ({percentage})"
    return ", ".join([total, *list_change_clauses(column)])


def _describe_patterns(column: ColumnProfile) -> Iterator[tuple[int, str]]:
    """Yield the row count and the description of the constant, or of each frequent transition."""
    if description := describe_constant(column):
        yield description
    else:
        for pair in column.pairs[:3]:
            is_frequent = pair.count > 1 and pair.count >= column.examined / 10
            if is_frequent and pair.left is not None and pair.right is not None:
                yield pair.count, format_transition(pair.left, pair.right, column.kind)


def _describe_typical_change(column: ColumnProfile) -> str:
    if column.changed > 1 and column.typical_difference and column.largest_difference:
        median = format_number(column.typical_difference, 4)
        median += " in a sample" if column.is_sampled else ""
        maximum = format_upper_bound(abs(column.largest_difference), 4)
        maximum += " where finite" if column.non_finite_count else ""
        return f"typically by {median} and at most by {maximum}"
    example = column.examples[0]
    prefix = "such as " if column.changed > 1 else ""
    return prefix + format_transition(example.left, example.right, column.kind)


def _describe_distribution(distribution: ColumnContrast) -> str:
    left, right = distribution.removed_median, distribution.added_median
    left_null_count, right_null_count = distribution.removed_nulls, distribution.added_nulls
    clauses = []
    if left is not None and right is not None and left != right:
        clauses.append(
            f"median {format_number(left)} in the removed rows "
            f"and {format_number(right)} in the added"
        )
    if distribution.kind == "number" and left_null_count != right_null_count:
        clauses.append(
            f"null in {format_count(left_null_count, 'removed row')} and {right_null_count:,} added"
        )
    if clauses:
        return "; ".join(clauses)
    for direction, sign in (("fewer", -1), ("more", 1)):
        for value in [v for v in distribution.values if sign * (v.added - v.removed) > 0][:2]:
            label = format_value(value.value, distribution.kind)
            clauses.append(f"{abs(value.added - value.removed):,} {direction} of {label}")
    return ", ".join(clauses)


def format_transition(left: str | None, right: str | None, kind: ValueKind) -> str:
    if left and right:
        left, right = trim_common_prefix(left, right, _MAX_VALUE_LENGTH)
    return f"{format_value(left, kind)} → {format_value(right, kind)}"
