"""Logging the tables' results, and computing those that the assembly op did not receive.

Re-execution from failure skips mapped steps that had not started. Their outputs are then missing,
or are loaded from an ancestor run that had another plan.
"""

from collections import Counter
from collections.abc import Mapping

import dagster as dg

from pudl_diff.orchestration.dagster_internals import list_log_messages
from pudl_diff.orchestration.pipeline import table_tasks
from pudl_diff.orchestration.pipeline.table_tasks import TableResults, TableTasks
from pudl_diff.utilities.formatting import escape_control_characters

_START_MESSAGE = "Comparing {}, which has no result from this plan."
_FINISH_MESSAGE = "Finished {}."


def log_results(context: dg.OpExecutionContext, results: TableResults) -> None:
    """Log a table's status and row counts, or its error, for each baseline."""
    for baseline, result in results.items():
        report = result.report
        outcome = report.error or report.status
        if not report.error and (rows := report.rows):
            outcome += f"; rows: {rows.added:,} added, {rows.changed:,} changed, "
            outcome += f"{rows.removed:,} removed"
        log = context.log.error if report.error else context.log.info
        log(escape_control_characters(f"{result.task.name} against {baseline}: {outcome}"))


def compare_missing_tables(
    context: dg.OpExecutionContext,
    tables: Mapping[str, TableTasks],
    *,
    reduce_memory_limit: bool,
    max_interruptions: int,
) -> list[TableResults]:
    """Compare `tables`, given by mapping key, one at a time in the current op.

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
                "The table's op left no result, and the assembly op failed or was killed before "
                "it could report one, perhaps for lack of memory. Re-execute this table's op.",
            )
        else:
            context.log.info(start)
            results = table_tasks.compare_with_baselines(
                tasks, reduce_memory_limit=reduce_memory_limit, is_reexecution=True
            )
            context.log.info(finish)
        log_results(context, results)
        all_results.append(results)
    return all_results
