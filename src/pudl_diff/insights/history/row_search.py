"""Searching a series of builds for the changes of one row."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pudl_diff.datasets.root import Root
from pudl_diff.errors import PudlDiffError, SettingsError, format_error
from pudl_diff.insights.history.entries import parse_timestamp
from pudl_diff.insights.history.row_files import BuildSearch, Key, RowSearch, search_row_files
from pudl_diff.insights.history.series import BuildEntry, History, RecordStatus, TableRecord
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import format_count

_LIMITATIONS: dict[RecordStatus, str] = {
    "new": "the table is new, so it has no row files",
    "dropped": "the table was dropped, so it has no row files",
    "unverified": "the table's rows were not compared",
}


def search_row(history: History, directories: Sequence[Root], table: str, key: Key) -> RowSearch:
    """Search each build in which rows of `table` differ, downloading one build's files at a time.

    Args:
        directories: The report directories that may contain the builds' row files.

    Raises:
        SettingsError: `key` matches the columns and types of none of the row files.
    """
    reports = _index_reports(directories, table)
    builds = []
    key_errors: list[SettingsError] = []
    is_key_valid = False
    for entry, record in reversed(list(history.iter_records(table))):
        schema_limitation = _describe_uncompared_columns(record, reports[entry.compared_at], table)
        if not record.differing_row_count:
            limitation = _LIMITATIONS.get(record.status, schema_limitation)
            builds.append(BuildSearch(entry, [], limitation))
            continue
        result = BuildSearch(entry, [], "the row files do not exist under any of the paths")
        for saved in reports[entry.compared_at]:
            try:
                result = _search_report(entry, saved, table, key)
                is_key_valid |= bool(saved.report.tables[table].row_files)
                break
            except PudlDiffError as error:
                result = BuildSearch(entry, [], format_error(error))
                if isinstance(error, SettingsError):
                    key_errors.append(error)
        builds.append(result._replace(limitation=result.limitation or schema_limitation))
    if key_errors and not is_key_valid:
        raise key_errors[-1]
    return RowSearch(table, key, builds)


def _describe_uncompared_columns(
    record: TableRecord, reports: Sequence[SavedReport], table: str
) -> str | None:
    """A row that only gained or lost a column is in no row file. A renamed column is compared."""
    names = {name for kind, name in record.schema_changes if kind != "retyped"}
    for saved in reports:
        if schema := saved.report.tables[table].schema_diff:
            names -= {name for c in schema.renamed_columns for name in (c.left, c.right)}
    if not names:
        return None
    return f"values were not compared in {format_count(len(names), 'added or removed column')}"


def _search_report(entry: BuildEntry, saved: SavedReport, table: str, key: Key) -> BuildSearch:
    with create_scratch_directory() as scratch:
        return BuildSearch(entry, *search_row_files(saved, table, key, Path(scratch)))


def _index_reports(
    directories: Sequence[Root], table: str
) -> dict[datetime | None, list[SavedReport]]:
    """Return the readable reports that compared `table`, by creation time, without other tables."""

    def open_report(directory: Root) -> SavedReport | None:
        try:
            report = SavedReport.open(directory).report
        except PudlDiffError:
            return None
        if table not in report.tables:
            return None
        tables = {table: report.tables[table]}
        return SavedReport(report.model_copy(update={"tables": tables}), directory)

    reports = defaultdict(list)
    worker_count = max(
        (directory.store.limits.report_files for directory in directories), default=1
    )
    for saved in filter(None, map_concurrently(open_report, directories, worker_count)):
        reports[parse_timestamp(saved.report.created)].append(saved)
    return reports
