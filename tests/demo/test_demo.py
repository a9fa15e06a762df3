import subprocess
import sys
from pathlib import Path

from pudl_diff.dataset_report.dataset import PudlDiffReport


def run_demo(directory):
    return subprocess.run(
        [sys.executable, "-m", "pudl_diff.demo"], cwd=directory, capture_output=True, text=True
    )


def test_demo_reports_expected_changes_regardless_of_environment(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("PUDL_DIFF_LEFT_ROOT", s3.create_bucket())
    monkeypatch.setenv("PUDL_DIFF_RUN", "false")
    result = run_demo(tmp_path)

    assert (result.returncode, result.stderr, s3.requests) == (0, "", [])
    page = Path(result.stdout.splitlines()[-1])
    assert page.name == "pudl_diff_report.html" and page.is_file()
    assert len(list(page.parents[1].glob("*/pudl_diff_report.json"))) == 2
    report = PudlDiffReport.model_validate_json(page.with_suffix(".json").read_bytes())
    generators = report.tables["out_eia__yearly_generators"]
    assert (generators.rows.added, generators.rows.removed) == (500, 7)
    assert generators.column_changes["capacity_mw"] == 40
    assert report.dropped_tables == ["core_pudl__assn_plants_utilities"]
    assert report.summary.schema_changed_tables == ["core_eia860__scd_plants"]
    assert report.tables["core_eia923__monthly_generation"].is_identical
    assert report.tables["core_eia923__fuel_receipts_costs"].key_columns == []
    assert generators.history.classification == "unusual"
    assert report.tables["core_eia923__fuel_receipts_costs"].history.classification == "recurring"
    assert report.lineage["out_eia__yearly_plants"] == ["_out_eia__plants_utilities"]
    assert (page.parent / "pudl_diff_summary.txt").is_file()
    [anomaly] = report.tables["core_eia923__fuel_receipts_costs"].anomalies
    assert (anomaly.kind, anomaly.columns) == ("level_shift", ["fuel_received_units"])
    assert all(anomaly.columns == ["capacity_mw"] for anomaly in generators.anomalies)
    output = " ".join(result.stdout.split())
    assert output.index("ANOMALY") < output.index("CHANGED")
    for finding in (
        "7 rows removed in 2017",
        "500 rows added in 2025, a new year",
        'fuel_type_code_pudl: 2,368 rows (43.1%), "gas" → "natural_gas"',
        "capacity_mw: 40 rows (0.73%), multiplied by 1,000",
    ):
        assert finding in output


def test_demo_rejects_directory_with_other_files(tmp_path):
    (tmp_path / "demo_output/build").mkdir(parents=True)
    result = run_demo(tmp_path)
    assert result.returncode == 2
    assert "contains other files" in result.stderr
    assert [path.name for path in tmp_path.glob("demo_output/**/*")] == ["build"]
