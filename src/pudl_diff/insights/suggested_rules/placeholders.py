"""Conditions that admit only the placeholder values that the reviewed rows have.

A placeholder is what a defect typically writes: null, blank text, zero, NaN or an infinity.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.insights.suggested_rules.scopes import format_identifier
from pudl_diff.parquet.rows import RowBatch


class Placeholder(NamedTuple):
    """A kind of placeholder, with SQL templates that test a column for it and for its absence."""

    description: str
    test: str
    negated_test: str


NULL = Placeholder("null", "{} IS NULL", "{} IS NOT NULL")
BLANK = Placeholder("blank", "TRIM({}) = ''", "TRIM({}) <> ''")
ZERO = Placeholder("zero", "{} = 0", "{} <> 0")
# NaN is greater than infinity in Polars.
NON_FINITE = Placeholder("NaN or infinite", "ABS({}) >= 'inf'::DOUBLE", "ABS({}) < 'inf'::DOUBLE")


class RowSubset(NamedTuple):
    """Differing rows that get an entry of their own, so that each subset has its own limit."""

    condition: str | None
    row_count: int
    placeholders: str = ""
    """A description of the placeholders that distinguish these rows, for the entry's reason."""


def _list_placeholders(dtype: pl.DataType) -> list[Placeholder]:
    """Return the placeholders that a column of `dtype` can have."""
    if dtype in (pl.String, pl.Categorical):
        return [NULL, BLANK]
    if dtype.is_float():
        return [NULL, ZERO, NON_FINITE]
    return [NULL, ZERO] if dtype.is_numeric() else [NULL]


def format_exclusion(identifier: str, excluded: Collection[Placeholder]) -> str | None:
    """Return a condition that the column `identifier` has none of the `excluded` placeholders."""
    tests = " AND ".join(p.negated_test.format(identifier) for p in excluded if p != NULL)
    if NULL in excluded:  # a null fails every other test too
        return tests or NULL.negated_test.format(identifier)
    return f"({NULL.test.format(identifier)} OR {tests})" if tests else None


class PlaceholderCounter:
    """Counts the placeholders in the columns `dtypes`, over batches of rows."""

    def __init__(self, dtypes: Mapping[str, pl.DataType]) -> None:
        self.row_count = 0
        self.counts: Counter[tuple[str, Placeholder]] = Counter()
        """The number of rows, by column name and placeholder."""
        self.placeholders = {name: _list_placeholders(dtype) for name, dtype in dtypes.items()}
        self._predicates = {
            placeholder: RowPredicate(placeholder.test.format("cell"))
            for placeholder in (NULL, BLANK, ZERO, NON_FINITE)
        }
        self._rows_by_placeholder_count: Counter[int] = Counter()

    def add_rows(self, rows: pl.DataFrame, prefix: str) -> None:
        """Count `rows`, in which each column's name follows `prefix`."""
        placeholder_counts = np.zeros(rows.height, np.int64)
        for name, placeholders in self.placeholders.items():
            cells = RowBatch(rows.get_column(prefix + name).to_frame("cell"), {"cell": "cell"})
            for placeholder in placeholders:
                mask = self._predicates[placeholder].evaluate(cells)
                self.counts[name, placeholder] += int(mask.sum())
                placeholder_counts += mask
        self._rows_by_placeholder_count.update(dict(enumerate(np.bincount(placeholder_counts))))
        self.row_count += rows.height

    def split_rows(self) -> list[RowSubset]:
        """Return the rows that have only the placeholders common to all rows, and the others."""
        common = [key for key, count in self.counts.items() if count == self.row_count]
        partial = [key for key, count in self.counts.items() if 0 < count < self.row_count]
        complete_count = int(self._rows_by_placeholder_count[len(common)])
        tests = " OR ".join(p.test.format(format_identifier(name)) for name, p in partial)
        subsets = [
            RowSubset(" AND ".join(self._list_clauses(common)) or None, complete_count),
            RowSubset(
                " AND ".join([*self._list_clauses([*common, *partial]), f"({tests})"]),
                self.row_count - complete_count,
                " or ".join(dict.fromkeys(placeholder.description for _, placeholder in partial)),
            ),
        ]
        return [subset for subset in subsets if subset.row_count]

    def _list_clauses(self, admitted: Collection[tuple[str, Placeholder]]) -> list[str]:
        clauses = (
            format_exclusion(
                format_identifier(name), [p for p in placeholders if (name, p) not in admitted]
            )
            for name, placeholders in self.placeholders.items()
        )
        return list(filter(None, clauses))
