"""Exact counts of a column's old-to-new value pairs, while there are few distinct ones."""

from collections import Counter
from functools import partial

import polars as pl

from pudl_diff.dataset_report.profile import ValuePair
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.concurrency import Commit

MAX_DISTINCT_PAIRS = 200
MAX_VALUE_LENGTH = 200

type PairCounts = Counter[tuple[str | None, str | None]]


class TransitionCounter:
    """Counts every pair, until there are too many or one has a long or nested value."""

    def __init__(self) -> None:
        self._counts: PairCounts | None = Counter()

    def prepare_values(self, left: pl.Series, right: pl.Series) -> Commit:
        """Return the commit that counts the aligned values of some changed cells."""
        counts: PairCounts | None = None
        if self._counts is not None:
            frame = pl.DataFrame({"left": left, "right": right})
            # The prefix is enough to reject a column of distinct values.
            prefix = frame.head(2 * MAX_DISTINCT_PAIRS)
            counts = _count_pairs(prefix)
            if counts is not None and prefix.height < frame.height:
                counts = _count_pairs(frame)
        return partial(self._add_counts, counts)

    def list_pairs(self) -> list[ValuePair] | None:
        """Return all pairs, the most frequent first, or None if a limit was exceeded."""
        if self._counts is None:
            return None
        items = sorted(self._counts.items(), key=lambda item: (-item[1], repr(item[0])))
        return [ValuePair(left=left, right=right, count=count) for (left, right), count in items]

    def _add_counts(self, counts: PairCounts | None) -> None:
        total = None if counts is None or self._counts is None else self._counts + counts
        self._counts = total if len(total or ()) <= MAX_DISTINCT_PAIRS else None


def _count_pairs(frame: pl.DataFrame) -> PairCounts | None:
    """Count the rows of `frame`, or return None if they exceed a limit."""
    pair_counts: PairCounts = Counter()
    if frame.is_empty():
        return pair_counts
    if any(dtype.is_nested() for dtype in frame.dtypes):
        return None
    counts = frame.group_by("left", "right").len()
    if counts.height > MAX_DISTINCT_PAIRS:
        return None
    texts = [cast_to_text(counts[side]) for side in ("left", "right")]
    if any((text.str.len_chars() > MAX_VALUE_LENGTH).any() for text in texts):
        return None
    for left, right, count in zip(*texts, counts["len"], strict=True):
        pair_counts[left, right] += count
    return pair_counts
