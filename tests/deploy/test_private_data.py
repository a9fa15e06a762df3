"""Baselines and history files that a deploy must not publish."""

import json
import shutil
from compression import zstd

import polars as pl
import pytest
from support.pudl_deploys import JSON, add_report_to_build, make_build, read_files

from pudl_diff import compare_datasets
from pudl_diff.deploy.run import run_deploy
from pudl_diff.errors import DeployError
from pudl_diff.report_directory.history_archive import ARCHIVE_DIRECTORY
from pudl_diff.report_directory.layout import HISTORY_PATH

TAG = "nightly-2026-09-16"


@pytest.fixture
def baseline(tmp_path):
    return make_build(tmp_path / "old", "nightly-2026-09-15", 10) / "parquet"


@pytest.fixture
def build(tmp_path):
    return make_build(tmp_path / "build", TAG, 12)


def prepare_build(build, tag=TAG):
    return run_deploy(tag, "production", outputs=build, public_root=build, prepare_only=True)


def compare_private_data(tmp_path, output, table_name, *, has_tags=False):
    sides = [tmp_path / f"bid {day}" for day in (1, 2)]
    for day, side in enumerate(sides, 1):
        side.mkdir()
        pl.DataFrame({"usd": [day]}).write_parquet(side / f"{table_name}.parquet")
        if has_tags:
            descriptor = {"git_tags": [f"nightly-2026-01-0{day}"], "resources": []}
            (side / "datapackage.json").write_text(json.dumps(descriptor))
    compare_datasets(*sides, output=output).close()


@pytest.mark.parametrize("is_deleted", [False, True])
def test_deploy_rejects_local_baseline_without_descriptor(baseline, build, is_deleted):
    (baseline / "datapackage.json").unlink()
    add_report_to_build(build, baseline, "experiment")
    if is_deleted:
        shutil.rmtree(baseline)
    with pytest.raises(DeployError, match=r"experiment would publish rows of .*no descriptor"):
        prepare_build(build)


def test_deploy_accepts_baseline_whose_descriptor_has_no_provenance(baseline, build):
    (baseline / "datapackage.json").write_text('{"resources": []}')
    add_report_to_build(build, baseline, "experiment")
    for _ in range(2):
        assert list(prepare_build(build).reports) == ["experiment"]


@pytest.mark.parametrize("table_name", ["contracts", "plants"])
def test_prepare_rejects_archived_history_of_other_data(tmp_path, baseline, build, table_name):
    compare_private_data(tmp_path, build / "pudl_diff/a-vs-b", table_name)
    add_report_to_build(build, baseline, "a-vs-b")
    files = read_files(build)
    with pytest.raises(DeployError, match=f"{ARCHIVE_DIRECTORY}.* may be about other data"):
        prepare_build(build)
    assert read_files(build) == files


@pytest.mark.parametrize("has_tags", [False, True])
def test_prepare_keeps_history_of_unfinished_report_of_other_data(tmp_path, build, has_tags):
    output = build / "pudl_diff/a-vs-b"
    compare_private_data(tmp_path, output, "contracts", has_tags=has_tags)
    (output / JSON).unlink()
    with pytest.raises(DeployError, match="0 of the 1 tables" if has_tags else "'bid 2'"):
        prepare_build(build)
    assert (output / HISTORY_PATH).exists()


def test_prepare_accepts_own_archived_history_unless_damaged(tmp_path, baseline, build):
    output = build / "pudl_diff/a-vs-b"
    earlier_build = make_build(tmp_path / "earlier", "nightly-2026-09-14", 9)
    compare_datasets(earlier_build / "parquet", baseline, output=tmp_path / "report").close()
    for _ in range(2):
        add_report_to_build(build, baseline, "a-vs-b")
    (output / ARCHIVE_DIRECTORY).mkdir(exist_ok=True)
    path = (tmp_path / "report" / HISTORY_PATH).copy_into(output / ARCHIVE_DIRECTORY)
    content = path.read_bytes()
    for tag in (TAG, TAG, "nightly-2026-09-17"):
        assert list(prepare_build(build, tag).reports) == ["a-vs-b"]
    assert path.read_bytes() == content
    path.write_bytes(content[:-5])
    with pytest.raises(DeployError, match="the file is unreadable"):
        prepare_build(build)


def test_prepared_history_names_no_local_directory(tmp_path):
    baseline, build = (make_build(tmp_path / name, "", 3) for name in ("Acme", "build"))
    for side in (baseline, build):
        (side / "parquet/datapackage.json").write_text('{"resources": []}')
    add_report_to_build(build, baseline / "parquet", "a-vs-b")
    path = build / "pudl_diff/a-vs-b" / HISTORY_PATH
    assert b"Acme" in zstd.decompress(path.read_bytes())
    prepare_build(build)
    assert not any(b"Acme" in zstd.decompress(p.read_bytes()) for p in build.rglob("*.zst"))
