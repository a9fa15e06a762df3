"""The view model of a history: the same rankings and timelines for every renderer."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import NamedTuple, Self

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.insights.history.loading import read_saved_history
from pudl_diff.insights.history.series import MAX_BUILD_COUNT, BuildEntry, History, TableRecord
from pudl_diff.pudl.links import Link, build_commit_link
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.labels import format_label


class BuildSummary(NamedTuple):
    """One build of the series."""

    label: str
    date: str
    """`YYYY-MM-DD`: when it was built, or else compared."""
    commit: Link | None
    predecessor_label: str

    @classmethod
    def from_entry(cls, entry: BuildEntry) -> Self:
        """Summarize the build of `entry`."""
        build = entry.build
        return cls(
            build.label,
            (build.created or entry.compared_at).date().isoformat(),
            build_commit_link(DatasetInfo(root="", git_sha=build.git_sha)),
            entry.predecessor.label,
        )


class TableFrequency(NamedTuple):
    """How often one table changed."""

    table: str
    changed_build_count: int
    build_count: int
    """The builds that compared it."""
    median_row_count: int
    """The median of its differing rows, in the builds in which it changed."""
    last_changed_build: str


@dataclass(frozen=True)
class HistoryView:
    """A history's builds, oldest first, and its tables. Its strings are not escaped."""

    history: History

    @classmethod
    def read(cls, saved: SavedReport, max_builds: int = MAX_BUILD_COUNT) -> Self:
        """Read the last `max_builds` builds of a report's history. A failure becomes a warning."""
        return cls(read_saved_history(saved, max_builds))

    @cached_property
    def builds(self) -> list[BuildSummary]:
        """Every build. It is empty if there is no history to show."""
        return [BuildSummary.from_entry(entry) for entry in self.history.entries]

    @cached_property
    def ranked_tables(self) -> list[TableFrequency]:
        """The tables that changed in any build, most often changed first."""
        entries = self.history.entries
        frequencies = []
        for name in {name for entry in entries for name in entry.changes}:
            records = [pair for pair in self.history.iter_records(name) if pair[1].is_compared]
            if changes := [pair for pair in records if pair[1].status == "changed"]:
                median = median_low(record.differing_row_count for _, record in changes)
                last_label = changes[0][0].build.label
                frequencies.append(
                    TableFrequency(name, len(changes), len(records), median, last_label)
                )
        return sorted(frequencies, key=lambda item: (-item.changed_build_count, item.table))

    @property
    def headline(self) -> str:
        """The extent of the history, as a sentence."""
        if not (builds := self.builds):
            return "No builds."
        extent = " to ".join(dict.fromkeys(format_label(b.label) for b in (builds[0], builds[-1])))
        return f"{format_count(len(builds), 'build')}: {extent}."

    @property
    def notes(self) -> list[str]:
        """What could not be read, and each gap in the series."""
        gaps = (
            f"No entry records the changes between {format_label(first.label)} and "
            f"{'a rerun of it' if first.key == last.key else format_label(last.label)}."
            for first, last in self.history.find_gaps()
        )
        return [*self.history.warnings, *gaps]

    def get_timeline(self, table: str) -> list[TableRecord | None]:
        """Return the record of `table` for each of `builds`, or None where it did not exist."""
        return [entry.get_record(table) for entry in self.history.entries]

    def list_table_builds(self, table: str) -> list[tuple[BuildSummary, TableRecord]]:
        """Return the builds that have `table`, each with its record."""
        pairs = zip(self.builds, self.get_timeline(table), strict=True)
        return [(build, record) for build, record in pairs if record]
