"""The dictionary encoding of a grid's columns."""

import base64
import math
import zlib
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from pudl_diff.views.html.row_coverage import RowCoverage
from pudl_diff.views.html.row_data import serialize_row_grids
from pudl_diff.views.html.row_grids import GridColumn, RowGrid, RowGrids


@pytest.mark.parametrize(
    ("values", "expected_codes", "expected_entries"),
    [
        (pl.Series([3, None, 1, 3, 1]), [2, 0, 1, 2, 1], ["1", "3"]),
        (pl.Series([2**63 - 1, -(2**63)]), [2, 1], [str(-(2**63)), str(2**63 - 1)]),
        (pl.Series([127, -128] * 200, dtype=pl.Int8), [2, 1] * 200, ["-128", "127"]),
        (pl.Series([2**64 - 1, 0], dtype=pl.UInt64), [2, 1], ["0", str(2**64 - 1)]),
        (pl.Series([math.nan, 1.5, None, math.nan]), [2, 1, 0, 2], ["1.5", "NaN"]),
        (pl.Series([1.5, -2.0], dtype=pl.Float16), [2, 1], ["-2.0", "1.5"]),
        (pl.Series([Decimal("10.5"), None, Decimal("9.5")]), [2, 0, 1], ["9.5", "10.5"]),
        (pl.Series([date(2021, 1, 1), date(1960, 1, 1)]), [2, 1], ["1960-01-01", "2021-01-01"]),
        (pl.Series(["b\0", None, "", "b\0"]), [1, 0, 2, 1], [r"b\x00", ""]),
        (pl.Series([None, None], dtype=pl.Int64), [0, 0], []),
        (pl.Series([None, None], dtype=pl.String), [0, 0], []),
    ],
)
def test_serialize_row_grids_encodes_column(values, expected_codes, expected_entries):
    grid = RowGrid("added", len(values), [GridColumn("a", "", values)])
    coverage = RowCoverage(is_complete=True, text="", commands=[])
    [column] = serialize_row_grids(RowGrids([grid], coverage))["grids"][0]["columns"]
    content = zlib.decompress(base64.b64decode(column["data"]))
    assert list(content[: len(values)]) == expected_codes
    assert content[len(values) :].decode().split("\0") == ["null", *expected_entries, ""]
    assert column["valueCount"] == len(expected_entries) + 1
