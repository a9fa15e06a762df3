"""Detect serial numbers that do not identify the same row on both sides.

A row number agrees between any two tables, as does every column that is derived from it. It is
evidence for a pair only if the other columns confirm that it is stable.
"""

from typing import NamedTuple, cast

import numpy as np
import polars as pl

from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.analysis.hashing import HashMatrix
from pudl_diff.analysis.pairing.matching import DistinctRows
from pudl_diff.analysis.roles import has_identifier_name
from pudl_diff.utilities.arrays import Hashes, Indices, Mask

# Rows may have been filtered after they were numbered.
_MAX_RANGE_PER_ROW = 10
_MIN_DISTINCT_FRACTION = 0.9
_MIN_IDENTIFYING_FRACTION = 0.5
_MIN_REDUNDANT_CORRELATION = 0.999
_MIN_PRESERVED_FRACTION = 0.8
_MAX_RENUMBERED_FRACTION = 0.1
_MIN_KAPPA = 0.6
_SCREENING_ROW_COUNT = 100
_MAX_DIGIT_GROUPS = 16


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
    is_renumbered, is_unconfirmed = np.zeros((2, len(names)), np.bool_)
    is_serial, is_redundant = _find_numberings(names, left, right, max_row_count)
    is_label = is_serial | np.array([has_identifier_name(name) for name in names])
    for index in np.flatnonzero(is_label).tolist():
        is_label[index] = all(_is_distinct(rows.column_hashes[index]) for rows in (left, right))
    is_candidate = is_serial | (is_redundant.sum(axis=1) > 1) | (is_label & (is_label.sum() > 1))
    if not is_candidate.any():
        return SerialColumns(is_renumbered, is_unconfirmed)
    row_count = min(left.row_count, right.row_count)
    is_mostly_unchanged = not is_sample and 2 * row_count < max_row_count
    shared_counts = list(map(_count_shared, left.column_hashes, right.column_hashes, strict=True))
    is_preserved = np.array(shared_counts) >= _MIN_PRESERVED_FRACTION * row_count
    for index in np.flatnonzero(is_candidate).tolist():
        left_indices, right_indices = _join_hashes(
            left.column_hashes[index], right.column_hashes[index]
        )
        left_hashes = left.column_hashes[:, left_indices]
        right_hashes = right.column_hashes[:, right_indices]
        # A sample by value omits the partner of a row, if the two differ in a sampled column.
        trial_count = row_count if is_sample else shared_counts[index]
        # An identifier that always agrees when this one does may be derived from it, as by a hash.
        is_derived = is_redundant[index] | (is_label & (left_hashes == right_hashes).all(axis=1))
        others = is_preserved & ~is_derived
        is_renumbered[index] = (
            is_derived.sum() > 1
            and _is_distinct(left.hash_columns(others), _MIN_IDENTIFYING_FRACTION)
            and _is_renumbered(left, right, index, others, trial_count)
        )
        if is_serial[index] and not is_renumbered[index]:
            others = ~is_redundant[index]
            is_renumbered[index] = _is_renumbered(
                left, right, index, is_preserved & others, trial_count
            )
            is_unconfirmed[index] = not _is_confirmed(
                left_hashes[others],
                right_hashes[others],
                trial_count,
                is_mostly_unchanged=is_mostly_unchanged,
            )
    return SerialColumns(is_renumbered, is_renumbered | is_unconfirmed)


def _is_renumbered(
    left: DistinctRows, right: DistinctRows, index: int, column_mask: Mask, trial_count: int
) -> bool:
    """Return whether many rows that are equal in `column_mask` differ in the column at `index`."""
    left_hashes, right_hashes = left.hash_columns(column_mask), right.hash_columns(column_mask)
    equal_count = min(_count_shared(left_hashes, right_hashes), trial_count)
    stable_count = _count_shared(
        left_hashes + left.column_hashes[index], right_hashes + right.column_hashes[index]
    )
    return equal_count - stable_count > _MAX_RENUMBERED_FRACTION * trial_count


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


def _find_numberings(
    names: list[str], left: DistinctRows, right: DistinctRows, max_row_count: int
) -> tuple[Mask, Mask]:
    """Return the serial columns, and for each column those that are a linear function of it.

    The latter include numberings that restart in each group of rows.
    """
    is_serial = np.zeros(len(names), np.bool_)
    numbers = {}
    for index, name in enumerate(names):
        left_values, right_values = (r.retained.rows.get_column(name) for r in (left, right))
        left_integers = _parse_integers(left_values)
        if left_integers is None or (right_integers := _parse_integers(right_values)) is None:
            continue
        sides = left_integers, right_integers
        is_serial[index] = all(_is_serial(integers, max_row_count) for integers in sides)
        integers = sides[len(right_integers) > len(left_integers)]
        numbers[index] = integers.cast(pl.Float64).to_numpy()
    is_redundant = np.eye(len(names), dtype=np.bool_)
    if len(numbers) > 1:
        matrix = np.array([*numbers.values()])
        matrix = matrix[:, ~np.isnan(matrix).any(axis=0)]
        matrix -= matrix.sum(axis=1, keepdims=True) / max(matrix.shape[1], 1)
        covariances = matrix @ matrix.T
        deviations = np.sqrt(covariances.diagonal())
        is_redundant[np.ix_([*numbers], [*numbers])] |= np.abs(
            covariances
        ) > _MIN_REDUNDANT_CORRELATION * np.outer(deviations, deviations)
    return is_serial, is_redundant


def _is_serial(integers: pl.Series, max_row_count: int) -> bool:
    """Return whether `integers` could be from a numbering of `max_row_count` rows."""
    distinct = integers.drop_nulls().unique().to_numpy()
    if len(distinct) < _MIN_DISTINCT_FRACTION * len(integers):
        return False
    offsets = distinct - distinct.min()
    step = max(int(np.gcd.reduce(offsets)), 1)
    return bool(offsets.max() // step < _MAX_RANGE_PER_ROW * max_row_count)


def _parse_integers(values: pl.Series) -> pl.Series | None:
    """Return `values` as integers if nearly all are, or the most varied digit group of text."""
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        groups = values.head(_SCREENING_ROW_COUNT).cast(pl.String).str.extract_all("[0-9]+")
        if not (group_count := cast("int | None", groups.list.len().min())):
            return None
        index = max(
            range(min(group_count, _MAX_DIGIT_GROUPS)), key=lambda i: groups.list.get(i).n_unique()
        )
        values = values.cast(pl.String).str.extract(
            f"^(?:[^0-9]*[0-9]+[^0-9]){{{index}}}[^0-9]*([0-9]+)"
        )
    elif not values.dtype.is_numeric() or (values.cast(pl.Float64) % 1 != 0).any():
        return None
    integers = values.cast(pl.Int64, strict=False)
    return integers if integers.count() >= _MIN_DISTINCT_FRACTION * len(values) else None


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
