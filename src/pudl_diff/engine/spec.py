"""The engine's inputs and outputs, and the seeds of its row hashes.

Hashes with one seed have equal bits within a partition, so each use needs seeds of its own.
"""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, get_args

from pudl_diff.config import defaults
from pudl_diff.utilities.arrays import Mask
from pudl_diff.utilities.concurrency import Commit
from pudl_diff.utilities.counters import CounterName

if TYPE_CHECKING:
    from pudl_diff.parquet.rows import RowBatch

type Side = Literal["left", "right"]
type StageName = Literal[
    "byte_identity", "quantized_filter", "aligned", "hash_filter", "join", "multiplicity"
]

SIDES: tuple[Side, Side] = ("left", "right")
STAGE_NAMES: tuple[StageName, ...] = get_args(StageName.__value__)

DEFAULT_SEED = 0
"""For aligning rows, for the first partitioning, and for sets of keys."""
FIRST_REPARTITION_SEED = 1
"""Each level of recursive partitioning takes the next seed."""
PAIRING_SEEDS = range(1000, 1008)
"""For pairing rows within a partition. A collision is retried with the next seed."""


class Tolerance(NamedTuple):
    """Two floats are equal if `abs(left - right) <= atol + rtol * abs(right)`."""

    rtol: float = defaults.DEFAULT_RTOL
    atol: float = defaults.DEFAULT_ATOL


@dataclass(frozen=True)
class ComparisonSpec:
    """Which columns are compared, and how."""

    columns: Sequence[str]
    """The compared columns, including the key's. Both tables have them."""
    key: Sequence[str] = ()
    tolerance: Tolerance = field(default_factory=Tolerance)
    column_tolerances: Mapping[str, Tolerance] = field(default_factory=dict)


class Sink(Protocol):
    """Receives differing rows, with all their columns, as the engine finds them.

    Any thread may call the `prepare` methods. The rows count once their commit is called.
    """

    def prepare_changed_rows(
        self, left: RowBatch, right: RowBatch, difference_masks: Mapping[str, Mask]
    ) -> Commit:
        """Receive pairs of rows, with a mask of the differing rows for each changed column."""

    def prepare_unmatched_rows(self, side: Side, rows: RowBatch) -> Commit:
        """Receive rows that only `side` has."""

    def mark_one_sided(self) -> None:
        """Learn, before the first unmatched row, that all such rows are on one side."""

    def close(self) -> None:
        """Release its resources."""


@dataclass
class RowCounts:
    """The number of rows with each outcome. Unchanged and changed rows count once per pair."""

    unchanged: int = 0
    changed: int = 0
    removed: int = 0
    added: int = 0
    changed_by_column: Counter[str] = field(default_factory=Counter)
    tolerated_columns: set[str] = field(default_factory=set)
    """The columns in which some pair of values is unequal, but within tolerance."""
    multiplicity_changed: int = 0
    """Without a key: the distinct rows that both tables have, but not equally often."""
    is_upper_bound: bool = False
    """Whether tolerance matching stopped early, so that fewer rows may differ."""

    @property
    def has_differences(self) -> bool:
        """Whether any row was added, changed or removed."""
        return bool(self.added or self.changed or self.removed)

    @property
    def resolved_row_count(self) -> int:
        """The rows of both sides that have an outcome."""
        return 2 * (self.unchanged + self.changed) + self.removed + self.added


@dataclass(frozen=True)
class DiffResult[S: Sink]:
    """The outcome of comparing two tables."""

    counts: RowCounts
    sink: S
    """The sink that received every differing row. The caller closes it."""
    statistics: Mapping[StageName, Counter[CounterName]]
    """The work of each stage that ran, summed over all attempts."""


def generate_random_seed() -> int:
    """Return a seed for hashes that stand in for values. The next integer is free to use too."""
    return PAIRING_SEEDS.stop + secrets.randbits(62)
