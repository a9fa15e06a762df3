"""The contracts of the private pyarrow API and the unstable Polars API."""

import polars as pl
import pyarrow.parquet as pq
import pytest
from support.tables import write_table

from pudl_diff.parquet.polars_adapter import scan_frames
from pudl_diff.parquet.pyarrow_adapter import LeafReader


def test_leaf_reader_selects_leaves_and_row_groups_by_index(tmp_path):
    columns = {"a": [{"b": index} for index in range(6)], "a.b": list("uvwxyz")}
    path = write_table(tmp_path / "t.parquet", columns, row_group_size=3)
    with pq.ParquetFile(path) as file:
        reader = LeafReader(file)
        batches = [batch.to_pydict() for batch in reader.iter_batches(2, [1], [1])]
        assert batches == [{"a.b": ["x", "y"]}, {"a.b": ["z"]}]
        assert reader.read_row_groups([0], [0]).to_pydict() == {"a": columns["a"][:3]}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM self",
        "SELECT b FROM self WHERE a > 2",
        "SELECT count(*) FROM self",
        "SELECT * FROM self LIMIT 4 OFFSET 1",
        "SELECT b FROM self WHERE a > 2 LIMIT 2",
        "SELECT b FROM (SELECT * FROM self LIMIT 4) AS head WHERE a > 2",
    ],
)
def test_scan_frames_applies_projection_predicate_and_limit(query):
    frame = pl.DataFrame({"a": range(6), "b": list("uvwxyz")})
    scan = scan_frames(lambda: frame.iter_slices(3), frame.schema).sql(query)
    assert [scan.collect().rows() for _ in range(2)] == [frame.sql(query).rows()] * 2
