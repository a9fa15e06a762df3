"""Comparisons of several small tables, given as frames or as dicts of columns."""

import polars as pl

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.root import Root
from support.report_fixtures import write_dataset


def compare_frames(directory, left, right, *, key=("id",), lineage=None, **options):
    """Compare two dicts of columns by table name, and return the saved report."""
    roots = []
    for side, tables in (("left", left), ("right", right)):
        frames = {n: t if isinstance(t, bytes) else pl.DataFrame(t) for n, t in tables.items()}
        roots.append(Root.at(write_dataset(directory / side, frames, dict.fromkeys(tables, key))))
    output = Root.at(directory / "report")
    return run_comparison(
        *roots, output, ComparisonRequest(DiffOptions(**options), lineage=lineage)
    )


def build_table(values, **columns):
    """Return the columns of a table with the key `id` and `values` in the column `x`."""
    return {"id": list(range(len(values))), "x": values, **columns}


def compare_values(directory, values_by_table, **options):
    """Compare tables whose column `x` has the given left and right values."""
    left, right = (
        {name: build_table(sides[index]) for name, sides in values_by_table.items()}
        for index in (0, 1)
    )
    return compare_frames(directory, left, right, **options)
