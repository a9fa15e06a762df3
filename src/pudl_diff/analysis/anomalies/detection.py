"""Running every detector on a table's update."""

import logging
from collections.abc import Callable, Iterable

from pudl_diff.analysis.anomalies.empty_columns import detect_empty_columns
from pudl_diff.analysis.anomalies.existing_periods import detect_in_existing_data
from pudl_diff.analysis.anomalies.new_periods import detect_in_new_periods
from pudl_diff.analysis.anomalies.unit_mismatches import detect_unit_mismatches
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.errors import is_failure

logger = logging.getLogger(__name__)

type Detector = Callable[[TableUpdate], Iterable[AnomalyEvidence]]

DETECTORS: tuple[Detector, ...] = (
    detect_in_existing_data,
    detect_in_new_periods,
    detect_empty_columns,
    detect_unit_mismatches,
)


def find_anomalies(
    update: TableUpdate, *other_detectors: Detector
) -> tuple[list[AnomalyEvidence], str | None]:
    """Return the anomalies, largest first, and the error of the first detector that failed."""
    anomalies: list[AnomalyEvidence] = []
    errors = []
    for detect in (*DETECTORS, *other_detectors):
        try:
            anomalies += detect(update)
        except BaseException as error:  # the comparison's results must survive any failure here
            if not is_failure(error):
                raise
            logger.info("%s failed", detect.__name__, exc_info=True)
            errors.append(f"{detect.__name__} failed with {type(error).__name__}")
    return sorted(anomalies, key=lambda anomaly: -anomaly.row_count), next(iter(errors), None)
