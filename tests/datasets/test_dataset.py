"""A dataset's tables, their keys, and the treatment of missing tables."""

import codecs
import json

import pytest
from support.tables import write_dataset, write_table

from pudl_diff import compare_datasets

LEFT_ROWS, RIGHT_ROWS = {"id": [1, 2], "v": [1, 2]}, {"id": [1, 2], "v": [1, 3]}


def write_descriptor(directory, *resources, name="datapackage.json", **properties):
    directory.mkdir(exist_ok=True)
    (directory / name).write_text(json.dumps({"resources": resources, **properties}))


@pytest.fixture
def roots(tmp_path):
    return tmp_path / "run[1]", tmp_path / "v=1"


@pytest.mark.parametrize(
    ("left", "right", "user_key", "source", "columns"),
    [
        (["v"], ["id"], None, "right_descriptor", ["id"]),
        (["id"], ["nope"], None, "left_descriptor", ["id"]),
        ("id", [], None, "left_descriptor", ["id"]),
        (["id"], ["id"], "v", "user", ["v"]),
        (["nope"], None, None, None, []),
    ],
)
def test_key_is_first_candidate_in_both_tables(roots, left, right, user_key, source, columns):
    for root, table, key in zip(roots, (LEFT_ROWS, RIGHT_ROWS), (left, right), strict=True):
        write_dataset(root, {"t": table}, {"t": key})
    table = compare_datasets(*roots, key=user_key)["t"].report
    assert (table.key.source, table.key_columns) == (source, columns)
    assert bool(table.descriptor_changes) == (left != right)


def test_undeclared_table_gets_warning(roots):
    table = compare_datasets(*(write_dataset(root, {"t": LEFT_ROWS}) for root in roots))["t"].report
    assert table.warnings == ["No descriptor lists this table, so it was compared without a key"]


def test_findings_list_descriptor_changes(roots):
    for root, required, allowed in zip(roots, (False, True), (["a", "b"], ["b", "c"]), strict=True):
        field = {"name": "v", "constraints": {"required": required, "enum": allowed}}
        write_descriptor(
            write_dataset(root, {"t": LEFT_ROWS}), {"name": "t", "schema": {"fields": [field]}}
        )
    assert compare_datasets(*roots)["t"].findings == [
        "The required columns gained v",
        "The allowed values of v gained c and lost a",
    ]


def test_discovery_finds_files_directories_and_declared_paths(roots):
    for root, table in zip(roots, (LEFT_ROWS, RIGHT_ROWS), strict=True):
        for path in (
            "données [1].parquet",
            "spark.parquet/part-0.parquet",
            "big/b.parquet",
            "raw/t.parquet",
        ):
            write_table(root / path, table)
        write_table(root / "big/a.parquet", {"v": [0], "id": [0]})
        (root / "spark.parquet/_SUCCESS").touch()
        big = {"name": "big", "path": "big/a.parquet", "extrapaths": ["big/b.parquet"]}
        write_descriptor(
            root, big, {"name": "notes", "path": "notes.csv"}, name="pudl_parquet_datapackage.json"
        )
    diff = compare_datasets(*roots, key="id")
    assert {name: table.report.rows for name, table in diff.items()} == {
        "big": (0, 1, 0, 2),
        "données [1]": (0, 1, 0, 1),
        "spark": (0, 1, 0, 1),
    }


def test_hive_partition_value_is_compared(roots):
    for root, year in zip(roots, (2023, 2024), strict=True):
        write_table(root / f"t.parquet/year={year}/part.parquet", LEFT_ROWS)
    assert compare_datasets(*roots, key="id")["t"].report.column_changes == {"year": 2}


def test_missing_part_fails_only_its_table(roots):
    for root in roots:
        write_descriptor(
            write_dataset(root, {"t": LEFT_ROWS, "u": LEFT_ROWS}),
            {"name": "t", "path": "t.parquet", "extrapaths": ["more.parquet"]},
        )
    report = compare_datasets(*roots).report
    assert "more.parquet is missing" in report.tables["t"].error
    assert (report.verdict, report.tables["u"].is_identical) == ("error", True)


def test_descriptor_hash_is_ignored(roots):
    for root, table in zip(roots, (LEFT_ROWS, RIGHT_ROWS), strict=True):
        write_descriptor(
            write_dataset(root, {"t": table}),
            {"name": "t", "path": "t.parquet", "hash": "sha256:00"},
        )
    assert compare_datasets(*roots).verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "properties"),
    [({}, {}), ({"u": []}, {}), (None, {}), ({}, {"generated_by_pudl_diff": True})],
    ids=["dropped", "listed but unwritten", "no descriptor", "generated descriptor"],
)
def test_missing_table_fails_outside_local_build(roots, keys, properties):
    write_dataset(roots[0], {"t": LEFT_ROWS, "u": LEFT_ROWS})
    diff = compare_datasets(roots[0], write_dataset(roots[1], {"t": LEFT_ROWS}, keys, **properties))
    assert (diff.verdict, diff.report.is_identical, diff.is_identical) == ("fail", True, False)
    assert diff.report.tables_only_in_left == ["u"]


def test_missing_table_is_dropped_in_copy_of_published_build(roots):
    write_dataset(roots[0], {"t": LEFT_ROWS, "u": LEFT_ROWS})
    write_dataset(roots[1], {"t": LEFT_ROWS})
    write_descriptor(roots[1], {"name": "t"}, {"name": "u"}, name="pudl_parquet_datapackage.json")
    assert compare_datasets(*roots).report.dropped_tables == ["u"]


def test_descriptor_accepts_bom_and_crlf(roots):
    text = json.dumps(
        {"resources": [{"name": "é", "schema": {"primaryKey": ["id"]}}]},
        indent=1,
        ensure_ascii=False,
    )
    for root, table in zip(roots, (LEFT_ROWS, RIGHT_ROWS), strict=True):
        write_dataset(root, {"é": table})
        (root / "datapackage.json").write_bytes(
            codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
        )
    assert compare_datasets(*roots)["é"].report.rows.changed == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "Invalid JSON"),
        ("[]", "should be an object"),
        ('{"resources": 3}', "resources: Input should be a valid array"),
        ('{"resources": [{"name": "t", "schema": {"primaryKey": 3}}]}', "primaryKey"),
        ('{"resources": [{"name": "t"}, {"name": "t"}]}', "twice"),
        ('{"resources": [{"name": "t", "path": "../t.parquet"}]}', "outside"),
        ('{"resources": [{"name": "t", "path": "/t.parquet"}]}', "outside"),
        ('{"resources": [{"name": "../t"}]}', "outside"),
        ('{"resources": [], "x": ' + "[" * 10_000, "recursion limit"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_descriptor_error_names_cause(roots, text, cause):
    for root in roots:
        write_dataset(root, {"t": LEFT_ROWS})
    (roots[1] / "datapackage.json").write_text(text)
    report = compare_datasets(*roots).report
    assert report.verdict == "error"
    assert cause in report.error


def test_oversized_descriptor_is_rejected_before_reading(roots):
    for root in roots:
        write_dataset(root, {"t": LEFT_ROWS})
    with (roots[1] / "datapackage.json").open("wb") as file:
        file.truncate(10**10)
    assert "over the limit of 100.0 MB" in compare_datasets(*roots).report.error
