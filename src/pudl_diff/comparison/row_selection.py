"""Reduce both sides of a table to the rows that meet a condition."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.engine import Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import RowGroup, Table
from pudl_diff.report_directory.row_writer import RowFileWriter


class Matches(NamedTuple):
    """The rows of one side that meet a condition."""

    row_count: int
    row_groups: list[RowGroup]
    """The row groups that have any."""


def find_matches(comparison: TableComparison, side: Side, predicate: RowPredicate) -> Matches:
    """Count the rows of `side` that meet `predicate`, decoding only the columns that it names."""
    table = comparison.tables[side]

    def match_batch(rows: RowBatch) -> tuple[int, list[int]]:
        mask = predicate.evaluate(rows)
        return int(np.count_nonzero(mask)), table.find_row_group_indices(rows.positions[mask])

    batches = list(comparison.iter_rows(side, predicate.columns, match_batch))
    indices = sorted({index for _, batch_indices in batches for index in batch_indices})
    return Matches(sum(count for count, _ in batches), [table.row_groups[i] for i in indices])


def select_rows(comparison: TableComparison, side: Side, predicate: RowPredicate) -> Table:
    """Return the rows of `side` that meet `predicate`, in the comparison's scratch directory."""
    table, matches = comparison.tables[side], find_matches(comparison, side, predicate)
    if matches.row_count == table.row_count:
        return table
    with closing(RowFileWriter(comparison, side, matches.row_count)) as writer:
        for rows in comparison.iter_rows(
            side,
            table.fields,
            lambda rows: rows.filter(predicate.evaluate(rows)),
            matches.row_groups,
        ):
            for batch in rows.split(comparison.budget.max_batch_bytes):
                writer.add_rows("added", batch)
        writer.finish()
    return Table.from_file(writer.path).rename_columns(table.renames)
