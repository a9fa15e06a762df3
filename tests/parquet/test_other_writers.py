"""Compare files with the types and metadata that other Parquet writers produce."""

import os

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.tables import write_table

from pudl_diff import DatasetError, compare_datasets, compare_tables


def write_pandas_frame(path, frame, **options):
    path.parent.mkdir(exist_ok=True)
    frame.to_parquet(path, **options)
    return path


def test_named_range_index_is_compared(tmp_path):
    left, right = (
        write_pandas_frame(
            tmp_path / f"{start}.parquet",
            pd.DataFrame({"v": 0}, pd.RangeIndex(start, start + 8, 2, name="year")),
            row_group_size=2,
        )
        for start in (2000, 2002)
    )
    diff = compare_tables(left, right, key="year")
    assert (diff.removed()["year"].to_list(), diff.added()["year"].to_list()) == ([2000], [2008])


def test_extension_parameters_are_part_of_the_type(tmp_path):
    left, right = (
        write_pandas_frame(
            tmp_path / f"{unit}.parquet",
            pd.DataFrame({"v": pd.PeriodIndex.from_ordinals([600], freq=unit)}),
        )
        for unit in "MD"
    )
    assert list(compare_tables(left, right).report.schema_diff.dtype_changes) == ["v"]


def test_table_unifies_per_file_dictionaries_and_null_types(tmp_path):
    for side in ("a", "b"):
        for file_index in range(3):
            ids = range(100 * file_index, 100 * file_index + 100)
            labels = pd.Categorical([f"{side}{n}" for n in ids])
            frame = pd.DataFrame({"id": ids, "label": labels, "note": "x" if file_index else None})
            write_pandas_frame(tmp_path / f"{side}.parquet" / f"{file_index}.parquet", frame)
    diff = compare_tables(tmp_path / "a.parquet", tmp_path / "b.parquet", key="id")
    assert diff.report.column_changes == {"label": 300}
    assert diff.right_only().select(pl.col("label").n_unique(), pl.col("note").null_count()).row(
        0
    ) == (300, 100)


def test_table_rejects_files_without_a_common_type(tmp_path):
    write_table(tmp_path / "t.parquet/0.parquet", {"v": [1]})
    write_table(tmp_path / "t.parquet/1.parquet", {"v": ["1"]})
    other = write_table(tmp_path / "other.parquet", {"v": [1, 1]})
    with pytest.raises(
        DatasetError, match=r"column 'v' of .*1\.parquet: the type is String in this file"
    ):
        compare_tables(tmp_path / "t.parquet", other)


def test_null_struct_with_required_field_is_reported():
    values = pa.array([{"a": 1}, None], pa.struct([pa.field("a", pa.int8(), nullable=False)]))
    diff = compare_tables(pa.table({"v": values}), pa.table({"v": values[:1]}))
    assert diff.removed().rows() == [(None,)]


def test_null_fixed_size_list_is_reported():
    frame = pl.DataFrame({"v": pl.Series([[1.0, 2.0], None], dtype=pl.Array(pl.Float64, 2))})
    assert compare_tables(frame, frame.head(1)).removed().rows() == [(None,)]


def test_struct_with_duplicate_field_names_is_rejected():
    values = pa.StructArray.from_arrays([[1, 2], [3, 4]], ["", ""])
    with pytest.raises(DatasetError, match="do not have distinct names"):
        compare_tables(pa.table({"v": values}), pa.table({"v": values[:1]}))


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="macOS allows only UTF-8 file names")
def test_non_utf8_file_names_are_read(tmp_path):
    roots = [tmp_path / os.fsdecode(name) for name in (b"a\xe9", b"b\xe9")]
    for value, root in enumerate(roots):
        root.mkdir()
        write_table(tmp_path / "plain", {"v": [value]}).rename(
            root / os.fsdecode(b"caf\xe9.parquet")
        )
    assert compare_datasets(*roots)["caf\\xe9"].added().rows() == [(1,)]


@pytest.mark.parametrize(
    "indexes", [([5, 9], [5, 8]), (range(5, 7), range(8, 10)), (range(2), [0, 5])]
)
def test_index_with_the_name_of_a_column_is_compared(tmp_path, indexes):
    left, right = (
        write_pandas_frame(
            tmp_path / f"{side}.parquet", pd.DataFrame({"id": [1, 2]}, pd.Index(index, name="id"))
        )
        for side, index in enumerate(indexes)
    )
    diff = compare_tables(left, right, key="id")
    assert list(diff.report.column_changes) == ["__index_level_0__"]
    assert "unnamed" not in str(diff)
