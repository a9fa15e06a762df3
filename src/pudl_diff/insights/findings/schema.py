"""The only wording of schema changes: as findings, as table rows and as counts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pudl_diff.dataset_report.profile import RowChange, TableProfile
from pudl_diff.dataset_report.table import ColumnRename, SchemaDiffSummary, TableDiffReport
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage
from pudl_diff.utilities.labels import format_label, trim_common_prefix, truncate_middle

COLUMN_RENAMED = FindingKind("column_renamed", Severity.BREAKING, "group")
COLUMNS_REMOVED = FindingKind("columns_removed", Severity.BREAKING, "group")
COLUMNS_ADDED = FindingKind("columns_added", Severity.ADDITION, "group")
TYPE_CHANGED = FindingKind("type_changed", Severity.BREAKING, "group")
NULLABILITY_CHANGED = FindingKind("nullability_changed", Severity.NOTE, "note")
DESCRIPTOR_CHANGED = FindingKind("descriptor_changed", Severity.NOTE, "note")
MEANING_CHANGED = FindingKind(DESCRIPTOR_CHANGED, Severity.BREAKING, "note")

_MAX_LISTED_VALUES = 12
_MAX_TYPE_LENGTH = 60
_ASPECT_NAMES = {
    "key": "key",
    "required": "required columns",
    "allowed_values": "allowed values",
    "unit": "unit",
    "foreign_keys": "foreign keys",
}


class SchemaChange(NamedTuple):
    """One row of the table of schema changes. All but `kind` are display strings."""

    kind: RowChange
    aspect: str
    column: str
    left: str
    right: str


def describe_schema_changes(
    table: TableDiffReport, profile: TableProfile | None
) -> Iterator[Finding]:
    """Yield the renamed, removed, added and retyped columns, then the nullability changes."""
    if (schema := table.schema_diff) is None:
        return
    renames = _get_renames(schema, profile)
    for rename in renames:
        text = f"{rename.left} was renamed to {rename.right}" + " (inferred)" * rename.is_inferred
        yield COLUMN_RENAMED.create(text, [rename.left, rename.right])
    renamed = {name for rename in renames for name in (rename.left, rename.right)}
    unmatched: list[tuple[FindingKind, str, list[str]]] = [
        (COLUMNS_REMOVED, "removed", schema.columns_only_in_left),
        (COLUMNS_ADDED, "added", schema.columns_only_in_right),
    ]
    for kind, verb, columns in unmatched:
        if names := [name for name in columns if name not in renamed]:
            labels = [name + describe_coverage(profile, name) for name in names]
            text = f"{format_count(len(names), 'column')} {verb}: {format_list(labels)}"
            yield kind.create(text, names)
    yield from _describe_type_changes(schema)
    for is_nullable, state in ((True, "now allowed"), (False, "no longer allowed")):
        changes = schema.nullability_changes.items()
        if names := [name for name, (_, right) in changes if right is is_nullable]:
            text = f"Nulls are {state} in {format_list(names)}"
            yield NULLABILITY_CHANGED.create(text, names)


def describe_descriptor_changes(table: TableDiffReport) -> Iterator[Finding]:
    """Yield the changes in the declared key, constraints, units and foreign keys."""
    for change in table.descriptor_changes:
        subject = "declared key" if change.aspect == "key" else _ASPECT_NAMES[change.aspect]
        if change.column is None:
            is_list_of_columns = change.aspect != "foreign_keys"
            columns = [*change.only_in_right, *change.only_in_left] if is_list_of_columns else []
        else:
            subject, columns = f"{subject} of {change.column}", [change.column]
        sides = (("gained", change.only_in_right), ("lost", change.only_in_left))
        predicate = " and ".join(f"{verb} {format_list(items)}" for verb, items in sides if items)
        if change.aspect == "unit":
            left, right = (items[0] if items else "none" for _, items in reversed(sides))
            predicate = f"changed from {left} to {right}"
        kind = MEANING_CHANGED if change.aspect in ("key", "unit") else DESCRIPTOR_CHANGED
        yield kind.create(f"The {subject} {predicate}", columns)


def describe_type_change(left: str, right: str) -> str:
    """Return the change between two type labels, shortened to the part that differs."""
    # A report stores each type only as its label.
    are_enums = left.startswith("Enum") and right.startswith("Enum")
    if are_enums and len(left) + len(right) > 2 * _MAX_TYPE_LENGTH:
        return "the Enum's members or their order changed"
    labels = trim_common_prefix(left, right, _MAX_TYPE_LENGTH)
    left, right = (truncate_middle(label, _MAX_TYPE_LENGTH) for label in labels)
    return f"retyped from {left} to {right}"


def list_schema_changes(
    table: TableDiffReport, profile: TableProfile | None
) -> Iterator[SchemaChange]:
    """Yield a row for each change in a column's presence, type, nullability or declaration."""
    if schema := table.schema_diff:
        rename_notes = {
            r.right: f"absent; renamed from {format_label(r.left)}" + " (inferred)" * r.is_inferred
            for r in _get_renames(schema, profile)
        }
        for name in schema.columns_only_in_left:
            yield SchemaChange("removed", "column", format_label(name), "present", "absent")
        for name in schema.columns_only_in_right:
            left = rename_notes.get(name, "absent")
            yield SchemaChange("added", "column", format_label(name), left, "present")
        for name, (left, right) in schema.dtype_changes.items():
            yield SchemaChange("changed", "type", *map(format_label, (name, left, right)))
        for name, nullability in schema.nullability_changes.items():
            left, right = ("nulls allowed" if flag else "no nulls" for flag in nullability)
            yield SchemaChange("changed", "nullability", format_label(name), left, right)
    for change in table.descriptor_changes:
        column = "" if change.column is None else format_label(change.column)
        left, right = map(_format_unmatched_values, (change.only_in_left, change.only_in_right))
        yield SchemaChange("changed", _ASPECT_NAMES[change.aspect], column, left, right)


def summarize_schema_changes(table: TableDiffReport) -> list[str]:
    """Return the nonzero counts of added, removed and retyped columns, such as `+2 columns`."""
    if (schema := table.schema_diff) is None:
        return []
    changes = (
        ("+", schema.columns_only_in_right, ""),
        ("\N{MINUS SIGN}", schema.columns_only_in_left, ""),
        ("", schema.dtype_changes, " retyped"),
    )
    return [
        prefix + format_count(len(names), "column") + suffix
        for prefix, names, suffix in changes
        if names
    ]


def describe_coverage(profile: TableProfile | None, name: str) -> str:
    """Return a suffix such as ` (40.0% filled, 2020 to 2024)` for a new column, or else ""."""
    if not (profile and (coverage := profile.new_columns.get(name))):
        return ""
    text = f"{format_percentage(coverage.value_count, coverage.row_count)} filled"
    if coverage.periods:
        text += f", {' to '.join(dict.fromkeys(coverage.periods))}"
    return f" ({text}{', in a sample' * coverage.is_sampled})"


def _get_renames(schema: SchemaDiffSummary, profile: TableProfile | None) -> list[ColumnRename]:
    """Return the renamed columns, compared or not."""
    return [*schema.renamed_columns, *(profile.renames if profile else [])]


def _describe_type_changes(schema: SchemaDiffSummary) -> Iterator[Finding]:
    columns_by_types = defaultdict(list)
    for name, types in schema.dtype_changes.items():
        columns_by_types[types].append(name)
    for types, names in columns_by_types.items():
        yield TYPE_CHANGED.create(f"{format_list(names)}: {describe_type_change(*types)}", names)


def _format_unmatched_values(values: list[str]) -> str:
    labels = [format_label(value) for value in values]
    return f"only here: {format_list(labels, _MAX_LISTED_VALUES)}" if labels else ""
