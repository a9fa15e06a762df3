"""Why a report fails the anomaly gate, as text without cell values."""

from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.utilities.formatting import format_count


def summarize_anomaly_gate(report: PudlDiffReport) -> str:
    """Return the counts that fail the gate. The result is empty if `report` passes."""
    clauses = ["The comparison failed"] if report.error else []
    if count := len(report.list_unaccepted_anomalies()):
        clauses.append(f"{count:,} unaccepted {'anomaly' if count == 1 else 'anomalies'}")
    if count := len(report.unsearched_tables):
        clauses.append(f"{format_count(count, 'table')} not fully searched for anomalies")
    return ", ".join(clauses)


def describe_gate_failures(report: PudlDiffReport) -> list[str]:
    """Return a line for the run's error, each unaccepted anomaly and each unsearched table."""
    return [
        *filter(None, [report.error]),
        *(f"{name}: {format_anomaly_label(a)}" for name, a in report.list_unaccepted_anomalies()),
        *(f"{name}: not fully searched: {r}" for name, r in report.unsearched_tables.items()),
    ]


def format_anomaly_label(anomaly: Anomaly) -> str:
    """Return the `kind` and `columns` that a rule needs to accept `anomaly`."""
    columns = f" in {', '.join(anomaly.columns)}" if anomaly.columns else ""
    return f"{anomaly.kind}{columns} (inferred)"
