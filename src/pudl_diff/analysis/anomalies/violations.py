"""What the checks of constraints and of foreign keys share: hashes of values, and evidence."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.columns import format_values
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.engine import TableComparison
from pudl_diff.parquet.rows import RowBatch, create_aliases
from pudl_diff.utilities.arrays import Hashes, Mask
from pudl_diff.utilities.concurrency import Commit
from pudl_diff.utilities.hash_arrays import is_in_sorted
from pudl_diff.utilities.labels import format_label

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Check(Protocol):
    """The check of one declaration against the added and changed values of its `columns`."""

    columns: Sequence[str]

    def prepare_rows(self, rows: RowBatch, mask: Mask | None) -> Commit:
        """Receive rows of the right side. `mask` marks those to check, and None marks all."""

    def find_anomaly(self, update: TableUpdate) -> AnomalyEvidence | None:
        """Return the violation, unless the baseline has one too."""


class Violations:
    """The number of rows that violate a declaration, and the one that has the lowest key."""

    def __init__(self, comparison: TableComparison, columns: Sequence[str]) -> None:
        self.row_count = 0
        self._comparison = comparison
        self._columns = columns
        self._aliases = create_aliases([*comparison.spec.key, *columns])
        self._example: pl.DataFrame | None = None

    def prepare_rows(self, rows: RowBatch, mask: Mask) -> Commit:
        """Return the commit that counts the `rows` that `mask` marks."""
        if not mask.any():
            return lambda: None
        frame = pl.DataFrame({alias: rows.get_column(n) for n, alias in self._aliases.items()})
        return partial(self._add_rows, int(mask.sum()), _select_lowest(frame.filter(mask)))

    def add_matching_rows(self, hashes: Hashes) -> None:
        """Count the rows of the right side whose values have one of the sorted `hashes`."""

        def match_rows(rows: RowBatch) -> Commit:
            frame = select_values(rows, self._columns)
            is_complete = frame.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
            mask = is_in_sorted(hash_values(frame), hashes) & is_complete.to_numpy()
            return self.prepare_rows(rows, mask)

        for commit in self._comparison.iter_rows("right", self._aliases, match_rows):
            commit()

    def describe_example(self) -> str:
        """Return a phrase such as `state = ZZ at plant_id = 3`."""
        example = self._example
        assert example is not None

        def format_cells(names: Sequence[str]) -> str:
            return ", ".join(
                f"{format_label(n)} = {format_label(format_values(example[self._aliases[n]])[0])}"
                for n in names
            )

        key = [name for name in self._comparison.spec.key if name not in self._columns]
        return " at ".join(map(format_cells, filter(None, [self._columns, key])))

    def _add_rows(self, row_count: int, example: pl.DataFrame) -> None:
        self.row_count += row_count
        if self._example is not None:
            example = _select_lowest(pl.concat([self._example, example], how="vertical_relaxed"))
        self._example = example


def _select_lowest(frame: pl.DataFrame) -> pl.DataFrame:
    names = [n for n, dtype in frame.schema.items() if not (dtype.is_nested() or dtype == pl.Null)]
    return frame.bottom_k(1, by=names) if names else frame.head(1)


def select_values(rows: RowBatch, names: Sequence[str], mask: Mask | None = None) -> pl.DataFrame:
    """Return the columns `names` of the `rows` that `mask` marks, with null in place of NaN."""
    columns = (rows.get_column(name).alias(str(index)) for index, name in enumerate(names))
    frame = pl.DataFrame([c.fill_nan(None) if c.dtype.is_float() else c for c in columns])
    return frame if mask is None else frame.filter(mask)


def hash_values(frame: pl.DataFrame) -> Hashes:
    """Return one hash per row, equal for equal values of any numeric, time or text types."""
    hashes = np.zeros(frame.height, np.uint64)
    for values in frame.get_columns():
        hashes = hashes * _HASH_MULTIPLIER + _hash_column(values).to_numpy()
    return hashes


def hash_distinct_values(rows: RowBatch, names: Sequence[str], mask: Mask | None = None) -> Hashes:
    """Return the hashes of the distinct combinations of values that have no null."""
    return hash_values(select_values(rows, names, mask).unique().drop_nulls())


def _hash_column(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype in (pl.Date, pl.Datetime):
        return values.dt.epoch("us").hash()
    if dtype.is_integer():
        return values.cast(pl.Int64, wrap_numerical=True).hash()
    if dtype.is_numeric():
        integers = values.cast(pl.Int64, strict=False)
        is_integer = (integers == values).fill_null(False)
        return integers.hash().zip_with(is_integer, values.cast(pl.Float64).hash())
    return (values.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else values).hash()
