"""Detectors of wrong numbers in a new period. Each is a pure function of a measure's statistics.

A statistic is anomalous only if it is both outside its range in the reference periods, which have
the table's own seasons and noise, and large in itself.
"""

import numpy as np

from pudl_diff.analysis.anomalies.evidence import (
    create_evidence,
    describe_fraction,
    describe_reference,
    format_magnitude,
    format_ratio,
    get_reference_maximum,
    is_fraction_raised,
)
from pudl_diff.analysis.anomalies.statistics import MeasureStatistics, compute_medians
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.formatting import format_percentage
from pudl_diff.utilities.labels import format_label

_PERIODS_PER_CYCLE = {"year": 1, "quarter": 4, "month": 12, "week": 52, "day": 7}
_MIN_LEVEL_FACTOR = 1.5
_MIN_UNSEASONED_LEVEL_FACTOR = 1.75
_MIN_GROUP_FRACTION = 0.05
_MIN_GROUP_FACTOR = 2.5
_MIN_UNSEASONED_GROUP_FACTOR = 8
_MIN_OUTLIER_FACTOR = 20
_MIN_SINGLE_OUTLIER_FACTOR = 50
_MIN_SERIES_COUNT = 5


def detect_sentinel(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find one repeated value, such as -9999, that is far from every earlier value."""
    window, values = measure.window, measure.values
    reference = values[: window.get_slice(window.reference_count).start]
    lowest, highest = (
        np.fmin.reduce(reference, initial=np.nan),
        np.fmax.reduce(reference, initial=np.nan),
    )
    distinct, counts = np.unique(
        values[window.get_slice(index)], return_counts=True, equal_nan=False
    )
    magnitudes = np.abs(distinct)
    is_nines = np.isin(magnitudes, 10.0 ** np.arange(2, 16) - 1) | (distinct == -1)
    is_outside = (distinct < lowest) | (distinct > highest)
    is_far = (magnitudes > 10 * max(-lowest, highest)) | ((distinct < 0) & (lowest >= 0))
    # A wrong sign or unit also moves values out of the range, but not to one value.
    is_dominant = 2 * counts > counts[is_far].sum()
    is_candidate = is_dominant & (is_nines & (is_outside | (counts > 2)) | is_far & (counts > 2))
    if not is_candidate.any():
        return None
    value = distinct[np.argmax(counts * is_candidate)]
    fractions = window.compute_fractions(values == value)
    is_conclusive = (is_nines & is_outside & ((distinct < -1) | is_far))[distinct == value].any()
    if not (is_conclusive or is_fraction_raised(window, fractions, index, 0.02)):
        return None
    share = describe_fraction(window, fractions, index)
    text = f"{measure.name} is {value:.15g}, like a missing-value code, in {share}"
    statistic = f"fraction of rows with {value:.15g}", fractions
    return create_evidence(
        "sentinel", [measure.name], text, window, index, statistic, fractions[index]
    )


def detect_new_zeros(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find zeros that replace values, or that replace the usual nulls."""
    window = measure.window
    zeros, nulls = measure.sign_fractions[0], measure.null_fractions
    lost_nulls = -get_reference_maximum(window, -nulls) - nulls[index]
    is_fill = (
        nulls[index] == 0
        and lost_nulls >= 0.05
        and zeros[index] - zeros[index - 1] >= 0.7 * nulls[index - 1]
    )
    maximum = get_reference_maximum(window, zeros)
    spread = maximum + get_reference_maximum(window, -zeros)
    min_increase = 0.02 if is_fill else min(max(0.25, spread), 0.99 * (1 - maximum))
    if maximum > 0.9 or not is_fraction_raised(window, zeros, index, min_increase):
        return None
    text = f"{measure.name} is 0 in {describe_fraction(window, zeros, index)}"
    text += ", and is no longer null in any" * bool(is_fill)
    return create_evidence(
        "new_zeros", [measure.name], text, window, index, ("fraction of zeros", zeros), zeros[index]
    )


def detect_sign_change(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find values of the less usual sign: in many series, or in a column that never had any."""
    window = measure.window
    for word, sign in (("negative", -1), ("positive", 1)):
        fractions = measure.sign_fractions[sign]
        maximum = get_reference_maximum(window, fractions)
        # The series that had the other sign in every reference period.
        history = sign * measure.means[:, : window.reference_count]
        is_stable = ((history < 0).sum(axis=1) >= min(window.reference_count, 6)) & ~(
            history > 0
        ).any(axis=1)
        is_flipped = is_stable & (sign * measure.means[:, index] > 0)
        flipped_count, stable_count = is_flipped.sum(), is_stable.sum()
        is_same_size = np.abs(measure.outliers.distances[is_flipped, index]) < np.log(2)
        is_first = maximum == 0 and is_same_size.any() and window.sampled_counts.sum() >= 100
        is_widespread = is_same_size.sum() >= max(3, 0.25 * stable_count) or (
            flipped_count >= max(0.6 * stable_count, 1) and (stable_count > 2 or maximum == 0)
        )
        is_unmatched = stable_count == 0 and is_fraction_raised(window, fractions, index, 0.4)
        if is_first or is_widespread or is_unmatched:
            text = f"{measure.name} is {word} in {describe_fraction(window, fractions, index)}"
            if flipped_count and window.series_columns:
                text += (
                    f"; {flipped_count:,} of the {stable_count:,} series that never were {word} "
                    f"now are, such as {_describe_series(measure, int(np.argmax(is_flipped)))}"
                )
            statistic = f"fraction of {word} values", fractions
            return create_evidence(
                "sign_change", [measure.name], text, window, index, statistic, fractions[index]
            )
    return None


def detect_level_shift(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find a factor in most rows, from the typical ratio of a series to its previous value."""
    window, changes = measure.window, measure.level_changes
    change, earlier = changes[index], changes[: window.reference_count]
    cycle_length = _PERIODS_PER_CYCLE[window.frequency]
    is_same_season = (window.periods[index] - window.periods[: len(earlier)]) % cycle_length == 0
    seasonal = earlier[is_same_season & ~np.isnan(earlier)]
    if len(seasonal) and cycle_length > 1:
        residuals = earlier[cycle_length:] - earlier[:-cycle_length]
        expected = float(seasonal[-1])
    else:
        residuals, expected = earlier[:0], 0.0
    if (~np.isnan(earlier)).sum() < 2 or np.isnan(change):
        return None
    trend = float(np.nanmedian(earlier))
    deviations = np.sort(np.abs(earlier[~np.isnan(earlier)] - trend))
    noise = deviations[-1 - len(deviations) // 12]
    is_outside = (
        abs(change - trend) > 1.5 * noise * (1 + 2 / len(deviations))
        and abs(change - expected) > noise / 2
    )
    if len(residuals := np.abs(residuals[~np.isnan(residuals)])) >= 3:
        is_outside |= abs(change - expected) > 2.5 * residuals.max() and abs(
            change - expected
        ) > np.log(_MIN_LEVEL_FACTOR)
    min_factor = _MIN_LEVEL_FACTOR if len(seasonal) else _MIN_UNSEASONED_LEVEL_FACTOR
    size = max(abs(change), abs(change - expected)) if len(residuals) >= 3 else abs(change)
    if not is_outside or size < np.log(min_factor) or abs(change - trend) < np.log(1.3):
        return None
    magnitudes = measure.magnitudes
    text = (
        f"{measure.name} in {window.labels[index]} is typically {format_ratio(change)} its level "
        f"in {window.labels[index - 1]} (overall median {format_magnitude(magnitudes[index])} "
        f"against {format_magnitude(magnitudes[index - 1])})"
    )
    if np.fmax.reduce(earlier * np.sign(change)) < abs(change):
        step = "rise" if change > 0 else "fall"
        text += f", a larger {step} than any in {describe_reference(window)}"
    return create_evidence(
        "level_shift", [measure.name], text, window, index, ("median magnitude", magnitudes)
    )


def detect_rescaled_group(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find a common factor in the series of one category, beyond that category's own changes."""
    window, logs = measure.window, measure.logs
    has_full_cycle = window.reference_count > _PERIODS_PER_CYCLE[window.frequency]
    min_change = np.log(_MIN_GROUP_FACTOR if has_full_cycle else _MIN_UNSEASONED_GROUP_FACTOR)
    all_changes = logs[:, index] - logs[:, index - 1]
    # A small group may be one entity, such as a plant's name, whose series shut down together.
    min_count = max(_MIN_SERIES_COUNT, _MIN_GROUP_FRACTION * measure.matched_counts[index])
    for group in window.groups:
        changes = all_changes[group.series_indices]
        changes = changes[np.isfinite(changes)]
        if not min_count <= len(changes) < measure.matched_counts[index]:
            continue
        lower, change, upper = np.quantile(changes, [0.25, 0.5, 0.75])
        if abs(change) < max(min_change, 2 * (upper - lower)):
            continue
        ratios = compute_medians(np.diff(logs[group.series_indices], prepend=np.nan))
        if not abs(change) > 2 * get_reference_maximum(window, np.abs(ratios)):
            continue
        subject = f"{measure.name} of {group.column} {format_label(group.label)}"
        text = (
            f"{subject} in {window.labels[index]} is typically {format_ratio(change)} its level "
            f"in {window.labels[index - 1]}, over {len(changes):,} series, a larger change than "
            f"any in {describe_reference(window)}"
        )
        statistic = f"median ratio of {subject} to the period before", np.exp(ratios)
        fraction = len(changes) / (~np.isnan(measure.means[:, index])).sum()
        return create_evidence(
            "rescaled_entities", [measure.name], text, window, index, statistic, fraction
        )
    return None


def detect_rescaled_entities(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find series that are orders of magnitude outside their own range."""
    window, (distances, spreads) = measure.window, measure.outliers
    # An idle entity that starts up grows by any factor, but only to the size of the others.
    signs = np.sign(measure.means)
    was_idle = np.abs(np.nansum(signs[:, : window.reference_count], axis=1, keepdims=True)) < (
        ~np.isnan(signs[:, : window.reference_count])
    ).sum(axis=1, keepdims=True)
    was_idle = was_idle | (signs != np.sign(np.nansum(signs, axis=1, keepdims=True)))
    is_ordinary = measure.logs <= get_reference_maximum(window, np.fmax.reduce(measure.logs))
    for sign in (1, -1):
        outside = np.where(was_idle & is_ordinary, 0, sign * distances)
        counts = (outside > np.log(_MIN_OUTLIER_FACTOR)).sum(axis=0).astype(np.float64)
        if not counts[index]:
            continue
        is_group = counts[index] >= 3 * get_reference_maximum(window, counts) + (
            2 if sign > 0 else 5
        )
        # A steady series is stronger evidence than an erratic one.
        scores = np.where(outside > np.log(_MIN_OUTLIER_FACTOR), outside - spreads / 2, 0)
        series = int(
            np.argmax(scores[:, index] if scores[:, index].max() > 0 else outside[:, index])
        )
        min_score = get_reference_maximum(window, scores.max(axis=0)) + np.log(2)
        is_single = outside[series, index] > np.log(_MIN_SINGLE_OUTLIER_FACTOR) and scores[
            series, index
        ] > max(min_score, np.log(20))
        if sign < 0:  # a plant that shuts down also falls far below its range, by any factor
            ratio = np.log10(
                np.nanmedian(np.abs(measure.means[series, : window.reference_count]))
                / abs(measure.means[series, index])
            )
            is_single &= (
                spreads[series, index] < np.log(3) and abs(ratio - 3 * np.round(ratio / 3)) < 0.15
            )
        if not (is_group or is_single):
            continue
        means = measure.means[series]
        history = means[: window.reference_count]
        others = (
            f", and so are {counts[index] - 1:,.0f} other series"
            if counts[index] > 2
            else ", and so is 1 other series" * int(counts[index] - 1)
        )
        subject = f" of {_describe_series(measure, series)}" if window.series_columns else ""
        lowest, highest = (format_magnitude(f(history)) for f in (np.nanmin, np.nanmax))
        text = (
            f"{measure.name}{subject} in {window.labels[index]} is far "
            f"{'larger' if sign > 0 else 'smaller'} than in {describe_reference(window)} "
            f"(mean {format_magnitude(means[index])} against {lowest} to {highest}){others}"
        )
        fraction = counts[index] / (~np.isnan(measure.means[:, index])).sum()
        return create_evidence(
            "rescaled_entities",
            [measure.name],
            text,
            window,
            index,
            (f"mean{subject}", means),
            fraction,
        )
    return None


def detect_misaligned_values(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find values that no longer follow their series, as after a wrong join."""
    window = measure.window
    maxima = np.fmax.reduce(measure.logs)
    is_rescaled = maxima[index] > get_reference_maximum(window, maxima) + np.log(10)
    if is_rescaled or not (
        window.is_subdivided or measure.matched_counts[index] >= _MIN_SERIES_COUNT
    ):
        return None
    correlations = measure.rank_correlations
    earlier = np.sort(correlations[: window.reference_count])
    earlier = earlier[~np.isnan(earlier)]
    if len(earlier) < 2:
        return None
    lowest = earlier[len(earlier) // 12]
    if not (lowest > 0.5 and correlations[index] < min(lowest - 0.25, 1 - 2 * (1 - lowest))):
        return None
    values = measure.values[window.get_slice(index)]
    if np.sum(values == np.nanmedian(values)) > 0.9 * np.isfinite(values).sum():  # ranks are tied
        return None
    text = (
        f"{measure.name} in {window.labels[index]} may be on the wrong rows: the rank correlation "
        f"of each value with the previous one of its series is {correlations[index]:.2f}, against "
        f"typically {np.median(earlier):.2f} in {describe_reference(window)}"
    )
    statistic = "rank correlation with the previous value", correlations
    return create_evidence("misaligned_values", [measure.name], text, window, index, statistic)


def detect_copied_values(measure: MeasureStatistics, index: int) -> AnomalyEvidence | None:
    """Find values that repeat those of the period before, in a measure that always varied."""
    window, fractions = measure.window, measure.repeated_fractions
    maximum, series_count = get_reference_maximum(window, fractions), measure.matched_counts[index]
    chance = max(maximum, 0.001 if window.is_subdivided else 0.1) ** (
        series_count * fractions[index]
    )
    if not (fractions[index] >= 0.75 + maximum / 4 and maximum < 0.8 and chance <= 0.001):
        return None
    text = (
        f"{measure.name} in {window.labels[index]} repeats {window.labels[index - 1]} in "
        f"{format_percentage(min(fractions[index], 1), 1)} of the series, against at most "
        f"{format_percentage(maximum, 1)} in {describe_reference(window)}"
    )
    statistic = "fraction of series equal to the period before", fractions
    return create_evidence("copied_period", [measure.name], text, window, index, statistic)


def detect_swap(
    first: MeasureStatistics, second: MeasureStatistics, index: int
) -> AnomalyEvidence | None:
    """Return whether each of two anomalous measures continues the other one's series."""
    window = first.window

    def compute_distance(new: MeasureStatistics, old: MeasureStatistics) -> float:
        changes = np.abs(new.logs[:, index : index + 1] - old.logs[:, index - 1 : index])
        return float(compute_medians(changes)[0])

    pairs = (first, second), (second, first)
    if not all(3 * compute_distance(a, b) < compute_distance(a, a) for a, b in pairs):
        return None
    medians = [
        format_magnitude(m.magnitudes[i]) for i in (index - 1, index) for m in (first, second)
    ]
    text = (
        f"{first.name} and {second.name} look swapped in {window.labels[index]}: each continues "
        f"the other's values (medians {medians[2]} and {medians[3]}, after {medians[0]} and "
        f"{medians[1]})"
    )
    statistic = f"median magnitude of {first.name}", first.magnitudes
    return create_evidence(
        "swapped_columns", [first.name, second.name], text, window, index, statistic
    )


def _describe_series(measure: MeasureStatistics, series: int) -> str:
    window = measure.window
    row = int(np.argmax(window.series_indices == series))
    return ", ".join(
        f"{name} {format_label(cast_to_text(window.rows.get_column(name).slice(row, 1))[0])}"
        for name in window.series_columns[:3]
    )


MEASURE_DETECTORS = (
    detect_sentinel,
    detect_new_zeros,
    detect_level_shift,
    detect_copied_values,
    detect_sign_change,
    detect_rescaled_group,
    detect_misaligned_values,
    detect_rescaled_entities,
)
"""In order of precedence: a column gets only its first anomaly."""
