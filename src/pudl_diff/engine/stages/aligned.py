"""Compare the rows that are in the same order on both sides, decoding each at most once."""

from typing import Final

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.stages.base import PendingRows
from pudl_diff.engine.stages.byte_identity import exclude_paired, find_aligned_pairs
from pudl_diff.engine.stages.ordered_scan import compare_ordered_rows
from pudl_diff.engine.stages.row_group_pairs import compare_row_group_pairs


class AlignedStage:
    """Compares paired row groups, then scans the other rows until the sides lose alignment."""

    name: Final = "aligned"

    def applies(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether both sides have pending rows."""
        return all(pending.row_groups.values())

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        pairs = find_aligned_pairs(pending.row_groups, attempt.context)
        compare_row_group_pairs(pairs, attempt)
        return compare_ordered_rows(exclude_paired(pending.row_groups, pairs), attempt)
