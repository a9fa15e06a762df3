"""Judging the values that an update changes in, or adds to, the baseline's periods."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.evidence import format_magnitude, format_ratio
from pudl_diff.analysis.anomalies.existing_data import ExistingData, SampledRows, sum_by_group
from pudl_diff.analysis.anomalies.periods import NO_TIME
from pudl_diff.analysis.anomalies.units import find_changed_units
from pudl_diff.analysis.columns import format_values
from pudl_diff.analysis.constants import to_floats
from pudl_diff.config.rules import AnomalyKind
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.engine import SIDES
from pudl_diff.utilities.arrays import FloatArray, Indices, Mask
from pudl_diff.utilities.formatting import format_count, format_percentage
from pudl_diff.utilities.labels import format_label

_MIN_ROW_COUNT = 5
_MIN_RANGE_VALUES = 10
_MIN_ERASED_TABLE_FRACTION = 0.05
_MIN_ERASED_PERIOD_FRACTION = 0.25
_MIN_ERASED_ENTITY_FRACTION = 0.9
_MIN_ERASED_ENTITY_ROWS = 10
_MIN_FACTOR = 1.75
_MIN_UNEVEN_FACTOR = 50
_FACTOR_TOLERANCE = 0.01
_MIN_RANGE_DISTANCE = 10
_MIN_TABLE_SHIFT = 0.1
_MIN_PERIOD_SHIFT = 0.25
_SENTINEL_PATTERN = re.compile(r"-9{3,}|9{4,}|-32768|-?2147483647|-2147483648")


def detect_revised_values(data: ExistingData) -> Iterator[AnomalyEvidence]:
    """Yield the most specific anomaly of each column."""
    changed_units = find_changed_units(
        data.update.declared, data.update.schema_diff.renamed_columns
    )
    for name in data.update.roles.by_column:
        edits, is_measure = data.get_edits(name), name in data.update.roles.measures
        if edits is None and not (is_measure and len(data.added.times)):
            continue
        if edits is None:
            edits = data.changed.filter(np.zeros(len(data.changed.times), np.bool_))
        revision = _ColumnRevision(data, name, edits)
        detectors = [revision.detect_nulls]
        if is_measure:
            detectors += [revision.detect_zeros, revision.detect_sentinel]
        if is_measure and name not in changed_units:
            detectors += [
                revision.detect_rescaling,
                revision.detect_outliers,
                revision.detect_shift,
            ]
        with np.errstate(all="ignore"):
            anomaly = next(filter(None, (detect() for detect in detectors)), None)
        if anomaly:
            yield anomaly


def _is_missing(values: pl.Series) -> Mask:
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_null().to_numpy()


class _ColumnRevision:
    """The sampled `edits` of one column. The baseline is read only once they give a candidate."""

    def __init__(self, data: ExistingData, name: str, edits: SampledRows) -> None:
        self._data, self._name, self._edits = data, name, edits
        self._entities = [n for n in data.update.roles.list_columns("entity") if n != name][:1]

    @cached_property
    def _old(self) -> FloatArray:
        return to_floats(self._edits.get_column("left", self._name))

    @cached_property
    def _new(self) -> FloatArray:
        return to_floats(self._edits.get_column("right", self._name))

    @cached_property
    def _baseline(self) -> SampledRows:
        return self._data.read_baseline([self._name])

    @cached_property
    def _starts(self) -> Indices:
        return self._data.truncate_times(self._edits.times)

    def detect_nulls(self) -> AnomalyEvidence | None:
        old, new = (self._edits.get_column(side, self._name) for side in SIDES)
        return self._detect_erasure("became_null", _is_missing(new) & ~_is_missing(old))

    def detect_zeros(self) -> AnomalyEvidence | None:
        return self._detect_erasure("became_zero", (self._new == 0) & (self._old != 0))

    def _detect_erasure(self, kind: AnomalyKind, mask: Mask) -> AnomalyEvidence | None:
        """Test whether the edits in `mask` are a large part of a period, the table or an entity."""
        if mask.sum() < min(_MIN_ROW_COUNT, max(self._data.left_row_count, 2)):
            return None
        rows = self._edits.filter(mask)
        word = "zero" if kind == "became_zero" else "null"
        if word == "null" and rows.get_column("right", self._name).null_count() < mask.sum():
            word = "null or NaN"
        for baseline, count, min_fraction, scope in self._iter_scopes(rows):
            values = baseline.get_column("left", self._name)
            is_eligible = to_floats(values) != 0 if word == "zero" else ~_is_missing(values)
            total = baseline.estimate_count(is_eligible)
            if total and count >= min_fraction * total:
                text = (
                    f"{self._name} became {word} in {self._describe_rows(rows)}, "
                    f"including {format_percentage(min(count, total), total)} of the rows{scope} "
                    f"that had {'another' if word == 'zero' else 'a'} value"
                )
                return self._create_evidence(
                    kind, text, rows, f"rows that became {word}", is_sampled=baseline.weight > 1
                )
        return None

    def _iter_scopes(self, rows: SampledRows) -> Iterator[tuple[SampledRows, int, float, str]]:
        """Yield a scope's baseline rows, its count of `rows`, its threshold and its name."""
        data, starts = self._data, self._data.truncate_times(rows.times)
        distinct, counts = np.unique(starts, return_counts=True)
        spans = [distinct, distinct[[counts.argmax()]]] if len(distinct) > 1 else [distinct]
        for span in spans:
            mask = np.isin(starts, span)
            if span[0] != NO_TIME and self._is_substantial(rows.filter(mask), span):
                baseline, scope = data.read_periods([self._name], span), data.describe_periods(span)
                yield baseline, rows.estimate_count(mask), _MIN_ERASED_PERIOD_FRACTION, scope
        if len(starts) >= min(
            2 * _MIN_ROW_COUNT, data.left_row_count / 2
        ) and rows.estimate_count() > data.get_negligible_count(None):
            yield self._baseline, rows.estimate_count(), _MIN_ERASED_TABLE_FRACTION, " of the table"
        for name in self._entities:
            hashes = data.hash_rows(rows, "left", [name])
            entities, counts = np.unique(hashes, return_counts=True)
            if counts.max() >= _MIN_ERASED_ENTITY_ROWS:
                entity = entities[counts.argmax()]
                value = rows.get_column("left", name).filter(hashes == entity).head(1)
                row_groups = data.select_row_groups_by_value("left", name, value)
                baseline = data.read_baseline([self._name, name], row_groups)
                yield (
                    baseline.filter(data.hash_rows(baseline, "left", [name]) == entity),
                    rows.estimate_count(hashes == entity),
                    _MIN_ERASED_ENTITY_FRACTION,
                    f" of {name} {format_label(format_values(value)[0])}",
                )

    def _is_substantial(self, rows: SampledRows, starts: Indices | None) -> bool:
        """Return whether `rows` justify a read of the span of `starts`, or else of the table."""
        if len(rows.times) < _MIN_ROW_COUNT:
            return False
        return rows.estimate_count() > self._data.get_negligible_count(starts)

    def detect_rescaling(self) -> AnomalyEvidence | None:
        ratios = self._new / self._old
        logs = np.log(np.abs(ratios))
        is_large = np.isfinite(logs) & ((np.abs(logs) >= np.log(_MIN_FACTOR)) | (ratios < 0))
        if not is_large.any():
            return None
        ordered = np.sort(ratios[is_large])
        ends = np.searchsorted(ordered, ordered + _FACTOR_TOLERANCE * np.abs(ordered), "right")
        first = int(np.argmax(ends - np.arange(len(ordered))))
        factor = ordered[(first + ends[first] - 1) // 2]
        mask = np.abs(ratios / factor - 1) <= _FACTOR_TOLERANCE
        # Chance explains a ratio that few distinct values share, or that is one of many ratios.
        is_shared = len(np.unique(self._old[mask])) >= _MIN_ROW_COUNT
        exponent = np.log10(abs(factor))
        is_metric = abs(exponent) > 1.5 and abs(exponent - round(exponent)) < 1e-6
        is_metric &= mask.sum() > 1 or abs(exponent) > 2.5
        if not ((is_shared or is_metric) and mask.sum() >= is_large.sum() / 4):
            # Rounding, or a simultaneous revision, spreads the ratios around their factor.
            factor = ordered[len(ordered) // 2]
            mask = np.abs(np.log(ratios / factor)) <= np.log(_MIN_FACTOR)
            is_extreme = abs(np.log(abs(factor))) >= np.log(_MIN_UNEVEN_FACTOR)
            if not is_extreme or mask.sum() < max(_MIN_ROW_COUNT, is_large.sum() / 2):
                return None
        if factor > 1 and self._is_period_completed(mask):
            return None
        rows = self._edits.filter(mask)
        ratio = format_ratio(np.log(factor)) if factor > 0 else f"about {factor:,.3g} times"
        old, new = (format_magnitude(values[mask][0]) for values in (self._old, self._new))
        text = (
            f"{self._name} became {ratio} its earlier value in {self._describe_rows(rows)}, "
            f"such as {old} to {new}"
        )
        return self._create_evidence("rescaled_values", text, rows, "rescaled rows")

    def _is_period_completed(self, mask: Mask) -> bool:
        """Return whether the edits in `mask` raise the last period's total to about the usual."""
        data = self._data
        last = data.truncate_times(np.array([data.last_time]))
        is_additive = data.update.roles.by_column[self._name] == "measure"
        if last[0] == NO_TIME or not is_additive or (self._starts[mask] != last).any():
            return False
        left_total = self._sum_magnitudes(last)
        growth = self._edits.weight * (np.abs(self._new[mask]) - np.abs(self._old[mask])).sum()
        previous_total = self._sum_magnitudes(data.truncate_times(last - 1))
        if not previous_total:
            return bool(growth <= 12 * left_total)
        return bool(
            left_total < 0.8 * previous_total and left_total + growth <= 1.5 * previous_total
        )

    def _sum_magnitudes(self, starts: Indices | None) -> float:
        """Return the baseline's sum of absolute values in the span of `starts`, or in all rows."""
        rows = self._baseline if starts is None else self._data.read_periods([self._name], starts)
        values = to_floats(rows.get_column("left", self._name))
        return float(rows.weight * np.abs(values[np.isfinite(values)]).sum())

    def detect_sentinel(self) -> AnomalyEvidence | None:
        return self._detect_out_of_range(is_sentinel_only=True)

    def detect_outliers(self) -> AnomalyEvidence | None:
        return self._detect_out_of_range(is_sentinel_only=False)

    @cached_property
    def _range(self) -> tuple[float, float, bool]:
        """The baseline's minimum and maximum, or NaN, and whether they are from a sample."""
        if (values := self._data.get_extremes("left", self._name)) is not None:
            return values.min(), values.max(), False
        values = to_floats(self._baseline.get_column("left", self._name))
        values = np.concatenate([values, self._old])
        if not len(values := values[np.isfinite(values)]):
            return np.nan, np.nan, False
        return values.min(), values.max(), self._baseline.weight > 1

    def _detect_out_of_range(self, *, is_sentinel_only: bool) -> AnomalyEvidence | None:
        if self._data.left_row_count < _MIN_RANGE_VALUES:
            return None
        find_values = _find_sentinels if is_sentinel_only else _find_outliers
        known = self._old[np.isfinite(self._old)]
        for rows in (self._edits, self._data.added):
            values = to_floats(rows.get_column("right", self._name))
            if not len(values) or (
                len(known) and not find_values(values, known.min(), known.max()).any()
            ):
                continue
            low, high, is_sampled = self._range
            if not (mask := find_values(values, low, high)).any():
                continue
            rows, extreme = rows.filter(mask), values[mask][np.abs(values[mask]).argmax()]
            description = (
                f"resembles a missing-value code, such as {extreme:.0f},"
                if is_sentinel_only
                else f"is far out of range, reaching {format_magnitude(extreme)},"
            )
            text = (
                f"{self._name} {description} in {self._describe_rows(rows)}; the baseline's "
                f"values are from {format_magnitude(low)} to {format_magnitude(high)}"
            )
            return self._create_evidence(
                "out_of_range", text, rows, "rows out of range", is_sampled=is_sampled
            )
        return None

    def detect_shift(self) -> AnomalyEvidence | None:
        differences = self._new - self._old
        is_revised = np.isfinite(differences)
        is_large = is_revised & (np.abs(differences) >= _MIN_TABLE_SHIFT * np.abs(self._old))
        is_additive = self._data.update.roles.by_column[self._name] == "measure"
        if not is_additive or is_large.sum() < _MIN_ROW_COUNT:
            return None
        shifts = sum_by_group(self._starts[is_revised], differences[is_revised])
        last = max(shifts)
        if shifts[last] > 0 and self._is_period_completed(is_revised & (self._starts == last)):
            is_revised &= self._starts != last
            del shifts[last]
        starts = sorted(shifts.keys() - {NO_TIME}, key=lambda start: -abs(shifts[start]))
        spans: list[Indices | None] = [np.array(starts[:1])] if starts else [None]
        for span in [np.array(starts), *spans, None] if len(starts) > 1 else spans:
            mask = is_revised if span is None else is_revised & np.isin(self._starts, span)
            min_shift = _MIN_TABLE_SHIFT if span is None else _MIN_PERIOD_SHIFT
            shift, edited_total = differences[mask].sum(), np.abs(self._old[mask]).sum()
            rows = self._edits.filter(mask)
            if abs(shift) < min_shift * edited_total or not self._is_substantial(rows, span):
                continue
            shift, total = shift * self._edits.weight, self._sum_magnitudes(span)
            if total and abs(shift) >= min_shift * total:
                text = (
                    f"Revisions of {self._name} in {self._describe_rows(rows)} "
                    f"{'raise' if shift > 0 else 'lower'} its total by "
                    f"{format_magnitude(abs(shift))}; the baseline's absolute values "
                    f"{'' if span is None else 'there '}sum to {format_magnitude(total)}"
                )
                return self._create_evidence(
                    "total_shift", text, rows, "revised rows", is_sampled=self._data.is_large
                )
        return None

    def _describe_rows(self, rows: SampledRows) -> str:
        """Return a phrase such as `12 rows of plant_id 3 in 2024`."""
        text = ("about " if rows.weight > 1 else "") + format_count(rows.estimate_count(), "row")
        for name in self._entities:
            if (values := rows.get_column("right", name)).n_unique() == 1:
                text += f" of {name} {format_label(format_values(values.head(1))[0])}"
        return text + self._data.describe_periods(rows.times)

    def _create_evidence(
        self,
        kind: AnomalyKind,
        text: str,
        rows: SampledRows,
        statistic: str,
        *,
        is_sampled: bool = False,
    ) -> AnomalyEvidence:
        """Return an anomaly in `rows`, whose series is their count by period."""
        data, series = self._data, []
        if data.time_columns:
            starts = data.truncate_times(rows.times)
            counts = dict.fromkeys(data.period_starts.tolist(), 0.0)
            counts |= sum_by_group(starts, np.full(len(starts), rows.weight))
            series = data.build_series(counts, np.unique(starts))
        return AnomalyEvidence(
            kind=kind,
            columns=[self._name],
            row_count=rows.estimate_count(),
            text=text,
            is_estimate=rows.weight > 1 or is_sampled,
            statistic=statistic if series else None,
            series=series,
        )


def _find_sentinels(values: FloatArray, low: float, high: float) -> Mask:
    """Return which `values` are missing-value codes well outside the range `low` to `high`."""
    is_outside = (values < min(2 * low, 0)) | (values > max(2 * high, 0))
    candidates = np.unique(values[is_outside & (values == np.round(values))])
    return np.isin(values, [v for v in candidates if _SENTINEL_PATTERN.fullmatch(f"{v:.0f}")])


def _find_outliers(values: FloatArray, low: float, high: float) -> Mask:
    """Return which `values` are far outside the range `low` to `high`, unless that is only zero."""
    margin = _MIN_RANGE_DISTANCE * max(abs(low), abs(high)) or np.inf
    return np.asarray((values < low - margin) | (values > high + margin))
