"""Estimating how many distinct rows two tables share, from a fixed-size sketch of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.concurrency import check_cancelled
from pudl_diff.memory import MemoryBudget
from pudl_diff.parquet.arrays import Hashes
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.text import cast_to_text

SKETCH_SIZE = 4096


class RowOverlap(NamedTuple):
    """Counts in a uniform sample of the distinct rows of two tables."""

    shared_count: int
    left_count: int
    right_count: int


def compute_row_sketch(table: Table, columns: Sequence[str], budget: MemoryBudget) -> Hashes:
    """Return the `SKETCH_SIZE` smallest distinct hashes of the rows of `table` in `columns`.

    The sketch does not depend on row order, or on the width of a column's type.
    """
    table = table.exclude_columns(table.fields.keys() - set(columns))
    aliases = {name: f"c{index}" for index, name in enumerate(columns)}

    def hash_rows(frame: pl.DataFrame) -> Hashes:
        values = [_normalize_values(frame[alias]).alias(alias) for alias in aliases.values()]
        return pl.DataFrame(values).hash_rows().to_numpy()

    sketch = np.empty(0, np.uint64)
    reader = TableReader(table, aliases, (), budget)
    for hashes in reader.iter_frames(table.row_groups, table.fields, hash_rows):
        check_cancelled()
        candidates = hashes[hashes < sketch[-1]] if len(sketch) == SKETCH_SIZE else hashes
        sketch = np.union1d(sketch, candidates)[:SKETCH_SIZE]
    return sketch


def compare_row_sketches(left: Hashes, right: Hashes) -> RowOverlap:
    """Count the rows of each table among the smallest hashes of their union."""
    union = np.union1d(left, right)[:SKETCH_SIZE]
    in_left, in_right = np.isin(union, left), np.isin(union, right)
    return RowOverlap(int((in_left & in_right).sum()), int(in_left.sum()), int(in_right.sum()))


def _normalize_values(values: pl.Series) -> pl.Series:
    if values.dtype.is_integer():
        return values.cast(pl.Float64)
    if values.dtype.is_numeric():
        floats = values.cast(pl.Float64)
        # Single precision absorbs most float noise, but would merge large identifiers.
        return floats.zip_with(floats == floats.floor(), floats.cast(pl.Float32).cast(pl.Float64))
    if isinstance(values.dtype, pl.Date | pl.Datetime):
        return values.dt.epoch("ms")
    return cast_to_text(values)
