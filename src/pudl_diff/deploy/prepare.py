"""Filling the staging directory with the reports that a build publishes."""

from collections.abc import Callable
from dataclasses import dataclass

from pudl_diff.builds.labels import NAME_SEPARATOR
from pudl_diff.builds.tags import Release, parse_release
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import (
    get_report_directory_name,
    list_complete_reports,
    list_report_files,
)
from pudl_diff.deploy.provenance import require_all_tables, require_same_build
from pudl_diff.deploy.release import (
    compare_releases,
    find_previous_published_release,
    find_tables_root,
    open_release,
)
from pudl_diff.deploy.staging import StagingDirectory
from pudl_diff.reports.layout import REPORTS_DIRECTORY
from pudl_diff.reports.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.views.summary import format_headline


@dataclass(frozen=True)
class ReportPreparer:
    """Stages a new report for a release, or the existing reports of any other build."""

    git_tag: str
    outputs: Root
    public_root: Root
    options: DiffOptions
    memory_limit: int
    log: Callable[[str], None]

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
        """
        if release_tables and (release := parse_release(self.git_tag)):
            self._stage_release_report(staging, release_tables, release)
        else:
            self._stage_existing_reports(staging)
        for name, report in staging.list_reports().items():
            self.log(f"{name}: {format_headline(report)}")
            for warning in report.history.warnings if report.history else ():
                self.log(f"{name}: {warning}")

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
            saved = compare_releases(
                baseline, build, output, self.options, self.memory_limit, self.outputs
            )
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
