"""The rules and options of a run that matched nothing, and so may be misspelled."""

from collections.abc import Collection, Iterator

from pudl_diff.analysis.rule_evaluation import find_accepting_rules
from pudl_diff.config.options import DiffOptions
from pudl_diff.config.rules import TableRule, matches_table_pattern
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.table import TableDiffReport


def describe_unknown_columns(
    options: DiffOptions, tables: Collection[TableDiffReport]
) -> str | None:
    """Return an error message if no table has some column of `options.columns`."""
    if not tables or any(table.selected_columns is None for table in tables):
        return None  # a failed table may have the column
    if names := _list_unknown_columns(options.columns, tables):
        return f"No compared table has the selected column {', '.join(map(repr, names))}"
    return None


def mark_unmatched_conditions(tables: list[TableDiffReport]) -> list[TableDiffReport]:
    """Return `tables`, with a mark on those whose condition selected no row in any table."""
    unmatched_conditions = {
        condition
        for condition in {table.applied_where for table in tables}
        if condition and not any(_may_have_selected_rows(table, condition) for table in tables)
    }
    return [
        table.model_copy(update={"is_condition_unmatched": True})
        if table.applied_where in unmatched_conditions
        else table
        for table in tables
    ]


def describe_unused_rules(report: PudlDiffReport, table_names: Collection[str]) -> Iterator[str]:
    """Yield a description of each setting that had no effect on the datasets' `table_names`."""
    options = report.options
    for pattern in options.exclude:
        if not any(matches_table_pattern(pattern, name) for name in table_names):
            yield f"exclude {pattern}"
    matched_indices = {match.rule for match in report.get_rule_matches()}
    for name, anomaly in report.list_anomalies():  # `accepted_by` has only the first match
        names = report.get_table_names(name)
        matched_indices.update(find_accepting_rules(anomaly, names, options.rules))
    for index, rule in enumerate(options.rules.expected):
        if index not in matched_indices:
            change = f"{rule.kind} anomaly" if rule.kind else rule.change
            yield f"expected {change} in {rule.table} ({rule.reason})"
    global_rule = TableRule(
        ignore=options.ignore_columns, where=options.where, rename=options.rename_columns
    )
    yield from _describe_unused_settings("*", global_rule, report.tables.values())
    renamed_tables = {rename.left for rename in report.renamed_tables if not rename.is_inferred}
    for pattern, table_rule in options.rules.tables.items():
        tables = [
            table
            for table in report.tables.values()
            if matches_table_pattern(pattern, table.left_table_name)
            or (not options.right_table and matches_table_pattern(pattern, table.right_table_name))
        ]
        if not tables:
            yield f"settings for tables {pattern}"
            continue
        yield from _describe_unused_settings(pattern, table_rule, tables)
        if table_rule.renamed_from and table_rule.renamed_from not in renamed_tables:
            yield f"renamed_from {table_rule.renamed_from} in {pattern}"


def _describe_unused_settings(
    pattern: str, rule: TableRule, tables: Collection[TableDiffReport]
) -> Iterator[str]:
    for column in rule.ignore:
        if not any(matches_table_pattern(column, n) for t in tables for n in t.ignored_columns):
            yield f"ignore {column} in {pattern}"
    for column in _list_unknown_columns(rule.columns, tables):
        yield f"column {column} in {pattern}"
    for old, new in rule.rename.items():
        if not any(_may_have_renamed_column(table, old, new) for table in tables):
            yield f"rename {old} to {new} in {pattern}"
    if rule.where and not any(_may_have_selected_rows(table, rule.where) for table in tables):
        yield f"where {rule.where} in {pattern}"


def _may_have_renamed_column(table: TableDiffReport, old: str, new: str) -> bool:
    if table.schema_diff is None or table.selected_columns is not None:
        return True  # a failed table, or the columns that were not selected, may have it
    renames = {(rename.left, rename.right) for rename in table.schema_diff.renamed_columns}
    return (old, new) in renames or new in table.ignored_columns


def _may_have_selected_rows(table: TableDiffReport, condition: str) -> bool:
    if (counts := table.row_count_diff) is None:
        return True  # a failed table may have matching rows
    return table.applied_where == condition and counts.left_row_count + counts.right_row_count > 0


def _list_unknown_columns(names: list[str], tables: Collection[TableDiffReport]) -> list[str]:
    return [name for name in names if not any(name in (t.selected_columns or ()) for t in tables)]
