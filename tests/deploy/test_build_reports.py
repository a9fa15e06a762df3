"""Deploying the existing reports of a nightly or branch build."""

import json
import shutil

import pytest
from support.embedded_data import expand_embedded_data
from support.pudl_deploys import (
    INDEX_PATHS,
    JSON,
    add_report_to_build,
    list_published_reports,
    make_build,
    read_files,
)

from pudl_diff import compare_datasets
from pudl_diff.deploy.run import run_deploy
from pudl_diff.errors import DeployError, PudlDiffError, SettingsError
from pudl_diff.report_directory.redaction import redact_report
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.views.html import render_html_files
from pudl_diff.views.text.markdown import render_markdown_files

TAG = "nightly-2026-09-16"
NAME = f"nightly-2026-09-15-vs-{TAG}"


@pytest.fixture
def baseline(tmp_path):
    return make_build(tmp_path / "jo's old build", "nightly-2026-09-15", 10) / "parquet"


@pytest.fixture
def build(tmp_path, baseline):
    build = make_build(tmp_path / "jo's new build", TAG, 12)
    add_report_to_build(build, baseline, NAME)
    return build


@pytest.fixture
def nightly(tmp_path):
    return tmp_path / "bucket/nightly"


@pytest.fixture
def deploy(build, nightly):
    return lambda **settings: run_deploy(
        TAG, "production", **{"outputs": build, "buckets": [nightly.parent]} | settings
    )


def test_deploy_publishes_only_listed_files_of_finished_reports(deploy, build, nightly, baseline):
    add_report_to_build(build, baseline, "unfinished-vs-x")
    (build / "pudl_diff/unfinished-vs-x" / JSON).unlink()
    (build / "pudl_diff" / NAME / "debug.log").write_text("private")
    deploy()
    assert list(list_published_reports(read_files(nightly))) == [NAME]
    assert not list(nightly.rglob("debug.log"))


def test_deploy_applies_bucket_variables_only_to_public_buckets(
    deploy, public, nightly, monkeypatch
):
    gcs_url, s3_url = public
    monkeypatch.setenv("DEPLOY_TO_S3", "false")
    assert deploy(buckets=()).destinations == [f"{gcs_url}/nightly"]
    monkeypatch.setenv("DEPLOY_TO_GCS", "false")
    assert deploy(buckets=()).destinations == []
    assert not public[s3_url].names(s3_url)
    assert deploy().destinations == [str(nightly)]
    with pytest.raises(SettingsError, match="omit them, or omit buckets"):
        deploy(deploy_s3=False)
    monkeypatch.setenv("DEPLOY_TO_S3", "never")
    with pytest.raises(SettingsError, match="DEPLOY_TO_S3: 'never' is not true or false"):
        deploy(buckets=())


def test_deploy_rejects_build_without_success_file(deploy, build, nightly):
    (build / "success").unlink()
    with pytest.raises(DeployError, match="no success file"):
        deploy()
    assert not nightly.parent.exists()


@pytest.mark.parametrize("prepare_only", [False, True])
def test_deploy_redacts_local_paths_and_credentials(
    deploy, build, baseline, nightly, tmp_path, monkeypatch, prepare_only
):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2-hunter2")
    (build / "parquet/codes.parquet").write_bytes(b"damaged")
    add_report_to_build(build, tmp_path / "jo's missing build", "baseline-vs-x")
    saved = add_report_to_build(build, baseline, NAME)
    ReportDirectory(saved.root).add_files(
        {**render_markdown_files(saved), **render_html_files(saved)}
    )
    report = json.loads(saved.root.read(JSON))
    report["tables"]["codes"]["error"] += (
        ' File "/home/someone/pudl/diff.py", https://me:hunter3@127.0.0.1/x?sig=hunter4 '
        "hunter2-hunter2"
    )
    saved.root.write(JSON, json.dumps(report).encode())
    assert tmp_path.name.encode() in saved.root.read(JSON)

    deploy(prepare_only=prepare_only)

    files = read_files(build if prepare_only else nightly)
    reports = list_published_reports(files)
    for name, data in files.items():
        for private_text in (
            tmp_path.name,
            "s old build",
            "s new build",
            "/home/someone",
            "hunter",
        ):
            assert private_text.encode() not in expand_embedded_data(data), name
    assert reports["baseline-vs-x"]["error"] == "<local baseline> doesn't exist"
    plants = reports[NAME]["tables"]["plants"]
    assert plants["right_table_path"] == "<local build>/plants.parquet"
    assert plants["row_diff"] == report["tables"]["plants"]["row_diff"]


def test_redact_report_keeps_url_that_ends_with_local_root(build, baseline):
    report = add_report_to_build(build, baseline, NAME, published_root="/nightly").report
    public = report.left_dataset.model_copy(update={"root": "s3://bucket/nightly"})
    redacted_report = redact_report(report.model_copy(update={"left_dataset": public}))
    assert redacted_report.left_dataset.root == "s3://bucket/nightly"
    assert redacted_report.right_dataset.root == "<local build>"


def test_deploy_rejects_string_as_buckets(deploy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match="must be a sequence"):
        deploy(buckets="bucket")


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_deploy_rejects_damaged_report(deploy, build, nightly, damage):
    damage(build / "pudl_diff" / NAME / "plants_right_only.parquet")
    with pytest.raises(PudlDiffError, match=r"plants_right_only\.parquet"):
        deploy()
    assert not nightly.parent.exists()


@pytest.mark.parametrize("side", ["build", "nightly"])
def test_deploy_rejects_symlink(deploy, baseline, request, side):
    reports = request.getfixturevalue(side) / "pudl_diff"
    reports.mkdir(parents=True, exist_ok=True)
    (reports / "a-vs-b").symlink_to(baseline)
    original_files = read_files(baseline)
    with pytest.raises(DeployError, match="is a symbolic link"):
        deploy()
    assert read_files(baseline) == original_files


def test_deploy_deletes_outdated_reports_and_keeps_other_files(deploy, build, nightly, baseline):
    unrelated_names = [
        "t.parquet",
        "pudl_diff/notes.txt",
        "pudl_diff/mine/x",
        "pudl_diff_old/a-vs-b/x",
    ]
    add_report_to_build(build, baseline, "a-vs-b")
    deploy()
    shutil.rmtree(build / "pudl_diff/a-vs-b")
    for name in unrelated_names:
        (nightly / name).parent.mkdir(parents=True, exist_ok=True)
        (nightly / name).touch()
    deploy()
    files = read_files(nightly)
    assert [files.pop(name) for name in unrelated_names] == [b""] * 4
    assert list(list_published_reports(files)) == [NAME]
    assert not (nightly / "pudl_diff/a-vs-b").exists()


def test_prepare_only_never_deletes_original_json(deploy, build):
    lines = []
    deploy(prepare_only=True, dry_run=True, log=lines.append)
    json_lines = [line for line in lines if line.endswith(JSON)]
    assert json_lines == [f"would copy {build}/pudl_diff/{NAME}/{JSON}"]
    deploy(prepare_only=True)
    assert list(list_published_reports(read_files(build))) == [NAME]


def test_dry_run_logs_same_operations_as_real_run(deploy, build, baseline, nightly, tmp_path):
    outdated_directory = nightly / "pudl_diff/a-vs-b"
    compare_datasets(baseline, baseline, output=outdated_directory).close()
    original_files, dry_run_lines, real_run_lines = read_files(tmp_path), [], []
    deploy(dry_run=True, log=dry_run_lines.append)
    assert read_files(tmp_path) == original_files
    deploy(log=real_run_lines.append)
    operations = [line for line in real_run_lines if line.startswith(("copy ", "delete "))]
    assert [f"would {operation}" for operation in operations] == [
        p for p in dry_run_lines if p.startswith("would")
    ]
    copies = [line for line in operations if line.startswith("copy ")]
    assert sorted(copies) == sorted(f"copy {nightly}/{name}" for name in read_files(nightly))
    assert operations[len(copies) - 3 : len(copies) + 1] == [
        f"copy {nightly}/pudl_diff/{NAME}/{JSON}",
        *(f"copy {nightly}/{name}" for name in sorted(INDEX_PATHS)),
        f"delete {outdated_directory}/{JSON}",
    ]


def test_deploy_writes_empty_archive_without_reports(deploy, nightly, tmp_path, capsys):
    deploy()
    deploy(outputs=make_build(tmp_path / "bare", TAG, 1))
    assert list_published_reports(read_files(nightly)) == {}
    assert "has no report" in capsys.readouterr().out


@pytest.mark.parametrize("prepare_only", [False, True])
def test_deploy_rejects_limited_report(deploy, build, baseline, tmp_path, prepare_only):
    output = build / "pudl_diff" / NAME
    compare_datasets(baseline, build / "parquet", tables="codes", output=output).close()
    files = read_files(tmp_path)
    with pytest.raises(DeployError, match="Limited to 1 of 2 tables"):
        deploy(prepare_only=prepare_only)
    assert read_files(tmp_path) == files
