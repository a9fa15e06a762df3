"""The wording of one table's anomalies."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from pudl_diff.config.options import DiffOptions
from pudl_diff.dataset_report.anomalies import Anomaly, AnomalyEvidence
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity
from pudl_diff.pudl.default_rules import DEFAULT_REASON
from pudl_diff.utilities.formatting import format_list
from pudl_diff.utilities.labels import format_label

ANOMALY = FindingKind("anomaly", Severity.ANOMALY, "overview")
ACCEPTED_ANOMALY = FindingKind("accepted_anomaly", Severity.NOTE, "overview")
ANOMALY_ERROR = FindingKind("anomaly_error", Severity.ERROR)
ANOMALY_NOTE = FindingKind("anomaly_note", Severity.NOTE, "overview")


def describe_anomalies(
    table: TableDiffReport, profile: TableProfile | None, options: DiffOptions
) -> Iterator[Finding]:
    """Yield the failure of the search, each anomaly, and the searches that did not apply."""
    if table.anomaly_error:
        yield ANOMALY_ERROR.create(f"The search for anomalies is incomplete: {table.anomaly_error}")
    for anomaly, evidence in pair_with_evidence(table.anomalies, profile):
        sentence = format_anomaly(anomaly, evidence)
        if (reason := get_accepted_reason(anomaly, options)) is None:
            yield ANOMALY.create(f"Anomaly: {sentence}", anomaly.columns)
        else:
            text = f"Accepted anomaly ({reason}): {sentence}"
            yield ACCEPTED_ANOMALY.create(text, anomaly.columns)
    yield from map(ANOMALY_NOTE.create, profile.anomaly_notes if profile else [])


def pair_with_evidence(
    anomalies: Sequence[Anomaly], profile: TableProfile | None
) -> Iterator[tuple[Anomaly, AnomalyEvidence | None]]:
    """Yield each of `anomalies` with the evidence at the same index of `profile`, or None."""
    for anomaly, evidence in zip_longest(anomalies, profile.anomalies if profile else []):
        if anomaly:
            yield anomaly, evidence


def format_anomaly(anomaly: Anomaly, evidence: AnomalyEvidence | None) -> str:
    """Return the sentence of `evidence`, else the message, else the kind and the columns."""
    text = evidence.text if evidence else anomaly.message
    if not text:
        labels = [format_label(name) for name in anomaly.columns]
        text = anomaly.kind.replace("_", " ") + (f" in {format_list(labels)}" if labels else "")
    label = "inferred, estimated from a sample" if evidence and evidence.is_estimate else "inferred"
    return f"{text.removesuffix('.')} ({label})"


def get_accepted_reason(anomaly: Anomaly, options: DiffOptions) -> str | None:
    """Return the reason of the rule that accepts `anomaly`, or None if no rule does."""
    if anomaly.accepted_by is not None:
        return options.rules.expected[anomaly.accepted_by].reason
    return DEFAULT_REASON if anomaly.accepted_by_default else None
