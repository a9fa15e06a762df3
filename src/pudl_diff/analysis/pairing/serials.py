"""Detect serial numbers that do not identify the same row on both sides.

A row number agrees between any two tables, as does every column that is derived from it. It is
evidence for a pair only if the other columns confirm that it is stable.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.analysis.columns import is_identifier
from pudl_diff.analysis.hashing import HashMatrix
from pudl_diff.analysis.pairing.matching import DistinctRows
from pudl_diff.parquet.arrays import FloatArray, Hashes, Indices, Mask

# Rows may have been filtered after they were numbered.
_MAX_RANGE_PER_ROW = 10
_MIN_DISTINCT_FRACTION = 0.9
_MIN_IDENTIFYING_FRACTION = 0.5
_MIN_REDUNDANT_CORRELATION = 0.999
_MIN_PRESERVED_FRACTION = 0.8
_MAX_RENUMBERED_FRACTION = 0.1
_MIN_KAPPA = 0.6
_SCREENING_ROW_COUNT = 100


class SerialColumns(NamedTuple):
    """Masks over the compared columns."""

    is_renumbered: Mask
    """Rows that are otherwise equal have different values in the column."""
    is_unconfirmed: Mask
    """The column is renumbered, or no other column shows that it is stable."""


def classify_serial_columns(
    names: list[str],
    left: DistinctRows,
    right: DistinctRows,
    max_row_count: int,
    *,
    is_sample: bool,
) -> SerialColumns:
    """Test each serial column among `names` against the columns that are independent of it.

    Args:
        names: The compared columns.
        left: The removed rows.
        right: The added rows.
        max_row_count: The row count of the longer table.
        is_sample: Whether `left` and `right` were sampled by a hash of their values.
    """
    numbers: dict[int, FloatArray] = {}
    for index, name in enumerate(names):
        sides = [
            _parse_serial(r.retained.rows.get_column(name), max_row_count) for r in (left, right)
        ]
        if sides[0] is not None and sides[1] is not None:
            numbers[index] = sides[0] if len(sides[0]) >= len(sides[1]) else sides[1]
    is_label = np.array([i in numbers or is_identifier(name) for i, name in enumerate(names)])
    for index in np.flatnonzero(is_label):
        is_label[index] = all(_is_distinct(rows.column_hashes[index]) for rows in (left, right))
    result = SerialColumns(np.zeros(len(names), np.bool_), np.zeros(len(names), np.bool_))
    if not numbers and is_label.sum() < 2:
        return result
    row_count = min(left.row_count, right.row_count)
    is_mostly_unchanged = not is_sample and 2 * row_count < max_row_count
    shared_counts = map(_count_shared, left.column_hashes, right.column_hashes, strict=True)
    is_preserved = np.array([*shared_counts]) >= _MIN_PRESERVED_FRACTION * row_count
    for index in {*numbers, *np.flatnonzero(is_label).tolist()}:
        join = _join_hashes(left.column_hashes[index], right.column_hashes[index])
        left_hashes, right_hashes = left.column_hashes[:, join[0]], right.column_hashes[:, join[1]]
        # A sample by value omits the partner of a row, if the two differ in a sampled column.
        trial_count = row_count if is_sample else len(join[0])
        is_renumbered = partial(_is_renumbered, left, right, join, trial_count)
        # An identifier that always agrees when this one does may be derived from it, as by a hash.
        is_derived = is_label & (left_hashes == right_hashes).all(axis=1)
        if is_derived.sum() > 1:
            others = is_preserved & ~is_derived
            is_identifying = _is_distinct(left.hash_columns(others), _MIN_IDENTIFYING_FRACTION)
            result.is_renumbered[index] = is_identifying and is_renumbered(others)
        if index in numbers:
            is_independent = np.ones(len(names), np.bool_)
            is_independent[[i for i in numbers if _are_redundant(numbers[index], numbers[i])]] = (
                False
            )
            result.is_renumbered[index] |= is_renumbered(is_preserved & is_independent)
            result.is_unconfirmed[index] = not _is_confirmed(
                left_hashes[is_independent],
                right_hashes[is_independent],
                trial_count,
                is_mostly_unchanged=is_mostly_unchanged,
            )
    return SerialColumns(result.is_renumbered, result.is_renumbered | result.is_unconfirmed)


def _is_renumbered(
    left: DistinctRows,
    right: DistinctRows,
    join: tuple[Indices, Indices],
    trial_count: int,
    column_mask: Mask,
) -> bool:
    """Return whether `join` separates many rows that are equal in `column_mask`."""
    left_hashes, right_hashes = left.hash_columns(column_mask), right.hash_columns(column_mask)
    equal_count = min(_count_shared(left_hashes, right_hashes), trial_count)
    joined_count = int((left_hashes[join[0]] == right_hashes[join[1]]).sum())
    return equal_count - joined_count > _MAX_RENUMBERED_FRACTION * trial_count


def _is_distinct(hashes: Hashes, min_fraction: float = _MIN_DISTINCT_FRACTION) -> bool:
    return pl.Series(hashes).n_unique() >= min_fraction * len(hashes)


def _is_confirmed(
    left: HashMatrix, right: HashMatrix, trial_count: int, *, is_mostly_unchanged: bool
) -> bool:
    """Return whether the aligned rows of `left` and `right` agree as the same rows would."""
    if not left.size:
        return False
    is_equal = left == right
    # Unchanged rows have kept their numbers, so agreement in half of the varying columns suffices.
    is_varying = (left != left[:, :1]).any(axis=1) | ~is_equal.all(axis=1)
    if is_mostly_unchanged and (is_varying.sum() <= 1 or is_equal[is_varying].mean() >= 1 / 2):
        return True
    for left_hashes, right_hashes, agreements in zip(left, right, is_equal, strict=True):
        left_counts, right_counts = _count_shared_values(left_hashes, right_hashes)
        chance = int(left_counts @ right_counts) / len(agreements) ** 2
        if compute_kappa(int(agreements.sum()), trial_count, chance) >= _MIN_KAPPA:
            return True
    return False


def _parse_serial(values: pl.Series, max_row_count: int) -> FloatArray | None:
    """Return the numbers in `values`, if they could be a numbering of `max_row_count` rows.

    Text qualifies by its last group of digits.
    """
    head = values.head(_SCREENING_ROW_COUNT)
    if len(head) < len(values) and _parse_integers(head) is None:
        return None
    if (integers := _parse_integers(values)) is None:
        return None
    distinct = integers.unique().to_numpy()
    offsets = distinct - distinct.min()
    step = max(int(np.gcd.reduce(offsets)), 1)
    is_dense = offsets.max() // step < _MAX_RANGE_PER_ROW * max_row_count
    is_unique = len(distinct) >= _MIN_DISTINCT_FRACTION * len(values)
    return integers.cast(pl.Float64).to_numpy() if is_dense and is_unique else None


def _parse_integers(values: pl.Series) -> pl.Series | None:
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        values = values.cast(pl.String).str.extract(r"([0-9]+)[^0-9]*$")
    elif not values.dtype.is_numeric() or (values.cast(pl.Float64) % 1 != 0).any():
        return None
    integers = values.cast(pl.Int64, strict=False)
    return None if integers.has_nulls() else integers


def _are_redundant(first: FloatArray, second: FloatArray) -> bool:
    """Return whether one series of numbers is a linear function of the other."""
    first, second = first - first.mean(), second - second.mean()
    covariance = first @ second
    return bool(
        covariance**2 >= _MIN_REDUNDANT_CORRELATION**2 * (first @ first) * (second @ second)
    )


def _join_hashes(left: Hashes, right: Hashes) -> tuple[Indices, Indices]:
    """Return the aligned indices of the first occurrences of the hashes that both sides have."""
    _, left_indices, right_indices = np.intersect1d(left, right, return_indices=True)
    return left_indices, right_indices


def _count_shared_values(left: Hashes, right: Hashes) -> tuple[Indices, Indices]:
    """Return each side's counts of the hashes that both sides have."""
    left_values, left_counts = np.unique(left, return_counts=True)
    right_values, right_counts = np.unique(right, return_counts=True)
    return (
        left_counts[np.isin(left_values, right_values, assume_unique=True)],
        right_counts[np.isin(right_values, left_values, assume_unique=True)],
    )


def _count_shared(left: Hashes, right: Hashes) -> int:
    """Return the size of the intersection of two multisets."""
    return int(np.minimum(*_count_shared_values(left, right)).sum())
