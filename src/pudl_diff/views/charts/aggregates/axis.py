"""Binning of numbers or times into bins of equal rendered width, with ticks and labels."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type BinIndices = NDArray[np.int64]
type Scale = Literal["linear", "log", "time"]

BIN_COUNT = 40

_MAX_TICKS = 7
_LOG_SCALE_MIN_SKEW = 25
_MAX_DECADES = 15
_SECONDS_PER_DAY = 86_400
_CALENDAR_UNITS: tuple[Literal["Y", "M", "D", "h", "m", "s"], ...] = ("Y", "M", "D", "h", "m", "s")

NANOSECONDS_PER_SECOND = 10**9


class TimeUnit(NamedTuple):
    """A unit of duration."""

    name: str
    symbol: str
    nanoseconds: int


_UNITS = (
    TimeUnit("days", "d", 86_400 * NANOSECONDS_PER_SECOND),
    TimeUnit("hours", "h", 3600 * NANOSECONDS_PER_SECOND),
    TimeUnit("minutes", "min", 60 * NANOSECONDS_PER_SECOND),
    TimeUnit("seconds", "s", NANOSECONDS_PER_SECOND),
    TimeUnit("milliseconds", "ms", 10**6),
    TimeUnit("microseconds", "µs", 10**3),
    TimeUnit("nanoseconds", "ns", 1),
)
_NANOSECONDS_PER_TICK = {"ms": 10**6, "us": 10**3, "ns": 1}


def select_time_unit(nanoseconds: FloatArray) -> TimeUnit:
    """Return the largest unit that the median nonzero magnitude reaches, or else seconds."""
    magnitudes = np.abs(nanoseconds[np.isfinite(nanoseconds) & (nanoseconds != 0)])
    median = np.quantile(magnitudes, 0.5, method="lower") if len(magnitudes) else 1e9
    return next(unit for unit in _UNITS if median >= unit.nanoseconds)


def format_duration(nanoseconds: float) -> str:
    """Format a signed duration in its own best unit, such as `+5 ms`."""
    unit = select_time_unit(np.array([nanoseconds]))
    return f"{nanoseconds / unit.nanoseconds:+,.6g} {unit.symbol}"


def to_nanoseconds(values: pl.Series) -> pl.Series:
    """Convert temporal or null `values` to Int128 nanoseconds, which cannot overflow."""
    dtype = values.dtype
    if isinstance(dtype, pl.Datetime | pl.Duration):
        factor = _NANOSECONDS_PER_TICK[dtype.time_unit]
    else:
        factor = _UNITS[0].nanoseconds if dtype == pl.Date else 1
    return values.to_physical().cast(pl.Int128) * pl.Series([factor], dtype=pl.Int128)


def describe_time_zone(dtypes: list[pl.DataType]) -> str:
    """Name the zone of an axis of timestamps of `dtypes`, or return "" if all are dates."""
    has_zone = {bool(dtype.time_zone) for dtype in dtypes if isinstance(dtype, pl.Datetime)}
    if len(has_zone) == 2:
        return "UTC, or as stored without a zone"
    return "UTC" if True in has_zone else "no time zone" if has_zone else ""


@dataclass(frozen=True)
class Axis:
    """Bins from `low` to `high`. A position is measured in bins from `low`."""

    scale: Scale
    low: float
    high: float
    bin_count: int = BIN_COUNT
    linear_threshold: float = 1.0
    """On a log scale, the magnitude below which the scale is linear, so that it includes 0."""
    is_discrete: bool = False
    """True when each bin contains one integer."""
    unit_symbol: str = ""
    """Follows each number in a label, such as `ms`."""
    description: str = ""
    """The unit or time zone, such as `milliseconds`. Empty for plain numbers."""

    @classmethod
    def from_values(cls, values: FloatArray, *, is_time: bool = False) -> Self:
        """Build an axis that spans the finite `values`, with a log scale if they are skewed.

        Args:
            values: The values to bin. May be empty.
            is_time: Whether `values` are seconds since the Unix epoch.
        """
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        max_magnitude = max(-low, high)
        if is_time:
            margin = _SECONDS_PER_DAY if low == high else 0.0
            return cls("time", low - margin, high + margin)
        if high - low < BIN_COUNT and max_magnitude < 1e15 and (values == np.rint(values)).all():
            margin = max(0, (6 - int(high - low)) // 2) + 0.5
            bin_count = int(high - low + 2 * margin)
            return cls("linear", low - margin, high + margin, bin_count, is_discrete=True)
        if high - low <= max_magnitude * 1e-12 + 1e-300:
            margin = max_magnitude / 100 + 1e-300
            max_float = float(np.finfo(np.float64).max)
            return cls("linear", max(low - margin, -max_float), min(high + margin, max_float))
        magnitudes = np.sort(np.abs(values[values != 0]))
        if max_magnitude / _LOG_SCALE_MIN_SKEW <= magnitudes[(len(magnitudes) - 1) // 2]:
            return cls("linear", low, high)
        min_magnitude = max(
            float(magnitudes[len(magnitudes) // 50]), max_magnitude / 10**_MAX_DECADES, 1e-300
        )
        return cls("log", low, high, linear_threshold=10.0 ** math.floor(math.log10(min_magnitude)))

    def compute_positions(self, values: FloatArray) -> FloatArray:
        """Return the position of each of `values`, from 0 at `low` to `bin_count` at `high`."""
        low, high = self._apply_scale(np.array([self.low, self.high]))
        return np.asarray((self._apply_scale(values) - low) / (high - low) * self.bin_count)

    def compute_bin_indices(self, values: FloatArray) -> BinIndices:
        """Return the bin index of each of `values`, or -1 if it isn't finite."""
        is_finite = np.isfinite(values)
        positions = self.compute_positions(np.where(is_finite, values, self.low))
        return np.where(is_finite, np.clip(positions, 0, self.bin_count - 1).astype(np.int64), -1)

    def format_bin_ranges(self) -> list[str]:
        """Return a label for each bin, such as `30 to 40`."""
        if self.is_discrete:
            first = round(self.low + 0.5)
            return [self._append_unit(str(first + index)) for index in range(self.bin_count)]
        low, high = self._apply_scale(np.array([self.low, self.high]))
        scaled_edges = np.linspace(low, high, self.bin_count + 1)
        edges = (
            np.sinh(scaled_edges) * self.linear_threshold
            if self.scale == "log"
            else scaled_edges * 2
        )
        if self.scale == "time":
            unit: Literal["D", "s"] = (
                "D" if self.high - self.low >= self.bin_count * _SECONDS_PER_DAY else "s"
            )
            labels = _format_datetimes(_to_datetimes(edges).astype(f"datetime64[{unit}]"))
        else:
            labels = self._format_ticks(edges.tolist())
        return [self._append_unit(f"{start} to {end}") for start, end in pairwise(labels)]

    def compute_ticks(self) -> dict[float, str]:
        """Return the tick labels, keyed by position."""
        if self.scale == "time":
            values, labels = self._compute_time_ticks()
        else:
            values = self._compute_log_ticks() if self.scale == "log" else []
            values = values if len(values) > 1 else self._compute_linear_ticks()
            labels = self._format_ticks(values)
        positions = self.compute_positions(np.array(values, dtype=np.float64)).round(3).tolist()
        return dict(zip(positions, map(self._append_unit, labels), strict=True))

    def _append_unit(self, label: str) -> str:
        return f"{label} {self.unit_symbol}".rstrip()

    def _apply_scale(self, values: FloatArray) -> FloatArray:
        # Halved, so that the range between the largest floats doesn't overflow.
        return np.arcsinh(values / self.linear_threshold) if self.scale == "log" else values / 2

    def _compute_linear_ticks(self) -> list[float]:
        min_step = max(self.high / _MAX_TICKS - self.low / _MAX_TICKS, float(self.is_discrete))
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(power * m for m in (1, 2, 5, 10) if power * m >= min_step)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [index * step for index in range(first, last + 1)]

    def _compute_log_ticks(self) -> list[float]:
        last = math.floor(math.log10(max(-self.low, self.high)))
        exponents = range(round(math.log10(self.linear_threshold)), last + 1)
        if self.low <= 0 <= self.high and len(exponents) > 3:  # would overlap the label of 0
            exponents = exponents[1:]
        stride = len(exponents) * (1 + (self.low < 0 < self.high)) // (_MAX_TICKS + 1) + 1
        powers = [10.0**exponent for exponent in exponents[::-stride]]
        candidates = sorted([0.0, *powers, *(-power for power in powers)])
        return [value for value in candidates if self.low <= value <= self.high]

    def _compute_time_ticks(self) -> tuple[list[float], list[str]]:
        bounds = _to_datetimes(np.array([math.ceil(self.low) - 1, self.high]))
        for unit in _CALENDAR_UNITS:
            previous, last = bounds.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
            if last - previous >= 2:
                break
        steps = np.arange(previous + 1, last + 1, (last - previous) // (_MAX_TICKS + 1) + 1)
        times = steps.astype(f"datetime64[{unit}]")
        seconds = times.astype("datetime64[s]").astype(np.float64).tolist()
        return seconds, _format_datetimes(times.astype("datetime64[m]") if unit == "h" else times)

    def _format_ticks(self, values: list[float]) -> list[str]:
        """Format `values` with enough significant digits to distinguish adjacent bins."""
        magnitude_to_range_ratio = max(-self.low, self.high) / 2 / (self.high / 2 - self.low / 2)
        digits = 3 + max(0, round(math.log10(magnitude_to_range_ratio)))
        return [_format_tick(value, digits) for value in values]


def _format_tick(value: float, digits: int) -> str:
    if 1e4 <= abs(value) < 1e7:
        return f"{value:,.{max(digits, 7)}g}" if digits > 4 else f"{value:,.0f}"
    return f"{value:.{max(digits, 4) if 999 < abs(value) < 1e4 else digits}g}"


def _to_datetimes(seconds: FloatArray) -> NDArray[np.datetime64]:
    return np.floor(seconds).astype(np.int64).astype("datetime64[s]")


def _format_datetimes(times: NDArray[np.datetime64]) -> list[str]:
    return [text.replace("T", " ") for text in np.datetime_as_string(times).tolist()]
