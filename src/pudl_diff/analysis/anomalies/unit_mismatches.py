"""Detecting values that do not follow a change of their declared unit."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.units import UnitChange, format_factor, iter_unit_changes
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.constants import to_floats
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.dataset_report.profile import CHANGE_COLUMN, LEFT_PREFIX, RIGHT_PREFIX, RowChange
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import FloatArray, Mask

_MIN_UNCHANGED_FRACTION = 0.1
_RELATIVE_TOLERANCE = 0.02
_MAX_ROUNDED_DECIMALS = 6
# Rows that are not paired differ for other reasons too, so they show only a large error.
_MIN_UNPAIRED_ERROR = 5
_MIN_UNPAIRED_COUNT = 20


def detect_unit_mismatches(update: TableUpdate) -> Iterator[AnomalyEvidence]:
    """Yield an anomaly for each column whose values were not converted to its new unit."""
    comparison = update.comparison
    for change in iter_unit_changes(
        update.declared,
        update.schema_diff.renamed_columns,
        comparison.tables["right"],
        comparison.spec.columns,
    ):
        if evidence := _check_unchanged_values(update, change) or _check_ratios(update, change):
            yield evidence


def _check_unchanged_values(update: TableUpdate, change: UnitChange) -> AnomalyEvidence | None:
    def count_convertible(rows: RowBatch) -> int:
        return int(_is_convertible(to_floats(rows.get_column(change.column)), change).sum())

    value_count = sum(update.comparison.iter_rows("left", [change.column], count_convertible))
    changed_count = update.counts.changed_by_column[change.column]
    unchanged_count = value_count - changed_count - update.counts.removed
    if unchanged_count <= _MIN_UNCHANGED_FRACTION * value_count:
        return None
    finding = "its values did not change"
    if unchanged_count < value_count:
        finding = f"at least {unchanged_count:,} of its values did not change"
    return _build_evidence(change, finding, unchanged_count, is_estimate=False)


def _check_ratios(update: TableUpdate, change: UnitChange) -> AnomalyEvidence | None:
    """Compare the changed rows, or else the inferred pairs, or else the removed and added rows."""
    if change.factor is None:
        return None
    left_name, right_name = LEFT_PREFIX + change.column, RIGHT_PREFIX + change.column
    counts = update.counts
    pairs = _get_sample(update, "changed") if counts.changed else update.pairs
    if pairs is None or left_name not in pairs.columns:
        return _check_medians(update, change, change.factor)
    old, new = to_floats(pairs[left_name]), to_floats(pairs[right_name])
    is_usable = _is_convertible(old, change) & (old != 0) & np.isfinite(new)
    old, new = old[is_usable], new[is_usable]
    is_converted = _is_close(new, old * change.factor + change.offset) & (new != old)
    if 2 * is_converted.sum() >= len(old):
        return None
    ratio = float(np.median(new / old))
    if (has_ratio := _is_close(new, old * ratio)).mean() <= 0.5:
        finding = f"{(~is_converted).sum():,} of {len(old):,} examined values do not follow it"
    else:
        outcome = "did not change"
        if (is_equal := new == old).mean() > 0.5:
            has_ratio = is_equal
        else:
            outcome = f"changed by a factor of about {format_factor(ratio)}"
        finding = f"{has_ratio.sum():,} of {len(old):,} examined values {outcome}"
    row_count = counts.changed or counts.removed
    return _build_evidence(change, finding, row_count, is_estimate=pairs.height < row_count)


def _check_medians(
    update: TableUpdate, change: UnitChange, factor: float
) -> AnomalyEvidence | None:
    medians = []
    sources: dict[RowChange, str] = {"removed": LEFT_PREFIX, "added": RIGHT_PREFIX}
    for row_change, prefix in sources.items():
        if (rows := _get_sample(update, row_change)) is None or change.offset:
            return None
        values = to_floats(rows[prefix + change.column])
        if len(values := values[_is_convertible(values, change)]) < _MIN_UNPAIRED_COUNT:
            return None
        medians.append(float(np.median(np.abs(values))))
    ratio = medians[1] / medians[0]
    if 1 / _MIN_UNPAIRED_ERROR < ratio / abs(factor) < _MIN_UNPAIRED_ERROR:
        return None
    finding = (
        f"its median magnitude in the added rows is about {format_factor(ratio)} times "
        "that in the removed rows"
    )
    return _build_evidence(change, finding, update.counts.added, is_estimate=True)


def _get_sample(update: TableUpdate, row_change: RowChange) -> pl.DataFrame | None:
    """Return a uniform sample of one kind of differing rows."""
    if update.sample is None:
        return None
    rows = update.sample.filter(update.sample[CHANGE_COLUMN] == row_change)
    return rows.head(update.profile.sampled.get(row_change, 0))


def _is_convertible(values: FloatArray, change: UnitChange) -> Mask:
    """Return a mask of the `values` that the conversion would change."""
    is_convertible: Mask = np.isfinite(values) & ((values != 0) | bool(change.offset))
    return is_convertible


def _is_close(actual: FloatArray, expected: FloatArray) -> Mask:
    """Return where `actual` is near `expected`, or is `expected` after rounding."""
    is_close = np.isclose(actual, expected, rtol=_RELATIVE_TOLERANCE, atol=0)
    for decimals in range(_MAX_ROUNDED_DECIMALS + 1):
        is_close |= np.isclose(actual, expected.round(decimals), rtol=1e-6, atol=0)
    return is_close


def _build_evidence(
    change: UnitChange, finding: str, row_count: int, *, is_estimate: bool
) -> AnomalyEvidence:
    return AnomalyEvidence(
        kind="unit_mismatch",
        columns=[change.column],
        row_count=row_count,
        text=change.describe(finding),
        is_estimate=is_estimate,
    )
