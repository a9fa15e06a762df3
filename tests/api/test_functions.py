"""The Python API."""

import hashlib
import shutil

import pandas as pd
import polars as pl
import pytest
from support.tables import write_dataset

import pudl_diff

LEFT = pl.DataFrame({"id": [1, 2, 3], "mw": [1.0, 2.0, 3.0], "gone": ["a", "b", "c"]})
RIGHT = pl.DataFrame({"id": [4, 3, 2], "mw": [4.0, 3.5, 2.0]})


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_pandas])
def test_table_diff_returns_rows_by_change_kind(convert):
    diff = pudl_diff.compare_tables(convert(LEFT), convert(RIGHT), key="id")
    assert diff.added().rows() == [(4, 4.0)]
    assert diff.removed("lazy").collect().rows() == [(1, 1.0, "a")]
    assert sorted(diff.left_only()["id"]) == [1, 3]
    assert sorted(diff.right_only("pandas")["id"]) == [3, 4]
    assert diff.changed().to_dicts() == [
        {"id": 3, "mw (left)": 3.0, "mw (right)": 3.5, "gone (left)": "c"}
    ]
    assert sorted(diff.labelled().select("id", "source", "change").rows()) == [
        (1, "left", "removed"),
        (3, "left", "changed"),
        (3, "right", "changed"),
        (4, "right", "added"),
    ]


def test_table_diff_returns_no_rows_for_identical_table():
    diff = pudl_diff.compare_tables(LEFT, LEFT.reverse())
    assert diff.is_identical
    assert diff.added().is_empty()
    assert diff.changed().is_empty()
    assert diff.labelled().is_empty()


def test_compare_tables_compares_pandas_index_unless_range_index():
    frame = pd.DataFrame({"v": [1, 2]})
    assert pudl_diff.compare_tables(frame, frame.set_axis([7, 5])).is_identical
    assert not pudl_diff.compare_tables(
        frame.set_axis(["a", "b"]), frame.set_axis(["a", "c"])
    ).is_identical


def test_assert_same_message_contains_summary():
    pudl_diff.assert_same(LEFT, LEFT.reverse(), key="id")
    with pytest.raises(AssertionError, match=r"(?s)^Fail.*rows \+1/~1/-1.*3\.0 → 3\.5"):
        pudl_diff.assert_same(LEFT, RIGHT, key="id")


def test_assert_same_fails_on_missing_table(tmp_path):
    left, right = (
        write_dataset(tmp_path / "a", {"t": LEFT, "u": LEFT}),
        write_dataset(tmp_path / "b", {"t": LEFT}),
    )
    pudl_diff.assert_same(right, left)
    with pytest.raises(AssertionError, match="1 table dropped"):
        pudl_diff.assert_same(left, right)


def test_open_report_reads_moved_report(tmp_path):
    roots = [
        write_dataset(tmp_path / name, {"t": table}, {"t": ["id"]})
        for name, table in (("a", LEFT), ("b", RIGHT))
    ]
    text = str(pudl_diff.compare_datasets(*roots, output=tmp_path / "out"))
    for root in roots:
        shutil.rmtree(root)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    diff = pudl_diff.open_report(moved)
    assert (str(diff), list(diff), diff["t"].changed().height) == (text, ["t"], 1)
    for file in diff["t"].report.row_files:
        data = (moved / file.path).read_bytes()
        assert (file.bytes, file.hash) == (len(data), f"sha256:{hashlib.sha256(data).hexdigest()}")


def test_open_report_reads_from_bucket(tmp_path, s3):
    url = f"{s3.create_bucket()}/one"
    pudl_diff.compare_tables(LEFT, RIGHT, key="id", output=url)
    assert pudl_diff.open_report(url)["table"].added().rows() == [(4, 4.0)]


def test_result_close_deletes_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(tmp_path))
    with pudl_diff.compare_tables(LEFT, RIGHT):
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("right", "settings", "message"),
    [
        (RIGHT, {"kee": "id"}, "Did you mean 'key'"),
        (RIGHT, {"key": "gone"}, "'gone' is not in the right table"),
        (RIGHT, {"rtol": -1}, "rtol"),
        ([1, 2], {}, "not list"),
        ("missing.parquet", {}, "doesn't exist"),
        (pd.DataFrame({"v": [1, "a"]}), {}, "can't be stored as Parquet"),
    ],
)
def test_api_rejects_invalid_input(right, settings, message):
    with pytest.raises(pudl_diff.PudlDiffError, match=message):
        pudl_diff.compare_tables(LEFT, right, **settings)


def test_table_diff_close_leaves_dataset_diff_open(tmp_path):
    left, right = (write_dataset(tmp_path / n, {"t": t}) for n, t in (("a", LEFT), ("b", RIGHT)))
    with pudl_diff.compare_datasets(left, right, key="id") as result:
        with result["t"] as table:
            assert table.added().height == 1
        assert result["t"].removed().height == 1
    assert not result.saved.root.get_path().exists()


@pytest.mark.parametrize(
    ("name", "value"), [("output", False), ("suggest_rules", 3), ("html", "no")]
)
def test_output_setting_of_wrong_type_is_rejected(tmp_path, name, value):
    with pytest.raises(pudl_diff.SettingsError, match=f"{name} must be .*, got {value!r}"):
        pudl_diff.compare_datasets(tmp_path, tmp_path, **{name: value})


def test_unmatched_column_rename_is_listed(tmp_path):
    left = write_dataset(tmp_path / "left", {"t": {"id": [1], "mw": [1.0]}})
    right = write_dataset(tmp_path / "right", {"t": {"plant_id": [1], "mw": [1.0]}})
    result = pudl_diff.compare_datasets(left, right, rename_columns={"id": "plant_id", "mw": "mw2"})
    assert result.report.unused_rules == ["rename mw to mw2 in *"]
