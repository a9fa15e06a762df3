"""Reading differing rows side by side from a report directory."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pudl_diff import SettingsError, compare_datasets
from pudl_diff.datasets.root import Root
from pudl_diff.report_directory import row_files
from pudl_diff.report_directory.layout import DETAILS_DIRECTORY, get_pairs_path
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_reader import ROW_KINDS, DifferingRows
from pudl_diff.utilities.memory import MemoryBudget

ID = pl.col("id")


def generate_plants(row_count, first_id=0):
    return pl.select(id=pl.int_range(first_id, first_id + row_count)).with_columns(
        name="Plant " + ID.cast(pl.String),
        fuel=(ID % 3).cast(pl.String).cast(pl.Categorical),
        mw=ID + 0.5,
        cost=ID / 7,
    )


def generate_keyed_change():
    """Change 20 rows, move 5, remove 10 and add 3. `cost` differs within tolerance in all."""
    left = generate_plants(200)
    right = left.filter(ID < 190).with_columns(
        id=pl.when(ID.is_between(50, 54)).then(ID + 500).otherwise(ID),
        mw=pl.when(ID < 20).then(-ID).otherwise("mw"),
        cost=pl.when(ID == 0).then(9).otherwise(pl.col("cost") * (1 + 1e-12)),
    )
    return left, pl.concat([right, generate_plants(3, 1000)])


@pytest.fixture
def write_report(tmp_path):
    def write(left, right, **options):
        for side, rows in (("left", left), ("right", right)):
            (tmp_path / side).mkdir()
            rows.write_parquet(tmp_path / side / "plants.parquet", row_group_size=500)
        output = tmp_path / "report"
        compare_datasets(tmp_path / "left", tmp_path / "right", output=output, **options).close()
        return output

    return write


def open_rows(directory):
    saved = SavedReport.open(Root.at(directory), allow_missing_files=True)
    table, profile = saved.report.tables["plants"], saved.read_profile("plants")
    return DifferingRows(saved, table, profile, directory.parent)


def count_batch_rows(rows, where=None):
    return {kind: sum(b.height for b in rows.iter_batches(kind, where)) for kind in ROW_KINDS}


def test_reader_yields_each_row_once(write_report):
    rows = open_rows(write_report(*generate_keyed_change(), key=["id"]))

    expected = {"changed": 20, "paired": 5, "removed": 10, "added": 3}
    assert rows.count_rows() == count_batch_rows(rows) == count_batch_rows(rows, "TRUE") == expected
    frame = rows.read_side_by_side().collect()
    assert frame.columns[:3] == ["change", "id (left)", "id (right)"]
    assert sorted(frame["id (left)"].drop_nulls()) == [*range(20), *range(50, 55), *range(190, 200)]
    pairs = rows.read_inferred_pairs().collect().sort("id (left)")
    assert pairs["id (left)", "id (right)"].rows() == [(i, i + 500) for i in range(50, 55)]


def test_reader_marks_differences_beyond_tolerance(write_report):
    rows = open_rows(write_report(*generate_keyed_change(), key=["id"]))

    changed, paired = (pl.concat(rows.iter_batches(kind)) for kind in ("changed", "paired"))

    assert changed.select(pl.col("^differs:.*$").sum()).to_dicts() == [
        {"differs:mw": 20, "differs:cost": 1}
    ]
    assert paired.select(pl.col("^differs:.*$").sum()).to_dicts() == [{"differs:id": 5}]


def test_reader_filters_by_either_side(write_report):
    rows = open_rows(write_report(*generate_keyed_change(), key=["id"]))

    frame = rows.read_side_by_side("id IN (50, 551, 195, 1001) OR mw = -3").collect()

    assert frame["change"].to_list() == ["changed", "paired", "paired", "removed", "added"]
    assert rows.read_side_by_side().head(22).collect().height == 22
    with pytest.raises(SettingsError, match="no column 'mww'"):
        rows.read_side_by_side("mww > 1")


def test_reader_excludes_paired_rows_from_copied_row_files(write_report):
    left = generate_plants(3000)
    right = pl.concat([left.head(2990).with_columns(pl.col("mw") * 1000), generate_plants(4, 5000)])

    rows = open_rows(write_report(left, right.sample(fraction=1, shuffle=True, seed=1)))

    assert sorted(pl.concat(rows.iter_batches("removed"))["left:id"]) == [*range(2990, 3000)]
    assert sorted(pl.concat(rows.iter_batches("added"))["right:id"]) == [*range(5000, 5004)]


@pytest.mark.parametrize("max_rows", [0, 25])
def test_reader_counts_rows_of_capped_files(write_report, max_rows):
    rows = open_rows(write_report(*generate_keyed_change(), key=["id"], max_output_rows=max_rows))

    counts = rows.count_rows()

    assert counts == count_batch_rows(rows)
    assert counts["changed"] + counts["removed"] <= max_rows
    assert counts["paired"] == 5


def test_reader_aligns_changed_rows_across_batches(write_report, monkeypatch):
    left = generate_plants(3000)
    right = left.with_columns(name=pl.col("name").str.pad_end(200))
    directory = write_report(left, right, key=["id"])
    monkeypatch.setattr(row_files, "READ_BUDGET", MemoryBudget(500_000))

    batches = list(open_rows(directory).iter_batches("changed"))

    assert len(batches) > 3
    changed = pl.concat(batches)
    assert changed["left:id"].to_list() == changed["right:id"].to_list() == [*range(3000)]


def test_reader_classifies_rows_without_profile(write_report):
    directory = write_report(*generate_keyed_change(), key=["id"])
    expected = open_rows(directory).read_changed_pairs().collect()
    shutil.rmtree(directory / DETAILS_DIRECTORY)

    rows = open_rows(directory)

    assert count_batch_rows(rows) == {"changed": 20, "paired": 0, "removed": 15, "added": 8}
    assert_frame_equal(rows.read_changed_pairs().collect(), expected, check_row_order=False)


def test_reader_hides_no_row_without_pairs_file(write_report):
    directory = write_report(*generate_keyed_change(), key=["id"])
    saved = SavedReport.open(Root.at(directory))
    saved.copy_to(Root.at(directory.parent / "copy"))
    (directory / get_pairs_path("plants")).unlink()

    assert open_rows(directory.parent / "copy").count_rows()["paired"] == 5
    counts = count_batch_rows(open_rows(directory))
    assert counts == {"changed": 20, "paired": 0, "removed": 15, "added": 8}


def test_reader_aligns_renamed_columns(write_report):
    left, right = generate_keyed_change()
    options = {"key": ["id"], "rename_columns": {"mw": "capacity"}}

    rows = open_rows(write_report(left, right.rename({"mw": "capacity"}), **options))

    [changed] = rows.iter_batches("changed", "mw = 3.5")
    assert changed["left:capacity", "right:capacity", "differs:capacity"].rows() == [
        (3.5, -3, True)
    ]
    assert "mw" in rows.read_rows("left").collect_schema()
