"""Detecting new columns that have no value."""

from collections.abc import Iterator
from contextlib import closing

import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.dataset_report.table import SchemaDiffSummary
from pudl_diff.engine import TableComparison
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
