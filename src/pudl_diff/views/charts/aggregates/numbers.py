"""Histograms of a column of numbers or times."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.parquet.text import cast_to_text
from pudl_diff.views.charts.aggregates.axis import (
    BIN_COUNT,
    NANOSECONDS_PER_SECOND,
    Axis,
    BinIndices,
    FloatArray,
    describe_time_zone,
    format_duration,
    select_time_unit,
    to_nanoseconds,
)
from pudl_diff.views.charts.aggregates.sample import RowKind, SampledValues

NEGATIVE_INFINITY_BIN, POSITIVE_INFINITY_BIN, NAN_BIN, NULL_BIN = -1, -2, -3, -4
SPECIAL_BIN_LABELS = {
    NEGATIVE_INFINITY_BIN: "-inf",
    POSITIVE_INFINITY_BIN: "+inf",
    NAN_BIN: "NaN",
    NULL_BIN: "null",
}
"""The bins of the values that have no position on an axis, nearest to the axis first."""
NO_ROW_BIN = -5
"""The left bin of an added row, and the right bin of a removed one."""


class HistogramCells(NamedTuple):
    """The occupied cells of a 2-D histogram, as three lists of one length."""

    left: list[int]
    right: list[int]
    row_counts: list[int]


@dataclass(frozen=True)
class Histogram2D:
    """Left values against right values, on one axis, with counts scaled up from the sample."""

    axis: Axis
    cells: dict[RowKind, HistogramCells]

    def compute_marginal(self, kind: RowKind, side: str) -> dict[int, int]:
        """Return the count of rows of `kind` by bin index, for `side` `left` or `right`."""
        cells = self.cells[kind]
        totals: dict[int, int] = {}
        for index, row_count in zip(getattr(cells, side), cells.row_counts, strict=True):
            if index != NO_ROW_BIN:
                totals[index] = totals.get(index, 0) + row_count
        return totals


class DifferenceHistogram(NamedTuple):
    """The histogram of finite `right - left`."""

    axis: Axis
    row_counts: dict[int, int]
    unit: str | None
    """The axis's time unit, such as `hours`, or None for numbers."""
    extremes: list[str]
    """The formatted minimum and maximum, or one value if they read the same."""


def is_continuous(groups: list[SampledValues]) -> bool:
    """Return whether the non-null values are all of one kind of number or time."""
    quantity_kinds = {
        _get_quantity_kind(side.dtype) for group in groups for side in group.sides
    } - {"null"}
    return len(quantity_kinds) == 1 and None not in quantity_kinds


def compute_histogram_2d(groups: list[SampledValues]) -> Histogram2D:
    """Compute a 2-D histogram for each of `groups`, which must satisfy `is_continuous`."""
    sides = [side for group in groups for side in group.sides]
    axis, side_positions = _build_axis(sides)
    side_bins = iter(
        _compute_bin_indices(axis, side, floats)
        for side, floats in zip(sides, side_positions, strict=True)
    )
    stride = axis.bin_count - NO_ROW_BIN
    totals: dict[RowKind, FloatArray] = {}
    for group in groups:
        left, right = (
            (np.full(group.sampled_row_count, NO_ROW_BIN) if side is None else next(side_bins))
            - NO_ROW_BIN
            for side in (group.left, group.right)
        )
        counts = _count_bins(left * stride + right, group.weight, stride**2)
        totals[group.kind] = totals.get(group.kind, 0) + counts
    cells = {}
    for kind, counts in totals.items():
        codes, row_counts = _list_occupied_bins(counts)
        x, y = np.divmod(codes, stride)
        cells[kind] = HistogramCells(
            (x + NO_ROW_BIN).tolist(), (y + NO_ROW_BIN).tolist(), row_counts
        )
    return Histogram2D(axis, cells)


def compute_difference_histogram(
    left: pl.Series, right: pl.Series, weight: float
) -> DifferenceHistogram:
    """Compute the histogram of the finite `right - left`, with counts multiplied by `weight`."""
    is_temporal = left.dtype.is_temporal() or right.dtype.is_temporal()
    if is_temporal:
        differences = _to_floats(to_nanoseconds(right) - to_nanoseconds(left))
    else:
        differences = _subtract_numbers(left, right)
    differences = differences[np.isfinite(differences)]
    format_difference = format_duration if is_temporal else "{:+,.6g}".format
    extremes = [differences.min(), differences.max()] if len(differences) else []
    values = np.append(differences, 0.0)
    if is_temporal:
        axis, (values,) = _build_duration_axis([values])
    else:
        axis = Axis.from_values(values)
    counts = _count_bins(axis.compute_bin_indices(values[:-1]), weight, axis.bin_count)
    bin_indices, row_counts = _list_occupied_bins(counts)
    return DifferenceHistogram(
        axis,
        dict(zip(bin_indices.tolist(), row_counts, strict=True)),
        axis.description or None,
        list(dict.fromkeys(map(format_difference, extremes))),
    )


def _subtract_numbers(left: pl.Series, right: pl.Series) -> FloatArray:
    right_floats = _to_floats(right)
    with np.errstate(all="ignore"):
        differences = right_floats - _to_floats(left)
        # Float64 loses the last digits of a large integer or a decimal.
        indices = np.flatnonzero(np.abs(differences) < np.abs(right_floats) * 1e-12)
    differences[indices] = [
        float(Fraction(right_value) - Fraction(left_value))
        for left_value, right_value in zip(left.gather(indices), right.gather(indices), strict=True)
    ]
    return differences


def _build_axis(sides: list[pl.Series]) -> tuple[Axis, list[FloatArray]]:
    """Return one axis for all of `sides`, and the values of each in the unit of that axis."""
    quantity_kinds = {_get_quantity_kind(side.dtype) for side in sides}
    if "number" in quantity_kinds:
        floats = [_to_floats(side) for side in sides]
        return Axis.from_values(np.concatenate(floats)), floats
    nanoseconds = [to_nanoseconds(side) for side in sides]
    if "timestamp" not in quantity_kinds:
        suffix = " after midnight" if "time of day" in quantity_kinds else ""
        return _build_duration_axis([_to_floats(side) for side in nanoseconds], suffix)
    zone = describe_time_zone([side.dtype for side in sides])
    all_nanoseconds = pl.concat(side.alias("") for side in nanoseconds).drop_nulls().sort()
    first, last = (all_nanoseconds[0], all_nanoseconds[-1]) if len(all_nanoseconds) else (0, 0)
    if 0 < last - first < BIN_COUNT * NANOSECONDS_PER_SECOND:
        # Bins of under a second have no calendar labels, and float seconds lack the precision.
        origin_seconds = first // NANOSECONDS_PER_SECOND
        origin = pl.Series([origin_seconds * NANOSECONDS_PER_SECOND], dtype=pl.Int128)
        origin_text = cast_to_text(pl.Series([origin_seconds * 1000]).cast(pl.Datetime("ms")))[0]
        offsets = [_to_floats(side - origin) for side in nanoseconds]
        return _build_duration_axis(offsets, f" after {origin_text} ({zone})")
    seconds = [_to_floats(side) / NANOSECONDS_PER_SECOND for side in nanoseconds]
    axis = Axis.from_values(np.concatenate(seconds), is_time=True)
    return replace(axis, description=f"date and time ({zone})" if zone else "date"), seconds


def _build_duration_axis(
    nanoseconds: list[FloatArray], suffix: str = ""
) -> tuple[Axis, list[FloatArray]]:
    unit = select_time_unit(np.concatenate(nanoseconds))
    floats = [side / unit.nanoseconds for side in nanoseconds]
    axis = Axis.from_values(np.concatenate(floats))
    return replace(axis, unit_symbol=unit.symbol, description=unit.name + suffix), floats


def _compute_bin_indices(axis: Axis, values: pl.Series, floats: FloatArray) -> BinIndices:
    return np.select(
        [values.is_null().to_numpy(), np.isnan(floats), floats == np.inf, floats == -np.inf],
        [NULL_BIN, NAN_BIN, POSITIVE_INFINITY_BIN, NEGATIVE_INFINITY_BIN],
        axis.compute_bin_indices(floats),
    )


def _count_bins(indices: BinIndices, weight: float, bin_count: int) -> FloatArray:
    return np.asarray(np.bincount(indices, minlength=bin_count) * weight, dtype=np.float64)


def _list_occupied_bins(counts: FloatArray) -> tuple[BinIndices, list[int]]:
    indices = np.flatnonzero(counts)
    return indices, np.rint(counts[indices]).astype(np.int64).tolist()


def _get_quantity_kind(dtype: pl.DataType) -> str | None:
    if dtype.is_numeric():
        return "number"
    quantity_kinds = {
        pl.Date: "timestamp",
        pl.Datetime: "timestamp",
        pl.Duration: "duration",
        pl.Time: "time of day",
        pl.Null: "null",
    }
    return quantity_kinds.get(type(dtype))


def _to_floats(values: pl.Series) -> FloatArray:
    return values.cast(pl.Float64).to_numpy()
