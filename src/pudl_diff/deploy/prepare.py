"""Staging the reports that a build publishes, which for a release are first computed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config import defaults
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.anomaly_gate import enforce_anomaly_gate
from pudl_diff.deploy.layout import (
    get_report_directory_name,
    list_complete_reports,
    list_report_files,
)
from pudl_diff.deploy.provenance import find_build_mismatch, require_all_tables, require_same_build
from pudl_diff.deploy.staging import StagingDirectory
from pudl_diff.errors import DeployError
from pudl_diff.insights.history.loading import iter_published_reports
from pudl_diff.insights.history.recording import HistoryPolicy
from pudl_diff.insights.summary import format_headline
from pudl_diff.pudl.report_names import NAME_SEPARATOR
from pudl_diff.pudl.tags import Release, find_previous_release, parse_release
from pudl_diff.report_directory.layout import REPORTS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory

_MAX_LISTED_FAILURES = 3


@dataclass(frozen=True)
class ReportPreparer:
    """Stages a new report for a release, or the existing reports of any other build."""

    git_tag: str
    outputs: Root
    public_root: Root
    request: ComparisonRequest
    log: Callable[[str], None]
    refuses_anomalies: bool = False

    def open_release_tables(self) -> Dataset | None:
        """Return the build's tables if it is a release, or else None.

        Raises:
            DeployError: The release's tables can't be opened.
        """
        if not (release := parse_release(self.git_tag)):
            return None
        return open_release(find_tables_root(self.outputs), release, self.public_root)

    def stage_reports(self, staging: StagingDirectory, release_tables: Dataset | None) -> None:
        """Add the build's reports to `staging`.

        Args:
            staging: An empty staging directory.
            release_tables: The result of `open_release_tables`.

        Raises:
            DeployError: The release's comparison failed, or an existing report is damaged,
                limited to some tables, or not proven to be about the build.
            BuildRefusedError: `refuses_anomalies` is set, and the build fails the anomaly gate.
        """
        if release_tables and (release := parse_release(self.git_tag)):
            self._stage_release_report(staging, release_tables, release)
        else:
            self._stage_existing_reports(staging)
        reports = staging.list_reports()
        for name, report in reports.items():
            self.log(f"{name}: {format_headline(report)}")
            for warning in report.history.warnings if report.history else ():
                self.log(f"{name}: {warning}")
        rules = self.request.options.rules
        enforce_anomaly_gate(reports, rules, self.log, refuses=self.refuses_anomalies)

    def _stage_release_report(
        self, staging: StagingDirectory, build: Dataset, release: Release
    ) -> None:
        previous = find_previous_published_release(release, self.public_root)
        if not previous:
            self.log(f"{release.tag} is the first release in {self.public_root}: it has no report")
            return
        self.log(f"Comparing {release.tag} with {previous.tag}")
        baseline = open_release(self.public_root / previous.tag, previous, self.public_root)
        with create_scratch_directory() as scratch:
            name = previous.tag + NAME_SEPARATOR + release.tag
            output = Root.at(scratch) / REPORTS_DIRECTORY / name
            saved = compare_releases(baseline, build, output, self.request, self.outputs)
            require_all_tables(name, saved.report)
            staging.add_report(name, saved)

    def _stage_existing_reports(self, staging: StagingDirectory) -> None:
        files = list_report_files(self.outputs)
        complete_names = list_complete_reports(files)
        directory_names = {*filter(None, map(get_report_directory_name, files))}
        for name in sorted(directory_names - {*complete_names}):
            self.log(f"Skipping {name}, which is not a finished report")
        if not complete_names:
            self.log(f"{self.outputs} has no report")
            return
        build = open_dataset(find_tables_root(self.outputs))
        for name in complete_names:
            saved = SavedReport.open(self.outputs / REPORTS_DIRECTORY / name)
            require_all_tables(name, saved.report)
            require_same_build(name, saved, build)
            staging.add_report(name, saved)


def find_previous_published_release(release: Release, public_root: Root) -> Release | None:
    """Return the latest earlier release under `public_root`, or None for a first release.

    Raises:
        PudlDiffError: `public_root` does not exist.
    """
    # A mistyped root must not be treated as one without releases. A missing bucket fails to list.
    if public_root.store.is_missing_directory(public_root.url):
        raise DeployError(f"The public root {public_root} doesn't exist")
    return find_previous_release(release, public_root.list_directory().subdirectories)


def find_tables_root(outputs: Root) -> Root:
    """Return the root of a build's tables: `parquet/`, until PUDL's deploy flattens it."""
    nested = outputs.list_directory("parquet")
    is_nested = any(name.endswith(".parquet") for name in [*nested.files, *nested.subdirectories])
    return outputs / "parquet" if is_nested else outputs


def open_release(tables: Root, release: Release, public_root: Root) -> Dataset:
    """Open a release's tables, to be recorded under its public root wherever they are read.

    Raises:
        DeployError: The dataset can't be opened.
    """
    # A local public root is a mirror of the public bucket, and its path must not be published.
    recorded_root = Root.at(defaults.PUBLIC_ROOT) if public_root.find_local_path() else public_root
    dataset = open_dataset(tables, published_root=str(recorded_root / release.tag))
    if dataset.error:
        raise DeployError(f"Can't make the release report: {dataset.error}")
    return dataset


def compare_releases(
    previous: Dataset,
    current: Dataset,
    output: Root,
    request: ComparisonRequest,
    build_root: Root,
) -> SavedReport:
    """Write the release report to `output`, and return it. Differences are not a failure.

    It inherits the history and the lineage of the reports in `build_root` that are about `current`.

    Raises:
        DeployError: The comparison of the datasets, or of any table, failed.
    """
    build_reports = [
        saved
        for saved in iter_published_reports(build_root)
        if (current.info.id and saved.report.right_dataset.id == current.info.id)
        or not find_build_mismatch(saved, current)
    ]
    lineages = (saved.report.lineage for saved in build_reports)
    request = replace(
        request,
        lineage=next(filter(None, lineages), None),
        history_roots=[saved.root for saved in build_reports],
        history_policy=HistoryPolicy(adds_entry=False),
    )
    saved = run_comparison(previous, current, output, request)
    report = saved.report
    if report.success:
        return saved
    failed = report.summary.failed_tables
    causes = [f"{name}: {report.tables[name].error}" for name in failed[:_MAX_LISTED_FAILURES]]
    if unlisted_count := len(failed[_MAX_LISTED_FAILURES:]):
        causes.append(f"and {unlisted_count} more")
    raise DeployError(f"Can't make the release report: {report.error or '; '.join(causes)}")
