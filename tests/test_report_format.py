"""The JSON report against its published schema, and against reports of earlier versions."""

import json
from pathlib import Path

import jsonschema
import pytest
from support.tables import run_command, write_dataset

from pudl_diff import compare_datasets, open_report
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.report_schema import generate_schema_files, report_json_schema
from pudl_diff.utilities.formatting import format_bytes, format_percentage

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
    for path in [*report_path.parent.glob("pudl_diff_details/*"), report_path.with_suffix(".md")]:
        path.unlink()

    table = open_report(report_path)["keyed"]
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


def test_formatting_rounds_sizes_and_percentages_at_boundaries():
    assert [format_bytes(n, signed=True) for n in (0, -999, 999_950, 10**13)] == [
        "0 B",
        "-999 B",
        "+1.0 MB",
        "+10000.0 GB",
    ]
    assert [format_percentage(n, 10**9) for n in (0, 7, 10**9 - 7, 10**9)] == [
        "0%",
        "<0.01%",
        ">99.9%",
        "100%",
    ]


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
