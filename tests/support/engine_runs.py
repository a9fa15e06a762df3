"""Run the engine alone on two small tables."""

from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from pudl_diff.engine import ComparisonSpec, TableComparison, Tolerance
from pudl_diff.parquet.table import Table
from pudl_diff.utilities.memory import MemoryBudget
from support.tables import write_table

LARGE_MEMORY_BYTES = 1_600_000_000


class PositionSink:
    """Records the positions of differing rows, under `left`, `right` and `changed`."""

    def __init__(self):
        self.positions = defaultdict(list)
        self.is_one_sided = False

    def prepare_changed_rows(self, left, right, difference_masks):
        pairs = zip(left.positions, right.positions, strict=True)
        return lambda: self.positions["changed"].extend(pairs)

    def prepare_unmatched_rows(self, side, rows):
        return lambda: self.positions[side].extend(rows.positions.tolist())

    def mark_one_sided(self):
        self.is_one_sided = True

    def close(self):
        pass


def run_engine(
    left,
    right,
    key=(),
    *,
    memory_bytes=LARGE_MEMORY_BYTES,
    tolerance=None,
    row_group_sizes=(None, None),
    disabled_stages=(),
):
    """Write two tables, and return the engine's `DiffResult` for them."""
    with TemporaryDirectory() as directory:
        tables = [
            Table.from_file(write_table(Path(directory, name), table, row_group_size=size))
            for name, table, size in zip("ab", (left, right), row_group_sizes, strict=True)
        ]
        columns = [name for name in tables[0].fields if name in tables[1].fields]
        spec = ComparisonSpec(columns, key, tolerance or Tolerance())
        comparison = TableComparison(*tables, spec, MemoryBudget(memory_bytes), Path(directory))
        return comparison.diff(PositionSink, disabled_stages)


def get_row_changes(result):
    return result.counts.added, result.counts.changed, result.counts.removed


def sum_statistics(result):
    """Return the counters of all stages, added up."""
    return sum(result.statistics.values(), Counter())
