"""Copying datasets before a comparison."""

import shutil
from pathlib import Path

import pytest
from support.pudl_deploys import make_build
from support.tables import write_dataset

from pudl_diff.comparison.copies import copy_datasets
from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, SettingsError
from pudl_diff.report_directory.writer import ReportDirectory

OBJECT_PATTERN = r"^GET /(?!storage/).*\.parquet"


@pytest.fixture
def baseline(tmp_path):
    return make_build(tmp_path / "old", "nightly-2026-09-15", 10) / "parquet"


@pytest.fixture
def build(tmp_path):
    return make_build(tmp_path / "new", "nightly-2026-09-16", 12) / "parquet"


@pytest.fixture
def compare(build, tmp_path):
    def compare(left, tables=(), on_copied=lambda: None, **settings):
        output, options = Root.at(tmp_path / "report"), DiffOptions(tables=list(tables))
        with copy_datasets(Root.at(left), Root.at(build), output, options, **settings) as sides:
            on_copied()
            return run_comparison(*sides, output, ComparisonRequest(options)).report

    return compare


def read_visible_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def test_download_fetches_only_changed_tables_before_comparing(store, baseline, compare):
    url = store.upload(baseline, store.create_bucket())
    report = compare(url, download=True, on_copied=lambda: store.inject_fault(403, OBJECT_PATTERN))
    assert (report.summary.rows_added, report.left_dataset.root) == (2, url)
    assert report.tables["codes"].is_identical
    assert store.count_bytes_sent(r"/codes\.parquet") < (baseline / "codes.parquet").stat().st_size
    assert len(store.find_requests(r"^GET /(?!storage/).*\.json")) == 1


def test_download_failure_fails_only_that_table(s3, baseline, compare):
    s3.inject_fault(403, r"^GET .*/plants\.parquet")
    report = compare(s3.upload(baseline, s3.create_bucket()), download=True)
    assert report.summary.failed_tables == ["plants"]


def test_directories_receive_both_datasets(store, baseline, build, compare, tmp_path):
    url = store.upload(baseline, store.create_bucket())
    report = compare(url, left_directory=tmp_path / "a", right_directory=tmp_path / "b")
    assert read_visible_files(tmp_path / "a") == read_visible_files(baseline)
    assert read_visible_files(tmp_path / "b") == read_visible_files(build)
    assert (report.left_dataset.root, report.right_dataset.root) == (url, str(build))
    assert report.tables["plants"].left_table_path == f"{url}/plants.parquet"
    assert report.summary.rows_added == 2


def test_directory_receives_only_selected_tables_of_archive(baseline, compare, tmp_path):
    archive = shutil.make_archive(tmp_path / "old", "zip", baseline.parent, "parquet")
    assert compare(archive, ["pl*"], left_directory=tmp_path / "a").summary.rows_added == 2
    assert read_visible_files(tmp_path / "a").keys() == {"plants.parquet", "datapackage.json"}


def test_directory_keeps_verified_and_unrelated_files(s3, baseline, compare, tmp_path):
    directory = shutil.copytree(baseline, tmp_path / "a")
    (directory / "notes.txt").write_text("kept")
    (directory / "plants.parquet").unlink()
    inode = (directory / "codes.parquet").stat().st_ino
    compare(s3.upload(baseline, s3.create_bucket()), left_directory=directory)
    assert read_visible_files(directory) == read_visible_files(baseline) | {"notes.txt": b"kept"}
    assert (directory / "codes.parquet").stat().st_ino == inode
    assert s3.count_bytes_sent(r"/codes\.parquet") < (baseline / "codes.parquet").stat().st_size


@pytest.mark.parametrize("name", ["other.parquet", "pudl_parquet_datapackage.json"])
def test_directory_with_foreign_file_is_rejected(baseline, compare, tmp_path, name):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / name).write_text("kept")
    with pytest.raises(SettingsError, match=name):
        compare(baseline, left_directory=tmp_path / "a")
    assert read_visible_files(tmp_path / "a") == {name: b"kept"}


@pytest.mark.parametrize(
    ("left_name", "right_name", "message"),
    [
        ("new/parquet", None, "within the compared root"),
        ("old/parquet/copy", None, "within the compared root"),
        ("report", None, "output directory"),
        ("a", "a", "overlaps"),
        ("a", "a/b", "overlaps"),
        ("old/parquet/codes.parquet/x", None, "within"),
    ],
)
def test_conflicting_directory_is_rejected(
    baseline, build, compare, tmp_path, left_name, right_name, message
):
    files = read_visible_files(baseline), read_visible_files(build)
    with pytest.raises(SettingsError, match=message):
        compare(
            baseline,
            left_directory=tmp_path / left_name,
            right_directory=right_name and tmp_path / right_name,
        )
    assert (read_visible_files(baseline), read_visible_files(build)) == files


def test_directory_with_link_target_of_input_is_rejected(baseline, build, compare, tmp_path):
    (tmp_path / "a").mkdir()
    target = (build / "plants.parquet").rename(tmp_path / "a/plants.parquet")
    (build / "plants.parquet").symlink_to(target)
    with pytest.raises(SettingsError, match="contains the input"):
        compare(baseline, left_directory=tmp_path / "a")


def test_locked_directory_is_rejected(baseline, compare, tmp_path):
    with (
        ReportDirectory(Root.at(tmp_path / "a")).acquire_lock(),
        pytest.raises(SettingsError, match="Another"),
    ):
        compare(baseline, left_directory=tmp_path / "a")


def test_copy_does_not_follow_subdirectory_link(s3, baseline, compare, tmp_path):
    s3.put(f"{(url := s3.create_bucket())}/plants/part-0.parquet", baseline / "plants.parquet")
    for name in ("a", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "a/plants").symlink_to(tmp_path / "outside")
    with pytest.raises(SettingsError, match="not inside"):
        compare(url, left_directory=tmp_path / "a")
    assert not read_visible_files(tmp_path / "outside")


def test_billing_project_is_in_every_gcs_request(gcs, baseline, compare, tmp_path, monkeypatch):
    monkeypatch.setenv("GCP_BILLING_PROJECT", "payer")
    url = gcs.upload(baseline, f"{gcs.create_bucket()}/nightly")
    archive = shutil.make_archive(tmp_path / "old", "zip", baseline)
    Root.at(url).write("old.zip", tmp_path / archive)
    assert compare(url, download=True).summary.rows_added == 2
    assert compare(f"{url}/old.zip", left_directory=tmp_path / "a").summary.rows_added == 2
    Root.at(url).delete("old.zip")
    assert not [request.line for request in gcs.requests if "userProject=payer" not in request.line]


def write_build(directory, build_number, names=("codes", "plants")):
    shutil.rmtree(directory, ignore_errors=True)
    return write_dataset(
        directory, {name: {"id": [build_number]} for name in names}, {}, id=f"n{build_number}"
    )


@pytest.mark.parametrize("name", ["plants.parquet", "codes.parquet", "datapackage.json"])
@pytest.mark.parametrize("setting", ["left_directory", "right_directory"])
@pytest.mark.parametrize("has_earlier_copy", [False, True])
def test_user_file_is_not_replaced(baseline, compare, tmp_path, name, setting, has_earlier_copy):
    (directory := tmp_path / "a").mkdir()
    if has_earlier_copy:
        compare(baseline, **{setting: directory})
    (directory / name).write_text("kept")
    files = read_visible_files(directory)
    with pytest.raises(SettingsError, match=f"{name} differs"):
        compare(baseline, ["plants"], **{setting: directory})
    assert read_visible_files(directory) == files


def test_symbolic_link_is_not_replaced(baseline, compare, tmp_path):
    (tmp_path / "a").mkdir()
    target = shutil.copy(baseline / "plants.parquet", tmp_path / "linked")
    (tmp_path / "a/plants.parquet").symlink_to(target)
    with pytest.raises(SettingsError, match="is a symbolic link"):
        compare(baseline, left_directory=tmp_path / "a")
    assert (tmp_path / "a/plants.parquet").readlink() == target


def test_invalid_manifest_is_not_replaced(baseline, compare, tmp_path):
    (tmp_path / "a").mkdir()
    (manifest := tmp_path / "a/.pudl_diff_copy.json").write_text("[]")
    with pytest.raises(SettingsError, match="not a valid list"):
        compare(baseline, left_directory=tmp_path / "a")
    assert manifest.read_text() == "[]"


@pytest.mark.parametrize("origin", ["copied", "moved", "adopted"])
def test_next_build_updates_every_copied_table(compare, tmp_path, origin):
    source, directory = tmp_path / "nightly", tmp_path / "a"
    write_build(source, 1, ["codes", "plants", "dropped"])
    if origin == "adopted":
        shutil.copytree(source, directory)
    compare(source, left_directory=directory)
    if origin == "moved":
        directory = shutil.copytree(directory, tmp_path / "b")
    write_build(source, 2, ["codes", "plants", "unselected"])
    compare(source, ["plants"], left_directory=directory)
    expected_files = read_visible_files(source)
    del expected_files["unselected.parquet"]
    assert read_visible_files(directory) == expected_files


def test_table_can_change_between_file_and_directory(compare, tmp_path):
    for is_directory in (False, True, False):
        source = write_build(tmp_path / "nightly", 1)
        if is_directory:
            (source / "plants.parquet").unlink()
            write_dataset(source / "plants.parquet", {"part-0": {"id": [1]}})
        compare(source, left_directory=tmp_path / "a")
        assert (tmp_path / "a/plants.parquet").is_dir() == is_directory


def test_input_linked_to_outdated_copy_is_not_deleted(build, compare, tmp_path):
    source = write_build(tmp_path / "nightly", 1, ["plants", "dropped"])
    compare(source, left_directory=tmp_path / "a")
    (build / "linked.parquet").symlink_to(tmp_path / "a/dropped.parquet")
    with pytest.raises(SettingsError, match="contains the input"):
        compare(write_build(source, 2), left_directory=tmp_path / "a")


def test_unchanged_copy_needs_no_table_request(store, baseline, compare, tmp_path):
    url = store.upload(baseline, store.create_bucket())
    compare(url, left_directory=tmp_path / "a")
    store.inject_fault(403, OBJECT_PATTERN)
    assert compare(url, left_directory=tmp_path / "a").summary.rows_added == 2


def test_failed_download_keeps_earlier_copy(s3, compare, tmp_path):
    source, directory = write_build(tmp_path / "nightly", 1), tmp_path / "a"
    compare(url := s3.upload(source, s3.create_bucket()), left_directory=directory)
    files = read_visible_files(directory)
    s3.upload(write_build(source, 2), url)
    s3.inject_fault(403, r"^GET .*/plants\.parquet")
    with pytest.raises(DatasetError, match="plants"):
        compare(url, left_directory=directory)
    assert read_visible_files(directory) == files
    assert not list(directory.glob("*.partial"))


@pytest.mark.parametrize("name", ["codes.parquet", "plants.parquet", "datapackage.json"])
@pytest.mark.parametrize("method_name", ["unlink", "replace"])
def test_interrupted_update_mixes_no_builds(compare, tmp_path, monkeypatch, name, method_name):
    source, directory = write_build(tmp_path / "nightly", 1), tmp_path / "a"
    compare(source, left_directory=directory)
    builds = read_visible_files(source), read_visible_files(write_build(source, 2))
    method = getattr(Path, method_name)

    def call_or_interrupt(*paths, **keywords):
        if paths[-1] == directory / name:
            raise KeyboardInterrupt
        return method(*paths, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Path, method_name, call_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            compare(source, left_directory=directory)
    files = read_visible_files(directory)
    assert any(files.items() <= build_files.items() for build_files in builds)
    assert "datapackage.json" not in files or files in builds
    compare(write_build(source, 3), left_directory=directory)
    assert read_visible_files(directory) == read_visible_files(source)
