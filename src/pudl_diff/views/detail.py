"""The data that the views need for one table, loaded from a saved report."""

from dataclasses import dataclass
from typing import Self

from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.views.charts.aggregates.sample import TableSample


@dataclass(frozen=True)
class TableDetail:
    """A table's report, with its profile and sample if the report directory contains them."""

    name: str
    table: TableDiffReport
    profile: TableProfile | None = None
    sample: TableSample | None = None
    unavailable_reason: str | None = None
    """Why `sample` is None, as a sentence for the user."""

    @classmethod
    def read(cls, saved: SavedReport, name: str) -> Self:
        """Load the details of the compared table `name`.

        A missing or corrupt profile or sample sets `unavailable_reason` instead of raising, so
        that the table's counts can still be rendered.

        Raises:
            KeyError: `name` is not in `saved.report.tables`.
        """
        table = saved.report.tables[name]
        try:
            profile = saved.read_profile(name)
            frame = saved.read_sample(profile) if profile else None
        except PudlDiffError as error:
            return cls(name, table, unavailable_reason=format_error(error))
        if not (rows := table.rows):
            return cls(
                name, table, profile, unavailable_reason="The rows of this table weren't compared."
            )
        if not count_differing_rows(table):
            return cls(name, table, profile, unavailable_reason="No row of this table differs.")
        if profile is None or frame is None:
            reason = "This report has no sample of this table's rows, so no column charts."
            return cls(name, table, profile, unavailable_reason=reason)
        return cls(name, table, profile, TableSample(frame, profile, rows, table.schema_diff))


def count_differing_rows(table: TableDiffReport) -> int:
    """Return the count of added, changed and removed rows; 0 if the rows weren't compared."""
    return sum(rows) - rows.unchanged if (rows := table.rows) else 0
