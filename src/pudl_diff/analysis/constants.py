"""Detect a constant factor, offset or time shift between a column's left and right values."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from pudl_diff.dataset_report.profile import Constant
from pudl_diff.utilities.arrays import FloatArray, Mask

_MAX_EXACT_INTEGER = 2**53
_MAX_DECIMAL_PLACES = 12
# Rounding can explain at most this fraction of a change: 2020 to 2021 is no factor of 1.0005.
_MAX_ROUNDING_FRACTION = 0.01
# A difference below this fraction of its operands has lost most of its digits in Float64.
_CANCELLATION_FRACTION = 1e-9
# An offset is exact if no difference deviates from it by more than this fraction.
_MAX_EXACT_OFFSET_ERROR = 1e-9
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "day": 86_400 * 10**9}


def to_floats(values: pl.Series) -> FloatArray:
    """Convert numbers of any type to Float64, with NaN for null."""
    return values.cast(pl.Float64).to_numpy()


def compute_differences(left: pl.Series, right: pl.Series) -> FloatArray:
    """Return `right - left`, accurate even for operands that Float64 cannot represent."""
    left_floats = to_floats(left)
    are_integers = left.dtype.is_integer() and right.dtype.is_integer()
    if are_integers and (np.abs(left_floats) >= _MAX_EXACT_INTEGER // 2).any():
        return to_floats(right.cast(pl.Int128) - left.cast(pl.Int128))
    with np.errstate(all="ignore"):
        differences = to_floats(right) - left_floats
    if not are_integers and not (left.dtype.is_float() and right.dtype.is_float()):
        indices = np.flatnonzero(np.abs(differences) < _CANCELLATION_FRACTION * np.abs(left_floats))
        pairs = zip(left.gather(indices), right.gather(indices), strict=True)
        differences[indices] = [float(Fraction(b) - Fraction(a)) for a, b in pairs]
    return differences


def detect_factor_or_offset(left: pl.Series, right: pl.Series) -> dict[str, Constant]:
    """Return the `factor` or the `offset` that matches the most rows, if any matches half."""
    has_values = left.is_not_null() & right.is_not_null()
    left, right = left.filter(has_values), right.filter(has_values)
    if left.is_empty():
        return {}
    with np.errstate(all="ignore"):
        candidates = _list_candidates(left, right)
    name, constant = max(candidates, key=lambda item: item[1].count if item[1] else 0)
    return {name: constant} if constant else {}


def detect_time_shift(left: pl.Series, right: pl.Series) -> Constant | None:
    """Return the exact shift in seconds of at least half of the dates or timestamps, if any."""
    shifts = _to_nanoseconds(right) - _to_nanoseconds(left)
    if not shifts.count():
        return None
    # A value that half of the rows share is one of the two middle values.
    sorted_shifts = shifts.drop_nulls().sort()
    middle = sorted_shifts.gather([shifts.count() // 2, (shifts.count() - 1) // 2])
    nanoseconds = max(middle, key=lambda value: sorted_shifts.to_list().count(value))
    is_shifted = shifts == pl.Series([nanoseconds], dtype=pl.Int128)
    count = int(is_shifted.sum())
    if 2 * count < shifts.count() or left.filter(is_shifted).n_unique() < 2:
        return None
    seconds = nanoseconds / 10**9
    is_exact = Fraction(repr(seconds)) * 10**9 == nanoseconds
    return Constant(value=seconds, count=count, precision="exact" if is_exact else "rounded")


def _list_candidates(left: pl.Series, right: pl.Series) -> list[tuple[str, Constant | None]]:
    """Fit an exact factor, an exact offset and a rounded factor, in order of preference."""
    left_floats, right_floats = to_floats(left), to_floats(right)
    differences = compute_differences(left, right)
    ratios = right_floats / left_floats
    epsilon = max(_get_epsilon(left), _get_epsilon(right))
    max_error = _MAX_ROUNDING_FRACTION * np.abs(differences)
    factor_error = np.minimum(2 * epsilon * np.abs(right_floats), max_error)
    offset_error = np.minimum(epsilon * (np.abs(left_floats) + np.abs(right_floats)), max_error)
    if left.dtype.is_integer() and right.dtype.is_integer():
        offset_error = np.zeros(len(left_floats))
    left_rounding, right_rounding = (
        _estimate_rounding_error(v, epsilon) for v in (left_floats, right_floats)
    )

    def has_factor(factor: float) -> Mask:
        if factor == 0:
            return np.asarray(right_floats == 0)
        return np.isfinite(differences) & (
            np.abs(right_floats - factor * left_floats) <= factor_error
        )

    def has_rounded_factor(factor: float) -> Mask:
        error = np.minimum(factor_error + right_rounding + abs(factor) * left_rounding, max_error)
        return (
            np.isfinite(differences)
            & (np.abs(right_floats - factor * left_floats) <= error)
            & (factor != 0)
        )

    def has_offset(offset: float) -> Mask:
        return np.isfinite(differences) & (np.abs(differences - offset) <= offset_error)

    def fit_constant(
        estimates: FloatArray,
        matches: Callable[[float], Mask],
        apply: Callable[[Any, Any], Any] | None,
    ) -> Constant | None:
        """`apply` is the exact operation, or None for a rounded factor."""
        finite = np.sort(estimates[np.isfinite(estimates)])
        if not len(finite):
            return None
        median = float(finite[len(finite) // 2])
        values = _list_roundings(median, 17 if apply else 7, is_factor=apply is not operator.add)
        fraction = max(values, key=lambda value: np.count_nonzero(matches(float(value))))
        mask = matches(float(fraction))
        if 2 * np.count_nonzero(mask) < len(finite):
            return None
        if apply and not left.dtype.is_float() and not right.dtype.is_float():
            pairs = zip(left.filter(mask), right.filter(mask), strict=True)
            mask[mask.copy()] = [apply(Fraction(a), fraction) == Fraction(b) for a, b in pairs]
        count = int(np.count_nonzero(mask))
        if 2 * count < len(finite) or left.filter(mask).n_unique() < 2:
            return None
        value = float(fraction)
        is_exact = apply is not None
        if apply is operator.add:
            is_exact = np.allclose(estimates[mask], value, rtol=_MAX_EXACT_OFFSET_ERROR, atol=0)
        return Constant(value=value, count=count, precision="exact" if is_exact else "rounded")

    return [
        ("factor", fit_constant(ratios, has_factor, operator.mul)),
        ("offset", fit_constant(differences, has_offset, operator.add)),
        ("factor", fit_constant(ratios, has_rounded_factor, None)),
    ]


def _list_roundings(value: float, max_digits: int, *, is_factor: bool) -> list[Fraction]:
    """Round `value` to 1 to `max_digits` digits. A factor may also be an integer's reciprocal."""
    texts = dict.fromkeys(f"{value:.{digits}g}" for digits in range(1, max_digits + 1))
    roundings = [Fraction(text) for text in texts if np.isfinite(float(text))]
    if is_factor and 1e-15 < abs(value) <= 0.5:
        roundings.insert(2, Fraction(1, round(1 / value)))
    return roundings


def _get_epsilon(values: pl.Series) -> float:
    return float(np.finfo(np.float32 if values.dtype == pl.Float32 else np.float64).eps)


def _estimate_rounding_error(values: FloatArray, epsilon: float) -> float:
    """Return half a unit in the last decimal place that any of `values` uses, or 0."""
    values = values[np.isfinite(values)]
    for decimal_places in range(_MAX_DECIMAL_PLACES + 1):
        if (np.abs(values.round(decimal_places) - values) <= epsilon * np.abs(values)).all():
            return 0.5 * 10.0**-decimal_places
    return 0.0


def _to_nanoseconds(values: pl.Series) -> pl.Series:
    scale = _NANOSECONDS[getattr(values.dtype, "time_unit", "day")]
    return values.to_physical().cast(pl.Int128) * pl.Series([scale], dtype=pl.Int128)
