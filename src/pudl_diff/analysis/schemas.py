"""Compare two tables' schemas and descriptors, and choose their key."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from pudl_diff.config.rules import TableRule
from pudl_diff.dataset_report.table import (
    ColumnRename,
    DescriptorAspect,
    DescriptorChange,
    KeyInfo,
    KeySource,
    SchemaDiffSummary,
    TableWarning,
)
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.engine import Side
from pudl_diff.errors import SettingsError, format_suggestion
from pudl_diff.parquet.table import Table


class KeyChoice(NamedTuple):
    """The key to compare by, and the warnings about it."""

    info: KeyInfo
    warnings: list[TableWarning]


def compare_schemas(
    left: Table, right: Table, *, ignored: Collection[str], renames: list[ColumnRename]
) -> SchemaDiffSummary:
    """Return the added, removed and retyped columns, other than those in `ignored`."""
    left_names, right_names = ([n for n in t.fields if n not in ignored] for t in (left, right))
    shared = [name for name in left_names if name in right.fields]
    name_pairs = [(name, name) for name in shared] + [(r.left, r.right) for r in renames]
    types = {
        new: (left.column_types[old].logical_type, right.column_types[new].logical_type)
        for old, new in name_pairs
    }
    nullable = {name: (left.fields[name].nullable, right.fields[name].nullable) for name in shared}
    return SchemaDiffSummary(
        columns_only_in_left=[name for name in left_names if name not in right.fields],
        columns_only_in_right=[name for name in right_names if name not in left.fields],
        renamed_columns=renames,
        dtype_changes={
            name: (str(old), str(new)) for name, (old, new) in types.items() if old != new
        },
        left_column_count=len(left.fields),
        right_column_count=len(right.fields),
        nullability_changes={name: pair for name, pair in nullable.items() if pair[0] != pair[1]},
    )


def choose_key(
    columns: Mapping[Side, Collection[str]],
    rule: TableRule,
    left: DeclaredSchema | None,
    right: DeclaredSchema | None,
    default_key: Sequence[str] = (),
) -> KeyChoice:
    """Return the first key whose columns both tables have: the user's, the right's, the left's,
    `default_key`.

    Raises:
        SettingsError: A column of the user's key is missing or ignored.
    """
    if rule.key:
        for name in rule.key:
            if description := _describe_missing_column(name, columns, ()):
                raise SettingsError(f"The key column {description}")
            if name in rule.ignore:
                raise SettingsError(f"The key column {name!r} can't also be ignored")
        return KeyChoice(KeyInfo(columns=list(dict.fromkeys(rule.key)), source="user"), [])
    warnings, unpaired_columns = [], []
    if left is None and right is None:
        message = "No descriptor lists this table, so it was compared without a key"
        warnings.append(TableWarning(kind="no_descriptor", message=message))
    declared: dict[KeySource, DeclaredSchema | None] = {
        "right_descriptor": right,
        "left_descriptor": left,
    }
    for source, schema in declared.items():
        key = list(dict.fromkeys(schema.key)) if schema else []
        descriptions = (_describe_missing_column(name, columns, key) for name in key)
        if description := next(filter(None, descriptions), None):
            message = f"The {source.replace('_', ' ')}'s key is unusable: {description}"
            warnings.append(TableWarning(kind="unusable_key", message=message))
            unpaired_columns += [
                name
                for name in key
                if (name in columns["left"]) != (name in columns["right"])
                and name not in rule.ignore
            ]
        elif key_columns := [name for name in key if name not in rule.ignore]:
            if key_columns != key:
                message = f"Without its ignored columns the key is {', '.join(key_columns)}"
                warnings.append(TableWarning(kind="reduced_key", message=message))
            return KeyChoice(KeyInfo(columns=key_columns, source=source), warnings)
    if (
        default_key
        and not unpaired_columns
        and all(
            name not in rule.ignore and not _describe_missing_column(name, columns, ())
            for name in default_key
        )
    ):
        warnings = [warning for warning in warnings if warning.kind != "no_descriptor"]
        return KeyChoice(KeyInfo(columns=list(default_key), source="default"), warnings)
    if unpaired_columns:
        message = "Without the key, rows that agree on the other columns prove nothing"
        warnings.append(TableWarning(kind="unusable_key", message=message))
    info = KeyInfo(columns=[], source=None, unpaired_columns=list(dict.fromkeys(unpaired_columns)))
    return KeyChoice(info, warnings)


def _describe_missing_column(
    name: str, columns: Mapping[Side, Collection[str]], excluded_hints: Collection[str]
) -> str | None:
    """Return which side lacks the column `name`, with the closest name, or None if neither does."""
    if not (sides := [side for side in columns if name not in columns[side]]):
        return None
    tables = f"the {sides[0]} table" if len(sides) == 1 else "either table"
    candidates = [other for other in columns[sides[-1]] if other not in excluded_hints]
    return f"{name!r} is not in {tables}.{format_suggestion(name, candidates)}"


def compare_descriptors(
    left: DeclaredSchema | None, right: DeclaredSchema | None, renames: Sequence[ColumnRename]
) -> Iterator[DescriptorChange]:
    """Yield the changes in the declared key, constraints, units and foreign keys.

    A column in `renames` is compared under its right name.
    """
    if left is None or right is None:
        return
    names = {rename.left: rename.right for rename in renames}
    left_fields = {names.get(field.name, field.name): field for field in left.fields}
    pairs = [
        (left_fields[field.name], field) for field in right.fields if field.name in left_fields
    ]
    yield from _compare_items("key", None, [names.get(n, n) for n in left.key], right.key)
    required = (
        [pair[1].name for pair in pairs if (c := pair[index].constraints) and c.required]
        for index in (0, 1)
    )
    yield from _compare_items("required", None, *required)
    for pair in pairs:
        allowed = ([*map(str, (f.constraints and f.constraints.enum) or [])] for f in pair)
        yield from _compare_items("allowed_values", pair[1].name, *allowed)
        yield from _compare_items("unit", pair[1].name, *([f.unit] if f.unit else [] for f in pair))
    yield from _compare_items(
        "foreign_keys", None, *([*map(str, s.foreign_keys)] for s in (left, right))
    )


def _compare_items(
    aspect: DescriptorAspect, column: str | None, *sides: list[str]
) -> Iterator[DescriptorChange]:
    left, right = map(set, sides)
    if left != right:
        yield DescriptorChange(
            aspect=aspect,
            column=column,
            only_in_left=[item for item in sides[0] if item not in right],
            only_in_right=[item for item in sides[1] if item not in left],
        )
