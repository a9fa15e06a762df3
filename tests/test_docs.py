"""The examples in the manual run as written, and its links resolve."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pudl_diff import compare_datasets, open_report
from pudl_diff.cli.diff import main
from pudl_diff.demo.data import write_demo_data

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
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


@pytest.mark.parametrize("page", ["python.md", "report.md"])
def test_python_examples_run(demo, monkeypatch, page):
    monkeypatch.chdir(demo)
    for code in read_code_blocks(page, "python"):
        exec(code, {})


def test_command_examples_return_documented_exit_codes(demo):
    script = re.sub(
        r"(?m)^pudl_diff .*", r"\g<0>; echo exit $?", read_code_blocks("command.md", "sh")[1]
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=demo,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert re.findall(r"(?m)^exit (\d)", result.stdout) == [*"111111", "0"]


def test_notebook_example_saves_chart(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right = (demo / side / "out_eia__yearly_generators.parquet" for side in SIDES)
    for name, path in (("old", left), ("new", right)):
        Path(name).mkdir()
        shutil.copy(path, f"{name}/plants.parquet")
    key = ["plant_id_eia", "generator_id", "report_date"]
    compare_datasets("old", "new", key=key, output="report")
    exec(read_code_blocks("notebook.md", "python")[0], {})
    assert Path("capacity.png").read_bytes().startswith(b"\x89PNG")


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
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
