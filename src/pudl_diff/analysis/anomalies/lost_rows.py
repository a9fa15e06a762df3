"""Finding the periods, entities, categories and large parts of a table that an update loses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.existing_data import ExistingData, SampledRows, sum_by_group
from pudl_diff.analysis.anomalies.periods import NO_TIME, format_time
from pudl_diff.analysis.columns import format_values
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import Hashes, Indices, Mask
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage
from pudl_diff.utilities.labels import format_label

_MIN_ROW_COUNT = 10
_MIN_TABLE_FRACTION = 0.1
_MIN_PERIOD_FRACTION = 0.3
_MIN_LABEL_FRACTIONS = {"category": 0.01, "entity": 0.05}
_MAX_LARGE_TABLE_CANDIDATES = 5
_MIN_LARGE_TABLE_SAMPLED_ROWS = 5


def detect_lost_rows(data: ExistingData) -> Iterator[AnomalyEvidence]:
    """Yield the lost periods, and then the most specific anomaly in the other removed rows."""
    removed = data.removed
    if not len(removed.times):
        return
    if data.time_columns and (is_lost := _find_lost_periods(data)).any():
        yield _describe_lost_periods(data, removed.filter(is_lost))
        removed = removed.filter(~is_lost)
    if _count_unreplaced(data, removed) < 1:
        return
    roles = data.update.roles
    names = [*roles.list_columns("entity"), *roles.list_columns("category")]
    losses = [loss for name in names if (loss := _detect_lost_labels(data, removed, name))]
    if losses:
        anomaly, _, is_lost = max(losses, key=lambda loss: (loss[0].row_count, -loss[1]))
        yield anomaly
        removed = removed.filter(~is_lost)
    yield from _detect_net_loss(data, removed)


def _select_candidates(data: ExistingData, values: Hashes) -> Hashes:
    """Return the distinct `values`, or in a large table only the most frequent ones."""
    distinct, counts = np.unique(values, return_counts=True)
    if not data.is_large:
        return distinct
    indices = np.argsort(-counts, kind="stable")[:_MAX_LARGE_TABLE_CANDIDATES]
    return distinct[indices[counts[indices] >= _MIN_LARGE_TABLE_SAMPLED_ROWS]]


def _find_absent[T: (Indices, Hashes)](
    data: ExistingData,
    candidates: T,
    names: Sequence[str],
    get_values: Callable[[RowBatch], T],
    row_groups: Sequence[RowGroup],
) -> T:
    """Return the `candidates` that `get_values` returns for none of the right's `row_groups`."""
    if not len(candidates):
        return candidates
    with closing(data.comparison.iter_rows("right", names, get_values, row_groups)) as batches:
        while len(candidates) and (values := next(batches, None)) is not None:
            candidates = candidates[
                ~pl.Series(candidates).is_in(pl.Series(values).implode()).to_numpy()
            ]
    return candidates


def _find_lost_periods(data: ExistingData) -> Mask:
    """Return which removed rows are in a period that has no row on the right."""
    present = np.concatenate([[NO_TIME], data.added.times])
    if data.comparison.spec.key and {*data.time_columns} <= {*data.comparison.spec.key}:
        present = np.concatenate([present, data.changed.times])
    is_candidate = ~np.isin(data.removed.times, present)
    if not is_candidate.any():
        return is_candidate
    starts = data.truncate_times(data.removed.times)
    _, indices, counts = np.unique(starts, return_inverse=True, return_counts=True)
    is_candidate &= counts[indices] * data.removed.weight > data.get_negligible_count(starts[:1])
    candidates = np.unique(starts[is_candidate])

    def get_starts(rows: RowBatch) -> Indices:
        return data.truncate_times(pl.Series(data.update.get_times(rows)).unique().to_numpy())

    row_groups = data.select_row_groups("right", candidates)
    return np.isin(
        starts, _find_absent(data, candidates, data.time_columns, get_starts, row_groups)
    )


def _count_by_period(data: ExistingData, rows: SampledRows) -> dict[int, float]:
    return sum_by_group(data.truncate_times(rows.times), np.full(len(rows.times), rows.weight))


def _describe_lost_periods(data: ExistingData, rows: SampledRows) -> AnomalyEvidence:
    starts = np.unique(data.truncate_times(rows.times))
    labels = format_list([format_time(start, data.frequency) for start in starts], 3)
    anomaly = AnomalyEvidence(
        kind="lost_period",
        columns=[],
        row_count=rows.estimate_count(),
        text=f"No row remains in {labels}, where the baseline has {_format_rows(rows)}",
        is_estimate=rows.weight > 1,
    )
    return _add_row_counts(data, anomaly, starts, is_emptied=True)


def _add_row_counts(
    data: ExistingData, anomaly: AnomalyEvidence, starts: Indices, *, is_emptied: bool = False
) -> AnomalyEvidence:
    """Add the right's rows by period as the series, unless the baseline would be sampled."""
    if not data.time_columns or data.is_large:
        return anomaly
    baseline = data.read_baseline([])
    left, removed, added = (_count_by_period(data, r) for r in (baseline, data.removed, data.added))
    counts = {s: max(n - removed.get(s, 0) + added.get(s, 0), 0) for s, n in left.items()}
    counts |= dict.fromkeys(starts.tolist() if is_emptied else [], 0)
    return anomaly.model_copy(
        update={"statistic": "rows", "series": data.build_series(counts, starts)}
    )


def _format_rows(rows: SampledRows) -> str:
    return ("about " if rows.weight > 1 else "") + format_count(rows.estimate_count(), "row")


def _count_unreplaced(data: ExistingData, rows: SampledRows) -> float:
    """Return how many of the removed `rows` are not offset by added rows with the same time."""
    if rows.weight > 1:
        # Samples that are too sparse to match by time offset each other as a whole.
        is_concurrent = np.isin(data.added.times, rows.times)
        removed_count = data.removed.estimate_count(np.isin(data.removed.times, rows.times))
        if is_concurrent.any():
            is_within = (data.added.times >= rows.times.min()) & (
                data.added.times <= rows.times.max()
            )
            removed_count -= data.added.estimate_count(is_within)
        return min(rows.estimate_count(), removed_count)
    selected, removed, added = (
        sum_by_group(part.times, np.full(len(part.times), part.weight))
        for part in (rows, data.removed, data.added)
    )
    return sum(min(n, max(removed[t] - added.get(t, 0), 0)) for t, n in selected.items())


def _detect_lost_labels(
    data: ExistingData, removed: SampledRows, name: str
) -> tuple[AnomalyEvidence, int, Mask] | None:
    """Return an anomaly, the number of lost values of column `name`, and their rows."""
    hashes, values = data.hash_rows(removed, "left", [name]), removed.get_column("left", name)
    groups = pl.DataFrame({"hash": hashes, "time": removed.times})
    if data.time_columns:
        is_established = pl.col("time").n_unique().over("hash") > 1
    else:
        fraction = _MIN_LABEL_FRACTIONS[data.update.roles.by_column[name]]
        min_count = max(_MIN_ROW_COUNT, fraction * data.left_row_count)
        is_established = pl.len().over("hash") * removed.weight >= min_count
    is_candidate = (groups.select(is_established).to_series() & values.is_not_null()).to_numpy()
    # A value of a changed or paired row is either still present, or was replaced by another.
    if is_candidate.any():
        retained = [data.hash_rows(r, "left", [name]) for r in (data.changed, data.pairs) if r]
        retained.append(data.hash_rows(data.added, "right", [name]))
        is_candidate = is_candidate & ~np.isin(hashes, np.concatenate(retained))
    if not is_candidate.any():
        return None
    candidates = _select_candidates(data, hashes[is_candidate])
    is_selected = np.isin(hashes, candidates)
    row_groups = data.select_row_groups_by_value("right", name, values.filter(is_selected))
    hash_values = partial(data.comparison.hash_columns, names=[name])
    absent = _find_absent(data, candidates, [name], hash_values, row_groups)
    is_lost = np.isin(hashes, absent)
    rows = removed.filter(is_lost)
    if not len(absent) or _count_unreplaced(data, rows) <= rows.estimate_count() / 2:
        return None
    labels = [*map(format_label, format_values(values.filter(is_lost).unique().sort()))]
    anomaly = AnomalyEvidence(
        kind="lost_entity",
        columns=[name],
        row_count=rows.estimate_count(),
        text=(
            f"No row remains with {name} {format_list(labels, 3)}, a loss of "
            f"{_format_rows(rows)}{data.describe_periods(rows.times)}"
        ),
        is_estimate=rows.weight > 1,
    )
    return anomaly, len(absent), is_lost


def _detect_net_loss(data: ExistingData, removed: SampledRows) -> Iterator[AnomalyEvidence]:
    """Find a large net loss of rows in the table, or in the period that loses the most."""
    loss = removed.estimate_count() - data.added.estimate_count()
    total, times, is_estimate = data.left_row_count, removed.times, False
    if loss < max(_MIN_ROW_COUNT, _MIN_TABLE_FRACTION * total):
        if not data.time_columns or _count_unreplaced(data, removed) < _MIN_ROW_COUNT:
            return
        added, counts = _count_by_period(data, data.added), _count_by_period(data, removed)
        losses = {s: n - added.get(s, 0) for s, n in counts.items() if s != NO_TIME}
        start = max(losses, key=losses.__getitem__, default=NO_TIME)
        loss, times = round(losses.get(start, 0)), np.array([start])
        min_loss = _MIN_ROW_COUNT * max(removed.weight, data.added.weight if added else 1)
        if loss < min_loss or loss < data.get_negligible_count(times):
            return
        baseline = data.read_periods([], times)
        total, is_estimate = baseline.estimate_count(), baseline.weight > 1
        if not total or loss < _MIN_PERIOD_FRACTION * total:
            return
        scope = f"the baseline's rows{data.describe_periods(times)}"
    else:
        scope = "the baseline's rows" + (
            f",{span}" if (span := data.describe_periods(times)) else ""
        )
    anomaly = AnomalyEvidence(
        kind="lost_rows",
        columns=[],
        row_count=loss,
        text=(
            f"A net {format_count(loss, 'row')} were removed, "
            f"{format_percentage(min(loss, total), total)} of {scope}"
        ),
        is_estimate=is_estimate
        or removed.weight > 1
        or (data.added.weight > 1 and len(data.added.times) > 0),
    )
    yield _add_row_counts(data, anomaly, np.unique(data.truncate_times(times)))
