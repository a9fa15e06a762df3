"""The asset removes and replaces only the reports that it wrote."""

import json
import shutil

import pytest
from support.dagster_runs import COMPLETED, TAG, VS_NIGHTLY, VS_STABLE, write_build
from support.pudl_deploys import read_files
from support.tables import run_command

from pudl_diff.datasets.root import Root
from pudl_diff.orchestration.pipeline import reports as pipeline
from pudl_diff.orchestration.pipeline.settings import SettingsResolver
from pudl_diff.report_directory.layout import REPORT_HTML, REPORT_JSON
from pudl_diff.report_directory.writer import ReportDirectory


def plan_build(build_environment):
    return pipeline.plan_build(SettingsResolver({"baselines": "nightly"}).resolve_settings())


def write_command_report(build_environment, name, baseline="stable"):
    directory = build_environment.report_root / name
    run_command(
        "-l", build_environment.public / baseline, "-r", build_environment.parquet, "-o", directory
    )
    assert (directory / REPORT_JSON).exists()
    return directory


def convert_to_format_1_2(directory):
    report = json.loads((directory / REPORT_JSON).read_text())
    del report["run_id"], report["producer"]
    (directory / REPORT_JSON).write_text(json.dumps(report | {"schema_version": "1.2.0"}))


@pytest.mark.parametrize("name", ["custom-vs-name", VS_STABLE, VS_NIGHTLY])
@pytest.mark.parametrize("state", ["finished", "unfinished", "format 1.2.0"])
def test_plan_preserves_command_report(build_environment, name, state):
    directory = write_command_report(
        build_environment, name, "nightly" if name == VS_NIGHTLY else "stable"
    )
    if state == "unfinished":
        ReportDirectory(Root.at(directory)).clear_previous_run()
    elif state == "format 1.2.0":
        convert_to_format_1_2(directory)
    expected_files = read_files(directory)
    write_build(build_environment.parquet, TAG, id="rebuilt")

    build = plan_build(build_environment)

    assert read_files(directory) == expected_files
    assert ["asset did not write" in error.message for error in build.errors] == (
        [True] if name == VS_NIGHTLY else []
    )


def test_plan_removes_unfinished_asset_report(build_environment):
    plan_build(build_environment)
    write_build(build_environment.parquet, "nightly-2026-09-17")
    assert plan_build(build_environment).errors == []
    assert not (build_environment.report_root / VS_NIGHTLY).exists()


def test_plan_removes_format_1_2_asset_reports_but_not_renamed_copies(
    build_environment, run_nightly_job
):
    run_nightly_job()
    shutil.copytree(
        build_environment.report_root / VS_STABLE, build_environment.report_root / "copy-vs-1.3.0"
    )
    for name in (VS_NIGHTLY, VS_STABLE):
        convert_to_format_1_2(build_environment.report_root / name)
    shutil.copytree(
        build_environment.report_root / VS_STABLE,
        build_environment.report_root / "v2026.9.0-vs-mine",
    )
    write_build(build_environment.parquet, TAG, id="rebuilt")

    assert plan_build(build_environment).errors == []

    assert set(build_environment.read_reports()) == {"copy-vs-1.3.0", "v2026.9.0-vs-mine"}
    assert not (build_environment.report_root / VS_NIGHTLY / REPORT_HTML).exists()


def test_mistyped_table_pattern_preserves_reports(build_environment, run_nightly_job):
    run_nightly_job(baselines="nightly")
    expected_files = read_files(build_environment.report_root / VS_NIGHTLY)

    run = run_nightly_job(baselines="nightly", tables=["feul*"])

    assert not run.checks[COMPLETED].passed
    assert "No table matches 'feul*'" in run.log
    assert read_files(build_environment.report_root / VS_NIGHTLY) == expected_files
