"""Writing small tables and datasets, and running the command on them."""

import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from pudl_diff.cli.diff import main


def write_table(path, table, **options):
    """Write a Polars frame with Polars, and anything else with pyarrow."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(table, pl.DataFrame):
        table.write_parquet(path, **options)
    else:
        pq.write_table(pa.table(table), path, **options)
    return path


def write_dataset(directory, tables, keys=None, **descriptor):
    """Write tables by name, and unless `keys` is None a descriptor that lists them."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_table(directory / f"{name}.parquet", table)
    if keys is not None:
        resources = [
            {"name": name, "path": f"{name}.parquet", "schema": {"primaryKey": keys.get(name, [])}}
            for name in tables | keys
        ]
        (directory / "datapackage.json").write_text(
            json.dumps({"resources": resources, **descriptor})
        )
    return directory


def run_command(*arguments, command=main):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
