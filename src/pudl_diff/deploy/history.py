"""Verifying the history files that remain in a build's outputs, which PUDL uploads in full."""

from collections.abc import Collection, Mapping, Sequence

from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import get_report_directory_name, list_report_files
from pudl_diff.deploy.prepare import find_tables_root
from pudl_diff.deploy.staging import StagingDirectory, open_reports
from pudl_diff.errors import DeployError, PudlDiffError, format_error
from pudl_diff.insights.history.entries import SHARED_ID_SEPARATOR
from pudl_diff.insights.history.file import HistoryParser, fetch_history_file, read_current_series
from pudl_diff.insights.history.series import BuildEntry, BuildIdentity
from pudl_diff.report_directory.history_archive import ARCHIVE_DIRECTORY
from pudl_diff.report_directory.layout import HISTORY_PATH
from pudl_diff.report_directory.reader import SavedReport


def require_own_history(outputs: Root, staging: StagingDirectory) -> None:
    """Verify each history file that a sync of `staging` to `outputs` would keep or delete.

    Raises:
        DeployError: A file is unreadable, or is not proven to be about the build's dataset.
    """
    reports = open_reports(staging.root)
    files = [
        file
        for name, file in sorted(list_report_files(outputs).items())
        if f"/{ARCHIVE_DIRECTORY}/" in name
        or (name.endswith(f"/{HISTORY_PATH}") and get_report_directory_name(name) not in reports)
    ]
    if not files:
        return
    build = open_dataset(find_tables_root(outputs))
    known_ids = {build.info.id, *_list_build_ids(reports)} - {None}
    for file in files:
        try:
            entries = HistoryParser().parse_file(fetch_history_file(outputs, file))
            mismatch = _find_series_mismatch(entries, known_ids, build.tables)
        except PudlDiffError as error:
            mismatch = f"the file is unreadable: {format_error(error)}"
        if mismatch:
            raise DeployError(
                f"The history file {outputs / file.name} may be about other data than the build "
                f"in {build.root}: {mismatch}. Move the file out of {outputs}, which is uploaded "
                "in full."
            )


def _list_build_ids(reports: Mapping[str, SavedReport]) -> list[str | None]:
    """Return the ids and history keys of the builds that `reports` publish."""
    ids = []
    for saved in reports.values():
        ids += [saved.report.left_dataset.id, saved.report.right_dataset.id]
        entries, _ = read_current_series(saved.root)
        ids += [build.key for entry in entries for build in (entry.predecessor, entry.build)]
    return ids


def _find_series_mismatch(
    entries: Sequence[BuildEntry], known_ids: Collection[str | None], table_names: Collection[str]
) -> str | None:
    def is_known(build: BuildIdentity) -> bool:
        ids = build.id, build.key, build.key.partition(SHARED_ID_SEPARATOR)[0]
        return build.is_nightly or any(build_id in known_ids for build_id in ids)

    for entry in entries:
        # Like a report's baseline, a predecessor needs only a descriptor.
        for build in [entry.build] if entry.predecessor.id else [entry.build, entry.predecessor]:
            if not is_known(build):
                return f"the build {build.label!r} is neither a nightly nor in a deployed report"
    recorded_names = {*entries[-1].tables, *entries[-1].new_tables} if entries else set()
    shared_count = len(recorded_names.intersection(table_names))
    if 2 * shared_count < len(recorded_names):
        return (
            f"the build has {shared_count:,} of the {len(recorded_names):,} tables of the file's "
            "last entry, and at least half are required"
        )
    return None
