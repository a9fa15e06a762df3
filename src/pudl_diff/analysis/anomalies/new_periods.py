"""Judging each new period of a table against the periods before it."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.evidence import (
    create_evidence,
    describe_fraction,
    describe_reference,
    get_reference_maximum,
    is_fraction_raised,
)
from pudl_diff.analysis.anomalies.measures import MEASURE_DETECTORS, detect_swap
from pudl_diff.analysis.anomalies.periods import DAY, format_time, get_period_starts
from pudl_diff.analysis.anomalies.statistics import MeasureStatistics
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.anomalies.window import MIN_REFERENCE_COUNT, PeriodWindow, read_window
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.arrays import FloatArray
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage
from pudl_diff.utilities.labels import expose_difference, format_label

_MAX_LABEL_LENGTH = 40
_MAX_SWAP_CANDIDATES = 6
_MISSING_VALUE_LABELS = {"", "na", "nan", "null", "none", "nil", "missing", "999", "9999"}
_MONTHS_PER_YEAR = 12


class _LabelCounts(NamedTuple):
    name: str
    labels: list[str]
    fractions: FloatArray
    """The fraction of each period's rows that have each label, by label and period."""


def detect_in_new_periods(update: TableUpdate) -> Iterator[AnomalyEvidence]:
    """Yield each kind of anomaly once for each column, in the first new period that has it."""
    if (window := read_window(update)) is None:
        return
    if not window.new_indices:
        update.notes.append("The new rows cover too little of a period to be checked for anomalies")
        return
    if np.count_nonzero(window.sampled_counts[: window.reference_count]) < MIN_REFERENCE_COUNT:
        update.notes.append(
            "The new period was not checked for anomalies: "
            f"that takes {MIN_REFERENCE_COUNT} earlier periods"
        )
        return
    with np.errstate(all="ignore"):
        anomalies = [*_iter_anomalies(update, window)]
    yield from {
        (anomaly.kind, *anomaly.columns): anomaly for anomaly in reversed(anomalies)
    }.values()


def _iter_anomalies(update: TableUpdate, window: PeriodWindow) -> Iterator[AnomalyEvidence]:
    roles, indices = update.roles, [i for i in window.new_indices if window.sampled_counts[i]]
    names = [n for n in roles.by_column if window.rows.aliases[n] in window.rows.frame.columns]
    label_counts = [
        _count_labels(window, name)
        for name in roles.list_columns("entity", "category")
        if name in names and window.rows.get_column(name).dtype in (pl.String, pl.Categorical)
    ]
    partial_indices = {i for i in indices if _is_provisional(update, window, label_counts, i)}
    yield from _detect_gap(window)
    yield from _detect_duplicates(update, window, names, indices)
    for index in indices:
        yield from filter(None, (_detect_respelling(window, c, index) for c in label_counts))
        if index not in partial_indices:
            yield from _detect_missing_rows(window, index)
    anomalies: dict[str, tuple[int, AnomalyEvidence]] = {}
    level_changes = {}
    for name in names:
        if roles.by_column[name] == "time":
            continue
        results = _iter_column_anomalies(update, window, name, indices)
        if result := next(results, None):
            anomalies[name] = result[:2]
            level_changes[name] = result[2]
    for name in _find_partial_totals(update, window, anomalies, level_changes, partial_indices):
        del anomalies[name]
    yield from _merge_anomalies(window, anomalies, roles.measures)


def _iter_column_anomalies(
    update: TableUpdate, window: PeriodWindow, name: str, indices: list[int]
) -> Iterator[tuple[int, AnomalyEvidence, float]]:
    """Yield the index of a period, an anomaly in it, and the log of its change in level."""
    measure = MeasureStatistics(window, name) if name in update.roles.measures else None
    is_null = (
        np.isnan(measure.values) if measure else window.rows.get_column(name).is_null().to_numpy()
    )
    nulls = window.compute_fractions(is_null)
    maximum = get_reference_maximum(window, nulls)
    is_complete_key = maximum == 0 and name in update.comparison.spec.key
    for index in indices:
        min_increase = 0.02 if nulls[index] == 1 and maximum < 0.9 else 0.1 if maximum == 0 else 0.2
        is_null_key = is_complete_key and nulls[index] > 0
        if is_null_key or is_fraction_raised(window, nulls, index, min_increase):
            word = (
                "null or not finite"
                if window.rows.get_column(name).null_count() < is_null.sum()
                else "null"
            )
            text = f"{name} is {word} in {describe_fraction(window, nulls, index)}"
            statistic = "fraction of nulls", nulls
            yield (
                index,
                create_evidence("new_nulls", [name], text, window, index, statistic, nulls[index]),
                0,
            )
        for detect in MEASURE_DETECTORS:
            if measure and (anomaly := detect(measure, index)):
                yield index, anomaly, measure.level_changes[index]


def _find_partial_totals(
    update: TableUpdate,
    window: PeriodWindow,
    anomalies: dict[str, tuple[int, AnomalyEvidence]],
    level_changes: dict[str, float],
    partial_indices: set[int],
) -> list[str]:
    """Return the measures that are low only as the totals of an unfinished latest year are."""
    additive_names = update.roles.list_columns("measure")
    last_index = len(window.periods) - 1
    names = [
        name
        for name, (index, anomaly) in anomalies.items()
        if anomaly.kind == "level_shift" and index == last_index and name in additive_names
        if -np.log(1.25 * _MONTHS_PER_YEAR) < level_changes[name] < 0
    ]
    is_common = len(names) > max(1, len(additive_names) / 2)
    return (
        names if window.frequency == "year" and (is_common or last_index in partial_indices) else []
    )


def _merge_anomalies(
    window: PeriodWindow, anomalies: dict[str, tuple[int, AnomalyEvidence]], measures: list[str]
) -> Iterator[AnomalyEvidence]:
    """Yield `anomalies`, with one for two swapped columns, and one for a copied period."""
    kinds = (
        "level_shift",
        "misaligned_values",
        "sign_change",
        "rescaled_entities",
        "new_zeros",
        "new_nulls",
    )
    candidates = [n for n, (_, a) in anomalies.items() if n in measures and a.kind in kinds]
    statistics = [MeasureStatistics(window, name) for name in candidates[:_MAX_SWAP_CANDIDATES]]
    for first, second in combinations(statistics, 2):
        indices = [anomalies[m.name][0] for m in (first, second) if m.name in anomalies]
        if len(indices) == 2 and (swap := detect_swap(first, second, min(indices))):
            del anomalies[first.name], anomalies[second.name]
            yield swap
    copies = [a for _, a in anomalies.values() if a.kind == "copied_period"]
    yield from (a for _, a in anomalies.values() if a.kind != "copied_period")
    if copies:
        names = [copy.columns[0] for copy in copies]
        suffix = f"; values also repeat in {format_list(names[1:], 3)}" if names[1:] else ""
        yield copies[0].model_copy(update={"columns": names, "text": copies[0].text + suffix})


def _count_labels(window: PeriodWindow, name: str) -> _LabelCounts:
    frame = pl.DataFrame(
        {"label": cast_to_text(window.rows.get_column(name)), "period": window.period_indices}
    )
    counts = frame.drop_nulls().group_by("label", "period").len().sort("label")
    labels = counts["label"].unique(maintain_order=True).to_list()
    matrix = np.zeros((len(labels), len(window.periods)))
    matrix[counts["label"].rle_id().to_numpy(), counts["period"].to_numpy()] = counts[
        "len"
    ].to_numpy()
    return _LabelCounts(name, labels, matrix / window.sampled_counts)


def _normalize_label(label: str) -> str:
    return re.sub(r"[\W_]+", "", label.casefold())


def _detect_respelling(
    window: PeriodWindow, counts: _LabelCounts, index: int
) -> AnomalyEvidence | None:
    """Find a label that is new, and is a variant of an old one or takes over its rows."""
    fractions, reference = counts.fractions, counts.fractions[:, : window.reference_count]
    new_labels = np.flatnonzero((fractions[:, index] > 0) & ~(reference > 0).any(axis=1))
    if not len(new_labels):
        return None
    previous = reference[:, -1]
    is_established = (reference[:, -MIN_REFERENCE_COUNT:] > 0).all(axis=1)
    is_lost = is_established & (fractions[:, index] == 0)
    old_labels = {
        _normalize_label(counts.labels[old]): old for old in np.flatnonzero(is_established)
    }
    # Names churn in some columns, and codes never do.
    first_periods = np.argmax(reference > 0, axis=1)
    churn = max(reference[first_periods == i, i].sum() for i in range(1, window.reference_count))
    for new in sorted(new_labels, key=lambda label: -fractions[label, index]):
        fraction, normalized = fractions[new, index], _normalize_label(counts.labels[new])
        old = old_labels.get(normalized)
        is_large = fraction > max(0.02, 2 * churn) and fraction * window.sampled_counts[index] >= 3
        if old is None and is_large and previous.max() < 0.99:
            matches = np.flatnonzero(is_lost & (np.abs(previous - fraction) <= 0.2 * fraction))
            old = matches[0] if len(matches) == 1 else None
        if old is not None and (is_large or fraction > 2 * churn):
            old_text, new_text = expose_difference(
                counts.labels[old], counts.labels[new], _MAX_LABEL_LENGTH
            )
            text = (
                f'{counts.name} has "{new_text}" in {format_percentage(fraction, 1)} of the rows '
                f'of {window.labels[index]}, where earlier {window.frequency}s have "{old_text}"'
            )
            statistic = f'fraction of rows with "{old_text}"', fractions[old]
            return create_evidence(
                "respelled_label", [counts.name], text, window, index, statistic, fraction
            )
        if is_large and normalized in _MISSING_VALUE_LABELS:
            label = format_label(counts.labels[new])
            share = describe_fraction(window, fractions[new], index)
            text = f"{counts.name} is {label}, like a missing-value code, in {share}"
            statistic = f"fraction of rows with {label}", fractions[new]
            return create_evidence(
                "sentinel", [counts.name], text, window, index, statistic, fraction
            )
    return None


def _is_provisional(
    update: TableUpdate, window: PeriodWindow, label_counts: list[_LabelCounts], index: int
) -> bool:
    """Return whether a period had not ended when the data was built, or has another status.

    A status is a label that all rows of a period share, such as `final` or `year_to_date`.
    """
    if window.frequency == "year" and (update.created or "").startswith(window.labels[index]):
        return True
    for counts in label_counts:
        is_shared = counts.fractions >= 0.99
        if len(is_shared) and is_shared.any(axis=0)[window.sampled_counts > 0].all():
            labels = [_normalize_label(counts.labels[i]) for i in np.argmax(is_shared, axis=0)]
            if (
                2 * len({*labels}) <= len(labels)
                and labels[index] != labels[window.reference_count - 1]
            ):
                return True
    return False


def _detect_missing_rows(window: PeriodWindow, index: int) -> Iterator[AnomalyEvidence]:
    starts, ends = (get_period_starts(window.periods + i, window.frequency) for i in (0, 1))
    rates = window.row_counts / (window.coverage * (ends - starts if window.is_subdivided else 1))
    drops = -np.diff(np.log(rates), prepend=np.nan)
    expected = window.row_counts[index] * rates[index - 1] / rates[index]
    deficit = expected - window.row_counts[index]
    min_drop = max(-np.log(0.8), 1.5 * get_reference_maximum(window, drops))
    if drops[index] >= min_drop and deficit >= 3:
        reference = window.row_counts[: window.reference_count]
        counts = " to ".join(f"{n:,}" for n in np.unique([reference.min(), reference.max()]))
        text = (
            f"{window.labels[index]} has {format_count(window.row_counts[index], 'row')}, about "
            f"{format_percentage(deficit, expected)} fewer than {window.labels[index - 1]} "
            f"implies; {describe_reference(window)} have {counts} each"
        )
        statistic = "rows", window.row_counts.astype(np.float64)
        anomaly = create_evidence(
            "missing_rows", [], text, window, index, statistic, deficit / window.row_counts[index]
        )
        yield anomaly.model_copy(update={"is_estimate": False})


def _detect_duplicates(
    update: TableUpdate, window: PeriodWindow, names: list[str], indices: list[int]
) -> Iterator[AnomalyEvidence]:
    key = [name for name in update.comparison.spec.key if name in names]
    columns = [window.rows.aliases[name] for name in key or names]
    is_repeat = ~window.rows.frame.select(columns).hash_rows().is_first_distinct().to_numpy()
    fractions = window.compute_fractions(is_repeat)
    is_first = bool(key) and get_reference_maximum(window, fractions) == 0
    for index in indices:
        if (is_first and fractions[index] > 0) or is_fraction_raised(
            window, fractions, index, 0.03
        ):
            share = describe_fraction(window, fractions, index)
            text = f"{'The key' if key else 'Every value'} repeats that of another row in {share}"
            statistic = "fraction of duplicate rows", fractions
            yield create_evidence(
                "duplicate_rows", key, text, window, index, statistic, fractions[index]
            )


def _detect_gap(window: PeriodWindow) -> Iterator[AnomalyEvidence]:
    """Find periods without rows before a new one, or days without rows in a subdivided one."""
    count, frequency, numbers = window.reference_count, window.frequency, window.periods
    if window.is_subdivided and not window.is_sample and np.diff(numbers).max() == 1:
        frequency, numbers = "day", np.unique(window.times // DAY)
        count = int(
            (numbers * DAY < get_period_starts(window.periods, window.frequency)[count]).sum()
        )
        times = numbers * DAY
    else:
        times = get_period_starts(numbers, frequency)
    steps = np.diff(numbers)
    index = count + int(np.argmax(steps[count - 1 :]))
    longest = steps[: count - 1].max()
    if steps[index - 1] <= (longest if steps[: count - 1].min() == longest else 2 * longest):
        return
    before, after = (format_time(times[i], frequency) for i in (index - 1, index))
    length = format_count(steps[index - 1] - 1, frequency)
    text = f"No row lies between {before} and {after}, a gap of {length}"
    period_index = (
        int(
            np.searchsorted(
                get_period_starts(window.periods, window.frequency), times[index], "right"
            )
        )
        - 1
    )
    statistic = "rows", window.row_counts.astype(np.float64)
    yield create_evidence("period_gap", [], text, window, period_index, statistic)
