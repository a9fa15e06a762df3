"""Reject proposed pairs for which the evidence is weak.

Pairs that differ in the same columns form a pattern, which is accepted or rejected as a whole. The
columns that it agrees on must identify a row: among the unmatched rows, and in the left table.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from pudl_diff.analysis.hashing import HashCounter, count_equal_pairs, sum_hashes
from pudl_diff.analysis.pairing.blocks import PairingColumns
from pudl_diff.analysis.pairing.matching import CandidatePairs, compute_match_probabilities
from pudl_diff.analysis.roles import choose_partition_column, is_period_column
from pudl_diff.engine import TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import FloatArray, Hashes, Indices, Mask

_MAX_PATTERNS = 200
_MAX_CHANCE_FRACTION = 0.1
_MAX_CHANCE_PROBABILITY = 0.002
# From this many pairs, the limit on the fraction implies the limit on the probability.
_MIN_FREQUENT_PAIRS = 10
_MAX_AMBIGUOUS_FRACTION = 0.1
# A table of up to this many rows has too few to show a low match rate by the absence of matches.
_MAX_SMALL_TABLE_ROWS = 1_000
_SCREENING_COLUMN_COUNT = 2
_MAX_CONCLUSIVE_MATCH_COUNT = 1e-6


@dataclass
class _Pattern:
    differing_columns: Mask
    agreeing_columns: Mask
    """The evidence with equal hashes: without floats that some pair has only within tolerance."""
    pair_indices: Indices


class PairValidator:
    """Tests `pairs` against chance agreement.

    Args:
        match_probabilities: For each column, the probability that two unmatched rows agree.
        new_years: The years of added rows that are later than any on the left.
        is_sample: Whether the rows of `pairs` were sampled by a hash of their values.
    """

    def __init__(
        self,
        comparison: TableComparison,
        columns: PairingColumns,
        pairs: CandidatePairs,
        match_probabilities: FloatArray,
        new_years: Collection[int],
        *,
        is_sample: bool,
    ) -> None:
        self._comparison = comparison
        self._columns = columns
        self._pairs = pairs
        self._match_probabilities = match_probabilities
        self._new_years = new_years
        self._is_sample = is_sample
        self._table = comparison.tables["left"]
        self._partition_column = choose_partition_column(
            [*comparison.tables.values()], comparison.spec.key
        )
        self._left_hashes = pairs.left.column_hashes.take(pairs.left_indices, axis=1)
        self._is_unequal = self._left_hashes != pairs.right.column_hashes[:, pairs.right_indices]
        self._collisions: dict[bytes, tuple[int, Mask]] = {}

    def select_pairs(self, unmatched_left_count: int) -> CandidatePairs:
        """Return the pairs that pass every test. `unmatched_left_count` counts all removed rows."""
        if self._table.row_count <= _MAX_SMALL_TABLE_ROWS:
            names, hash_rows = self._columns.names, self._columns.hasher.hash_rows
            matrices = self._comparison.iter_rows("left", names, hash_rows)
            self._match_probabilities = np.minimum(
                self._match_probabilities, compute_match_probabilities(*matrices)
            )
        patterns = [p for p in self._group_patterns() if not self._is_replaced_period(p)]
        has_other_rows = unmatched_left_count < self._table.row_count
        # This assumes that no second row of the table has a pair's values. See the check below.
        reference_count = self._table.row_count if has_other_rows and not self._is_sample else 0
        accepted: list[_Pattern] = []
        for pattern in patterns:
            # A rare pattern may rely on the columns that it shares with the most frequent one.
            column_sets = [pattern.agreeing_columns & p.agreeing_columns for p in accepted[:1]]
            for column_mask in [*column_sets, pattern.agreeing_columns]:
                if self._is_significant(column_mask, reference_count):
                    indices = pattern.pair_indices
                    if self._find_collisions(column_mask)[1][indices].any():
                        is_ambiguous = self._find_collisions(pattern.agreeing_columns)[1]
                        pattern.pair_indices = indices[~is_ambiguous[indices]]
                    accepted += [pattern] if len(pattern.pair_indices) else []
                    break
        if has_other_rows and (
            inconclusive_pairs := [p for p in accepted if not self._is_conclusive(p)]
        ):
            self._drop_ambiguous_in_table(inconclusive_pairs)
        indices = np.concatenate([np.arange(0), *(pattern.pair_indices for pattern in accepted)])
        return self._pairs.select(indices)

    def _group_patterns(self) -> list[_Pattern]:
        """Return the most frequent patterns, in descending order."""
        differences = self._pairs.differences
        is_inexact = (self._is_unequal & ~differences).any(axis=1)
        packed = np.ascontiguousarray(np.packbits(differences, axis=0).T)
        codes = packed.view(f"V{packed.shape[1]}").ravel()
        _, first_indices, labels, counts = np.unique(
            codes, return_index=True, return_inverse=True, return_counts=True
        )
        patterns = []
        for label in np.argsort(-counts, kind="stable")[:_MAX_PATTERNS]:
            mask = differences[:, first_indices[label]]
            agreeing_columns = ~mask & ~is_inexact & self._pairs.is_evidence
            patterns.append(_Pattern(mask, agreeing_columns, np.flatnonzero(labels == label)))
        return patterns

    def _is_replaced_period(self, pattern: _Pattern) -> bool:
        """Return whether `pattern` pairs one period's rows with those of another period."""
        names = [self._columns.names[index] for index in np.flatnonzero(pattern.differing_columns)]
        fields = self._table.fields
        periods = [name for name in names if is_period_column(name, fields[name].type)]
        if not periods:
            return False
        pairs = self._pairs.select(pattern.pair_indices)
        left = pairs.left.take_rows(pairs.left_indices)
        right = pairs.right.take_rows(pairs.right_indices)
        if len(periods) < len(names):
            return self._partition_column in periods or any(
                left.get_column(name).n_unique() == right.get_column(name).n_unique() == 1
                for name in periods
                if len(pairs) > 1
            )
        if self._partition_column not in periods:
            return False
        values = right.get_column(self._partition_column)
        years = values.dt.year() if values.dtype in (pl.Date, pl.Datetime) else values
        return 2 * int(np.isin(years.to_numpy(), list(self._new_years)).sum()) > len(pairs)

    def _find_collisions(self, column_mask: Mask) -> tuple[int, Mask]:
        """Count the pairs of rows of one side that agree on `column_mask`.

        Also returns which proposed pairs have a row among them.
        """
        if (cache_key := column_mask.tobytes()) not in self._collisions:
            pairs = self._pairs
            collision_count, is_ambiguous = 0, np.zeros(len(pairs), np.bool_)
            for rows, indices in (
                (pairs.left, pairs.left_indices),
                (pairs.right, pairs.right_indices),
            ):
                hashes = rows.hash_columns(column_mask)
                if side_count := count_equal_pairs(hashes):
                    collision_count += side_count
                    is_ambiguous |= pl.Series(hashes).is_duplicated().to_numpy()[indices]
            self._collisions[cache_key] = collision_count, is_ambiguous
        return self._collisions[cache_key]

    def _is_significant(self, column_mask: Mask, reference_count: int) -> bool:
        """Return whether far more pairs agree on `column_mask` than unrelated rows would.

        Unrelated rows of different sides would agree as often as the rows of one side do.
        `reference_count` is the number of rows that are known not to agree with each pair.
        """
        collision_count, is_ambiguous = self._find_collisions(column_mask)
        pair_count = int((~is_ambiguous & ~self._is_unequal[column_mask].any(axis=0)).sum())
        left, right = self._pairs.left, self._pairs.right
        trial_count = math.comb(left.row_count, 2) + math.comb(right.row_count, 2)
        probability = (collision_count + 1) / max(trial_count, 1)
        if not collision_count:
            probability = min(
                probability,
                self._estimate_match_probability(column_mask),
                1 / max(pair_count * reference_count, 1),
            )
        left_count, right_count = (
            rows.row_count + rows.retained.represented_count - rows.retained.rows.row_count
            for rows in (left, right)
        )
        expected_count = left_count * right_count * probability
        if not pair_count or expected_count > _MAX_CHANCE_FRACTION * pair_count:
            return False
        if pair_count >= _MIN_FREQUENT_PAIRS:
            return True
        # This bounds the Poisson probability of at least `pair_count` chance matches.
        return expected_count**pair_count / math.factorial(pair_count) <= _MAX_CHANCE_PROBABILITY

    def _estimate_match_probability(self, column_mask: Mask) -> float:
        """Return the probability that unrelated rows agree on all of `column_mask`.

        Columns that determine each other, such as a code and its label, have equal probabilities
        and count once. Unique columns have equal probabilities even if they are independent.
        """
        probabilities = self._match_probabilities[column_mask]
        row_count = min(self._pairs.left.row_count, self._pairs.right.row_count)
        if self._table.row_count <= _MAX_SMALL_TABLE_ROWS:
            row_count = self._table.row_count
        is_unique = probabilities <= 1 / row_count
        return float(probabilities[is_unique].prod() * np.unique(probabilities[~is_unique]).prod())

    def _is_conclusive(self, pattern: _Pattern) -> bool:
        """Return whether `pattern` needs no check against the table.

        Its rows must differ only in floats, and agree on too much for any other row to do so.
        """
        probability = self._estimate_match_probability(pattern.agreeing_columns)
        return bool(
            self._columns.has_floats[pattern.differing_columns].all()
            and not self._find_collisions(pattern.agreeing_columns)[0]
            and probability * self._table.row_count <= _MAX_CONCLUSIVE_MATCH_COUNT
        )

    def _drop_ambiguous_in_table(self, patterns: list[_Pattern]) -> None:
        """Remove the pairs whose agreeing values occur in a different row of the left table."""
        multiplicities = self._pairs.left.multiplicities[self._pairs.left_indices]
        # A few selective columns usually prove uniqueness, and are much faster to decode.
        common = np.logical_and.reduce([pattern.agreeing_columns for pattern in patterns])
        ranks = np.lexsort((~self._columns.has_floats, self._match_probabilities))
        screening_columns = np.zeros_like(common)
        screening_columns[ranks[common[ranks]][:_SCREENING_COLUMN_COUNT]] = True
        if screening_columns.any():
            [counts] = self._count_table_rows([(screening_columns, np.arange(len(self._pairs)))])
            is_ambiguous = counts > multiplicities
            patterns = [
                pattern
                for pattern in patterns
                if is_ambiguous[pattern.pair_indices].mean() > _MAX_AMBIGUOUS_FRACTION
            ]
        if not patterns:
            return
        *agreeing_counts, equal_counts = self._count_table_rows(
            [
                *((pattern.agreeing_columns, pattern.pair_indices) for pattern in patterns),
                (np.ones_like(common), np.arange(len(self._pairs))),
            ]
        )
        for pattern, counts in zip(patterns, agreeing_counts, strict=True):
            is_ambiguous = counts > equal_counts[pattern.pair_indices]
            is_rejected = is_ambiguous.mean() > _MAX_AMBIGUOUS_FRACTION
            pattern.pair_indices = pattern.pair_indices[~(is_ambiguous | is_rejected)]

    def _count_table_rows(self, queries: list[tuple[Mask, Indices]]) -> list[Indices]:
        """Count the left table's rows that agree with each pair of a query on its columns."""
        is_read = np.logical_or.reduce([column_mask for column_mask, _ in queries])
        column_indices = np.flatnonzero(is_read).tolist()
        names = [self._columns.names[index] for index in column_indices]
        tracked = [sum_hashes(self._left_hashes[:, indices], mask) for mask, indices in queries]
        counters = [HashCounter(hashes) for hashes in tracked]

        def select_tracked_hashes(rows: RowBatch) -> list[Hashes]:
            matrix = self._columns.hasher.hash_rows(rows, column_indices)
            total = matrix.sum(axis=0)
            return [
                counter.select_tracked(sum_hashes(matrix, column_mask[is_read], total))
                for (column_mask, _), counter in zip(queries, counters, strict=True)
            ]

        for batches in self._comparison.iter_rows("left", names, select_tracked_hashes):
            for counter, hashes in zip(counters, batches, strict=True):
                counter.add_hashes(hashes)
        return [c.get_counts(hashes) for c, hashes in zip(counters, tracked, strict=True)]
