"""Count the work that reading and comparing do, for tests and profiling."""

import threading
from collections import Counter
from typing import Literal

type CounterName = Literal[
    "resolved_rows",
    "decoded_rows",
    "decoded_values",
    "polars_batches",
    "pyarrow_batches",
    "residual_rows",
    "spilled_rows",
    "aligned_row_groups",
    "realigned_windows",
    "retries",
    "partitions",
    "skewed_partitions",
    "sorted_ranges",
    "interval_matchings",
    "graph_matchings",
]
"""Rows are counted on both sides. A residual row is one that a stage leaves to the join, and a
spilled row is one that is written to a scratch file."""


class WorkCounters:
    """Counters that any thread can increment."""

    def __init__(self) -> None:
        self._counts: Counter[CounterName] = Counter()
        self._lock = threading.Lock()

    def increment(self, name: CounterName, amount: int = 1) -> None:
        """Add `amount` to the counter `name`."""
        with self._lock:
            self._counts[name] += amount

    def take_counts(self) -> Counter[CounterName]:
        """Return the counts since the last call, and reset them."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts
