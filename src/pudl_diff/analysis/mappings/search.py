"""Running the searches for mappings, and revising a table's anomalies with their results."""

import logging
from collections.abc import Iterator, Sequence

import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.mappings.keys import find_key_mappings
from pudl_diff.analysis.mappings.values import MIN_ID_COUNT, find_value_mappings
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.errors import is_failure
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.labels import format_label

logger = logging.getLogger(__name__)

_MIN_REGROUPED_FRACTION = 0.1
_VALUE_ANOMALIES = {"became_null", "became_zero", "rescaled_values", "out_of_range", "total_shift"}
_LOSS_ANOMALIES = {"lost_period", "lost_entity", "lost_rows"}


def find_mappings(update: TableUpdate) -> tuple[list[InferredMapping], pl.DataFrame | None]:
    """Return the mappings and their crosswalk. A failure only adds to `update.notes`."""
    try:
        # Under a mapped key, the rows that the comparison aligned are unrelated.
        results = list(find_key_mappings(update)) or list(find_value_mappings(update))
        crosswalks = [crosswalk for _, crosswalk in results if crosswalk is not None]
        return [mapping for mapping, _ in results], pl.concat(crosswalks) if crosswalks else None
    except BaseException as error:  # the comparison's results must survive any failure here
        if not is_failure(error):
            raise
        logger.info("find_mappings failed", exc_info=True)
        update.notes.append(f"The search for mappings failed with {type(error).__name__}.")
        return [], None


def revise_anomalies(
    anomalies: Sequence[AnomalyEvidence], mappings: Sequence[InferredMapping]
) -> list[AnomalyEvidence]:
    """Return the anomalies of `mappings`, then the `anomalies` that no mapping explains."""
    return [
        *_detect_anomalies(mappings),
        *(a for a in anomalies if not any(_is_explained(a, mapping) for mapping in mappings)),
    ]


def _is_explained(anomaly: AnomalyEvidence, mapping: InferredMapping) -> bool:
    if not mapping.explained_columns or not {*anomaly.columns} <= {*mapping.explained_columns}:
        return False
    if mapping.residual_counts is None:
        kinds = {
            *_VALUE_ANOMALIES,
            "swapped_columns" if mapping.kind == "swapped" else "lost_entity",
        }
        return bool(anomaly.columns) and anomaly.kind in kinds
    # The left rows that remain without an equal row may be the cause of the anomaly.
    removed_count, added_count = mapping.residual_counts
    if anomaly.kind in _LOSS_ANOMALIES or anomaly.kind == "total_shift":
        return removed_count == 0 or (
            anomaly.kind in _LOSS_ANOMALIES and anomaly.row_count > 10 * removed_count
        )
    return anomaly.kind in _VALUE_ANOMALIES and anomaly.row_count > 2 * min(
        removed_count, added_count
    )


def _detect_anomalies(mappings: Sequence[InferredMapping]) -> Iterator[AnomalyEvidence]:
    for mapping in mappings:
        labels = [format_label(name) for name in mapping.columns]
        min_id_count = max(MIN_ID_COUNT, _MIN_REGROUPED_FRACTION * mapping.group_count)
        if mapping.kind == "swapped":
            kind, row_count = "swapped_columns", mapping.row_count
            text = (
                f"{labels[0]} and {labels[1]} look swapped: each has the other's old value in "
                f"{format_count(row_count, 'sampled row' if mapping.is_sampled else 'row')}"
            )
        elif mapping.regrouped_id_count >= min_id_count:
            kind, row_count = "regrouped_ids", mapping.regrouped_row_count
            text = (
                f"{labels[0]}: {mapping.regrouped_id_count:,} of {mapping.group_count:,} "
                f"{'sampled ' if mapping.is_sampled else ''}ids were merged into another or split"
            )
        else:
            continue
        yield AnomalyEvidence(
            kind=kind,
            columns=mapping.columns,
            row_count=row_count,
            text=text,
            is_estimate=mapping.is_sampled,
        )
