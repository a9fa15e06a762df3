"""The lineage graph, its changed part, and the tables in which changes start."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, SettingsError, format_error
from pudl_diff.insights.causes import ChangeScope, select_causes
from pudl_diff.insights.history.loading import iter_published_reports
from pudl_diff.utilities.formatting import format_bytes, format_count, format_list
from pudl_diff.utilities.labels import format_label

MAX_LINEAGE_BYTES = 10_000_000

type Lineage = Mapping[str, Sequence[str]]
"""The direct parents of each asset, by name. An asset need not be a table."""

_EXPECTED_FORMAT = 'an object from each name to a list of its parents, such as {"b": ["a"]}'


class GroupOrigin(NamedTuple):
    """A table of a change group that descends from no other table of the group."""

    table: str
    descendants: list[str]
    """The tables of the group that descend from it."""
    changed_ancestors: list[str]
    """Its ancestors outside the group that can cause the change, the most likely first."""


@dataclass(frozen=True)
class ChangeGraph:
    """The changed, dropped and new tables that the lineage mentions, under their report names.

    Paths through all other assets, unchanged tables included, are contracted to one edge. The
    graph is empty without lineage, and has a cycle only if the lineage has one.
    """

    parents: dict[str, list[str]] = field(default_factory=dict)
    """The nearest ancestors that can cause each table's change, the most likely first."""
    ancestors: dict[str, set[str]] = field(default_factory=dict)
    """All changed ancestors of each table, whether or not they can cause its change."""
    scopes: dict[str, ChangeScope] = field(default_factory=dict)
    """What changed in each table that is on both sides under one name."""
    missing_tables: list[str] = field(default_factory=list)
    """The changed, dropped and new tables that the lineage lacks. Empty without lineage."""

    @classmethod
    def from_report(
        cls, report: PudlDiffReport, profiles: Mapping[str, TableProfile | None] = {}
    ) -> Self:
        """Contract the lineage of `report`. A table without a profile can cause any change."""
        lineage = report.lineage or {}
        assets = list_assets(lineage)
        changed_tables = {
            *(name for name, t in report.tables.items() if t.status in ("changed", "expected")),
            *report.dropped_tables,
            *report.tables_only_in_right,
        }
        report_names = {name: name for name in changed_tables & assets}
        for rename in report.renamed_tables:
            if rename.right in assets:
                report_names.pop(rename.left, None)
                report_names[rename.right] = rename.left
        renamed_tables = {rename.left for rename in report.renamed_tables}
        scopes = {
            name: ChangeScope.from_table(report.tables[name], profiles.get(name))
            for name in report_names.values()
            if name in report.tables and name not in renamed_tables
        }
        assets_by_name = {name: asset for asset, name in report_names.items()}

        def find_tables(asset: str, stop_at: Collection[str] = ()) -> set[str]:
            found = find_ancestors(lineage, [asset], stop_at) - {asset}
            return {report_names[a] for a in found if a in report_names}

        parents, ancestors = {}, {}
        for asset, name in sorted(report_names.items()):
            ancestors[name] = find_tables(asset)
            causes = select_causes(name, ancestors[name], scopes)
            nearest = find_tables(asset, {assets_by_name[cause] for cause in causes})
            parents[name] = [cause for cause in causes if cause in nearest]
        missing = changed_tables - assets - parents.keys()
        missing -= {rename.right for rename in report.renamed_tables}
        return cls(parents, ancestors, scopes, [] if report.lineage is None else sorted(missing))

    def describe_table(self, name: str) -> str | None:
        """Return a sentence on where the change of table `name` starts, if there is one."""
        if name in self.missing_tables:
            return "Not in the lineage, so its origin is unknown"
        if parents := self.parents.get(name):
            text = f"Descends from the changed {format_list(parents, 3)}"
            own, other = (self.scopes.get(n, ChangeScope()) for n in (name, parents[0]))
            if columns := [format_label(column) for column in sorted(own.columns & other.columns)]:
                source = "it" if len(parents) == 1 else parents[0]
                text += f" (inferred cause: {source} also differs in {format_list(columns, 2)})"
            return text
        if ancestors := self.ancestors.get(name):
            count = format_count(len(ancestors), "changed ancestor")
            return f"Origin (inferred from lineage): its change does not match that of {count}"
        if name in self.parents and len(self.parents) > 1:
            return "Origin (inferred from lineage): no compared ancestor changed"
        return None

    @property
    def origins(self) -> list[str]:
        """The tables with no ancestor that can cause their change."""
        return [name for name, parents in self.parents.items() if not parents]

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Each pair of a parent and its child."""
        return [(parent, name) for name, parents in self.parents.items() for parent in parents]

    def find_group_origins(
        self, table_names: Collection[str], columns: Collection[str] = ()
    ) -> list[GroupOrigin]:
        """Return the origins of a change of `columns` in `table_names`, most descendants first."""

        def list_causes(name: str) -> list[str]:
            scope = self.scopes.get(name, ChangeScope())
            if not scope.columns.intersection(columns):
                return self.parents[name]
            scope = replace(
                scope, columns=scope.columns.intersection(columns), has_row_changes=False
            )
            return select_causes(name, self.parents[name], self.scopes | {name: scope})

        ancestors = {n: self.ancestors[n] for n in sorted(table_names) if n in self.parents}
        origins = [
            GroupOrigin(name, [t for t in ancestors if name in ancestors[t]], list_causes(name))
            for name in ancestors
            if ancestors[name].isdisjoint(ancestors)
        ]
        return sorted(origins, key=lambda origin: -len(origin.descendants))


def read_lineage(location: Root) -> dict[str, list[str]]:
    """Read and validate the JSON lineage file at `location`.

    Raises:
        SettingsError: The file is missing, unreadable, over `MAX_LINEAGE_BYTES` or invalid.
    """
    parent, name = location.split()
    try:
        if (file := parent.stat(name)) is None:
            raise SettingsError("the file does not exist")
        if file.size > MAX_LINEAGE_BYTES:
            raise SettingsError(f"the file is over the limit of {format_bytes(MAX_LINEAGE_BYTES)}")
        return validate_lineage(json.loads(parent.read(name), object_pairs_hook=_build_object))
    except json.JSONDecodeError as error:
        raise SettingsError(f"Lineage file {location} is not valid JSON: {error}") from error
    except (DatasetError, ValueError, RecursionError) as error:
        raise SettingsError(f"Lineage file {location}: {format_error(error)}") from error


def find_published_lineage(dataset_root: Root) -> dict[str, list[str]] | None:
    """Return the lineage of the first readable report beside a dataset that has one, or None."""
    lineages = (saved.report.lineage for saved in iter_published_reports(dataset_root))
    return next(filter(None, lineages), None)


def validate_lineage(lineage: object) -> dict[str, list[str]]:
    """Return `lineage` with each asset's parents sorted and distinct.

    Raises:
        SettingsError: `lineage` is not a mapping from names to collections of names.
    """
    if not isinstance(lineage, Mapping):
        raise SettingsError(f"lineage must be {_EXPECTED_FORMAT}, got {type(lineage).__name__}")
    for name, parents in lineage.items():
        if not isinstance(parents, list | tuple | set | frozenset):
            raise SettingsError(
                f"the parents of {name!r} in lineage must be a list, got {type(parents).__name__}"
            )
        for value in (name, *parents):
            # `encode` replaces unpaired surrogates, which the report's JSON can't contain.
            if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
                raise SettingsError(
                    f"each name in lineage must be a Unicode string, got {value!r} under {name!r}"
                )
    return {name: sorted(set(parents)) for name, parents in lineage.items()}


def select_ancestry(lineage: Lineage, table_names: Iterable[str]) -> dict[str, list[str]]:
    """Return the subgraph of the tables that `lineage` mentions and of all their ancestors."""
    tables = list_assets(lineage).intersection(table_names)
    names = tables | find_ancestors(lineage, tables)
    return {name: list(lineage.get(name, ())) for name in sorted(names)}


def list_assets(lineage: Lineage) -> set[str]:
    """Return every name in `lineage`, including those that occur only as a parent."""
    return {*lineage, *(parent for parents in lineage.values() for parent in parents)}


def find_ancestors(
    lineage: Lineage, names: Iterable[str], stop_at: Collection[str] = ()
) -> set[str]:
    """Return the assets that any of `names` descends from. An asset in a cycle is its own ancestor.

    Args:
        lineage: The graph.
        names: The assets whose parents the search starts from.
        stop_at: Assets that are returned if reached, but whose parents are not followed.
    """
    ancestors: set[str] = set()
    stack = list(names)
    while stack:
        for parent in lineage.get(stack.pop(), ()):
            if parent not in ancestors:
                ancestors.add(parent)
                if parent not in stop_at:
                    stack.append(parent)
    return ancestors


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Reject duplicate keys: `json` would keep the last, and lose the other's parents."""
    values: dict[str, object] = {}
    for name, value in pairs:
        if name in values:
            raise SettingsError(f"{name!r} occurs twice: list all of its parents in one entry")
        values[name] = value
    return values
