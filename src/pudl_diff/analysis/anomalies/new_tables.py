"""Summarizing a table that only the right side has. Polars loads only if there is one."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pudl_diff.analysis.roles import infer_roles
from pudl_diff.config.rules import TableRule
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.errors import is_failure
from pudl_diff.parquet.table import Table
from pudl_diff.utilities.concurrency import check_cancelled
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.memory import MemoryBudget

if TYPE_CHECKING:
    from pudl_diff.parquet.rows import RowBatch

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class NewTableSummary:
    """The statistics of a new table's columns, other than the ignored and unselected ones."""

    row_count: int
    key: Sequence[str]
    value_counts: dict[str, int]
    """The number of values that are neither null nor NaN, by column."""
    time_columns: Sequence[str]
    time_range: tuple[int, int] | None
    """The first and the last time, in seconds since 1970."""

    @property
    def year_count(self) -> int:
        """The calendar years that `time_range` overlaps, or 0 without one."""
        if self.time_range is None:
            return 0
        import numpy as np

        first, last = np.array(self.time_range, "datetime64[s]").astype("datetime64[Y]").astype(int)
        return int(last - first) + 1

    @property
    def anomalies(self) -> list[Anomaly]:
        """An `empty_table` anomaly if it has no rows, or no value outside its key."""
        names = [name for name in self.value_counts if name not in self.key]
        if not self.row_count:
            message = "The new table has no rows"
        elif names and not any(self.value_counts[name] for name in names):
            message = (
                f"The new table has {format_count(self.row_count, 'row')}, but only nulls or NaN "
                f"in the {format_count(len(names), 'checked column')}"
                + (" outside its key" if self.key else "")
            )
        else:
            return []
        return [Anomaly(kind="empty_table", columns=[], row_count=self.row_count, message=message)]


def summarize_new_table(
    table: Table, declared: DeclaredSchema | None, rule: TableRule, budget: MemoryBudget
) -> NewTableSummary:
    """Decode every column of `table` once, and raise the error of one that is unreadable."""
    from pudl_diff.analysis.anomalies.empty_columns import count_values
    from pudl_diff.parquet.reader import TableReader
    from pudl_diff.parquet.rows import RowBatch, create_aliases

    key = [name for name in rule.key or (declared.key if declared else ()) if name in table.fields]
    names = [n for n in table.fields if not rule.columns or n in rule.columns or n in key]
    time_columns = infer_roles([table], names, key, declared, rule.roles).time_columns
    aliases = create_aliases(table.fields)

    def summarize_rows(rows: RowBatch) -> tuple[dict[str, int], list[int]]:
        counts = {name: count_values(rows.get_column(name)) for name in names}
        return counts, _find_time_range(rows, time_columns)

    value_counts, times = Counter(dict.fromkeys(names, 0)), []
    for counts, time_range in TableReader(table, aliases, (), budget).iter_frames(
        table.row_groups, table.fields, lambda frame: summarize_rows(RowBatch(frame, aliases))
    ):
        check_cancelled()
        value_counts.update(counts)
        times += time_range
    return NewTableSummary(
        table.row_count,
        key,
        dict(value_counts),
        time_columns,
        (min(times), max(times)) if times else None,
    )


def _find_time_range(rows: RowBatch, names: Sequence[str]) -> list[int]:
    """Return the first and the last time of `rows`, or an empty list."""
    from pudl_diff.analysis.anomalies.periods import NO_TIME, to_seconds

    if not names:
        return []
    try:
        times = to_seconds([rows.get_column(name) for name in names], names)
    except BaseException as error:  # a column that has no times doesn't make the table unreadable
        if not is_failure(error):
            raise
        logger.info("Parsing the times in %r failed", names, exc_info=True)
        return []
    times = times[times != NO_TIME]
    return [int(times.min()), int(times.max())] if len(times) else []
