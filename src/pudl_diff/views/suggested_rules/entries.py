"""The rules that a report's uncovered differences need, one for each finding."""

import glob
from collections.abc import Iterator
from typing import Any

from pudl_diff.analysis.profile import RowChange
from pudl_diff.config.rules import ChangeKind, ExpectedChange, TableRule
from pudl_diff.dataset_report import PudlDiffReport
from pudl_diff.formatting import format_count
from pudl_diff.reports.reader import SavedReport
from pudl_diff.table_report import TableDiffReport
from pudl_diff.views.suggested_rules.scopes import ScopeFinder

REASON_PREFIX = "TODO: explain"


def build_table_rules(report: PudlDiffReport) -> dict[str, TableRule]:
    """Return the report's `tables` settings, with every inferred rename stated."""
    rules = dict(report.options.rules.tables)

    def get_rule(name: str) -> tuple[str, TableRule]:
        pattern = glob.escape(name)
        return pattern, rules.get(pattern, TableRule())

    for rename in report.renamed_tables:
        if rename.is_inferred:
            pattern, rule = get_rule(rename.right)
            rules[pattern] = rule.model_copy(update={"renamed_from": rename.left})
    for name, table in report.tables.items():
        renames = table.schema_diff.renamed_columns if table.schema_diff else []
        if inferred := {rename.left: rename.right for rename in renames if rename.is_inferred}:
            pattern, rule = get_rule(_get_current_name(report, name))
            rules[pattern] = rule.model_copy(update={"rename": rule.rename | inferred})
    return rules


def suggest_expected_changes(saved: SavedReport) -> Iterator[ExpectedChange]:
    """Yield an entry for each difference that the report's own rules don't cover."""
    report = saved.report
    accepted_drops = {*report.expected_drops, *(rename.left for rename in report.renamed_tables)}
    for name in report.dropped_tables:
        if name not in accepted_drops:
            yield _create_entry(name, "table_dropped", "why the table was dropped")
    for name, table in report.tables.items():
        if table.success and not table.is_identical:
            valid_rules = [
                (report.options.rules.expected[match.rule], match.count)
                for match in table.expected
                if not match.over_limit
            ]
            current_name = _get_current_name(report, name)
            yield from _suggest_schema_entries(current_name, table, [r for r, _ in valid_rules])
            yield from _suggest_row_entries(saved, current_name, table, valid_rules)


def describe_uncoverable_results(report: PudlDiffReport) -> Iterator[str]:
    """Yield a sentence for each result that fails the verdict whatever the rules expect."""
    if report.error:
        yield f"The run failed: {report.error}"
    for name, table in report.tables.items():
        if table.error:
            yield f"{name}: the comparison failed: {table.error}"
        elif table.rows is None:
            yield f"{name}: its rows were not compared. Compare it without --max-compare-rows."
        elif table.key and table.key.unpaired_columns and not table.is_identical:
            yield (
                f"{name}: only one side has the key column {', '.join(table.key.unpaired_columns)}."
                " Set `key` or `rename` for the table, and compare it again."
            )


def _get_current_name(report: PudlDiffReport, name: str) -> str:
    """Return the new name of the table `name` if it was renamed. Rules match either name."""
    return next((rename.right for rename in report.renamed_tables if rename.left == name), name)


def _suggest_schema_entries(
    name: str, table: TableDiffReport, valid_rules: list[ExpectedChange]
) -> Iterator[ExpectedChange]:
    if (schema := table.schema_diff) is None:
        return
    renames = {r.left: r for r in schema.renamed_columns}
    renames |= {r.right: r for r in schema.renamed_columns}

    def describe_column(column: str, verb: str) -> str:
        if rename := renames.get(column):
            return f"{rename.left} was renamed to {rename.right}"
        return f"{column} was {verb}"

    descriptions: dict[ChangeKind, dict[str, str]] = {
        "column_removed": {c: describe_column(c, "removed") for c in schema.columns_only_in_left},
        "column_added": {c: describe_column(c, "added") for c in schema.columns_only_in_right},
        "dtype_changed": {
            column: f"{column} was retyped from {left_type} to {right_type}"
            for column, (left_type, right_type) in schema.dtype_changes.items()
        },
    }
    for change, columns in descriptions.items():
        for column, description in columns.items():
            if not any(_covers_column(rule, change, column) for rule in valid_rules):
                yield _create_entry(name, change, f"why {description}", columns=[column])


def _suggest_row_entries(
    saved: SavedReport,
    name: str,
    table: TableDiffReport,
    valid_rules: list[tuple[ExpectedChange, int]],
) -> Iterator[ExpectedChange]:
    if (rows := table.rows) is None:
        return
    row_counts: dict[ChangeKind, tuple[RowChange, int]] = {
        "rows_removed": ("removed", rows.removed),
        "rows_added": ("added", rows.added),
        "values_changed": ("changed", rows.changed),
    }
    profile = saved.read_profile(table.left_table_name)
    finder = ScopeFinder(table, profile, saved.read_sample(profile) if profile else None)
    for change, (row_change, row_count) in row_counts.items():
        # Format 1.1.0 has neither rules nor `unexpected`.
        uncovered_count = table.unexpected.get(change, 0) if table.expected else row_count
        if not uncovered_count:
            continue
        if change != "values_changed":
            if scope := finder.find_scope(row_change, row_count, uncovered_count):
                verb = "was" if scope.max_rows == 1 else "were"
                subject = f"why {format_count(scope.max_rows, 'row')} {verb} {row_change}"
                yield _create_entry(name, change, subject, **scope._asdict())
            continue
        for column, changed_count in table.column_changes.items():
            is_covered = any(
                _covers_column(rule, change, column)
                and (rule.where is None or (rule.columns == [column] and count == changed_count))
                for rule, count in valid_rules
            )
            if not is_covered and (
                scope := finder.find_scope(row_change, changed_count, uncovered_count, column)
            ):
                subject = f"why {column} changed in {format_count(scope.max_rows, 'row')}"
                yield _create_entry(name, change, subject, columns=[column], **scope._asdict())


def _covers_column(rule: ExpectedChange, change: ChangeKind, column: str) -> bool:
    return rule.change == change and (rule.columns is None or column in rule.columns)


def _create_entry(table: str, change: ChangeKind, subject: str, **settings: Any) -> ExpectedChange:
    return ExpectedChange(
        table=glob.escape(table), change=change, reason=f"{REASON_PREFIX} {subject}", **settings
    )
