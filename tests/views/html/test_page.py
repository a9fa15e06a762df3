"""The HTML report, opened from a file in Chromium."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from support.browser import open_monitored_page
from support.html_pages import select_table, wait_for_charts
from support.report_fixtures import (
    EDGE_CASE_COLUMNS,
    EDGE_CASE_TABLES,
    MARKUP,
    build_edge_case_report,
    build_frames_report,
    build_report,
    write_dataset,
)

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.layout import DETAILS_DIRECTORY, REPORT_HTML
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.html import render_html_files, row_scripts

GENERATORS_TABLE = "out_eia__yearly_generators"


@pytest.fixture(scope="module")
def edge_case_report(tmp_path_factory):
    return build_edge_case_report(tmp_path_factory.mktemp("edge_cases"), [render_html_files])


def test_html_report_shows_demo_changes(open_report_page, demo_report):
    page = open_report_page(demo_report)
    assert wait_for_charts(page, "overview-figures") == [
        "7 tables differ",
        "3,651 rows differ",
        "6 columns differ",
    ]
    assert wait_for_charts(page, "table")[0] == "Rows"
    assert wait_for_charts(page, "column")
    expect(page.locator(".verdict")).to_contain_text("Possible defects")
    expect(page.locator(".notice")).to_contain_text(
        [
            "core_pudl__assn_plants_utilities (250 rows)",
            "Differences within tolerance net_generation_mwh in core_eia923__monthly_generation",
        ]
    )
    expect(page.locator(".findings li").first).to_be_visible()
    expect(page.locator("#grids td").first).to_be_visible()
    assert page.locator("#overview a[href*='/pudl/commit/']").count() == 2
    assert page.locator("#overview a[href*='/pudl/compare/']").count() == 1


def test_html_report_selects_table_and_column_and_restores_from_url(open_report_page, demo_report):
    page = open_report_page(demo_report)
    page.get_by_label("Search tables").fill("RECEIPTS")
    expect(page.locator("#table-list tbody tr:visible")).to_have_count(1)
    select_table(page, "core_eia923__fuel_receipts_costs")
    assert "Minimap" not in wait_for_charts(page, "table")
    assert wait_for_charts(page, "column") == ["Distributions"]

    page.get_by_label("Search tables").fill("")
    select_table(page, GENERATORS_TABLE)
    assert "Minimap" in wait_for_charts(page, "table")
    assert wait_for_charts(page, "column") == ["Left against right", "Size of the changes"]

    changed_cells = page.locator("[data-chart=histogram_2d] path[fill='#e5a800']")
    initial_count = changed_cells.count()
    page.get_by_label("density").check()
    expect(changed_cells).not_to_have_count(initial_count)

    page.get_by_label("Column", exact=True).select_option("fuel_type_code_pudl (2,368 changed)")
    page.reload()
    assert wait_for_charts(page, "column") == ["Left against right", "Change in frequency"]
    wait_for_charts(page, "table")
    page.locator("figure.column-selector svg").click(position={"x": 100, "y": 20})
    expect(page.locator("#column-select option:checked")).to_contain_text("capacity_mw")
    expect(page.locator("#column-note")).to_contain_text("all 40 changed values")


def test_table_section_has_one_percentage_per_count(open_report_page, demo_report):
    page = open_report_page(demo_report, f"#table={GENERATORS_TABLE}")
    wait_for_charts(page, "table")
    text = page.locator("#table").text_content()
    for count in ("2,391", "2,368"):
        assert len({*re.findall(rf"{count}[a-z ]*\(([\d.]+%)", text)}) == 1


def test_column_section_groups_categories_by_other_column(open_report_page, tmp_path):
    codes = {"BIT": "coal", "SUB": "coal", "LIG": "coal", "DFO": "oil", "RFO": "oil", "KER": "oil"}
    left = {"id": range(120), "code": [*codes] * 20, "fuel": [*codes.values()] * 20}
    right = left | {"code": ["SUB", "LIG", "BIT", "RFO", "KER", "DFO"] * 20}
    page = open_report_page(build_frames_report(tmp_path, left, right, ["id"], [render_html_files]))
    wait_for_charts(page, "column")
    expect(page.locator("#column-figures")).not_to_contain_text("coal")
    page.get_by_label("Group the categories").select_option("Grouped by fuel")
    expect(page.locator("#column-figures")).to_contain_text("coal")


def test_html_report_fits_narrow_viewport_in_dark_theme(open_report_page, demo_report):
    context_options = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    page = open_report_page(
        demo_report, f"#table={GENERATORS_TABLE}&column=capacity_mw", **context_options
    )
    wait_for_charts(page, "table")
    wait_for_charts(page, "column")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    text_color = page.locator("#overview svg text").first.evaluate("t => getComputedStyle(t).fill")
    assert (
        text_color == page.evaluate("getComputedStyle(document.body).color") == "rgb(227, 232, 239)"
    )


def test_html_report_escapes_names_and_values(open_report_page, edge_case_report):
    page = open_report_page(edge_case_report)
    for name in EDGE_CASE_TABLES:
        select_table(page, name)
        wait_for_charts(page, "table")
        options = page.locator("#column-select option").all_text_contents()
        for index in range(len(options) if edge_case_report.report.tables[name].key_columns else 2):
            page.get_by_label("Column", exact=True).select_option(index=index)
            wait_for_charts(page, "column")
        for link in page.get_by_role("link", name="(Parquet").all():
            url = urlsplit(link.evaluate("a => a.href"))
            assert url.scheme == "file"
            assert Root.at(unquote(url.path)).get_path().is_file()

    select_table(page, MARKUP)
    wait_for_charts(page, "table")
    labels = page.locator("figure.column-selector svg text").all_text_contents()
    assert {*map(format_label, EDGE_CASE_COLUMNS)} <= {*labels}
    expect(page.locator("#grids td", has_text=MARKUP).first).to_be_visible()
    page.locator("figure.column-selector svg").hover(position={"x": 100, "y": 20})
    expect(page.locator("#vg-tooltip-element")).to_contain_text("unchanged")
    assert page.locator("img, b").count() == 0


def test_table_section_explains_missing_row_differences(open_report_page, edge_case_report):
    page = open_report_page(edge_case_report)
    expect(page.locator(".verdict")).to_contain_text("Some tables failed")
    for name, expected_text in {
        "broken": edge_case_report.report.tables["broken"].error,
        "long": "weren't compared",
        "retyped": "Int32",
        "same": "No row of this table differs",
    }.items():
        select_table(page, name)
        expect(page.locator("#table")).to_contain_text(expected_text)
        expect(page.locator("#column")).to_be_hidden()


def test_verdict_shows_parity_and_run_error(open_report_page, tmp_path):
    page = open_report_page(
        build_frames_report(tmp_path, {"a": [1]}, {"a": [1]}, renderers=[render_html_files])
    )
    wait_for_charts(page, "overview")
    expect(page.locator(".verdict")).to_contain_text("No differences")
    expect(page.locator("#table")).to_be_hidden()

    page = open_report_page(
        build_report(tmp_path / "left", tmp_path / "missing", tmp_path / "out", [render_html_files])
    )
    expect(page.locator(".verdict")).to_contain_text("missing doesn't exist")


def test_html_report_shows_counts_without_profiles(open_report_page, tmp_path):
    saved = build_frames_report(tmp_path, {"id": [1], "a": [1]}, {"id": [1], "a": [2]}, ["id"])
    newer_fields = {"tables": {"t": {"profile_path", "key", "unexpected"}}}
    format_1_1_report = PudlDiffReport.model_validate(saved.report.model_dump(exclude=newer_fields))
    ReportDirectory(saved.root).add_files(
        render_html_files(SavedReport(format_1_1_report, saved.root))
    )
    page = open_report_page(saved)
    assert wait_for_charts(page, "table") == ["Rows", "Changes by column"]
    expect(page.locator("#table-unavailable")).to_contain_text("no sample")


def test_html_report_loads_from_bucket(browser, s3, tmp_path):
    build_frames_report(
        tmp_path, {"id": [1], "fuel": ["coal"]}, {"id": [1], "fuel": ["wind"]}, ["id"]
    )
    build_report(
        tmp_path / "left", tmp_path / "right", f"{s3.create_bucket()}/report", [render_html_files]
    )
    base_url = f"{s3.endpoint}/bucket/report/"
    with open_monitored_page(browser, allowed_url_prefix=base_url) as page:
        page.goto(base_url + REPORT_HTML)
        wait_for_charts(page, "column")
        expect(page.locator("td.highlighted")).to_have_text(["coal", "wind"])


def test_html_report_shows_counts_and_error_for_corrupt_sample(open_report_page, tmp_path):
    saved = build_frames_report(tmp_path, {"a": [1]}, {"a": [2]})
    saved.root.write(saved.read_profile("t").sample_path, b"not Parquet")
    ReportDirectory(saved.root).add_files(render_html_files(saved))
    page = open_report_page(saved)
    assert wait_for_charts(page, "table") == ["Rows"]
    expect(page.locator("#table-unavailable")).to_contain_text("t.sample.parquet")


@pytest.mark.parametrize("scheme", ["file", "http"])
def test_page_works_without_its_directory(browser, s3, demo_report, tmp_path, scheme):
    url = Path(shutil.copy(demo_report.root.get_path(REPORT_HTML), tmp_path)).as_uri()
    if scheme == "http":
        Root.at(s3.create_bucket()).write(REPORT_HTML, demo_report.root.read(REPORT_HTML))
        url = f"{s3.endpoint}/bucket/{REPORT_HTML}"
    with open_monitored_page(browser, allowed_url_prefix=url) as page:
        page.goto(f"{url}#table={GENERATORS_TABLE}&column=capacity_mw")
        assert wait_for_charts(page, "column")
        expect(page.locator("#anomalies article").first).to_be_visible()
        expect(page.locator(".findings li").first).to_be_visible()
        expect(page.locator("#grids td").first).to_be_visible()
        expect(page.locator("#size-limits")).to_have_count(0)


def test_first_screen_links_anomalies_and_breaking_changes(open_report_page, demo_report):
    page = open_report_page(demo_report, viewport={"width": 375, "height": 667})
    for selector in (".verdict", ".highlights.alert > ul a", ".highlights.removed > ul a"):
        expect(page.locator(selector).first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    expect(page.locator("#table-list")).to_contain_text("2,391 changed")
    page.locator(".highlights.removed summary").click()
    page.locator(".highlights li", has_text="natural_gas").first.get_by_role("link").click()
    expect(page).to_have_url(re.compile("&column=fuel_type_code_pudl&rows$"))
    expect(page.locator("#grids td.highlighted").first).to_have_text("gas")
    expect(page.locator("#rows h2")).to_be_in_viewport()


def test_embedded_values_stay_text(open_report_page, tmp_path):
    text = "</script><!--<script><img src=x>"
    left, right = {"id": [1], "v": ["a"]}, {"id": [1], "v": [text]}
    page = open_report_page(build_frames_report(tmp_path, left, right, ["id"], [render_html_files]))
    expect(page.locator("td.highlighted")).to_have_text(["a", text])
    assert page.locator("img").count() == 0


def build_random_report(directory, row_counts):
    generator = np.random.default_rng(0)
    sides = [
        write_dataset(
            directory / side,
            {
                name: pl.DataFrame({"id": range(count), "v": generator.random(count)})
                for name, count in row_counts.items()
            },
            {name: ["id"] for name in row_counts},
        )
        for side in ("left", "right")
    ]
    return build_report(*sides, directory / "out", [render_html_files])


def test_page_loads_rows_over_embedding_limit_from_file(open_report_page, tmp_path, monkeypatch):
    monkeypatch.setattr(row_scripts, "MAX_EMBEDDED_ROW_BYTES", 20_000)
    saved = build_random_report(tmp_path, {"large": 5_000, "small": 10})
    page = open_report_page(saved, "#table=large")
    expect(page.locator("#size-limits")).to_contain_text("Those of 1 table load from")
    expect(page.locator(".row-count")).to_have_text("5,000 rows")

    shutil.rmtree(saved.root.get_path(DETAILS_DIRECTORY))
    page = open_report_page(saved, "#table=large", ignored_errors=["ERR_FILE_NOT_FOUND"])
    expect(page.locator("#rows")).to_contain_text(f"can't load {DETAILS_DIRECTORY}/")
    select_table(page, "small")
    expect(page.locator(".row-count")).to_have_text("10 rows")


def test_html_files_fit_size_budget_and_state_omitted_rows(open_report_page, tmp_path, monkeypatch):
    monkeypatch.setattr(row_scripts, "MAX_HTML_BYTES", 4_000_000)
    monkeypatch.setattr(row_scripts, "MAX_EMBEDDED_ROW_BYTES", 300_000)
    saved = build_random_report(tmp_path, {"a": 60_000, "b": 60_000, "c": 60_000, "small": 10})
    directory = saved.root.get_path()
    paths = [directory / REPORT_HTML, *directory.rglob("*.js")]
    assert sum(path.stat().st_size for path in paths) <= 4_000_000
    page = open_report_page(saved, "#table=a")
    expect(page.locator("#size-limits")).to_contain_text("part of the differing rows of 3 tables")
    expect(page.locator("#row-coverage")).to_contain_text("size limit allows")
    expect(page.locator("#row-coverage")).to_contain_text("of 60,000 differing rows")
    select_table(page, "small")
    expect(page.locator("#row-coverage")).to_contain_text("all 10 differing rows")
