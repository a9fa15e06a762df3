"""The inputs on which each feature is timed: one CEMS-shaped table with scattered changes."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.cases import Case, build_table_case
from benchmarks.data import SHAPES, write_descriptor

RELEASE_TAGS = "v2026.8.0", "v2026.9.0"
_SHAPE = "cems"
_RULES = """
[[expected]]
table = "*"
change = "rows_added"
where = "year_0 >= 2000"
reason = "new data"
"""


@dataclass(frozen=True)
class FeatureInputs:
    """The paths of the files that `write_feature_inputs` creates under `directory`."""

    directory: Path
    untagged: Case
    """The same tables without release tags, so that their comparison enters the history."""
    median_plant_id: int

    @property
    def left(self):
        return self.directory / "public" / RELEASE_TAGS[0]

    @property
    def right(self):
        return self.directory / "build" / "parquet"


def write_feature_inputs(directory, row_count, seed):
    """Write two releases, and the variants of the second that the features need."""
    case = build_table_case(directory, _SHAPE, row_count, "scattered", seed)
    rows = pl.scan_parquet(case.right / "table.parquet")
    median_plant_id = int(rows.select(pl.median("plant_id")).collect().item())
    inputs = FeatureInputs(directory, case, median_plant_id)
    _write_release(case.left, inputs.left, RELEASE_TAGS[0])
    _write_release(case.right, inputs.right, RELEASE_TAGS[1])
    (inputs.right.parent / "success").touch()
    for side, root in (("left", inputs.left), ("right", inputs.right)):
        shutil.make_archive(directory / side, "zip", root)
    published = shutil.copytree(inputs.right, directory / "bucket" / "staging" / RELEASE_TAGS[1])
    (published / "datapackage.json").rename(published / "pudl_parquet_datapackage.json")
    shutil.copytree(published, published.with_name("stable"))

    def write_variant(name, variant_rows, table="table"):
        variant_rows.sink_parquet(directory / name / f"{table}.parquet", mkdir=True)
        write_descriptor(directory / name, {table: SHAPES[_SHAPE]})

    write_variant("renamed_column", rows.rename({"plant_0": "facility_id"}))
    write_variant("renamed_table", rows, "table_2")
    is_recoded = pl.col("plant_id") == inputs.median_plant_id
    write_variant("recoded_key", rows.with_columns(pl.col("plant_id") + 1_000_000 * is_recoded))
    rows.sink_parquet(pl.PartitionBy(directory / "partitioned" / "table", key="year_0"), mkdir=True)
    (directory / "rules.toml").write_text(_RULES)
    (directory / "lineage.json").write_text(json.dumps({"table": []}))
    return inputs


def _write_release(source, target, tag):
    """Copy a dataset, with the descriptor of the release `tag`."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("answer.json"))
    descriptor = json.loads((target / "datapackage.json").read_text())
    (target / "datapackage.json").write_text(
        json.dumps(descriptor | {"id": tag, "git_tags": [tag]})
    )
