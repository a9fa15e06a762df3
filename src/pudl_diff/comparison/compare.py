"""Comparing one table. Polars loads only if its bytes differ."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from pudl_diff.analysis.anomalies.units import detect_unconverted_columns
from pudl_diff.analysis.rule_evaluation import RuleEvaluator, mark_accepted_anomalies
from pudl_diff.analysis.schemas import compare_descriptors
from pudl_diff.comparison.open_tables import (
    estimate_footer_bytes,
    has_unnamed_index,
    open_tables,
)
from pudl_diff.comparison.plan import TableTask
from pudl_diff.comparison.table_pair import ComparisonOpener, TablePair
from pudl_diff.config.rules import ColumnTolerance
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.table import (
    KeyCheck,
    NonPkRowDiffSummary,
    ParquetOutputSummary,
    PkRowDiffSummary,
    RowCountDiffSummary,
    RowDiffSectionSkipped,
    RowDiffSummary,
    TableDiffReport,
    TableWarning,
)
from pudl_diff.datasets.download import DownloadCache, require_local_files_unchanged
from pudl_diff.engine import SIDES, ComparisonSpec, RowCounts, Side
from pudl_diff.errors import DatasetError, PudlDiffError, format_error, is_failure
from pudl_diff.parquet.pandas_metadata import UNNAMED_INDEX
from pudl_diff.parquet.table import Table, UnreadableColumnError
from pudl_diff.report_directory.redaction import redact_text
from pudl_diff.storage.scratch import create_scratch_directory, get_scratch_root
from pudl_diff.utilities.formatting import escape_surrogates
from pudl_diff.utilities.memory import MemoryPool, MemoryReservation
from pudl_diff.utilities.resource_monitor import ResourceMonitor

if TYPE_CHECKING:
    from pudl_diff.engine import TableComparison

logger = logging.getLogger(__name__)

type ProgressCallback = Callable[[float], None]


def compare_table(
    task: TableTask,
    *,
    download_cache: DownloadCache | None = None,
    memory_pool: MemoryPool | None = None,
    on_progress: ProgressCallback | None = None,
) -> TableDiffReport:
    """Compare one table, and write its files to the report directory.

    Args:
        task: The table and the options.
        download_cache: Comparisons that share one download and checksum each file once.
        memory_pool: Comparisons that run concurrently in one process must share one.
        on_progress: Called with the completed fraction. It may raise a `BaseException` to cancel.

    Returns:
        The table's report. A failure is returned as its `error`, not raised.
    """
    report_progress = on_progress or (lambda _: None)
    try:
        with ResourceMonitor() as monitor, ExitStack() as stack:
            if download_cache is None:
                download_cache = DownloadCache(lambda: report_progress(0), use_cache=task.use_cache)
                stack.enter_context(download_cache)
            report = _compare_sources(
                task,
                download_cache,
                memory_pool or MemoryPool(task.memory_limit),
                report_progress,
            )
    except BaseException as error:
        if not is_failure(error):
            raise
        logger.info("Comparing %r failed", task.name, exc_info=True)
        message = format_error(error)
        if isinstance(error, OSError) and not isinstance(error, PudlDiffError):
            with suppress(PudlDiffError):  # the scratch directory may be what is missing
                message += f" (scratch files go to {get_scratch_root()})"
        return build_failed_table_report(task, message)
    usage = {
        "elapsed_seconds": monitor.elapsed_seconds,
        "peak_rss_bytes": monitor.peak_rss_bytes,
        "peak_cpu_percent": monitor.peak_cpu_percent,
    }
    names = task.left.name, task.right.name
    anomalies = mark_accepted_anomalies(report.anomalies, names, task.options.rules)
    return report.model_copy(update={**usage, "anomalies": anomalies})


def build_failed_table_report(task: TableTask, cause: str) -> TableDiffReport:
    """Return the report of a table that could not be compared because of `cause`."""
    recorded = {str(side.root): side.recorded_root for side in (task.left, task.right)}
    return TableDiffReport(**_get_locations(task), error=redact_text(cause, recorded))


class _TableLocations(TypedDict):
    left_table_name: str
    left_table_path: str
    left_table_bytes: int
    right_table_name: str
    right_table_path: str
    right_table_bytes: int


def _get_locations(task: TableTask) -> _TableLocations:
    return _TableLocations(
        left_table_name=task.left.name,
        left_table_path=escape_surrogates(task.left.recorded_path),
        left_table_bytes=task.left.size_bytes,
        right_table_name=task.right.name,
        right_table_path=escape_surrogates(task.right.recorded_path),
        right_table_bytes=task.right.size_bytes,
    )


def _compare_sources(
    task: TableTask,
    download_cache: DownloadCache,
    memory_pool: MemoryPool,
    report_progress: ProgressCallback,
) -> TableDiffReport:
    """Fetch, open and compare both tables, excluding ignored columns that are unreadable."""
    if listing_error := task.left.error or task.right.error:
        raise DatasetError(listing_error)
    _require_local_files_unchanged(task)
    rule = task.options.resolve_table_rule(task.name)
    if task.options.check_keys or rule.where:  # these read the rows even of equal files
        paths = download_cache.fetch_complete_pair(task.left, task.right)
    else:
        paths = download_cache.fetch_table_pair(task.left, task.right)
    with memory_pool.reserve(estimate_footer_bytes([*paths[0], *paths[1]])) as reservation:
        sources = task.left, task.right
        left, right = open_tables(sources, paths, memory_pool.footer_cache_bytes, report_progress)
        open_comparison = partial(_open_comparison, reservation, report_progress)
        while True:
            try:
                return _compare_tables(task, left, right, open_comparison)
            except UnreadableColumnError as error:
                stored_names = {new: old for old, new in error.table.renames.items()}
                name = stored_names.get(error.column, error.column)
                if not rule.list_ignored_columns([name]):
                    side = (
                        "right"
                        if error.table.files is right.files and left is not right
                        else "left"
                    )
                    remedy = f"To compare the other columns, use --ignore-column {name!r}"
                    raise DatasetError(f"On the {side}: {error}. {remedy}") from error
                is_same, left = left is right, left.exclude_columns([name])
                right = left if is_same else right.exclude_columns([name])


def _compare_tables(
    task: TableTask, left: Table, right: Table, open_comparison: ComparisonOpener
) -> TableDiffReport:
    with ExitStack() as stack:
        pair = TablePair(task, left, right, open_comparison, stack)
        key, warnings, is_same = pair.key, pair.warnings, left is right
        for name in sorted(left.excluded_columns):
            message = f"The ignored column {name!r} is unreadable, so row files omit it"
            warnings.append(TableWarning(kind="unreadable_column", message=message))
        rule_evaluator = RuleEvaluator.for_table(task.name, task.options.rules)
        rule_evaluator.add_schema_changes(pair.schema_diff)
        counts = None if pair.is_too_long else RowCounts(unchanged=pair.row_counts[0])
        row_files: dict[Side, ParquetOutputSummary] = {}
        profile_path = anomaly_error = None
        anomalies: list[Anomaly] = []
        checks_key = task.options.check_keys and bool(key.columns)
        if counts and (checks_key or not is_same):
            from pudl_diff.comparison.differences import find_differences

            comparison = stack.enter_context(open_comparison(pair.left, pair.right, pair.spec))
            if checks_key:
                left_check, right_check = (_check_key(comparison, side) for side in SIDES)
                key = key.model_copy(update={"left_check": left_check, "right_check": right_check})
            if not is_same:
                result = find_differences(task, comparison, pair, rule_evaluator)
                anomalies, anomaly_error = result.anomalies, result.anomaly_error
                counts, row_files, profile_path = (
                    result.counts,
                    result.row_files,
                    result.profile_path,
                )
                warnings += result.warnings
        if (counts or is_same) and not profile_path:
            anomalies, anomaly_error = detect_unconverted_columns(
                pair.declared,
                pair.schema_diff.renamed_columns,
                pair.right,
                pair.spec.columns,
                pair.row_counts[1],
            )
    rows_differ = counts and counts.has_differences
    if rows_differ and UNNAMED_INDEX in pair.spec.columns and has_unnamed_index(right):
        message = (
            "The unnamed pandas index was compared as a column. If it only numbers the rows, "
            f"use --ignore-column {UNNAMED_INDEX}"
        )
        warnings.append(TableWarning(kind="unnamed_index", message=message))
    _require_local_files_unchanged(task)
    return TableDiffReport(
        **_get_locations(task),
        schema_diff=pair.schema_diff,
        row_count_diff=RowCountDiffSummary(
            left_row_count=pair.row_counts[0], right_row_count=pair.row_counts[1]
        ),
        row_diff=_summarize_rows(counts, key.columns, row_files),
        key=key,
        ignored_columns=pair.ignored_columns,
        selected_columns=pair.selected_columns,
        applied_where=pair.applied_where,
        column_tolerances={
            name: ColumnTolerance(**tolerance._asdict())
            for name, tolerance in pair.spec.column_tolerances.items()
        },
        tolerated_columns=sorted(counts.tolerated_columns) if counts else [],
        descriptor_changes=list(
            compare_descriptors(
                task.left.declared, task.right.declared, pair.schema_diff.renamed_columns
            )
        ),
        anomalies=anomalies,
        anomaly_error=anomaly_error,
        expected=rule_evaluator.get_rule_matches(),
        expected_by_default=rule_evaluator.count_default_matches(),
        unexpected=rule_evaluator.count_unexpected_changes(),
        warning_details=warnings,
        profile_path=profile_path,
    )


@contextmanager
def _open_comparison(
    reservation: MemoryReservation,
    report_progress: ProgressCallback,
    left: Table,
    right: Table,
    spec: ComparisonSpec,
) -> Iterator[TableComparison]:
    """Wait for memory, and provide a comparison with a scratch directory of its own."""
    from pudl_diff.engine import TableComparison

    footer_bytes = sum(
        min(sum(file.parsed_bytes for file in files), files[0].footer_cache.capacity_bytes)
        for files in (left.files, right.files)
    )
    budget = reservation.acquire_budget(left.decoded_bytes + right.decoded_bytes, footer_bytes)
    with create_scratch_directory() as directory:
        yield TableComparison(left, right, spec, budget, Path(directory), report_progress)


def _require_local_files_unchanged(task: TableTask) -> None:
    for side in (task.left, task.right):
        require_local_files_unchanged(side)


def _check_key(comparison: TableComparison, side: Side) -> KeyCheck:
    duplicate_count, null_count = comparison.count_key_violations(side)
    return KeyCheck(duplicate_rows=duplicate_count, null_rows=null_count)


def _summarize_rows(
    counts: RowCounts | None, key: list[str], files: dict[Side, ParquetOutputSummary]
) -> RowDiffSummary:
    """Return the row section of a report. `counts` is None if the rows were not compared."""
    too_long = RowDiffSectionSkipped(skipped_reason="too_many_rows")
    pk_diff: PkRowDiffSummary | RowDiffSectionSkipped = (
        too_long if key else RowDiffSectionSkipped(skipped_reason="no_primary_key")
    )
    non_pk_diff: NonPkRowDiffSummary | RowDiffSectionSkipped = (
        RowDiffSectionSkipped(skipped_reason="primary_key_available") if key else too_long
    )
    is_upper_bound = bool(counts and counts.is_upper_bound and (counts.removed or counts.changed))
    if counts and key:
        pk_diff = PkRowDiffSummary(
            only_in_left_count=counts.removed,
            only_in_right_count=counts.added,
            is_upper_bound=is_upper_bound,
            primary_key_columns=key,
            changed_row_count=counts.changed,
            column_changes=dict(counts.changed_by_column),
        )
    elif counts:
        non_pk_diff = NonPkRowDiffSummary(
            only_in_left_count=counts.removed,
            only_in_right_count=counts.added,
            is_upper_bound=is_upper_bound,
            multiplicity_changed_row_count=counts.multiplicity_changed,
        )
    return RowDiffSummary(
        pk_diff=pk_diff,
        non_pk_diff=non_pk_diff,
        left_only_parquet=files.get("left"),
        right_only_parquet=files.get("right"),
    )
