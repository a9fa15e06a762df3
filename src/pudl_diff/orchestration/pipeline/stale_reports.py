"""Deleting the reports of earlier builds, because all of `$PUDL_OUTPUT` is published."""

import re
from collections.abc import Collection
from datetime import datetime

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.identity import (
    Strictness,
    has_changed_since,
    is_identifiable,
    is_same_build,
)
from pudl_diff.datasets.root import Root
from pudl_diff.errors import ReportError
from pudl_diff.pudl.builds import Build
from pudl_diff.pudl.report_names import NAME_SEPARATOR, format_left_label, format_right_label
from pudl_diff.report_directory.layout import REPORT_HTML, REPORT_JSON
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import LOCAL_BUILD
from pudl_diff.report_directory.writer import ReportDirectory


def remove_outdated_reports(
    reports: Root, dataset: Dataset, build: Build, *, exclude: Collection[str]
) -> list[str]:
    """Remove the asset's reports that are unfinished, failed or not about `dataset` as it is now.

    Returns the names of their directories. Only files that a run wrote are deleted.
    """
    outdated = [
        name
        for name in reports.list_directory().subdirectories
        if NAME_SEPARATOR in name
        and name not in exclude
        and _is_removable(reports / name, dataset, build)
    ]
    for name in outdated:
        ReportDirectory(reports / name, producer="asset").delete_report()
    return outdated


def is_current_report(directory: Root, dataset: Dataset, build: Build) -> bool:
    """Return whether `directory` has a finished report of the asset about `dataset` as it is."""
    report = _read_asset_report(directory, build)
    return report is not None and not _is_outdated(report, dataset)


def require_replaceable(directory: Root, build: Build) -> None:
    """Raise `ReportError` if `directory` contains a report that the asset did not write."""
    if directory.stat(REPORT_JSON):
        is_replaceable = _read_asset_report(directory, build) is not None
    else:
        is_replaceable = ReportDirectory(directory).list_unfinished_producers() <= {"asset"}
    if not is_replaceable:
        raise ReportError(
            f"{directory} contains a report that the pudl_diff asset did not write. "
            "Move or delete it, or set report_root to another directory."
        )


def _is_removable(directory: Root, dataset: Dataset, build: Build) -> bool:
    if directory.store.is_symlink(directory.url):
        return False
    if not directory.stat(REPORT_JSON):
        return ReportDirectory(directory).list_unfinished_producers() == {"asset"}
    report = _read_asset_report(directory, build)
    return report is not None and _is_outdated(report, dataset)


def _read_asset_report(directory: Root, build: Build) -> PudlDiffReport | None:
    """Return the finished report in `directory` if the asset wrote it there."""
    try:
        report = SavedReport.open(directory).report
    except ReportError:
        return None
    # A copy keeps its `producer`, so the directory must also be named after the baseline.
    name, label = directory.split()[1], format_left_label(report.left_dataset)
    prefix = re.match(rf"{re.escape(label)}(-nightly|-stable)?{NAME_SEPARATOR}", name)
    if not prefix:
        return None
    if report.producer:
        return report if report.producer == "asset" else None
    # Format 1.2.0 records no producer: require everything else that the asset's reports have.
    suffix, options = name[prefix.end() :], report.options
    labels = {format_right_label(report.right_dataset, candidate) for candidate in (build, Build())}
    has_asset_name = suffix in labels or Build(suffix, suffix).is_complete
    asset_options = {"rules", "rtol", "atol", "max_output_rows", "tables", "exclude"}
    asset_options |= {"allow_missing_tables", "where", "columns", "rename_columns"}
    has_asset_options = options.model_dump(exclude_defaults=True).keys() <= asset_options
    return report if has_asset_name and has_asset_options and directory.stat(REPORT_HTML) else None


def _is_outdated(report: PudlDiffReport, dataset: Dataset) -> bool:
    start_time = datetime.fromisoformat(report.created).timestamp() - (report.elapsed_seconds or 0)
    info = dataset.info
    if report.right_dataset.root == LOCAL_BUILD and info.id is not None:
        info = info.model_copy(update={"root": LOCAL_BUILD})  # the id identifies the build
    return not (
        report.success
        and is_same_build(report.right_dataset, info, Strictness.EXACT)
        and is_identifiable(dataset)
        and not has_changed_since(dataset, start_time)
    )
