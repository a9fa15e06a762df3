"""Saving reports with their build, in the builds bucket."""

from collections.abc import Callable

from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import list_complete_reports, list_report_files
from pudl_diff.deploy.staging import open_reports, write_index
from pudl_diff.deploy.sync import ReportSync
from pudl_diff.report_directory.layout import REPORTS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory


def save_reports(outputs: Root, build: Root, log: Callable[[str], None]) -> None:
    """Copy finished reports to a build, replacing its failed and unfinished ones.

    Its successful reports under other names are kept, because their baselines may be deleted.
    The index covers both those and the new reports.

    Args:
        outputs: The local directory that contains `pudl_diff/`.
        build: The build's root, usually in the builds bucket.
        log: Called with one line for each copy and delete.

    Raises:
        PudlDiffError: A file can't be read, written or verified.
    """
    new_reports = open_reports(outputs)
    if not new_reports:
        log(f"{outputs} has no report to save")
        return
    preserved_reports = {
        name: saved
        for name in list_complete_reports(list_report_files(build))
        if name not in new_reports
        and (saved := SavedReport.open(build / REPORTS_DIRECTORY / name)).report.success
    }
    with create_scratch_directory() as scratch:
        index_files = write_index(new_reports | preserved_reports, Root.at(scratch))
        ReportSync(outputs, build, log, index_files=index_files).run(preserved_reports)
