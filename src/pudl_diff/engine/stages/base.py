"""The interface between the pipeline and its stages."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import polars as pl

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.spec import SIDES, Side, StageName
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.arrays import POSITION_COLUMN


class RowGroupPair(NamedTuple):
    """A row group from each side, and the columns whose chunks have the same bytes in both."""

    left: RowGroup
    right: RowGroup
    equal_columns: frozenset[str]


@dataclass(frozen=True)
class PendingRows:
    """The rows that no stage has resolved or added to the residual buffers yet."""

    row_groups: Mapping[Side, Sequence[RowGroup]]
    start_positions: Mapping[Side, int] = field(default_factory=lambda: dict.fromkeys(SIDES, 0))
    """The rows of `row_groups` before this position are not pending."""

    @classmethod
    def create_empty(cls) -> Self:
        """Return the state in which no row is pending."""
        return cls(dict.fromkeys(SIDES, ()))

    @classmethod
    def from_positions(
        cls, row_groups: Mapping[Side, Sequence[RowGroup]], positions: Mapping[Side, int]
    ) -> Self:
        """Return the rows of `row_groups` from `positions` onward."""
        remaining = {
            side: [g for g in row_groups[side] if g.first_position + g.row_count > positions[side]]
            for side in SIDES
        }
        return cls(remaining, positions)

    def count_rows(self, side: Side) -> int:
        """Return the number of pending rows of `side`."""
        start = self.start_positions[side]
        return sum(g.row_count - max(start - g.first_position, 0) for g in self.row_groups[side])

    def fits_in_partition(self, context: ComparisonContext) -> bool:
        """Return whether the join could match all pending rows in memory at once."""
        size_bytes = sum(
            table.decoded_bytes * self.count_rows(side) // max(table.row_count, 1)
            for side, table in context.tables.items()
        )
        return size_bytes <= context.budget.partition_bytes

    def iter_frames[T](
        self,
        context: ComparisonContext,
        side: Side,
        columns: Collection[str] | None,
        transform: Callable[[pl.DataFrame], T],
    ) -> Generator[T]:
        """Yield `transform(batch)` for the pending rows of `side`. None is all `columns`."""
        start = self.start_positions[side]

        def transform_pending(frame: pl.DataFrame) -> T:
            return transform(frame.slice(max(start - frame[POSITION_COLUMN][0], 0)))

        return context.iter_frames(side, self.row_groups[side], columns, transform_pending)


class Stage(Protocol):
    """One step of the pipeline."""

    @property
    def name(self) -> StageName:
        """The name under which its statistics are returned."""

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether the stage is worth running on `pending`."""

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """Add some of `pending` to the accumulator or the residual buffers, and return the rest.

        Raises:
            RetryRequired: An assumption of `attempt` failed.
        """
