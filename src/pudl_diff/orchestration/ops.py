"""The ops of the asset: plan, compare each table, assemble.

A killed op can't report anything, and one failed op would fail the build. So each op is retried,
does less work on later attempts, and on its last attempt only returns an error result.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dagster as dg

from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.orchestration.asset_results import (
    ASSET_KEY,
    CHECK_SPECS,
    build_check_results,
    build_report_metadata,
)
from pudl_diff.orchestration.config import PudlDiffConfig
from pudl_diff.orchestration.dagster_internals import (
    get_asset_parents,
    get_attempt_number,
    get_check_output_name,
    get_selected_assets,
    list_log_messages,
)
from pudl_diff.orchestration.pipeline import reports as pipeline
from pudl_diff.orchestration.pipeline import table_tasks
from pudl_diff.orchestration.pipeline.checks import list_history_warnings
from pudl_diff.orchestration.pipeline.index_files import remove_index
from pudl_diff.orchestration.pipeline.reports import BuildError
from pudl_diff.orchestration.pipeline.settings import SettingsResolver
from pudl_diff.orchestration.pipeline.table_tasks import (
    TableResults,
    TableTasks,
    resolve_identical_tables,
)
from pudl_diff.utilities.formatting import escape_control_characters, format_count
from pudl_diff.views.renderers import get_renderers
from pudl_diff.views.report_index import INDEX_FILES

IO_MANAGER_KEY = "pudl_diff_io_manager"
STANDALONE_TAG = "pudl_diff/standalone"
"""Marks an asset that exists only as this one's input, so that a run of both is a comparison."""

_FULL_ATTEMPT_COUNT = 2
_LAST_ATTEMPT = _FULL_ATTEMPT_COUNT + 2
_RETRY_POLICY = dg.RetryPolicy(max_retries=_LAST_ATTEMPT - 1)
_RETRIES_EXHAUSTED_MESSAGE = (
    "failed or was killed on every attempt, perhaps for lack of memory: see the run's log"
)
_RENDERER_TITLES = ("Markdown summary", "text summary", "HTML report")
_START_MESSAGE = "Comparing {}, which has no result from this plan."
_FINISH_MESSAGE = "Finished {}."


@dg.op(
    ins={"datapackage": dg.In(dg.Nothing)},
    out={
        "build": dg.Out(is_required=False, io_manager_key=IO_MANAGER_KEY),
        "tables": dg.DynamicOut(io_manager_key=IO_MANAGER_KEY),
    },
    retry_policy=_RETRY_POLICY,
)
def pudl_diff_plan(context: dg.OpExecutionContext, config: PudlDiffConfig) -> Iterator[Any]:
    """Choose the baselines, list both sides and clear the report directories."""
    resolver = SettingsResolver(config.model_dump())
    is_only_selection = all(
        spec.key == ASSET_KEY or STANDALONE_TAG in spec.tags
        for spec in get_selected_assets(context)
    )
    attempt = get_attempt_number(context)
    error_message = f"Planning the comparison {_RETRIES_EXHAUSTED_MESSAGE}"
    try:
        if reason := resolver.get_skip_reason(is_only_selection=is_only_selection):
            context.log.info(f"pudl_diff is disabled: {reason}.")
            return
        with suppress(PudlDiffError):  # resolving the settings or writing the index reports it
            remove_index(resolver.resolve_report_root())
        if attempt >= _LAST_ATTEMPT:
            raise PudlDiffError(error_message)
        settings = resolver.resolve_settings()
        planning_error = error_message if attempt > _FULL_ATTEMPT_COUNT else None
        asset_graph = convert_to_lineage(get_asset_parents(context))
        build = pipeline.plan_build(
            settings, asset_graph=asset_graph, planning_error=planning_error
        )
    except PudlDiffError as error:
        yield dg.Output(pipeline.BuildPlan(errors=[BuildError(format_error(error))]), "build")
        return
    for note in build.notes:
        context.log.info(f"{note}.")
    if not settings.baselines:
        context.log.info(
            "pudl_diff has no baseline here: a release's report is written by its deploy."
        )
        return
    # A table may have killed the first attempt, so a retry gives every table its own op.
    if settings.skips_identical_tables and attempt == 1:
        results, tables = resolve_identical_tables(build.tables, settings.memory_limit)
        build = replace(build, results=results, tables=tables)
        context.log.info(f"{format_count(len(results), 'table')} with unchanged bytes had no op.")
    yield dg.Output(build, "build")
    for key, tasks in build.tables.items():
        yield dg.DynamicOutput(tasks, mapping_key=key, output_name="tables")


@dg.op(out=dg.Out(io_manager_key=IO_MANAGER_KEY), retry_policy=_RETRY_POLICY)
def pudl_diff_table(context: dg.OpExecutionContext, tasks: Any) -> Any:
    """Compare one table with each of its baselines."""
    attempt = get_attempt_number(context)
    if attempt > _FULL_ATTEMPT_COUNT:
        results = table_tasks.build_failure_results(
            tasks, f"The comparison {_RETRIES_EXHAUSTED_MESSAGE}"
        )
    else:
        is_reexecution = context.run.parent_run_id is not None
        results = table_tasks.compare_with_baselines(
            tasks, reduce_memory_limit=attempt > 1, is_reexecution=is_reexecution
        )
    _log_results(context, results)
    return results


@dg.op(
    out={
        "reports": dg.Out(dg.Nothing, is_required=False),
        **{get_check_output_name(check): dg.Out(dg.Nothing) for check in CHECK_SPECS},
    },
    retry_policy=dg.RetryPolicy(max_retries=_LAST_ATTEMPT),
)
def pudl_diff_assemble(context: dg.OpExecutionContext, build: Any, results: Any) -> Iterator[Any]:
    """Compare any table that has no result, write the reports, and evaluate the asset checks."""
    attempt = get_attempt_number(context)
    missing_tables = build.find_missing_tables(results)
    # One more full attempt omits only the table that killed the others.
    full_attempt_count = _FULL_ATTEMPT_COUNT + bool(missing_tables)
    results = results + _compare_missing_tables(
        context,
        missing_tables,
        reduce_memory_limit=attempt > 1,
        max_interruptions=_FULL_ATTEMPT_COUNT if attempt <= full_attempt_count else 0,
    )
    index_files = {}
    if attempt > full_attempt_count + 1:
        build_result = pipeline.BuildResult(
            {},
            [*build.errors, BuildError(f"Writing the reports {_RETRIES_EXHAUSTED_MESSAGE}")],
            is_partial=True,
        )
    elif attempt > full_attempt_count:
        build_result = pipeline.assemble_build(build, results, renderers={})
        build_result.errors.append(
            BuildError(f"Rendering the reports {_RETRIES_EXHAUSTED_MESSAGE}")
        )
    else:
        renderers = dict(zip(_RENDERER_TITLES, get_renderers(html=True), strict=True))
        build_result = pipeline.assemble_build(build, results, renderers)
        index_files = pipeline.index_build(build, build_result)
        if build_result.reports and (names := [n for n in INDEX_FILES if n not in index_files]):
            context.log.warning(
                f"Did not write {' or '.join(names)} in {build.report_root}: "
                "a file that no run wrote has that name, or the write failed."
            )
    for error in build_result.errors:
        context.log.error(str(error))
    for warning in list_history_warnings(build_result):
        context.log.warning(warning)
    checks = build_check_results(build_result)
    if build_result.reports:
        metadata = build_report_metadata(build_result.reports, index_files)
        yield dg.Output(None, "reports", metadata=metadata)
    yield from checks


def convert_to_lineage(
    parents: Mapping[dg.AssetKey, Collection[dg.AssetKey]],
) -> dict[str, list[str]]:
    """Name each asset as its table is named: by the last component of its key.

    Assets that share a last component keep their complete keys, so that no two are merged.
    """
    keys = {*parents, *(parent for keys in parents.values() for parent in keys)}
    name_counts = Counter(key.path[-1] for key in keys)
    names = {
        key: key.path[-1] if name_counts[key.path[-1]] == 1 else key.to_user_string()
        for key in keys
    }
    return {names[key]: sorted(names[parent] for parent in parents.get(key, ())) for key in keys}


def _log_results(context: dg.OpExecutionContext, results: TableResults) -> None:
    """Log a table's status, row counts and anomaly counts, or its error, for each baseline."""
    for baseline, result in results.items():
        report = result.report
        outcome = report.error or report.status
        if not report.error and (rows := report.rows):
            outcome += f"; rows: {rows.added:,} added, {rows.changed:,} changed, "
            outcome += f"{rows.removed:,} removed"
        unaccepted_count = sum(not anomaly.is_accepted for anomaly in report.anomalies)
        if report.anomalies:
            outcome += f"; anomalies: {len(report.anomalies):,} ({unaccepted_count:,} unaccepted)"
        if report.anomaly_error:
            outcome += f"; the search for anomalies is incomplete: {report.anomaly_error}"
        log = context.log.warning if unaccepted_count or report.anomaly_error else context.log.info
        log = context.log.error if report.error else log
        log(escape_control_characters(f"{result.task.name} against {baseline}: {outcome}"))


def _compare_missing_tables(
    context: dg.OpExecutionContext,
    tables: Mapping[str, TableTasks],
    *,
    reduce_memory_limit: bool,
    max_interruptions: int,
) -> list[TableResults]:
    """Compare `tables`, given by mapping key, one at a time in the current op.

    Re-execution from failure skips mapped steps that had not started. Their outputs are then
    missing, or are loaded from an ancestor run that had another plan.

    Args:
        max_interruptions: A table gets an error result instead if this many attempts of the op
            ended while comparing it. With 0, no table is compared.
    """
    message_counts = Counter(list_log_messages(context) if tables else ())
    all_results = []
    for key, tasks in tables.items():
        start, finish = _START_MESSAGE.format(key), _FINISH_MESSAGE.format(key)
        if max(message_counts[start] - message_counts[finish], 0) >= max_interruptions:
            results = table_tasks.build_failure_results(
                tasks,
                f"Step {pudl_diff_table.name}[{key}] stored no result, and the assembly op failed "
                "or was killed before comparing the table, perhaps for lack of memory. "
                "Re-execute this table's op.",
            )
        else:
            context.log.info(start)
            results = table_tasks.compare_with_baselines(
                tasks, reduce_memory_limit=reduce_memory_limit, is_reexecution=True
            )
            context.log.info(finish)
        _log_results(context, results)
        all_results.append(results)
    return all_results
