"""Assembling the tables' results into a report, and committing the report directory."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pudl_diff._version import __version__
from pudl_diff.analysis.metadata import compare_metadata
from pudl_diff.analysis.rule_evaluation import mark_accepted_anomalies
from pudl_diff.comparison.compare import build_failed_table_report
from pudl_diff.comparison.fingerprint import compute_fingerprint
from pudl_diff.comparison.plan import (
    ComparisonPlan,
    DatasetSnapshot,
    TableTask,
    find_expected_drops,
)
from pudl_diff.comparison.unused_settings import (
    describe_unknown_columns,
    describe_unused_rules,
    mark_unmatched_conditions,
)
from pudl_diff.config.rules import matches_table_pattern
from pudl_diff.dataset_report.dataset import PudlDiffReport, PudlDiffSummary
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.dataset import Dataset, TableSource, open_dataset
from pudl_diff.datasets.identity import describe_file_change
from pudl_diff.insights.history.recording import record_history
from pudl_diff.report_directory.layout import (
    FINGERPRINT_PATH,
    HISTORY_PATH,
    REPORTS_DIRECTORY,
    list_table_files,
)
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import redact_text
from pudl_diff.report_directory.writer import FileContents
from pudl_diff.utilities.formatting import format_list

type Renderer = Callable[[SavedReport], FileContents]
"""Renders a report as files, with paths relative to the report directory."""


@dataclass(frozen=True)
class InputChanges:
    """How the two datasets now differ from the ones that were compared."""

    dataset_errors: list[str]
    """Changes to a descriptor, to the set of tables, or to the set of skipped paths."""
    table_errors: dict[str, str]
    """The change to each compared table whose result is stale, by table name."""
    left: Dataset
    """The left side as it is now."""
    right: Dataset
    """The right side as it is now."""


def detect_input_changes(plan: ComparisonPlan, tasks: Sequence[TableTask]) -> InputChanges:
    """List each root once, and compare the listing with `plan` and with the files of `tasks`."""
    left, right = open_dataset(plan.left.root), open_dataset(plan.right.root)
    changes = InputChanges([], {}, left, right)
    left_sources = {task.name: task.left for task in tasks}
    right_sources = {task.name: task.right for task in tasks}
    for side, current, sources in (
        (plan.left, left, left_sources),
        (plan.right, right, right_sources),
    ):
        if current.error:
            changes.dataset_errors.append(f"After the comparison: {current.error}")
            continue
        if error := _describe_dataset_change(plan, side, current):
            changes.dataset_errors.append(error)
        for name, source in sources.items():
            if error := _describe_table_change(source, current):
                changes.table_errors.setdefault(name, error)
    return changes


def _describe_table_change(source: TableSource, current: Dataset) -> str | None:
    table = current.tables.get(source.name)
    if table and table.error and not source.error:
        return f"After the comparison: {table.error}"
    return describe_file_change(source.root, source.files, table.files if table else ())


def _describe_dataset_change(
    plan: ComparisonPlan, side: DatasetSnapshot, current: Dataset
) -> str | None:
    descriptors = (filter(None, [file]) for file in (side.descriptor_file, current.descriptor_file))
    if error := describe_file_change(side.root, *descriptors):
        return error
    # A rolling prefix is emptied and refilled, so the first listing may have been incomplete.
    names = {name for name in side.table_names ^ current.tables.keys() if _is_selected(plan, name)}
    if not _has_selection(plan):
        names |= side.skipped_paths.keys() ^ current.skipped_paths.keys()
    if names:
        examples = format_list(sorted(names))
        return f"{side.root} gained or lost files during the comparison: {examples}"
    return None


def _is_selected(plan: ComparisonPlan, name: str) -> bool:
    """Return whether the run's table selection includes a table called `name`."""
    if plan.options.is_excluded(name):
        return False
    if not _has_selection(plan) or (plan.options.exclude and not plan.options.tables):
        return True
    planned_names = (*plan.compared_tables, *plan.only_in_left, *plan.only_in_right)
    return name in (*planned_names, plan.options.right_table) or any(
        matches_table_pattern(pattern, name) for pattern in plan.options.tables
    )


def _has_selection(plan: ComparisonPlan) -> bool:
    # A root that is a single file selects that table without any pattern.
    return bool(plan.options.tables or plan.unselected_table_count)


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
    metadata_changes = []
    if not error:
        changes = detect_input_changes(plan, tasks)
        error = next(iter([*changes.dataset_errors, *changes.table_errors.values()]), None)
        for task in tasks:
            if task.name in changes.table_errors:
                tables[task.name] = build_failed_table_report(task, changes.table_errors[task.name])
        if not changes.dataset_errors:
            descriptors = changes.left.descriptor, changes.right.descriptor
            metadata_changes = list(compare_metadata(*descriptors, tables.values()))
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
        producer=plan.directory.producer,
        elapsed_seconds=time.time() - plan.start_time,
        left_dataset=plan.left.info,
        right_dataset=plan.right.info,
        options=plan.options,
        tables_only_in_left=list(plan.only_in_left),
        tables_only_in_right=list(plan.only_in_right),
        renamed_tables=list(plan.renamed_tables),
        unmatched_row_counts=plan.unmatched_row_counts,
        new_table_value_counts={name: t.value_counts for name, t in plan.new_tables.items()},
        new_table_year_counts={n: t.year_count for n, t in plan.new_tables.items() if t.year_count},
        new_table_anomalies=plan.new_table_anomalies,
        unbuilt_tables=list(plan.unbuilt_tables),
        unselected_table_count=plan.unselected_table_count,
        skipped_in_left=plan.left.skipped_paths,
        skipped_in_right=plan.right.skipped_paths,
        separate_datasets=sorted({*plan.left.separate_datasets, *plan.right.separate_datasets}),
        expected_drops=find_expected_drops(plan),
        metadata_changes=metadata_changes,
        lineage=plan.lineage,
        summary=PudlDiffSummary.from_tables(tables),
        tables=tables,
        error=error and redact_text(error, published_roots),
    )
    if not plan.error:
        new_table_anomalies = {
            name: mark_accepted_anomalies(anomalies, [name], plan.options.rules)
            for name, anomalies in report.new_table_anomalies.items()
        }
        report = report.model_copy(update={"new_table_anomalies": new_table_anomalies})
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
    is_in_build = plan.directory.producer == "asset" or parent_name == REPORTS_DIRECTORY
    return is_in_build and not plan.unselected_table_count


def _describe_missing_results(
    plan: ComparisonPlan, tables: dict[str, TableDiffReport]
) -> str | None:
    missing = [name for name in plan.compared_tables if name not in tables]
    return f"No result came back for {format_list(missing)}" if missing else None
