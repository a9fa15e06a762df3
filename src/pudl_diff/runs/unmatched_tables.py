"""Reading the tables that only one side has: their footers, and sketches of their rows."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pudl_diff.concurrency import map_concurrently
from pudl_diff.datasets.dataset import TableSource
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.memory import MemoryBudget, MemoryPool
from pudl_diff.parquet.table import Table
from pudl_diff.runs.open_tables import open_tables

if TYPE_CHECKING:
    from pudl_diff.parquet.arrays import Hashes

logger = logging.getLogger(__name__)


class TableShape(NamedTuple):
    """What the footers of a dropped or new table show."""

    source: TableSource
    columns: frozenset[str]
    row_count: int


@dataclass(frozen=True)
class UnmatchedTableReader:
    """Reads dropped and new tables. A failure to read one yields no result, and no error."""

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

        worker_count = max((source.root.limits.tables for source in sources), default=1)
        shapes = map_concurrently(read_shape, sources, worker_count)
        return {shape.source.name: shape for shape in shapes if shape}

    def read_sketch(self, source: TableSource, columns: Sequence[str]) -> Hashes | None:
        """Scan a table once, and return its row sketch. A download is deleted afterwards."""
        from pudl_diff.analysis.row_sketch import compute_row_sketch

        budget = MemoryBudget(MemoryPool(self.memory_limit).total_bytes // 2)
        return self._read_table(
            source,
            DownloadCache.fetch_table,
            lambda table: compute_row_sketch(table, columns, budget),
        )

    def _read_table[Result](
        self,
        source: TableSource,
        fetch: Callable[[DownloadCache, TableSource], list[Path]],
        read: Callable[[Table], Result],
    ) -> Result | None:
        if source.error:
            return None
        cache_bytes = MemoryPool(self.memory_limit).footer_cache_bytes // source.root.limits.tables
        try:
            with DownloadCache(use_cache=self.use_cache) as downloads:
                paths = fetch(downloads, source)
                table, _ = open_tables((source,) * 2, (paths,) * 2, cache_bytes, lambda _: None)
                return read(table)
        except Exception:  # a corrupt file raises errors of many types, and must not fail the run
            logger.info("Reading %r failed", source.name, exc_info=True)
            return None
