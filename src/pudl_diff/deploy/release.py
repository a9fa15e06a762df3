"""Comparing a release with the one before it."""

from pudl_diff.builds.tags import Release, find_previous_release
from pudl_diff.config import defaults
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.provenance import find_build_mismatch
from pudl_diff.errors import DeployError
from pudl_diff.history.discovery import iter_published_reports
from pudl_diff.history.recording import HistoryPolicy
from pudl_diff.reports.reader import SavedReport
from pudl_diff.runs.local import run_comparison

_MAX_LISTED_FAILURES = 3


def find_previous_published_release(release: Release, public_root: Root) -> Release | None:
    """Return the latest earlier release under `public_root`, or None for a first release.

    Raises:
        PudlDiffError: `public_root` does not exist.
    """
    # A mistyped root must not be treated as one without releases. A missing bucket fails to list.
    if public_root.is_missing_directory():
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
    options: DiffOptions,
    memory_limit: int,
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
    saved = run_comparison(
        previous,
        current,
        output,
        options,
        memory_limit=memory_limit,
        lineage=next(filter(None, lineages), None),
        history_roots=[saved.root for saved in build_reports],
        history_policy=HistoryPolicy(adds_entry=False),
    )
    report = saved.report
    if report.success:
        return saved
    failed = report.summary.failed_tables
    causes = [f"{name}: {report.tables[name].error}" for name in failed[:_MAX_LISTED_FAILURES]]
    if unlisted_count := len(failed[_MAX_LISTED_FAILURES:]):
        causes.append(f"and {unlisted_count} more")
    raise DeployError(f"Can't make the release report: {report.error or '; '.join(causes)}")
