"""Warning about, or refusing, a build that has unaccepted anomalies or was not searched."""

from collections.abc import Callable, Mapping

from pudl_diff.analysis.rule_evaluation import find_accepting_rules
from pudl_diff.config.rules import Rules
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.errors import DeployError
from pudl_diff.insights.anomaly_gate import format_anomaly_label
from pudl_diff.utilities.formatting import format_list


class BuildRefusedError(DeployError):
    """With `fail_on="anomaly"`, the build has an unaccepted anomaly or was not searched."""


def enforce_anomaly_gate(
    reports: Mapping[str, PudlDiffReport],
    rules: Rules,
    log: Callable[[str], None],
    *,
    refuses: bool,
) -> None:
    """Log a warning for each anomaly that neither its report's rules nor `rules` accept.

    Raises:
        BuildRefusedError: `refuses` is set, and there is such an anomaly, a table that was not
            searched, or no report.
    """
    causes = []
    for name, report in reports.items():
        for table, anomaly in report.list_unaccepted_anomalies():
            label = f"{name}: {table}: anomaly {format_anomaly_label(anomaly)}"
            if indices := find_accepting_rules(anomaly, report.get_table_names(table), rules):
                log(f"{label} is accepted: {rules.expected[indices[0]].reason}")
            else:
                causes.append(f"{label} is not accepted")
        if report.error:
            causes.append(f"{name}: not searched for anomalies: the comparison failed")
        causes += (
            f"{name}: {table}: not fully searched for anomalies: {reason}"
            for table, reason in report.unsearched_tables.items()
        )
    for cause in causes:
        log(f"Warning: {cause}")
    if refuses and not reports:
        causes.append("it has no report, so it was not searched for anomalies")
    if refuses and causes:
        raise BuildRefusedError(
            f"The build is refused, and nothing was written: {format_list(causes)}. To deploy it, "
            'accept each anomaly with a change = "anomaly" rule in --rules, or omit --fail-on'
        )
