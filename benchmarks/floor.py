"""A lower bound on pudl_diff's time: only the library calls that each change makes unavoidable.

    python floor.py LEFT RIGHT OUTPUT

It is told each table's change, and uses pudl_diff's reader and kernels. It pairs no rows, counts
nothing and writes no report.
"""

import hashlib
import json
import os
import shutil
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from pudl_diff.cli.process import configure_process
from pudl_diff.engine import SIDES, ComparisonSpec, are_files_equal
from pudl_diff.engine.equal_bytes import are_ranges_equal
from pudl_diff.utilities.concurrency import LOCAL_LIMITS, map_concurrently, run_all
from pudl_diff.utilities.memory import MemoryBudget

_LIBRARIES = "pyarrow.parquet", "pydantic.main", "pydantic.fields", "rich.console", "psutil"
_RANGE_BYTES = 1 << 25
_ROWS_PER_GAP = 750


class FloorSteps:
    """The unavoidable work on one table, with a method for each change."""

    def __init__(self, paths, key, output):
        from pudl_diff.engine import TableComparison
        from pudl_diff.parquet.table import Table

        self.paths, self.key, self.output = paths, key, output
        self.tables = [Table.from_file(path) for path in paths]
        self.columns = list(self.tables[0].fields)
        spec = ComparisonSpec(self.columns, key)
        self.comparison = TableComparison(*self.tables, spec, MemoryBudget(1_600_000_000), output)

    def decode_rows(self, side, columns, transform=lambda _: None, row_groups=None):
        return list(self.comparison.iter_rows(side, columns, transform, row_groups))

    def process_appended(self):
        """Compare the old bytes, and decode and write the new rows."""
        import pyarrow.parquet as pq

        size_bytes = self.tables[0].files[0].footer.offset
        left_fd, right_fd = (os.open(path, os.O_RDONLY) for path in self.paths)
        run_all(
            [
                partial(are_ranges_equal, left_fd, start, right_fd, start, _RANGE_BYTES)
                for start in range(0, size_bytes, _RANGE_BYTES)
            ]
        )
        new_groups = self.tables[1].row_groups[len(self.tables[0].row_groups) - 1 :]
        batches = self.decode_rows("right", self.columns, lambda rows: rows.frame, new_groups)
        for frame in batches:
            rows = frame.filter(frame["position"] >= self.tables[0].row_count).to_arrow()
            pq.write_table(rows, self.output / "rows", use_dictionary=False, write_statistics=False)

    def process_recompressed(self):
        """Decode both sides."""
        for side in SIDES:
            self.decode_rows(side, self.columns)

    def process_noise(self):
        """Decode the floats of both sides, and apply the tolerance once for each pair of them."""
        fields = self.tables[0].fields
        floats = [name for name in self.columns if fields[name].type == "double"]

        def apply_tolerance(rows):
            from pudl_diff.engine.comparator import is_close, to_float_array

            for name in floats:
                values = to_float_array(rows.get_column(name))
                for start in range(0, len(values), 1 << 15):
                    is_close(*[values[start : start + (1 << 15)]] * 2, 1e-5, 1e-8)

        self.decode_rows("left", [*self.key, *floats], apply_tolerance)
        self.decode_rows("right", floats)

    def process_column(self):
        """Decode one side and the changed column, and copy and hash both files."""
        self.decode_rows("left", self.columns)
        self.decode_rows("right", [self.columns[len(self.key)]] if self.key else self.columns)

        def copy_and_hash(side, path):
            with shutil.copyfile(path, self.output / side).open("rb") as file:
                hashlib.file_digest(file, "sha256")

        run_all([partial(copy_and_hash, *pair) for pair in zip(SIDES, self.paths, strict=True)])

    def process_scattered(self):
        """Decode both sides, hash what identifies a row, and copy each column without its gaps."""
        import numpy as np

        from pudl_diff.parquet.frames import filter_columns

        def hash_and_filter(rows):
            self.comparison.hash_columns(rows, self.key or self.columns)
            mask = np.ones(rows.row_count, np.bool_)
            mask[::_ROWS_PER_GAP] = False
            for _ in filter_columns(rows.frame, mask):
                pass

        for side in SIDES:
            self.decode_rows(side, self.columns, hash_and_filter)

    def process_shuffled(self):
        """Decode, hash and sort both sides, and decode one of them again."""
        import numpy as np

        def hash_rows(rows):
            np.sort(self.comparison.hash_columns(rows, self.columns))

        for side in SIDES:
            self.decode_rows(side, self.columns, hash_rows)
        self.decode_rows("left", self.columns)


def main(left, right, output):
    configure_process()
    for name in _LIBRARIES:
        import_module(name)
    changes = json.loads((right / "changes.json").read_text())

    def process_table(table):
        paths, change = [root / table["path"] for root in (left, right)], changes[table["name"]]
        if change == "same":
            assert are_files_equal(*paths, lambda _: None)
            return
        (directory := output / table["name"]).mkdir()
        getattr(FloorSteps(paths, table["schema"]["primaryKey"], directory), f"process_{change}")()

    tables = json.loads((right / "datapackage.json").read_text())["resources"]
    map_concurrently(process_table, tables, LOCAL_LIMITS.tables)
    (output / "answer.json").write_text("{}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
