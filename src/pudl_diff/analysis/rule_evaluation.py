"""Decide which of a table's differences and anomalies the `expected` rules cover."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from pudl_diff.config.rules import ChangeKind, ExpectedChange, Rules, matches_table_pattern
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.table import RuleMatch, SchemaDiffSummary
from pudl_diff.pudl.default_rules import STAMPED_COLUMNS, STAMPED_TABLE, get_default_rules
from pudl_diff.utilities.formatting import format_count


def describe_violated_limit(
    rule: ExpectedChange, match_count: int, row_counts: tuple[int, int]
) -> str | None:
    """Return the limit of `rule` that its matches or the tables' `row_counts` violate, if any."""
    left_row_count, right_row_count = row_counts
    if rule.max_rows is not None and match_count > rule.max_rows:
        return f"Over the limit of {rule.max_rows:,}"
    percent = rule.max_percent
    if percent is not None and 100 * match_count > Fraction(repr(percent)) * left_row_count:
        return f"Over the limit of {percent:.15g}% of {format_count(left_row_count, 'row')}"
    if rule.min_table_rows is not None and right_row_count < rule.min_table_rows:
        return (
            f"The right table has {format_count(right_row_count, 'row')}, "
            f"under the minimum of {rule.min_table_rows:,}"
        )
    return None


def find_accepting_rules(anomaly: Anomaly, table_names: Collection[str], rules: Rules) -> list[int]:
    """Return the indices of the rules that accept `anomaly` under any of its `table_names`."""
    return [
        index
        for index, rule in enumerate(rules.expected)
        if rule.kind == anomaly.kind
        and any(matches_table_pattern(rule.table, name) for name in table_names)
        and (rule.columns is None or {*anomaly.columns} <= {*rule.columns})
    ]


def mark_accepted_anomalies(
    anomalies: Iterable[Anomaly], table_names: Collection[str], rules: Rules
) -> list[Anomaly]:
    """Return one table's `anomalies` with `accepted_by` and `accepted_by_default` set."""
    stamped_columns = {*STAMPED_COLUMNS} if STAMPED_TABLE in table_names else set()
    return [
        anomaly.model_copy(
            update={
                "accepted_by": min(find_accepting_rules(anomaly, table_names, rules), default=None),
                "accepted_by_default": set() < {*anomaly.columns} <= stamped_columns,
            }
        )
        for anomaly in anomalies
    ]


class RuleMatchKey(NamedTuple):
    """The properties of a difference that decide whether it is covered."""

    change: ChangeKind
    applicable_rule_sets: frozenset[frozenset[int]]
    """The applicable rules of the row, or of each of its changed cells."""


@dataclass
class RuleEvaluator:
    """Counts differences by key, since limits can be evaluated only at the end."""

    rules: Mapping[int, ExpectedChange]
    """The rules for this table, by their index in the rules file, and its default rules."""
    counts: Counter[RuleMatchKey] = field(default_factory=Counter)
    row_counts: tuple[int, int] = (0, 0)
    """The compared rows of the left and the right table."""

    @classmethod
    def for_table(cls, name: str, rules: Rules) -> RuleEvaluator:
        """Return an evaluator of the default rules and the `rules` for the table `name`."""
        return cls(
            get_default_rules(name)
            | {
                index: rule
                for index, rule in enumerate(rules.expected)
                if matches_table_pattern(rule.table, name)
            }
        )

    def find_applicable_rules(
        self, change: ChangeKind, column: str | None = None
    ) -> frozenset[int]:
        """Return the indices of the rules for `change` in `column`."""
        return frozenset(
            index
            for index, rule in self.rules.items()
            if rule.change == change and (rule.columns is None or column in rule.columns)
        )

    def iter_schema_changes(
        self, schema: SchemaDiffSummary
    ) -> Iterator[tuple[ChangeKind, str, frozenset[int]]]:
        """Yield each removed, added and retyped column, with the indices of its rules."""
        rename_rules = {
            name: frozenset(
                index
                for index in self.find_applicable_rules("column_renamed", rename.left)
                if self.rules[index].new_name in (None, rename.right)
            )
            for rename in schema.renamed_columns
            for name in (rename.left, rename.right)
        }
        one_sided_columns: dict[ChangeKind, list[str]] = {
            "column_removed": schema.columns_only_in_left,
            "column_added": schema.columns_only_in_right,
        }
        for change, columns in one_sided_columns.items():
            for column in columns:
                indices = self.find_applicable_rules(change, column)
                yield change, column, indices.union(rename_rules.get(column, ()))
        for column, (old_type, new_type) in schema.dtype_changes.items():
            indices = frozenset(
                index
                for index in self.find_applicable_rules("dtype_changed", column)
                if self.rules[index].old_type in (None, old_type)
                and self.rules[index].new_type in (None, new_type)
            )
            yield "dtype_changed", column, indices

    def add_schema_changes(self, schema: SchemaDiffSummary) -> None:
        """Count the added, removed and retyped columns."""
        self.counts.update(
            RuleMatchKey(change, frozenset([indices]))
            for change, _, indices in self.iter_schema_changes(schema)
        )

    def get_rule_matches(self) -> list[RuleMatch]:
        """Return the rules of the rules file that matched any difference."""
        return [
            RuleMatch(rule=index, count=count, over_limit=self._violates_limit(index, count))
            for index, count in self._count_matches().items()
            if index >= 0
        ]

    def count_default_matches(self) -> dict[ChangeKind, int]:
        """Return the number of rows or columns that the default rules matched, by kind."""
        return {self.rules[i].change: count for i, count in self._count_matches().items() if i < 0}

    def find_uncovered_keys(self) -> set[RuleMatchKey]:
        """Return the keys with a row or cell that no rule within its limits covers."""
        valid_rules = {
            index
            for index, count in self._count_matches().items()
            if not self._violates_limit(index, count)
        }
        return {
            key
            for key in self.counts
            if not all(rule_set & valid_rules for rule_set in key.applicable_rule_sets)
        }

    def count_unexpected_changes(self) -> dict[ChangeKind, int]:
        """Return the number of uncovered rows or columns, by kind of change."""
        uncovered_counts: Counter[ChangeKind] = Counter()
        for key in self.find_uncovered_keys():
            uncovered_counts[key.change] += self.counts[key]
        return dict(sorted(uncovered_counts.items()))

    def _count_matches(self) -> dict[int, int]:
        match_counts: Counter[int] = Counter()
        for key, count in self.counts.items():
            for index in frozenset().union(*key.applicable_rule_sets):
                # A rename is a removed and an added column, and counts once.
                if (self.rules[index].change, key.change) != ("column_renamed", "column_added"):
                    match_counts[index] += count
        return dict(sorted(match_counts.items()))

    def _violates_limit(self, index: int, match_count: int) -> bool:
        return describe_violated_limit(self.rules[index], match_count, self.row_counts) is not None
