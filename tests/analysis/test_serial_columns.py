"""Regenerated row numbers are no evidence for a pair of rows, and are no possible key."""

import numpy as np
import polars as pl
import pytest
from support.inferred_pairs import get_changed_counts, get_pairs

from pudl_diff.analysis import profile as profiler

INDEX = pl.int_range(pl.len())
SERIALS = {
    "row_id": INDEX,
    "project_id": INDEX * 10 + 5000,
    "record_id": pl.format("2020_rec{}", INDEX + 1),
}


def generate_projects(row_count, seed=0):
    rng = np.random.default_rng(seed)
    names = [f"Project {number:x}x" for number in rng.integers(0, 2**40, row_count)]
    return pl.DataFrame({"name": names, "capacity": rng.random(row_count)}).with_columns(
        state=rng.integers(0, 4, row_count), status=pl.lit("active"), owner=None, share=1
    )


def add_serials(frame, count):
    return frame.with_columns(**dict([*SERIALS.items()][:count]))


def shuffle_rows(frame):
    return frame.sample(fraction=1, shuffle=True, seed=1)


@pytest.mark.parametrize("serial_count", [1, 2, 3])
@pytest.mark.parametrize("duplicate_count", [0, 10, 200])
@pytest.mark.parametrize("reorder", [shuffle_rows, lambda frame: frame.slice(1)])
def test_renumbered_rows_differ_only_in_serials(serial_count, duplicate_count, reorder):
    rows = generate_projects(600)
    rows = pl.concat([rows, rows.head(duplicate_count)]).sort("state", "name")

    pairs = get_pairs(add_serials(rows, serial_count), add_serials(reorder(rows), serial_count))

    assert pairs or duplicate_count
    assert get_changed_counts(pairs).keys() <= SERIALS.keys()
    assert not (pairs and pairs.suggested_key and SERIALS.keys() & pairs.suggested_key.columns)


@pytest.mark.parametrize("serial_count", [1, 2, 3])
@pytest.mark.parametrize(("shared_count", "row_count"), [(0, 8), (0, 500), (500, 20), (0, 30_000)])
def test_unrelated_rows_with_equal_serials_are_not_paired(
    monkeypatch, serial_count, shared_count, row_count
):
    monkeypatch.setattr(profiler, "_MAX_SAMPLE_BYTES", 1_000_000)
    shared = generate_projects(500).head(shared_count)
    left, right = (pl.concat([shared, generate_projects(row_count, seed)]) for seed in (1, 2))

    assert get_pairs(add_serials(left, serial_count), add_serials(right, serial_count)) is None


@pytest.mark.parametrize("serial_count", [1, 2, 3])
def test_edits_are_found_among_renumbered_rows(serial_count):
    left = generate_projects(600)
    right = shuffle_rows(left.with_columns(pl.col("capacity") + (INDEX < 50)))

    pairs = get_pairs(add_serials(left, serial_count), add_serials(right, serial_count))

    counts = get_changed_counts(pairs)
    assert {name: counts[name] for name in counts.keys() - SERIALS.keys()} == {"capacity": 50}
    assert pairs.suggested_key.columns == ["name"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (INDEX, INDEX.hash().cast(pl.String)),
        (INDEX, pl.when(INDEX % 50 > 0).then(INDEX)),
        (INDEX.cast(pl.Float64), pl.format("f1_{}_2020", INDEX)),
        (INDEX.over("state"), INDEX.over("state") + 100),
    ],
)
def test_derived_numberings_are_no_evidence(first, second):
    rows = generate_projects(600)
    left, right = (f.with_columns(a=first, b_id=second) for f in (rows, shuffle_rows(rows)))

    assert get_changed_counts(get_pairs(left, right)).keys() == {"a", "b_id"}


@pytest.mark.parametrize("edit_count", [1, 30, 600])
def test_stable_serial_is_evidence_and_possible_key(edit_count):
    left = add_serials(generate_projects(600).select("state", "capacity"), 1)

    pairs = get_pairs(left, left.with_columns(pl.col("capacity") + (edit_count > INDEX)))

    assert get_changed_counts(pairs) == {"capacity": edit_count}
    assert pairs.suggested_key.columns == ["row_id"]
