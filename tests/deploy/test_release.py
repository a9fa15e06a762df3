"""A release's report, published to local directories."""

import shutil

import pytest
from support.embedded_data import expand_embedded_data
from support.pudl_deploys import (
    JSON,
    add_report_to_build,
    extract_archive,
    filter_by_prefix,
    list_published_reports,
    make_build,
    read_files,
    upload_data,
)

from pudl_diff.config.options import DiffOptions
from pudl_diff.deploy.run import run_deploy
from pudl_diff.errors import DatasetError, DeployError

TAG = "v2026.10.0"
NAME = "v2026.9.0-vs-v2026.10.0"


@pytest.fixture
def bucket(tmp_path):
    upload_data(make_build(tmp_path / "old", "nightly-2026-09-01", 10), tmp_path / "b/v2026.9.0")
    return tmp_path / "b"


@pytest.fixture
def build(tmp_path, bucket):
    build = make_build(tmp_path / "build", "nightly-2026-10-01", 13)
    for prefix in (TAG, "stable"):
        upload_data(build, bucket / prefix)
    return build


@pytest.fixture
def deploy(bucket, build):
    def deploy_release(tag=TAG, environment="production", **settings):
        default_settings = {"outputs": build, "buckets": [bucket], "public_root": bucket}
        return run_deploy(tag, environment, **default_settings | settings)

    return deploy_release


def test_release_is_compared_with_numerically_previous_release(deploy, bucket, build, tmp_path):
    other_build = make_build(tmp_path / "other", "v2026.2.0", 1)
    for prefix in ("v2026.2.0", "v2025.12.9", "v2026.11.0", "v2026.9.1rc1", "staging/v2026.9.5"):
        upload_data(other_build, bucket / prefix)
    add_report_to_build(build, other_build / "parquet", "nightly-2026-09-30-vs-nightly-2026-10-01")
    original_files = read_files(build)

    assert list(deploy().reports) == [NAME]

    (report,) = list_published_reports(read_files(bucket / TAG)).values()
    assert report["summary"]["rows_added"] == 3
    assert report["left_dataset"]["root"] == "s3://pudl.catalyst.coop/v2026.9.0"
    plants = report["tables"]["plants"]
    assert plants["right_table_path"] == f"s3://pudl.catalyst.coop/{TAG}/plants.parquet"
    assert read_files(bucket / "stable") == read_files(bucket / TAG)
    contents = map(expand_embedded_data, read_files(bucket).values())
    assert not any(str(tmp_path).encode() in content for content in contents)
    assert read_files(build) == original_files


@pytest.mark.parametrize("is_flat", [False, True])
def test_prepare_only_replaces_existing_reports(deploy, bucket, build, is_flat):
    add_report_to_build(build, bucket / "v2026.9.0", "a-vs-b")
    (build / "success").unlink()
    for path in list((build / "parquet").iterdir()) if is_flat else []:
        path.rename(build / path.name)
    original_files = read_files(bucket)
    deploy(prepare_only=True)
    assert list_published_reports(read_files(build))[NAME]["summary"]["rows_added"] == 3
    assert [path.name for path in (build / "pudl_diff").iterdir() if path.is_dir()] == [NAME]
    assert read_files(bucket) == original_files


def test_dropped_table_does_not_fail_deploy(deploy, build):
    (build / "parquet/codes.parquet").unlink()
    assert deploy().reports[NAME].dropped_tables == ["codes"]


@pytest.mark.parametrize("prepare_only", [False, True])
@pytest.mark.parametrize(
    ("damaged_path", "cause"),
    [
        ("build/parquet/plants.parquet", "release report: plants: "),
        ("b/v2026.9.0/pudl_parquet_datapackage.json", "release report: Descriptor"),
    ],
)
def test_failed_comparison_changes_no_file(
    deploy, build, tmp_path, prepare_only, damaged_path, cause
):
    add_report_to_build(build, tmp_path / "old/parquet", "a-vs-b")
    (tmp_path / damaged_path).write_bytes(b"damaged")
    original_files = read_files(tmp_path)
    with pytest.raises(DeployError, match=cause):
        deploy(prepare_only=prepare_only)
    assert read_files(tmp_path) == original_files


def test_first_release_has_no_report(deploy, bucket, build, capsys):
    add_report_to_build(build, bucket / "v2026.9.0", "a-vs-b")
    shutil.rmtree(bucket / "v2026.9.0")
    assert deploy().reports == {}
    assert f"{TAG} is the first release" in capsys.readouterr().out
    assert extract_archive((bucket / TAG / "pudl_diff.zip").read_bytes()) == {}
    assert not (bucket / TAG / "pudl_diff").exists()


def test_deploy_rejects_missing_public_root(deploy, tmp_path, s3):
    with pytest.raises(DeployError, match="doesn't exist"):
        deploy(public_root=tmp_path / "typo")
    with pytest.raises(DatasetError, match="no such bucket"):
        deploy(public_root="s3://typo")


@pytest.mark.parametrize("environment", ["production", "staging"])
def test_deploy_rejects_version_prefix_without_data(deploy, bucket, environment):
    shutil.rmtree(bucket / TAG)
    original_files = read_files(bucket)
    with pytest.raises(DeployError, match=f"{TAG} contains no descriptor yet"):
        deploy(environment=environment)
    assert read_files(bucket) == original_files


def test_deploy_rejects_version_prefix_with_other_build(deploy, tmp_path):
    with pytest.raises(DeployError, match=r"contains build nightly-2026-10-01-13, but .* other-14"):
        deploy(outputs=make_build(tmp_path / "other", "other", 14))


def test_published_report_is_kept_and_copied_to_other_prefixes(deploy, bucket):
    deploy()
    published_files = read_files(bucket)
    modification_times = {
        path: path.stat().st_mtime_ns for path in (bucket / TAG).rglob("pudl_diff_*")
    }
    shutil.rmtree(bucket / "stable/pudl_diff")
    (bucket / TAG / "pudl_diff.zip").unlink()
    deploy()
    assert read_files(bucket) == published_files
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times


def test_published_report_is_not_replaced_by_other_comparison(deploy, bucket, tmp_path):
    deploy()
    published_files = read_files(bucket / TAG), read_files(bucket / "stable")
    with pytest.raises(DeployError, match="made with other options"):
        deploy(options=DiffOptions(rtol=0.5))
    with pytest.raises(DeployError, match="compares other builds"):
        deploy(outputs=make_build(tmp_path / "no id", TAG, 14, has_id=False))
    upload_data(tmp_path / "old", bucket / "v2026.9.1")
    with pytest.raises(DeployError, match=f"{NAME} compares other builds"):
        deploy()
    assert (read_files(bucket / TAG), read_files(bucket / "stable")) == published_files


def test_damaged_published_report_is_neither_rewritten_nor_copied(deploy, bucket):
    deploy()
    (bucket / TAG / "pudl_diff" / NAME / "plants_right_only.parquet").write_bytes(b"damaged")
    original_files = read_files(bucket)
    with pytest.raises(DeployError, match="does not match the hash"):
        deploy()
    assert read_files(bucket) == original_files


def test_deploy_completes_unfinished_report_in_version_prefix(deploy, bucket):
    deploy()
    (bucket / TAG / "pudl_diff" / NAME / JSON).unlink()
    deploy(options=DiffOptions(rtol=0.5))
    assert list_published_reports(read_files(bucket / TAG))[NAME]["options"]["rtol"] == 0.5


def test_staging_deploy_is_rewritable_and_does_not_change_production(deploy, bucket, build):
    original_files = read_files(bucket)
    upload_data(build, bucket / "staging" / TAG)
    deploy(environment="staging")
    deploy(environment="staging", options=DiffOptions(rtol=0.5))
    final_files = read_files(bucket)
    for prefix in (TAG, "stable"):
        reports = list_published_reports(filter_by_prefix(final_files, f"staging/{prefix}/"))
        assert reports[NAME]["options"]["rtol"] == 0.5
    assert {
        name: data for name, data in final_files.items() if "staging" not in name
    } == original_files


def test_earlier_release_does_not_change_stable(deploy, bucket, tmp_path, capsys):
    deploy()
    stable = read_files(bucket / "stable")
    assert deploy("v2026.9.0", outputs=tmp_path / "old").destinations == [f"{bucket}/v2026.9.0"]
    assert read_files(bucket / "stable") == stable
    assert "of a later build" in capsys.readouterr().out
