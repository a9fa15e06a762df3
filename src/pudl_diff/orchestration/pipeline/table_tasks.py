"""The work of one table op, and the records that it receives and returns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from pudl_diff.comparison.compare import build_failed_table_report, compare_table
from pudl_diff.comparison.plan import TableTask
from pudl_diff.config import defaults
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.dataset import TableSource, open_dataset
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.datasets.identity import describe_file_change
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.engine import are_files_equal
from pudl_diff.errors import DatasetError, PudlDiffError, format_error
from pudl_diff.orchestration.pipeline.index_files import remove_index
from pudl_diff.report_directory.layout import list_table_files
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.memory import MemoryPool


@dataclass(frozen=True)
class PlannedTable:
    """A table's task, and the dataset roots from which a re-execution lists it again."""

    task: TableTask
    left_root: Root
    right_root: Root
    right_published_root: str | None


@dataclass(frozen=True)
class TableResult:
    """A table's report, with the versions of the files that it was computed from and refers to."""

    report: TableDiffReport
    task: TableTask
    output_files: tuple[FileMetadata, ...] = ()

    @classmethod
    def from_report(cls, report: TableDiffReport, task: TableTask) -> Self:
        """Record the current versions of the files that `report` refers to."""
        files = filter(None, map(task.directory.root.stat, list_table_files(report)))
        return cls(report, task, tuple(files))

    def verify_output_files(self, current_files: Mapping[str, FileMetadata]) -> TableDiffReport:
        """Return the report, or an error report if its files differ from `current_files`.

        Dagster can load a result from a parent run after a sibling run has rewritten its files.
        """
        current = (current_files[f.name] for f in self.output_files if f.name in current_files)
        if change := describe_file_change(self.task.directory.root, self.output_files, current):
            return build_failed_table_report(self.task, f"{change}. Re-execute this table's op.")
        return self.report


type TableTasks = dict[str, PlannedTable]
"""One table's comparisons, by baseline name."""
type TableResults = dict[str, TableResult]


def compare_with_baselines(
    tables: TableTasks, *, reduce_memory_limit: bool = False, is_reexecution: bool = False
) -> TableResults:
    """Compare one table with each baseline. Failures are returned as error reports.

    Args:
        reduce_memory_limit: Halve the memory limit, for a retry.
        is_reexecution: Compare the table's current files, not those that the parent run listed.
    """
    results = {}
    with create_download_cache(tables) as download_cache:
        for name, table in tables.items():
            task = table.task
            if reduce_memory_limit:
                memory_limit = max(task.memory_limit // 2, defaults.MIN_MEMORY_LIMIT)
                task = replace(task, memory_limit=memory_limit)
            try:
                if is_reexecution:
                    task.directory.reopen()
                    with suppress(DatasetError):  # another table's op may be deleting it too
                        remove_index(task.directory.root.split()[0])
                    left = _refresh_source(task.left, table.left_root)
                    right = _refresh_source(
                        task.right, table.right_root, table.right_published_root
                    )
                    if task.has_key_override:
                        right = replace(right, declared=task.right.declared)
                    roots = {"left": table.left_root, "right": table.right_root}
                    parents = {
                        side: {n: _refresh_source(s, roots[side]) for n, s in sources.items()}
                        for side, sources in task.parents.items()
                    }
                    task = replace(task, left=left, right=right, parents=parents)
                report = compare_table(task, download_cache=download_cache)
                results[name] = TableResult.from_report(report, task)
            except PudlDiffError as error:
                results[name] = TableResult(
                    build_failed_table_report(task, format_error(error)), task
                )
    return results


def create_download_cache(tables: TableTasks) -> DownloadCache:
    """Return a cache to share among one table's comparisons."""
    return DownloadCache(use_cache=any(table.task.use_cache for table in tables.values()))


def build_failure_results(tables: TableTasks, error_message: str) -> TableResults:
    """Return an error result with `error_message` for each baseline."""
    return {
        name: TableResult(build_failed_table_report(t.task, error_message), t.task)
        for name, t in tables.items()
    }


def _refresh_source(
    source: TableSource, root: Root, published_root: str | None = None
) -> TableSource:
    """List a table again. One that no longer exists keeps its files, so that reading them fails."""
    if len(source.files) == 1 and not source.directory:
        file = source.files[0]
        if source.root.stat(file.name) == file and not source.error:
            return source
    return open_dataset(root, published_root=published_root).tables.get(source.name, source)


def resolve_identical_tables(
    tables: Mapping[str, TableTasks], memory_limit: int
) -> tuple[list[TableResults], dict[str, TableTasks]]:
    """Compare the byte-identical `tables` concurrently, without downloading any other.

    Their results come from `compare_table`, as in an op, which also detects a file that changes
    meanwhile.

    Returns:
        The results of those tables, and the remaining entries of `tables`, in order.
    """
    memory_pool = MemoryPool(memory_limit)

    def resolve_table(planned_tables: TableTasks) -> TableResults | None:
        tasks = {baseline: table.task for baseline, table in planned_tables.items()}
        if not all(map(_has_equal_sizes, tasks.values())):
            return None
        try:
            with create_download_cache(planned_tables) as cache:
                verified_tasks = {}
                for baseline, task in tasks.items():
                    if not (verified_task := _verify_copy(task, cache)):
                        return None
                    verified_tasks[baseline] = verified_task
                return {
                    baseline: TableResult.from_report(
                        compare_table(task, download_cache=cache, memory_pool=memory_pool),
                        tasks[baseline],
                    )
                    for baseline, task in verified_tasks.items()
                }
        except PudlDiffError, OSError:
            return None  # the table's op retries, and reports any error

    worker_count = max(
        (
            root.store.limits.tables
            for planned_tables in tables.values()
            for table in planned_tables.values()
            for root in (table.left_root, table.right_root)
        ),
        default=1,
    )
    results = map_concurrently(resolve_table, list(tables.values()), worker_count)
    remaining_keys = (key for key, result in zip(tables, results, strict=True) if result is None)
    return list(filter(None, results)), {key: tables[key] for key in remaining_keys}


def _has_equal_sizes(task: TableTask) -> bool:
    return [file.size for file in task.left.files] == [file.size for file in task.right.files]


def _verify_copy(task: TableTask, cache: DownloadCache) -> TableTask | None:
    """Return None if the sides' bytes differ, or else a task that need not compare them again."""
    if not (task.left.root.find_local_path() and task.right.root.find_local_path()):
        return task if cache.is_verified_copy(task.left, task.right) else None
    left_paths, right_paths = cache.fetch_table_pair(task.left, task.right)
    if all(
        are_files_equal(*pair, lambda _: None) for pair in zip(left_paths, right_paths, strict=True)
    ):
        return replace(task, left=task.left.with_copies(right_paths))
    return None
