"""Reports from real comparisons, for the tests of the views."""

import json
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import polars as pl

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.demo.data import write_demo_data

MARKUP = "</script><img src=x onerror=alert(1)><!--"
EDGE_CASE_TABLES = [MARKUP, "__proto__", "a.b #?&=%20 é", "javascript:alert(1)"]
EDGE_CASE_COLUMNS = [MARKUP, "__proto__", "a.b", "", "*", "constructor", "a[0]'\"\\", "{{ x }}\n"]


def write_dataset(directory, tables, keys=None, **provenance):
    """Write `tables` (frames or raw file bytes) and a descriptor, and return `directory`."""
    directory.mkdir(parents=True)
    resources = []
    for index, (name, table) in enumerate(tables.items()):
        path = directory / f"{index}.parquet"
        path.write_bytes(table) if isinstance(table, bytes) else table.write_parquet(path)
        schema = {"primaryKey": (keys or {}).get(name, [])}
        resources.append({"name": name, "path": path.name, "schema": schema})
    (directory / "datapackage.json").write_text(json.dumps({"resources": resources, **provenance}))
    return directory


def build_report(left, right, output_directory, renderers=(), **options):
    sides = (open_dataset(Root.at(side)) for side in (left, right))
    return run_comparison(
        *sides,
        Root.at(output_directory),
        ComparisonRequest(DiffOptions(**options)),
        renderers=renderers,
    )


def build_frames_report(directory, left, right, key=(), renderers=(), **options):
    """Compare `left` and `right` as a table named `t`, and return the saved report."""
    sides = [
        write_dataset(directory / name, {"t": pl.DataFrame(frame)}, {"t": list(key)})
        for name, frame in (("left", left), ("right", right))
    ]
    return build_report(*sides, directory / "report", renderers, **options)


def build_demo_report(directory, renderers=()):
    data = write_demo_data(directory)
    left, right = data.public_root / "nightly", data.pudl_output / "parquet"
    return build_report(left, right, directory / "report", renderers)


def build_edge_case_report(directory, renderers=()):
    """Build a report with markup in names and values, extreme values, and each table status."""
    keys = {name: ["id"] for name in [*EDGE_CASE_TABLES[:2], "long", "retyped"]}
    sides = [
        write_dataset(
            directory / name,
            _build_edge_case_tables(is_right),
            keys,
            git_sha=MARKUP,
            git_tags=[MARKUP],
        )
        for name, is_right in (("left", False), ("right", True))
    ]
    return build_report(*sides, directory / "report", renderers, max_compare_rows=1000)


def _build_edge_case_tables(is_right):
    labels = [MARKUP, "__proto__", "", "null", None, "![x](x.png) **bold** $x$"]
    columns_by_type = {
        "floats": [math.nan, math.inf, -math.inf, 1.7e308, -1.7e308, None],
        "huge": [2**63 - 1 - n for n in range(6)],
        "long text": ["x" * 5000 + str(n) + "y" * 5000 for n in range(6)],
        "binary": [bytes([n, 255]) for n in range(6)],
        "list": [[n, None] for n in range(6)],
        "struct": [{"a": n} for n in range(6)],
        "decimal": [Decimal(10**30 + n) for n in range(6)],
        "date": [date(1 + 1999 * n, 1, 1) for n in range(6)],
        "timestamp": [datetime(2020, 1, 1, microsecond=n) for n in range(6)],
        "time": [time(n) for n in range(6)],
        "duration": [timedelta(n) for n in range(6)],
        "boolean": [True, False] * 3,
        "nulls": [None] * 6,
    }

    def build_table(columns):
        # On the right, each column is rotated by one row, and the last row has another key.
        rotated = {name: values[is_right:] + values[:is_right] for name, values in columns.items()}
        return pl.DataFrame({"id": [0, 1, 2, 3, 4, 5 + is_right], **rotated})

    markup_table, types_table = (
        build_table(dict.fromkeys(EDGE_CASE_COLUMNS, labels)),
        build_table(columns_by_type),
    )
    single_row = pl.DataFrame({"id": [1]})
    return dict(zip(EDGE_CASE_TABLES, [markup_table, types_table] * 2, strict=True)) | {
        "same": single_row,
        "retyped": single_row.cast(pl.Int32) if is_right else single_row,
        "long": pl.DataFrame({"id": range(is_right, 2000)}),
        "broken": b"not Parquet" if is_right else single_row,
        "new <b>" if is_right else "dropped <b>": single_row,
    }
