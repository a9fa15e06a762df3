"""Match differing rows against the `expected` rules."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from pudl_diff.analysis.conditions import CellPredicate, RowPredicate
from pudl_diff.analysis.rule_evaluation import RuleEvaluator, RuleMatchKey
from pudl_diff.config.rules import ChangeKind
from pudl_diff.dataset_report.table import TableWarning
from pudl_diff.engine import SIDES, Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Indices, Mask, union_masks
from pudl_diff.utilities.concurrency import Commit


class RowRuleEvaluator:
    """Groups differing rows by `RuleMatchKey`, and counts the rows of each key."""

    def __init__(self, rule_evaluator: RuleEvaluator, comparison: TableComparison) -> None:
        self.key_indices: dict[RuleMatchKey, int] = {}
        self.counts: Counter[RuleMatchKey] = Counter()
        self._rule_evaluator = rule_evaluator
        self._comparison = comparison
        self._lock = threading.Lock()
        self._predicates = {
            index: RowPredicate(rule.where)
            for index, rule in rule_evaluator.rules.items()
            if rule.where is not None
        }
        self._cell_predicates = {
            index: CellPredicate(rule.values)
            for index, rule in rule_evaluator.rules.items()
            if rule.values is not None
        }

    def iter_warnings(self) -> Iterator[TableWarning]:
        """Yield a warning for each column of a rule's condition that the table lacks."""
        for index, predicate in self._predicates.items():
            for name in predicate.columns:
                if name not in self._comparison.column_names:
                    reason = self._rule_evaluator.rules[index].reason
                    yield TableWarning(
                        kind="unused_setting",
                        message=f"The rule {reason!r} doesn't apply: there is no column {name!r}",
                    )

    def classify_rows(
        self,
        change: ChangeKind,
        rows_by_side: Mapping[Side, RowBatch],
        difference_masks: Mapping[str, Mask] | None = None,
    ) -> tuple[Indices, Commit]:
        """Return each row's value in `key_indices`, and the commit that counts the rows.

        `difference_masks` marks the differing cells of changed rows.
        """
        row_count = next(iter(rows_by_side.values())).row_count
        masks_by_rules: dict[frozenset[int], list[Mask]] = defaultdict(list)
        for name, mask in (difference_masks or {"": np.ones(row_count, np.bool_)}).items():
            for rule_indices, cell_mask in self._split_cells(change, name, mask, rows_by_side):
                masks_by_rules[rule_indices].append(cell_mask)
        conditional_rules = sorted(frozenset().union(*masks_by_rules) & self._predicates.keys())
        features = [self._evaluate_predicate(index, rows_by_side) for index in conditional_rules]
        features += [union_masks(masks, row_count) for masks in masks_by_rules.values()]
        group_indices, has_groups = np.zeros(row_count, np.int64), False
        for feature in features:
            if feature.any() and not feature.all():
                group_indices, has_groups = 2 * group_indices + feature, True
                group_indices = (np.cumsum(np.bincount(group_indices) > 0) - 1)[group_indices]
        key_indices, counts = [], Counter[RuleMatchKey]()
        group_sizes = np.bincount(group_indices).tolist() if has_groups else [row_count]
        for group_index, count in enumerate(group_sizes):
            row_index = int(np.argmax(group_indices == group_index)) if has_groups else 0
            failed_rules = {
                index
                for index, feature in zip(conditional_rules, features, strict=False)
                if not feature[row_index]
            }
            rule_features = zip(masks_by_rules, features[len(conditional_rules) :], strict=True)
            match_key = RuleMatchKey(
                change,
                frozenset(
                    rule_indices - failed_rules
                    for rule_indices, feature in rule_features
                    if feature[row_index]
                ),
            )
            counts[match_key] += count
            with self._lock:
                key_indices.append(self.key_indices.setdefault(match_key, len(self.key_indices)))
        if has_groups:
            row_indices = np.array(key_indices, np.int64)[group_indices]
        else:
            row_indices = np.full(row_count, key_indices[0])
        return row_indices, partial(self.counts.update, counts)

    def _split_cells(
        self, change: ChangeKind, name: str, mask: Mask, rows_by_side: Mapping[Side, RowBatch]
    ) -> list[tuple[frozenset[int], Mask]]:
        """Partition the differing cells of the column `name` by the rules that accept them."""
        rule_indices = self._rule_evaluator.find_applicable_rules(change, name)
        groups = [(rule_indices, mask)]
        for index in sorted(rule_indices & self._cell_predicates.keys()):
            old, new = (rows_by_side[side].get_column(name).filter(mask) for side in SIDES)
            is_accepted = np.zeros_like(mask)
            is_accepted[mask] = self._cell_predicates[index].evaluate_cells(old, new)
            groups = [
                group
                for indices, cells in groups
                for group in (
                    (indices, cells & is_accepted),
                    (indices - {index}, cells & ~is_accepted),
                )
                if group[1].any()
            ]
        return groups

    def _evaluate_predicate(self, index: int, rows_by_side: Mapping[Side, RowBatch]) -> Mask:
        """Require the condition on every side that has its columns. Without one, it is false."""
        predicate, comparison = self._predicates[index], self._comparison
        masks = [
            predicate.evaluate(rows)
            for side, rows in rows_by_side.items()
            if comparison.tables[side].fields.keys() >= set(predicate.columns)
        ]
        row_count = next(iter(rows_by_side.values())).row_count
        return np.logical_and.reduce(masks) if masks else np.zeros(row_count, np.bool_)
