"""A subdirectory with its own descriptor is a separate dataset, unless it may be a table."""

import json
import shutil

import pytest
from support.tables import write_dataset, write_table

from pudl_diff import assert_same, compare_datasets
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root

FERC_DIRECTORIES = sorted(
    [f"ferc{form}_dbf" for form in (1, 2, 6, 60)]
    + [f"ferc{form}_xbrl" for form in (1, 2, 6, 60, 714)]
)
ROWS = {"id": [1, 2]}


def write_root(directory):
    return write_dataset(directory, {"plants": ROWS}, {"plants": ["id"]})


def write_subdirectory(directory, file_name="raw", rows=ROWS, descriptor_name="datapackage.json"):
    directory.mkdir(parents=True)
    write_table(directory / f"{file_name}.parquet", rows)
    resources = [{"name": "raw", "path": f"{file_name}.parquet"}]
    (directory / descriptor_name).write_text(json.dumps({"resources": resources}))


@pytest.mark.parametrize("kind", ["disk", "zip", "s3", "gcs"])
def test_public_prefix_has_parity_with_local_build(request, tmp_path, kind):
    public, build = write_root(tmp_path / "public"), write_root(tmp_path / "build")
    (public / "datapackage.json").rename(public / "pudl_parquet_datapackage.json")
    for name in FERC_DIRECTORIES:
        prefix = f"{name}_" if name.endswith("xbrl") else ""
        write_subdirectory(public / name, descriptor_name=f"{prefix}datapackage.json")
    if kind == "zip":
        public = shutil.make_archive(public, "zip", tmp_path, "public")
    elif kind != "disk":
        store = request.getfixturevalue(kind)
        public = store.upload(public, f"{store.create_bucket()}/nightly")
        store.inject_fault(403, r"^GET .*ferc")
    assert open_dataset(Root.at(public)).separate_datasets == tuple(FERC_DIRECTORIES)
    for sides in ((public, build), (build, public)):
        diff = compare_datasets(*sides)
        assert diff.verdict == "parity"
        assert sum("ferc1_dbf" in line for line in str(diff).splitlines()) == 1
        assert_same(*sides)


def test_nested_dataset_does_not_hide_its_siblings(tmp_path):
    root = write_root(tmp_path)
    write_subdirectory(root / "raw/ferc1")
    write_subdirectory(root / "raw/ferc1/inner")
    write_table(root / "raw/other.parquet", ROWS)
    dataset = open_dataset(Root.at(root))
    assert dataset.separate_datasets == ("raw/ferc1",)
    assert list(dataset.skipped_paths) == ["raw/other.parquet"]


@pytest.mark.parametrize(
    ("directory", "resource", "verdict"),
    [
        ("units", None, "fail"),
        ("units", {"name": "other", "path": "units/raw.parquet"}, "fail"),
        # Every file in a directory that is declared or named as Parquet is read as a part.
        ("units", {"name": "units"}, "error"),
        ("units.parquet", {"name": "unbuilt"}, "error"),
    ],
)
def test_table_directory_with_descriptor_is_compared(tmp_path, directory, resource, verdict):
    for side, rows in (("left", ROWS), ("right", {"id": [1, 3]})):
        descriptor = {"resources": [resource]} if resource else None
        root = write_dataset(tmp_path / side, {"plants": ROWS})
        write_subdirectory(root / directory, rows=rows)
        if descriptor:
            (root / "datapackage.json").write_text(json.dumps(descriptor))
        assert open_dataset(Root.at(root)).separate_datasets == ()
    assert compare_datasets(tmp_path / "left", tmp_path / "right").verdict == verdict


@pytest.mark.parametrize(
    ("directory", "file_name"), [("units", "part-0"), ("year=2024", "raw"), ("_temporary", "raw")]
)
def test_unlisted_parts_with_descriptor_are_skipped(tmp_path, directory, file_name):
    write_subdirectory(write_root(tmp_path) / directory, file_name)
    dataset = open_dataset(Root.at(tmp_path))
    assert (dataset.separate_datasets, list(dataset.skipped_paths)) == ((), [directory])


def test_root_with_only_separate_datasets_is_an_error(tmp_path):
    write_subdirectory(write_dataset(tmp_path, {}, {}) / "ferc1_dbf")
    assert "no tables. ferc1_dbf is a separate dataset" in open_dataset(Root.at(tmp_path)).error
