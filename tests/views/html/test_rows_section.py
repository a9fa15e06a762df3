"""The Rows section and the navigation of the HTML report, in Chromium."""

import math
import shlex
import shutil
import subprocess
import sys
from datetime import date, timedelta
from urllib.parse import quote

import polars as pl
import pytest
from playwright.sync_api import expect
from support.html_pages import (
    PHONE_VIEWPORTS,
    download_csv_rows,
    filter_rows,
    read_grid,
    select_table,
    upload_report,
    wait_for_charts,
)
from support.report_fixtures import build_frames_report, build_report, write_dataset

from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.layout import DETAILS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.utilities.labels import escape_lookalikes
from pudl_diff.views.html import render_html_files
from pudl_diff.views.html.row_grids import MAX_ROWS

LONG_TABLE = "it's $(long)"
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "a;=1"]
LOOKALIKE_PAIRS = [
    ("Pe\xf1a", "Pen\u0303a"),
    ("CT1", "\u0421T1"),
    ("a", "a\ufe0f"),
    ("a b", "a\xa0b"),
    ("a\nb", r"a\nb"),
    ("\U0001d400", "\U0001d5d4"),
    ("Penuelas", "Peñuelas"),
    ("東京", "大阪"),
]


def build_tables(is_right):
    plants = pl.DataFrame({"id": range(MAX_ROWS)}).with_columns(
        name=pl.format("Plant {}x", "id"),
        mw=pl.col("id") + is_right * 1_000_000,
        fuel=pl.when((pl.col("id") == 99_998) & is_right)
        .then(pl.lit("wind"))
        .otherwise(pl.lit("coal")),
    )
    long = pl.DataFrame({"id": range(3 * is_right, MAX_ROWS + 50), "n": int(is_right)})
    values = pl.DataFrame(
        {
            "id": range(7),
            "n": [-int(is_right)] * 7,
            "duration": [
                timedelta(days=2),
                None,
                *(timedelta(seconds=s) for s in (9, -5, 600, 0.005, 3600)),
            ],
            "ratio": [math.nan, None, math.inf, -math.inf, 10.0, 9.0, -1.0],
            "=text": FORMULAS,
            "note": ["", None, "null", 'a "b",\nc', "É", "x\0y", "z"],
        }
    )
    edits = pl.DataFrame({"name": [f"Mine {n}" for n in range(60)]}).with_columns(
        tons=pl.int_range(60) * 7,
        state=pl.format("S{}", pl.int_range(60) % 9),
        day=pl.int_range(60) + 900,
        cost=pl.when(pl.int_range(60) < 20).then(5 * is_right).otherwise(0)
        + pl.int_range(60) * 100,
    )
    tables = {"plants": plants, LONG_TABLE: long, "values": values, "edits": edits}
    if is_right:
        return tables
    return tables | {
        "values": values.with_columns(old=pl.lit("gone")),
        "dropped": edits.select("day").head(12),
    }


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rows")
    keys = {name: ["id"] for name in ("plants", LONG_TABLE, "values")}
    sides = [
        write_dataset(directory / str(side), build_tables(side), keys) for side in (False, True)
    ]
    return build_report(*sides, directory / "the report's", [render_html_files])


def run_printed_commands(page, directory):
    """Run the commands of the coverage statement in a shell, and return the last one's output."""
    function = f'pudl_diff() {{ {shlex.quote(sys.executable)} -m pudl_diff "$@"; }}'
    for command in page.locator("#row-coverage pre").all_inner_texts():
        result = subprocess.run(
            ["bash", "-c", f"{function}; {command}"],
            cwd=directory,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode < 2, result.stderr
    return result.stdout


@pytest.mark.parametrize("location", ["file", "bucket"])
def test_rows_section_searches_sorts_and_pages_all_rows(
    open_report_page, report, location, request
):
    source = report if location == "file" else upload_report(report, request.getfixturevalue("s3"))
    page = open_report_page(source, "#table=plants")
    expect(page.locator("#row-coverage")).to_contain_text("cover all 100,000 differing rows")
    filter_rows(page, "COAL 87654x")
    (row,) = read_grid(page, "changed")
    assert (row["id"], row["mw left"], row["mw right"]) == ("87654", "87654", "1087654")

    page.keyboard.press("Enter")  # the next search gets a history entry of its own
    filter_rows(page, "")
    page.get_by_role("button", name="Next").click()
    assert read_grid(page, "changed")[0]["id"] == "20"
    page.get_by_role("button", name="Last").click()
    expect(page.locator(".pager")).to_contain_text("99,981\N{EN DASH}100,000 of 100,000")
    page.get_by_role("button", name="name", exact=True).click()
    page.get_by_role("button", name="name", exact=True).click()
    assert read_grid(page, "changed")[0]["name"] == "Plant 99999x"

    page.get_by_label("Column", exact=True).select_option("fuel (1 changed)")
    assert [row["id"] for row in read_grid(page, "changed")] == ["99998"]
    assert [row["fuel (right)"] for row in download_csv_rows(page)] == ["wind"]
    page.get_by_role("button", name="Show 99,999 more").click()
    expect(page.locator(".row-count")).to_have_text("100,000 rows")

    page.go_back()
    expect(page.locator(".row-count")).to_have_text("1 of 100,000 rows")
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Filter these rows")).to_have_value("COAL 87654x")
    page.reload()
    expect(page.locator("#row-status")).to_contain_text("1 row matches")


def test_rows_section_finds_each_multiplied_row_of_demo(open_report_page, demo_report):
    page = open_report_page(demo_report, "#table=out_eia__yearly_generators&column=capacity_mw")
    expect(page.locator("#row-status")).to_contain_text("40 rows match")
    rows = download_csv_rows(page)
    ratios = [float(row["capacity_mw (right)"]) / float(row["capacity_mw (left)"]) for row in rows]
    assert ratios == pytest.approx([1000] * 40)


def test_rows_section_states_limit_and_command(open_report_page, report, tmp_path):
    page = open_report_page(report, f"#table={quote(LONG_TABLE)}")
    coverage = page.locator("#row-coverage")
    expect(coverage).to_contain_text(
        "only 100,000 of 100,050 differing rows: 99,997 of 100,047 changed, 3 of 3 removed"
    )
    assert shlex.split(coverage.locator("pre").inner_text()) == [
        *("pudl_diff", LONG_TABLE, "--from-report", f"{report.root.get_path()}/"),
        *("--where", "TRUE"),
    ]


def test_rows_section_states_cap_and_commands_that_print_all_rows(open_report_page, tmp_path):
    left = pl.DataFrame({"id": range(30), "n": range(1000, 1030)})
    saved = build_frames_report(
        tmp_path / "a 'b' $c",
        left,
        left.with_columns(n=-pl.col("n")),
        ["id"],
        [render_html_files],
        max_output_rows=5,
    )
    page = open_report_page(saved)
    expect(page.locator("#row-coverage")).to_contain_text("only 5 of 30 differing rows")
    expect(page.locator("#row-coverage")).to_contain_text("capped at 5 rows")
    expect(page.get_by_role("link", name="Old values of 30 changed rows")).to_contain_text(
        "capped at 5 of these 30"
    )
    output = run_printed_commands(page, tmp_path)
    assert all(f"-{n}" in output for n in left["n"])


def test_coverage_example_condition_is_valid(open_report_page, tmp_path):
    left = pl.DataFrame({"order": range(300)}).select(
        pl.duration(seconds=pl.col("order") + 61).alias("duration"), "order", n=0
    )
    right, key = left.with_columns(n=1), ["duration"]
    saved = build_frames_report(tmp_path, left, right, key, [render_html_files], max_output_rows=5)
    page = open_report_page(saved)
    hint = page.locator("#row-coverage p").last
    expect(hint).to_contain_text("such as")
    condition = hint.inner_text().partition("such as ")[2].removesuffix(".")
    assert condition.startswith("""'"order" = """)
    page.locator("#row-coverage pre").last.evaluate(
        "(pre, condition) => pre.textContent = pre.textContent.replace('TRUE', condition)",
        condition,
    )
    assert condition.strip("'").rpartition(" ")[2] in run_printed_commands(page, tmp_path)


def test_search_accepts_values_as_findings_print_them(open_report_page, tmp_path):
    names = ["Otter Point", "Point Otter", "Ridge, North", "Mill (old)", 'a "b"', "Goldfield"]
    left = pl.DataFrame({"id": range(70, 76), "name": names, "n": 0})
    saved = build_frames_report(
        tmp_path, left, left.with_columns(n=1), ["id", "name"], [render_html_files]
    )
    page = open_report_page(saved, f"#table={next(iter(saved.report.tables))}")
    for query, expected in {
        "otter point": names[:2],
        '"Otter Point"': names[:1],
        "(71, Point Otter)": names[1:2],
        '(72, "Ridge, North")': names[2:3],
        "(72, Ridge, North)": names[2:3],
        "(75, Go…ld)": names[5:],
        "mill (old)": names[3:4],
        '"(old)"': names[3:4],
        'a "b': names[4:5],
        "(75)": names[5:],
    }.items():
        filter_rows(page, query)
        assert [row["name"] for row in read_grid(page, "changed")] == expected, query


def test_search_matches_conditions_and_keys_exactly(open_report_page, tmp_path):
    left = pl.DataFrame(
        {
            "plant": [3, 3, 13, 1, 2**53, 2**53 + 1],
            "unit": ["1", "11", "1", "3", "G 1", "G1"],
            "day": [date(2019 + index, 6, 1) for index in range(6)],
            "mw": [1.0, 9.5, 10.0, None, -math.inf, math.nan],
            "n": range(6),
        }
    )
    right = left.with_columns(n=pl.col("n") + 100)
    saved = build_frames_report(tmp_path, left, right, ["plant", "unit"], [render_html_files])
    page = open_report_page(saved, f"#table={next(iter(saved.report.tables))}")
    for query, expected in {
        "plant=3": "01",
        "plant = 3, unit=1": "0",
        f"plant={2**53 + 1}": "5",
        "plant!=3 plant<14": "23",
        'unit="g 1"': "4",
        "mw=1": "0",
        "mw=9..10": "12",
        "mw<=1": "04",
        "mw=null": "3",
        "mw=NaN": "5",
        "mw=-inf": "4",
        "day=2020..2021": "12",
        "day>2023-06": "5",
        "n=2": "2",
        "n=102": "2",
        "(3, 1)": "0",
        "(1, 3)": "3",
        "(3, 3)": "",
    }.items():
        filter_rows(page, query)
        actual = sorted(row["n left"] for row in read_grid(page, "changed"))
        assert actual == list(expected), query
    for query, expected in {
        "plan=3": "These rows have no column named “plan”. Similar names: plant.",
        "mw>big": "Expected a number for the column “mw”, but got “big”.",
        "mw=": "Expected a value after “mw=”.",
    }.items():
        filter_rows(page, query)
        expect(page.locator("#row-status")).to_have_text(expected)


def test_address_keeps_sort(open_report_page, report):
    page = open_report_page(report, "#table=values&rows")
    expect(page.locator(":focus")).to_have_text("Rows")
    for _ in range(2):
        page.get_by_role("button", name="id", exact=True).click()
    assert page.url.endswith("#table=values&sort=id&order=desc")
    page.reload()
    expect(page.locator("th[aria-sort=descending]")).to_have_text("id")
    assert [row["id"] for row in read_grid(page, "changed")] == list("6543210")


def test_schema_table_shows_both_sides_on_phone(open_report_page, tmp_path):
    left = pl.DataFrame({"id": [1], "net_generation_mwh": [1]})
    right = left.cast({"net_generation_mwh": pl.Float64})
    saved = build_frames_report(tmp_path, left, right, ["id"], [render_html_files])
    schema = open_report_page(saved, viewport=PHONE_VIEWPORTS[0]).locator(".schema")
    expect(schema.locator("td").last).to_have_text("Float64")
    assert schema.evaluate("(element) => element.scrollWidth <= element.clientWidth")


def test_grid_sorts_by_value_with_nulls_last(open_report_page, report):
    page = open_report_page(report, "#table=values")
    for column, expected_values in {
        "duration": ["-5s", "5ms", "9s", "10m", "1h", "2d"],
        "ratio": ["-inf", "-1.0", "9.0", "10.0", "inf", "NaN"],
    }.items():
        for step in (1, -1):
            page.get_by_role("button", name=column, exact=True).click()
            values = [row[column] for row in read_grid(page, "changed")]
            assert values == [*expected_values[::step], "null"]
    page.get_by_role("button", name="id", exact=True).click()
    notes = [row["note"] for row in read_grid(page, "changed")]
    assert notes == ['""', "null", '"null"', 'a "b",\\nc', "É", "x\\x00y", "z"]
    for query, expected_ids in {"é": ["4"], "sum(": ["3"], ".*": []}.items():
        filter_rows(page, query)
        assert [row["id"] for row in read_grid(page, "changed")] == expected_ids


def test_csv_download_escapes_formulas_and_keeps_numbers(open_report_page, report):
    page = open_report_page(report, "#table=values")
    rows = download_csv_rows(page)
    assert [row["'=text"] for row in rows] == [
        *("'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'\t'=1", "' =1", "a;'=1")
    ]
    assert {row["n (right)"] for row in rows} == {"-1"}
    assert (rows[3]["ratio"], rows[3]["note"]) == ("-inf", 'a "b",\nc')


def test_rows_section_shows_inferred_pairs_side_by_side(open_report_page, report):
    page = open_report_page(report, "#table=edits&column=cost&filter=Mine+13")
    expect(page.locator(".grid.paired h3")).to_contain_text("Inferred")
    row = next(row for row in read_grid(page, "paired") if row["name"] == "Mine 13")
    assert (row["cost left"], row["cost right"]) == ("1300", "1305")
    expect(page.locator("#row-coverage")).to_contain_text("all 40 differing rows")


def test_page_shows_notice_for_unknown_and_dropped_names(open_report_page, report):
    page = open_report_page(report)
    expect(page.locator("#table-list tr", has_text="dropped")).to_contain_text("12 rows")
    for fragment, expected_text in {
        "table=values&column=nope": "column named “nope”",
        "table=values&column=old": "The column old was removed",
        "table=dropped": "12 rows",
        "table=<b>nope": "no table named “<b>nope”",
    }.items():
        page.evaluate("(fragment) => location.hash = fragment", fragment)
        expect(page.locator("#table-notice")).to_contain_text(expected_text)
        expect(page.locator("#table-notice")).to_be_in_viewport()
    expect(page.locator(".table-name, #rows:visible, #column:visible")).to_have_count(0)
    select_table(page, "values")
    expect(page.locator("#table-notice")).to_be_hidden()
    expect(page.locator("#column option", has_text="old")).to_contain_text("removed")


def test_keyboard_focus_follows_navigation(open_report_page, report):
    page = open_report_page(report)
    page.get_by_label("Search tables").fill("changed")  # only tables that have a Rows section
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    name = page.locator(":focus").inner_text()
    assert name == page.locator("#table-list a:visible").nth(1).inner_text()
    page.keyboard.press("Tab")
    expect(page.locator("#table-list :focus")).to_have_count(0)
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_have_text(f"Table {name}")
    page.get_by_role("button", name="Rows", exact=True).press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Filter these rows")).to_be_focused()
    page.go_back()
    expect(page.locator("#table-list :focus")).to_have_text(name)


@pytest.mark.parametrize("viewport", PHONE_VIEWPORTS, ids=["portrait", "landscape"])
def test_grid_shows_key_with_values_on_phone(open_report_page, demo_report, viewport):
    fragment = "#table=out_eia__yearly_generators&column=capacity_mw"
    page = open_report_page(demo_report, fragment, viewport=viewport)
    row = page.locator(".grid.changed tbody tr").first
    wait_for_charts(page, "table")
    wait_for_charts(page, "column")
    row.scroll_into_view_if_needed()
    cells = row.locator(".key, .highlighted.right, .left-value").all()
    assert len(cells) >= 5
    for cell in cells:
        expect(cell).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    hint = page.locator("[data-chart=minimap] .scroll-hint")
    expect(hint).to_be_visible(visible=viewport["width"] < viewport["height"])


def test_page_loads_large_rows_on_demand(open_report_page, tmp_path):
    left = pl.DataFrame({"id": range(60_000)}).with_columns(**dict.fromkeys("abcdefghi", 0))
    saved = build_frames_report(tmp_path, left, left.with_columns(a=1), ["id"], [render_html_files])
    page = open_report_page(saved)
    wait_for_charts(page, "column")
    expect(page.locator("#grids")).to_have_attribute("aria-busy", "true")
    page.get_by_role("button", name="Rows", exact=True).click()
    expect(page.locator(".row-count")).to_have_text("60,000 rows")


def test_page_shows_rows_of_report_without_details_directory(open_report_page, report, tmp_path):
    ignore = shutil.ignore_patterns(DETAILS_DIRECTORY, "*.html", "plants*", "it's*")
    directory = shutil.copytree(report.root.get_path(), tmp_path / "copy", ignore=ignore)
    saved = SavedReport.open(Root.at(directory), allow_missing_files=True)
    ReportDirectory(saved.root).add_files(render_html_files(saved))
    page = open_report_page(saved, "#table=values&column=n")
    expect(page.locator("#overview .callout")).to_contain_text(DETAILS_DIRECTORY)
    expect(page.locator("#row-status")).to_contain_text("7 rows match")
    select_table(page, "plants")
    expect(page.locator("#row-coverage")).to_contain_text("only 0 of 100,000")


def test_grid_escapes_lookalikes(open_report_page, tmp_path):
    sides = [
        write_dataset(
            tmp_path / name, {"t": pl.DataFrame({"v": values}).with_row_index("id")}, {"t": ["id"]}
        )
        for name, values in zip(("left", "right"), zip(*LOOKALIKE_PAIRS, strict=True), strict=True)
    ]
    page = open_report_page(build_report(*sides, tmp_path / "out", [render_html_files]), "#table=t")
    page.locator("#row-coverage").scroll_into_view_if_needed()
    expect(page.locator(".grid.changed tbody tr")).to_have_count(len(LOOKALIKE_PAIRS))
    assert [[row["v left"], row["v right"]] for row in read_grid(page, "changed")] == [
        [escape_control_characters(text) for text in escape_lookalikes(*pair)]
        for pair in LOOKALIKE_PAIRS
    ]
