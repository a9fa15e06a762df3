"""Every Parquet file under a root is in a table or in `skipped_paths`, on disk and in buckets."""

import json
import os
from pathlib import Path

import pytest
from support.tables import write_table

from pudl_diff import compare_datasets, compare_tables
from pudl_diff.datasets.dataset import open_dataset, open_descriptor
from pudl_diff.datasets.root import Root

LEFT_ROWS, RIGHT_ROWS = {"id": [1, 2], "v": [1, 2]}, {"id": [1, 2], "v": [1, 3]}
REPORT_PATHS = [
    "pudl_diff/a-vs-b/t_left_only.parquet",
    "pudl_diff/a-vs-c/pudl_diff_details/t.sample.parquet",
    "out/pudl_diff_report.json",
    "out/t_right_only.parquet",
]


def write_files(directory, paths, resources=None, **descriptor):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(b"content")
    if resources is not None:
        content = json.dumps({"resources": resources, **descriptor})
        (directory / "datapackage.json").write_text(content)
    return directory


def list_table_paths(dataset):
    assert dataset.error is None
    return {name: [file.name for file in table.files] for name, table in dataset.tables.items()}


@pytest.fixture(params=["disk", "s3", "gcs"])
def discover(request, tmp_path):
    def write_and_open(*arguments, **descriptor):
        location = write_files(tmp_path / "data", *arguments, **descriptor)
        if request.param != "disk":
            store = request.getfixturevalue(request.param)
            location = store.upload(location, f"{store.create_bucket()}/data")
        return open_dataset(Root.at(location))

    return write_and_open


@pytest.mark.parametrize("is_generated", [False, True])
def test_discovery_finds_files_and_directories(discover, is_generated):
    tables = {
        "_core": ["_core/y=1/0.pq"],
        "a": ["a.PARQUET"],
        "b": ["b.pq"],
        "c": ["c.Parq"],
        "d": ["d/y=1/000000_0", "d/y=2/x.parquet"],
    }
    skipped_paths = ["d/_temporary/0/x.parquet", ".cache/x.parquet", "e.parquet.gzip"]
    ignored_paths = ["d/README.md", "d/_SUCCESS", "._b.pq", "csv/x.csv", *REPORT_PATHS]
    resources = [{"name": name, "path": f"{name}.parquet"} for name in [*tables, "deleted"]]
    dataset = discover(
        [*(path for paths in tables.values() for path in paths), *skipped_paths, *ignored_paths],
        resources if is_generated else None,
        generated_by_pudl_diff=True,
    )
    assert list_table_paths(dataset) == tables
    assert list(dataset.skipped_paths) == [".cache", "d/_temporary/0/x.parquet", "e.parquet.gzip"]
    assert not any(table.error or table.declared for table in dataset.tables.values())


def test_discovery_with_descriptor_adds_parts_and_skips_unlisted_directories(discover):
    dataset = discover(
        [
            "t/y=1/a.parquet",
            "t/y=2/a.parquet",
            "shared/u.parquet",
            "shared/v.parquet",
            "raw/w.parquet",
            "x.pq",
            *REPORT_PATHS,
        ],
        [{"name": "t", "path": ["t/y=1/a.parquet"]}, {"name": "u", "path": "shared/u.parquet"}],
    )
    assert list_table_paths(dataset) == {
        "t": ["t/y=1/a.parquet", "t/y=2/a.parquet"],
        "u": ["shared/u.parquet"],
        "x": ["x.pq"],
    }
    reason = "the descriptor does not list the path"
    assert dataset.skipped_paths == {"raw": reason, "shared/v.parquet": reason}
    table = dataset.tables["t"]
    assert [*map(table.parse_hive_partition_values, table.files)] == [{"y": "1"}, {"y": "2"}]


def test_discovery_separates_tables_that_share_a_directory(discover):
    tables = {"a": ["t/y=1/0.parquet"], "b": ["t/y=2/0.parquet"]}
    resources = [{"name": name, "path": paths} for name, paths in tables.items()]
    assert list_table_paths(discover([*tables["a"], *tables["b"]], resources)) == tables


@pytest.mark.parametrize(
    "paths", [["part-00000-a.snappy.parquet", "part-00001-b.parquet"], ["y=1/a.pq", "y=2/a.pq"]]
)
def test_root_of_parts_is_one_table(discover, paths):
    dataset = discover([*paths, "_SUCCESS", "_temporary/0/part-2.parquet"])
    assert (dataset.is_single_file, list_table_paths(dataset)) == (True, {"data": paths})
    assert list(dataset.skipped_paths) == ["_temporary"]


def test_roots_of_parts_pair_under_different_names(tmp_path):
    write_table(tmp_path / "monday/part-00000-a.parquet", LEFT_ROWS)
    write_table(tmp_path / "tuesday/part-00000-b.parquet", RIGHT_ROWS)
    diff = compare_datasets(tmp_path / "monday", tmp_path / "tuesday", key="id")
    assert diff["monday"].report.rows.changed == 1


def test_partition_values_are_decoded(discover):
    path = "t/a=__HIVE_DEFAULT_PARTITION__/b%20c=x%2Fy/d=%FF/e=/0.parquet"
    table = discover([path]).tables["t"]
    assert table.parse_hive_partition_values(table.files[0]) == {
        "a": None,
        "b c": "x/y",
        "d": r"\xff",
        "e": "",
    }


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["t/0.parquet", "t/_delta_log/0.json"], "Delta"),
        (["t/_delta_log/0.json"], "Delta"),
        (["t/data/0.parquet", "t/metadata/v1.metadata.json"], "Iceberg"),
        (["t.parquet", "t.pq"], "both have the table name 't'"),
        (["t.parquet", "t/0.parquet"], "both have the table name 't'"),
        (["t/y=1/y=2/0.parquet"], "repeats a Hive partition column"),
    ],
)
def test_ambiguous_table_has_error(discover, paths, message):
    tables = discover([*paths, "u.parquet"]).tables
    assert message in tables["t"].error
    assert tables["u"].error is None


@pytest.mark.parametrize("resources", [None, [{"name": "data", "path": "a.parquet"}]])
def test_delta_root_has_error(discover, resources):
    assert "Delta" in discover(["a.parquet", "_delta_log/0.json"], resources).tables["data"].error


def test_listing_with_subdirectories_takes_one_request(store, tmp_path):
    write_files(tmp_path, ["t.parquet", "a/0.parquet", "b/c/0.json", *REPORT_PATHS])
    dataset = open_dataset(Root.at(store.upload(tmp_path, store.create_bucket())))
    assert (list(dataset.tables), len(store.requests)) == (["a", "t"], 1)


def test_data_package_with_references_and_other_resources(discover, tmp_path):
    write_files(tmp_path / "data", ["schemas/t.json"])
    (tmp_path / "data/schemas/t.json").write_text('{"primaryKey": "id"}')
    resources = [
        {"name": "t", "path": "./t.parquet", "schema": "schemas/t.json"},
        {"name": "u", "path": "https://example.invalid/u.parquet", "schema": {"primaryKey": "k"}},
        {"name": "remote", "path": "https://example.invalid/r.parquet?token=1"},
        {"name": "notes", "path": "https://example.invalid/n.csv", "schema": "absent.json"},
        {"name": "license", "path": "LICENSE"},
        {"name": "inline", "data": [{"a": 1}]},
    ]
    dataset = discover(["t.parquet", "u.parquet", "LICENSE"], resources)
    assert {name: t.declared.key for name, t in dataset.tables.items()} == {"t": ["id"], "u": ["k"]}
    assert list(dataset.skipped_paths) == ["remote"]


@pytest.mark.parametrize(("schema", "message"), [("s.json", "missing"), ("../s.json", "outside")])
def test_unusable_schema_path_is_error(discover, schema, message):
    assert message in discover(["t.parquet"], [{"name": "t", "schema": schema}]).error


@pytest.mark.parametrize("name", ["keys", "datapackage.JSON", "keys.txt"])
def test_open_descriptor_accepts_any_file_name(tmp_path, name):
    (tmp_path / name).write_text('{"resources": [{"name": "t"}]}')
    assert open_descriptor(Root.at(tmp_path / name)).resources[0].name == "t"


@pytest.mark.parametrize("target", ["blob", "version2/part-0.parquet"])
def test_symlinked_table_keeps_its_name(tmp_path, target):
    write_table(tmp_path / "store" / target, LEFT_ROWS)
    link = tmp_path / "plants.parquet"
    link.symlink_to(tmp_path / "store" / target.partition("/")[0])
    assert "plants" in open_dataset(Root.at(tmp_path)).tables
    report = compare_tables(link, write_table(tmp_path / "new.pq", RIGHT_ROWS), key="id").report
    assert (report.left_table_name, report.left_table_path) == ("plants", str(link))
    assert report.rows.changed == 1


@pytest.mark.parametrize("link", ["t.parquet", "t/y=2"])
def test_dangling_link_is_named(tmp_path, link):
    for side in ("left", "right"):
        write_table(tmp_path / side / "u.parquet", LEFT_ROWS)
        if "/" in link:
            write_table(tmp_path / side / "t/y=1/0.parquet", LEFT_ROWS)
        (tmp_path / side / link).symlink_to("absent")
    report = compare_datasets(tmp_path / "left", tmp_path / "right").report
    assert f"{link} is a dangling symbolic link" in report.tables["t"].error
    assert (report.error, report.tables["u"].is_identical) == (None, True)
    assert "dangling symbolic link" in open_dataset(Root.at(tmp_path / "left" / link)).error


def test_open_descriptor_ignores_web_index_page(web):
    url = f"{web.create_bucket()}/data"
    web.put(url, b"<html>")
    web.put(f"{url}/datapackage.json", b'{"resources": [{"name": "t"}]}')
    assert open_descriptor(Root.at(url)).resources[0].name == "t"


def test_report_inside_table_directory_is_not_a_part(discover):
    dataset = discover([f"t.parquet/{path}" for path in ["0", *REPORT_PATHS]])
    assert (list_table_paths(dataset), dataset.skipped_paths) == ({"t": ["t.parquet/0"]}, {})


def test_symlink_cycle_is_not_followed(tmp_path):
    write_files(tmp_path, ["t/0.parquet"])
    (tmp_path / "t/parent").symlink_to("..")
    (tmp_path / "current").symlink_to(".")
    assert list_table_paths(open_dataset(Root.at(tmp_path))) == {"t": ["t/0.parquet"]}


def test_unlistable_directory_is_skipped(tmp_path, monkeypatch):
    write_files(tmp_path, ["t.parquet", "private/0.parquet"])
    iterdir = Path.iterdir

    def deny_private(directory):
        if directory.name == "private":
            raise PermissionError(13, os.strerror(13))
        return iterdir(directory)

    monkeypatch.setattr(Path, "iterdir", deny_private)
    skipped_paths = open_dataset(Root.at(tmp_path)).skipped_paths
    assert skipped_paths == {"private": "the directory can't be listed: Permission denied"}


def test_discovery_skips_names_with_inner_parquet_extension(discover):
    sidecar_paths = ["t/.0.parquet.crc", "t/0.parquet.md5", "u.parquet.json"]
    dataset = discover(["t/0.parquet", "t/1.PARQUET.old", "u.parquet.bak", *sidecar_paths])
    assert list_table_paths(dataset) == {"t": ["t/0.parquet"]}
    assert list(dataset.skipped_paths) == ["t/1.PARQUET.old", "u.parquet.bak"]


@pytest.mark.parametrize("path", ["u", "u.snappy", "t/b.bin", "other/u.dat"])
def test_local_parquet_file_with_unknown_extension_is_skipped(tmp_path, path):
    for side, rows in (("left", LEFT_ROWS), ("right", RIGHT_ROWS)):
        write_table(tmp_path / side / "t/a.parquet", LEFT_ROWS)
        write_table(tmp_path / side / path, rows)
        write_files(tmp_path / side, ["notes.txt"])
        os.mkfifo(tmp_path / side / "pipe")
    report = compare_datasets(tmp_path / "left", tmp_path / "right").report
    assert report.verdict == "parity_with_notes"
    assert report.skipped_in_right == {path: "the file extension is not .parquet, .parq or .pq"}
