"""The selection of the rows for the grids, and the statement of what they cover."""

import polars as pl
import pytest
from support.report_fixtures import build_frames_report

from pudl_diff.views.detail import TableDetail
from pudl_diff.views.html.row_grids import MAX_CELL_LENGTH, read_row_grids


def read_grids(saved, **options):
    return read_row_grids(saved, TableDetail.read(saved, "t"), **options)


def get_changed_values(grid, name):
    column = next(c for c in grid.columns if (c.name, c.role) == (name, "right"))
    return grid.columns[0].values.filter(column.differs).to_list()


@pytest.fixture
def report(tmp_path):
    left = pl.DataFrame({"id": range(300)}).with_columns(noisy="id", rare=0)
    right = left.with_columns(pl.col("noisy") + 1, rare=(pl.col("id") == 250).cast(pl.Int32))
    return build_frames_report(tmp_path, left, right.slice(4), ["id"])


def test_read_row_grids_adds_sampled_rows_of_column_past_limit(report):
    rows = read_grids(report, max_rows=20)
    assert [(grid.kind, grid.row_count) for grid in rows.grids] == [("changed", 17), ("removed", 4)]
    assert get_changed_values(rows.grids[0], "rare") == [250]
    assert "only 21 of 300 differing rows: 17 of 296 changed, 4 of 4 removed" in rows.coverage.text


def test_read_row_grids_uses_sample_if_row_file_is_corrupt(report):
    report.root.write("t_left_only.parquet", b"not Parquet")
    rows = read_grids(report, max_rows=20)
    assert [grid.row_count for grid in rows.grids] == [20, 4]
    assert "The row files can't be read" in rows.coverage.text


def test_read_row_grids_flags_only_differences_beyond_tolerance(tmp_path):
    left = {"id": [1, 2], "x": [1.0, 1.0], "n": [0, 0]}
    right = {"id": [1, 2], "x": [1.0 + 1e-9, 2.0], "n": [1, 0]}
    (grid,) = read_grids(build_frames_report(tmp_path, left, right, ["id"])).grids
    assert (get_changed_values(grid, "x"), get_changed_values(grid, "n")) == ([2], [1])


def test_read_row_grids_shortens_long_text_around_difference(tmp_path):
    sides = [{"id": [1], "text": ["x" * 5000 + word + "y" * 5000]} for word in ("old", "new")]
    rows = read_grids(build_frames_report(tmp_path, *sides, ["id"]))
    left, right = (column.values[0] for column in rows.grids[0].columns[1:])
    assert ("old" in left, "new" in right, len(left)) == (True, True, MAX_CELL_LENGTH)
    assert "is shortened" in rows.coverage.text


def test_read_row_grids_pairs_renamed_column_under_right_name(tmp_path):
    left, right = {"id": [1, 2], "old": [5, 6]}, {"id": [1, 3], "new": [7, 8]}
    saved = build_frames_report(tmp_path, left, right, ["id"], rename_columns={"old": "new"})
    changed, removed, _ = read_grids(saved).grids
    assert [(c.name, c.values[0]) for c in changed.columns] == [("id", 1), ("new", 5), ("new", 7)]
    assert [(c.name, c.values[0]) for c in removed.columns] == [("id", 2), ("new", 6)]
