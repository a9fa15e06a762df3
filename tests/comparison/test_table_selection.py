"""Missing tables, table selections and skipped paths, in the verdict and in every view."""

import json

import pytest
from support.tables import run_command, write_dataset, write_table

from pudl_diff import assert_same, compare_datasets, open_report
from pudl_diff.report_directory.redaction import redact_report
from pudl_diff.views.html.fragments import render_verdict

TABLE = {"id": [1, 2]}


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset(tmp_path / "full", dict.fromkeys("abc", TABLE))
    write_dataset(tmp_path / "build/parquet", dict.fromkeys("ab", TABLE))


def render_views(result):
    return [" ".join(str(result).split()), result.to_markdown(), str(render_verdict(result.report))]


@pytest.mark.parametrize(
    ("environment", "is_allowed", "expected_unbuilt"),
    [
        ({}, False, []),
        ({}, True, ["c"]),
        ({"PUDL_OUTPUT": "build"}, False, ["c"]),
        ({"PUDL_OUTPUT": "full"}, False, []),
        ({"PUDL_OUTPUT": "build", "GIT_TAG": "nightly-2026-09-16"}, False, []),
    ],
)
def test_missing_table_rule_is_shared_by_command_and_api(
    monkeypatch, environment, is_allowed, expected_unbuilt
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    flags = ["--allow-missing-tables"] if is_allowed else []
    result = run_command("-l", "full", "-r", "build/parquet", "-o", "out", *flags)
    assert result.exit_code == (0 if expected_unbuilt else 1)
    assert open_report("out").report.unbuilt_tables == expected_unbuilt
    with compare_datasets("full", "build/parquet", allow_missing_tables=is_allowed) as diff:
        assert diff.report.unbuilt_tables == expected_unbuilt


def test_assert_same_accepts_missing_table_only_when_allowed(monkeypatch):
    monkeypatch.setenv("PUDL_OUTPUT", "build")
    assert_same("full", "build/parquet", allow_missing_tables=True)
    with pytest.raises(AssertionError, match="1 table not built"):
        assert_same("full", "build/parquet")


@pytest.mark.parametrize(
    ("left", "selection", "expected_text"),
    [
        ("full", {"tables": "a"}, "Limited to 1 of 3 tables (2 not selected)."),
        ("full", {"tables": ["a", "c"]}, "Limited to 2 of 3 tables (1 not selected)."),
        ("full/a.parquet", {}, "Limited to 1 of 2 tables (1 not selected)."),
        ("full", {"tables": "c", "right_table": "a"}, "1 table on each side (2 not selected)."),
    ],
)
def test_limited_run_is_stated_in_every_view(left, selection, expected_text):
    with compare_datasets(left, "build/parquet", **selection) as result:
        assert result.report.is_limited
        assert all(expected_text in view for view in render_views(result))


def test_selection_of_every_table_is_not_limited():
    with compare_datasets("full", "build/parquet", tables="*") as result:
        assert not result.report.is_limited
        assert "Limited" not in result.headline


def test_format_1_2_selection_is_limited_without_count(tmp_path):
    report = compare_datasets("full", "full", tables="a", output="out").report
    fields = report.model_dump(mode="json", exclude={"unselected_table_count", "is_limited"})
    text = json.dumps(fields | {"schema_version": "1.2.0"})
    (tmp_path / "out/pudl_diff_report.json").write_text(text)
    assert open_report("out").headline.endswith("Limited to the tables matching a.")


def test_skipped_path_is_named_in_every_view_and_redacted(tmp_path):
    descriptor = {"resources": [{"name": "a", "path": "a.parquet"}]}
    (tmp_path / "full/datapackage.json").write_text(json.dumps(descriptor))
    write_table(tmp_path / "full/<i>extra/part.parquet", TABLE)
    with compare_datasets("full", "full") as result:
        assert result.verdict == "parity_with_notes"
        assert result.headline.endswith("Skipped 1 path: <i>extra.")
        text, markdown, html = render_views(result)
    assert all(
        "Skipped on the left" in view and "extra (" in view for view in (text, markdown, html)
    )
    assert "<i>" not in markdown + html
    reasons = {"extra": f"a link to {tmp_path}/other/extra"}
    report = result.report.model_copy(
        update={"skipped_in_left": reasons, "skipped_in_right": reasons}
    )
    assert str(tmp_path) not in redact_report(report).model_dump_json()
    with pytest.raises(AssertionError, match="Skipped 1 path"):
        assert_same("full", "full")
