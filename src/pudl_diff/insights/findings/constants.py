"""Descriptions of a constant factor, offset or time shift that don't overstate its precision."""

from decimal import ROUND_CEILING, Context, Decimal

from pudl_diff.dataset_report.profile import ColumnProfile
from pudl_diff.utilities.formatting import format_count

_TIME_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_QUALIFIERS = {"exact": "", "rounded": " (rounded)", "approximate": " (approximately)"}


def describe_constant(column: ColumnProfile) -> tuple[int, str] | None:
    """Return the row count and the description of the column's constant change, if it has one."""
    for constant, describe in (
        (column.factor, _describe_factor),
        (column.offset, _describe_offset),
        (column.shift_seconds, _describe_shift),
    ):
        if constant:
            return constant.count, describe(constant.value) + _QUALIFIERS[constant.precision]
    return None


def format_number(value: float, digits: int = 7) -> str:
    """Format `value` with thousands separators and at least `digits` significant digits."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def format_upper_bound(value: float, digits: int) -> str:
    """Format `value` like `format_number`, but rounded up."""
    decimal = Decimal(f"{value:.{15 if value.is_integer() else 10}g}")  # Drops subtraction error.
    precision = max(digits, decimal.adjusted() + 1) if value < 1e15 else digits
    return format_number(float(Context(precision, ROUND_CEILING).plus(decimal)), digits)


def _describe_factor(factor: float) -> str:
    if factor == 0:
        return "set to 0"
    if 1e-15 < abs(factor) <= 0.5 and 1 / (divisor := round(1 / factor)) == factor:
        return f"divided by {divisor:,}"
    return f"multiplied by {_format_all_digits(factor)}"


def _describe_offset(offset: float) -> str:
    return f"{'raised' if offset > 0 else 'lowered'} by {_format_all_digits(abs(offset))}"


def _describe_shift(seconds: float) -> str:
    direction = "later" if seconds > 0 else "earlier"
    for unit, unit_seconds in _TIME_UNITS:
        if seconds % unit_seconds == 0:
            return f"moved {format_count(int(abs(seconds) // unit_seconds), unit)} {direction}"
    return f"moved {_format_all_digits(abs(seconds))} s {direction}"


def _format_all_digits(value: float) -> str:
    return f"{value:,}".removesuffix(".0")
