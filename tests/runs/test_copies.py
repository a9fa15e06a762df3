"""Copying datasets before a comparison."""

import shutil

import pytest
from support.pudl_deploys import make_build
from support.tables import run_command, write_dataset

from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.root import Root
from pudl_diff.errors import SettingsError
from pudl_diff.runs.copies import copy_datasets
from pudl_diff.runs.local import run_comparison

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
            return run_comparison(*sides, output, options).report

    return compare


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_download_fetches_only_changed_tables_before_comparing(store, baseline, compare):
    url = store.upload(baseline, store.bucket())
    report = compare(url, download=True, on_copied=lambda: store.inject_fault(403, OBJECT_PATTERN))
    assert (report.summary.rows_added, report.left_dataset.root) == (2, url)
    assert report.tables["codes"].is_identical
    assert store.count_bytes_sent(r"/codes\.parquet") < (baseline / "codes.parquet").stat().st_size
    assert len(store.find_requests(r"^GET /(?!storage/).*\.json")) == 1


def test_download_failure_fails_only_that_table(s3, baseline, compare):
    s3.inject_fault(403, r"^GET .*/plants\.parquet")
    report = compare(s3.upload(baseline, s3.bucket()), download=True)
    assert report.summary.failed_tables == ["plants"]


def test_directories_receive_both_datasets(store, baseline, build, compare, tmp_path):
    url = store.upload(baseline, store.bucket())
    report = compare(url, left_directory=tmp_path / "a", right_directory=tmp_path / "b")
    assert read_files(tmp_path / "a") == read_files(baseline)
    assert read_files(tmp_path / "b") == read_files(build)
    assert (report.left_dataset.root, report.right_dataset.root) == (url, str(build))
    assert report.tables["plants"].left_table_path == f"{url}/plants.parquet"
    assert report.summary.rows_added == 2


def test_directory_receives_only_selected_tables_of_archive(baseline, compare, tmp_path):
    archive = shutil.make_archive(tmp_path / "old", "zip", baseline.parent, "parquet")
    assert compare(archive, ["pl*"], left_directory=tmp_path / "a").summary.rows_added == 2
    assert read_files(tmp_path / "a").keys() == {"plants.parquet", "datapackage.json"}


def test_directory_keeps_verified_and_unrelated_files(s3, baseline, compare, tmp_path):
    directory = shutil.copytree(baseline, tmp_path / "a")
    (directory / "notes.txt").write_text("kept")
    (tmp_path / "linked").write_text("kept")
    (directory / "plants.parquet").unlink()
    (directory / "plants.parquet").symlink_to(tmp_path / "linked")
    inode = (directory / "codes.parquet").stat().st_ino
    compare(s3.upload(baseline, s3.bucket()), left_directory=directory)
    assert read_files(directory) == read_files(baseline) | {"notes.txt": b"kept"}
    assert (tmp_path / "linked").read_text() == "kept"
    assert (directory / "codes.parquet").stat().st_ino == inode
    assert s3.count_bytes_sent(r"/codes\.parquet") < (baseline / "codes.parquet").stat().st_size


@pytest.mark.parametrize("name", ["other.parquet", "pudl_parquet_datapackage.json"])
def test_directory_with_foreign_file_is_rejected(baseline, compare, tmp_path, name):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / name).write_text("kept")
    with pytest.raises(SettingsError, match=name):
        compare(baseline, left_directory=tmp_path / "a")
    assert read_files(tmp_path / "a") == {name: b"kept"}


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
    files = read_files(baseline), read_files(build)
    with pytest.raises(SettingsError, match=message):
        compare(
            baseline,
            left_directory=tmp_path / left_name,
            right_directory=right_name and tmp_path / right_name,
        )
    assert (read_files(baseline), read_files(build)) == files


def test_directory_with_link_target_of_input_is_rejected(baseline, build, compare, tmp_path):
    (tmp_path / "a").mkdir()
    target = (build / "plants.parquet").rename(tmp_path / "a/plants.parquet")
    (build / "plants.parquet").symlink_to(target)
    with pytest.raises(SettingsError, match="contains the input"):
        compare(baseline, left_directory=tmp_path / "a")


def test_locked_directory_is_rejected(baseline, compare, tmp_path):
    with Root.at(tmp_path / "a").lock_directory(), pytest.raises(SettingsError, match="Another"):
        compare(baseline, left_directory=tmp_path / "a")


def test_copy_does_not_follow_subdirectory_link(s3, baseline, compare, tmp_path):
    s3.put(f"{(url := s3.bucket())}/plants/part-0.parquet", baseline / "plants.parquet")
    for name in ("a", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "a/plants").symlink_to(tmp_path / "outside")
    with pytest.raises(SettingsError, match="not inside"):
        compare(url, left_directory=tmp_path / "a")
    assert not read_files(tmp_path / "outside")


def test_billing_project_is_in_every_gcs_request(gcs, baseline, compare, tmp_path, monkeypatch):
    monkeypatch.setenv("GCP_BILLING_PROJECT", "payer")
    url = gcs.upload(baseline, f"{gcs.bucket()}/nightly")
    archive = shutil.make_archive(tmp_path / "old", "zip", baseline)
    Root.at(url).write("old.zip", tmp_path / archive)
    assert compare(url, download=True).summary.rows_added == 2
    assert compare(f"{url}/old.zip", left_directory=tmp_path / "a").summary.rows_added == 2
    Root.at(url).delete("old.zip")
    assert not [request.line for request in gcs.requests if "userProject=payer" not in request.line]


def test_left_dir_replaces_symbolic_link_into_right_dir(tmp_path):
    left = write_dataset(tmp_path / "left", {"plants": {"id": [1, 2]}})
    right = write_dataset(tmp_path / "right", {"plants": {"id": [1, 3]}})
    left_copy, right_copy = tmp_path / "left_copy", tmp_path / "right_copy"
    write_dataset(right_copy, {"plants": {"id": [1, 2]}})
    left_copy.mkdir()
    (left_copy / "plants.parquet").symlink_to(right_copy / "plants.parquet")
    copy_options = ("--left-dir", left_copy, "--right-dir", right_copy)
    result = run_command("-l", left, "-r", right, "-o", tmp_path / "report", *copy_options)
    assert result.exit_code == 1
    assert (left_copy / "plants.parquet").read_bytes() == (left / "plants.parquet").read_bytes()
