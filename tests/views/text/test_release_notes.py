"""The release notes."""

import json
import re
from datetime import date

import pytest
from markdown_it import MarkdownIt
from support.tables import run_command, write_dataset

from pudl_diff import compare_datasets
from pudl_diff.errors import SettingsError

TABLE = "core_eia923__fuel"


def build_table(years, fuel, scale):
    rows = [(index, year) for year in years for index in range(40)]
    return {
        "id": [index for index, _ in rows],
        "report_date": [date(year, 1, 1) for _, year in rows],
        "fuel": [fuel if index % 2 else "coal" for index, _ in rows],
        "net_mwh": [(index + 1.5) * (scale if year == 2021 else 1) for index, year in rows],
    }


@pytest.fixture
def roots(tmp_path):
    keys = {TABLE: ["id", "report_date"]}
    before = {TABLE: build_table([2020, 2021], "gas", 1), "obsolete": {"a": [1]}}
    after = {
        TABLE: build_table([2020, 2021, 2022], "natural_gas", 1.1),
        "core_ferc1__plants": {"b": ["x", "y"]},
    }
    return write_dataset(tmp_path / "a", before, keys), write_dataset(tmp_path / "b", after, keys)


def test_sections_describe_changes_in_order(roots):
    notes = compare_datasets(*roots).to_release_notes()
    _, breaking, new, revised, metadata = notes.split("### ")
    assert "`obsolete`: dropped. Remove" in breaking
    assert "Filters on `gas` no longer match the relabelled rows; use `natural_gas`" in breaking
    assert f"- `eia923`\n  - `{TABLE}`: new data for 2022. 40 rows." in new
    assert "- `ferc1`\n  - `core_ferc1__plants`: new table. 2 rows." in new
    assert "`net_mwh`: 40 rows; multiplied by 1.1; in 2021, total 840 → 924 (+10.0%)" in revised
    assert metadata == "Sources and metadata\n\nNone found.\n"
    assert not re.search(r"\b(left|right|Fail)\b|~", notes)


def test_command_prints_saved_file_and_selects_tables(roots, tmp_path):
    output, option = tmp_path / "out", ("--format", "release-notes")
    result = run_command("-l", roots[0], "-r", roots[1], "-o", output, *option)
    assert result.stdout == (output / "pudl_diff_release_notes.md").read_text("utf-8-sig")
    selected = run_command("*eia923*", "--from-report", output, *option).stdout
    assert TABLE in selected
    assert "obsolete" not in selected
    assert run_command("--from-report", output, "--where", "id = 1", *option).exit_code == 2
    run_command("--from-report", output, "-o", tmp_path / "copy")
    assert (tmp_path / "copy/pudl_diff_release_notes.md").read_text("utf-8-sig") == result.stdout


def test_shared_change_is_merged_unless_tables_are_selected(tmp_path):
    keys = {"a": ["id"], "b": ["id"]}
    before = {name: {"id": [1, 2, 3, 4]} for name in keys}
    after = {"a": {"id": [1]}, "b": {"id": [1, 2, 3]}}
    result = compare_datasets(
        write_dataset(tmp_path / "old", before, keys), write_dataset(tmp_path / "new", after, keys)
    )
    [line] = re.findall("- .*", result.to_release_notes())
    assert line.startswith("- `a`, `b`: rows removed.")
    assert line.endswith("In `a`: 3 rows (75.0%).")
    assert re.search(r"- `b`: .* 1 row \(25.0%\)", result.to_release_notes("*"))


def test_unknown_table_is_rejected(roots):
    with pytest.raises(SettingsError, match="No table of the report matches 'obsolet'"):
        compare_datasets(*roots).to_release_notes("obsolet")


def test_unreadable_table_is_named(roots):
    (roots[1] / f"{TABLE}.parquet").write_bytes(b"truncated")
    notes = compare_datasets(*roots).to_release_notes()
    assert f"**Not compared because of an error:** `{TABLE}`" in notes


def test_metadata_changes_do_not_affect_verdict(tmp_path):
    for side, number in (("a", 1), ("b", 2)):
        field = {"name": "v", "description": f"<b>{number}", "constraints": {"minimum": number}}
        descriptor = {
            "sources": [{"name": "eia923", "doi": f"10.5281/zenodo.{number}"}, "malformed"],
            "resources": [{"name": "t", "description": side, "schema": {"fields": [field]}}],
        }
        root = write_dataset(tmp_path / side, {"t": {"v": [5]}})
        (root / "datapackage.json").write_text(json.dumps(descriptor))
    result = compare_datasets(tmp_path / "a", tmp_path / "b")
    notes = result.to_release_notes()
    assert result.report.verdict == "parity"
    assert "DOI of `eia923` changed from `10.5281/zenodo.1` to `10.5281/zenodo.2`" in notes
    assert "the minimum of `v` changed from `1` to `2`" in notes
    assert "the description changed. From `a` to `b`" in notes
    assert "&lt;b&gt;2" in MarkdownIt().render(notes)


def test_long_release_is_truncated_and_counted(tmp_path):
    columns = {f"`<i>[{index}](x)": [index] for index in range(380)}
    before = write_dataset(tmp_path / "a", {"t": {"id": [1], **columns}}, {"t": ["id"]})
    after = write_dataset(tmp_path / "b", {"t": {"id": [1]}}, {"t": ["id"]})
    result = compare_datasets(before, after)
    notes = result.to_release_notes()
    assert len(notes) < 4_000
    assert f"Not listed: {380 - notes.count(' dropped.')} more changes in 1 table." in notes
    assert result.to_release_notes("t").count(" dropped.") == 380
    assert not re.search("<i>|<a ", MarkdownIt().render(notes))
