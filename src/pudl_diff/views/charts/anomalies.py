"""The figure of an anomaly: its statistic by period."""

import math
from collections.abc import Sequence

from pudl_diff.analysis.anomalies.evidence import format_magnitude
from pudl_diff.insights.anomalies import AnomalySummary
from pudl_diff.views.charts.figure import Figure, build_axis_params, to_columnar

_MAX_FIGURES = 20
_MAX_LINEAR_RATIO = 25
_MAX_DECADE_TICKS = 5
_HEIGHT = 170


def list_anomaly_figures(
    anomalies: Sequence[AnomalySummary],
) -> list[tuple[AnomalySummary, Figure | None]]:
    """Pair each of `anomalies` with its figure. Only the first `_MAX_FIGURES` can have one."""
    return [
        (anomaly, build_anomaly_figure(anomaly) if index < _MAX_FIGURES else None)
        for index, anomaly in enumerate(anomalies)
    ]


def build_anomaly_figure(anomaly: AnomalySummary) -> Figure | None:
    """Chart the series of `anomaly`, or return None if it has no value.

    The scale is logarithmic if all values are positive and span more than `_MAX_LINEAR_RATIO`.
    """
    series = anomaly.series
    values = [point.value for point in series if point.value is not None]
    if not values:
        return None
    is_logarithmic = min(values) > 0 and max(values) > _MAX_LINEAR_RATIO * min(values)
    y_ticks = _compute_log_ticks(values) if is_logarithmic else _compute_linear_ticks(values)
    scale_value = math.log10 if is_logarithmic else float
    points = (
        (index, point.period, None, "no value", point.is_marked)
        if point.value is None
        else (
            index,
            point.period,
            scale_value(point.value),
            format_magnitude(point.value, 4),
            point.is_marked,
        )
        for index, point in enumerate(series)
    )
    marked = {index: point.period for index, point in enumerate(series) if point.is_marked}
    # Only the ends and the first marked period have labels, and never close enough to overlap.
    x_ticks: dict[float, str] = {}
    for index in (*list(marked)[:1], 0, len(series) - 1):
        if all(abs(index - tick) >= len(series) / 3 for tick in x_ticks):
            x_ticks[index] = series[index].period
    statistic = anomaly.statistic or "value"
    caption = "A diamond on a dashed line marks the anomaly." if marked else ""
    return Figure(
        "series",
        f"{statistic[0].upper()}{statistic[1:]} by period",
        f"{caption} The scale is logarithmic.".lstrip() if is_logarithmic else caption,
        _HEIGHT,
        {"points": to_columnar("index period position label marked", points)},
        {"count": len(series), "yStart": min(y_ticks), "yEnd": max(y_ticks)}
        | build_axis_params("x", x_ticks)
        | build_axis_params("y", y_ticks),
    )


def _compute_log_ticks(values: list[float]) -> dict[float, str]:
    """Return the labels of the powers of 10 that enclose `values`, keyed by exponent."""
    start, end = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    step = math.ceil((end - start) / _MAX_DECADE_TICKS)
    exponents = range(start, end + step, step)
    return {exponent: format_magnitude(float(f"1e{exponent}")) for exponent in exponents}


def _compute_linear_ticks(values: list[float]) -> dict[float, str]:
    """Return the labels of round numbers that enclose `values` and zero."""
    start, end = min(0, *values), max(0, *values)
    min_step = (end - start or 1) / 4
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    first = math.floor(start / step)
    multiples = range(first, max(math.ceil(end / step), first + 1) + 1)
    return {multiple * step: format_magnitude(multiple * step) for multiple in multiples}
