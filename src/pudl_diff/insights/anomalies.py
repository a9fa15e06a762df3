"""The view model of a report's anomalies. One that several tables share is listed once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from pudl_diff.dataset_report.anomalies import PeriodStatistic
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.insights.findings.anomalies import (
    format_anomaly,
    get_accepted_reason,
    pair_with_evidence,
)
from pudl_diff.insights.lineage import find_ancestors, list_assets
from pudl_diff.utilities.formatting import format_count, format_list

_MAX_NAMED_TABLES = 4
_YEAR_LENGTH = len("2026")


@dataclass(frozen=True)
class AnomalySummary:
    """An anomaly in one table, as plain text that the renderer must escape."""

    table: str
    kind: str
    columns: Sequence[str]
    sentence: str
    """What was found in `table`, labelled as inferred. It can contain cell values."""
    row_count: int = 0
    accepted_reason: str | None = None
    """The reason of the rule that accepts it, or None if no rule does."""
    statistic: str | None = None
    """What `series` measures."""
    series: Sequence[PeriodStatistic] = ()
    other_tables: Sequence[str] = ()
    """The other tables with an anomaly of this kind in these columns, in a compatible period."""
    is_origin: bool = False
    """Whether the lineage shows that all of `other_tables` descend from `table`."""

    @property
    def is_accepted(self) -> bool:
        """Whether a rule accepts it."""
        return self.accepted_reason is not None

    @property
    def details(self) -> list[str]:
        """Sentences on the other tables and on the rule that accepts it."""
        sentences = []
        if self.other_tables:
            count = format_count(len(self.other_tables), "other table")
            names = format_list(list(self.other_tables), _MAX_NAMED_TABLES)
            sentences.append(
                f"Starts here (inferred from lineage), and is also in {count}: {names}"
                if self.is_origin
                else f"The same kind of anomaly is in {count}: {names}"
            )
        if self.is_accepted:
            sentences.append(f"Accepted: {self.accepted_reason}")
        return sentences


def list_table_anomalies(
    report: PudlDiffReport, profiles: Mapping[str, TableProfile]
) -> list[AnomalySummary]:
    """Return every anomaly of every table: the unaccepted first, then by descending row count."""
    by_table = {name: table.anomalies for name, table in report.tables.items()}
    summaries = [
        AnomalySummary(
            name,
            anomaly.kind,
            anomaly.columns,
            format_anomaly(anomaly, evidence),
            anomaly.row_count,
            get_accepted_reason(anomaly, report.options),
            evidence.statistic if evidence else None,
            evidence.series if evidence else (),
        )
        for name, anomalies in (by_table | report.new_table_anomalies).items()
        for anomaly, evidence in pair_with_evidence(anomalies, profiles.get(name))
    ]
    return sorted(summaries, key=_get_rank)


def merge_anomalies(
    report: PudlDiffReport, anomalies: Sequence[AnomalySummary]
) -> list[AnomalySummary]:
    """List each of `anomalies` that several tables share once, with its `other_tables`.

    A table in the lineage merges only into an ancestor. The tables outside it merge into the one
    with the most affected rows. An unaccepted anomaly never merges with an accepted one.
    """
    lineage = report.lineage or {}
    assets = list_assets(lineage)
    right_names = {name: table.right_table_name for name, table in report.tables.items()}
    asset_names = {a.table: right_names.get(a.table, a.table) for a in anomalies}
    ancestors = {
        name: find_ancestors(lineage, [asset])
        for name, asset in asset_names.items()
        if asset in assets
    }

    def can_merge(members: list[AnomalySummary], anomaly: AnomalySummary) -> bool:
        first = members[0]
        is_related = (
            asset_names[first.table] in ancestors[anomaly.table]
            if anomaly.table in ancestors
            else first.table not in ancestors
        )
        return is_related and all(
            member.table != anomaly.table and _are_periods_compatible(member, anomaly)
            for member in members
        )

    clusters: dict[object, list[list[AnomalySummary]]] = defaultdict(list)
    # A table has more ancestors than any of its ancestors has, so origins come first.
    for anomaly in sorted(anomalies, key=lambda a: (len(ancestors.get(a.table, ())), _get_rank(a))):
        candidates = clusters[anomaly.kind, frozenset(anomaly.columns), anomaly.accepted_reason]
        if members := next((c for c in candidates if can_merge(c, anomaly)), None):
            members.append(anomaly)
        else:
            candidates.append([anomaly])
    merged = [
        replace(
            first,
            other_tables=[other.table for other in others],
            is_origin=bool(others) and first.table in ancestors,
        )
        for candidates in clusters.values()
        for first, *others in candidates
    ]
    return sorted(merged, key=_get_rank)


def _get_rank(anomaly: AnomalySummary) -> tuple[bool, int, str]:
    return anomaly.is_accepted, -anomaly.row_count, anomaly.table


def _are_periods_compatible(first: AnomalySummary, second: AnomalySummary) -> bool:
    """Return False only if both have marked periods, and no two of those can overlap."""
    pairs = list(product(_iter_marked_periods(first), _iter_marked_periods(second)))
    return not pairs or any(_can_overlap(*pair) for pair in pairs)


def _iter_marked_periods(anomaly: AnomalySummary) -> Iterator[str]:
    return (point.period for point in anomaly.series if point.is_marked)


def _can_overlap(first: str, second: str) -> bool:
    """Compare two period labels by prefix, or by year if only one is a quarter or a week."""
    if [*filter(str.isalpha, first)] != [*filter(str.isalpha, second)]:
        return first[:_YEAR_LENGTH] == second[:_YEAR_LENGTH]
    return first.startswith(second) or second.startswith(first)
