"""Saving reports with their build, in the builds bucket."""

from collections.abc import Callable

from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import list_complete_reports, list_report_files
from pudl_diff.deploy.sync import ReportSync
from pudl_diff.reports.layout import REPORTS_DIRECTORY
from pudl_diff.reports.reader import SavedReport


def save_reports(outputs: Root, build: Root, log: Callable[[str], None]) -> None:
    """Copy finished reports to a build, replacing its failed and unfinished ones.

    Its successful reports under other names are kept, because their baselines may be deleted.

    Args:
        outputs: The local directory that contains `pudl_diff/`.
        build: The build's root, usually in the builds bucket.
        log: Called with one line for each copy and delete.

    Raises:
        PudlDiffError: A file can't be read, written or verified.
    """
    new_names = list_complete_reports(list_report_files(outputs))
    if not new_names:
        log(f"{outputs} has no report to save")
        return
    preserved_reports = [
        name
        for name in list_complete_reports(list_report_files(build))
        if name not in new_names
        and SavedReport.open(build / REPORTS_DIRECTORY / name).report.success
    ]
    ReportSync(outputs, build, log).run(preserved_reports)
