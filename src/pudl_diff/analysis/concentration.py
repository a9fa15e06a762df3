"""Finding the few values of a column that a table's removed, added or changed rows have."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate, select_evenly
from pudl_diff.dataset_report.profile import RowChange
from pudl_diff.dataset_report.scope import Concentration
from pudl_diff.engine import SIDES, Side
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.utilities.labels import MAX_LABEL_LENGTH

type ValueCounts = Counter[str | None]

_MIN_ROWS = 5
_MIN_ROWS_PER_VALUE = 3
_MAX_VALUES = 3
_MIN_COVERAGE = 0.9
_MAX_TABLE_SHARE = 0.5
_MAX_CHANCE_PROBABILITY = 0.001
_MIN_SAMPLED_ROW_GROUPS = 8
_SAMPLE_BUDGET_FRACTION = 0.1


@dataclass
class ConcentrationFinder:
    """Compares the values of differing rows with the table's own distribution."""

    update: TableUpdate
    is_filtered: bool
    """Whether a condition excludes rows, so that counts are not those of the whole table."""
    _counts: dict[tuple[Side, str, tuple[str | None, ...], bool], tuple[int, int]] = field(
        default_factory=dict, init=False
    )

    def find_concentration(self, change: RowChange, rows: pl.DataFrame) -> Concentration | None:
        """Return the most significant concentration of `rows`, a uniform sample of `change`.

        `rows` has the table's entity and category columns as text.
        """
        if rows.height < _MIN_ROWS:
            return None
        side: Side = "right" if change == "added" else "left"
        table, counts = self.update.comparison.tables[side], self.update.counts
        total_count: int = getattr(counts, change)
        if total_count > _MAX_TABLE_SHARE * table.row_count / _MIN_COVERAGE:
            return None
        candidates = {
            column.name: frequent
            for column in rows
            if not (change == "changed" and counts.changed_by_column.get(column.name))
            and (frequent := _find_frequent_values(column))
        }
        budget = _SAMPLE_BUDGET_FRACTION * self.update.cell_budget
        fraction = budget / (table.row_count * max(len(candidates), 1))
        scores = {}
        for name, (count, read_count) in self._count_rows(side, candidates, fraction).items():
            coverage = candidates[name].total() / rows.height
            share = max(count / read_count, coverage * total_count / table.row_count)
            if share > _MAX_TABLE_SHARE:
                continue
            trial_count = rows.height
            if coverage * total_count < _MIN_COVERAGE * share * table.row_count:
                trial_count = self._count_independent_rows(rows, name)
            divergence = _compute_divergence(coverage, share)
            # A Chernoff bound, multiplied by the number of columns and of sets of such values.
            value_count = len(candidates[name])
            log_choices = math.log(rows.width) + value_count * math.log(value_count / share)
            if log_choices - trial_count * divergence < math.log(_MAX_CHANCE_PROBABILITY):
                is_entity = self.update.roles.by_column[name] == "entity"
                scores[name] = (divergence, -value_count, is_entity)
        if not scores:
            return None
        name = max(scores, key=scores.__getitem__)
        left_count, right_count = self._count_exactly(name, candidates[name])
        return Concentration(
            change=change,
            column=name,
            values=list(candidates[name]),
            row_count=candidates[name].total(),
            examined_count=rows.height,
            left_row_count=left_count,
            right_row_count=right_count,
        )

    def _count_independent_rows(self, rows: pl.DataFrame, name: str) -> int:
        """Return the number of entities if they determine column `name`, or else of `rows`.

        The 40 rows of 4 plants are only 4 observations of a plant's state.
        """
        value_count = rows[name].n_unique()
        entity_counts = [
            count
            for entity in self.update.roles.list_columns("entity")
            if entity in rows
            and entity != name
            and (count := rows[entity].n_unique()) > value_count
            and count == pl.DataFrame({"id": rows[entity], "value": rows[name]}).n_unique()
        ]
        return min(entity_counts, default=rows.height)

    def _count_exactly(self, name: str, values: ValueCounts) -> list[int | None]:
        """Return each side's rows with one of `values`, or None twice if over the read budget."""
        comparison = self.update.comparison
        row_count = sum(table.row_count for table in comparison.tables.values())
        if self.is_filtered or row_count > self.update.cell_budget:
            return [None, None]
        return [self._count_rows(side, {name: values}, 1)[name][0] for side in SIDES]

    def _count_rows(
        self, side: Side, values: Mapping[str, ValueCounts], fraction: float
    ) -> dict[str, tuple[int, int]]:
        """Return by column the rows with one of `values`, and all rows, in `fraction` of `side`."""
        comparison = self.update.comparison
        all_groups = comparison.tables[side].row_groups
        if not all_groups:
            return dict.fromkeys(values, (0, 0))
        groups = select_evenly(all_groups, max(fraction, _MIN_SAMPLED_ROW_GROUPS / len(all_groups)))
        is_complete = len(groups) == len(all_groups)
        keys = {name: (side, name, tuple(values[name]), is_complete) for name in values}

        def count_batch(rows: RowBatch) -> list[int]:
            counts = [_count_values(rows.get_column(name), values[name]) for name in names]
            return [*counts, rows.row_count]

        if names := [name for name in values if keys[name] not in self._counts]:
            batches = comparison.iter_rows(side, names, count_batch, groups)
            *counts, row_count = map(sum, zip([0] * (len(names) + 1), *batches, strict=True))
            self._counts |= {keys[n]: (c, row_count) for n, c in zip(names, counts, strict=True)}
        return {name: self._counts[key] for name, key in keys.items()}


def _find_frequent_values(column: pl.Series) -> ValueCounts | None:
    """Return the counts of all values if they are few, or else of a few that most rows have."""
    counts = column.alias("value").value_counts().sort("count", "value", descending=[True, False])
    frequent: ValueCounts = Counter()
    for value, count in counts.head(_MAX_VALUES).iter_rows():
        is_covered = frequent.total() >= _MIN_COVERAGE * len(column)
        if count < _MIN_ROWS_PER_VALUE or (is_covered and counts.height > _MAX_VALUES):
            break
        if len(value or "") > MAX_LABEL_LENGTH:
            return None
        frequent[value] = count
    return frequent if frequent.total() >= _MIN_COVERAGE * len(column) else None


def _count_values(column: pl.Series, values: ValueCounts) -> int:
    """Return how many of `column` have one of `values` as their text."""
    counts = column.alias("value").value_counts()
    mask = cast_to_text(counts["value"]).is_in(list(values), nulls_equal=True)
    return int(counts["count"].filter(mask).sum())


def _compute_divergence(rate: float, chance: float) -> float:
    """Return the Kullback-Leibler divergence between two Bernoulli distributions."""
    terms = ((rate, chance), (1 - rate, 1 - chance))
    return sum(p * math.log(p / q) for p, q in terms if p)
