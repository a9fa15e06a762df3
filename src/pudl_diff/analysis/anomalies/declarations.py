"""Checking every added and changed value against the right descriptor's declarations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np

from pudl_diff.analysis.anomalies.constraints import create_constraint_checks
from pudl_diff.analysis.anomalies.empty_columns import list_new_columns
from pudl_diff.analysis.anomalies.foreign_keys import ForeignKeyCheck, ParentOpener
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.anomalies.violations import Check
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.dataset_report.table import SchemaDiffSummary
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.engine import TableComparison
from pudl_diff.errors import is_failure
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Mask
from pudl_diff.utilities.concurrency import Commit


class DeclarationChecker:
    """A part of the sink. It defers a failure to `detect_violations`, so the diff completes."""

    def __init__(
        self,
        comparison: TableComparison,
        declared: tuple[DeclaredSchema | None, DeclaredSchema | None],
        schema_diff: SchemaDiffSummary,
        open_parent: ParentOpener,
    ) -> None:
        self._error: BaseException | None = None
        self._notes: list[str] = []
        self._checks: list[Check] = []
        self._new_column_checks: list[Check] = []
        left, right = (schema or DeclaredSchema() for schema in declared)
        renames = {rename.left: rename.right for rename in schema_diff.renamed_columns}
        left_constraints = {renames.get(f.name, f.name): f.constraints for f in left.fields}
        new_columns = set(list_new_columns(schema_diff))
        columns = {*comparison.spec.columns, *new_columns}
        checks: list[Check] = [
            ForeignKeyCheck(comparison, key, open_parent)
            for key in dict.fromkeys(right.foreign_keys)
            if key.columns and columns.issuperset(key.columns)
        ]
        for name, constraints in {field.name: field.constraints for field in right.fields}.items():
            if constraints and name in columns:
                with self._defer_failure():
                    checks += create_constraint_checks(
                        comparison, name, constraints, left_constraints.get(name), self._notes
                    )
        for check in checks:
            is_shared = new_columns.isdisjoint(check.columns)
            (self._checks if is_shared else self._new_column_checks).append(check)

    def prepare_rows(
        self, rows: RowBatch, difference_masks: Mapping[str, Mask] | None = None
    ) -> Commit:
        """Return the commit that checks added `rows`, or the values in `difference_masks`."""
        commits = []
        for check in self._checks:
            with self._defer_failure():
                if difference_masks is None:
                    commits.append(check.prepare_rows(rows, None))
                elif masks := [difference_masks[n] for n in check.columns if n in difference_masks]:
                    commits.append(check.prepare_rows(rows, np.logical_or.reduce(masks)))

        def commit_all() -> None:
            for commit in commits:
                with self._defer_failure():
                    commit()

        return commit_all

    def detect_violations(self, update: TableUpdate) -> Iterator[AnomalyEvidence]:
        """Yield the violations. All values of a new column are added ones, so it is read here."""
        update.notes += self._notes
        comparison = update.comparison
        for check in self._new_column_checks:
            names = dict.fromkeys([*comparison.spec.key, *check.columns])
            for commit in comparison.iter_rows(
                "right", names, partial(check.prepare_rows, mask=None)
            ):
                commit()
        for check in (*self._checks, *self._new_column_checks):
            if anomaly := check.find_anomaly(update):
                yield anomaly
        if self._error:
            raise self._error

    @contextmanager
    def _defer_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not is_failure(error):
                raise
            self._error = self._error or error
