"""The fuzzer's only access to engine internals: path counts, budgets and forced decoders."""

from contextlib import contextmanager
from unittest.mock import patch

import polars as pl

from pudl_diff.engine import TableComparison
from pudl_diff.parquet import reader
from pudl_diff.parquet.decoders import PolarsDecoder
from pudl_diff.parquet.table import Table
from pudl_diff.utilities.memory import _OVERHEAD, MemoryBudget, MemoryPool

EQUAL_FILES = "equal files"
# For each path, the stage (or None for any) and the counter that show that it did some work.
COUNTED_PATHS = {
    "equal row groups": ("byte_identity", "resolved_rows"),
    "equal key chunks": ("aligned", "aligned_row_groups"),
    "aligned rows": ("aligned", "resolved_rows"),
    "realignment": ("aligned", "realigned_windows"),
    "hash filter": ("hash_filter", "decoded_rows"),
    "quantized filter": ("quantized_filter", "decoded_rows"),
    "retry": (None, "retries"),
    "in-memory partition": ("join", "partitions"),
    "spill to disk": (None, "spilled_rows"),
    "skewed partition": ("join", "skewed_partitions"),
    "sorted range matching": ("join", "sorted_ranges"),
    "interval matching": ("join", "interval_matchings"),
    "graph matching": ("join", "graph_matchings"),
    "multiplicity search": ("multiplicity", "decoded_rows"),
    "Polars decoder": (None, "polars_batches"),
    "pyarrow decoder": (None, "pyarrow_batches"),
}
ENGINE_PATHS = [EQUAL_FILES, *COUNTED_PATHS]


def create_memory_pool(total_bytes):
    """Return a pool of `total_bytes` for data, which may be far below the minimum memory limit."""
    return MemoryPool(_OVERHEAD + total_bytes)


@contextmanager
def record_paths():
    """Yield a set that collects the names of the `ENGINE_PATHS` that run."""
    paths, diff = {EQUAL_FILES}, TableComparison.diff

    def record_diff(*arguments):
        result = diff(*arguments)
        paths.discard(EQUAL_FILES)
        for path, (stage, counter) in COUNTED_PATHS.items():
            statistics = result.statistics.items()
            if any(counts[counter] for name, counts in statistics if stage in (None, name)):
                paths.add(path)
        return result

    with patch.object(TableComparison, "diff", record_diff):
        yield paths


def decode_with_both(path, memory_bytes):
    """Return the frames that Polars and pyarrow decode, or None if Polars is not eligible."""
    table = Table.from_file(path)
    if not table.row_count or not any(map(PolarsDecoder(table).can_decode, table.files)):
        return None
    aliases = {name: f"c{index}" for index, name in enumerate(table.fields)}

    def decode(total_bytes):
        table_reader = reader.TableReader(table, aliases, set(), MemoryBudget(total_bytes))
        return pl.concat(
            table_reader.iter_frames(table.row_groups, table.fields, lambda frame: frame)
        )

    # Polars decodes only the row groups that are small relative to the budget.
    polars_frame = decode(max(memory_bytes, 8 * path.stat().st_size))
    with patch.object(PolarsDecoder, "can_decode", return_value=False):
        return polars_frame, decode(memory_bytes)
