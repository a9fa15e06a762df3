"""Selecting the stored series that are about the datasets of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from pudl_diff.history.entries import SHARED_ID_SEPARATOR
from pudl_diff.history.series import BuildEntry, BuildIdentity

type Series = Sequence[BuildEntry]


@dataclass(frozen=True)
class ComparisonSubject:
    """The two sides of a comparison, as far as they identify a series."""

    builds: tuple[BuildIdentity, BuildIdentity]
    table_names: frozenset[str]
    is_pudl: bool
    """Whether a side is known to be a PUDL build."""

    def select_entries(
        self, sources: Sequence[Series], stored: Sequence[Series], *, is_output_source: bool
    ) -> list[BuildEntry]:
        """Return the entries of the series that the comparison continues.

        Args:
            sources: The series that the caller named, or that are beside the baseline.
            stored: The series in the output directory, which any comparison may have left there.
            is_output_source: Whether the caller named the output directory as a source.
        """
        selected = [series for series in stored if self._has_side(series)]
        if is_output_source and not selected:
            selected = [series for series in stored if self._is_compatible(series)]
        selected += [s for s in sources if self._has_side(s) or self._is_compatible(s)]
        # Merging keeps only nightlies, which must not displace another dataset's own series.
        own = [s for s in selected if not s[-1].build.is_nightly]
        if not self.is_pudl and any(map(self._has_side, own)):
            selected = own
        return [entry for series in selected for entry in series]

    def _has_side(self, series: Series) -> bool:
        """Return whether `series` has an entry for a side, or for a build with its constant id."""
        if not series:
            return False
        if series[-1].build.is_nightly and self.is_pudl:
            return True
        ids = {build.id for build in self.builds} - {None}
        keys = {build.key for build in self.builds}
        if any(entry.build.key in keys or entry.build.id in ids for entry in series):
            # Unrelated datasets may have the same descriptor id.
            return not self.table_names.isdisjoint(series[-1].tables)
        shared_ids = {key.rpartition(SHARED_ID_SEPARATOR)[0] for key in keys} - {""}
        shared_id = series[-1].build.key.rpartition(SHARED_ID_SEPARATOR)[0]
        return shared_id in shared_ids and self._is_compatible(series)

    def _is_compatible(self, series: Series) -> bool:
        if not series:
            return False
        latest = series[-1]
        shared_count = len(self.table_names.intersection(latest.tables))
        if latest.build.is_nightly:
            return self.is_pudl or shared_count > 0
        return not self.is_pudl and 2 * shared_count > len(latest.tables)
