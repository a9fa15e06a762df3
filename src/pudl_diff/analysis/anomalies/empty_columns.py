"""Measuring the coverage of new columns, and detecting those that have no value."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.periods import NO_TIME, format_time
from pudl_diff.analysis.anomalies.update import TableUpdate, select_evenly
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.dataset_report.profile import Coverage
from pudl_diff.dataset_report.table import SchemaDiffSummary
from pudl_diff.engine import TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.labels import format_label


def detect_empty_columns(update: TableUpdate) -> Iterator[AnomalyEvidence]:
    """Yield an anomaly for each new column that is entirely null or NaN."""
    row_count = update.comparison.tables["right"].row_count
    for name in list_new_columns(update.schema_diff):
        if row_count and not _has_value(update.comparison, name):
            yield AnomalyEvidence(
                kind="empty_column",
                columns=[name],
                row_count=row_count,
                text=f"The new column {format_label(name)} has only nulls or NaN in the "
                f"{format_count(row_count, 'compared row')}",
            )


def describe_new_columns(update: TableUpdate) -> dict[str, Coverage]:
    """Return the coverage of each new column, from as many row groups as the cell budget allows."""
    table, names = update.comparison.tables["right"], list_new_columns(update.schema_diff)
    if not (names and table.row_count):
        return {}
    columns = [*names, *update.roles.time_columns]
    groups = select_evenly(table.row_groups, update.cell_budget / table.row_count / len(columns))
    row_count = sum(group.row_count for group in groups)

    def summarize_rows(rows: RowBatch) -> dict[str, tuple[int, list[int]]]:
        has_times = bool(update.roles.time_columns)
        times = update.get_times(rows) if has_times else np.full(rows.row_count, NO_TIME)
        summaries = {}
        for name in names:
            values = rows.get_column(name)
            values = values.fill_nan(None) if values.dtype.is_float() else values
            covered = times[values.is_not_null().to_numpy() & (times != NO_TIME)]
            extremes = [int(covered.min()), int(covered.max())] if len(covered) else []
            summaries[name] = count_values(values), extremes
        return summaries

    batches = list(update.comparison.iter_rows("right", columns, summarize_rows, groups))
    coverages = {}
    for name in names:
        times = [time for batch in batches for time in batch[name][1]]
        coverages[name] = Coverage(
            value_count=sum(batch[name][0] for batch in batches),
            row_count=row_count,
            is_sampled=row_count < table.row_count,
            periods=(format_time(min(times), "year"), format_time(max(times), "year"))
            if times
            else None,
        )
    return coverages


def list_new_columns(schema_diff: SchemaDiffSummary) -> list[str]:
    """Return the added columns that are not renamed ones."""
    renamed = {rename.right for rename in schema_diff.renamed_columns}
    return [name for name in schema_diff.columns_only_in_right if name not in renamed]


def count_values(values: pl.Series) -> int:
    """Return how many of `values` are neither null nor NaN."""
    nan_count = int(values.is_nan().sum()) if values.dtype.is_float() else 0
    return len(values) - values.null_count() - nan_count


def _has_value(comparison: TableComparison, name: str) -> bool:
    counts = comparison.iter_rows("right", [name], lambda rows: count_values(rows.get_column(name)))
    with closing(counts):
        return any(counts)
