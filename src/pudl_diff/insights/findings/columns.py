"""Findings about the values of a table's columns."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from pudl_diff.dataset_report.profile import (
    ColumnContrast,
    ColumnProfile,
    MeasureTotal,
    TableProfile,
    ValueKind,
    ValuePair,
)
from pudl_diff.dataset_report.table import RowChanges
from pudl_diff.insights.findings.constants import (
    describe_constant,
    format_number,
    format_upper_bound,
)
from pudl_diff.insights.findings.geometry import describe_geometry_change
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage
from pudl_diff.utilities.geometry import format_wkb_text
from pudl_diff.utilities.labels import (
    describe_normalization,
    expose_difference,
    expose_differences,
    format_label,
    needs_quotes,
    truncate_middle,
)

DOMINANT_COLUMN = FindingKind("dominant_column", Severity.REVISION, "group")
VALUES_CHANGED = FindingKind("values_changed", Severity.REVISION, "group")
CATEGORY_RELABELLED = FindingKind(VALUES_CHANGED, Severity.BREAKING, "group")
OTHER_CHANGED_COLUMNS = FindingKind("other_changed_columns", Severity.REVISION, "group")
CO_CHANGED_COLUMNS = FindingKind("co_changed_columns", Severity.REVISION, "group")
DIFFERING_COLUMNS = FindingKind("differing_columns", Severity.REVISION, "group")
DISTRIBUTION_CHANGED = FindingKind("distribution_changed", Severity.REVISION)

MAX_DESCRIBED_COLUMNS = 5

_MAX_VALUE_LENGTH = 40
_MAX_LISTED_PAIRS = 3
_FREE_TEXT_PATTERN = re.compile(
    r"(^|[\W_])(name|address|description|note|comment)s?($|[\W_])", re.I
)

# The minimum ratio of the observed overlap to the overlap of independent columns.
_MIN_LIFT = 1.5
_SIGNIFICANCE_LEVEL = 0.001


def describe_column_changes(profile: TableProfile, rows: RowChanges) -> Iterator[Finding]:
    """Describe the changed columns of a table that has a key.

    Yields:
        The dominant column, the most changed columns, other columns with a constant factor or
        time shift, a list of the remaining columns, and the columns that change together.
    """
    columns, changed_row_count = profile.columns, rows.changed
    dominant = max(columns, key=lambda column: column.alone)
    if changed_row_count > dominant.alone >= changed_row_count / 2:
        yield DOMINANT_COLUMN.create(
            f"{format_label(dominant.name)} is the only changed column in "
            f"{dominant.alone:,} of {changed_row_count:,} changed rows",
            [dominant.name],
        )
    columns_with_pattern = [
        column
        for column in columns[MAX_DESCRIBED_COLUMNS:]
        if column.factor or column.shift_seconds
    ]
    described = columns[:MAX_DESCRIBED_COLUMNS] + columns_with_pattern[:MAX_DESCRIBED_COLUMNS]
    for column in described:
        text = f"{format_label(column.name)}: {_describe_column(column, sum(rows))}"
        text += _describe_total_suffix(profile, column.name)
        is_breaking = is_relabelled(column.name, column.kind, column.pairs, column.examined)
        yield (CATEGORY_RELABELLED if is_breaking else VALUES_CHANGED).create(text, [column.name])
    if counts := {column.name: column.changed for column in columns if column not in described}:
        labels = [f"{format_label(name)} ({count:,})" for name, count in counts.items()]
        yield OTHER_CHANGED_COLUMNS.create(f"Also changed: {format_list(labels)}", list(counts))
    yield from describe_co_changed_columns(profile, rows)


def is_relabelled(name: str, kind: ValueKind, pairs: Sequence[ValuePair], row_count: int) -> bool:
    """Return whether most of the `row_count` changes of column `name` replace a repeated label.

    A column that is named as free text, such as `plant_name`, has no labels.
    """
    if kind != "text" or _FREE_TEXT_PATTERN.search(name):
        return False
    counts = [p.count for p in pairs if p.count > 1 and None not in (p.left, p.right)]
    return 2 * sum(counts) > row_count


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
        yield DIFFERING_COLUMNS.create(text, profile.differing_columns)


def describe_distribution_changes(profile: TableProfile, rows: RowChanges) -> Iterator[Finding]:
    """Yield how each column's values differ between removed and added rows."""
    sampled_row_count = profile.sampled.get("added", 0) + profile.sampled.get("removed", 0)
    suffix = " (in a sample)" if sampled_row_count < rows.added + rows.removed else ""
    distributions = [distribution for distribution in profile.contrasts if distribution.unmatched]
    for distribution in distributions[:MAX_DESCRIBED_COLUMNS]:
        text = f"{format_label(distribution.name)}: {_describe_distribution(distribution)}{suffix}"
        text += _describe_total_suffix(profile, distribution.name)
        yield DISTRIBUTION_CHANGED.create(text, [distribution.name])
    if names := [distribution.name for distribution in distributions[MAX_DESCRIBED_COLUMNS:]]:
        labels = format_list([format_label(name) for name in names])
        text = f"Values also differ in {format_count(len(names), 'column')}: {labels}{suffix}"
        yield DISTRIBUTION_CHANGED.create(text, names)


def format_value(text: str | None, kind: ValueKind | None = None) -> str:
    """Format a cell value for a sentence: truncated, and quoted if `kind` is `text`."""
    if text is None:
        return "null"
    text = truncate_middle(text if kind == "text" else format_wkb_text(text), _MAX_VALUE_LENGTH)
    return f'"{text}"' if kind == "text" or needs_quotes(text) else text


def format_transition(left: str | None, right: str | None, kind: ValueKind) -> str:
    """Format an old and a new value as `old → new`, so that their difference is visible."""
    suffix = ""
    if left is not None and right is not None:
        suffix = describe_normalization(left, right)
        left, right = expose_difference(left, right, _MAX_VALUE_LENGTH)
    return f"{format_value(left, kind)} → {format_value(right, kind)}{suffix}"


def format_null_transitions(
    pairs: Sequence[ValuePair],
    row_count: int,
    kind: ValueKind,
    format_extent: Callable[[int], str] = "{:,}".format,
    sampled_fraction: float = 1,
) -> str:
    """Return a suffix such as ` (-9999 → null)` with the frequent ones of `pairs`, or else "".

    Args:
        pairs: Changes to null, or changes from null, the most frequent first.
        row_count: All rows with that direction of change.
        kind: The kind of the values.
        format_extent: Formats the count of a pair that is not known to cover every row.
        sampled_fraction: The fraction of the rows from which `pairs` were counted.
    """
    min_count = max(min(2, row_count), row_count * sampled_fraction / 10)
    texts = [
        format_transition(pair.left, pair.right, kind)
        + ("" if pair.count == row_count else f" in {format_extent(pair.count)}")
        for pair in pairs
        if pair.count >= min_count
    ]
    return f" ({format_list(texts, _MAX_LISTED_PAIRS)})" if texts else ""


def list_change_clauses(column: ColumnProfile) -> list[str]:
    """Return the clauses that say how the values of `column` changed."""

    def append_extent(count: int, description: str) -> str:
        if column.is_sampled:
            return f"{description} in {format_percentage(count, column.examined)} of a sample"
        return description if count == column.changed else f"{description} in {count:,}"

    clauses = [append_extent(*pattern) for pattern in _describe_patterns(column)]
    if column.geometry:
        clauses = [describe_geometry_change(column.geometry, is_sampled=column.is_sampled)]
    aspect_counts = {
        "case": column.case_only,
        "white space": column.space_only,
        "Unicode normalization": column.normalization_only,
    }
    has_non_null_changes = column.changed > column.to_null + column.from_null
    if not clauses and column.examined not in aspect_counts.values() and has_non_null_changes:
        clauses = [_describe_typical_change(column)]
    clauses += [
        append_extent(count, f"changed only in {aspect}")
        for aspect, count in aspect_counts.items()
        if count and count >= column.examined / 10
    ]
    clauses += _describe_null_changes(column)
    if column.non_finite_count:
        clauses.append(f"{column.non_finite_count:,} to or from NaN or infinity")
    return clauses


def _describe_null_changes(column: ColumnProfile) -> Iterator[str]:
    """Yield the counts of changes to and from null, each with its frequent values."""
    pairs = column.all_pairs or column.pairs
    is_sampled = column.is_sampled and not column.all_pairs
    sampled_fraction = column.examined / column.changed if is_sampled else 1

    def format_extent(count: int) -> str:
        if is_sampled:
            return f"{count:,} of {column.examined:,} sampled changes"
        return f"{count:,}"

    for count, predicate, null_pairs in (
        (column.to_null, "became null", [pair for pair in pairs if pair.right is None]),
        (column.from_null, "were null", [pair for pair in pairs if pair.left is None]),
    ):
        if count:
            suffix = format_null_transitions(
                null_pairs, count, column.kind, format_extent, sampled_fraction
            )
            yield f"{'all' if count == column.changed else f'{count:,}'} {predicate}{suffix}"


def _describe_column(column: ColumnProfile, total_row_count: int) -> str:
    percentage = format_percentage(column.changed, total_row_count)
    total = f"{format_count(column.changed, 'row')} ({percentage})"
    return ", ".join([total, *list_change_clauses(column)])


def _describe_patterns(column: ColumnProfile) -> Iterator[tuple[int, str]]:
    """Yield the row count and the description of the constant, or of each frequent transition."""
    if description := describe_constant(column):
        yield description
    elif column.normalization_only < column.examined:
        pairs = [
            pair
            for pair in column.pairs
            if pair.count >= max(2, column.examined / 10) and None not in (pair.left, pair.right)
        ]
        listed_pairs = pairs[:_MAX_LISTED_PAIRS]
        for pair in listed_pairs:
            yield pair.count, format_transition(pair.left, pair.right, column.kind)
        if len(pairs) > len(listed_pairs):
            yield column.examined - sum(pair.count for pair in listed_pairs), "other changes"


def format_total(total: MeasureTotal) -> str:
    """Format `total` like `total 1,000 → 901 (-9.9%)`."""
    left, right = total.left, total.right
    about = "about " * total.is_estimate
    label = total.statistic + " of finite values" * total.has_non_finite
    digits = 2 if total.is_estimate else 4
    old, new = (
        "none" if value is None else format_number(_round_estimate(value, total), digits)
        for value in (left, right)
    )
    if left is None or right is None:
        return f"{label} {about}{old} → {new}"
    if math.isclose(left, right, rel_tol=1e-12):
        return f"{label} {about}{old} before and after"
    if not left:
        return f"{label} {about}{old} → {new}"
    percentage = f"{'+' if right > left else '-'}{format_percentage(abs(right - left), abs(left))}"
    if abs(right - left) >= 10 * abs(left):
        percentage = f"{percentage[0]}{format_number(100 * abs(right / left - 1), 3)}%"
    elif percentage[1] in "<>":
        percentage = f"{'up' if right > left else 'down'} {percentage[1:]}"
    values = f"{old} → {new}" if old != new else old if about else f"about {old}"
    return f"{label} {about}{values} ({about}{percentage})"


def _round_estimate(value: float, total: MeasureTotal) -> float:
    return float(f"{value:.3g}") if total.is_estimate else value


def _describe_total_suffix(profile: TableProfile, name: str) -> str:
    return f"; {format_total(profile.totals[name])}" if name in profile.totals else ""


def _describe_typical_change(column: ColumnProfile) -> str:
    if column.changed > 1 and column.typical_relative_change and (cell := column.largest_change):
        median = format_percentage(column.typical_relative_change, 1)
        median += " in a sample" if column.is_sampled else ""
        key = ", ".join(map(format_value, cell.key))
        maximum = format_upper_bound(abs(column.largest_difference or 0), 4)
        maximum += " where finite" if column.non_finite_count else ""
        return f"typically by {median}, at most by {maximum} at ({key})"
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
    values = [
        *[value for value in distribution.values if value.added < value.removed][:2],
        *[value for value in distribution.values if value.added > value.removed][:2],
    ]
    texts = expose_differences([value.value for value in values], _MAX_VALUE_LENGTH)
    for value, text in zip(values, texts, strict=True):
        direction = "more" if value.added > value.removed else "fewer"
        label = format_value(text, distribution.kind)
        clauses.append(f"{abs(value.added - value.removed):,} {direction} of {label}")
    if (other_count := distribution.differing_value_count - len(values)) > 0:
        clauses.append(f"and different counts of {format_count(other_count, 'other value')}")
    return ", ".join(clauses)


def describe_co_changed_columns(profile: TableProfile, rows: RowChanges) -> Iterator[Finding]:
    """Yield the most frequent set of columns that change together, if there is one."""
    sampled_row_count = profile.sampled.get("changed", rows.changed)
    for group in profile.together:
        row_count = group.inclusive_row_count or group.rows
        if (
            len(group.columns) > 1
            and row_count >= max(2, sampled_row_count / 10)
            and _exceeds_chance(profile, rows, group.columns, row_count)
        ):
            extent = (
                f"{row_count:,} of {sampled_row_count:,} sampled rows"
                if profile.together_is_sampled
                else format_count(row_count, "row")
            )
            qualifier = "" if group.inclusive_row_count else ", with no other column,"
            names = format_list([format_label(name) for name in group.columns])
            text = f"{names} change together{qualifier} in {extent}"
            yield CO_CHANGED_COLUMNS.create(text, group.columns)
            return


def _exceeds_chance(
    profile: TableProfile, rows: RowChanges, names: list[str], overlap_count: int
) -> bool:
    """Return whether `overlap_count` is too high for any of `names` to be independent of the rest.

    The expected overlap is highest if the independent column is the most changed one.
    """
    counts = [column.changed for column in profile.columns if column.name in names]
    trial_count, probability = min(counts), max(counts) / (rows.changed + rows.unchanged)
    if profile.together_is_sampled:
        probability *= trial_count / rows.changed
        trial_count = profile.sampled["changed"]
    rate = overlap_count / trial_count
    if rate < _MIN_LIFT * probability:
        return False
    # The Chernoff bound of the binomial tail, with a Bonferroni correction for pairs of columns.
    divergence = rate * math.log(rate / probability)
    if rate < 1:
        divergence += (1 - rate) * math.log((1 - rate) / (1 - probability))
    pair_count = math.comb(len(profile.columns), 2)
    return pair_count * math.exp(-trial_count * divergence) <= _SIGNIFICANCE_LEVEL
