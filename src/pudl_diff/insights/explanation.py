"""The view model of what a report's tables have in common, and of what remains for each table."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.errors import PudlDiffError
from pudl_diff.insights.anomalies import AnomalySummary, list_table_anomalies, merge_anomalies
from pudl_diff.insights.entities import AffectedEntity, list_affected_entities
from pudl_diff.insights.findings import Finding, list_findings
from pudl_diff.insights.findings.columns import CATEGORY_RELABELLED
from pudl_diff.insights.findings.model import FindingKind, Severity, sort_findings
from pudl_diff.insights.findings.pairs import SUGGESTED_KEY
from pudl_diff.insights.findings.table import EXPECTED_CHANGE, NO_DESCRIPTOR
from pudl_diff.insights.groups.details import describe_partitions, list_omitted_details
from pudl_diff.insights.groups.grouping import Grouping, find_change_groups
from pudl_diff.insights.groups.model import MIN_GROUP_TABLES
from pudl_diff.insights.groups.summary import GroupSummary
from pudl_diff.insights.lineage import ChangeGraph
from pudl_diff.insights.summary import (
    ReportSummary,
    TableSummary,
    describe_table_rename,
    get_severity,
)
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

TABLE_RENAMED = FindingKind("table_renamed", Severity.BREAKING)
ORIGIN = FindingKind("origin", Severity.NOTE, "group")
CHANGED_ANCESTOR = FindingKind("changed_ancestor", Severity.NOTE, "group")
HISTORY = FindingKind("history", Severity.NOTE, "group")

_MAX_DETAIL_NOTES = 5

type Section = AnomalySummary | list[GroupSummary] | TableSummary


class SharedNote(NamedTuple):
    """A finding that is stated once for several tables, which a summary then omits."""

    text: str
    tables: list[str]

    @property
    def sentence(self) -> str:
        """`text`, followed by the number of tables and the first names."""
        count = format_count(len(self.tables), "table")
        return f"{self.text} ({count}: {format_list(self.tables, 2)})"


@dataclass(frozen=True)
class Explanation:
    """A report's anomalies, change groups, lineage and findings. It reads profiles on first use.

    Its strings are not escaped: each renderer escapes them for its own format.
    """

    saved: SavedReport

    @cached_property
    def summary(self) -> ReportSummary:
        """The ranked tables and the totals."""
        return ReportSummary(self.saved.report)

    @cached_property
    def graph(self) -> ChangeGraph:
        """The changed part of the lineage."""
        profiles = {}
        with suppress(PudlDiffError):  # `findings` raises the error of an unreadable profile
            profiles = self._profiles
        return ChangeGraph.from_report(self.saved.report, profiles)

    @cached_property
    def table_anomalies(self) -> list[AnomalySummary]:
        """Every anomaly of every table: the unaccepted first, then the largest."""
        report, profiles = self.saved.report, {}
        for name in {name for name, _ in report.list_anomalies()} & report.tables.keys():
            # An unreadable profile must not hide an anomaly. `findings` raises its error.
            with suppress(PudlDiffError):
                if profile := self.saved.read_profile(name):
                    profiles[name] = profile
        return list_table_anomalies(report, profiles)

    @cached_property
    def anomalies(self) -> list[AnomalySummary]:
        """`table_anomalies`, with one that several tables share listed once, at its origin."""
        return merge_anomalies(self.saved.report, self.table_anomalies)

    @cached_property
    def groups(self) -> list[GroupSummary]:
        """The changes that several tables share, sorted by status, severity and history."""
        report = self.saved.report
        groups = [GroupSummary.from_group(g, report, self.graph) for g in self._grouping.groups]
        return sorted(
            groups, key=lambda g: (g.status == "expected", g.group.severity, g.history_rank)
        )

    @cached_property
    def entities(self) -> list[AffectedEntity]:
        """The entities that have differing rows in any table, the most affected first."""
        return list_affected_entities(self.saved.report, self._profiles)

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """All findings of each compared table, including its rename, lineage and history."""
        options = self.saved.report.options
        return {
            entry.name: sort_findings(
                [
                    *_describe_rename(entry),
                    *list_findings(entry.report, self._profiles.get(entry.name), options),
                    *self._describe_lineage(entry.name),
                    *_describe_history(entry),
                ]
            )
            for entry in self.summary.compared_tables
            if entry.report
        }

    @cached_property
    def explained_tables(self) -> set[str]:
        """The non-identical tables about which `groups` and `shared_notes` state everything."""
        return self._omitted_tables & self._grouping.covered_tables

    @cached_property
    def shared_notes(self) -> list[SharedNote]:
        """The remaining findings of the tables that are not in `listed_tables`."""
        tables_by_text = defaultdict(list)
        for name, findings in self._ungrouped_findings.items():
            if name in self._omitted_tables:
                for text in dict.fromkeys(
                    [*map(_format_note, findings), *self._details.get(name, [])]
                ):
                    tables_by_text[text].append(name)
        return [SharedNote(*item) for item in tables_by_text.items()]

    @cached_property
    def notes(self) -> list[str]:
        """The sentences of `shared_notes`, and the partitions and keys of `explained_tables`."""
        profiles = {n: p for n, p in self._profiles.items() if n in self.explained_tables}
        sentences = [*(note.sentence for note in self.shared_notes), *describe_partitions(profiles)]
        keys = [
            (len(finding.columns), f"({', '.join(map(format_label, finding.columns))}) for {name}")
            for name in self.explained_tables
            for finding in self.findings[name]
            if finding.kind == SUGGESTED_KEY
        ]
        if labels := [label for _, label in sorted(keys)]:
            sentences.append(f"Possible key (inferred): {format_list(labels, 2)}")
        return sentences + self._describe_anomaly_notes()

    @property
    def group_sections(self) -> list[list[GroupSummary]]:
        """`groups`, with adjacent ones joined if they have the same tables and details."""
        sections = groupby(self.groups, lambda group: (set(group.tables), group.details))
        return [list(groups) for _, groups in sections]

    @cached_property
    def listed_tables(self) -> list[TableSummary]:
        """The compared tables that a summary must still describe, most severe first."""
        return [t for t in self.summary.compared_tables if t.name not in self._omitted_tables]

    def list_sections(self, *, verbose: bool = False) -> list[Section]:
        """Return the anomalies, groups and tables of a summary, most severe first.

        Args:
            verbose: Include every compared table, and don't join groups.
        """
        groups = [[group] for group in self.groups] if verbose else self.group_sections
        tables = self.summary.compared_tables if verbose else self.listed_tables
        return sorted([*self.anomalies, *groups, *tables], key=self.get_section_rank)

    def get_section_rank(self, section: Section) -> tuple[bool, Severity]:
        """Return whether `section` needs no review, and its severity."""
        if isinstance(section, AnomalySummary):
            return section.is_accepted, Severity.ANOMALY
        if isinstance(section, list):
            return section[0].status == "expected", section[0].group.severity
        severity = get_severity(self.saved.report, section.name)
        if any(f.kind is CATEGORY_RELABELLED for f in self.findings[section.name]):
            severity = min(severity, Severity.BREAKING)
        if section.status == "unverified":
            severity = Severity.ERROR
        return severity > Severity.ANOMALY and section.status != "changed", severity

    def list_summary_findings(self, name: str) -> list[Finding]:
        """Return the findings of the table `name`, less those that the overview states."""
        is_identical = self.saved.report.tables[name].is_identical
        return [
            finding
            for finding in self.findings[name]
            if finding.kind.placement != "overview"
            and not (is_identical and finding.kind == NO_DESCRIPTOR)
        ]

    @property
    def warnings(self) -> list[str]:
        """What the report directory or the history lacks."""
        return [
            *filter(None, [self.saved.describe_missing_files()]),
            *self.summary.history_warnings,
        ]

    @cached_property
    def _profiles(self) -> dict[str, TableProfile]:
        saved = self.saved

        def read_profile(name: str) -> TableProfile | None:
            # All profiles are in memory at once, so discard the large fields that no finding uses.
            profile = saved.read_profile(name)
            unused_fields: dict[str, object] = {"minimap": None, "left_runs": [], "right_runs": []}
            return profile and profile.model_copy(update=unused_fields)

        names = [name for name, table in saved.report.tables.items() if table.profile_path]
        profiles = map_concurrently(read_profile, names, saved.root.store.limits.report_files)
        return {name: profile for name, profile in zip(names, profiles, strict=True) if profile}

    @cached_property
    def _grouping(self) -> Grouping:
        return find_change_groups(self.saved.report, self._profiles)

    @cached_property
    def _ungrouped_findings(self) -> dict[str, list[Finding]]:
        """The remaining findings of each table whose data has no difference outside the groups."""
        return {
            name: [f for f in self.list_summary_findings(name) if f.kind.placement != "group"]
            for name, table in self.saved.report.tables.items()
            if table.is_identical or name in self._grouping.covered_tables
        }

    @cached_property
    def _note_counts(self) -> Counter[str]:
        """The number of tables of `_ungrouped_findings` that have each note."""
        return Counter(
            text
            for findings in self._ungrouped_findings.values()
            for text in {_format_note(f) for f in findings if f.kind.placement == "note"}
        )

    @cached_property
    def _groups_by_table(self) -> dict[str, list[GroupSummary]]:
        groups_by_table = defaultdict(list)
        for group in self.groups:
            for name in group.tables:
                groups_by_table[name].append(group)
        return groups_by_table

    @cached_property
    def _details(self) -> dict[str, list[str]]:
        """What the groups omit of each table whose differences they all count."""
        return {
            name: list_omitted_details(self.findings[name], profile, self._groups_by_table[name])
            for name, profile in self._profiles.items()
            if name in self._grouping.covered_tables
        }

    @cached_property
    def _omitted_tables(self) -> set[str]:
        candidates = [
            name
            for name, findings in self._ungrouped_findings.items()
            if all(self._note_counts[_format_note(f)] >= MIN_GROUP_TABLES for f in findings)
            and not self._is_unusual_outside_groups(name)
            and not self.saved.report.tables[name].anomaly_error
        ]
        counts = Counter(detail for name in candidates for detail in self._details.get(name, []))
        noted = {detail for detail, _ in counts.most_common(_MAX_DETAIL_NOTES)}
        return {name for name in candidates if noted.issuperset(self._details.get(name, []))}

    def _describe_anomaly_notes(self) -> list[str]:
        """Return the note on a search for anomalies that did not apply, or a count of several."""
        tables_by_text = defaultdict(list)
        for name, profile in self._profiles.items():
            for text in dict.fromkeys(profile.anomaly_notes):
                tables_by_text[text.removesuffix(".")].append(name)
        if len(tables_by_text) <= 1:
            return [SharedNote(*item).sentence for item in tables_by_text.items()]
        count = format_count(len(set().union(*tables_by_text.values())), "table")
        return [f"Some anomaly checks did not apply to {count} (see --verbose)"]

    def _is_unusual_outside_groups(self, name: str) -> bool:
        """Return whether the table's change is unusual, and none of its groups says so."""
        history = self.saved.report.tables[name].history
        return (history is not None and history.classification == "unusual") and not any(
            group.histories[name].classification == "unusual"
            for group in self._groups_by_table[name]
            if name in group.histories
        )

    def _describe_lineage(self, name: str) -> Iterator[Finding]:
        if text := self.graph.describe_table(name):
            yield (CHANGED_ANCESTOR if self.graph.parents.get(name) else ORIGIN).create(text)


def _describe_rename(entry: TableSummary) -> Iterator[Finding]:
    if entry.rename:
        yield TABLE_RENAMED.create(describe_table_rename(entry.rename))


def _describe_history(entry: TableSummary) -> Iterator[Finding]:
    if note := entry.history_note:
        yield HISTORY.create(note[0].upper() + note[1:])


def _format_note(finding: Finding) -> str:
    """Return the text of `finding`, without the count that each table has in a rule's match."""
    if finding.kind == EXPECTED_CHANGE:
        return f"Expected ({finding.text.partition(' (')[2]}"
    return finding.text
