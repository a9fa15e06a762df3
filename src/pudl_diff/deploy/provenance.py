"""Verifying that a report covers all of the build that is being deployed, and no other."""

from pudl_diff.builds.labels import NAME_SEPARATOR
from pudl_diff.builds.tags import parse_build_type
from pudl_diff.dataset_report import PudlDiffReport
from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.identity import Strictness, find_mismatched_field
from pudl_diff.errors import DeployError
from pudl_diff.views.summary import describe_selection


def require_all_tables(name: str, report: PudlDiffReport) -> None:
    """Raise `DeployError` if the report in the directory `name` is of a limited run."""
    if report.is_limited:
        raise DeployError(
            f"The report {name} cannot be deployed. {describe_selection(report)} "
            "Rerun the comparison on all tables, or delete the report."
        )


def require_same_build(name: str, report: PudlDiffReport, build: Dataset, git_tag: str) -> None:
    """Raise `DeployError` unless the right side of `report` can be `build`, tagged `git_tag`."""
    if mismatch := _find_data_mismatch(report, build) or _find_tag_mismatch(name, report, git_tag):
        raise DeployError(
            f"The report {name} is about another build than {git_tag} in {build.root}: "
            f"{mismatch}. Rerun the comparison, or delete the report."
        )


def _find_data_mismatch(report: PudlDiffReport, build: Dataset) -> str | None:
    if field := find_mismatched_field(report.right_dataset, build.info, Strictness.COMPATIBLE):
        recorded, actual = getattr(report.right_dataset, field), getattr(build.info, field)
        return f"it records the {field} {recorded}, and the build has {actual}"
    for table in report.tables.values():
        source = build.tables.get(table.right_table_name)
        if source and table.right_table_bytes not in (None, source.size_bytes):
            return (
                f"it records {table.right_table_bytes:,} bytes for {source.name}, "
                f"and the build has {source.size_bytes:,}"
            )
    return None


def _find_tag_mismatch(name: str, report: PudlDiffReport, git_tag: str) -> str | None:
    """Only nightly tags are conclusive: a branch build's commit may have any other build's tags."""
    tags = [*(report.right_dataset.git_tags or []), name.rpartition(NAME_SEPARATOR)[2]]
    nightly_tags = sorted({tag for tag in tags if parse_build_type(tag) == "nightly"})
    if parse_build_type(git_tag) == "nightly" and nightly_tags and git_tag not in nightly_tags:
        return f"it is about {', '.join(nightly_tags)}"
    return None
