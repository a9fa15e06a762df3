"""The HTML report: one page, and scripts in the details directory with each table's data."""

from pudl_diff.views.html.page import render_html_files

__all__ = ["render_html_files"]
