"""Conditions that restrict a suggested rule to the new values that a report has."""

import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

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
from pudl_diff.insights.suggested_rules.placeholders import (
    NULL,
    PlaceholderCounter,
    RowSubset,
    format_exclusion,
)
from pudl_diff.insights.suggested_rules.scopes import (
    format_identifier,
    is_compared_column,
    quote_text,
)
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_reader import DifferingRows, RowKind
from pudl_diff.storage.scratch import create_scratch_directory

MAX_VALUE_PAIRS = 20
_RELATIVE_TOLERANCES = (1e-6, 1e-4, 1e-2)


class ValueConditionFinder:
    """Splits differing rows by the placeholders in their new values, with a condition for each.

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
        columns = self._profile.columns
        formulas, counters = self._scan_changed_rows(columns)
        for column in columns:
            value_count = column.changed - column.to_null
            if condition := formulas.get(column.name) or self._format_pairs(column, is_null=False):
                subsets = [RowSubset(condition, value_count)]
            elif column.name in counters:
                subsets = _split_cells(column, counters[column.name])
            else:
                subsets = [RowSubset("new IS NOT NULL", value_count)]
            condition = self._format_pairs(column, is_null=True) or "new IS NULL"
            subsets.append(RowSubset(condition, column.to_null, NULL.description))
            groups[column.name] = [subset for subset in subsets if subset.row_count]
        return groups

    def group_added_rows(self, added_count: int) -> list[RowSubset]:
        """Return the groups of the added rows, with conditions for `where`."""
        if self._sample is not None:
            dtypes = {
                name: dtype
                for stored_name, dtype in self._sample.schema.items()
                if (name := stored_name.removeprefix(RIGHT_PREFIX)) != stored_name
                and is_compared_column(self._table, name)
                and _has_identifier(name)
            }
            counter = PlaceholderCounter(dtypes)
            sampled_rows = self._sample.filter(pl.col(CHANGE_COLUMN) == "added")
            is_complete = sampled_rows.height == added_count
            for batch in [sampled_rows] if is_complete else self._iter_batches("added", "paired"):
                counter.add_rows(batch, RIGHT_PREFIX)
            if counter.row_count == added_count:
                return counter.split_rows()
        return [RowSubset(None, added_count)]

    def _scan_changed_rows(
        self, columns: list[ColumnProfile]
    ) -> tuple[dict[str, str], dict[str, PlaceholderCounter]]:
        """Examine the columns whose changes are all saved, in the sample or in the row files.

        Returns:
            By column, the strictest factor or offset that holds for all non-null new values, and
            the placeholders among the new values.
        """
        if (sample := self._sample) is None:
            return {}, {}
        columns = [column for column in columns if DIFFERS_PREFIX + column.name in sample.columns]
        dtypes = {column.name: sample.schema[RIGHT_PREFIX + column.name] for column in columns}
        counters = {name: PlaceholderCounter({name: dtype}) for name, dtype in dtypes.items()}
        formulas = {column.name: list(_iter_formulas(column)) for column in columns}

        def add_rows(rows: pl.DataFrame, column: ColumnProfile) -> None:
            name = column.name
            formulas[name] = [f for f in formulas[name] if _accepts_cells(f, rows, column)]
            new = rows.get_column(RIGHT_PREFIX + name).filter(
                rows.get_column(DIFFERS_PREFIX + name)
            )
            counters[name].add_rows(new.to_frame(), RIGHT_PREFIX)

        for column in columns:
            if not column.is_sampled:
                add_rows(sample, column)
        if sampled_columns := [column for column in columns if column.is_sampled]:
            for batch in self._iter_batches("changed"):
                for column in sampled_columns:
                    add_rows(batch, column)
        names = [c.name for c in columns if counters[c.name].row_count == c.changed]
        return (
            {name: formulas[name][0] for name in names if formulas[name]},
            {name: counters[name] for name in names},
        )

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

    def _iter_batches(self, *kinds: RowKind) -> Iterator[pl.DataFrame]:
        """Yield the saved rows of `kinds`. They are incomplete if a file is capped or missing."""
        with suppress(ReportError), create_scratch_directory() as scratch:
            rows = DifferingRows(self._saved, self._table, self._profile, Path(scratch))
            for kind in kinds:
                yield from rows.iter_batches(kind)


def _has_identifier(name: str) -> bool:
    """Return whether SQL can refer to the column `name`. Polars expands one such as `*`."""
    with suppress(SettingsError):
        return RowPredicate(NULL.test.format(format_identifier(name))).columns == [name]
    return False


def _split_cells(column: ColumnProfile, counter: PlaceholderCounter) -> list[RowSubset]:
    """Return the changes to regular values, and to each placeholder other than null."""
    placeholders = counter.placeholders[column.name]
    counts = {placeholder: counter.counts[column.name, placeholder] for placeholder in placeholders}
    return [
        RowSubset(format_exclusion("new", placeholders), column.changed - sum(counts.values())),
        *(
            RowSubset(p.test.format("new"), n, p.description)
            for p, n in counts.items()
            if p != NULL
        ),
    ]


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
