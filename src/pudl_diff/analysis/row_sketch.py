"""Estimating how many distinct rows two tables share, from a fixed-size sketch of each."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.analysis.hashing import splitmix64
from pudl_diff.analysis.roles import has_identifier_name, is_period_column
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.arrays import FloatArray, Hashes
from pudl_diff.utilities.concurrency import check_cancelled
from pudl_diff.utilities.memory import MemoryBudget

SKETCH_SIZE = 4096

_COLUMN_SKETCH_SIZE = 256
_TOKEN_COUNT = 16
_MIN_EVIDENCE_COUNT = 10
_MIN_DEPENDENCE_KAPPA = 0.9
_MIN_COLUMN_OVERLAP = 0.5
_FACTOR_RTOL = 1e-5


class ColumnSketch(NamedTuple):
    """The smallest hashes of a column's values, and a sample of rows by the other columns."""

    distinct_values: Hashes
    other_columns: Hashes
    """The smallest distinct hashes of the rows without this column."""
    values: Hashes
    numbers: FloatArray
    """This column's hashes and numbers in the rows of `other_columns`. NaN if it is no measure."""

    @property
    def is_distinctive_measure(self) -> bool:
        """Whether the column is a measure with too many values to agree by chance."""
        return len(np.unique(self.numbers[np.isfinite(self.numbers)])) >= _MIN_EVIDENCE_COUNT


class RowSketch(NamedTuple):
    """The `SKETCH_SIZE` smallest distinct row hashes of a table."""

    rows: Hashes
    shuffled_rows: Hashes
    """Those of a control: the same values, reassigned to other rows at random."""
    columns: dict[str, ColumnSketch]

    def iter_tokens(self) -> Iterator[int]:
        """Yield hashes of which a similar table is likely to have some, even in other columns."""
        yield from self.rows[:_COLUMN_SKETCH_SIZE].tolist()
        for column in self.columns.values():
            yield from column.distinct_values[:_TOKEN_COUNT].tolist()
            yield from column.other_columns[:_TOKEN_COUNT].tolist()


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
        # A row's hash is the sum of its cells' hashes, so any column can be subtracted from it.
        cells = {alias: _hash_cells(frame[alias], name) for name, alias in aliases.items()}
        group_hashes = [reduce(np.add, (cells[alias] for alias in group)) for group in groups]
        rows = reduce(np.add, group_hashes)
        # Each group is rotated by a different offset, so that no row stays intact by accident.
        order = np.random.default_rng(0).permutation(frame.height)
        shuffled = [hashes[np.roll(order, offset)] for offset, hashes in enumerate(group_hashes)]
        column_sketches = {}
        for name, alias in aliases.items():
            others = rows - cells[alias]
            indices = np.flatnonzero(others <= _select_smallest(others).max(initial=0))
            numbers = np.full(len(indices), np.nan)
            if (
                frame[alias].dtype.is_numeric()
                and name not in key
                and not has_identifier_name(name)
            ):
                numbers = frame[alias].gather(indices).cast(pl.Float64).to_numpy()
            column_sketches[name] = ColumnSketch(
                _select_smallest(cells[alias]), others[indices], cells[alias][indices], numbers
            )
        return RowSketch(rows, reduce(np.add, shuffled), column_sketches)

    empty = np.empty(0, np.uint64)
    sketch = RowSketch(
        empty, empty, dict.fromkeys(columns, ColumnSketch(empty, empty, empty, np.empty(0)))
    )
    reader = TableReader(table, aliases, (), budget)
    for batch in reader.iter_frames(table.row_groups, table.fields, hash_rows):
        check_cancelled()
        sketch = RowSketch(
            _merge_hashes(sketch.rows, batch.rows),
            _merge_hashes(sketch.shuffled_rows, batch.shuffled_rows),
            {n: _merge_columns(sketch.columns[n], batch.columns[n]) for n in columns},
        )
    return sketch


def find_changed_columns(left: RowSketch, right: RowSketch) -> list[str]:
    """Return the columns that most likely keep the rows of two sketches from matching.

    That is the one without which most rows match, or else those that share few values.
    """

    def measure_overlap(old: Hashes, new: Hashes) -> float:
        shared_count, *counts = _count_rows(old, new, _COLUMN_SKETCH_SIZE)
        return shared_count / max(min(counts), 1)

    pairs = {name: (column, right.columns[name]) for name, column in left.columns.items()}
    overlaps = {n: measure_overlap(a.other_columns, b.other_columns) for n, (a, b) in pairs.items()}
    if overlaps[name := max(overlaps, key=overlaps.__getitem__)] >= _MIN_COLUMN_OVERLAP:
        return [name]
    return [
        name
        for name, (old, new) in pairs.items()
        if measure_overlap(old.distinct_values, new.distinct_values) <= _MIN_COLUMN_OVERLAP
    ]


def is_column_recoded(left: ColumnSketch, right: ColumnSketch) -> bool:
    """Return whether new values are a relabelling or a multiple of the old, beyond chance."""
    _, old, new = np.intersect1d(left.other_columns, right.other_columns, return_indices=True)
    order = np.argsort(left.values[old], kind="stable")
    old, new = old[order], new[order]
    with np.errstate(all="ignore"):
        ratios = right.numbers[new] / left.numbers[old]
    is_usable = np.isfinite(ratios) & (ratios != 0)
    if len(np.unique(left.values[old][is_usable])) >= _MIN_EVIDENCE_COUNT:
        ratios = ratios[is_usable]
        if np.isclose(ratios, np.median(ratios), _FACTOR_RTOL, 0).mean() >= _MIN_DEPENDENCE_KAPPA:
            return True
    is_repeated = np.diff(left.values[old]) == 0
    if (trial_count := int(is_repeated.sum())) < _MIN_EVIDENCE_COUNT:
        return False
    agreement_count = int((np.diff(right.values[new]) == 0)[is_repeated].sum())
    frequencies = np.unique(right.values[new], return_counts=True)[1] / len(new)
    chance = float(np.square(frequencies).sum())
    return compute_kappa(agreement_count, trial_count, chance) >= _MIN_DEPENDENCE_KAPPA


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


def _merge_columns(first: ColumnSketch, second: ColumnSketch) -> ColumnSketch:
    arrays: list[Any] = [np.concatenate(pair) for pair in zip(first, second, strict=True)]
    distinct, others, values, numbers = arrays
    indices = np.unique(others, return_index=True)[1][:_COLUMN_SKETCH_SIZE]
    return ColumnSketch(
        np.unique(distinct)[:_COLUMN_SKETCH_SIZE],
        others[indices],
        values[indices],
        numbers[indices],
    )


def _select_smallest(hashes: Hashes) -> Hashes:
    return pl.Series(hashes).unique().bottom_k(_COLUMN_SKETCH_SIZE).to_numpy()


def _hash_cells(values: pl.Series, name: str) -> Hashes:
    """Hash `values` with the column's `name`, so that values do not commute in a row's sum."""
    hashes = _normalize_values(values).hash(0).to_numpy() + np.uint64(zlib.crc32(name.encode()))
    return splitmix64(hashes)  # the hash of a number can be linear in its bits


def _count_rows(left: Hashes, right: Hashes, size: int = SKETCH_SIZE) -> tuple[int, int, int]:
    """Count the shared, left and right rows among the smallest hashes of their union."""
    union = np.union1d(left, right)[:size]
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
