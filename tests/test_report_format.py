"""The JSON report against its published schema, and against reports of earlier versions."""

import json
from pathlib import Path

import jsonschema
import pytest
from pydantic import ValidationError
from support.tables import run_command, write_dataset

from pudl_diff import compare_datasets, open_report
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.report_directory.row_reader import DifferingRows
from pudl_diff.report_schema import generate_schema_files, report_json_schema

DOCS = Path(__file__).parents[1] / "docs"
RELEASED = Path(__file__).with_name("released_reports")
SINCE_1_2 = {
    "report": "unbuilt_tables expected_drops unused_rules dropped_tables verdict",
    "table": "key ignored_columns descriptor_changes "
    "expected unexpected warnings profile_path status",
}


@pytest.fixture
def report_path(tmp_path):
    for side, last in (("a", 3), ("b", 4)):
        table = {"id": [1, 2, last], "v": ["secret", f"secret {last}", "secret"]}
        write_dataset(
            tmp_path / side,
            {"keyed": table, "keyless": table, "bad": table, side: table},
            {"keyed": ["id"]},
        )
    (tmp_path / "b/bad.parquet").write_bytes(b"")
    compare_datasets(tmp_path / "a", tmp_path / "b", output=tmp_path / "out")
    return tmp_path / "out/pudl_diff_report.json"


@pytest.mark.parametrize("name", generate_schema_files())
def test_generated_schema_files_are_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == generate_schema_files()[name], (
        "Run: make schema"
    )


def test_report_matches_schema_omits_values_and_round_trips(report_path):
    text = report_path.read_text()
    jsonschema.validate(json.loads(text), report_json_schema())
    assert "secret" not in text.replace(str(report_path.parents[1]), "")
    assert PudlDiffReport.model_validate_json(text).model_dump(mode="json") == json.loads(text)


def test_derived_fields_are_ignored_on_loading(report_path):
    report = PudlDiffReport.model_validate(
        json.loads(report_path.read_text()) | {"is_identical": True, "verdict": "parity"}
    )
    assert (report.is_identical, report.verdict) == (False, "error")
    summary = report.summary
    assert (summary.failed_tables, summary.rows_added, summary.rows_changed) == (["bad"], 3, 1)


def test_format_1_1_report_opens_and_can_be_replaced(report_path):
    report = json.loads(report_path.read_text()) | {"schema_version": "1.1.0"}
    for record, kind in [
        (report, "report"),
        *((table, "table") for table in report["tables"].values()),
    ]:
        for field in SINCE_1_2[kind].split():
            del record[field]
    report_path.write_text(json.dumps(report))
    for path in [*report_path.parent.glob("pudl_diff_details/*"), *report_path.parent.glob("*.md")]:
        path.unlink()

    table = open_report(report_path)["keyed"]
    assert table.report.unexpected == {"rows_added": 1, "rows_removed": 1, "values_changed": 1}
    assert [rows["id"].to_list() for rows in (table.removed(), table.changed(), table.added())] == [
        [3],
        [2],
        [4],
    ]
    assert "v: 1 row changed" in run_command("--from-report", report_path, "--html").stdout
    compare_datasets(
        report_path.parents[1] / "a", report_path.parents[1] / "a", output=report_path.parent
    )
    assert not list(report_path.parent.glob("*.parquet"))


@pytest.mark.parametrize(
    "directory", sorted(RELEASED.iterdir()), ids=lambda directory: directory.name
)
def test_report_of_each_format_version_opens_completely(directory, tmp_path):
    diff = open_report(directory)
    assert diff.headline == "Fail: 2 of 3 tables changed, 1 table dropped."
    assert "mw: 2 rows (40.0%), multiplied by 1,000" in diff["plants"].findings
    assert "Expected: 1 row added (a new year)" in diff["keyless"].findings
    assert diff["plants"].changed()["mw (right)"].to_list() == [3000, 4000]
    assert diff.saved.read_sample(diff["plants"].profile).height == 4
    assert run_command("--from-report", directory, "-o", tmp_path, "--html").exit_code == 1
    assert (tmp_path / "pudl_diff_report.html").exists()


@pytest.mark.parametrize(
    ("version", "verdict", "is_limited", "has_manifest"),
    [
        ("1.1.0", "parity", False, False),
        ("1.2.0", "parity", True, True),
        ("1.3.0", "parity_with_notes", False, True),
    ],
)
def test_migration_keeps_verdict_through_copies(version, verdict, is_limited, has_manifest):
    data = json.loads((RELEASED / "1.2.0/pudl_diff_report.json").read_text())
    table = next(table for table in data["tables"].values() if table["is_identical"])
    table["descriptor_changes"] = [{"aspect": "unit", "only_in_left": ["MW"], "only_in_right": []}]
    table["warnings"] = ["No descriptor was found."]
    data["options"]["tables"] = ["*"]
    data |= {"schema_version": version, "tables": {"a": table}, "tables_only_in_left": []}
    report = PudlDiffReport.model_validate_json(json.dumps(data))
    assert (report.verdict, report.is_limited) == (verdict, is_limited)
    assert report.has_manifest == has_manifest
    assert report.tables["a"].warning_details[0].kind == "no_descriptor"
    assert PudlDiffReport.model_validate_json(report.model_dump_json()) == report


def test_migration_applies_rule_tolerances_to_rows(tmp_path):
    for side, values in (("a", [1.0, 1.0]), ("b", [1.1, 5.0])):
        table = {"id": [1, 2], "mw": values, "side": [side, side]}
        write_dataset(tmp_path / side, {"plants": table}, {"plants": ["id"]})
    rules = {"tables": {"*": {"tolerance": {"mw": {"atol": 0.5}}}}}
    compare_datasets(tmp_path / "a", tmp_path / "b", output=tmp_path / "out", rules=rules)
    path = tmp_path / "out/pudl_diff_report.json"
    data = json.loads(path.read_text()) | {"schema_version": "1.3.0"}
    del data["tables"]["plants"]["column_tolerances"]
    path.write_text(json.dumps(data))
    saved = open_report(path).saved
    table, profile = saved.report.tables["plants"], saved.read_profile("plants")
    [rows] = DifferingRows(saved, table, profile, tmp_path).iter_batches("changed")
    assert rows.sort("left:id")["differs:mw"].to_list() == [False, True]


@pytest.mark.parametrize("tables", [None, [], {"a": None}, {"a": {"warnings": 1}}])
def test_migration_rejects_invalid_tables(tables):
    data = json.loads((RELEASED / "1.2.0/pudl_diff_report.json").read_text())
    with pytest.raises(ValidationError, match="tables"):
        PudlDiffReport.model_validate(data | {"tables": tables})
