"""A report's text files display as UTF-8, whether or not their content type has a charset."""

import json

import pytest
from support.loopback import Reply
from support.tables import run_command, write_dataset

TABLE = "centrales_é"
COLUMN = "puissance_électrique"
TEXT_FILES = ["pudl_diff_summary.txt", "pudl_diff_report.md"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoding")
    left, right = (
        write_dataset(directory / name, {TABLE: {"id": [1], COLUMN: [value]}}, {TABLE: ["id"]})
        for name, value in (("left", "Genève"), ("right", "東京"))
    )
    assert run_command("-l", left, "-r", right, "-o", directory / "report").exit_code == 1
    return directory / "report"


@pytest.mark.parametrize(
    ("name", "output_format"), list(zip(TEXT_FILES, ["text", "markdown"], strict=True))
)
def test_text_file_is_displayed_without_charset(browser, web, report, name, output_format):
    reply = Reply(200, {"content-type": "text/plain"}, (report / name).read_bytes())
    web.inject_fault(lambda _: reply)
    expected = run_command("--from-report", report, "--format", output_format).stdout
    assert COLUMN in expected
    assert "\N{BYTE ORDER MARK}" not in expected
    with browser.new_page() as page:
        page.goto(f"{web.create_bucket()}/{name}")
        assert page.evaluate("document.characterSet") == "UTF-8"
        assert page.text_content("pre") == expected


def test_json_files_are_ascii(report):
    paths = list(report.rglob("*.json"))
    assert [path.name for path in paths if not path.read_bytes().isascii()] == []
    assert len(paths) == 3  # the report, the manifest and the profile
    assert list(json.loads((report / "pudl_diff_report.json").read_bytes())["tables"]) == [TABLE]


def test_uploaded_text_files_have_charset(store, report):
    url = f"{store.create_bucket()}/report"
    assert run_command("--from-report", report, "-o", url).exit_code == 1
    assert [store.content_type(f"{url}/{name}") for name in TEXT_FILES] == [
        "text/plain; charset=utf-8",
        "text/markdown; charset=utf-8",
    ]
