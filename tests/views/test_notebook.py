"""The notebook: every table through `app.run`, and its controls in Chromium."""

import importlib.util
import math
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import open_monitored_page
from support.report_fixtures import (
    MARKUP,
    build_demo_report,
    build_edge_case_report,
    build_frames_report,
    build_report,
)

from pudl_diff.demo.data import write_demo_data
from pudl_diff.views.notebook.form import parse_notebook_arguments

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "pudl-diff.py"
FORM_FIELDS = ("report", "left", "right", "table")


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def page(browser, working_directory):
    """One session for all tests, since starting one takes longer than any of them."""
    demo = build_demo_report(working_directory)
    with socket.socket() as port_probe:
        port_probe.bind(("127.0.0.1", 0))
        port = port_probe.getsockname()[1]
    command = [sys.executable, "-m", "marimo", "run", NOTEBOOK, "--headless", "--port", str(port)]
    xdg_directories = dict.fromkeys(
        ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"], str(working_directory)
    )
    with subprocess.Popen(
        [*command, "--", "--report", str(demo.root)],
        env=os.environ | xdg_directories | {"MARIMO_SKIP_UPDATE_CHECK": "1"},
        stdin=subprocess.DEVNULL,
    ) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None
                time.sleep(0.1)
            url = f"http://127.0.0.1:{port}/"
            with open_monitored_page(browser, allowed_url_prefix=url) as page:
                page.goto(url)
                yield page
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def run_notebook():
    """Return a function that runs every cell, and returns the outputs' HTML and the variables."""
    spec = importlib.util.spec_from_file_location("notebook", NOTEBOOK)
    notebook = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(notebook)

    def run_cells(**fields):
        arguments = dict.fromkeys(FORM_FIELDS, "") | {k: str(v) for k, v in fields.items()}
        outputs, variables = notebook.app.run(defs={"arguments": arguments})
        return [output.text for output in outputs if output is not None], variables

    return run_cells


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def submit_form(page, **fields):
    for name in FORM_FIELDS:
        page.get_by_placeholder(name, exact=True).fill(str(fields.get(name, "")))
    page.get_by_role("button", name="Show", exact=True).click()


def select_option(page, dropdown_label, option):
    page.locator(f"marimo-dropdown[data-label*={dropdown_label}] button").first.click()
    page.get_by_role("option", name=option).click()


def expect_chart_text(page, text):
    expect(page.locator("svg.marks").get_by_text(text).first).to_be_attached()


def test_notebook_opens_report_argument_and_selects_table_and_column(page, working_directory):
    headings = ["Overview", re.compile("changes? in several tables"), "Tables", "History"]
    headings += ["One table", "One column", "Rows", "Your own work"]
    expect(page.get_by_role("heading", level=2)).to_have_text(headings)
    expect(page.locator(".group").first).to_contain_text("utility_name_eia")
    expect_chart_text(page, "Differing rows: ")
    expect_chart_text(page, "differing rows")
    select_option(page, "Column", "fuel_type_code_pudl")
    for text in ("1,111", "first row", "natural_gas"):
        expect_chart_text(page, text)
    page.get_by_placeholder("Search...").fill("receipts")
    expect(page.locator("marimo-table tbody tr")).to_have_count(1)
    rows = page.frame_locator("iframe")
    expect(rows.locator("td.highlighted.right").first).to_have_text("natural_gas")
    rows.get_by_label("Filter these rows").fill("2017-01-01")
    expect(rows.locator(".grid.added tbody tr:visible")).to_have_count(0)

    select_option(page, "Group", "a JSON mapping")
    page.locator("marimo-text-area textarea").fill('{"gas": "fossil"}')
    page.locator("marimo-text-area textarea").blur()
    expect_chart_text(page, "fossil: gas")
    select_option(page, "Group", "no grouping")

    select_option(page, "Column", "capacity_mw")
    expect_chart_text(page, "~ changed (tallest bar")
    page.get_by_role("switch").click()
    expect(page.get_by_text("in other columns, all 2,602 unchanged rows")).to_be_visible()

    select_option(page, "Table", "core_eia__entity_plants")
    expect(page.get_by_text("No row of this table differs.")).to_be_visible()

    shutil.rmtree(working_directory / "public")
    shutil.rmtree(working_directory / "build")
    select_option(page, "Table", "core_eia923__fuel_receipts_costs")
    expect_chart_text(page, "+ added rows, right")
    expect(rows.locator(".grid.paired td.highlighted.left").first).to_have_text("null")
    page.get_by_role("switch").click()
    expect(page.get_by_text("Continuing without unchanged rows")).to_be_visible()
    expect_chart_text(page, "+ added rows, right")


def test_notebook_escapes_names_and_values(page, tmp_path):
    submit_form(page, report=build_edge_case_report(tmp_path).root)
    expect(page.locator(".table-name strong")).to_have_text(MARKUP)
    expect_chart_text(page, MARKUP)
    rows = page.frame_locator("iframe")
    expect(rows.get_by_role("cell", name=MARKUP).first).to_be_visible()
    assert page.locator("img[src*=x]").count() == rows.locator("img").count() == 0

    select_option(page, "Table", "__proto__")
    expect(rows.get_by_role("cell", name=str(2**63 - 1)).first).to_be_attached()
    select_option(page, "Column", "floats")
    expect_chart_text(page, "1e+308")
    select_option(page, "Table", "broken")
    expect(page.get_by_text("weren't compared").first).to_be_visible()


def test_notebook_compares_two_roots_after_invalid_report_path(page, tmp_path):
    submit_form(page, report=tmp_path / "missing")
    expect(page.get_by_text("contains no finished report")).to_be_visible()
    expect(page.locator("marimo-callout-output")).to_have_count(1)
    expect(page.get_by_role("heading", level=2)).to_have_count(0)
    expect(page.get_by_text(re.compile("ancestor", re.IGNORECASE))).to_have_count(0)

    left, right = (
        {
            "id": [1],
            "a_type": [f"Natural Gas Fired {kind} Turbine"],
            "b_time": [datetime(2020, 1, 1, microsecond=microsecond, tzinfo=UTC)],
            "c_number": [number],
        }
        for kind, microsecond, number in (("Steam", 0, math.inf), ("Combustion", 5000, math.nan))
    )
    build_frames_report(tmp_path, left, right, ["id"])
    submit_form(page, left=f" {tmp_path / 'left'} ", right=tmp_path / "right", table="t")
    expect(page.get_by_text("1 row differs")).to_be_visible()
    for column, texts in {
        "a_type": ["…Steam Turbine", "…Combustion Turbine"],
        "b_time": ["5 ms", "(UTC)"],
        "c_number": ["+inf", "NaN"],
    }.items():
        select_option(page, "Column", column)
        for text in texts:
            expect_chart_text(page, text)


def test_notebook_defines_row_frames_as_variables(run_notebook, tmp_path):
    saved = build_frames_report(
        tmp_path, {"id": [1, 2], "n": [5, 6]}, {"id": [2, 3], "n": [7, 8]}, ["id"]
    )
    outputs, variables = run_notebook(report=f' "{saved.root}"\n')
    rows = {name: sorted(variables[name].collect().rows()) for name in ("left", "right", "joined")}
    assert rows == {"left": [(1, 5), (2, 6)], "right": [(2, 7), (3, 8)], "joined": [(2, 6, 7)]}
    assert "contain every differing row" in outputs[-1]


def test_notebook_defines_inferred_pairs_as_variable(run_notebook, tmp_path):
    left = {"name": [f"plant {n}" for n in range(50)], "code": range(50), "mw": [1.5] * 50}
    saved = build_frames_report(tmp_path, left, left | {"mw": [2.5] + [1.5] * 49})
    _, variables = run_notebook(report=saved.root)
    pairs = variables["pairs"].collect()
    assert pairs.select("name (left)", "mw (left)", "mw (right)").rows() == [("plant 0", 1.5, 2.5)]


def build_capped_report(directory):
    data = write_demo_data(directory)
    sides = data.public_root / "nightly", data.pudl_output / "parquet"
    return build_report(*sides, directory / "capped", max_output_rows=5)


@pytest.mark.parametrize("build", [build_demo_report, build_edge_case_report, build_capped_report])
def test_notebook_opens_every_table(run_notebook, tmp_path, build):
    saved = build(tmp_path)
    assert len(saved.report.tables) > 5
    for name, table in saved.report.tables.items():
        outputs, variables = run_notebook(report=saved.root, table=name)
        assert variables["detail"].name == name
        if table.rows is None:
            assert variables["left"] is None
            continue
        is_complete = True
        for side, row_count in (("left", table.rows.removed), ("right", table.rows.added)):
            is_complete &= len(variables[side].collect()) == row_count + table.rows.changed
        assert ("every differing row" in outputs[-1]) == is_complete
        if not is_complete and table.key_columns:
            joined_row_count = len(variables["joined"].collect())
            assert f">{joined_row_count} of {table.rows.changed:,}<" in outputs[-1]


def test_notebook_shows_error_of_run_that_compared_nothing(run_notebook, tmp_path):
    outputs, variables = run_notebook(left=tmp_path / "absent", right=tmp_path)
    assert variables["diff"].verdict == "error"
    assert "absent" in outputs[-1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (["report", "left", "right"], "Both report and left and right are set"),
        (["report", "right"], "Both report and right are set"),
        (["left"], "Only left is set"),
        (["table"], "Only table is set"),
        (["report", "table"], "no comparison of the table"),
    ],
)
def test_notebook_shows_one_error_for_unusable_input(run_notebook, tmp_path, fields, message):
    saved = build_frames_report(tmp_path, {"n": [1]}, {"n": [1]})
    (_form, error), variables = run_notebook(**dict.fromkeys(fields, saved.root))
    assert message in error
    assert variables["diff"] is None


def test_parse_notebook_arguments_keeps_text_and_reports_unknown_option(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["notebook", "--report", "2025_01", "--table=007"])
    assert [*parse_notebook_arguments().values()] == ["2025_01", "", "", "007"]
    monkeypatch.setattr(sys, "argv", ["notebook", "--reprot", "a"])
    assert "--reprot" in parse_notebook_arguments()["error"]
