"""Writing the demo's public bucket, its synthetic history and its build to a local directory."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from pudl_diff.demo.tables import LINEAGE, BuildStage, DemoTable, generate_tables
from pudl_diff.insights.history.file import serialize_history
from pudl_diff.insights.history.series import BuildEntry, BuildIdentity
from pudl_diff.pudl.report_names import NAME_SEPARATOR
from pudl_diff.report_directory.layout import HISTORY_PATH, REPORTS_DIRECTORY

_BUILD_TIME = datetime(2026, 6, 16, 8, tzinfo=UTC)
_HISTORY_LENGTH = 14
_RECURRING_TABLE = "core_eia923__fuel_receipts_costs"
# What changed since the demo's release, by the number of builds before the baseline.
_SINGLE_CHANGES: dict[int, tuple[str, Any]] = {
    3: ("core_epacems__hourly_emissions", (51_840, 0, 0, {}, ())),
    8: ("core_eia923__monthly_generation", (0, 3_000, 0, {"net_generation_mwh": 3_000}, ())),
    11: ("core_eia__entity_plants", (0, 25, 0, {"plant_name_eia": 25}, ())),
}


class DemoData(NamedTuple):
    """The paths of the demo's files."""

    directory: Path

    @property
    def public_root(self) -> Path:
        """The parent of `nightly/` and `stable/`."""
        return self.directory / "public"

    @property
    def pudl_output(self) -> Path:
        """The parent of the new build's `parquet/`."""
        return self.directory / "build"

    @property
    def lineage_file(self) -> Path:
        """The asset graph, for `--lineage`."""
        return self.directory / "lineage.json"

    @property
    def dagster_home(self) -> Path:
        """The directory of the demo's Dagster instance."""
        return self.directory / "dagster"


def write_demo_data(directory: Path) -> DemoData:
    """Write the last release, the last nightly build with its history, and a new build.

    The data is seeded.
    """
    data = DemoData(directory.resolve())
    release = _create_identity(datetime(2026, 5, 12, 8, tzinfo=UTC), "v2026.5.0")
    *nightlies, new_build = (
        _create_identity(_BUILD_TIME - timedelta(days=age))
        for age in range(_HISTORY_LENGTH + 1, -1, -1)
    )
    descriptor_name, nightly_root = "pudl_parquet_datapackage.json", data.public_root / "nightly"
    _write_build("stable", data.public_root / "stable" / descriptor_name, release)
    sizes = _write_build("nightly", nightly_root / descriptor_name, nightlies[-1])
    _write_build("new", data.pudl_output / "parquet" / "datapackage.json", new_build)
    report_name = NAME_SEPARATOR.join(build.label for build in nightlies[-2:])
    history_file = nightly_root / REPORTS_DIRECTORY / report_name / HISTORY_PATH
    history_file.parent.mkdir(parents=True, exist_ok=True)
    history_file.write_bytes(serialize_history(_generate_history(nightlies, sizes)))
    data.lineage_file.write_text(json.dumps(LINEAGE, indent=2) + "\n")
    return data


def _create_identity(created: datetime, tag: str | None = None) -> BuildIdentity:
    """Derive a build's ID and commit from `tag`, which defaults to that day's nightly tag."""
    tag = tag or f"nightly-{created.date()}"
    digest = hashlib.sha256(tag.encode()).hexdigest()
    build_id = str(uuid.UUID(digest[-32:], version=4))
    return BuildIdentity(key=tag, label=tag, id=build_id, git_sha=digest[:40], created=created)


def _write_build(stage: BuildStage, descriptor: Path, build: BuildIdentity) -> dict[str, TableSize]:
    directory, tables = descriptor.parent, generate_tables(stage)
    directory.mkdir(parents=True, exist_ok=True)
    contents = {
        "name": "pudl_diff_demo",
        "description": "Synthetic data in the shape of PUDL's.",
        "id": build.id,
        "created": build.created and build.created.isoformat(),
        "git_sha": build.git_sha,
        "git_tags": [build.label],
        "resources": [_write_table(directory, *entry) for entry in tables.items()],
    }
    descriptor.write_text(json.dumps(contents, indent=2) + "\n")
    return {
        name: TableSize(table.frame.height, (directory / f"{name}.parquet").stat().st_size)
        for name, table in tables.items()
    }


def _write_table(directory: Path, name: str, table: DemoTable) -> dict[str, Any]:
    """Write one table, and return its entry for the descriptor."""
    path = directory / f"{name}.parquet"
    table.frame.write_parquet(path, compression="snappy", row_group_size=100_000)
    fields = []
    for column in table.frame:
        constraints: dict[str, Any] = {"required": column.name in table.key}
        if column.dtype == pl.Categorical:
            constraints["enum"] = sorted(column.unique())
        fields.append({"name": column.name, "constraints": constraints})
    return {"name": name, "path": path.name, "schema": {"primaryKey": table.key, "fields": fields}}


class TableSize(NamedTuple):
    """The size of a table that was written."""

    row_count: int
    size_bytes: int


def _generate_history(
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
