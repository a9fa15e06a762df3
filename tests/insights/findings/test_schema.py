"""Findings about columns, types, keys and descriptors."""

import json

import polars as pl
import pytest
from support.report_fixtures import build_frames_report, build_report, write_dataset
from support.tables import write_table

from pudl_diff.insights.findings.schema import describe_descriptor_changes, list_schema_changes


def build_schema(unit="MW", parent="plants"):
    reference = {"resource": parent, "fields": ["id"]}
    return {
        "fields": [{"name": "id"}, {"name": "x", "unit": unit}],
        "primaryKey": ["id"],
        "foreignKeys": [{"fields": ["id"], "reference": reference}],
    }


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"unit": "kW"}, "The unit of x changed from MW to kW"),
        ({"parent": "units"}, "The foreign keys gained id → units(id) and lost id → plants(id)"),
    ],
)
def test_descriptor_change_is_noted_for_equal_data(tmp_path, change, expected):
    for side, schema in (("left", build_schema()), ("right", build_schema(**change))):
        write_table(tmp_path / side / "t.parquet", {"id": [1], "x": [1.0]})
        resources = [{"name": "t", "path": "t.parquet", "schema": schema}]
        (tmp_path / side / "datapackage.json").write_text(json.dumps({"resources": resources}))
    report = build_report(tmp_path / "left", tmp_path / "right", tmp_path / "report").report
    assert [f.text for f in describe_descriptor_changes(report.tables["t"])] == [expected]
    assert report.verdict == "parity_with_notes"


def test_list_schema_changes_includes_columns_types_and_keys(tmp_path):
    left = pl.DataFrame({"id": [1], "state": ["CO"], "removed_column": [1]})
    right = left.select("id", pl.col("state").cast(pl.Categorical))
    saved = build_frames_report(tmp_path / "columns", left, right, ["id"])
    assert list(list_schema_changes(saved.report.tables["t"], saved.read_profile("t"))) == [
        ("removed", "column", "removed_column", "present", "absent"),
        ("changed", "type", "state", "String", "Categorical"),
    ]
    tables = {"t": pl.DataFrame({"a": [1], "b": [2]})}
    sides = [write_dataset(tmp_path / key, tables, {"t": [key]}) for key in "ab"]
    table = build_report(*sides, tmp_path / "report").report.tables["t"]
    assert list(list_schema_changes(table, None)) == [
        ("changed", "key", "", "only here: a", "only here: b")
    ]
