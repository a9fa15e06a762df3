"""Estimating how many distinct rows two tables share, from a fixed-size sketch of each."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.roles import has_identifier_name, is_period_column
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.arrays import Hashes
from pudl_diff.utilities.concurrency import check_cancelled
from pudl_diff.utilities.memory import MemoryBudget

SKETCH_SIZE = 4096


class RowSketch(NamedTuple):
    """The `SKETCH_SIZE` smallest distinct row hashes of a table."""

    rows: Hashes
    shuffled_rows: Hashes
    """Those of a control: the same values, reassigned to other rows at random."""


class RowOverlap(NamedTuple):
    """Counts in a uniform sample of the distinct rows of two tables."""

    shared_count: int
    left_count: int
    right_count: int
    chance: float
    """The fraction of the smaller table's rows that unrelated tables with these values share."""


def compute_row_sketch(
    table: Table, columns: Sequence[str], budget: MemoryBudget, key: Collection[str] = ()
) -> RowSketch:
    """Return the sketch of the rows of `table` in `columns`, whatever the widths of their types.

    The control shuffles the other columns against the `key` columns, because unrelated tables about
    the same entities share their keys. The default `key` is the identifiers and periods. If it has
    all columns or none, each column is shuffled separately.
    """
    table = table.exclude_columns(table.fields.keys() - set(columns))
    aliases = {name: f"c{index}" for index, name in enumerate(columns)}
    key = key or [
        n for n in columns if has_identifier_name(n) or is_period_column(n, table.fields[n].type)
    ]
    groups = [[aliases[n] for n in columns if (n in key) == is_key] for is_key in (True, False)]
    if not all(groups):
        groups = [[alias] for alias in aliases.values()]

    def hash_rows(frame: pl.DataFrame) -> RowSketch:
        values = pl.DataFrame([_normalize_values(frame[a]).alias(a) for a in aliases.values()])
        # Each group is rotated by a different offset, so that no row stays intact by accident.
        shuffled = values.sample(fraction=1, shuffle=True, seed=0)
        indices = np.arange(frame.height)
        shuffled = shuffled.with_columns(
            pl.col(group).gather(np.roll(indices, offset)) for offset, group in enumerate(groups)
        )
        return RowSketch(values.hash_rows().to_numpy(), shuffled.hash_rows().to_numpy())

    sketch = RowSketch(np.empty(0, np.uint64), np.empty(0, np.uint64))
    reader = TableReader(table, aliases, (), budget)
    for hashes in reader.iter_frames(table.row_groups, table.fields, hash_rows):
        check_cancelled()
        sketch = RowSketch(*map(_merge_hashes, sketch, hashes, strict=True))
    return sketch


def compare_row_sketches(left: RowSketch, right: RowSketch) -> RowOverlap:
    """Count the rows that the tables share, and those that each shares with the other's control."""
    controls = (
        _count_rows(left.rows, right.shuffled_rows),
        _count_rows(left.shuffled_rows, right.rows),
    )
    # One pseudocount keeps the estimate for a few rows above 0.
    shared_count = 1 + sum(counts[0] for counts in controls)
    chance = shared_count / (1 + sum(min(counts[1:]) for counts in controls))
    return RowOverlap(*_count_rows(left.rows, right.rows), chance)


def _merge_hashes(smallest: Hashes, hashes: Hashes) -> Hashes:
    candidates = hashes[hashes < smallest[-1]] if len(smallest) == SKETCH_SIZE else hashes
    return np.union1d(smallest, candidates)[:SKETCH_SIZE]


def _count_rows(left: Hashes, right: Hashes) -> tuple[int, int, int]:
    """Count the shared, left and right rows among the smallest hashes of their union."""
    union = np.union1d(left, right)[:SKETCH_SIZE]
    in_left, in_right = np.isin(union, left), np.isin(union, right)
    return int((in_left & in_right).sum()), int(in_left.sum()), int(in_right.sum())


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
