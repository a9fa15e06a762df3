"""Copying the staging directory to every prefix of every bucket, but never over a release's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import BaseModel, ValidationError

from pudl_diff.dataset_report.dataset import DatasetInfo, PudlDiffReport
from pudl_diff.datasets.dataset import Dataset, find_descriptor
from pudl_diff.datasets.identity import Strictness, is_same_build
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import list_complete_reports, list_report_files
from pudl_diff.deploy.provenance import find_build_mismatch
from pudl_diff.deploy.staging import StagingDirectory
from pudl_diff.errors import DeployError, PudlDiffError, format_error, format_validation_error
from pudl_diff.pudl.destinations import DestinationPrefix, is_from_later_build
from pudl_diff.report_directory.layout import REPORTS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport


@dataclass(frozen=True)
class ReportPublisher:
    """Publishes one build. A bucket that fails is skipped from then on; the others continue."""

    git_tag: str
    buckets: list[Root]
    prefixes: list[DestinationPrefix]
    dry_run: bool
    log: Callable[[str], None]
    _bucket_errors: dict[Root, str] = field(default_factory=dict, init=False)

    @property
    def has_usable_bucket(self) -> bool:
        """Whether any bucket has not failed."""
        return len(self._bucket_errors) < len(self.buckets)

    def check_uploaded_data(self, release_tables: Dataset) -> None:
        """Record a failure for each bucket whose version prefix lacks this release's data."""
        for bucket, prefix in self._iter_destinations():
            with self._record_bucket_failure(bucket):
                if prefix.is_version:
                    require_uploaded_data(bucket / prefix.path, release_tables.info)

    def publish_reports(
        self, staging: StagingDirectory, release_tables: Dataset | None
    ) -> list[str]:
        """Index and archive the reports in `staging`, and copy them to each prefix.

        Args:
            staging: The build's reports.
            release_tables: The build's tables if it is a release, or else None.

        Returns:
            The prefixes that now contain the reports.

        Raises:
            DeployError: A bucket failed. The other buckets have been completed.
        """
        immutable_reports = (
            self._stage_immutable_reports(staging, release_tables) if release_tables else {}
        )
        staging.write_index_and_archive()
        destinations = []
        for bucket, prefix in self._iter_destinations():
            with self._record_bucket_failure(bucket):
                target = bucket / prefix.path
                if prefix.is_version or not self._has_newer_report(target):
                    preserved_reports = immutable_reports.get(target, [])
                    staging.sync_to(target, self.log, preserved_reports, dry_run=self.dry_run)
                    destinations.append(str(target))
        if errors := self._bucket_errors:
            causes = "; ".join(f"{bucket}: {cause}" for bucket, cause in errors.items())
            raise DeployError(
                f"Publishing failed in {len(errors)} of {len(self.buckets)} buckets. {causes}"
            )
        return destinations

    def _stage_immutable_reports(
        self, staging: StagingDirectory, build: Dataset
    ) -> dict[Root, list[str]]:
        """Return each target's immutable reports, and stage the first for the other prefixes."""
        names_by_target: dict[Root, list[str]] = {}
        for bucket, prefix in self._iter_destinations():
            if not prefix.is_write_once:
                continue
            with self._record_bucket_failure(bucket):
                target = bucket / prefix.path
                reports = list_immutable_reports(target, staging.list_reports(), build)
                for name, saved in reports.items():
                    self.log(f"Keeping {saved.root}, which is the same comparison")
                    if not any(names_by_target.values()):
                        staging.copy_published_report(name, saved)
                names_by_target[target] = list(reports)
        return names_by_target

    def _has_newer_report(self, target: Root) -> bool:
        """PUDL empties a rolling prefix for each upload, so a later report means later data."""
        names = list_complete_reports(list_report_files(target))
        if newer_names := [name for name in names if is_from_later_build(name, self.git_tag)]:
            self.log(f"Skipping {target}: it contains {newer_names[0]}, of a later build")
        return bool(newer_names)

    def _iter_destinations(self) -> Iterator[tuple[Root, DestinationPrefix]]:
        """Yield each prefix of each bucket, until that bucket fails."""
        for bucket in self.buckets:
            for prefix in self.prefixes:
                if bucket not in self._bucket_errors:
                    yield bucket, prefix

    @contextmanager
    def _record_bucket_failure(self, bucket: Root) -> Iterator[None]:
        try:
            yield
        except PudlDiffError as error:
            self._bucket_errors[bucket] = format_error(error)
            self.log(f"{bucket} failed: {self._bucket_errors[bucket]}")


class _DescriptorId(BaseModel):
    id: str | None = None


def require_uploaded_data(prefix: Root, build: DatasetInfo) -> None:
    """Raise `DeployError` unless PUDL has uploaded the data of `build` to `prefix`."""
    descriptor = find_descriptor(prefix)
    if not descriptor:
        raise DeployError(
            f"{prefix} contains no descriptor yet. Upload the release's data first: "
            "PUDL's deploy rejects a version prefix that isn't empty"
        )
    try:
        text = prefix.read(descriptor.name).decode("utf-8-sig", errors="replace")
        published_id = _DescriptorId.model_validate_json(text).id
    except ValidationError as error:
        raise DeployError(
            f"The descriptor {prefix / descriptor.name} is not valid: "
            f"{format_validation_error(error)}"
        ) from error
    published = DatasetInfo(root=str(prefix), id=published_id)
    if not is_same_build(published, build, Strictness.COMPATIBLE):
        raise DeployError(
            f"{prefix} contains build {published_id}, but the outputs are build {build.id}"
        )


def list_immutable_reports(
    prefix: Root, staged_reports: Mapping[str, PudlDiffReport], build: Dataset
) -> dict[str, SavedReport]:
    """Return the finished reports in a write-once prefix, by directory name.

    Raises:
        DeployError: One has failed, or is not about `build`, or differs in its baseline or options
            from the report of the same name in `staged_reports`.
    """
    reports = {}
    for name in list_complete_reports(list_report_files(prefix)):
        saved = reports[name] = SavedReport.open(prefix / REPORTS_DIRECTORY / name)
        if (
            name not in staged_reports
            or not _have_same_baseline(saved.report, staged_reports[name])
            or find_build_mismatch(saved, build)
        ):
            conflict = "compares other builds"
        elif saved.report.options != staged_reports[name].options:
            conflict = "was made with other options"
        elif not saved.report.success:
            conflict = "records a failed comparison"
        else:
            continue
        raise DeployError(
            f"The report {saved.root} {conflict}, and a release's report is never rewritten"
        )
    return reports


def _have_same_baseline(published: PudlDiffReport, staged: PudlDiffReport) -> bool:
    """Return whether two reports have the same build as their left side."""
    return is_same_build(
        published.left_dataset, staged.left_dataset, Strictness.SAME_ORIGIN
    ) and _summarize_tables(published) == _summarize_tables(staged)


def _summarize_tables(report: PudlDiffReport) -> object:
    # Older descriptors have no id, so the row counts must distinguish their builds.
    has_ids = report.left_dataset.id and report.right_dataset.id
    tables = {
        name: (table.left_table_bytes, None if has_ids else table.rows)
        for name, table in report.tables.items()
    }
    return tables, report.tables_only_in_left, report.tables_only_in_right
