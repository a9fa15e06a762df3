"""Each stage does its part of the work, and the join gets its hard cases right."""

import numpy as np
import polars as pl
import pytest
from support.engine_runs import LARGE_MEMORY_BYTES, get_row_changes, run_engine, sum_statistics

from pudl_diff.engine import Tolerance
from pudl_diff.engine import spec as seeds
from pudl_diff.engine.comparator import RowComparator
from pudl_diff.engine.join import tolerance as tolerance_matching
from pudl_diff.engine.stages import hash_filter
from pudl_diff.utilities.hash_arrays import pair_equal_hashes

ROW_COUNT = 20_000
SMALL_MEMORY_BYTES = 1_000_000
EQUAL_GROUPS = (1000, 1000)
KEYED_CHANGES, KEYLESS_CHANGES = (20, 40, 50), (60, 0, 90)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    labels = pl.Series(["coal", "gas", "wind"], dtype=pl.Categorical)
    return pl.DataFrame(
        {
            "id": np.arange(ROW_COUNT),
            "x": random.random(ROW_COUNT) + 1,
            "y": random.random(ROW_COUNT) + 1,
            "fuel": labels.gather(random.integers(0, 3, ROW_COUNT)),
        }
    )


def shuffle_rows(table):
    return table.sample(fraction=1, shuffle=True, seed=1)


def edit_cells(table):
    return table.with_columns(x=pl.when(pl.col("id") % 500 == 7).then(-1.0).otherwise("x"))


def scatter_changes(table):
    inserted = table.filter(pl.col("id") % 1000 == 3).with_columns(pl.col("id") + ROW_COUNT)
    retained = edit_cells(table).filter(pl.col("id") % 400 != 11)
    return pl.concat([retained, inserted]).sort(pl.col("id") % ROW_COUNT, maintain_order=True)


def test_equal_row_groups_are_not_decoded(table):
    result = run_engine(table.head(19_000), table, ["id"], row_group_sizes=EQUAL_GROUPS)
    assert get_row_changes(result) == (1000, 0, 0)
    assert result.statistics["byte_identity"]["resolved_rows"] == 2 * 19_000
    assert sum_statistics(result)["decoded_rows"] == 1000


def test_equal_column_chunks_are_not_decoded(table):
    right = table.with_columns(pl.col("x") + 1e-9)
    result = run_engine(table, right, ["id"], row_group_sizes=EQUAL_GROUPS)
    assert get_row_changes(result) == (0, 0, 0)
    assert sum_statistics(result)["decoded_values"] == 3 * ROW_COUNT  # x twice, and id once


def test_repeated_row_group_is_matched_once(table):
    right = pl.concat([table.head(1000), table.head(1000)])
    result = run_engine(table.head(2000), right, row_group_sizes=EQUAL_GROUPS)
    assert (get_row_changes(result), result.counts.multiplicity_changed) == ((1000, 0, 1000), 1000)


@pytest.mark.parametrize(("key", "expected"), [(["id"], KEYED_CHANGES), ([], KEYLESS_CHANGES)])
@pytest.mark.parametrize(
    ("reorder", "stage"), [(lambda table: table, "aligned"), (shuffle_rows, "hash_filter")]
)
def test_scattered_changes_leave_few_residual_rows(table, key, expected, reorder, stage):
    right = reorder(scatter_changes(table))
    result = run_engine(
        table, right, key, memory_bytes=4 * SMALL_MEMORY_BYTES, row_group_sizes=(1000, 700)
    )
    assert get_row_changes(result) == expected
    assert result.statistics[stage]["resolved_rows"] > 1.9 * ROW_COUNT
    assert sum_statistics(result)["residual_rows"] < ROW_COUNT / 20
    assert sum_statistics(result)["spilled_rows"] == 0


def test_shuffled_table_of_few_batches_leaves_few_residual_rows(table):
    right = shuffle_rows(scatter_changes(table))
    result = run_engine(
        table, right, ["id"], memory_bytes=10 * SMALL_MEMORY_BYTES, row_group_sizes=(8000, 8000)
    )
    assert get_row_changes(result) == KEYED_CHANGES
    assert sum_statistics(result)["residual_rows"] < ROW_COUNT / 20


@pytest.mark.parametrize("memory_bytes", [LARGE_MEMORY_BYTES, SMALL_MEMORY_BYTES])
@pytest.mark.parametrize(
    ("columns", "key", "expected"),
    [
        (["id", "x", "y"], ["id"], (0, 40, 0)),
        (["fuel", "x", "y"], ["fuel"], (0, 40, 0)),
        (["fuel", "x", "y"], [], (40, 0, 40)),
        (["x", "y"], [], (40, 0, 40)),
        (["x"], [], (40, 0, 40)),
    ],
    ids=["key", "three keys", "three groups", "only floats", "one dense float"],
)
def test_join_finds_edits_in_shuffled_noise(table, memory_bytes, columns, key, expected):
    right = edit_cells(table.with_columns(pl.col("x", "y") * (1 + 1e-7 * (pl.col("id") % 7 + 1))))
    result = run_engine(
        table[columns], shuffle_rows(right)[columns], key, memory_bytes=memory_bytes
    )
    assert (get_row_changes(result), result.counts.is_upper_bound) == (expected, False)
    assert bool(sum_statistics(result)["spilled_rows"]) == (memory_bytes == SMALL_MEMORY_BYTES)


def test_join_matches_duplicates_that_exceed_memory(table):
    duplicates = table.head(1).select(pl.all().gather([0] * ROW_COUNT))
    left, right = pl.concat([table, duplicates]), shuffle_rows(pl.concat([table, duplicates[5:]]))
    result = run_engine(left, right, memory_bytes=SMALL_MEMORY_BYTES)
    assert (get_row_changes(result), result.counts.multiplicity_changed) == ((0, 0, 5), 1)
    assert result.statistics["join"]["skewed_partitions"] == 1


def test_exact_matches_take_priority_over_tolerance_matches():
    a, b, c = (1 + step * 0.8e-5 for step in range(3))
    result = run_engine({"x": [a, b]}, {"x": [b, c]})
    assert (get_row_changes(result), sum_statistics(result)["retries"]) == ((1, 0, 1), 1)


def test_counts_are_an_upper_bound_past_the_candidate_limit(monkeypatch):
    left = {"x": [1.0, 1.000006, 1.000012], "y": [1.0, 1.000008, 1.000016]}
    right = {"x": [1.0000001, 1.0000061, 1.0000121], "y": [1.000016, 1.000008, 1.000016]}
    result = run_engine(left, right)
    assert (get_row_changes(result), result.counts.is_upper_bound) == ((0, 0, 0), False)
    monkeypatch.setattr(tolerance_matching, "MAX_CANDIDATE_PAIRS", 1)
    counts = run_engine(left, right).counts
    assert counts.is_upper_bound
    assert counts.removed > 0


@pytest.mark.parametrize(("key", "expected"), [(["id"], KEYED_CHANGES), ([], KEYLESS_CHANGES)])
def test_hash_collisions_pair_no_different_rows(table, monkeypatch, key, expected):
    hash_rows, weak_seeds = RowComparator.hash_rows, (seeds.DEFAULT_SEED, seeds.PAIRING_SEEDS[0])

    def hash_to_four_bits(self, frame, columns, seed=seeds.DEFAULT_SEED):
        return hash_rows(self, frame, columns, seed) << np.uint64(60 if seed in weak_seeds else 0)

    monkeypatch.setattr(RowComparator, "hash_rows", hash_to_four_bits)
    assert get_row_changes(run_engine(table, scatter_changes(table), key)) == expected


def test_hash_filter_retries_after_a_collision_of_whole_rows(table, monkeypatch):
    hash_rows, weak_seed = RowComparator.hash_rows, 5000

    def hash_without_x(self, frame, columns, seed=seeds.DEFAULT_SEED):
        omitted = self.columns["x"].alias if seed == weak_seed else None
        return hash_rows(self, frame, [column for column in columns if column != omitted], seed)

    monkeypatch.setattr(RowComparator, "hash_rows", hash_without_x)
    monkeypatch.setattr(seeds, "generate_random_seed", iter([weak_seed, 6000]).__next__)
    monkeypatch.setattr(hash_filter, "MAX_COLLISION_PROBABILITY", 0)
    right = shuffle_rows(scatter_changes(table))
    result = run_engine(
        table, right, ["id"], memory_bytes=4 * SMALL_MEMORY_BYTES, row_group_sizes=EQUAL_GROUPS
    )
    assert get_row_changes(result) == KEYED_CHANGES
    assert result.statistics["hash_filter"]["retries"] == 1


def test_pair_equal_hashes_distinguishes_low_bits():
    left, right = np.array([3, 1, 2, 1], np.uint64), np.array([1, 0, 3, 1, 1], np.uint64)
    assert list(zip(*pair_equal_hashes(left, right), strict=True)) == [(0, 2), (1, 0), (3, 3)]


@pytest.mark.parametrize("name", ["x", "id"])
def test_quantized_filter_resolves_a_rewritten_column(table, name):
    right = table.with_columns(pl.col(name) * 2 + ROW_COUNT)
    result = run_engine(table, right, memory_bytes=SMALL_MEMORY_BYTES)
    assert get_row_changes(result) == (ROW_COUNT, 0, ROW_COUNT)
    assert result.statistics["quantized_filter"]["resolved_rows"] > ROW_COUNT


@pytest.mark.parametrize("scale", [1e-9, 1e-2, 1, -1e300])
@pytest.mark.parametrize("tolerance", [Tolerance(), Tolerance(2e-4, 0), Tolerance(0, 1e-3)])
def test_quantized_filter_matches_across_bin_edges(table, scale, tolerance):
    left = table.select(
        a=0, b=0, group=pl.col("id") // 10, x=(pl.col("id") % 10 + pl.col("x") / 4) * scale
    )
    radius = 0.999 * (tolerance.atol + tolerance.rtol * pl.col("x").abs() / (1 + tolerance.rtol))
    right = left.with_columns(
        (pl.col("x") + radius * (pl.col("group") % 3 - 1)).reverse().over("group")
    )
    result = run_engine(left, right, memory_bytes=SMALL_MEMORY_BYTES, tolerance=tolerance)
    assert get_row_changes(result) == (0, 0, 0)


def test_ordered_scan_realigns_between_an_insertion_and_a_deletion(table):
    inserted = table.head(1).with_columns(id=-pl.col("id") - 1)
    result = run_engine(table, pl.concat([inserted, table.filter(pl.col("id") != 19_000)]), ["id"])
    assert (get_row_changes(result), sum_statistics(result)["residual_rows"]) == ((1, 0, 1), 2)


@pytest.mark.parametrize(
    "reorder", [lambda table: table, shuffle_rows], ids=["ordered", "shuffled"]
)
def test_multiplicity_search_reuses_row_hashes(table, reorder):
    left = pl.concat([table.head(15_001), table[15_000], table.slice(15_001)])
    pieces = scatter_changes(table.head(5001)), table[5000], scatter_changes(table[5001:])
    result = run_engine(
        left,
        reorder(pl.concat(pieces)),
        memory_bytes=SMALL_MEMORY_BYTES,
        row_group_sizes=EQUAL_GROUPS,
    )
    assert result.counts.multiplicity_changed == 2
    assert 0 < result.statistics["multiplicity"]["decoded_rows"] < ROW_COUNT // 2


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("left_count", [5000, 5500], ids=["whole row groups", "partial row group"])
def test_appended_rows_bypass_the_join(table, key, left_count):
    result = run_engine(
        table.head(left_count),
        table,
        key,
        memory_bytes=SMALL_MEMORY_BYTES,
        row_group_sizes=EQUAL_GROUPS,
    )
    assert result.sink.positions["right"] == list(range(left_count, ROW_COUNT))
    assert (sum_statistics(result)["residual_rows"], result.sink.is_one_sided) == (0, True)


def test_appended_row_matches_in_place_of_a_changed_row(table):
    right = pl.concat([edit_cells(table), table.filter(pl.col("id") == 7)])
    result = run_engine(table, right, ["id"], row_group_sizes=EQUAL_GROUPS)
    assert get_row_changes(result) == (1, 39, 0)


def test_hash_filter_decodes_only_row_groups_with_unmatched_rows_again(table):
    right = shuffle_rows(table.filter(pl.col("id") != 1500).vstack(table[2500]))
    result = run_engine(
        table,
        right,
        memory_bytes=4 * SMALL_MEMORY_BYTES,
        row_group_sizes=EQUAL_GROUPS,
        disabled_stages=["quantized_filter", "aligned"],
    )
    assert get_row_changes(result) == (1, 0, 1)
    assert result.statistics["hash_filter"]["decoded_rows"] <= 2 * ROW_COUNT + 4000


def test_hash_filter_decodes_the_right_side_once(table):
    result = run_engine(
        table,
        shuffle_rows(scatter_changes(table)),
        ["id"],
        memory_bytes=4 * SMALL_MEMORY_BYTES,
        row_group_sizes=EQUAL_GROUPS,
        disabled_stages=["aligned"],
    )
    assert result.statistics["hash_filter"]["decoded_rows"] == 3 * ROW_COUNT + 20 - 50
