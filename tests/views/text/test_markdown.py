"""The Markdown summary."""

import html
import re

import pytest
from markdown_it import MarkdownIt
from support.tables import write_dataset

from pudl_diff import compare_datasets
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.text.markdown import render_markdown_summary

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
EXPECTED_TAGS = {"h2", "h3", "p", "ul", "li", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def compare_changed_table(tmp_path, name, column="v", value="new"):
    roots = (
        write_dataset(tmp_path / side, {name: {"id": [1], column: [cell]}}, {name: ["id"]})
        for side, cell in (("a", "old"), ("b", value))
    )
    return compare_datasets(*roots)


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x>",
        "[a](b) ![c](d)",
        "a|b",
        "`x` *y* ~~z~~",
        "_core__x_ y__",
        "# h",
        "- a",
        "1. a",
        "    code",
        "&amp; \\",
        "@all #1",
    ],
)
def test_markdown_summary_escapes_names_and_values(tmp_path, text):
    rendered = RENDERER.render(compare_changed_table(tmp_path, text, text, text).to_markdown())
    assert set(re.findall(r"<(\w+)", rendered)) <= EXPECTED_TAGS
    assert "@all" not in rendered
    unescaped = html.unescape(rendered).replace("\u2060", "")
    assert f"<td>{text}</td>" in unescaped
    assert f'<li>{format_label(text)}: 1 row (100%), "old" → "{text}"</li>' in unescaped


def test_markdown_summary_of_378_tables_is_within_comment_size_limit(tmp_path):
    saved = compare_changed_table(tmp_path, "t").saved
    names = [f"out_eia923__monthly_generation_fuel_by_generator_source_{n}" for n in range(378)]
    report = saved.report.model_copy(
        update={"tables": dict.fromkeys(names, saved.report.tables["t"])}
    )
    text = render_markdown_summary(SavedReport(report, saved.root))
    assert len(text) <= 65_536
    assert all(f"|{name}|" in text for name in names)
