"""The finding about columns that change in the same rows more often than chance predicts."""

import math
from collections.abc import Iterator

from pudl_diff.analysis.profile import TableProfile
from pudl_diff.formatting import format_count, format_list
from pudl_diff.table_report import RowChanges
from pudl_diff.views.findings.model import Finding
from pudl_diff.views.labels import format_label

# The minimum ratio of the observed overlap to the overlap of independent columns.
_MIN_LIFT = 1.5
_SIGNIFICANCE_LEVEL = 0.001


def describe_co_changed_columns(profile: TableProfile, rows: RowChanges) -> Iterator[Finding]:
    """Yield the most frequent set of columns that change together, if there is one."""
    sampled_row_count = profile.sampled.get("changed", rows.changed)
    for group in profile.together:
        row_count = group.inclusive_row_count or group.rows
        if (
            len(group.columns) > 1
            and row_count >= max(2, sampled_row_count / 10)
            and _exceeds_chance(profile, rows, group.columns, row_count)
        ):
            extent = (
                f"{row_count:,} of {sampled_row_count:,} sampled rows"
                if profile.together_is_sampled
                else format_count(row_count, "row")
            )
            qualifier = "" if group.inclusive_row_count else ", with no other column,"
            names = format_list([format_label(name) for name in group.columns])
            text = f"{names} change together{qualifier} in {extent}"
            yield Finding("co_changed_columns", text, group.columns)
            return


def _exceeds_chance(
    profile: TableProfile, rows: RowChanges, names: list[str], overlap_count: int
) -> bool:
    """Return whether `overlap_count` is too high for any of `names` to be independent of the rest.

    The expected overlap is highest if the independent column is the most changed one.
    """
    counts = [column.changed for column in profile.columns if column.name in names]
    trial_count, probability = min(counts), max(counts) / (rows.changed + rows.unchanged)
    if profile.together_is_sampled:
        probability *= trial_count / rows.changed
        trial_count = profile.sampled["changed"]
    rate = overlap_count / trial_count
    if rate < _MIN_LIFT * probability:
        return False
    # The Chernoff bound of the binomial tail, with a Bonferroni correction for pairs of columns.
    divergence = rate * math.log(rate / probability)
    if rate < 1:
        divergence += (1 - rate) * math.log((1 - rate) / (1 - probability))
    pair_count = math.comb(len(profile.columns), 2)
    return pair_count * math.exp(-trial_count * divergence) <= _SIGNIFICANCE_LEVEL
