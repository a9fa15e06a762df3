"""The grouped changes, the lineage graph and the history in the HTML report."""

from itertools import pairwise

import polars as pl
import pytest
from playwright.sync_api import expect
from support.html_pages import PHONE_VIEWPORTS, upload_report
from support.report_fixtures import MARKUP, write_dataset

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.layout import REPORT_HTML
from pudl_diff.views.html import render_html_files
from pudl_diff.views.html.lineage import compute_lineage_layout

BUILD_COUNT = 9
NO_ENTRY_NOTE = "This comparison is not among these builds."
SOURCE_TABLE = f"source {MARKUP}"
LINEAGE = {"middle": ["asset"], "asset": [SOURCE_TABLE], "leaf": ["middle"], "noisy": []}


def write_build(directory, day):
    """`noisy` changes and grows every day. One owner changes in three tables on the last day."""
    owner = "<b>New owner</b>" if day == BUILD_COUNT else "Old owner"
    owners = pl.DataFrame({"id": range(4), "owner": [owner, "a", "b", "c"]})
    noisy = pl.DataFrame({"id": range(20 + day), "n": day})
    tables = dict.fromkeys([SOURCE_TABLE, "middle", "leaf"], owners) | {"noisy": noisy}
    date = f"2026-06-{day + 1:02}"
    return write_dataset(
        directory / date,
        tables,
        {name: ["id"] for name in tables},
        id=f"build-{day}",
        created=f"{date}T08:00:00+00:00",
        git_sha=f"{day}" * 40,
        git_tags=[f"nightly-{date}"],
    )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("series")
    builds = [write_build(directory, day) for day in range(BUILD_COUNT + 1)]
    saved = None
    for left, right in pairwise(builds):
        saved = run_comparison(
            open_dataset(Root.at(left)),
            open_dataset(Root.at(right)),
            Root.at(directory / f"report-{right.name}"),
            ComparisonRequest(lineage=LINEAGE, history_roots=[saved.root] if saved else []),
            renderers=[render_html_files] if right == builds[-1] else [],
        )
    return saved


@pytest.mark.parametrize("location", ["file", "bucket"])
def test_page_shows_groups_lineage_and_history(open_report_page, report, location, request):
    source = report if location == "file" else upload_report(report, request.getfixturevalue("s3"))
    page = open_report_page(source)
    group = page.locator(".group")
    expect(group).to_be_in_viewport()
    expect(group).to_contain_text("<b>New owner</b>")
    expect(group).to_contain_text("3 tables, 3 rows")
    expect(group.locator("li", has_text="starts here").locator("a")).to_have_text(SOURCE_TABLE)

    nodes = page.locator("#lineage-nodes a")
    expect(nodes).to_have_text([SOURCE_TABLE, "middle", "leaf", "noisy"])
    expect(page.locator("#lineage-graph path")).to_have_count(2)
    for node in nodes.all()[:3]:
        node.click()
        expect(page.locator(".table-name strong")).to_have_text(node.inner_text())
    expect(page.locator(".findings")).to_contain_text(f"first change in {BUILD_COUNT} builds")

    page.get_by_role("button", name="History").click()
    heatmap_row = page.locator("#history-heatmap li").first
    expect(heatmap_row).to_contain_text(f"{BUILD_COUNT} of {BUILD_COUNT}")
    assert heatmap_row.locator("path.level-1").get_attribute("d").count("M") == BUILD_COUNT
    heatmap_row.locator(".cells").click()
    expect(page.locator(".table-name strong")).to_have_text("noisy")
    expect(page.locator(".findings")).to_contain_text("changed in 8 of the last 8 builds")
    expect(page.locator(".value-axis").first.locator("span")).to_have_text(["29", "21"])
    expect(page.get_by_text(NO_ENTRY_NOTE)).to_have_count(0)
    page.get_by_text("Builds and commits").click()
    last_build = page.locator("#table-history tbody tr").first
    expect(last_build).to_contain_text("1 added, 28 changed")
    assert last_build.get_by_role("link").get_attribute("href").endswith("/commit/" + "9" * 40)
    assert page.locator("img, b").count() == 0


def test_history_notes_comparison_without_entry(open_report_page, report, tmp_path):
    left, right = (open_dataset(Root.at(write_build(tmp_path, day))) for day in (2, 5))
    saved = run_comparison(
        left,
        right,
        Root.at(tmp_path / "report"),
        ComparisonRequest(history_roots=[report.root]),
        renderers=[render_html_files],
    )
    assert saved.report.history.entry_label is None
    page = open_report_page(saved, "#table=noisy")
    expect(page.locator("#table-history")).to_contain_text(NO_ENTRY_NOTE)
    page.get_by_role("button", name="History").click()
    expect(page.locator("#history")).to_contain_text(NO_ENTRY_NOTE)


def test_explanation_views_fit_phone(open_report_page, report):
    page = open_report_page(report, "#table=noisy", viewport=PHONE_VIEWPORTS[0])
    expect(page.locator("#table-history")).to_be_visible()
    page.get_by_role("button", name="History").click()
    expect(page.locator("#history-heatmap .cells").first).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORTS[0]["width"]


def test_lineage_shows_scroll_hint_only_if_too_wide(open_report_page, report):
    page = open_report_page(report, viewport=PHONE_VIEWPORTS[0])
    expect(page.locator("#lineage .scroll-hint")).to_be_visible()
    page.set_viewport_size({"width": 1600, "height": 900})
    expect(page.locator("#lineage .scroll-hint")).to_be_hidden()


def test_main_page_has_no_cell_values_of_groups(report):
    assert b"Old owner" not in report.root.read(REPORT_HTML)


@pytest.mark.parametrize(
    "parents",
    [
        {"a": [], "b": [], "c": ["a", "b"], "d": ["a"], "e": ["c", "d"], "f": []},
        {"a": ["c"], "b": ["a"], "c": ["b"], "d": ["c"]},
    ],
    ids=["diamond", "cycle"],
)
def test_compute_lineage_layout_routes_no_edge_through_another_node(parents):
    layout = compute_lineage_layout(parents)
    nodes = {node.name: node for node in layout.nodes}
    assert nodes.keys() == parents.keys()
    assert {edge[:2] for edge in layout.edges} == {(p, c) for c in parents for p in parents[c]}
    for edge in layout.edges:
        parent, child = nodes[edge.parent], nodes[edge.child]
        top, bottom = sorted([parent.y, child.y])
        assert [n for n in layout.nodes if n.x == parent.x and top <= n.y <= bottom] == [parent]
