"""Judging what an update does to the data that the baseline already has."""

from collections.abc import Iterator

from pudl_diff.analysis.anomalies.existing_data import ExistingData
from pudl_diff.analysis.anomalies.key_violations import detect_duplicate_keys, detect_null_keys
from pudl_diff.analysis.anomalies.lost_rows import detect_lost_rows
from pudl_diff.analysis.anomalies.revised_values import detect_revised_values
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.dataset_report.anomalies import AnomalyEvidence


def detect_in_existing_data(update: TableUpdate) -> Iterator[AnomalyEvidence]:
    """Yield the anomalies in the baseline's periods, or in all of a table that has none."""
    if update.sample is None or not update.comparison.tables["left"].row_count:
        return
    data = ExistingData(update, update.sample)
    for detect in (
        detect_lost_rows,
        detect_revised_values,
        detect_duplicate_keys,
        detect_null_keys,
    ):
        yield from detect(data)
