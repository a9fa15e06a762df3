"""What the findings of a grouped table state, and its change groups omit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pudl_diff.dataset_report.profile import ColumnProfile, Example, TableProfile, ValuePair
from pudl_diff.insights.findings import Finding
from pudl_diff.insights.findings.columns import (
    CO_CHANGED_COLUMNS,
    format_transition,
    format_value,
    list_change_clauses,
)
from pudl_diff.insights.groups.summary import GroupSummary
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label


def list_omitted_details(
    findings: Sequence[Finding], profile: TableProfile, groups: Sequence[GroupSummary]
) -> list[str]:
    """Return each detail of a table that `groups` omit, in words that other tables can share."""
    details = [
        f"{format_list(list(map(format_label, sorted(finding.columns))))} change together"
        for finding in findings
        if finding.kind == CO_CHANGED_COLUMNS
    ]
    inferred_columns = profile.inferred_pairs.columns if profile.inferred_pairs else []
    for column in (*profile.columns, *inferred_columns):
        column_groups = [group for group in groups if column.name in group.group.columns]
        details += (
            f"{format_label(column.name)}: {detail}"
            for detail in _iter_column_details(column, column_groups)
        )
    return list(dict.fromkeys(details))


def describe_partitions(profiles: Mapping[str, TableProfile]) -> list[str]:
    """Return a sentence on the differing rows of each partition column."""
    values: dict[str, set[str]] = defaultdict(set)
    tables = defaultdict(list)
    for name, profile in sorted(profiles.items()):
        # A group of new years names its partitions.
        partitions = [p for p in profile.partitions if not (p.is_new and p.added)]
        if partitions and not profile.other_partitions:
            prefix = "" if profile.partition_is_year else f"{format_label(profile.partition_by)} "
            values[prefix].update(format_value(partition.value) for partition in partitions)
            tables[prefix].append(name)
    return [
        f"Rows differ in {prefix}{format_list(sorted(values[prefix]))} "
        f"({format_count(len(names), 'table')})"
        for prefix, names in tables.items()
    ]


def _iter_column_details(column: ColumnProfile, groups: Sequence[GroupSummary]) -> Iterator[str]:
    clauses = list_change_clauses(column)
    pairs: list[ValuePair | Example] = [*(column.all_pairs or column.pairs), *column.examples]
    transitions = dict.fromkeys(format_transition(p.left, p.right, column.kind) for p in pairs)
    listed = {transition for group in groups for transition in group.listed_transitions}
    omitted = [transition for transition in transitions if transition not in listed]
    named = [t for t in omitted if any(_has_transition(clause, t) for clause in clauses)]
    yield from named
    # Without its values, a clause such as "typically by 5" follows from no group of pairs.
    if omitted and not named and any(group.group.kind == "value_pairs" for group in groups):
        yield from (clause for clause in clauses if "→" not in clause)


def _has_transition(clause: str, transition: str) -> bool:
    """Return whether `clause` has `transition`, other than as a part of a longer number."""
    before, found, after = clause.partition(transition)
    return bool(found) and before[-1:] in ("", " ", "(") and after[:1] in ("", " ", ",", ")")
