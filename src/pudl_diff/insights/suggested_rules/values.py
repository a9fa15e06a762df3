"""Conditions that restrict a suggested rule to the new values that a report has."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import polars as pl

from pudl_diff.analysis.conditions import CellPredicate, RowPredicate
from pudl_diff.dataset_report.profile import (
    CHANGE_COLUMN,
    DIFFERS_PREFIX,
    LEFT_PREFIX,
    RIGHT_PREFIX,
    ColumnProfile,
    TableProfile,
    ValuePair,
)
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.errors import ReportError, SettingsError
from pudl_diff.insights.suggested_rules.scopes import format_identifier, quote_text
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_reader import DifferingRows
from pudl_diff.storage.scratch import create_scratch_directory

MAX_VALUE_PAIRS = 20
_RELATIVE_TOLERANCES = (1e-6, 1e-4, 1e-2)


class RowSubset(NamedTuple):
    """Differing rows that get an entry of their own, so that each subset has its own limit."""

    condition: str | None
    row_count: int
    has_nulls: bool = False


class ValueConditionFinder:
    """Splits differing rows by whether their new values are null, with a condition for each part.

    A condition holds in every row: it follows from the profile's exact counts, or is verified.
    """

    def __init__(
        self,
        saved: SavedReport,
        table: TableDiffReport,
        profile: TableProfile | None,
        sample: pl.DataFrame | None,
    ) -> None:
        self._saved, self._table, self._profile, self._sample = saved, table, profile, sample

    def group_changed_rows(self) -> dict[str, list[RowSubset]]:
        """Return the groups of each changed column, with conditions for `values`."""
        groups = {name: [RowSubset(None, n)] for name, n in self._table.column_changes.items()}
        if self._profile is None:
            return groups
        formulas = self._find_formulas(self._profile.columns)
        for column in self._profile.columns:
            groups[column.name] = [
                RowSubset(
                    (None if is_null else formulas.get(column.name))
                    or self._format_pairs(column, is_null=is_null)
                    or ("new IS NULL" if is_null else "new IS NOT NULL"),
                    row_count,
                    is_null,
                )
                for is_null, row_count in (
                    (False, column.changed - column.to_null),
                    (True, column.to_null),
                )
                if row_count
            ]
        return groups

    def group_added_rows(self) -> list[RowSubset]:
        """Return groups for `where`. Added rows that replace removed ones are split by nulls."""
        rows, profile = self._table.rows, self._profile
        added_count = rows.added if rows else 0
        names = []
        if profile and profile.inferred_pairs:
            names = [column.name for column in profile.inferred_pairs.columns]
        elif profile and rows and rows.added == rows.removed:
            names = profile.differing_columns
        identifiers = [format_identifier(name) for name in names]
        has_values = " AND ".join(f"{identifier} IS NOT NULL" for identifier in identifiers)
        has_null = " OR ".join(f"{identifier} IS NULL" for identifier in identifiers)
        with suppress(ReportError, SettingsError):
            if names and RowPredicate(has_values).columns == sorted(names):
                row_count, null_count = self._count_added_rows(names, added_count)
                if row_count == added_count:
                    groups = [
                        RowSubset(has_values, row_count - null_count),
                        RowSubset(has_null, null_count, has_nulls=True),
                    ]
                    return [group for group in groups if group.row_count]
        return [RowSubset(None, added_count)]

    def _count_added_rows(self, names: Sequence[str], added_count: int) -> tuple[int, int]:
        """Return the number of saved added rows, and of those with a null in a column `names`."""

        def count_rows(rows: pl.LazyFrame, prefix: str) -> tuple[int, int]:
            stored_names = rows.collect_schema().names()
            nulls = (pl.nth(stored_names.index(prefix + name)).is_null() for name in names)
            counts = rows.select(pl.len(), null_count=pl.any_horizontal(nulls).sum())
            row_count, null_count = counts.collect(engine="streaming").row(0)
            return row_count, null_count

        if self._sample is not None:
            sampled_rows = self._sample.filter(pl.col(CHANGE_COLUMN) == "added")
            if sampled_rows.height == added_count:
                return count_rows(sampled_rows.lazy(), RIGHT_PREFIX)
        with self._open_rows() as rows:
            return count_rows(rows.read_rows("right", "added"), "")

    def _find_formulas(self, columns: list[ColumnProfile]) -> dict[str, str]:
        """Return the strictest factor or offset that holds for all non-null new values."""
        if (sample := self._sample) is None:
            return {}
        candidates = {
            column.name: [f for f in _iter_formulas(column) if _accepts_cells(f, sample, column)]
            for column in columns
        }
        unverified = [column for column in columns if column.is_sampled and candidates[column.name]]
        row_count = 0
        if unverified:
            with suppress(ReportError), self._open_rows() as rows:
                for batch in rows.iter_batches("changed"):
                    for column in unverified:
                        candidates[column.name] = [
                            f for f in candidates[column.name] if _accepts_cells(f, batch, column)
                        ]
                    row_count += batch.height
        is_complete = self._table.rows is not None and row_count == self._table.rows.changed
        return {
            column.name: candidates[column.name][0]
            for column in columns
            if candidates[column.name] and (is_complete or not column.is_sampled)
        }

    def _format_pairs(self, column: ColumnProfile, *, is_null: bool) -> str | None:
        """Return a condition that lists the pairs whose new value is null, or the other pairs."""
        pairs = [pair for pair in column.all_pairs or () if (pair.right is None) == is_null]
        if self._sample is None or not 0 < len(pairs) <= MAX_VALUE_PAIRS:
            return None
        dtypes = [self._sample.schema[side + column.name] for side in (LEFT_PREFIX, RIGHT_PREFIX)]
        clauses = [clause for pair in pairs if (clause := _format_pair(pair, *dtypes))]
        if len(clauses) < len(pairs):
            return None
        condition = " OR ".join(f"({clause})" for clause in clauses) if pairs[1:] else clauses[0]
        is_accepted = _accepts_cells(condition, self._sample, column, is_null=is_null)
        return condition if is_accepted else None

    @contextmanager
    def _open_rows(self) -> Iterator[DifferingRows]:
        with create_scratch_directory() as scratch:
            yield DifferingRows(self._saved, self._table, self._profile, Path(scratch))


def _iter_formulas(column: ColumnProfile) -> Iterator[str]:
    """Yield conditions for the column's factor or offset, from the strictest."""
    if not (constant := column.factor or column.offset):
        return
    operator = "*" if column.factor else "+"
    formula = f"old {operator} {_format_number(repr(constant.value)).removesuffix('.0')}"
    yield f"new = {formula}"
    for tolerance in _RELATIVE_TOLERANCES:
        # A bound that depended on `new` would accept NaN and infinity.
        bound = _format_number(f"{tolerance * abs(constant.value):.1g}")
        yield f"ABS(new - ({formula})) <= {bound}{' * ABS(old)' if column.factor else ''}"


def _accepts_cells(
    condition: str, rows: pl.DataFrame, column: ColumnProfile, *, is_null: bool = False
) -> bool:
    """Return whether the column's changes in `rows`, to null or to a value, meet `condition`."""
    if DIFFERS_PREFIX + column.name not in rows.columns:
        return False
    old, new, differs = (
        rows.get_column(prefix + column.name).alias("")
        for prefix in (LEFT_PREFIX, RIGHT_PREFIX, DIFFERS_PREFIX)
    )
    try:
        # A rule is evaluated in every changed cell, so none of them may raise an error.
        mask = CellPredicate(condition).evaluate_cells(old.filter(differs), new.filter(differs))
    except SettingsError:
        return False
    return bool(mask[(new.filter(differs).is_null() == is_null).to_numpy()].all())


def _format_pair(pair: ValuePair, old_type: pl.DataType, new_type: pl.DataType) -> str | None:
    old, new = _format_test(pair.left, old_type), _format_test(pair.right, new_type)
    return f"old {old} AND new {new}" if old and new else None


def _format_test(text: str | None, dtype: pl.DataType) -> str | None:
    """Return the SQL that follows a name to test for the value `text`, if it has a literal."""
    if text is None:
        return "IS NULL"
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date):
        return "= " + quote_text(text, "'")
    if dtype.is_integer() or dtype == pl.Boolean:
        return f"= {text}"
    if dtype.is_float() and math.isfinite(float(text)):
        return f"= {_format_number(text)}"
    return None


def _format_number(text: str) -> str:
    """Return a float literal without an exponent, which Polars' SQL doesn't always parse."""
    digits = f"{Decimal(text):f}"
    return digits if "." in digits else f"{digits}.0"
