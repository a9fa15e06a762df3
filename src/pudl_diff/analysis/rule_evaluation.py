"""Decide which of a table's differences the `expected` rules cover."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pudl_diff.config.rules import ChangeKind, ExpectedChange, Rules, matches_table_pattern
from pudl_diff.table_report import RuleMatch, SchemaDiffSummary


class RuleMatchKey(NamedTuple):
    """The properties of a difference that decide whether it is covered."""

    change: ChangeKind
    applicable_rule_sets: frozenset[frozenset[int]]
    """The applicable rules of the row, or of each of its changed cells."""


@dataclass
class RuleEvaluator:
    """Counts differences by key, since `max_rows` can be evaluated only at the end."""

    rules: Mapping[int, ExpectedChange]
    """The rules for this table, by their index in the rules file."""
    counts: Counter[RuleMatchKey] = field(default_factory=Counter)

    @classmethod
    def for_table(cls, name: str, rules: Rules) -> RuleEvaluator:
        """Return an evaluator of those of `rules` that apply to the table `name`."""
        return cls(
            {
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

    def add_schema_changes(self, schema: SchemaDiffSummary) -> None:
        """Count the added, removed and retyped columns."""
        changes: dict[ChangeKind, Iterable[str]] = {
            "column_added": schema.columns_only_in_right,
            "column_removed": schema.columns_only_in_left,
            "dtype_changed": schema.dtype_changes,
        }
        for change, columns in changes.items():
            self.counts.update(
                RuleMatchKey(change, frozenset([self.find_applicable_rules(change, column)]))
                for column in columns
            )

    def get_rule_matches(self) -> list[RuleMatch]:
        """Return the rules that matched any difference."""
        match_counts: Counter[int] = Counter()
        for key, count in self.counts.items():
            match_counts.update(dict.fromkeys(frozenset().union(*key.applicable_rule_sets), count))
        limits = {index: self.rules[index].max_rows for index in match_counts}
        return [
            RuleMatch(
                rule=index,
                count=match_counts[index],
                over_limit=limit is not None and match_counts[index] > limit,
            )
            for index, limit in sorted(limits.items())
        ]

    def find_uncovered_keys(self) -> set[RuleMatchKey]:
        """Return the keys with a row or cell that no rule within its limit covers."""
        valid_rules = {match.rule for match in self.get_rule_matches() if not match.over_limit}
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
