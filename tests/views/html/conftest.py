"""A page opener and one demo report for all tests of the HTML report."""

import shutil

import pytest
from support.html_pages import create_page_opener
from support.report_fixtures import build_demo_report

from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.views.html import render_html_files


@pytest.fixture
def open_report_page(browser):
    with create_page_opener(browser) as open_report_page:
        yield open_report_page


@pytest.fixture(scope="session")
def demo_report(tmp_path_factory):
    """The demo's report, moved to another directory, with both datasets deleted."""
    directory = tmp_path_factory.mktemp("demo")
    moved_directory = tmp_path_factory.mktemp("moved") / "a report #1"
    build_demo_report(directory, [render_html_files]).root.get_path().rename(moved_directory)
    shutil.rmtree(directory)
    return SavedReport.open(Root.at(moved_directory))
