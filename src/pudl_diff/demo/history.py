"""A synthetic history of the nightly builds before the demo's."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pudl_diff.insights.history.series import BuildEntry, BuildIdentity

_RECURRING_TABLE = "core_eia923__fuel_receipts_costs"
# What changed since the demo's release, by the number of builds before the baseline.
_SINGLE_CHANGES: dict[int, tuple[str, Any]] = {
    3: ("core_epacems__hourly_emissions", (51_840, 0, 0, {}, ())),
    8: ("core_eia923__monthly_generation", (0, 3_000, 0, {"net_generation_mwh": 3_000}, ())),
    11: ("core_eia__entity_plants", (0, 25, 0, {"plant_name_eia": 25}, ())),
}


class TableSize(NamedTuple):
    """The size of a table that was written."""

    row_count: int
    size_bytes: int


def generate_history(
    builds: Sequence[BuildIdentity], baseline_tables: Mapping[str, TableSize]
) -> list[BuildEntry]:
    """Return an entry for each of `builds` but the first. One table changes in nearly all.

    Args:
        builds: Consecutive nightly builds, ending with the demo's baseline.
        baseline_tables: The baseline's row counts and sizes, from which earlier ones are derived.
    """
    row_counts = {name: table.row_count for name, table in baseline_tables.items()}
    entries = []
    for age, (build, predecessor) in enumerate(pairwise(reversed(builds))):
        assert build.created is not None
        changes = dict([_SINGLE_CHANGES[age]] if age in _SINGLE_CHANGES else [])
        patterns = {}
        if age != 5:
            changes[_RECURRING_TABLE] = (520 + age * 37 % 120, 0, 90 + age * 23 % 50, {}, ())
            added_count, _, removed_count, *_ = changes[_RECURRING_TABLE]
            patterns[_RECURRING_TABLE] = {
                "fuel_cost_per_mmbtu": {"were_null": removed_count},
                "report_date": {"new_years": added_count - removed_count},
            }
        entries.append(
            BuildEntry(
                build=build,
                predecessor=predecessor,
                compared_at=build.created,
                tables=list(row_counts),
                row_counts=list(row_counts.values()),
                sizes=[
                    table.size_bytes * row_counts[name] // table.row_count
                    for name, table in baseline_tables.items()
                ],
                changes=changes,
                patterns=patterns,
            )
        )
        for name, (added_count, _, removed_count, *_) in changes.items():
            row_counts[name] -= added_count - removed_count
    return entries[::-1]
