"""Run the fuzzer on consecutive seeds for a duration: `make fuzz DURATION=1800 SEED=1000`."""

import argparse
import faulthandler
import secrets
import sys
import time
import traceback
from collections import Counter
from itertools import count

from fuzz.checks import run_seed
from fuzz.engine_probes import ENGINE_PATHS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=60, help="seconds; 0 runs one seed")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="the first seed")
    arguments = parser.parse_args()
    faulthandler.enable()
    deadline = time.monotonic() + arguments.duration
    coverage, failed_seeds = Counter(dict.fromkeys(ENGINE_PATHS, 0)), []
    for seed in count(arguments.seed):
        # Printed first, so that the seed is known if native code aborts the process.
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
        try:
            coverage.update(run_seed(seed))
        except KeyboardInterrupt:
            break
        except BaseException:  # A Polars panic is not an Exception.
            traceback.print_exc()
            failed_seeds.append(seed)
        if time.monotonic() >= deadline:
            break
    print(f"\nSeeds {arguments.seed} to {seed}. Passing cases per path:")
    for name, case_count in sorted(coverage.items()):
        print(f"{case_count:8,}  {name}")
    print(f"Failed seeds: {failed_seeds or 'none'}")
    return bool(failed_seeds)


if __name__ == "__main__":
    sys.exit(main())
