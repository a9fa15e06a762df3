"""The search of all tables in the HTML report, in Chromium."""

import polars as pl
import pytest
from playwright.sync_api import expect
from support.html_pages import read_grid
from support.report_fixtures import build_frames_report, build_report, write_dataset

from pudl_diff.views.html import render_html_files, row_scripts

KEYS = {"plants": ["plant_id_eia"], "costs": ["plant_id_eia"], "capped": ["plant_id_eia"]}


def build_tables(is_right):
    ids = pl.DataFrame({"plant_id_eia": [47, 470, 4700], "n": int(is_right)})
    tables = {
        "plants": ids.with_columns(plant_name_eia=pl.Series(["Barry", "Comanche", "Gadsden"])),
        "costs": ids,
        "capped": pl.DataFrame({"plant_id_eia": range(1000, 1030), "n": int(is_right)}),
        "fuels": pl.DataFrame({"code": [int(is_right)]}),
    }
    return tables if is_right else tables | {"dropped": ids}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("entities")
    sides = [write_dataset(directory / str(s), build_tables(s), KEYS) for s in (False, True)]
    return build_report(*sides, directory / "report", [render_html_files], max_output_rows=5)


@pytest.mark.parametrize("query", ["plant_id_eia=470", "comanche"])
def test_search_lists_each_table_of_entity(open_report_page, report, query):
    page = open_report_page(report, f"#filter={query}")
    results = page.locator("#entity-results")
    expect(results).to_have_attribute("aria-busy", "false")
    assert sorted(results.locator(".table-matches > h3").all_inner_texts()) == [
        f"{name}: 1 row with plant_id_eia=470" for name in ("costs", "plants")
    ]
    expect(results.locator("td.key")).to_have_text(["470", "470"])
    expect(results.locator(".callout", has_text="only in part").locator("a")).to_have_text("capped")
    expect(results.locator(".callout", has_text="compared").locator("a")).to_have_text("dropped")
    results.get_by_role("link", name="costs").click()
    expect(page.locator("#row-status")).to_contain_text("1 row matches")
    assert [row["plant_id_eia"] for row in read_grid(page, "changed")] == ["470"]


def test_search_names_unknown_column_and_invalid_value(open_report_page, report):
    page = open_report_page(report)
    for query, expected in {
        "plant=470": "No table's differing rows have a column named “plant”.",
        "plant_id_eia=<b>": "Expected a number for the column “plant_id_eia”, but got “<b>”.",
    }.items():
        page.get_by_label("Search all tables").fill(query)
        page.keyboard.press("Enter")
        expect(page.locator("#entity-results")).to_contain_text(expected)


def test_search_states_unreachable_rows(open_report_page, tmp_path, monkeypatch):
    monkeypatch.setattr(row_scripts, "MAX_EMBEDDED_ROW_BYTES", 0)
    left, right = (build_tables(side)["costs"] for side in (False, True))
    saved = build_frames_report(tmp_path, left, right, KEYS["costs"], [render_html_files])
    (script,) = saved.root.get_path().rglob("rows-*.js")
    script.write_text("")
    results = open_report_page(saved, "#filter=plant_id_eia=470").locator("#entity-results")
    expect(results.get_by_role("status")).to_have_text("No table could be searched.")
    expect(results.locator(".callout a")).to_have_text(list(saved.report.tables))
