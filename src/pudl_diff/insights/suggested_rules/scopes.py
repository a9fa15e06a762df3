"""The narrowest `where` and `max_rows` that cover one kind of differing row."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.dataset_report.profile import (
    CHANGE_COLUMN,
    DIFFERS_PREFIX,
    LEFT_PREFIX,
    RIGHT_PREFIX,
    UNEXPECTED_COLUMN,
    RowChange,
    TableProfile,
)
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.errors import SettingsError
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.arrays import Mask

MAX_CONDITION_VALUES = 100

_PREFIXES: dict[RowChange, list[str]] = {
    "added": [RIGHT_PREFIX],
    "changed": [LEFT_PREFIX, RIGHT_PREFIX],
    "removed": [LEFT_PREFIX],
}
# Such a name needs no quotes, and is not a keyword: those that have an underscore start so.
_PLAIN_IDENTIFIER = re.compile(r"(?!current_|session_|system_)[a-z][a-z0-9]*_[a-z0-9_]+")


class RuleScope(NamedTuple):
    """The settings of a rule that restrict the rows it covers."""

    where: str | None
    max_rows: int


class ScopeFinder:
    """Derives conditions on a table's partition column from its profile and its sample.

    A sample that contains every relevant row gives their exact partitions. Otherwise the profile
    gives the partitions of all rows of one kind. No row file is read, so capped ones don't matter.
    """

    def __init__(
        self, table: TableDiffReport, profile: TableProfile | None, sample: pl.DataFrame | None
    ) -> None:
        self._table = table
        self._profile = profile
        # A lookup in the frame would take a name such as `*` for a pattern.
        self._sample = {} if sample is None else {s.name: s.alias("") for s in sample}

    def find_scope(
        self, change: RowChange, row_count: int, uncovered_count: int, column: str | None = None
    ) -> RuleScope | None:
        """Return the scope of a rule for the uncovered rows, or None if there are none.

        Args:
            row_count: The rows of the kind `change`, or those in which `column` changed.
            uncovered_count: The rows of that kind, in any column, that no rule covers.
        """
        unconditional = RuleScope(None, row_count)
        if not self._profile or not self._sample:
            return unconditional
        selected = self._get_mask(self._sample[CHANGE_COLUMN].cast(pl.String) == change)
        uncovered = selected & self._get_mask(self._sample[UNEXPECTED_COLUMN])
        has_uncovered_rows = uncovered.sum() == uncovered_count
        if column is not None:
            if DIFFERS_PREFIX + column not in self._sample:
                return unconditional
            selected = selected & self._get_mask(self._sample[DIFFERS_PREFIX + column])
            uncovered = uncovered & selected
        has_all_rows = selected.sum() == row_count
        if (has_all_rows or has_uncovered_rows) and not uncovered.any():
            return None
        name = self._profile.partition_by
        sides = [self._sample.get(f"{prefix}{name}") for prefix in _PREFIXES[change]]
        columns = [side for side in sides if side is not None]
        if name is None or len(columns) < len(sides) or not self._is_usable(name, columns):
            return unconditional

        sampled_values = {
            value for side in columns for value in _list_partitions(side.filter(uncovered))
        }
        values, max_rows = sampled_values, None
        if not has_all_rows:
            counts = self._count_partitions(self._profile, name, change, columns[0].dtype)
            if counts is None:
                return unconditional
            if has_uncovered_rows and column is None and sampled_values <= counts.keys():
                max_rows = sum(counts[value] for value in sampled_values)
            else:
                values, max_rows = set(counts), row_count
        if len(values) > MAX_CONDITION_VALUES:
            return unconditional
        where = _format_condition(name, columns[0].dtype, values)
        matches = _evaluate_condition(where, name, columns)
        if matches is None or not matches[uncovered].all():
            return unconditional
        return RuleScope(where, int(matches[selected].sum()) if max_rows is None else max_rows)

    @staticmethod
    def _get_mask(values: pl.Series) -> Mask:
        return values.fill_null(False).to_numpy()

    def _is_usable(self, name: str, columns: list[pl.Series]) -> bool:
        """Return whether the column is compared, under one name, in one type that has literals."""
        table = self._table
        is_compared = is_compared_column(table, name)
        is_renamed = table.schema_diff and name in table.schema_diff.columns_only_in_right
        literal_types = {_get_literal_type(side.dtype) for side in columns}
        return is_compared and not is_renamed and len(literal_types) == 1 and all(literal_types)

    def _count_partitions(
        self, profile: TableProfile, name: str, change: RowChange, dtype: pl.DataType
    ) -> dict[str | None, int] | None:
        """Return the profile's row counts by partition, if a condition would count the same."""
        counts = {p.value: count for p in profile.partitions if (count := getattr(p, change))}
        is_inexact = (
            (profile.other_partitions and getattr(profile.other_partitions, change))
            # The profile has only the new value, and a changed row must match on both sides.
            or (change == "changed" and name in self._table.column_changes)
            # The profile has local years, and conditions are evaluated in UTC.
            or getattr(dtype, "time_zone", None)
            or (_get_literal_type(dtype) == "year" and not profile.partition_is_year)
            or any(value and value.endswith("…") for value in counts)
        )
        return None if is_inexact else counts


def is_compared_column(table: TableDiffReport, name: str) -> bool:
    """Return whether the column `name` is in the key, or is selected and not ignored."""
    return name in table.key_columns or (
        name not in table.ignored_columns
        and (table.selected_columns is None or name in table.selected_columns)
    )


def _get_literal_type(dtype: pl.DataType) -> str | None:
    if dtype in (pl.Date, pl.Datetime):
        return "year"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "integer" if dtype.is_integer() else "boolean" if dtype == pl.Boolean else None


def _list_partitions(values: pl.Series) -> list[str | None]:
    is_year = _get_literal_type(values.dtype) == "year"
    return cast_to_text((values.dt.year() if is_year else values).unique()).to_list()


def _format_condition(name: str, dtype: pl.DataType, values: Collection[str | None]) -> str:
    identifier = format_identifier(name)
    literal_type = _get_literal_type(dtype)
    texts = [value for value in values if value is not None]
    if literal_type == "text":
        literals = [quote_text(text, "'") for text in sorted(texts)]
    else:
        literals = sorted(texts, key=lambda text: (len(text), text))
    operand = f"EXTRACT(YEAR FROM {identifier})" if literal_type == "year" else identifier
    clauses = []
    if literals:
        comparison = f"= {literals[0]}" if len(literals) == 1 else f"IN ({', '.join(literals)})"
        clauses.append(f"{operand} {comparison}")
    if None in values:
        clauses.append(f"{operand} IS NULL")
    return " OR ".join(clauses)


def format_identifier(name: str) -> str:
    """Return the column `name` as a SQL identifier."""
    return name if _PLAIN_IDENTIFIER.fullmatch(name) else quote_text(name, '"')


def quote_text(text: str, quote: str) -> str:
    """Enclose `text` in `quote`, which is doubled within it."""
    return quote + text.replace(quote, 2 * quote) + quote


def _evaluate_condition(where: str, name: str, columns: list[pl.Series]) -> Mask | None:
    """Return the rows that meet `where` on every side, or None if SQL can't express it."""
    try:
        predicate = RowPredicate(where)
        if predicate.columns != [name]:
            return None
        batches = (RowBatch(side.to_frame("values"), {name: "values"}) for side in columns)
        matches: Mask = np.logical_and.reduce([predicate.evaluate(rows) for rows in batches])
    except SettingsError:
        return None
    return matches
