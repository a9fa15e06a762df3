"""Proving that a report is about the build that is deployed."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.pudl_deploys import (
    JSON,
    add_report_to_build,
    flatten_build,
    list_published_reports,
    make_build,
    read_files,
    upload_data,
)

from pudl_diff import compare_datasets
from pudl_diff.deploy.run import run_deploy
from pudl_diff.errors import DeployError
from pudl_diff.pudl.default_rules import (
    STAMPED_TABLE,
)
from pudl_diff.report_directory.layout import FINGERPRINT_PATH

TAG = "nightly-2026-09-16"
NAME = f"nightly-2026-09-15-vs-{TAG}"


def write_table(build, name, **columns):
    pq.write_table(pa.table(columns), build / f"parquet/{name}.parquet", compression="none")


def edit_json(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def edit_descriptor(build, edit):
    edit_json(build / "parquet/datapackage.json", edit)


def write_stamped_table(build, doi="10.1/a", **stamps):
    columns = {"datasource": ["eia860", "ferc1"], "doi": [doi, "10.1/z"]}
    columns |= {name: [value] * 2 for name, value in stamps.items()}
    write_table(build, STAMPED_TABLE, **columns)
    schema = {"primaryKey": ["datasource"], "fields": [{"name": name} for name in columns]}
    resource = {"name": STAMPED_TABLE, "path": f"{STAMPED_TABLE}.parquet", "schema": schema}
    edit_descriptor(build, lambda d: d.update(resources=[*d["resources"][:2], resource]))


def convert_to_format(build, version):
    if version:
        (build / "pudl_diff" / NAME / FINGERPRINT_PATH).unlink()
        edit_json(build / "pudl_diff" / NAME / JSON, lambda r: r.update(schema_version=version))


@pytest.fixture
def baseline(tmp_path):
    baseline = make_build(tmp_path / "old", "nightly-2026-09-15", 10)
    write_stamped_table(baseline, pudl_version="1")
    return baseline / "parquet"


@pytest.fixture
def build(tmp_path, baseline):
    build = make_build(tmp_path / "build", TAG, 12)
    write_stamped_table(build, pudl_version="2")
    write_table(build, "new", id=[1, 2, 3])
    add_report_to_build(build, baseline, NAME)
    return build


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "bucket").mkdir()
    return tmp_path / "bucket"


@pytest.fixture
def deploy(build, bucket):
    default_settings = {"outputs": build, "buckets": [bucket], "public_root": bucket}
    return lambda tag=TAG, **settings: run_deploy(tag, "production", **default_settings | settings)


@pytest.mark.parametrize("version", [None, "1.2.0", "1.3.0"])
def test_deploy_accepts_stamped_build_under_later_tag(deploy, build, bucket, version):
    convert_to_format(build, version)
    write_stamped_table(build, pudl_git_sha="0123abc", pudl_git_tag="nightly-2026-09-17")
    edit_descriptor(build, lambda d: d.update(git_tags=["nightly-2026-09-17"]))
    deploy("nightly-2026-09-17", prepare_only=True)
    flatten_build(build)
    deploy("nightly-2026-09-17")
    assert list(list_published_reports(read_files(bucket / "nightly"))) == [NAME]


CHANGES = {
    "lost": (lambda b: (b / "parquet/codes.parquet").unlink(), "build lacks: codes"),
    "lost_new": (lambda b: (b / "parquet/new.parquet").unlink(), "build lacks: new"),
    "gained": (lambda b: write_table(b, "extra", id=[1]), "does not cover: extra"),
    "rewritten": (lambda b: write_table(b, "codes", id=[1]), "bytes for codes"),
    "same_size": (lambda b: write_table(b, "new", id=[1, 3, 2]), "new.* (checksum|written after)"),
    "doi": (lambda b: write_stamped_table(b, "10.1/b", pudl_version="2"), STAMPED_TABLE),
    "other_id": (lambda b: edit_descriptor(b, lambda d: d.update(id="x")), "build has x"),
    "no_id": (lambda b: edit_descriptor(b, lambda d: d.pop("id")), r"build has \(none\)"),
}


@pytest.mark.parametrize("version", [None, "1.3.0"])
@pytest.mark.parametrize(("change", "message"), CHANGES.values(), ids=CHANGES)
def test_deploy_rejects_changed_build(deploy, build, bucket, version, change, message):
    convert_to_format(build, version)
    change(build)
    with pytest.raises(DeployError, match=message):
        deploy()
    assert read_files(bucket) == {}


def test_prepared_report_keeps_its_fingerprint(deploy, build):
    deploy(prepare_only=True)
    edit_descriptor(build, lambda d: d["resources"][0]["schema"].update(primaryKey=["mw"]))
    with pytest.raises(DeployError, match="schema for plants has changed"):
        deploy()


def test_deploy_rejects_format_1_3_report_of_copy_whose_new_table_grew(deploy, build, tmp_path):
    convert_to_format(build, "1.3.0")
    copy = shutil.copytree(build, tmp_path / "copy", copy_function=shutil.copyfile)
    assert list(deploy(outputs=copy).reports) == [NAME]
    write_table(copy, "new", id=[1, 2, 3, 4])
    with pytest.raises(DeployError, match="new no longer has the 3 rows"):
        deploy(outputs=copy)


@pytest.mark.parametrize("has_id", [True, False])
def test_deploy_rejects_report_about_data_without_descriptor(deploy, bucket, tmp_path, has_id):
    build = make_build(tmp_path / "public", TAG, 3, has_id=has_id)
    for usd in (90, 95):
        (tmp_path / f"{usd}/parquet").mkdir(parents=True)
        write_table(tmp_path / str(usd), "contracts", usd=[usd])
    sides = tmp_path / "90/parquet", tmp_path / "95/parquet"
    compare_datasets(*sides, output=build / "pudl_diff/experiment").close()
    with pytest.raises(DeployError, match="experiment may be about another build"):
        deploy(outputs=build)
    assert read_files(bucket) == {}


def test_build_without_id_needs_fingerprint(deploy, baseline, tmp_path):
    build = make_build(tmp_path / "no id", TAG, 3, has_id=False)
    add_report_to_build(build, baseline, NAME)
    assert list(deploy(outputs=build).reports) == [NAME]
    convert_to_format(build, "1.3.0")
    with pytest.raises(DeployError, match="neither a descriptor id nor a checksum"):
        deploy(outputs=build)


def test_deploy_verifies_checksums_of_build_in_bucket(deploy, build, store):
    url = store.upload(build, store.create_bucket())
    assert list(deploy(outputs=url).reports) == [NAME]
    write_table(build, "new", id=[1, 3, 2])
    store.put(f"{url}/parquet/new.parquet", (build / "parquet/new.parquet").read_bytes())
    with pytest.raises(DeployError, match=r"new\.parquet does not match the checksum"):
        deploy(outputs=url)


def test_deploy_verifies_download_of_build_compared_in_bucket(deploy, build, baseline, store):
    url = store.upload(build / "parquet", store.create_bucket())
    compare_datasets(baseline, url, output=build / "pudl_diff" / NAME).close()
    assert list(deploy().reports) == [NAME]
    write_table(build, "new", id=[1, 3, 2])
    with pytest.raises(DeployError, match=r"new\.parquet does not match the checksum"):
        deploy()


def test_release_report_survives_stamp_but_no_other_change(deploy, build, baseline, bucket):
    upload_data(baseline.parent, bucket / "v2026.9.0")
    upload_data(build, bucket / "v2026.10.0")
    deploy("v2026.10.0")
    published_files = read_files(bucket)
    write_stamped_table(build, pudl_git_tag="v2026.10.0")
    deploy("v2026.10.0")
    write_stamped_table(build, "10.1/b", pudl_git_tag="v2026.10.0")
    with pytest.raises(DeployError, match="compares other builds"):
        deploy("v2026.10.0")
    assert read_files(bucket) == published_files


def test_release_inherits_no_lineage_from_unrelated_report(deploy, build, baseline, bucket):
    upload_data(baseline.parent, bucket / "v2026.9.0")
    compare_datasets(baseline, baseline, output=build / "pudl_diff/a-vs-b").close()
    for name, parent in (("a-vs-b", "private"), (NAME, "raw")):
        edit_json(
            build / "pudl_diff" / name / JSON, lambda r, p=parent: r.update(lineage={"plants": [p]})
        )
    (report,) = deploy("v2026.10.0", prepare_only=True).reports.values()
    assert report.lineage["plants"] == ["raw"]
