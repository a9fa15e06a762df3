"""Opening the HTML report in Chromium, and reading what it shows."""

import csv
from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect

from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.layout import REPORT_HTML
from support.browser import open_monitored_page

PHONE_VIEWPORTS = [{"width": 360, "height": 740}, {"width": 740, "height": 360}]


@contextmanager
def create_page_opener(browser):
    """Yield a function that opens the page of a saved report, or of a directory's URL."""
    with ExitStack() as stack:

        def open_report_page(source, fragment="", **options):
            base_url = source if isinstance(source, str) else source.root.get_path().as_uri()
            page = stack.enter_context(
                open_monitored_page(browser, allowed_url_prefix=base_url, **options)
            )
            page.goto(f"{base_url}/{REPORT_HTML}{fragment}")
            return page

        yield open_report_page


def upload_report(saved, store):
    """Copy the directory of `saved` to a bucket of `store`, and return its HTTP URL."""
    bucket_url, directory = store.create_bucket(), saved.root.get_path()
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        (Root.at(bucket_url) / "report").write(str(path.relative_to(directory)), path.read_bytes())
    return f"{store.endpoint}/bucket/report"


def wait_for_charts(page, section):
    """Wait until each figure of `section` has a visible mark, and return their titles."""
    page.wait_for_function(
        """(section) => {
            const figures = [...document.querySelectorAll(`#${section} figure`)];
            const hasSize = (mark) => mark.getBBox().width > 0 && mark.getBBox().height > 0;
            return figures.length && figures.every((figure) =>
                figure.ariaBusy === "false"
                && [...figure.querySelectorAll(".mark-rect path, .mark-symbol path")]
                    .some(hasSize));
        }""",
        arg=section,
    )
    return page.locator(f"#{section} figure h3").all_inner_texts()


def select_table(page, name):
    page.locator("#table-list").get_by_role("link", name=name, exact=True).click()
    expect(page.locator(".table-name strong")).to_have_text(name)


def filter_rows(page, query):
    """Type `query` in the search box, and wait until the rows reflect it."""
    expect(page.locator("#grids")).to_have_attribute("aria-busy", "false")
    page.get_by_label("Filter these rows").fill(query)
    page.wait_for_function(
        "(query) => (new URLSearchParams(location.hash.slice(1)).get('filter') ?? '') === query",
        arg=query,
    )


def read_grid(page, kind):
    """Return the rows on the current page of the grid of `kind`, as dicts of text by heading."""
    return page.locator(f".grid.{kind}").evaluate(
        """(grid) => [...grid.querySelectorAll("tbody tr")].map((row) => Object.fromEntries(
            [...grid.querySelectorAll("th")].map((heading, index) =>
                [heading.textContent, row.cells[index].textContent])))"""
    )


def download_csv_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
