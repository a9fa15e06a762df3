"""Match the rows of a partition that fits in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pudl_diff.engine.accumulator import DiffAccumulator
from pudl_diff.engine.comparator import RowComparator, to_float_array
from pudl_diff.engine.join.tolerance import Matching, ToleranceMatcher
from pudl_diff.engine.spec import PAIRING_SEEDS
from pudl_diff.parquet.frames import filter_frame, flatten_lists
from pudl_diff.utilities.arrays import FloatArray, Hashes, Indices, Mask
from pudl_diff.utilities.concurrency import CancellationCheck
from pudl_diff.utilities.counters import WorkCounters
from pudl_diff.utilities.hash_arrays import pair_equal_hashes


@dataclass(frozen=True)
class PartitionMatcher:
    """Resolves residual rows, given all those of each key or group."""

    comparator: RowComparator
    accumulator: DiffAccumulator
    counters: WorkCounters
    check_cancelled: CancellationCheck

    def match_partition(self, left: pl.DataFrame, right: pl.DataFrame) -> None:
        """Add every row of `left` and `right` to the accumulator."""
        if self.comparator.is_keyed and left.height and right.height:
            left, right = self._pair_by_key(left, right)
        elif left.height and right.height:
            left, right = self.match_within_tolerance(*self.match_exact_rows(left, right))
        self.accumulator.add_unmatched_rows("left", left)
        self.accumulator.add_unmatched_rows("right", right)

    def match_exact_rows(
        self, left: pl.DataFrame, right: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Count exactly equal pairs as unchanged, and return the remaining rows."""
        left_indices, right_indices = self._find_verified_pairs(
            left, right, self.comparator.all_columns, pair_equal_hashes
        )
        self.accumulator.add_unchanged(len(left_indices))
        return drop_rows(left, left_indices), drop_rows(right, right_indices)

    def match_within_tolerance(
        self, left: pl.DataFrame, right: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Count a maximum matching within tolerance as unchanged, and return the remaining rows."""
        if not (self.comparator.tolerance_columns and left.height and right.height):
            return left, right
        matching = self.find_tolerance_matching(left, right)
        if not matching.is_maximum:
            self.accumulator.mark_upper_bound()
        is_unmatched = matching.partners < 0
        self.add_tolerance_matches(left, right, matching, ~is_unmatched)
        return left.filter(is_unmatched[: left.height]), right.filter(is_unmatched[left.height :])

    def add_tolerance_matches(
        self, left: pl.DataFrame, right: pl.DataFrame, matching: Matching, is_selected: Mask
    ) -> None:
        """Count the pairs of `matching` whose rows `is_selected` marks as unchanged."""
        indices = np.flatnonzero(is_selected[: left.height])
        columns = self.comparator.float_columns
        masks = self.comparator.compute_inequality_masks(
            left[columns][indices],
            right[columns][matching.partners[indices] - left.height],
            columns,
        )
        self.accumulator.add_unchanged(len(indices), self.comparator.get_source_names(masks))

    def find_tolerance_matching(self, left: pl.DataFrame, right: pl.DataFrame) -> Matching:
        """Return a maximum matching among rows that agree on everything but their finite floats."""
        row_count = left.height + right.height
        columns = self.comparator.float_columns
        floats = pl.concat([left.select(columns), right.select(columns)])
        result = Matching(np.full(row_count, -1), np.arange(row_count))

        def pair_hashes(left_hashes: Hashes, right_hashes: Hashes) -> tuple[Indices, Indices]:
            group_hashes = np.concatenate([left_hashes, right_hashes])
            for indices in _group_by_list_lengths(floats):
                values = floats if len(indices) == row_count else floats[indices]
                left_count = int(np.searchsorted(indices, left.height))
                dimensions = self._extract_dimensions(values)
                group_matching = ToleranceMatcher(
                    group_hashes[indices],
                    left_count,
                    *dimensions,
                    self.counters,
                    self.check_cancelled,
                ).find_matching()
                result.partners[indices] = np.where(
                    group_matching.partners < 0, -1, indices[group_matching.partners]
                )
                result.clusters[indices] = indices[group_matching.clusters]
                result.is_maximum &= group_matching.is_maximum
            matched = np.flatnonzero(result.partners[: left.height] >= 0)
            return matched, result.partners[matched] - left.height

        flat_columns = [column for column in columns if floats[column].dtype != pl.List]
        masked_frames = [
            side.with_columns(map(_mask_finite_values, flat_columns)) for side in (left, right)
        ]
        self._find_verified_pairs(
            masked_frames[0],
            masked_frames[1],
            [*self.comparator.exact_columns, *flat_columns],
            pair_hashes,
        )
        return result

    def compare_pairs(self, left: pl.DataFrame, right: pl.DataFrame) -> None:
        """Add rows that have equal keys at equal indices to the accumulator."""
        inequality_masks = self.comparator.compute_inequality_masks(
            left, right, self.comparator.all_columns
        )
        difference_masks = self.comparator.compute_difference_masks(left, right, inequality_masks)
        self.accumulator.add_unchanged(
            0, self.comparator.find_tolerated_columns(inequality_masks, difference_masks)
        )
        self.accumulator.prepare_matched_rows(left, right, difference_masks)()

    def _pair_by_key(
        self, left: pl.DataFrame, right: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        key = self.comparator.grouping_columns
        duplicate_hashes = [
            _find_duplicate_hashes(self.comparator.hash_rows(side, key)) for side in (left, right)
        ]
        if any(len(hashes) for hashes in duplicate_hashes):
            left, right = self._match_duplicate_keys(left, right, np.concatenate(duplicate_hashes))
        left_indices, right_indices = self._find_verified_pairs(left, right, key, pair_equal_hashes)
        self.compare_pairs(left[left_indices], right[right_indices])
        return drop_rows(left, left_indices), drop_rows(right, right_indices)

    def _match_duplicate_keys(
        self, left: pl.DataFrame, right: pl.DataFrame, duplicate_hashes: Hashes
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Match equal rows under duplicate keys, and return the others of those sorted by value."""
        sort_columns = self.comparator.all_columns
        left_mask, right_mask = (
            np.isin(
                self.comparator.hash_rows(side, self.comparator.grouping_columns), duplicate_hashes
            )
            for side in (left, right)
        )
        left_rows, right_rows = self.match_exact_rows(
            left.filter(left_mask), right.filter(right_mask)
        )
        left_rows, right_rows = self.match_within_tolerance(
            left_rows.sort(sort_columns), right_rows.sort(sort_columns)
        )
        return (
            pl.concat([left.filter(~left_mask), left_rows]),
            pl.concat([right.filter(~right_mask), right_rows]),
        )

    def _find_verified_pairs(
        self,
        left: pl.DataFrame,
        right: pl.DataFrame,
        columns: Sequence[str],
        pair_hashes: Callable[[Hashes, Hashes], tuple[Indices, Indices]],
    ) -> tuple[Indices, Indices]:
        """Return the pairs that `pair_hashes` proposes, verified to be equal in `columns`."""
        for seed in PAIRING_SEEDS:
            left_indices, right_indices = pair_hashes(
                *(self.comparator.hash_rows(s, columns, seed) for s in (left, right))
            )
            if not columns or not self.comparator.compute_inequality_masks(
                left.select(columns)[left_indices], right.select(columns)[right_indices], columns
            ):
                return left_indices, right_indices
        raise AssertionError("Unequal rows have equal hashes under every seed")

    def _extract_dimensions(
        self, floats: pl.DataFrame
    ) -> tuple[list[FloatArray], list[tuple[float, float]]]:
        """Return the floats of rows whose lists are equally long, with zero for non-finite ones."""
        dimensions: list[FloatArray] = []
        tolerances: list[tuple[float, float]] = []
        for column, values in zip(
            self.comparator.tolerance_columns, floats.get_columns(), strict=True
        ):
            if values.dtype == pl.List:
                arrays = list(to_float_array(flatten_lists(values)[0]).reshape(len(values), -1).T)
            else:
                array = to_float_array(values)
                arrays = [np.where(np.isfinite(array), array, 0.0)]
            dimensions += arrays
            tolerances += [column.tolerance] * len(arrays)
        return dimensions, tolerances


def drop_rows(frame: pl.DataFrame, indices: Indices) -> pl.DataFrame:
    """Return `frame` without the rows at `indices`."""
    if not len(indices):
        return frame
    is_retained: Mask = np.ones(frame.height, np.bool_)
    is_retained[indices] = False
    return filter_frame(frame, is_retained)


def _find_duplicate_hashes(hashes: Hashes) -> Hashes:
    sorted_hashes = np.sort(hashes)
    duplicate_hashes: Hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    return duplicate_hashes


def _mask_finite_values(column: str) -> pl.Expr:
    """Replace finite values with zero. Null, NaN and infinities must match exactly."""
    return pl.when(pl.col(column).is_finite()).then(0.0).otherwise(pl.col(column)).alias(column)


def _group_by_list_lengths(floats: pl.DataFrame) -> list[Indices]:
    lengths = [pl.col(name).list.len() for name, dtype in floats.schema.items() if dtype == pl.List]
    if not lengths:
        return [np.arange(floats.height)]
    indices = floats.with_row_index("row").group_by(lengths).agg("row")["row"]
    return [group.to_numpy().astype(np.int64) for group in indices]
