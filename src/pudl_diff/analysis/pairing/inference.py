"""Find the inferred pairs of a table, and profile them as changed rows are profiled."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from pudl_diff.analysis.columns import ColumnTotals, profile_column
from pudl_diff.analysis.hashing import ColumnHasher
from pudl_diff.analysis.pairing.blocks import PairingColumns
from pudl_diff.analysis.pairing.collection import PairingInput, UnmatchedRowCollector
from pudl_diff.analysis.pairing.evidence import PairValidator
from pudl_diff.analysis.pairing.keys import suggest_key
from pudl_diff.analysis.pairing.matching import (
    CandidatePairs,
    DistinctRows,
    compute_match_probabilities,
    propose_pairs,
)
from pudl_diff.analysis.pairing.serials import SerialColumns, classify_serial_columns
from pudl_diff.analysis.sampling import MAX_SAMPLE_ROWS
from pudl_diff.dataset_report.profile import (
    DIFFERS_PREFIX,
    INDEX_COLUMNS,
    SIDE_PREFIXES,
    ColumnProfile,
    InferredPairs,
    ValueKind,
)
from pudl_diff.engine import SIDES, RowCounts, Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Indices, Mask

type FileIndexLookup = Callable[[Side, Indices, Indices], Indices]
"""Maps a side's arrival indices and table positions to indices in its row file."""

# A sample in which this fraction of the smaller side pairs makes the other samples unnecessary.
_SUFFICIENT_FRACTION = 0.9


class PairInference:
    """Infers pairs among the unmatched rows that were passed to `collector`."""

    def __init__(
        self,
        comparison: TableComparison,
        hasher: ColumnHasher,
        value_kinds: Mapping[str, ValueKind],
        capacity_bytes: int,
    ) -> None:
        self._comparison = comparison
        self._value_kinds = value_kinds
        self._columns = PairingColumns(comparison, hasher)
        self.collector = UnmatchedRowCollector(comparison, self._columns, capacity_bytes)

    def infer_pairs(
        self, counts: RowCounts, new_years: Collection[int], get_file_indices: FileIndexLookup
    ) -> tuple[InferredPairs, pl.DataFrame] | None:
        """Return the profile of the pairs and the contents of their file, or None without pairs."""
        results = []
        for rows in self.collector.iter_inputs():
            pairs, serials = self._find_pairs(rows, counts, new_years)
            if pairs:
                row_count = min(rows.left.represented_count, rows.right.represented_count)
                results.append((len(pairs), pairs, serials, rows.is_sample))
                if len(pairs) >= _SUFFICIENT_FRACTION * row_count:
                    break
        if not results:
            return None
        _, pairs, serials, is_sample = max(results, key=lambda result: result[0])
        rows_by_side, masks, index_columns = self._expand_pairs(pairs, get_file_indices)
        left, right = rows_by_side.values()
        profile = InferredPairs(
            pair_count=left.row_count,
            sampled_row_count=pairs.left.retained.represented_count if is_sample else None,
            columns=self._profile_columns(left, right, masks),
            suggested_key=None
            if self._comparison.spec.key
            else suggest_key(self._comparison, self._columns, pairs, serials.is_renumbered),
        )
        columns = [
            c for s, rows in rows_by_side.items() for c in rows.get_columns(SIDE_PREFIXES[s])
        ]
        columns += [pl.Series(DIFFERS_PREFIX + name, mask) for name, mask in masks.items()]
        return profile, pl.DataFrame([*index_columns, *columns])

    def _find_pairs(
        self, rows: PairingInput, counts: RowCounts, new_years: Collection[int]
    ) -> tuple[CandidatePairs, SerialColumns]:
        comparison, columns = self._comparison, self._columns
        left, right = DistinctRows(rows.left, columns), DistinctRows(rows.right, columns)
        probabilities = compute_match_probabilities(left.column_hashes, right.column_hashes)
        max_row_count = max(table.row_count for table in comparison.tables.values())
        serials = classify_serial_columns(
            columns.names, left, right, max_row_count, is_sample=rows.is_sample
        )
        is_evidence = ~serials.is_unconfirmed
        blocks = columns.build_blocks(probabilities, is_evidence)
        pairs = propose_pairs(comparison, columns, left, right, blocks, is_evidence)
        if not pairs:
            return pairs, serials
        validator = PairValidator(
            comparison, columns, pairs, probabilities, new_years, is_sample=rows.is_sample
        )
        return validator.select_pairs(counts.removed), serials

    def _expand_pairs(
        self, pairs: CandidatePairs, get_file_indices: FileIndexLookup
    ) -> tuple[dict[Side, RowBatch], dict[str, Mask], list[pl.Series]]:
        """Return the rows, difference masks and file indices of all pairs, repeats included.

        They are ordered by a hash of their values, so that any head is a uniform sample.
        """
        left_rows = pairs.left.take_rows(pairs.left_indices)
        hashes = pairs.left.row_hashes[pairs.left_indices]
        for index, name in enumerate(self._columns.names):
            if (values := left_rows.get_column(name)).dtype == pl.Categorical:
                # Replace the hashes of the codes, which depend on the order of the rows.
                hashes -= pairs.left.column_hashes[index, pairs.left_indices]
                hashes += values.cast(pl.String).hash(index).to_numpy()
        pairs = pairs.select(np.argsort(hashes))
        sides = (pairs.left, pairs.left_indices), (pairs.right, pairs.right_indices)
        repeat_counts = np.minimum(*(rows.multiplicities[indices] for rows, indices in sides))
        rows_by_side, index_columns = {}, []
        for side, (rows, distinct_indices) in zip(SIDES, sides, strict=True):
            retained, indices = rows.retained, rows.expand_indices(distinct_indices, repeat_counts)
            rows_by_side[side] = retained.rows.take(indices)
            file_indices = get_file_indices(
                side, retained.arrival_indices[indices], retained.positions[indices]
            )
            index_columns.append(pl.Series(INDEX_COLUMNS[side], file_indices))
        masks = {
            name: np.repeat(mask, repeat_counts)
            for name, mask in zip(self._columns.names, pairs.differences, strict=True)
            if mask.any()
        }
        return rows_by_side, masks, index_columns

    def _profile_columns(
        self, left: RowBatch, right: RowBatch, masks: Mapping[str, Mask]
    ) -> list[ColumnProfile]:
        is_sole_change = np.sum(list(masks.values()), axis=0) == 1
        profiles = []
        for name, mask in masks.items():
            left_values, right_values = left.get_column(name), right.get_column(name)
            totals = ColumnTotals(self._value_kinds[name])
            totals.prepare_values(left_values, right_values, mask, is_sole_change)()
            indices = np.flatnonzero(mask)[:MAX_SAMPLE_ROWS]
            values = left_values.gather(indices), right_values.gather(indices)
            keys = [right.get_column(key).gather(indices) for key in self._comparison.spec.key]
            profiles.append(
                profile_column(name, totals, int(mask.sum()), left.row_count, values, keys)
            )
        return sorted(profiles, key=lambda profile: -profile.changed)
