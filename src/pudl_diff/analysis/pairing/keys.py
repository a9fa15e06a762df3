"""Search for columns that would serve as the key of a table that declares none."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np

from pudl_diff.analysis.columns import get_value_kind
from pudl_diff.analysis.hashing import HashCounter, HashMatrix, sum_hashes
from pudl_diff.analysis.pairing.blocks import PairingColumns
from pudl_diff.analysis.pairing.matching import CandidatePairs
from pudl_diff.analysis.roles import has_identifier_name, is_period_column
from pudl_diff.dataset_report.profile import SuggestedKey
from pudl_diff.engine import SIDES, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Hashes, Mask
from pudl_diff.utilities.concurrency import get_worker_count, run_ordered
from pudl_diff.utilities.hash_arrays import sort_distinct

MAX_VERIFIED_CELLS = 4_000_000

_MAX_KEY_COLUMNS = 5


def suggest_key(
    comparison: TableComparison, columns: PairingColumns, pairs: CandidatePairs, is_renumbered: Mask
) -> SuggestedKey | None:
    """Return a minimal set of columns that is unique on both sides, and that no pair differs in.

    The search is greedy, over identifiers and times first and then also over text. It covers both
    tables if they have at most `MAX_VERIFIED_CELLS` such values. Otherwise it covers the retained
    rows, whose keys must then be unique in the left table. It omits the `is_renumbered` columns.
    """
    fields = comparison.tables["right"].fields
    is_preferred = np.array(
        [
            has_identifier_name(name) or is_period_column(name, fields[name].type)
            for name in columns.names
        ]
    )
    is_text = np.array([get_value_kind(fields[name].type) == "text" for name in columns.names])
    # Any other integer column is as likely a measurement that is unique by accident.
    is_eligible = (is_preferred | is_text) & ~columns.has_floats & ~pairs.differences.any(axis=1)
    indices = np.flatnonzero(is_eligible & ~is_renumbered).tolist()
    names = [columns.names[index] for index in indices]
    if not names:
        return None

    def hash_batch(rows: RowBatch) -> tuple[HashMatrix, Mask]:
        has_nulls = np.array([rows.get_column(name).has_nulls() for name in names])
        return columns.hasher.hash_rows(rows, indices), has_nulls

    row_count = sum(table.row_count for table in comparison.tables.values())
    max_cells = min(MAX_VERIFIED_CELLS, comparison.budget.max_hash_count)
    if covers_tables := row_count * len(names) <= max_cells:
        batches = [list(comparison.iter_rows(side, names, hash_batch)) for side in SIDES]
    else:
        batches = [[hash_batch(rows.retained.rows)] for rows in (pairs.left, pairs.right)]
    matrices = [np.hstack([matrix for matrix, _ in side_batches]) for side_batches in batches]
    has_nulls = np.logical_or.reduce([mask for side_batches in batches for _, mask in side_batches])
    for candidates in (is_preferred[indices] & ~has_nulls, ~has_nulls):
        if key := _find_unique_columns(matrices, np.flatnonzero(candidates).tolist()):
            if not covers_tables and _has_duplicate_in_table(
                comparison, columns, [indices[i] for i in key], matrices[0][key].sum(axis=0)
            ):
                return None
            key_names = {names[index] for index in key}
            return SuggestedKey(
                columns=[name for name in comparison.column_names if name in key_names],
                is_verified_on_all_rows=covers_tables,
                row_count=sum(matrix.shape[1] for matrix in matrices),
            )
    return None


def _has_duplicate_in_table(
    comparison: TableComparison, columns: PairingColumns, key: list[int], key_hashes: Hashes
) -> bool:
    """Return whether any of `key_hashes` occurs twice in the left table's columns at `key`."""
    counter, names = HashCounter(key_hashes), [columns.names[index] for index in key]

    def select_tracked_hashes(rows: RowBatch) -> Hashes:
        return counter.select_tracked(columns.hasher.hash_rows(rows, key).sum(axis=0))

    with closing(comparison.iter_rows("left", names, select_tracked_hashes)) as batches:
        for hashes in batches:
            counter.add_hashes(hashes)
            if counter.get_counts(key_hashes).max() > 1:
                return True
    return False


def _find_unique_columns(matrices: Sequence[HashMatrix], candidates: list[int]) -> list[int] | None:
    def count_duplicates(indices: list[int]) -> int:
        mask = np.bincount(indices, minlength=len(matrices[0])).astype(np.bool_)
        return sum(m.shape[1] - len(sort_distinct(sum_hashes(m, mask))) for m in matrices)

    if not candidates or count_duplicates(candidates):
        return None
    key: list[int] = []
    duplicate_count = 1
    while duplicate_count and len(key) < _MAX_KEY_COLUMNS:
        indices = [index for index in candidates if index not in key]
        jobs = (partial(count_duplicates, [*key, index]) for index in indices)
        counts = run_ordered(jobs, get_worker_count())
        duplicate_count, best_index = min(zip(counts, indices, strict=True))
        key.append(best_index)
    if duplicate_count:
        return None
    for index in key[:-1]:
        if not count_duplicates(remaining := [other for other in key if other != index]):
            key = remaining
    return key
