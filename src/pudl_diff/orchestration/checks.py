"""The asset's check results, as Dagster objects."""

import dagster as dg

from pudl_diff.orchestration.pipeline.checks import CheckOutcome, check_completed, check_unchanged
from pudl_diff.orchestration.pipeline.reports import BuildResult
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.views.text.markdown import escape_markdown

ASSET_KEY = dg.AssetKey("pudl_diff")
COMPLETED_CHECK = dg.AssetCheckSpec(
    "comparison_completed",
    asset=ASSET_KEY,
    description="Passes if every table was compared, and every report was written.",
)
UNCHANGED_CHECK = dg.AssetCheckSpec(
    "no_unexpected_changes",
    asset=ASSET_KEY,
    description="Passes if nothing changed or was dropped, apart from what the rules expect.",
)
CHECK_SPECS = (COMPLETED_CHECK, UNCHANGED_CHECK)


def build_check_results(result: BuildResult) -> list[dg.AssetCheckResult]:
    """Evaluate both checks. Neither passes on an incomplete comparison, and neither blocks."""
    return [
        dg.AssetCheckResult(
            check_name=spec.name,
            passed=outcome.passed,
            severity=severity,
            description=_format_description(outcome),
            metadata=outcome.metadata,
        )
        for spec, severity, outcome in (
            (COMPLETED_CHECK, dg.AssetCheckSeverity.ERROR, check_completed(result)),
            (UNCHANGED_CHECK, dg.AssetCheckSeverity.WARN, check_unchanged(result)),
        )
    ]


def _format_description(outcome: CheckOutcome) -> str:
    """Return Markdown: the one-line summary that the UI's lists show, then the details."""
    details = (f"- {escape_control_characters(line)}" for line in outcome.details)
    code_block = ["", "```", *details, "```"] if outcome.details else []
    return "\n".join([escape_markdown(outcome.summary), *code_block])
