"""The fuzzer on fixed seeds."""

from collections import Counter

from fuzz.checks import run_seed
from fuzz.engine_probes import ENGINE_PATHS
from fuzz.writers import WRITERS

SEEDS = [*range(60), 105]  # the last one has equal files


def test_compare_table_matches_reference_on_every_engine_path():
    coverage = Counter(name for seed in SEEDS for name in run_seed(seed))
    print(*(f"{count:5}  {name}" for name, count in sorted(coverage.items())), sep="\n")
    expected = {*ENGINE_PATHS, "decoders compared", "part files"}
    expected |= {f"writer: {writer}" for writer in WRITERS}
    assert expected - coverage.keys() == set()
