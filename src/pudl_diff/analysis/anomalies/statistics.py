"""Statistics of one measure by period, from its rows and from each series' mean."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.periods import MIN_LENGTHS
from pudl_diff.analysis.anomalies.window import PeriodWindow
from pudl_diff.utilities.arrays import FloatArray, Indices

_MAX_MATRIX_CELLS = 2_000_000
_MIN_MATCHED_FRACTION = 0.2
_MIN_OTHER_VALUES = 3


class Outliers(NamedTuple):
    """How far each series lies outside the range of its own other reference values, in logs."""

    distances: FloatArray
    """By series and period: positive above that range, negative below it, and else 0."""
    spreads: FloatArray
    """The width of that range."""


class MeasureStatistics:
    """The statistics of the column `name`. Each array has one value for each period, or NaN."""

    def __init__(self, window: PeriodWindow, name: str) -> None:
        self.window, self.name = window, name
        values = window.rows.get_column(name).cast(pl.Float64).fill_null(np.nan).to_numpy()
        self.values: FloatArray = np.where(np.isfinite(values), values, np.nan)
        self.means = self._compute_means(~np.isnan(self.values))
        """The mean of each series, by series and period."""
        self.logs: FloatArray = np.log(np.abs(np.where(self.means == 0, np.nan, self.means)))

    @cached_property
    def sign_fractions(self) -> dict[int, FloatArray]:
        """The fraction of rows that are negative, zero and positive, by sign."""
        signs = np.sign(self.values)
        return {sign: self.window.compute_fractions(signs == sign) for sign in (-1, 0, 1)}

    @cached_property
    def null_fractions(self) -> FloatArray:
        """The fraction of rows that are null or not finite."""
        return self.window.compute_fractions(np.isnan(self.values))

    @cached_property
    def magnitudes(self) -> FloatArray:
        """The median absolute value of the nonzero rows."""
        frame = pl.DataFrame({"period": self.window.period_indices, "value": np.abs(self.values)})
        return self._aggregate(frame.filter(pl.col("value") != 0), pl.median("value"))

    @cached_property
    def matched_counts(self) -> Indices:
        """The series that are nonzero in both the period and the one before."""
        counts: Indices = (~np.isnan(self._log_changes)).sum(axis=0)
        return counts

    @cached_property
    def level_changes(self) -> FloatArray:
        """The log of the typical ratio to the period before: by series, or else of the medians."""
        changes = compute_medians(self._log_changes)
        is_unmatched = self.matched_counts < _MIN_MATCHED_FRACTION * (~np.isnan(self.logs)).sum(
            axis=0
        ).clip(1)
        if is_unmatched[1:].any():
            changes = np.where(
                is_unmatched, np.diff(np.log(self.magnitudes), prepend=np.nan), changes
            )
        return changes

    @cached_property
    def rank_correlations(self) -> FloatArray:
        """Spearman's correlation of each value with the previous one of its series."""
        window = self.window
        if window.is_subdivided:
            order = window.series_order
            is_same_series = np.diff(window.series_indices[order]) == 0
            previous, current = order[:-1][is_same_series], order[1:][is_same_series]
            pairs = self.values[previous], self.values[current], window.period_indices[current]
        else:
            periods = np.tile(np.arange(1, len(window.periods)), len(self.means))
            pairs = self.means[:, :-1].ravel(), self.means[:, 1:].ravel(), periods
        frame = pl.DataFrame(dict(zip(("previous", "current", "period"), pairs, strict=True)))
        return self._aggregate(frame, pl.corr("previous", "current", method="spearman"))

    @cached_property
    def repeated_fractions(self) -> FloatArray:
        """The fraction of the nonzero series whose value is that of the period before."""
        window, means = self.window, self.means
        if window.is_subdivided and window.frequency == "month":  # their lengths differ
            means = self._compute_means(
                ~np.isnan(self.values) & (window.offsets < MIN_LENGTHS["month"])
            )
        is_repeated = np.isclose(means[:, 1:], means[:, :-1], rtol=1e-9, atol=0) & (
            means[:, 1:] != 0
        )
        return np.append(np.nan, is_repeated.sum(axis=0) / self.matched_counts[1:])

    @cached_property
    def outliers(self) -> Outliers:
        """A reference period is judged as a new one is, against the other reference periods."""
        count = self.window.reference_count
        is_reference_value = ~np.isnan(self.logs) & (np.arange(self.logs.shape[1]) < count)
        bounds = []
        for sign in (1, -1):
            ordered = np.sort(np.where(is_reference_value, sign * self.logs, -np.inf), axis=1)
            is_extreme = is_reference_value & (sign * self.logs == ordered[:, -1:])
            bounds.append(sign * np.where(is_extreme, ordered[:, -2:-1], ordered[:, -1:]))
        upper, lower = bounds
        has_history = (
            is_reference_value.sum(axis=1, keepdims=True) - is_reference_value >= _MIN_OTHER_VALUES
        )
        distances = self.logs - np.clip(self.logs, lower, upper)
        return Outliers(np.where(has_history & ~np.isnan(distances), distances, 0), upper - lower)

    @cached_property
    def _log_changes(self) -> FloatArray:
        return np.diff(self.logs, prepend=np.nan)

    def _aggregate(self, frame: pl.DataFrame, statistic: pl.Expr) -> FloatArray:
        """Return the `statistic` of each period's rows that have no NaN."""
        groups = frame.drop_nans().group_by("period").agg(value=statistic)
        values = np.full(len(self.window.periods), np.nan)
        values[groups["period"].to_numpy()] = groups["value"].to_numpy()
        return values

    def _compute_means(self, is_included: np.ndarray) -> FloatArray:
        window = self.window
        period_count = len(window.periods)
        series_count = min(int(window.series_indices.max()) + 1, _MAX_MATRIX_CELLS // period_count)
        is_included = is_included & (window.series_indices < series_count)
        cells = (window.series_indices * period_count + window.period_indices)[is_included]
        sums, counts = (
            np.bincount(cells, weights, series_count * period_count)
            for weights in (self.values[is_included], None)
        )
        means: FloatArray = (sums / counts).reshape(series_count, period_count)
        return means


def compute_medians(matrix: FloatArray) -> FloatArray:
    """Return the median of each column without its NaN values, or NaN if it has no other."""
    ordered, counts = np.sort(matrix, axis=0), (~np.isnan(matrix)).sum(axis=0)
    columns = np.arange(matrix.shape[1])
    medians: FloatArray = (
        ordered[(counts - 1) // 2, columns] + ordered[counts // 2 % len(matrix), columns]
    ) / 2
    return medians
