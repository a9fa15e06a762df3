"""The wording of a change that several tables share, and of where it starts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.history import ComponentHistory, ComponentKind, TableHistory
from pudl_diff.insights.findings.columns import (
    format_null_transitions,
    format_transition,
    format_value,
)
from pudl_diff.insights.findings.constants import describe_constant
from pudl_diff.insights.findings.schema import describe_type_change
from pudl_diff.insights.groups.model import ChangeGroup
from pudl_diff.insights.history.patterns import is_zero
from pudl_diff.insights.history.wording import (
    describe_component_history,
    describe_table_history,
    get_history_rank,
)
from pudl_diff.insights.lineage import ChangeGraph, GroupOrigin
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

_MAX_LISTED_PAIRS = 3
_MAX_DESCRIBED_ORIGINS = 3
_PREDICATES = {
    "became_null": "values became null",
    "were_null": "nulls became values",
    "case_only": "changed only in case",
    "space_only": "changed only in white space",
}

type GroupHistory = TableHistory | ComponentHistory


@dataclass(frozen=True)
class GroupSummary:
    """A change group as plain text that the renderer must escape."""

    group: ChangeGroup
    status: Literal["changed", "expected"]
    """`expected` if rules cover every difference of every table of the group."""
    origins: list[GroupOrigin]
    """Where the change is inferred to start. Empty without lineage."""
    tables: list[str]
    """The tables of the group: the origins, then the others by descending row count."""
    details: list[str]
    """Sentences on the origins, the inferences and the history."""
    histories: dict[str, GroupHistory]
    """How this change compares with earlier builds, in each table for which that is known."""

    @classmethod
    def from_group(cls, group: ChangeGroup, report: PudlDiffReport, graph: ChangeGraph) -> Self:
        """Describe `group`, which belongs to `report`."""
        origins = graph.find_group_origins(group.row_counts, group.columns)
        by_size = sorted(group.row_counts, key=lambda name: (-group.row_counts[name], name))
        tables = list(dict.fromkeys([*(origin.table for origin in origins), *by_size]))
        is_expected = all(report.tables[name].status == "expected" for name in tables)
        details = list(_describe_origins(origins))
        if names := [name for name in tables if name in graph.missing_tables]:
            details.append(f"Not in the lineage: {format_list(names, 2)}")
        details += _describe_inferences(group, report)
        histories = {
            n: h for n in tables if (h := _select_history(group, report.tables[n].history))
        }
        details += _describe_history(histories)
        return cls(
            group, "expected" if is_expected else "changed", origins, tables, details, histories
        )

    @property
    def text(self) -> str:
        """What changed, such as `utility_id: 17 → 18`."""
        group = self.group
        labels = [format_label(name) for name in group.columns]
        names = format_list(labels)
        match group.kind:
            case "columns_added" | "columns_removed":
                verb = group.kind.removeprefix("columns_")
                return f"{format_count(len(labels), 'column')} {verb}: {names}"
            case "column_renamed":
                return f"Column {labels[0]} renamed to {labels[1]}"
            case "type_changed":
                return f"{names}: {describe_type_change(*group.labels)}"
            case "new_years":
                years = format_list([format_value(year) for year in group.labels])
                suffix = "a new year" if len(group.labels) == 1 else "new years"
                return f"Rows added in {years}, {suffix}"
        if constant := group.constant_column and describe_constant(group.constant_column):
            return f"{names}: {constant[1]}"
        if group.kind == "value_pairs":
            return f"{names}: {format_list(self._transitions, _MAX_LISTED_PAIRS)}"
        is_exact = group.is_exact and sum(pair.count for pair in group.pairs) == group.row_count
        format_extent = ("{:,}" if is_exact else "at least {:,}").format
        suffix = format_null_transitions(
            group.pairs, group.row_count, group.value_kind, format_extent
        )
        return f"{names}: {_PREDICATES[group.kind]}{suffix}"

    @cached_property
    def listed_transitions(self) -> list[str]:
        """The old and new values that `text` states."""
        return [text for text in self._transitions[:_MAX_LISTED_PAIRS] if text in self.text]

    @property
    def history_rank(self) -> int:
        """The lowest `get_history_rank` of this change in any table."""
        return min(get_history_rank(self.histories.get(name)) for name in self.tables)

    @cached_property
    def _transitions(self) -> list[str]:
        return [format_transition(p.left, p.right, self.group.value_kind) for p in self.group.pairs]

    @property
    def extent(self) -> str:
        """The number of tables and of rows, such as `21 tables, 84 rows`."""
        tables = format_count(len(self.tables), "table")
        if not self.group.row_count:
            return tables
        qualifier = "" if self.group.is_exact else "at least "
        return f"{tables}, {qualifier}{format_count(self.group.row_count, 'row')}"

    @property
    def sentence(self) -> str:
        """`text`, followed by `extent` in parentheses."""
        return f"{self.text} ({self.extent})"

    def format_tables(self, max_tables: int, *, with_counts: bool = True) -> str:
        """Return the names of the first `max_tables` tables, each with its row count if any."""
        counts = self.group.row_counts
        labels = [f"{n} ({counts[n]:,})" if with_counts and counts[n] else n for n in self.tables]
        return format_list(labels, max_tables)


def list_section_details(groups: list[GroupSummary], max_tables: int) -> list[str]:
    """Return the details and the tables that `groups` have in common."""
    tables = groups[0].format_tables(max_tables, with_counts=len(groups) == 1)
    return [*groups[0].details, f"In {tables}"]


def _describe_inferences(group: ChangeGroup, report: PudlDiffReport) -> Iterator[str]:
    def format_extent(names: list[str]) -> str:
        return f"in {len(names):,} of the {len(group.row_counts):,} tables"

    if group.kind == "column_renamed":
        if group.is_inferred:
            yield f"The rename is inferred {format_extent(group.inferred_tables)}"
        return
    keyed_tables = [name for name in group.inferred_tables if report.tables[name].key_columns]
    if keyed_tables:
        rows = format_count(sum(group.row_counts[name] for name in keyed_tables), "row")
        rows = rows if group.is_exact else f"At least {rows}"
        yield f"{rows} moved to another key (inferred), {format_extent(keyed_tables)}"
    if names := [name for name in group.inferred_tables if name not in keyed_tables]:
        yield f"Rows are paired without a key (inferred) {format_extent(names)}"


def _select_history(group: ChangeGroup, history: TableHistory | None) -> GroupHistory | None:
    """Return the least usual component of `group` in one table."""
    if history is None or not history.build_count:
        return None
    if not history.changed_build_count:
        return history  # the table's first change is also the first of each component
    return min(select_components(group, history), key=get_history_rank, default=None)


def _describe_history(histories: dict[str, GroupHistory]) -> Iterator[str]:
    """Count the tables of each classification, and quote the history of the first of each."""
    names_by_classification = defaultdict(list)
    for name, history in sorted(histories.items(), key=lambda item: get_history_rank(item[1])):
        description = (
            describe_table_history(history)
            if isinstance(history, TableHistory)
            else describe_component_history(history)
        )
        classification, _, reason = description.partition(": ")
        names_by_classification[classification].append(f"{name}: {reason}")
    for classification, examples in names_by_classification.items():
        count = format_count(len(examples), "table")
        yield f"{classification.capitalize()} in {count} ({examples[0]})"


def _describe_origins(origins: list[GroupOrigin]) -> Iterator[str]:
    described = [origin for origin in origins if origin.descendants][:_MAX_DESCRIBED_ORIGINS]
    for origin in described:
        text = f"Starts in {origin.table} (inferred from lineage)"
        if origin.changed_ancestors:
            text += f", downstream of the changed {format_list(origin.changed_ancestors, 2)}"
        verb = "descends" if len(origin.descendants) == 1 else "descend"
        yield f"{text}; {format_count(len(origin.descendants), 'table')} {verb} from it"
    if names := [origin.table for origin in origins if origin not in described]:
        yield (
            f"{'Also starts' if described else 'Starts'} in {format_count(len(names), 'table')} "
            f"with no ancestor that has this change (inferred): {format_list(names, 2)}"
        )


def select_components(group: ChangeGroup, history: TableHistory) -> list[ComponentHistory]:
    """Return the components of a table's `history` that are a part of the change of `group`."""
    kinds = _list_component_kinds(group)
    return [
        component
        for component in history.components
        if component.kind in kinds and (not group.columns or component.column in group.columns)
    ]


def _list_component_kinds(group: ChangeGroup) -> list[ComponentKind]:
    match group.kind:
        case "columns_added":
            return ["column_added"]
        case "columns_removed":
            return ["column_removed"]
        case "column_renamed":
            return ["column_added", "column_removed"]
        case "type_changed":
            return ["column_retyped"]
        case "constant":
            return ["edited", "factor", "offset", "shift"]
        case "value_pairs":
            kinds: list[ComponentKind] = ["edited"]
            if any(is_zero(pair.right) for pair in group.pairs):
                kinds.append("became_zero")
            values = {(value or "").lower() for p in group.pairs for value in (p.left, p.right)}
            return [*kinds, "non_finite"] if values & {"nan", "inf", "-inf"} else kinds
    return [group.kind]
