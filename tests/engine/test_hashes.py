"""Hash sets, the external sorter and the alignment of hashes, against plain NumPy."""

import numpy as np
import pytest

from pudl_diff.engine.alignment import find_runs
from pudl_diff.engine.spill.hashes import ExternalHashSorter, HashSet, map_hash_ranges
from pudl_diff.utilities.memory import MemoryBudget


def generate_hashes(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2**64, count, np.uint64)


@pytest.mark.parametrize("count", [0, 1, 1000, 600_000])
@pytest.mark.parametrize("shift", [0, 50], ids=["uniform", "clustered"])
def test_hash_set_contains_exactly_its_members(count, shift):
    extremes = np.array([0, 2**64 - 1], np.uint64)
    members = np.sort(np.concatenate([generate_hashes(count) >> shift, extremes[:count]]))
    probes = np.concatenate([members[::7], members[::7] + 1, members[::7] - 1, extremes])
    assert (HashSet(members).contains(probes) == np.isin(probes, members)).all()


@pytest.mark.parametrize("memory_bytes", [20_000_000, 1_000_000_000], ids=["spilled", "in memory"])
def test_hash_sorter_returns_all_hashes_in_order(tmp_path, memory_bytes):
    hashes, budget = generate_hashes(1_000_000), MemoryBudget(memory_bytes)
    sorter = ExternalHashSorter(budget, tmp_path)
    for batch in np.array_split(hashes, 7):
        sorter.add_hashes(batch)
    ranges = list(map_hash_ranges(np.copy, budget, sorter))
    assert (sorter.create_set() is None) == (budget.max_hash_count < len(hashes))
    sorter.close()
    assert np.array_equal(np.concatenate(ranges), np.sort(hashes))


@pytest.mark.parametrize("seed", range(20))
def test_find_runs_pairs_each_shared_hash_once(seed):
    random = np.random.default_rng(seed)
    left = generate_hashes(5000, seed)
    left = left[random.integers(0, 200, len(left))] if seed % 2 else left
    right = np.insert(
        np.delete(left, random.integers(0, 5000, 30)),
        random.integers(0, 4900, 30),
        generate_hashes(30, seed + 100),
    )
    if seed % 4 > 1:
        right = np.concatenate([right[:1000], right[3000:3300], right[1000:3000], right[3300:]])
    runs = find_runs(left, right)
    indices = runs.get_indices()
    assert np.array_equal(left[indices[0]], right[indices[1]])
    masks = runs.create_masks(len(left), len(right))
    for mask, side_indices in zip(masks, indices, strict=True):
        assert np.array_equal(np.flatnonzero(mask), np.sort(side_indices))
    assert not np.isin(left[~masks[0]], right[~masks[1]]).any()
    assert np.array_equal(runs.find_indices(np.arange(runs.pair_count)), indices)
    assert runs.is_ordered == (np.diff(indices[1]) > 0).all()
