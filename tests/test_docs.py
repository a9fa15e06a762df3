"""The examples in the manual run as written, and its links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pudl_diff import compare_datasets, open_report
from pudl_diff.cli.diff import main
from pudl_diff.demo.data import write_demo_data

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"])
SIDES = "demo_output/public/nightly", "demo_output/build/parquet"


def read_code_blocks(page, language):
    code_blocks = re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL
    )
    assert code_blocks
    return code_blocks


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs")
    write_demo_data(directory / "demo_output")
    output = directory / "demo_output/build/pudl_diff/nightly-a-vs-nightly-b"
    compare_datasets(*(directory / side for side in SIDES), output=output)
    return directory


def run_shell_script(script, directory):
    """Run `script` in `directory`. Return its output and the exit code of each `pudl_diff` line."""
    script = re.sub(r"(?m)^pudl_diff .*", r"\g<0>; echo exit $?", script)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    output = subprocess.check_output(
        ["bash", "-c", script], cwd=directory, env=os.environ | {"PATH": path}, text=True
    )
    return output, [int(code) for code in re.findall(r"(?m)^exit (\d+)", output)]


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_python_examples_run(demo, monkeypatch):
    monkeypatch.chdir(demo)
    for page in ("python.md", "report.md"):
        for code in read_code_blocks(page, "python"):
            exec(code, {})
    assert Path("capacity.png").read_bytes().startswith(b"\x89PNG")


def test_command_examples_return_documented_exit_codes(demo):
    _, exit_codes = run_shell_script(read_code_blocks("command.md", "sh")[1], demo)
    assert exit_codes == [1, 1, 1, 0]


def test_walkthrough_quotes_actual_output(tmp_path):
    subprocess.run([sys.executable, "-m", "pudl_diff.demo"], cwd=tmp_path, check=True)
    *review_commands, final_command = read_code_blocks("reviewing.md", "sh")
    review_output, _ = run_shell_script("".join(review_commands), tmp_path)

    rules = tmp_path / "rules.toml"
    assert read_code_blocks("reviewing.md", "toml")[0] in rules.read_text()
    defects = re.compile(r"why capacity_mw|table_dropped|why 7 rows")
    entries = rules.read_text().split("[[expected]]")
    rules.write_text("[[expected]]".join(entry for entry in entries if not defects.search(entry)))
    final_output, exit_codes = run_shell_script(final_command, tmp_path)

    assert exit_codes == [1]
    excerpts = "...\n".join(read_code_blocks("reviewing.md", "text")).split("...\n")
    output = review_output + final_output
    assert [excerpt for excerpt in excerpts if excerpt.strip() not in output] == []


def test_deploying_example_publishes_release_report(tmp_path, monkeypatch):
    data = write_demo_data(tmp_path / "demo_output")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PUDL_DIFF_PUBLIC_ROOT", str(data.public_root))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    [script] = (block for block in read_code_blocks("deploying.md", "sh") if "demo_output" in block)
    subprocess.run(["bash", "-ec", script], check=True)
    report = open_report(data.public_root / "v2026.6.0/pudl_diff/v2026.5.0-vs-v2026.6.0").report
    assert report.dropped_tables == ["core_pudl__assn_plants_utilities"]


def test_example_rules_leave_demo_errors_unexpected(demo):
    (rules := demo / "rules.toml").write_text(read_code_blocks("rules.md", "toml")[0])
    report = compare_datasets(*(demo / side for side in SIDES), rules=rules).report
    left = {name: table.unexpected for name, table in report.tables.items() if table.unexpected}
    assert left == {
        "out_eia__yearly_generators": {"rows_removed": 7, "values_changed": 40},
        "core_eia__entity_utilities": {"values_changed": 1},
        "out_eia__yearly_plants": {"values_changed": 10},
        "out_eia__yearly_utilities": {"values_changed": 10},
    }
    assert not report.unused_rules


def test_manual_lists_every_option():
    manual = (ROOT / "docs/command.md").read_text()
    options = [name for param in main.params for name in (*param.opts, *param.secondary_opts)]
    assert [name for name in options if name.startswith("-") and f"`{name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)
