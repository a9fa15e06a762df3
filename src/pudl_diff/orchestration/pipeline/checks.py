"""Evaluating a build's checks: of completion, of unexpected changes, and of anomalies."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pudl_diff.dataset_report.dataset import EXIT_CODES, PudlDiffReport
from pudl_diff.insights.anomaly_gate import describe_gate_failures, summarize_anomaly_gate
from pudl_diff.insights.summary import describe_selection, format_headline
from pudl_diff.orchestration.pipeline.reports import BuildError, BuildResult
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.labels import truncate_middle

_MAX_LISTED_ITEMS = 10
_MAX_CAUSE_LENGTH = 110
_DIRECTORY_PATTERN = re.compile(r"(?<![^\s'\"(])(?:\w+:/)?/[^\s'\"]*/(?=[^\s/])")


class CheckOutcome(NamedTuple):
    """The result of one check. Its text contains unescaped table names and error messages."""

    passed: bool
    summary: str
    """One short line that starts with the cause."""
    details: list[str]
    metadata: dict[str, int | str]


class SkippedPath(NamedTuple):
    """A path in one of the datasets that was not compared."""

    side: str
    path: str
    reason: str


def check_completed(result: BuildResult) -> CheckOutcome:
    """Check that every table was compared with every baseline and every report was written."""
    reports = _get_reports(result)
    failures = [*result.errors]
    for baseline, report in reports.items():
        if error := result.planning_errors.get(baseline, report.error):
            failures.append(BuildError(error, baseline))
        failures.extend(
            BuildError(f"{name}: {table.error}", baseline)
            for name, table in report.tables.items()
            if table.error
        )
    details = _truncate_details([str(failure) for failure in failures])
    details.extend(_describe_selections(reports))
    details.extend(list_history_warnings(result))
    summary = _summarize_failures(failures) if failures else _summarize_baselines(reports)
    outcome = CheckOutcome(not failures, summary, details, {"failures": len(failures)})
    return _add_exclusions(outcome, reports)


def check_unchanged(result: BuildResult) -> CheckOutcome:
    """Check that every baseline has a report, and that each report's verdict is parity."""
    reports = _get_reports(result)
    details = [f"{baseline}: {format_headline(report)}" for baseline, report in reports.items()]
    if result.is_partial:
        summary = "A comparison has no report, so changes can't be ruled out."
    else:
        baseline = max(reports, key=lambda name: EXIT_CODES[reports[name].verdict])
        clauses = format_headline(reports[baseline]).partition(": ")[2]
        summary = _format_summary(clauses, [f"against {baseline}"])
    passed = not result.is_partial and not any(EXIT_CODES[r.verdict] for r in reports.values())
    verdicts: dict[str, int | str] = {f"{name}/verdict": r.verdict for name, r in reports.items()}
    return _add_exclusions(CheckOutcome(passed, summary, details, verdicts), reports)


def check_anomalies(result: BuildResult) -> CheckOutcome:
    """Check that every baseline has a report, and that each report passes the anomaly gate."""
    reports = _get_reports(result)
    failed = [name for name, report in reports.items() if not report.passes_anomaly_gate]
    if failed:
        baseline = max(failed, key=lambda name: len(reports[name].list_unaccepted_anomalies()))
        summary = f"{summarize_anomaly_gate(reports[baseline])} (against {baseline})"
    elif result.is_partial:
        summary = "A comparison has no report, so anomalies can't be ruled out."
    else:
        summary = f"No unaccepted anomaly. {_summarize_baselines(reports)}"
    details = [
        f"{name}: {line}"
        for name in failed
        for line in _truncate_details(describe_gate_failures(reports[name]))
    ]
    details.extend(_describe_selections(reports))
    metadata: dict[str, int | str] = {
        f"{name}/{label}": count
        for name, report in reports.items()
        for label, count in count_anomalies(report).items()
    }
    passed = not (failed or result.is_partial)
    return _add_exclusions(CheckOutcome(passed, summary, details, metadata), reports)


def count_anomalies(report: PudlDiffReport) -> dict[str, int]:
    """Count the anomalies of `report`, and the tables not searched for them, by metadata label."""
    return {
        "anomalies": len(report.list_anomalies()),
        "anomalies_unaccepted": len(report.list_unaccepted_anomalies()),
        "tables_not_searched": len(report.unsearched_tables),
    }


def count_exclusions(report: PudlDiffReport) -> dict[str, int]:
    """Count the tables and paths that `report` does not cover, by metadata label."""
    return {
        "tables_unselected": report.unselected_table_count,
        "paths_skipped": len(report.skipped_in_left) + len(report.skipped_in_right),
    }


def list_history_warnings(result: BuildResult) -> list[str]:
    """List the history that is missing or unreadable, which fails no check."""
    return [
        f"{baseline}: {warning}"
        for baseline, report in _get_reports(result).items()
        if report.history
        for warning in report.history.warnings
    ]


def list_skipped_paths(report: PudlDiffReport) -> list[SkippedPath]:
    """List the skipped paths of the left dataset, then of the right."""
    return [
        SkippedPath(side, path, reason)
        for side, paths in (("left", report.skipped_in_left), ("right", report.skipped_in_right))
        for path, reason in paths.items()
    ]


def _get_reports(result: BuildResult) -> dict[str, PudlDiffReport]:
    return {baseline: saved.report for baseline, saved in result.reports.items()}


def _describe_selections(reports: dict[str, PudlDiffReport]) -> list[str]:
    return [f"{name}: {describe_selection(r)}" for name, r in reports.items() if r.is_limited]


def _truncate_details(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LISTED_ITEMS:
        return lines
    return [*lines[:_MAX_LISTED_ITEMS], f"and {len(lines) - _MAX_LISTED_ITEMS:,} more"]


def _summarize_baselines(reports: dict[str, PudlDiffReport]) -> str:
    limit = ", in a limited run" if any(report.is_limited for report in reports.values()) else ""
    return f"Compared with {' and '.join(reports)}{limit}."


def _summarize_failures(failures: list[BuildError]) -> str:
    first, *others = failures
    qualifiers = [f"against {first.baseline}"] if first.baseline else []
    if others:
        qualifiers.append(format_count(len(others), "more failure"))
    return _format_summary(first.message, qualifiers)


def _format_summary(cause: str, qualifiers: list[str]) -> str:
    """Shorten a long `cause`, first by reducing its paths and URLs to their base names."""
    if len(cause) > _MAX_CAUSE_LENGTH:
        cause = truncate_middle(_DIRECTORY_PATTERN.sub("", cause), _MAX_CAUSE_LENGTH)
    return f"{cause.rstrip('.')} ({'; '.join(qualifiers)})" if qualifiers else cause


def _add_exclusions(outcome: CheckOutcome, reports: dict[str, PudlDiffReport]) -> CheckOutcome:
    """Append what each report excludes to the details and metadata of `outcome`."""
    for baseline, report in reports.items():
        outcome.details.extend(f"{baseline}: {line}" for line in _describe_skipped_paths(report))
        for label, count in count_exclusions(report).items():
            outcome.metadata[f"{baseline}/{label}"] = count
    return outcome


def _describe_skipped_paths(report: PudlDiffReport) -> Iterator[str]:
    skipped_paths = list_skipped_paths(report)
    for side, path, reason in skipped_paths[:_MAX_LISTED_ITEMS]:
        yield f"skipped {path} on the {side}: {reason}"
    if len(skipped_paths) > _MAX_LISTED_ITEMS:
        yield f"skipped {len(skipped_paths) - _MAX_LISTED_ITEMS:,} more"
