"""The summary in the terminal."""

from dataclasses import replace

from support.report_fixtures import build_report
from support.tables import write_table

from pudl_diff.views.text.terminal import format_report


def test_terminal_hides_descriptor_warning_of_identical_table_by_kind(tmp_path):
    write_table(tmp_path / "data/t.parquet", {"id": [1]})
    saved = build_report(tmp_path / "data", tmp_path / "data", tmp_path / "report")
    warnings = saved.report.tables["t"].warning_details
    assert [warning.kind for warning in warnings] == ["no_descriptor"]
    warnings[0] = warnings[0].model_copy(update={"message": "Reworded"})
    assert "Reworded" not in format_report(saved)
    warnings[0] = warnings[0].model_copy(update={"kind": "other"})
    assert "Reworded" in format_report(replace(saved))  # `saved` caches its findings
