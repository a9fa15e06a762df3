"""Assembling the tables' results into a report, and committing the report directory."""

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from pudl_diff._version import __version__
from pudl_diff.dataset_report import PudlDiffReport, PudlDiffSummary
from pudl_diff.formatting import format_list
from pudl_diff.history.recording import record_history
from pudl_diff.reports.layout import (
    FINGERPRINT_PATH,
    HISTORY_PATH,
    REPORTS_DIRECTORY,
    list_table_files,
)
from pudl_diff.reports.reader import SavedReport
from pudl_diff.reports.redaction import redact_text
from pudl_diff.reports.writer import FileContents
from pudl_diff.runs.compare import build_failed_table_report
from pudl_diff.runs.fingerprint import compute_fingerprint
from pudl_diff.runs.input_changes import detect_input_changes
from pudl_diff.runs.plan import ComparisonPlan, TableTask, find_expected_drops
from pudl_diff.runs.unused_settings import (
    describe_unknown_columns,
    describe_unused_rules,
    mark_unmatched_conditions,
)
from pudl_diff.table_report import TableDiffReport

type Renderer = Callable[[SavedReport], FileContents]
"""Renders a report as files, with paths relative to the report directory."""


def assemble_report(
    plan: ComparisonPlan,
    results: Iterable[TableDiffReport],
    renderers: Sequence[Renderer] = (),
    tasks: Sequence[TableTask] = (),
    redact: Callable[[PudlDiffReport], PudlDiffReport] | None = None,
) -> SavedReport:
    """Verify that the inputs are unchanged, then write the rendered files and finally the JSON.

    `tasks` lists the files from which `results` were computed. The result of a table whose files
    have changed since is replaced by an error. `redact` is applied before any file is written.
    """
    results = mark_unmatched_conditions([*results, *plan.unreadable_tables])
    tables = dict(sorted(((table.left_table_name, table) for table in results), key=lambda t: t[0]))
    error = plan.error or _describe_missing_results(plan, tables)
    fingerprint = None
    if not error:
        changes = detect_input_changes(plan, tasks)
        error = next(iter([*changes.dataset_errors, *changes.table_errors.values()]), None)
        for task in tasks:
            if task.name in changes.table_errors:
                tables[task.name] = build_failed_table_report(task, changes.table_errors[task.name])
        if _is_deployable(plan) and not changes.right.error:
            fingerprint = compute_fingerprint(changes.right).model_dump_json(
                exclude_none=True, ensure_ascii=True
            )
    error = error or describe_unknown_columns(plan.options, tables.values())
    plan.directory.delete_files_except(
        {HISTORY_PATH, *(name for table in tables.values() for name in list_table_files(table))}
    )
    if fingerprint:
        plan.directory.write_files({FINGERPRINT_PATH: fingerprint.encode()})
    published_roots = {str(side.root): side.info.root for side in (plan.left, plan.right)}
    report = PudlDiffReport(
        pudl_diff_version=__version__,
        created=datetime.now(UTC).isoformat(),
        run_id=plan.directory.run_id,
        producer=plan.producer,
        elapsed_seconds=time.time() - plan.start_time,
        left_dataset=plan.left.info,
        right_dataset=plan.right.info,
        options=plan.options,
        tables_only_in_left=list(plan.only_in_left),
        tables_only_in_right=list(plan.only_in_right),
        renamed_tables=list(plan.renamed_tables),
        unmatched_row_counts=plan.unmatched_row_counts,
        unbuilt_tables=list(plan.unbuilt_tables),
        unselected_table_count=plan.unselected_table_count,
        skipped_in_left=plan.left.skipped_paths,
        skipped_in_right=plan.right.skipped_paths,
        separate_datasets=sorted({*plan.left.separate_datasets, *plan.right.separate_datasets}),
        expected_drops=find_expected_drops(plan),
        lineage=plan.lineage,
        summary=PudlDiffSummary.from_tables(tables),
        tables=tables,
        error=error and redact_text(error, published_roots),
    )
    if not plan.error:
        report = report.model_copy(
            update={
                "unused_rules": list(
                    describe_unused_rules(report, plan.left.table_names | plan.right.table_names)
                )
            }
        )
    if redact:
        report = redact(report)
    if plan.history:
        report = record_history(report, plan.history, plan.directory)
        # The history's warnings name the locations that could not be read.
        report = redact(report) if redact else report
    saved = SavedReport(report, plan.directory.root)
    for render in renderers:
        plan.directory.write_files(render(saved))
    plan.directory.commit_report(report)
    return saved


def _is_deployable(plan: ComparisonPlan) -> bool:
    """Return whether a deploy may publish the report. Other runs skip the fingerprint's I/O."""
    parent_name = plan.directory.root.split()[0].split()[1]
    is_in_build = plan.producer == "asset" or parent_name == REPORTS_DIRECTORY
    return is_in_build and not plan.unselected_table_count


def _describe_missing_results(
    plan: ComparisonPlan, tables: dict[str, TableDiffReport]
) -> str | None:
    missing = [name for name in plan.compared_tables if name not in tables]
    return f"No result came back for {format_list(missing)}" if missing else None
