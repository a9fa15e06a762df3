"""A zip archive as the asset's baseline, with each op in its own process."""

import shutil
from pathlib import Path

import yaml
from support.dagster_runs import (
    PROJECT_ROOT,
    build_asset_config,
    build_execute_command,
    launch_job,
)


def test_asset_compares_with_remote_archive(build_environment, tmp_path, s3, monkeypatch):
    archive = shutil.make_archive(tmp_path / "old", "zip", build_environment.public, "stable")
    s3.put(url := f"{s3.create_bucket()}/pudl_parquet.zip", Path(archive))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(scratch))
    config = yaml.safe_load((PROJECT_ROOT / "dg_nightly.yml").read_text())
    config |= build_asset_config(run=True, left_root=url)
    command = build_execute_command(tmp_path, "pudl_diff.definitions", "pudl_diff_nightly", config)
    run = launch_job(tmp_path / "home", "dagster", *command)
    assert (run.succeeded, run.check_results) == (True, (True, False))
    [report] = build_environment.read_reports().values()
    assert (report.left_dataset.root, report.tables["fuels"].rows.changed) == (url, 1)
    assert report.tables["plants"].is_identical
    assert not list(scratch.iterdir())
