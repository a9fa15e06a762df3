"""The row grid escapes look-alike values as the text views do."""

import polars as pl
from playwright.sync_api import expect
from support.html_pages import read_grid
from support.report_fixtures import build_report, write_dataset

from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.utilities.labels import escape_lookalikes
from pudl_diff.views.html import render_html_files

PAIRS = [
    ("Pe\xf1a", "Pen\u0303a"),
    ("CT1", "\u0421T1"),
    ("a", "a\ufe0f"),
    ("a b", "a\xa0b"),
    ("a\nb", r"a\nb"),
    ("\U0001d400", "\U0001d5d4"),
    ("Penuelas", "Peñuelas"),
    ("東京", "大阪"),
]


def test_grid_escapes_lookalikes(open_report_page, tmp_path):
    sides = [
        write_dataset(
            tmp_path / name, {"t": pl.DataFrame({"v": values}).with_row_index("id")}, {"t": ["id"]}
        )
        for name, values in zip(("left", "right"), zip(*PAIRS, strict=True), strict=True)
    ]
    page = open_report_page(build_report(*sides, tmp_path / "out", [render_html_files]), "#table=t")
    page.locator("#row-coverage").scroll_into_view_if_needed()
    expect(page.locator(".grid.changed tbody tr")).to_have_count(len(PAIRS))
    assert [[row["v left"], row["v right"]] for row in read_grid(page, "changed")] == [
        [escape_control_characters(text) for text in escape_lookalikes(*pair)] for pair in PAIRS
    ]
