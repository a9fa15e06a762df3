"""Build a table's profile in one streaming pass over its differing rows."""

import logging
from collections.abc import Mapping
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.empty_columns import describe_new_columns
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.columns import (
    ColumnTotals,
    compare_column_distributions,
    format_rows,
    get_value_kind,
    profile_column,
)
from pudl_diff.analysis.distribution import PartitionCounts, PositionHistogram
from pudl_diff.analysis.geometry import measure_geometry_change
from pudl_diff.analysis.hashing import ColumnChecksums, ColumnHasher
from pudl_diff.analysis.pairing.inference import FileIndexLookup, PairInference
from pudl_diff.analysis.roles import choose_partition_column
from pudl_diff.analysis.row_rule_evaluation import RowRuleEvaluator
from pudl_diff.analysis.rule_evaluation import RuleEvaluator
from pudl_diff.analysis.sampling import MATCH_KEY_COLUMN, StratifiedReservoir
from pudl_diff.analysis.totals import MeasureTotals, rank_columns
from pudl_diff.config.rules import ChangeKind
from pudl_diff.dataset_report.profile import (
    CHANGE_COLUMN,
    DIFFERS_PREFIX,
    LEFT_PREFIX,
    RIGHT_PREFIX,
    SIDE_PREFIXES,
    UNEXPECTED_COLUMN,
    ColumnContrast,
    ColumnProfile,
    ColumnSet,
    InferredPairs,
    RowChange,
    TableProfile,
)
from pudl_diff.engine import SIDES, RowCounts, Side, TableComparison
from pudl_diff.errors import is_failure
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Hashes, Mask
from pudl_diff.utilities.concurrency import Commit, combine_commits

logger = logging.getLogger(__name__)

_MAX_SAMPLE_BYTES = 48_000_000
_MAX_COLUMN_SETS = 10
_RULE_KINDS: dict[RowChange, ChangeKind] = {
    "changed": "values_changed",
    "added": "rows_added",
    "removed": "rows_removed",
}


class Profiler:
    """A sink that keeps exact counts, and a bounded sample for all other statistics."""

    def __init__(
        self, comparison: TableComparison, rule_evaluator: RuleEvaluator, partition_by: str | None
    ) -> None:
        self._comparison = comparison
        self._rule_evaluator = rule_evaluator
        self._partition_by = partition_by or choose_partition_column(
            [*comparison.tables.values()], comparison.spec.key
        )
        fields = [table.fields for table in comparison.tables.values()]
        self._value_kinds = {
            name: get_value_kind(*(side[name].type for side in fields if name in side))
            for name in comparison.column_names
        }
        capacity_bytes = min(_MAX_SAMPLE_BYTES, max(comparison.budget.total_bytes // 16, 1_000_000))
        self._samples = {change: StratifiedReservoir(capacity_bytes) for change in _RULE_KINDS}
        self._totals = {name: ColumnTotals(kind) for name, kind in self._value_kinds.items()}
        self._hasher = ColumnHasher(comparison)
        self._checksums = ColumnChecksums(self._hasher.names)
        self._pairing = PairInference(comparison, self._hasher, self._value_kinds, capacity_bytes)
        self._position_histogram = PositionHistogram(comparison)
        self._partitions = (
            PartitionCounts(comparison, self._partition_by)
            if self._partition_by is not None
            else None
        )
        numbers = [name for name in comparison.spec.columns if self._value_kinds[name] == "number"]
        self._measure_totals = MeasureTotals(comparison, numbers, self._partitions)
        self.rules = RowRuleEvaluator(self._rule_evaluator, comparison)

    def prepare_changed_rows(
        self, left: RowBatch, right: RowBatch, difference_masks: Mapping[str, Mask]
    ) -> Commit:
        """Return the commit that counts changed rows."""
        has_change, has_second_change = np.zeros((2, left.row_count), np.bool_)
        for mask in difference_masks.values():
            has_second_change |= has_change & mask
            has_change |= mask
        keys = [right.get_column(name) for name in self._comparison.spec.key]
        commits = (
            self._totals[name].prepare_values(
                left.get_column(name), right.get_column(name), mask, ~has_second_change, keys
            )
            for name, mask in difference_masks.items()
        )
        return combine_commits(
            *commits,
            partial(self._pairing.collector.skip_changed_rows, left.row_count),
            self._prepare_rows("changed", {"left": left, "right": right}, difference_masks),
        )

    def prepare_unmatched_rows(self, side: Side, rows: RowBatch) -> Commit:
        """Return the commit that counts removed or added rows."""
        column_hashes, commits = None, []
        if not self._comparison.spec.key:
            column_hashes = self._hasher.hash_rows(rows)
            commits.append(self._checksums.prepare_rows(side, column_hashes))
        return combine_commits(
            *commits,
            self._pairing.collector.prepare_rows(side, rows, column_hashes),
            self._prepare_rows("removed" if side == "left" else "added", {side: rows}, {}),
        )

    def mark_one_sided(self) -> None:
        """Stop collecting unmatched rows for pairing, as only one side has any."""
        self._pairing.collector.is_enabled = False

    def build_profile(
        self,
        counts: RowCounts,
        *,
        sample_path: str | None,
        left_runs: list[tuple[RowChange, int]],
        right_runs: list[tuple[RowChange, int]],
    ) -> tuple[TableProfile, pl.DataFrame | None]:
        """Pass the rows' counts to the rule evaluator, and return the profile and its sample."""
        self._rule_evaluator.counts.update(self.rules.counts)
        key = self._comparison.spec.key
        samples = {
            c: rows
            for c, sample in self._samples.items()
            if (rows := sample.get_rows()) is not None
        }
        uniform_samples = {
            change: rows.head(self._samples[change].stratum_size)
            for change, rows in samples.items()
        }
        changed, removed = uniform_samples.get("changed"), uniform_samples.get("removed")
        differing_columns = self._checksums.find_differing_columns()
        profile = TableProfile(
            key=list(key),
            column_kinds=self._value_kinds,
            columns=[
                self._build_column_profile(n, counts, samples["changed"])
                for n, _ in counts.changed_by_column.most_common()
            ],
            together=[]
            if changed is None
            else self._count_column_sets(changed, list(counts.changed_by_column)),
            together_is_sampled=changed is not None and changed.height < counts.changed,
            contrasts=self._compare_distributions(uniform_samples, differing_columns),
            differing_columns=differing_columns,
            other_columns_match=self._are_rows_equal_without(
                differing_columns, counts, uniform_samples
            ),
            partition_by=self._partition_by,
            partition_is_year=bool(self._partitions and self._partitions.is_year),
            partitions=self._partitions.build_partitions() if self._partitions else [],
            other_partitions=self._partitions.get_overflow_counts() if self._partitions else None,
            minimap=self._position_histogram.build_minimap() if key and samples else None,
            removed_keys=[]
            if removed is None
            else format_rows([removed[LEFT_PREFIX + n] for n in key]),
            sampled={change: rows.height for change, rows in uniform_samples.items()},
            sample_path=sample_path,
            left_runs=left_runs,
            right_runs=right_runs,
        )
        return profile, self._build_sample_frame(samples) if samples else None

    def add_totals(self, profile: TableProfile, update: TableUpdate) -> TableProfile:
        """Return `profile` with ranked columns, and the totals and coverage that can be read."""
        profile = rank_columns(profile, update)
        try:
            profile = self._measure_totals.add_totals(profile, update)
            profile = profile.model_copy(update={"new_columns": describe_new_columns(update)})
        except BaseException as error:  # the comparison's results must survive any failure here
            if not is_failure(error):
                raise
            logger.warning("Computing the totals failed with %s", type(error).__name__)
        return profile

    def infer_pairs(
        self, profile: TableProfile, counts: RowCounts, get_file_indices: FileIndexLookup
    ) -> tuple[InferredPairs, pl.DataFrame] | None:
        """Return the profile of the inferred pairs and their rows, or None if there are none."""
        new_years = [int(p.value) for p in profile.partitions if p.is_new and p.value]
        return self._pairing.infer_pairs(counts, new_years, get_file_indices)

    def _prepare_rows(
        self,
        change: RowChange,
        rows_by_side: Mapping[Side, RowBatch],
        difference_masks: Mapping[str, Mask],
    ) -> Commit:
        rows = rows_by_side["left" if change == "removed" else "right"]
        positions = rows.positions
        match_key_indices, count_match_keys = self.rules.classify_rows(
            _RULE_KINDS[change], rows_by_side, difference_masks
        )
        return combine_commits(
            count_match_keys,
            self._measure_totals.prepare_rows(rows_by_side, difference_masks),
            self._position_histogram.prepare_rows(change, positions, difference_masks),
            *([self._partitions.prepare_rows(change, rows)] if self._partitions else []),
            self._samples[change].prepare_rows(
                {SIDE_PREFIXES[side]: frame for side, frame in rows_by_side.items()},
                positions,
                match_key_indices,
                {DIFFERS_PREFIX + name: mask for name, mask in difference_masks.items()},
            ),
        )

    def _build_column_profile(
        self, name: str, counts: RowCounts, sample: pl.DataFrame
    ) -> ColumnProfile:
        rows = sample[DIFFERS_PREFIX + name].arg_true().head(self._samples["changed"].stratum_size)
        values = (
            sample[LEFT_PREFIX + name][rows],
            sample[RIGHT_PREFIX + name][rows],
        )
        keys = [sample[RIGHT_PREFIX + key_column][rows] for key_column in self._comparison.spec.key]
        matched_row_count = counts.changed + counts.unchanged
        profile = profile_column(
            name,
            self._totals[name],
            counts.changed_by_column[name],
            matched_row_count,
            values,
            keys,
        )
        types = [self._comparison.tables[side].column_types[name].logical_type for side in SIDES]
        return profile.model_copy(update={"geometry": measure_geometry_change(*values, types)})

    def _count_column_sets(self, sample: pl.DataFrame, names: list[str]) -> list[ColumnSet]:
        mask_columns = [DIFFERS_PREFIX + name for name in names]
        set_counts = sample.group_by(mask_columns, maintain_order=True).len()
        set_counts = set_counts.sort("len", descending=True, maintain_order=True)
        column_sets = []
        for *is_changed, row_count in set_counts.head(_MAX_COLUMN_SETS).rows():
            supersets = set_counts.filter(pl.all_horizontal(compress(mask_columns, is_changed)))
            column_sets.append(
                ColumnSet(
                    columns=list(compress(names, is_changed)),
                    rows=row_count,
                    inclusive_row_count=int(supersets["len"].sum()),
                )
            )
        return column_sets

    def _are_rows_equal_without(
        self, names: list[str], counts: RowCounts, samples: Mapping[RowChange, pl.DataFrame]
    ) -> bool:
        """Return whether all removed and added rows are provably equal without columns `names`."""
        if not names or counts.added != counts.removed:
            return False
        if len(names) == 1:
            return self._checksums.is_only_difference(names[0])
        if samples["added"].height + samples["removed"].height < counts.added + counts.removed:
            return False
        comparison = self._comparison
        other_names = [name for name in comparison.spec.columns if name not in names]

        def hash_sample(side: Side, change: RowChange) -> Hashes:
            columns = [
                samples[change][SIDE_PREFIXES[side] + name].alias(name) for name in other_names
            ]
            return np.sort(
                comparison.hash_columns(comparison.create_rows(side, columns), other_names)
            )

        removed, added = hash_sample("left", "removed"), hash_sample("right", "added")
        return np.array_equal(removed, added)

    def _compare_distributions(
        self, samples: Mapping[RowChange, pl.DataFrame], differing_columns: list[str]
    ) -> list[ColumnContrast]:
        if self._comparison.spec.key or "removed" not in samples or "added" not in samples:
            return []
        contrasts = [
            compare_column_distributions(
                name,
                self._value_kinds[name],
                samples["removed"][LEFT_PREFIX + name],
                samples["added"][RIGHT_PREFIX + name],
                are_distributions_equal=name not in differing_columns,
            )
            for name in sorted(self._comparison.spec.columns)
        ]
        return sorted(contrasts, key=lambda contrast: -contrast.unmatched)

    def _build_sample_frame(self, samples: Mapping[RowChange, pl.DataFrame]) -> pl.DataFrame:
        comparison = self._comparison
        uncovered_indices = [
            self.rules.key_indices[s]
            for s in self._rule_evaluator.find_uncovered_keys() & self.rules.key_indices.keys()
        ]
        frames = [
            rows.with_columns(pl.lit(change).alias(CHANGE_COLUMN))
            for change, rows in samples.items()
        ]
        frames += [
            pl.DataFrame(comparison.create_empty_rows(side).get_columns(SIDE_PREFIXES[side]))
            for side in SIDES
        ]
        rows = pl.concat(frames, how="diagonal")
        columns = [
            rows[CHANGE_COLUMN],
            rows[MATCH_KEY_COLUMN].is_in(uncovered_indices).alias(UNEXPECTED_COLUMN),
        ]
        present_names = set(rows.columns)
        for name in comparison.column_names:
            columns += [
                rows[p + name] for p in (LEFT_PREFIX, RIGHT_PREFIX) if p + name in present_names
            ]
            if DIFFERS_PREFIX + name in present_names:
                columns.append(rows[DIFFERS_PREFIX + name].fill_null(False))
        return pl.DataFrame(columns)
