"""Finding duplicate and null keys among the rows that an update adds to existing periods."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.existing_data import ExistingData
from pudl_diff.analysis.columns import format_values
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

_MIN_KEYLESS_DUPLICATES = 10
_MIN_GROWTH_FACTOR = 2


def detect_null_keys(data: ExistingData) -> Iterator[AnomalyEvidence]:
    """Yield an anomaly for each key column that gains far more nulls than the baseline has."""
    for name in data.comparison.spec.key:
        is_null = data.added.get_column("right", name).is_null().to_numpy()
        if not is_null.any() or name not in data.update.roles.by_column:
            continue
        baseline, count = data.read_baseline([name]), data.added.estimate_count(is_null)
        left_count = round(baseline.weight * baseline.get_column("left", name).null_count())
        if count > _MIN_GROWTH_FACTOR * left_count:
            yield AnomalyEvidence(
                kind="null_keys",
                columns=[name],
                row_count=count,
                text=(
                    f"The key column {name} is null in {format_count(count, 'added row')}"
                    f"{data.describe_periods(data.added.times[is_null])}, "
                    f"against {left_count:,} in the baseline"
                ),
                is_estimate=max(baseline.weight, data.added.weight) > 1,
            )


def detect_duplicate_keys(data: ExistingData) -> Iterator[AnomalyEvidence]:
    """Find added rows that repeat a key, or in a table without one, an entire row."""
    key, added = list(data.comparison.spec.key), data.added
    names = key or list(data.update.roles.by_column)
    if not len(added.times) or not (key or data.update.counts.multiplicity_changed):
        return
    for name in key:
        added = added.filter(added.get_column("right", name).is_not_null().to_numpy())
    hashes = data.hash_rows(added, "right", names)
    is_repeat = ~pl.Series(hashes).is_first_distinct().to_numpy()
    row_groups = data.comparison.tables["left"].row_groups
    if data.is_large and not is_repeat.any():
        selections = [
            data.select_row_groups_by_value("left", name, added.get_column("right", name))
            for name in names
        ]
        if data.time_columns and {*data.time_columns} <= {*names}:
            selections.append(data.select_row_groups("left", data.truncate_times(added.times)))
        positions = set.intersection(*({g.first_position for g in groups} for groups in selections))
        row_groups = [group for group in row_groups if group.first_position in positions]
    if not row_groups:
        return
    baseline = data.read_baseline(names, row_groups)
    left_hashes = pl.Series(data.hash_rows(baseline, "left", names))
    # An added row repeats a baseline row only if that row was not removed.
    is_retained = pl.Series(hashes).is_in(left_hashes.implode()).to_numpy()
    is_retained = is_retained & ~np.isin(hashes, data.hash_rows(data.removed, "left", names))
    unread_count = (baseline.weight - 1) * added.estimate_count(is_retained & ~is_repeat)
    is_repeat |= is_retained
    if is_repeat.sum() < (1 if key else _MIN_KEYLESS_DUPLICATES):
        return
    count = min(added.estimate_count(is_repeat) + round(unread_count), added.estimate_count())
    left_count = round(baseline.weight * (len(left_hashes) - left_hashes.n_unique()))
    if count <= _MIN_GROWTH_FACTOR * left_count:
        return
    example = added.filter(is_repeat)
    labels = [format_label(format_values(example.get_column("right", n).head(1))[0]) for n in key]
    subject = f"The key, such as ({format_list(labels)})," if key else "Every value"
    yield AnomalyEvidence(
        kind="duplicate_keys",
        columns=key,
        row_count=count,
        text=(
            f"{subject} repeats that of another row in {format_count(count, 'added row')}"
            f"{data.describe_periods(example.times)}, against {left_count:,} in the baseline"
        ),
        is_estimate=baseline.estimate_count() < data.left_row_count
        or max(baseline.weight, added.weight) > 1,
    )
