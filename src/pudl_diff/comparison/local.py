"""Running a comparison in one process, with a thread pool."""

from collections.abc import Callable, Sequence
from contextvars import copy_context

from pudl_diff.comparison.assemble import Renderer, assemble_report
from pudl_diff.comparison.compare import compare_table
from pudl_diff.comparison.plan import TableTask, plan_comparison, validate_settings
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.errors import InvalidInputError
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.utilities.concurrency import check_cancelled, map_concurrently
from pudl_diff.utilities.memory import MemoryPool

type ProgressCallback = Callable[[str, float], None]
"""Receives the name of a table in progress, and the completed fraction of the run."""


def run_comparison(
    left: Dataset | Root,
    right: Dataset | Root,
    output: Root,
    request: ComparisonRequest,
    *,
    fallback_output: Root | None = None,
    renderers: Sequence[Renderer] = (),
    on_progress: ProgressCallback | None = None,
) -> SavedReport:
    """Validate the settings, compare every table and assemble the report.

    Args:
        left: A dataset, or a root to open once the settings are valid. Likewise `right`.
        fallback_output: Receives an error report that must not replace the report in `output`.
        renderers: Produce the report's Markdown and HTML files.

    Raises:
        SettingsError: A setting is invalid.
        InvalidInputError: See `plan_comparison`. Only without `fallback_output`.
        ReportError: `output` can't be written.
    """
    roots = [side if isinstance(side, Root) else side.root for side in (left, right)]
    validate_settings(request.options, output, *roots)
    left, right = (
        open_dataset(side, use_cache=request.use_cache) if isinstance(side, Root) else side
        for side in (left, right)
    )
    directory = ReportDirectory(output)
    with directory.acquire_lock():
        try:
            plan, tasks = plan_comparison(left, right, directory, request)
        except InvalidInputError:
            if fallback_output is None:
                raise
            request = ComparisonRequest(request.options, is_local_build=request.is_local_build)
            plan, tasks = plan_comparison(left, right, ReportDirectory(fallback_output), request)
        worker_count = max(root.store.limits.tables for root in roots)
        results = _compare_tables(
            tasks, worker_count, MemoryPool(request.memory_limit), on_progress
        )
        return assemble_report(plan, results, renderers, tasks)


def _compare_tables(
    tasks: list[TableTask],
    worker_count: int,
    memory: MemoryPool,
    on_progress: ProgressCallback | None,
) -> list[TableDiffReport]:
    total_bytes = sum(task.size_bytes + 1 for task in tasks)
    completed_bytes = {task.name: 0.0 for task in tasks}

    def compare(task: TableTask) -> TableDiffReport:
        # `compare_table` installs the progress callback as its own cancellation check, so the
        # callback must call the check that the pool installed before it.
        pool_context = copy_context()

        def report_progress(fraction: float) -> None:
            pool_context.copy().run(check_cancelled)
            task_bytes = fraction * (task.size_bytes + 1)
            completed_bytes[task.name] = max(completed_bytes[task.name], task_bytes)
            if on_progress:
                on_progress(task.name, sum(completed_bytes.values()) / total_bytes)

        result = compare_table(task, memory_pool=memory, on_progress=report_progress)
        report_progress(1)
        return result

    return map_concurrently(compare, tasks, worker_count)
