"""Finding the changes that tables share, and the tables that have no other change.

Groups are derived from the profiles and never saved: the JSON report contains no cell values.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.groups.model import MIN_GROUP_TABLES, ChangeGroup, ChangeGroupKind
from pudl_diff.insights.groups.values import ChangedColumn, group_value_changes

_LOSS_KINDS = ("columns_removed", "became_null")


class Grouping(NamedTuple):
    """The shared changes of a report."""

    groups: list[ChangeGroup]
    """Sorted by severity, with losses of data first, then by the number of tables and of rows."""
    covered_tables: set[str]
    """The tables whose every differing row, cell and column is in a group, by exact counts."""


class _SchemaChange(NamedTuple):
    kind: ChangeGroupKind
    columns: tuple[str, ...]
    types: tuple[str, ...] = ()


def find_change_groups(report: PudlDiffReport, profiles: Mapping[str, TableProfile]) -> Grouping:
    """Group the changes of `report`. A table that `profiles` lacks has only its schema grouped."""
    tables = {n: t for n, t in report.tables.items() if t.success and not t.is_identical}
    groups, uncovered_tables = _group_schema_changes(tables)

    columns_by_name: dict[str, list[ChangedColumn]] = defaultdict(list)
    for name, profile in profiles.items():
        for column in _list_changed_columns(name, profile):
            columns_by_name[column.profile.name].append(column)
    for columns in columns_by_name.values():
        groups += group_value_changes(columns)
        uncovered_tables.update(column.table for column in columns if column.remaining_count)

    year_groups = _group_new_years(profiles)
    groups += year_groups
    added_counts = {name: n for group in year_groups for name, n in group.row_counts.items()}
    covered_tables = {
        name
        for name, table in tables.items()
        if name not in uncovered_tables
        and _are_rows_covered(table, profiles.get(name), added_counts.get(name, 0))
    }
    groups.sort(
        key=lambda g: (g.severity, g.kind not in _LOSS_KINDS, -len(g.row_counts), -g.row_count)
    )
    return Grouping(groups, covered_tables & {name for g in groups for name in g.row_counts})


def _list_changed_columns(table_name: str, profile: TableProfile) -> list[ChangedColumn]:
    columns = [ChangedColumn.from_profile(table_name, column) for column in profile.columns]
    if pairs := profile.inferred_pairs:
        columns += [
            replace(
                ChangedColumn.from_profile(table_name, column),
                is_inferred=True,
                is_complete=pairs.sampled_row_count is None,
            )
            for column in pairs.columns
        ]
    explained = {n for m in profile.mappings if m.kind != "recoded" for n in m.explained_columns}
    return [column for column in columns if column.profile.name not in explained]


def _are_rows_covered(
    table: TableDiffReport, profile: TableProfile | None, grouped_added_count: int
) -> bool:
    """Return whether each differing row is in a group of new years or in a profiled pair."""
    rows = table.rows
    if rows is None or (profile and any(m.kind != "recoded" for m in profile.mappings)):
        return False
    if profile is None:
        return not (rows.added or rows.changed or rows.removed)
    pairs = profile.inferred_pairs
    if pairs and pairs.sampled_row_count is not None:
        return False
    pair_count = pairs.pair_count if pairs else 0
    return (rows.removed, rows.added) == (pair_count, pair_count + grouped_added_count)


def _group_schema_changes(
    tables: Mapping[str, TableDiffReport],
) -> tuple[list[ChangeGroup], set[str]]:
    """Return the groups, and the tables with a schema change that no other table has."""
    members: dict[_SchemaChange, dict[str, bool]] = defaultdict(dict)
    for name, table in tables.items():
        for change, is_inferred in _list_schema_changes(table):
            members[change][name] = is_inferred
    groups: dict[object, ChangeGroup] = {}
    uncovered_tables: set[str] = set()
    for change, inferred_by_table in members.items():
        if len(inferred_by_table) < MIN_GROUP_TABLES:
            uncovered_tables.update(inferred_by_table)
            continue
        inferred_tables = [name for name, is_inferred in inferred_by_table.items() if is_inferred]
        row_counts = dict.fromkeys(inferred_by_table, 0)
        group = ChangeGroup(change.kind, [], row_counts, True, inferred_tables, change.types)
        # Columns with the same change in the same tables form one group.
        merge_key = change if change.kind == "column_renamed" else (change.kind, change.types)
        groups.setdefault((merge_key, *row_counts), group).columns.extend(change.columns)
    return list(groups.values()), uncovered_tables


def _list_schema_changes(table: TableDiffReport) -> Iterator[tuple[_SchemaChange, bool]]:
    """Yield each change, and whether it is inferred."""
    if (schema := table.schema_diff) is None:
        return
    for rename in schema.renamed_columns:
        yield _SchemaChange("column_renamed", (rename.left, rename.right)), rename.is_inferred
    for name in schema.columns_only_in_left:
        if all(name != rename.left for rename in schema.renamed_columns):
            yield _SchemaChange("columns_removed", (name,)), False
    for name in schema.columns_only_in_right:
        if all(name != rename.right for rename in schema.renamed_columns):
            yield _SchemaChange("columns_added", (name,)), False
    for name, types in schema.dtype_changes.items():
        yield _SchemaChange("type_changed", (name,), types), False


def _group_new_years(profiles: Mapping[str, TableProfile]) -> list[ChangeGroup]:
    """Group the tables that gained rows in the same years, all later than any on the left."""
    row_counts: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for name, profile in profiles.items():
        # The partitions count an inferred pair that moved to a new year as an added row.
        if any(
            column.is_inferred and column.profile.name == profile.partition_by
            for column in _list_changed_columns(name, profile)
        ):
            continue
        if counts := {str(p.value): p.added for p in profile.partitions if p.is_new and p.added}:
            row_counts[tuple(sorted(counts))][name] = sum(counts.values())
    return [
        ChangeGroup("new_years", [], counts, labels=years)
        for years, counts in row_counts.items()
        if len(counts) >= MIN_GROUP_TABLES
    ]
