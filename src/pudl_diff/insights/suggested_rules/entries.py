"""The rules that a report's uncovered differences need, one for each finding."""

import glob
from collections.abc import Iterator
from typing import Any, get_args

from pudl_diff.analysis.rule_evaluation import RuleEvaluator
from pudl_diff.config.rules import AnomalyKind, ChangeKind, ExpectedChange, TableRule
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.profile import RowChange
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.suggested_rules.placeholders import RowSubset
from pudl_diff.insights.suggested_rules.scopes import ScopeFinder
from pudl_diff.insights.suggested_rules.values import ValueConditionFinder
from pudl_diff.pudl.default_rules import (
    get_default_rules,
)
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.formatting import format_count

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
            valid_rules += [(rule, 0) for rule in get_default_rules(name).values()]
            current_name = _get_current_name(report, name)
            yield from _suggest_schema_entries(current_name, table, [r for r, _ in valid_rules])
            yield from _suggest_row_entries(saved, current_name, table, valid_rules)


def suggest_anomaly_entries(report: PudlDiffReport) -> list[ExpectedChange]:
    """Return an entry for each distinct table, kind and columns of the unaccepted anomalies."""
    anomalies = dict.fromkeys(
        (_get_current_name(report, name), anomaly.kind, tuple(anomaly.columns))
        for name, anomaly in report.list_unaccepted_anomalies()
        if anomaly.kind in get_args(AnomalyKind.__value__)  # a later release may add kinds
    )
    return [
        _create_entry(name, "anomaly", "why this is no defect", kind=kind, columns=columns or None)
        for name, kind, columns in anomalies
    ]


def describe_uncoverable_results(report: PudlDiffReport) -> Iterator[str]:
    """Yield a sentence for each result that fails the verdict whatever the rules expect."""
    if report.error:
        yield f"The run failed: {report.error}"
    for name, table in report.tables.items():
        if table.error:
            yield f"{name}: the comparison failed: {table.error}"
        elif table.rows is None:
            yield f"{name}: the rows were not compared. Compare without --max-compare-rows."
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
    new_names = {rename.left: rename.right for rename in schema.renamed_columns}
    evaluator = RuleEvaluator(dict(enumerate(valid_rules)))
    uncovered = [
        (c, column) for c, column, rules in evaluator.iter_schema_changes(schema) if not rules
    ]
    for old, new in new_names.items():
        if ("column_removed", old) in uncovered or ("column_added", new) in uncovered:
            subject = f"why {old} was renamed to {new}"
            yield _create_entry(name, "column_renamed", subject, columns=[old], new_name=new)
    for change, column in uncovered:
        if change == "dtype_changed":
            old, new = schema.dtype_changes[column]
            subject = f"why {column} was retyped from {old} to {new}"
            yield _create_entry(name, change, subject, columns=[column], old_type=old, new_type=new)
        elif column not in {*new_names, *new_names.values()}:
            subject = f"why {column} was {change.removeprefix('column_')}"
            yield _create_entry(name, change, subject, columns=[column])


def _suggest_row_entries(
    saved: SavedReport,
    name: str,
    table: TableDiffReport,
    valid_rules: list[tuple[ExpectedChange, int]],
) -> Iterator[ExpectedChange]:
    if (rows := table.rows) is None:
        return
    profile = saved.read_profile(table.left_table_name)
    sample = saved.read_sample(profile) if profile else None
    scope_finder = ScopeFinder(table, profile, sample)
    value_finder = ValueConditionFinder(saved, table, profile, sample)

    unmatched_counts: dict[ChangeKind, tuple[RowChange, int]] = {
        "rows_removed": ("removed", rows.removed),
        "rows_added": ("added", rows.added),
    }
    for change, (row_change, row_count) in unmatched_counts.items():
        uncovered_count = table.unexpected.get(change, 0)
        scope = uncovered_count and scope_finder.find_scope(row_change, row_count, uncovered_count)
        if not scope:
            continue
        subsets, min_table_rows = [RowSubset(None, row_count)], None
        if change == "rows_added":
            subsets = value_finder.group_added_rows(row_count)
        elif rows.added:  # the added rows may replace the removed ones, and must not be lost
            min_table_rows = rows.added + rows.changed + rows.unchanged
        for subset in subsets:
            max_rows = min(scope.max_rows, subset.row_count)
            noun = format_count(max_rows, "row")
            noun += f" with {subset.placeholders} values" if subset.placeholders else ""
            yield _create_entry(
                name,
                change,
                f"why {noun} {'was' if max_rows == 1 else 'were'} {row_change}",
                where=_join_conditions(scope.where, subset.condition),
                max_rows=max_rows,
                min_table_rows=min_table_rows,
            )
    if not (uncovered_count := table.unexpected.get("values_changed", 0)):
        return
    for column, subsets in value_finder.group_changed_rows().items():
        changed_count = table.column_changes[column]
        is_covered = any(
            _covers_column(rule, "values_changed", column)
            and (
                (rule.where is None and rule.values is None)
                or (rule.columns == [column] and count == changed_count)
            )
            for rule, count in valid_rules
        )
        if is_covered or not (
            scope := scope_finder.find_scope("changed", changed_count, uncovered_count, column)
        ):
            continue
        for subset in subsets:
            max_rows = min(scope.max_rows, subset.row_count)
            verb = f"became {subset.placeholders}" if subset.placeholders else "changed"
            yield _create_entry(
                name,
                "values_changed",
                f"why {column} {verb} in {format_count(max_rows, 'row')}",
                where=scope.where,
                columns=[column],
                values=subset.condition,
                max_rows=max_rows,
            )


def _join_conditions(first: str | None, second: str | None) -> str | None:
    """Return the conjunction of any condition `first` and the conjunction `second`."""
    return f"({first}) AND {second}" if first and second else first or second


def _covers_column(rule: ExpectedChange, change: ChangeKind, column: str) -> bool:
    return rule.change == change and (rule.columns is None or column in rule.columns)


def _create_entry(table: str, change: ChangeKind, subject: str, **settings: Any) -> ExpectedChange:
    return ExpectedChange(
        table=glob.escape(table), change=change, reason=f"{REASON_PREFIX} {subject}", **settings
    )
