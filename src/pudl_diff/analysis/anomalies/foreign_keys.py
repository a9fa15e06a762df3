"""Checking the values of a foreign key against its parent table, by their hashes."""

import logging
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial

import numpy as np

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.anomalies.violations import Violations, hash_distinct_values
from pudl_diff.analysis.columns import get_value_kind
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.datasets.descriptor import ForeignKey
from pudl_diff.engine import Side, TableComparison
from pudl_diff.errors import is_failure
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.rows import RowBatch, create_aliases
from pudl_diff.parquet.table import Table
from pudl_diff.utilities.arrays import Hashes, Mask
from pudl_diff.utilities.concurrency import Commit, check_cancelled
from pudl_diff.utilities.formatting import format_count
from pudl_diff.utilities.labels import format_label

logger = logging.getLogger(__name__)

type ParentOpener = Callable[[Side, str], AbstractContextManager[Table | None]]
"""Provides a side's table by name, or None if it is unavailable. `""` is the compared table."""

_NO_HASHES: Hashes = np.empty(0, np.uint64)


class ForeignKeyCheck:
    """Spills the hashes of the added and changed values, and then looks them up in the parent."""

    def __init__(
        self, comparison: TableComparison, key: ForeignKey, open_parent: ParentOpener
    ) -> None:
        self.columns: Sequence[str] = key.columns
        self._comparison = comparison
        self._key = key
        self._open_parent = open_parent
        self._path = comparison.scratch_directory / f"{uuid.uuid4().hex}.hashes"
        self._hash_count = 0
        self._max_hash_count = comparison.budget.max_hash_count

    def prepare_rows(self, rows: RowBatch, mask: Mask | None) -> Commit:
        """Return the commit that records the values of the `rows` that `mask` marks."""
        return partial(self._append_hashes, hash_distinct_values(rows, self.columns, mask))

    def find_anomaly(self, update: TableUpdate) -> AnomalyEvidence | None:
        """Return the violation, unless the baseline has one too."""
        if not self._hash_count:
            return None
        label = f"foreign key {format_label(str(self._key))}"
        orphans = self._find_orphans("right", self._read_hashes())
        if orphans is None:
            update.notes.append(f"The {label} was not checked: no comparable parent")
            return None
        if not len(orphans):
            return None
        if self._has_baseline_violation():
            update.notes.append(f"Values of the baseline violate the {label} too")
            return None
        violations = Violations(self._comparison, self.columns)
        violations.add_matching_rows(orphans)
        prefix = "at least " if len(orphans) == self._max_hash_count else ""
        return AnomalyEvidence(
            kind="foreign_key_violation",
            columns=list(self.columns),
            row_count=violations.row_count,
            text=f"The {label} has no parent row for {prefix}"
            f"{format_count(violations.row_count, 'row')}, such as "
            f"{violations.describe_example()}",
        )

    def _append_hashes(self, hashes: Hashes) -> None:
        with self._path.open("ab") as file:
            file.write(hashes.data)
        self._hash_count += len(hashes)

    def _read_hashes(self) -> Iterator[Hashes]:
        for start in range(0, self._hash_count, self._max_hash_count):
            yield np.fromfile(self._path, np.uint64, self._max_hash_count, offset=8 * start)

    def _has_baseline_violation(self) -> bool:
        """Use the baseline's own parent table if it is available, and otherwise the right's."""
        left, right = self._comparison.tables["left"], self._comparison.tables["right"]
        if not all(name in left.fields for name in self.columns):
            return False
        orphans = self._find_orphans("left", self._hash_table(left, self.columns))
        if orphans is not None:
            return len(orphans) > 0
        orphans = self._find_orphans("right", self._hash_table(left, self.columns))
        if orphans is None:
            return False
        # A value that was removed together with its parent row was no violation.
        return len(self._subtract(orphans, right, self.columns)) < len(orphans)

    def _find_orphans(self, side: Side, batches: Iterable[Hashes]) -> Hashes | None:
        """Return the sorted hashes that the parent on `side` lacks, or None if it is unusable.

        Of more than `_max_hash_count` hashes, it returns the lowest.
        """
        orphans, target_columns = _NO_HASHES, self._key.target_columns
        try:
            with self._open_parent(side, self._key.table) as parent:
                if parent is None or not self._is_comparable(side, parent):
                    return None
                for hashes in _merge_batches(batches, self._max_hash_count):
                    missing = self._subtract(hashes, parent, target_columns)
                    orphans = _sort_distinct([orphans, missing])[: self._max_hash_count]
        except BaseException as error:  # a corrupt file raises errors of many types
            if not is_failure(error):
                raise
            logger.info("Reading the parent of %s failed", self._key, exc_info=True)
            return None
        return orphans

    def _is_comparable(self, side: Side, parent: Table) -> bool:
        fields, targets = self._comparison.tables[side].fields, self._key.target_columns
        return len(targets) == len(self.columns) and all(
            target in parent.fields
            and get_value_kind(fields[name].type) == get_value_kind(parent.fields[target].type)
            for name, target in zip(self.columns, targets, strict=True)
        )

    def _subtract(self, hashes: Hashes, table: Table, names: Sequence[str]) -> Hashes:
        """Return those of the sorted `hashes` that no row of `table` has in the columns `names`."""
        is_missing = np.ones(len(hashes), np.bool_)
        with closing(self._hash_table(table, names)) as batches:
            while is_missing.any() and (batch := next(batches, None)) is not None:
                indices = np.searchsorted(hashes, batch).clip(max=len(hashes) - 1)
                is_missing[indices[hashes[indices] == batch]] = False
        return hashes[is_missing]

    def _hash_table(self, table: Table, names: Sequence[str]) -> Generator[Hashes]:
        table = table.exclude_columns(table.unreadable_columns.keys() - {*names})
        aliases = create_aliases(table.fields)
        reader = TableReader(table, aliases, (), self._comparison.budget)
        for hashes in reader.iter_frames(
            table.row_groups,
            dict.fromkeys(names),
            lambda frame: np.sort(hash_distinct_values(RowBatch(frame, aliases), names)),
        ):
            check_cancelled()
            yield hashes


def _merge_batches(batches: Iterable[Hashes], max_count: int) -> Iterator[Hashes]:
    """Yield sorted distinct hashes in large chunks, since each costs a scan of the parent."""
    pending, pending_count = [_NO_HASHES], 0
    for batch in batches:
        pending.append(batch)
        if (pending_count := pending_count + len(batch)) >= max_count:
            pending = [_sort_distinct(pending)]
            if (pending_count := len(pending[0])) >= max_count // 2:
                yield pending[0]
                pending, pending_count = [_NO_HASHES], 0
    yield _sort_distinct(pending)


def _sort_distinct(batches: Sequence[Hashes]) -> Hashes:
    hashes = np.concatenate(batches)
    hashes.sort()
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])
