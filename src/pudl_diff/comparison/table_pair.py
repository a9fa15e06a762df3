"""Decide which rows and columns of two opened tables are compared, and under which names."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from pudl_diff.analysis.roles import find_identifiers
from pudl_diff.analysis.schemas import choose_key, compare_schemas
from pudl_diff.comparison.open_tables import exclude_row_numbers
from pudl_diff.comparison.plan import TableTask
from pudl_diff.config.options import DiffOptions
from pudl_diff.dataset_report.table import ColumnRename, TableWarning, WarningKind
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.engine import SIDES, ComparisonSpec, Side, Tolerance
from pudl_diff.errors import format_suggestion
from pudl_diff.parquet.pandas_metadata import UNNAMED_INDEX
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.types import get_type_category, walk_types
from pudl_diff.pudl.default_rules import (
    STAMPED_TABLE,
    STAMPED_TABLE_KEY,
)
from pudl_diff.utilities.concurrency import run_ordered
from pudl_diff.utilities.formatting import format_count

if TYPE_CHECKING:
    from pudl_diff.engine import TableComparison

type ComparisonOpener = Callable[
    [Table, Table, ComparisonSpec], AbstractContextManager[TableComparison]
]


class TablePair:
    """Two tables after the options' renames, row condition and column selection.

    Args:
        task: The table's options and descriptors.
        left: The left table as stored. If its bytes equal the right's, both are one object.
        right: The right table as stored.
        open_comparison: Provides the engine for the steps that must read rows.
        stack: Owns the scratch files of the selected rows.

    Raises:
        SettingsError: The user's key or the row condition cannot be used.
    """

    def __init__(
        self,
        task: TableTask,
        left: Table,
        right: Table,
        open_comparison: ComparisonOpener,
        stack: ExitStack,
    ) -> None:
        self.left, self.right = left, right
        self.rule = task.options.resolve_table_rule(task.name)
        self.row_counts = left.row_count, right.row_count
        self.applied_where: str | None = None
        self.warnings: list[TableWarning] = []
        self._open_comparison = open_comparison
        self._options: DiffOptions = task.options
        self.declared = task.left.declared, task.right.declared
        self._renames: list[ColumnRename] = []
        self._exact_columns = left.exact_columns, right.exact_columns
        all_columns = {*left.fields, *right.fields, *left.excluded_columns}
        self.ignored_columns = self.rule.list_ignored_columns(
            sorted(all_columns), [name for d in self.declared if d for name in d.key]
        )
        self.rule = self.rule.model_copy(update={"ignore": self.ignored_columns})
        selection = self.rule.columns
        self.selected_columns = [n for n in selection if n in all_columns] if selection else None

        self._apply_stated_renames()
        if self.rule.where:
            self._select_rows(self.rule.where, stack)
        if not self.is_too_long:
            self._infer_renames()
        default_key = STAMPED_TABLE_KEY if task.name == STAMPED_TABLE else ()
        self.key, key_warnings = choose_key(
            self._get_columns(), self.rule, *self.declared, default_key
        )
        self.warnings += key_warnings
        # Only the stored tables show whether an index is 0, 1, 2 and so on; selected rows do not.
        if exclude_row_numbers(left, right, self.key.columns)[0] is not left:
            self.left = self.left.exclude_columns([UNNAMED_INDEX])
            self.right = self.right.exclude_columns([UNNAMED_INDEX])
        unselected = self._find_unselected_columns(all_columns)
        self.spec = self._build_spec({*self.rule.ignore, *unselected})
        renames = [rename for rename in self._renames if rename.right in self.spec.columns]
        uncompared = {*self.rule.ignore, *unselected, *self.left.excluded_columns}
        uncompared |= {rename.left for rename in self._renames if rename not in renames}
        uncompared -= {rename.left for rename in renames}
        stored = (table.exclude_columns(self.left.excluded_columns) for table in (left, right))
        is_reduced = self.left.excluded_columns != left.excluded_columns
        self.schema_diff = compare_schemas(
            *(stored if is_reduced else (left, right)), ignored=uncompared, renames=renames
        )
        for message in self._describe_unused_settings():
            self._warn("unused_setting", message)

    @property
    def is_too_long(self) -> bool:
        """Whether a side has more selected rows than `max_compare_rows`."""
        max_rows = self._options.max_compare_rows
        return max_rows is not None and max(self.row_counts) > max_rows

    @property
    def shared_columns(self) -> list[str]:
        """The columns that both sides have, under their right names."""
        return [name for name in self.right.fields if name in self.left.fields]

    def _get_columns(self) -> dict[Side, Collection[str]]:
        return {"left": self.left.fields, "right": self.right.fields}

    def _get_unpaired_columns(self) -> dict[Side, Collection[str]]:
        excluded = {*self.shared_columns, *self.rule.ignore, UNNAMED_INDEX}
        return {
            side: [name for name in names if name not in excluded]
            for side, names in self._get_columns().items()
        }

    def _warn(self, kind: WarningKind, message: str) -> None:
        self.warnings.append(TableWarning(kind=kind, message=message))

    def _apply_stated_renames(self) -> None:
        renames = []
        for old, new in self.rule.rename.items():
            presence = [name in t.fields for t in (self.left, self.right) for name in (old, new)]
            if presence == [True, False, False, True]:
                renames.append(ColumnRename(left=old, right=new, is_inferred=False))
            elif all(presence) or presence[:2] != presence[2:]:
                message = f"The rename of {old!r} to {new!r} was not applied: "
                self._warn("unused_setting", message + "each name must be on its own side only")
        self._apply_renames(renames)

    def _apply_renames(self, renames: Sequence[ColumnRename]) -> None:
        """Give left columns their right names, in the table, the settings and the declared key."""
        if not renames:
            return
        names = {rename.left: rename.right for rename in renames}

        def translate(columns: Sequence[str] | None) -> list[str] | None:
            return None if columns is None else [names.get(name, name) for name in columns]

        self._renames += renames
        self.left = self.left.rename_columns(names)
        left_exact, right_exact = self._exact_columns
        self._exact_columns = {names.get(name, name) for name in left_exact}, right_exact
        rule = self.rule
        self.rule = rule.model_copy(
            update={
                "key": translate(rule.key),
                "ignore": translate(rule.ignore),
                "columns": translate(rule.columns),
                "partition_by": names.get(rule.partition_by or "", rule.partition_by),
                "roles": {names.get(name, name): role for name, role in rule.roles.items()},
                "tolerance": {names.get(name, name): t for name, t in rule.tolerance.items()},
            }
        )
        left, right = (d and d.model_copy(update={"key": translate(d.key)}) for d in self.declared)
        self.declared = left, right

    def _select_rows(self, condition: str, stack: ExitStack) -> None:
        from pudl_diff.analysis.conditions import RowPredicate
        from pudl_diff.comparison.row_selection import find_matches, select_rows

        predicate = RowPredicate(condition)
        if missing := [name for name in predicate.columns if name not in self.shared_columns]:
            reason = f"{missing[0]!r} of the where condition is not in both tables"
            self._warn("where_not_applied", f"All rows were compared: the column {reason}")
            return
        self.applied_where = condition
        engine = self._open_comparison(self.left, self.right, ComparisonSpec([]))
        comparison = stack.enter_context(engine)
        if self.left is self.right:
            row_count = find_matches(comparison, "left", predicate).row_count
            self.row_counts = row_count, row_count
        else:
            jobs = (partial(select_rows, comparison, side, predicate) for side in SIDES)
            self.left, self.right = run_ordered(jobs, len(SIDES))
            self.row_counts = self.left.row_count, self.right.row_count

    def _infer_renames(self) -> None:
        """Pair columns until none is found, since each pair helps to identify the rows."""
        while all((candidates := self._get_unpaired_columns()).values()):
            from pudl_diff.analysis.renames import infer_key_renames, infer_value_renames

            columns = [name for name in self.shared_columns if name not in self.rule.ignore]
            keys = [[*(declared or DeclaredSchema()).key] for declared in self.declared]
            usable_keys = (k for k in (self.rule.key, *keys[::-1]) if k and {*k} <= {*columns})
            with self._open_comparison(
                self.left, self.right, ComparisonSpec(columns)
            ) as comparison:
                renames = infer_key_renames(
                    comparison, dict(zip(SIDES, keys, strict=True)), candidates
                ) or infer_value_renames(comparison, next(usable_keys, []), candidates)
            if not renames:
                return
            self._apply_renames(renames)

    def _find_unselected_columns(self, all_columns: set[str]) -> set[str]:
        if not self.rule.columns:
            return set()
        if not self.selected_columns:
            selection = format_count(len(self.rule.columns), "selected column")
            compared = "keys" if self.key.columns else "row counts"
            self._warn(
                "missing_column",
                f"The table has none of the {selection}, so only {compared} were compared",
            )
        return all_columns - {*self.rule.columns, *self.key.columns}

    def _build_spec(self, uncompared_columns: set[str]) -> ComparisonSpec:
        columns = [name for name in self.shared_columns if name not in uncompared_columns]
        tolerance = Tolerance(self._options.rtol, self._options.atol)
        float_columns = [n for n in columns if n not in self.key.columns and self._has_floats(n)]
        names = {name: self._list_names(name) for name in float_columns}
        identifiers = find_identifiers(chain(*names.values()), self.declared)
        exact_columns = {n for n in names if names[n] & identifiers}.union(*self._exact_columns)
        tolerances = {name: Tolerance(0, 0) for name in float_columns if name in exact_columns}
        for name, setting in self.rule.tolerance.items():
            if name in float_columns:
                tolerances[name] = tolerance._replace(**setting.model_dump(exclude_none=True))
        return ComparisonSpec(columns, self.key.columns, tolerance, tolerances)

    def _list_names(self, name: str) -> set[str]:
        """Return the names that the column `name` has on either side, and its float fields'."""
        dtypes = walk_types(self.right.fields[name].type)
        fields = (f for dtype in dtypes if get_type_category(dtype) == "struct" for f in dtype)
        return {
            name,
            *(rename.left for rename in self._renames if rename.right == name),
            *(field.name for field in fields if get_type_category(field.type) == "float"),
        }

    def _has_floats(self, name: str) -> bool:
        """Return whether a tolerance can apply to the shared column `name`."""
        categories = {get_type_category(t.fields[name].type) for t in (self.left, self.right)}
        return "integer" not in categories and bool(categories & {"float", "list", "struct"})

    def _describe_unused_settings(self) -> Iterator[str]:
        shared_columns, partition_by = self.shared_columns, self.rule.partition_by
        for name in self.rule.tolerance:
            if name not in shared_columns:
                hint = format_suggestion(name, shared_columns)
                yield f"A tolerance is set for {name!r}, which is not in both tables.{hint}"
            elif not self._has_floats(name):
                yield f"A tolerance is set for {name!r}, but only floats have one"
        for name in self.rule.roles:
            if name not in shared_columns:
                hint = format_suggestion(name, shared_columns)
                yield f"A role is set for {name!r}, which is not in both tables.{hint}"
        if partition_by is not None and partition_by not in shared_columns:
            hint = format_suggestion(partition_by, shared_columns)
            yield f"The partition column {partition_by!r} is not in both tables.{hint}"
