"""Infer which changed ancestors can cause the change of a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from pudl_diff.analysis.roles import has_identifier_name
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.table import TableDiffReport


@dataclass(frozen=True)
class ChangeScope:
    """The columns, entities and periods that changed in a table. The default is unknown."""

    is_known: bool = False
    columns: frozenset[str] = frozenset()
    """The columns whose values or schema changed."""
    measures: frozenset[str] = frozenset()
    """Those of `columns` that are numbers, other than identifiers."""
    added_columns: frozenset[str] = frozenset()
    has_row_changes: bool = False
    """Whether rows were added or removed, other than those that are inferred to be edits."""
    years: frozenset[str | None] = frozenset()
    """The years of all differing rows. Empty if they are unknown."""
    entities: Mapping[str, frozenset[str | None]] = field(default_factory=dict)
    """Some values of each identifier of the key, in the differing rows."""
    has_all_entities: bool = False

    @classmethod
    def from_table(cls, table: TableDiffReport, profile: TableProfile | None) -> Self:
        """Return the scope of a table's change: unknown if rows differ and `profile` is None."""
        rows, schema = table.rows, table.schema_diff
        if rows is None or schema is None or (profile is None and any(rows[:3])):
            return cls()
        profile = profile or TableProfile(key=[], column_kinds={})
        pairs = profile.inferred_pairs
        edited = [*profile.columns, *(pairs.columns if pairs else ())]
        has_row_changes = bool(rows.added or rows.removed) and not (
            rows.added == rows.removed
            and (
                profile.other_columns_match
                or (pairs and pairs.pair_count == (pairs.sampled_row_count or rows.removed))
            )
        )
        schema_columns = {
            *schema.columns_only_in_left,
            *schema.columns_only_in_right,
            *schema.dtype_changes,
            *(name for rename in schema.renamed_columns for name in (rename.left, rename.right)),
        }
        columns = {column.name for column in edited} | schema_columns
        if not has_row_changes:
            columns.update(profile.differing_columns)
        keys = [*profile.removed_keys, *(e.key for c in profile.columns for e in c.examples)]
        is_localized = not schema_columns and columns.isdisjoint(profile.key)
        has_years = (
            is_localized
            and profile.partition_is_year
            and not profile.other_partitions
            and profile.partition_by not in columns
        )
        return cls(
            is_known=True,
            columns=frozenset(columns),
            measures=frozenset(
                name
                for name in columns
                if profile.column_kinds.get(name) == "number" and not has_identifier_name(name)
            ),
            added_columns=frozenset(schema.columns_only_in_right),
            has_row_changes=has_row_changes,
            years=frozenset(p.value for p in profile.partitions if has_years),
            entities={
                name: frozenset(key[index] for key in keys)
                for index, name in enumerate(profile.key)
                if keys and has_identifier_name(name)
            },
            has_all_entities=is_localized
            and not rows.added
            and len(set(map(tuple, keys))) == rows.changed + rows.removed,
        )


def select_causes(
    name: str, ancestors: Iterable[str], scopes: Mapping[str, ChangeScope]
) -> list[str]:
    """Return the `ancestors` that can cause the change of table `name`, the most likely first.

    An ancestor that shares none of the change is kept only if those that do leave a part of it
    unexplained, because a column can be derived from columns with other names.
    """
    effect = scopes.get(name, ChangeScope())
    if not effect.is_known:
        return sorted(ancestors)
    causes = {n: scopes.get(n, ChangeScope()) for n in sorted(ancestors)}
    causes = {n: cause for n, cause in causes.items() if not _are_disjoint(cause, effect)}
    unexplained_columns = effect.columns.difference(*(c.columns for c in causes.values()))
    has_unexplained_rows = effect.has_row_changes and not any(
        cause.has_row_changes for cause in causes.values()
    )

    def is_possible(cause: ChangeScope) -> bool:
        if cause.columns & effect.columns or (cause.has_row_changes and effect.has_row_changes):
            return True
        if not (unexplained_columns or has_unexplained_rows):
            return False
        if not cause.is_known or cause.has_row_changes:
            return True
        # A new column is the input only of new columns, and a measure is no input of an identifier.
        inputs = cause.columns
        if not unexplained_columns & effect.added_columns:
            inputs -= cause.added_columns
        if not has_unexplained_rows and all(map(has_identifier_name, unexplained_columns)):
            inputs -= cause.measures
        return bool(inputs)

    possible = [n for n, cause in causes.items() if is_possible(cause)]
    return sorted(possible, key=lambda n: _measure_overlap(causes[n], effect), reverse=True)


def _are_disjoint(cause: ChangeScope, effect: ChangeScope) -> bool:
    """Return whether the two changes are known to concern other years or other entities."""
    if cause.years and effect.years and cause.years.isdisjoint(effect.years):
        return True
    return (cause.has_all_entities and effect.has_all_entities) and any(
        values.isdisjoint(effect.entities.get(name, values))
        for name, values in cause.entities.items()
    )


def _measure_overlap(cause: ChangeScope, effect: ChangeScope) -> tuple[float, ...]:
    """Return the shared columns, row changes, entities and fraction of years, in that priority."""
    return (
        len(cause.columns & effect.columns),
        cause.has_row_changes and effect.has_row_changes,
        sum(len(v.intersection(effect.entities.get(n, ()))) for n, v in cause.entities.items()),
        len(cause.years & effect.years) / max(len(cause.years | effect.years), 1),
    )
