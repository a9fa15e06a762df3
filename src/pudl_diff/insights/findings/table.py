"""All findings of one table, and the wording of those about rows, rules and keys."""

from collections.abc import Iterator

from pudl_diff.analysis.rule_evaluation import describe_violated_limit
from pudl_diff.config.options import DiffOptions
from pudl_diff.config.rules import ROW_CHANGES
from pudl_diff.dataset_report.profile import RowChange, TableProfile
from pudl_diff.dataset_report.table import NonPkRowDiffSummary, TableDiffReport
from pudl_diff.insights.findings.anomalies import describe_anomalies
from pudl_diff.insights.findings.columns import (
    MAX_DESCRIBED_COLUMNS,
    VALUES_CHANGED,
    describe_column_changes,
    describe_differing_columns,
    describe_distribution_changes,
    format_value,
)
from pudl_diff.insights.findings.concentration import describe_concentration
from pudl_diff.insights.findings.mappings import apply_mappings
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity, sort_findings
from pudl_diff.insights.findings.omissions import describe_omissions
from pudl_diff.insights.findings.pairs import are_most_rows_paired, describe_inferred_pairs
from pudl_diff.insights.findings.schema import describe_descriptor_changes, describe_schema_changes
from pudl_diff.pudl.default_rules import (
    DEFAULT_REASON,
)
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage

ERROR = FindingKind("error", Severity.ERROR)
ROWS_NOT_COMPARED = FindingKind("rows_not_compared", Severity.ERROR)
ROWS_REMOVED = FindingKind("rows_removed", Severity.BREAKING, "group")
ROWS_ADDED = FindingKind("rows_added", Severity.ADDITION, "group")
ROWS_CHANGED = FindingKind("rows_changed", Severity.REVISION, "group")
MULTIPLICITY_CHANGED = FindingKind("multiplicity_changed", Severity.REVISION)
UPPER_BOUND = FindingKind("upper_bound", Severity.NOTE)
EXPECTED_CHANGE = FindingKind("expected_change", Severity.NOTE, "note")
LIMIT_EXCEEDED = FindingKind("limit_exceeded", Severity.NOTE)
UNEXPECTED_CHANGE = FindingKind("unexpected_change", Severity.NOTE)
KEY_VIOLATION = FindingKind("key_violation", Severity.NOTE)
WARNING = FindingKind("warning", Severity.NOTE, "note")
NO_DESCRIPTOR = FindingKind("no_descriptor", Severity.NOTE, "note")
MISSING_COLUMN = FindingKind("missing_column", Severity.NOTE, "overview")

_WARNING_KINDS: dict[str, FindingKind] = {kind: kind for kind in (NO_DESCRIPTOR, MISSING_COLUMN)}
_MAX_NAMED_PARTITIONS = 3


def list_findings(
    table: TableDiffReport, profile: TableProfile | None, options: DiffOptions
) -> list[Finding]:
    """List a table's findings, most important first.

    Args:
        table: The table's entry in the report.
        profile: The table's profile. Without it, findings have counts but no cell values.
        options: The report's options, to whose rules `table.expected` refers.

    Returns:
        Only the error, if the comparison of the table failed.
    """
    if table.error:
        return [ERROR.create(table.error)]
    findings = [
        *describe_anomalies(table, profile, options),
        *_describe_row_changes(table, profile, options),
        *describe_schema_changes(table, profile),
        *_describe_rule_matches(table, options),
        *_describe_key_violations(table),
        *describe_descriptor_changes(table),
        *describe_omissions(table),
        *(
            _WARNING_KINDS.get(warning.kind, WARNING).create(warning.message)
            for warning in table.warning_details
        ),
    ]
    return sort_findings(apply_mappings(findings, profile.mappings if profile else []))


def describe_table_changes(
    table: TableDiffReport, profile: TableProfile | None, options: DiffOptions
) -> list[str]:
    """Return the text of each finding of `list_findings`."""
    return [finding.text for finding in list_findings(table, profile, options)]


def _describe_row_changes(
    table: TableDiffReport, profile: TableProfile | None, options: DiffOptions
) -> Iterator[Finding]:
    rows, row_counts = table.rows, table.row_count_diff
    if rows is None or table.row_diff is None or row_counts is None:
        limit = options.max_compare_rows
        exceeds_limit = (
            row_counts
            and limit is not None
            and max(row_counts.left_row_count, row_counts.right_row_count) > limit
        )
        reason = f": the limit is {limit:,}" if exceeds_limit else ""
        yield ROWS_NOT_COMPARED.create(f"Rows were not compared{reason}")
        return
    if rows.removed:
        text = f"{format_count(rows.removed, 'row')} removed"
        text += _describe_location(profile, "removed", rows.removed)
        if (
            profile
            and profile.removed_keys
            and not describe_concentration(profile, "removed", rows.removed)
        ):
            text += f", such as ({', '.join(map(format_value, profile.removed_keys[0]))})"
        yield ROWS_REMOVED.create(text)
    if rows.added:
        text = f"{format_count(rows.added, 'row')} added"
        yield ROWS_ADDED.create(text + _describe_location(profile, "added", rows.added))
    pairs = profile.inferred_pairs if profile else None
    if profile and pairs:
        yield from describe_inferred_pairs(pairs, rows, has_key=bool(profile.key))
    if profile is None:
        for name, count in list(table.column_changes.items())[:MAX_DESCRIBED_COLUMNS]:
            yield VALUES_CHANGED.create(f"{name}: {format_count(count, 'row')} changed", [name])
    elif rows.changed:
        percentage = format_percentage(rows.changed, sum(rows))
        text = f"{format_count(rows.changed, 'row')} changed ({percentage})"
        yield ROWS_CHANGED.create(text + _describe_location(profile, "changed", rows.changed))
        yield from describe_column_changes(profile, rows)
    else:
        yield from describe_differing_columns(profile)
        if not (pairs and are_most_rows_paired(pairs, rows)):
            yield from describe_distribution_changes(profile, rows)
    section = table.row_diff.compared
    if isinstance(section, NonPkRowDiffSummary) and (
        count := section.multiplicity_changed_row_count
    ):
        text = f"{format_count(count, 'distinct row')} on both sides, but not equally often"
        yield MULTIPLICITY_CHANGED.create(text)
    if section and section.is_upper_bound:
        yield UPPER_BOUND.create(
            "These counts are an upper bound: too many rows are near each other to match in full",
        )


def _describe_location(profile: TableProfile | None, change: RowChange, row_count: int) -> str:
    """Return a suffix on where the rows of kind `change` are.

    A concentration replaces the partitions, unless they are few and of another column.
    """
    if profile is None:
        return ""
    concentration = describe_concentration(profile, change, row_count)
    columns = [c.column for c in profile.scope.concentrations if c.change == change]
    count = sum(bool(getattr(partition, change)) for partition in profile.partitions)
    if concentration and (count > _MAX_NAMED_PARTITIONS or profile.partition_by in columns):
        return concentration
    return _describe_partitions(profile, change) + concentration


def _describe_partitions(profile: TableProfile, change: RowChange) -> str:
    """Return a suffix that names the partitions with rows of kind `change`, or "" if unknown."""
    if profile.other_partitions:
        return ""
    partitions = [partition for partition in profile.partitions if getattr(partition, change)]
    if not partitions:
        return ""
    names = [format_value(partition.value) for partition in partitions]
    counts = [getattr(partition, change) for partition in partitions]
    column = "" if profile.partition_is_year else f"{profile.partition_by} "
    if len(partitions) <= _MAX_NAMED_PARTITIONS:
        if all(partition.is_new for partition in partitions):
            return f" in {format_list(names)}, {'a new year' if len(names) == 1 else 'new years'}"
        if len(partitions) == 1:
            return f" in {column}{names[0]}"
        return f" in {column}" + format_list(
            [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)]
        )
    if profile.partition_is_year:
        year_count = sum(partition.value is not None for partition in partitions)
        extent = f"{year_count:,} years" + (" and null" if year_count < len(partitions) else "")
    else:
        extent = f"{len(partitions):,} values of {profile.partition_by}"
    max_index = counts.index(max(counts))
    if 2 * counts[max_index] < sum(counts):
        return f" across {extent}"
    suffix = ", a new year" if partitions[max_index].is_new else ""
    return f" across {extent}, {counts[max_index]:,} of them in {names[max_index]}{suffix}"


def _describe_rule_matches(table: TableDiffReport, options: DiffOptions) -> Iterator[Finding]:
    for match in table.expected:
        rule = options.rules.expected[match.rule]
        text = f"{_format_change_count(match.count, rule.change)} ({rule.reason})"
        if match.over_limit and (counts := table.row_count_diff):
            row_counts = counts.left_row_count, counts.right_row_count
            limit = describe_violated_limit(rule, match.count, row_counts)
            yield LIMIT_EXCEEDED.create(f"{limit}: {text}")
        else:
            yield EXPECTED_CHANGE.create(f"Expected: {text}")
    for change, count in table.expected_by_default.items():
        text = f"{_format_change_count(count, change)} ({DEFAULT_REASON})"
        yield EXPECTED_CHANGE.create(f"Expected: {text}")
    if (table.expected or table.expected_by_default) and table.unexpected:
        clauses = (_format_change_count(count, kind) for kind, count in table.unexpected.items())
        yield UNEXPECTED_CHANGE.create(f"Not expected: {', '.join(clauses)}")


def _format_change_count(count: int, change: str) -> str:
    verb = "retyped" if change == "dtype_changed" else change.partition("_")[2]
    return f"{format_count(count, 'row' if change in ROW_CHANGES else 'column')} {verb}"


def _describe_key_violations(table: TableDiffReport) -> Iterator[Finding]:
    if table.key is None:
        return
    for side, check in (("left", table.key.left_check), ("right", table.key.right_check)):
        if check and (check.duplicate_rows or check.null_rows):
            yield KEY_VIOLATION.create(
                f"On the {side}: {format_count(check.duplicate_rows, 'row')} with a duplicate key, "
                f"{format_count(check.null_rows, 'row')} with a null in the key",
                table.key.columns,
            )
