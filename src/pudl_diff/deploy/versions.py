"""The rules of a version prefix: PUDL uploads its data first, and a report is immutable."""

from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from pudl_diff.dataset_report import DatasetInfo, PudlDiffReport
from pudl_diff.datasets.dataset import Dataset, find_descriptor
from pudl_diff.datasets.identity import Strictness, is_same_build
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import list_complete_reports, list_report_files
from pudl_diff.deploy.provenance import find_build_mismatch
from pudl_diff.errors import DeployError, format_validation_error
from pudl_diff.reports.layout import REPORTS_DIRECTORY
from pudl_diff.reports.reader import SavedReport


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
            f"{prefix / descriptor.name}: {format_validation_error(error)}"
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
        raise DeployError(f"{saved.root} {conflict}, and a release's report is never rewritten")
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
