"""Row files contain exactly the differing rows, for any fraction of the table."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.tables import write_table

from pudl_diff import compare_tables
from pudl_diff.utilities import memory

ROW_COUNT = 6000
ID = pl.col("id")
LEFT = pl.select(id=pl.int_range(ROW_COUNT)).with_columns(
    v=ID * 1.0, label=("a label that is long " * 20 + ID.cast(pl.String)).cast(pl.Categorical)
)


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize(
    "is_edited",
    [ID >= 0, ID < 5000, ID != 5000, ID % 2 == 0],
    ids=["all", "head", "nearly all", "half"],
)
@pytest.mark.parametrize("batch_bytes", [10**6, 10**8])
def test_row_files_contain_differing_rows(tmp_path, monkeypatch, key, is_edited, batch_bytes):
    monkeypatch.setattr(memory, "_CACHE_FRIENDLY_BATCH_BYTES", batch_bytes)
    right = LEFT.with_columns(v=pl.when(is_edited).then(-1.0).otherwise("v"))
    paths = [
        write_table(tmp_path / f"{index}.parquet", table, row_group_size=2000)
        for index, table in enumerate((LEFT, right))
    ]

    diff = compare_tables(*paths, key=key)

    assert_frame_equal(diff.left_only().sort("id"), LEFT.filter(is_edited))
    assert_frame_equal(diff.right_only().sort("id"), right.filter(is_edited))
    assert (
        (diff.changed()["v (left)"] == diff.changed()["id"]).all()
        if key
        else diff.changed().is_empty()
    )
