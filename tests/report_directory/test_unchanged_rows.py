"""Reading unchanged rows from a compared table."""

import shutil

import polars as pl
import pytest
from support.report_fixtures import build_frames_report, build_report, write_dataset

from pudl_diff.errors import DatasetError
from pudl_diff.report_directory.unchanged_rows import read_unchanged_rows

LEFT = {"id": [1, 2, 2, None, 4], "*": ["a", "b", "b", "n", "d"]}
RIGHT = {"id": [1, 2, 2, None, 5], "*": ["x", "b", "y", "n", "e"]}


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("deleted_side", ["left", "right"])
def test_read_unchanged_rows_is_exact_from_either_side(tmp_path, key, deleted_side):
    saved = build_frames_report(tmp_path, LEFT, RIGHT, key)
    shutil.rmtree(tmp_path / deleted_side)
    rows = read_unchanged_rows(saved, "t")
    assert rows.columns == ["id", "*"]
    assert sorted(rows.rows(), key=str) == [(2, "b"), (None, "n")]


@pytest.mark.parametrize("deleted_side", ["left", "right"])
def test_read_unchanged_rows_applies_where_and_renames(tmp_path, deleted_side):
    shared = {"id": [1, 2, 3], "year": [2020, 2021, 2021]}
    left, right = shared | {"old": [5, 6, 7]}, shared | {"new": [5, 6, 8]}
    options = {"where": "year > 2020 AND new > 0", "rename_columns": {"old": "new"}}
    saved = build_frames_report(tmp_path, left, right, ["id"], **options)
    shutil.rmtree(tmp_path / deleted_side)
    assert read_unchanged_rows(saved, "t").to_dicts() == [{"id": 2, "year": 2021, "new": 6}]


def test_read_unchanged_rows_samples_long_table_uniformly(tmp_path):
    saved = build_frames_report(tmp_path, {"id": range(50_000)}, {"id": range(50_001)}, ["id"])
    ids = read_unchanged_rows(saved, "t", limit=1000)["id"]
    assert len(ids) == pytest.approx(1000, rel=0.15)
    assert ids.mean() == pytest.approx(25_000, rel=0.1)


def test_read_unchanged_rows_rejects_rewritten_table_of_same_size(tmp_path):
    saved = build_frames_report(tmp_path, LEFT, RIGHT, ["id"])
    shutil.rmtree(tmp_path / "left")
    pl.DataFrame(RIGHT).write_parquet(tmp_path / "right" / "0.parquet")
    with pytest.raises(DatasetError, match=r"written after the report.*left doesn't exist"):
        read_unchanged_rows(saved, "t")


def test_read_unchanged_rows_rejects_other_build_id(tmp_path):
    saved = build_frames_report(tmp_path, LEFT, RIGHT, ["id"])
    for descriptor in tmp_path.glob("*/datapackage.json"):
        descriptor.write_text(descriptor.read_text().replace("{", '{"id": "later", ', 1))
    with pytest.raises(DatasetError, match="now contains another build"):
        read_unchanged_rows(saved, "t")


def test_read_unchanged_rows_rejects_capped_row_files(tmp_path):
    saved = build_frames_report(tmp_path, LEFT, RIGHT, ["id"], max_output_rows=1)
    with pytest.raises(DatasetError, match="capped by max_output_rows"):
        read_unchanged_rows(saved, "t")


def test_read_unchanged_rows_reads_categorical_nested_and_null_columns(tmp_path):
    left = pl.DataFrame({"id": [1, 2, 3], "list": [[1.5], None, []], "nulls": None})
    left = left.with_columns(fuel=pl.Series(["gas", "oil", "sun"], dtype=pl.Categorical))
    right = left.with_columns(
        id=pl.Series([1, 2, 4]), fuel=pl.Series(["coal", "oil", "wind"], dtype=pl.Categorical)
    )
    saved = build_frames_report(tmp_path, left, right, ["id"])
    assert read_unchanged_rows(saved, "t").rows() == [(2, None, None, "oil")]
    row_file = pl.read_parquet(saved.root.get_path("t_right_only.parquet"))
    assert sorted(row_file["fuel"]) == ["coal", "wind"]


@pytest.mark.parametrize("provenance", [{"id": "a build"}, {}])
def test_read_unchanged_rows_requires_build_id_for_bucket(tmp_path, s3, provenance):
    left = write_dataset(tmp_path / "left", {"t": pl.DataFrame(LEFT)}, **provenance)
    right = write_dataset(tmp_path / "right", {"t": pl.DataFrame(RIGHT)})
    bucket = s3.create_bucket()
    saved = build_report(s3.upload(left, f"{bucket}/nightly"), right, f"{bucket}/report")
    shutil.rmtree(right)
    if provenance:
        assert len(read_unchanged_rows(saved, "t")) == 2
    else:
        with pytest.raises(DatasetError, match="has no build id"):
            read_unchanged_rows(saved, "t")
