"""Every interface has every option of `RunOptions`, except those listed here."""

import subprocess
import sys
from typing import Literal

import dagster as dg
import pytest
from pydantic.fields import FieldInfo
from support.pudl_deploys import make_build, upload_data
from support.tables import run_command, write_dataset

from pudl_diff import compare_datasets, compare_tables, open_report
from pudl_diff.cli import deploy, diff
from pudl_diff.config.options import DiffOptions, RunOptions
from pudl_diff.deploy.run import run_deploy
from pudl_diff.errors import SettingsError
from pudl_diff.orchestration.config import PudlDiffConfig, create_options_config
from pudl_diff.orchestration.deploy_job import DeployConfig, pudl_diff_deploy
from pudl_diff.orchestration.pipeline.settings import SettingsResolver

ASSET_EXCEPTIONS = {"right_table"}  # it pairs one table, and a build has `renamed_from` in rules
DEPLOY_EXCEPTIONS = ASSET_EXCEPTIONS | {
    *("tables", "exclude", "columns", "where"),  # a limited report can't be published
    "allow_missing_tables",  # a table that a release lacks was dropped
    *("datapackage", "lineage", "history"),  # these come from the published builds
    "cache",  # a release is read once
}
OPTIONS = {
    "key": ["id"],
    "ignore_columns": ["mw"],
    "partition_by": "id",
    "check_keys": True,
    "max_compare_rows": 100,
    "rename_columns": {"old": "new"},
}
ARGUMENTS = [
    "--key",
    "id",
    "--ignore-column",
    "mw",
    "--partition-by",
    "id",
    "--check-keys",
    "--max-compare-rows",
    "100",
    "--rename-column",
    "old=new",
]


def is_api_keyword(name):
    with pytest.raises(SettingsError) as error:
        compare_datasets("left", "right", **{name: None, "rtol": -1})
    return str(error.value).startswith("rtol: ")


@pytest.mark.parametrize(
    ("names", "exceptions"),
    [
        pytest.param([p.name for p in diff.main.params], set(), id="command"),
        pytest.param(filter(is_api_keyword, RunOptions.model_fields), set(), id="API"),
        pytest.param(PudlDiffConfig.model_fields, ASSET_EXCEPTIONS, id="asset"),
        pytest.param([p.name for p in deploy.main.params], DEPLOY_EXCEPTIONS, id="deploy command"),
        pytest.param(DeployConfig.model_fields, DEPLOY_EXCEPTIONS, id="deploy job"),
    ],
)
def test_interface_has_every_option(names, exceptions):
    assert RunOptions.model_fields.keys() - {*names} == exceptions


def test_command_and_api_have_model_defaults_and_record_options(tmp_path):
    root = write_dataset(tmp_path / "data", {"t": {"id": [1], "mw": [1.0]}})
    for arguments, options in (([], {}), (ARGUMENTS, OPTIONS)):
        run_command("-l", root, "-r", root, "-o", tmp_path / "report", *arguments)
        assert open_report(tmp_path / "report").report.options == DiffOptions(**options)
        assert compare_datasets(root, root, **options).report.options == DiffOptions(**options)


def test_asset_config_reaches_request(tmp_path):
    root = write_dataset(tmp_path, {"t": {"id": [1]}}, {"t": ["id"]})
    roots = dict.fromkeys(("left_root", "right_root", "report_root"), str(root))
    config = PudlDiffConfig(
        **OPTIONS, **roots, cache=False, datapackage=str(root / "datapackage.json")
    )
    request = SettingsResolver(config.model_dump()).resolve_settings().request
    assert (request.options, request.use_cache) == (DiffOptions(**OPTIONS), False)
    assert [resource.name for resource in request.keys_from.resources] == ["t"]


def test_deploy_job_records_options(tmp_path):
    upload_data(make_build(tmp_path / "old", "v2026.8.0", 3), tmp_path / "public" / "v2026.8.0")
    build = make_build(tmp_path / "new", "v2026.9.0", 4)
    config = DeployConfig(
        git_tag="v2026.9.0",
        environment="staging",
        outputs=str(build),
        public_root=str(tmp_path / "public"),
        buckets=[str(tmp_path / "bucket")],
        prepare_only=True,
        key=["id"],
        check_keys=True,
    )
    pudl_diff_deploy.execute_in_process(dg.RunConfig(ops={"deploy_reports": config}))
    report = open_report(build / "pudl_diff" / "v2026.8.0-vs-v2026.9.0").report
    assert report.options == DiffOptions(key=["id"], check_keys=True)


@pytest.mark.parametrize(
    ("annotation", "value"), [(Literal["a", "b"], "a"), (list[Literal["a", "b"]] | None, ["a"])]
)
def test_new_option_with_choices_becomes_run_config(monkeypatch, annotation, value):
    monkeypatch.setitem(RunOptions.model_fields, "new", FieldInfo(annotation=annotation))
    config_class = create_options_config(["new"])

    @dg.asset
    def configured_value(config: config_class):
        return config.new

    run_config = {"ops": {"configured_value": {"config": {"new": value}}}}
    result = dg.materialize_to_memory([configured_value], run_config=run_config)
    assert result.output_for_node("configured_value") == value


def test_inapplicable_option_is_rejected(tmp_path):
    with pytest.raises(SettingsError, match="no setting named 'where'"):
        run_deploy("v2026.9.0", "staging", buckets=[tmp_path], public_root=tmp_path, where="a")
    with pytest.raises(SettingsError, match="use compare_datasets"):
        compare_tables("left", "right", tables="t")


@pytest.mark.parametrize("command", ["diff", "deploy"])
def test_command_module_imports_no_heavy_library(command):
    script = f"import sys, pudl_diff.cli.{command}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "pyarrow", "polars", "dagster"} & {*modules}
