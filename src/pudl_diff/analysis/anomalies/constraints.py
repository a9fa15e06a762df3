"""Checking the values of one column against its declared constraints."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, time
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.update import MIN_CELL_BUDGET, TableUpdate
from pudl_diff.analysis.anomalies.violations import Check, Violations, hash_values, select_values
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.datasets.descriptor import Constraints
from pudl_diff.engine import Side, TableComparison
from pudl_diff.parquet.frames import to_mask
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Hashes, Mask
from pudl_diff.utilities.concurrency import Commit
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.labels import format_label

type Predicate = Callable[[pl.Series], pl.Series]
"""Returns true for the values that violate a constraint, and false or null for the others."""

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def create_constraint_checks(
    comparison: TableComparison,
    name: str,
    constraints: Constraints,
    left_constraints: Constraints | None,
    notes: list[str],
) -> Iterator[Check]:
    """Yield a check for each of the column's `constraints`, and add a note for a malformed one."""
    left_settings = _list_settings(left_constraints or Constraints())
    dtype = comparison.create_empty_rows("right").get_column(name).dtype
    for constraint, setting in _list_settings(constraints).items():
        if constraint == "unique" and setting is True:
            if list(comparison.spec.key) != [name]:  # `duplicate_keys` covers the key
                yield _UniqueCheck(comparison, name)
        elif predicate := _compile_predicate(constraint, setting, dtype):
            left_setting = left_settings.get(constraint, setting)
            yield _ValueCheck(comparison, name, constraint, (left_setting, setting), predicate)
        elif dtype != pl.Null:
            notes.append(
                f"The {constraint} constraint of {format_label(name)} was not checked: "
                f"{format_label(str(setting))} is malformed, or unsupported for the column's type"
            )


def _list_settings(constraints: Constraints) -> dict[str, Any]:
    settings = constraints.model_dump(by_alias=True)
    return {n: s for n, s in settings.items() if s is not None and s is not False and s != []}


class _ValueCheck:
    """A constraint that each value meets or violates by itself."""

    def __init__(
        self,
        comparison: TableComparison,
        name: str,
        constraint: str,
        settings: tuple[Any, Any],
        predicate: Predicate,
    ) -> None:
        self.columns: Sequence[str] = [name]
        self._constraint = constraint
        self._settings = settings
        self._predicate = predicate
        self._violations = Violations(comparison, self.columns)

    def prepare_rows(self, rows: RowBatch, mask: Mask | None) -> Commit:
        is_violation = _evaluate(self._predicate, rows.get_column(self.columns[0]))
        return self._violations.prepare_rows(
            rows, is_violation if mask is None else is_violation & mask
        )

    def find_anomaly(self, update: TableUpdate) -> AnomalyEvidence | None:
        if not (row_count := self._violations.row_count):
            return None
        constraint = self._constraint
        if self._has_baseline_violation(update.comparison):
            update.notes.append(_describe_baseline_violation(constraint, self.columns[0]))
            return None
        if constraint not in ("required", "enum"):
            constraint += f" = {format_label(str(self._settings[1]))}"
        rows = format_count(row_count, "added or changed row")
        return _build_evidence(self.columns[0], constraint, rows, self._violations)

    def _has_baseline_violation(self, comparison: TableComparison) -> bool:
        """A value that the baseline's own descriptor allows is no violation."""
        name = self.columns[0]
        if name not in comparison.tables["left"].fields:
            return False
        dtype = comparison.create_empty_rows("left").get_column(name).dtype
        compiled = (_compile_predicate(self._constraint, s, dtype) for s in self._settings)
        if not (predicates := list(filter(None, compiled))):
            return False

        def has_violation(rows: RowBatch) -> bool:
            masks = [_evaluate(predicate, rows.get_column(name)) for predicate in predicates]
            return bool(np.logical_and.reduce(masks).any())

        with closing(comparison.iter_rows("left", [name], has_violation)) as results:
            return any(results)


class _UniqueCheck:
    """The `unique` constraint, which needs a hash of each of the column's values in memory."""

    def __init__(self, comparison: TableComparison, name: str) -> None:
        self.columns: Sequence[str] = [name]
        self._comparison = comparison
        self._has_new_values = False

    def prepare_rows(self, rows: RowBatch, mask: Mask | None) -> Commit:
        return partial(setattr, self, "_has_new_values", True)

    def find_anomaly(self, update: TableUpdate) -> AnomalyEvidence | None:
        name, tables = self.columns[0], self._comparison.tables
        if not self._has_new_values:
            return None
        max_rows = min(MIN_CELL_BUDGET, self._comparison.budget.max_hash_count)
        if max(table.row_count for table in tables.values()) > max_rows:
            update.notes.append(
                f"The unique constraint of {format_label(name)} was not checked: "
                f"the table has over {max_rows:,} rows"
            )
            return None
        if not len(duplicates := self._find_duplicates("right")):
            return None
        if name in tables["left"].fields and len(self._find_duplicates("left")):
            update.notes.append(_describe_baseline_violation("unique", name))
            return None
        violations = Violations(self._comparison, self.columns)
        violations.add_matching_rows(duplicates)
        rows = format_count(violations.row_count, "row")
        return _build_evidence(name, "unique", rows, violations)

    def _find_duplicates(self, side: Side) -> Hashes:
        batches = self._comparison.iter_rows(
            side,
            self.columns,
            lambda rows: hash_values(select_values(rows, self.columns).drop_nulls()),
        )
        hashes = np.concatenate([np.empty(0, np.uint64), *batches])
        hashes.sort()
        duplicates: Hashes = hashes[1:][hashes[1:] == hashes[:-1]]
        return duplicates


def _build_evidence(
    name: str, constraint: str, rows: str, violations: Violations
) -> AnomalyEvidence:
    return AnomalyEvidence(
        kind="constraint_violation",
        columns=[name],
        row_count=violations.row_count,
        text=f"{format_label(name)} violates its constraint {constraint} in {rows}, such as "
        f"{violations.describe_example()}; the baseline had no such violation",
    )


def _describe_baseline_violation(constraint: str, name: str) -> str:
    return f"{format_label(name)} violates its {constraint} constraint in the baseline too"


def _evaluate(predicate: Predicate, values: pl.Series) -> Mask:
    """Test the distinct labels of a Categorical first, since usually none is a violation."""
    if values.dtype in (pl.Categorical, pl.Enum):
        if not predicate(values.unique().cast(pl.String)).any():
            return np.zeros(len(values), np.bool_)
        values = values.cast(pl.String)
    return to_mask(predicate(values).fill_null(False))


def _compile_predicate(constraint: str, setting: Any, dtype: pl.DataType) -> Predicate | None:
    """Return None if `setting` is malformed, or does not apply to values of `dtype`."""
    dtype = pl.String() if dtype in _TEXT_TYPES else dtype
    try:
        predicate = _build_predicate(constraint, setting, dtype)
        predicate(pl.Series([""]) if dtype == pl.String else pl.Series([None], dtype=dtype))
    except ValueError, TypeError, KeyError, OverflowError, pl.exceptions.PolarsError:
        return None
    return predicate


def _build_predicate(constraint: str, setting: Any, dtype: pl.DataType) -> Predicate:
    if constraint == "required":
        return pl.Series.is_null
    if constraint == "pattern" and isinstance(setting, str) and dtype == pl.String:
        return lambda values: ~values.str.contains(f"^(?:{setting})$")
    if constraint == "enum":
        items = [_parse_value(item, dtype) for item in setting if item is not None]
        allowed = pl.Series(items, strict=False).cast(dtype, strict=False).implode()
        return lambda values: ~_replace_nans(values).is_in(allowed)
    if constraint in ("minimum", "maximum") and dtype != pl.String:
        bound, measure = pl.Series([_parse_value(setting, dtype)]), _replace_nans
        if dtype.is_float() or dtype.is_temporal():
            bound = bound.cast(dtype)
    elif constraint in ("minLength", "maxLength") and dtype in (pl.String, pl.List):
        bound, measure = pl.Series([_parse_value(setting, pl.Int64())]), _compute_lengths
    else:
        raise TypeError(f"{constraint} = {setting!r} does not apply to {dtype}")
    if constraint.startswith("min"):
        return lambda values: measure(values) < bound
    return lambda values: measure(values) > bound


def _replace_nans(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() else values


def _compute_lengths(values: pl.Series) -> pl.Series:
    return values.str.len_chars() if values.dtype == pl.String else values.list.len()


def _parse_value(value: Any, dtype: pl.DataType) -> Any:
    """Return a JSON `value` as the Python value for `dtype`, or raise `ValueError`."""
    text = str(value)
    if dtype == pl.Boolean and isinstance(value, bool):
        return value
    if dtype == pl.String and not isinstance(value, bool | list | dict):
        return text
    if dtype.is_numeric() and not np.isnan(number := float(text)):
        return int(text) if dtype.is_integer() and text.lstrip("-").isdigit() else number
    if dtype == pl.Time:
        return time.fromisoformat(text)
    if dtype == pl.Date:
        return datetime.fromisoformat(text).date()
    if isinstance(dtype, pl.Datetime):
        instant = datetime.fromisoformat(text)
        zone = ZoneInfo(dtype.time_zone) if dtype.time_zone else UTC
        return instant.replace(tzinfo=instant.tzinfo or zone).astimezone(UTC)
    raise ValueError(f"Expected a value of type {dtype}, got {value!r}")
