"""Reading the tables that only one side has: their footers, and sketches of their rows."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pudl_diff.analysis.anomalies.new_tables import NewTableSummary, summarize_new_table
from pudl_diff.comparison.open_tables import open_tables
from pudl_diff.config.options import DiffOptions
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.dataset import TableSource
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.errors import DatasetError, format_error, is_failure
from pudl_diff.parquet.table import Table
from pudl_diff.report_directory.redaction import redact_text
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import escape_surrogates
from pudl_diff.utilities.memory import MemoryBudget, MemoryPool

if TYPE_CHECKING:
    from pudl_diff.analysis.row_sketch import RowSketch

logger = logging.getLogger(__name__)


class TableShape(NamedTuple):
    """What the footers of a dropped or new table show."""

    source: TableSource
    columns: frozenset[str]
    row_count: int


@dataclass(frozen=True)
class UnmatchedTableReader:
    """Reads dropped and new tables."""

    memory_limit: int
    use_cache: bool = False

    def read_shapes(self, sources: Sequence[TableSource]) -> dict[str, TableShape]:
        """Return the shape of each readable table by name, from its footers alone."""

        def read_shape(source: TableSource) -> TableShape | None:
            return self._read_table(
                source,
                DownloadCache.fetch_footers,
                lambda table: TableShape(source, frozenset(table.fields), table.row_count),
            )

        worker_count = max((source.root.store.limits.tables for source in sources), default=1)
        shapes = map_concurrently(read_shape, sources, worker_count)
        return {shape.source.name: shape for shape in shapes if shape}

    def read_sketch(self, source: TableSource, columns: Sequence[str]) -> RowSketch | None:
        """Scan a table once, and return its row sketch. A download is deleted afterwards."""
        from pudl_diff.analysis.row_sketch import compute_row_sketch

        key = source.declared.key if source.declared else ()
        return self._read_table(
            source,
            DownloadCache.fetch_table,
            lambda table: compute_row_sketch(table, columns, self._budget, key),
        )

    def summarize_new_tables(
        self, sources: Sequence[TableSource], options: DiffOptions
    ) -> tuple[dict[str, NewTableSummary], tuple[TableDiffReport, ...]]:
        """Decode `sources`, and return their summaries and an error report for each that fails."""
        summaries, reports = {}, []
        for source in sources:
            try:
                summarize = partial(self._summarize, source, options)
                if summary := self._open_table(source, DownloadCache.fetch_table, summarize):
                    summaries[source.name] = summary
            except BaseException as error:
                if not is_failure(error):
                    raise
                logger.info("Reading %r failed", source.name, exc_info=True)
                reports.append(
                    TableDiffReport(
                        left_table_name=source.name,
                        left_table_path="",
                        right_table_name=source.name,
                        right_table_path=escape_surrogates(source.recorded_path),
                        right_table_bytes=source.size_bytes,
                        error=redact_text(
                            f"The new table can't be read: {format_error(error)}",
                            {str(source.root): source.recorded_root},
                        ),
                    )
                )
        return summaries, tuple(reports)

    @property
    def _budget(self) -> MemoryBudget:
        return MemoryBudget(MemoryPool(self.memory_limit).total_bytes // 2)

    def _summarize(
        self, source: TableSource, options: DiffOptions, table: Table
    ) -> NewTableSummary | None:
        if table.row_count > (options.max_compare_rows or table.row_count):
            return None
        rule = options.resolve_table_rule(source.name)
        table = table.exclude_columns(rule.list_ignored_columns(table.fields))
        return summarize_new_table(table, source.declared, rule, self._budget)

    def _read_table[Result](
        self,
        source: TableSource,
        fetch: Callable[[DownloadCache, TableSource], list[Path]],
        read: Callable[[Table], Result],
    ) -> Result | None:
        try:
            return self._open_table(source, fetch, read)
        except Exception:  # a corrupt file raises errors of many types, and must not fail the run
            logger.info("Reading %r failed", source.name, exc_info=True)
            return None

    def _open_table[Result](
        self,
        source: TableSource,
        fetch: Callable[[DownloadCache, TableSource], list[Path]],
        read: Callable[[Table], Result],
    ) -> Result:
        with open_source(source, self.memory_limit, fetch, use_cache=self.use_cache) as table:
            return read(table)


@contextmanager
def open_source(
    source: TableSource,
    memory_limit: int,
    fetch: Callable[[DownloadCache, TableSource], list[Path]] = DownloadCache.fetch_table,
    *,
    use_cache: bool = False,
) -> Iterator[Table]:
    """Open one table outside a comparison. A download is deleted on exit."""
    if source.error:
        raise DatasetError(source.error)
    cache_bytes = MemoryPool(memory_limit).footer_cache_bytes // source.root.store.limits.tables
    with DownloadCache(use_cache=use_cache) as downloads:
        paths = fetch(downloads, source)
        yield open_tables((source,) * 2, (paths,) * 2, cache_bytes, lambda _: None)[0]
