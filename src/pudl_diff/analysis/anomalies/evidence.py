"""What the detectors of new periods share: the test of a fraction, and the form of a result."""

from collections.abc import Sequence

import numpy as np

from pudl_diff.analysis.anomalies.window import PeriodWindow
from pudl_diff.config.rules import AnomalyKind
from pudl_diff.dataset_report.anomalies import AnomalyEvidence, PeriodStatistic
from pudl_diff.utilities.arrays import FloatArray
from pudl_diff.utilities.formatting import format_count, format_percentage

_MIN_STANDARD_ERRORS = 4


def get_reference_maximum(window: PeriodWindow, values: FloatArray) -> float:
    """Return the largest of a statistic's `values` in the reference periods, or NaN."""
    return float(np.fmax.reduce(values[: window.reference_count]))


def is_fraction_raised(
    window: PeriodWindow, fractions: FloatArray, index: int, min_increase: float
) -> bool:
    """Return whether a fraction of rows exceeds all earlier ones, by much and beyond chance."""
    maximum, row_count = get_reference_maximum(window, fractions), window.sampled_counts[index]
    expected = max(maximum, 1 / window.sampled_counts[: window.reference_count].sum())
    standard_error = np.sqrt(expected * (1 - expected) / row_count)
    increase = fractions[index] - maximum
    is_single_row = fractions[index] * row_count < 2 and fractions[index] < 1
    return (
        bool(increase >= max(min_increase, _MIN_STANDARD_ERRORS * standard_error))
        and not is_single_row
    )


def describe_reference(window: PeriodWindow) -> str:
    """Return a phrase such as `the 12 months before`. Of several new periods, name the first."""
    count = window.reference_count
    is_consecutive = np.ptp(window.periods[:count]) < count
    suffix = f" {window.labels[count]}" if len(window.new_indices) > 1 else ""
    unit = window.frequency if is_consecutive else "period"
    return f"the {format_count(count, unit)} before{suffix}"


def describe_fraction(window: PeriodWindow, fractions: FloatArray, index: int) -> str:
    """Return a phrase that compares a fraction of the rows of one period with the reference."""
    maximum = get_reference_maximum(window, fractions)
    reference = f"at most {format_percentage(maximum, 1)}" if maximum else "none"
    return (
        f"{format_percentage(fractions[index], 1)} of the rows of {window.labels[index]}, "
        f"against {reference} in {describe_reference(window)}"
    )


def format_magnitude(value: float, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, such as `8.1 million` or `8,030`."""
    rounded = float(f"{value:.{digits}g}") + 0.0  # no negative zero
    for name, scale in (("billion", 1e9), ("million", 1e6)):
        if scale <= abs(rounded) < 1e12:
            return f"{rounded / scale:g} {name}"
    return f"{rounded:,g}"


def format_ratio(log_ratio: float) -> str:
    """Return `about 1,000 times` or `about 1/12 of`."""
    factor = format_magnitude(np.exp(abs(log_ratio)), 2)
    if log_ratio > 0:
        return f"about {factor} times"
    return (
        f"about 1/{factor} of" if log_ratio < -np.log(9.5) else f"about {np.exp(log_ratio):.0%} of"
    )


def create_evidence(
    kind: AnomalyKind,
    columns: Sequence[str],
    text: str,
    window: PeriodWindow,
    index: int,
    statistic: tuple[str, FloatArray],
    row_fraction: float = 1,
) -> AnomalyEvidence:
    """Return an anomaly in `row_fraction` of the rows of the period at `index`."""
    title, values = statistic
    return AnomalyEvidence(
        kind=kind,
        columns=list(columns),
        row_count=round(row_fraction * window.row_counts[index]),
        text=text,
        is_estimate=window.is_sample,
        statistic=title,
        series=[
            PeriodStatistic(
                period=label, value=value if np.isfinite(value) else None, is_marked=i == index
            )
            for i, (label, value) in enumerate(zip(window.labels, values.tolist(), strict=True))
        ],
    )
