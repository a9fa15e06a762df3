"""The rules file: per-table settings and expected changes."""

import os
import tomllib
from collections.abc import Collection
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from pudl_diff.errors import SettingsError, format_error, format_validation_error
from pudl_diff.utilities.formatting import format_bytes

MAX_RULES_FILE_BYTES = 10_000_000

type ChangeKind = Literal[
    "rows_added",
    "rows_removed",
    "values_changed",
    "column_added",
    "column_removed",
    "column_renamed",
    "dtype_changed",
    "table_dropped",
    "anomaly",
]
type AnomalyKind = Literal[
    # In a new period
    "level_shift",
    "rescaled_entities",
    "sign_change",
    "new_nulls",
    "new_zeros",
    "sentinel",
    "swapped_columns",
    "misaligned_values",
    "copied_period",
    "respelled_label",
    "missing_rows",
    "duplicate_rows",
    "period_gap",
    # In existing data
    "lost_period",
    "lost_entity",
    "lost_rows",
    "became_null",
    "became_zero",
    "rescaled_values",
    "out_of_range",
    "total_shift",
    "regrouped_ids",
    "duplicate_keys",
    "null_keys",
    # In the schema or the descriptor
    "empty_column",
    "empty_table",
    "unit_mismatch",
    "constraint_violation",
    "foreign_key_violation",
]
type ColumnRole = Literal["time", "entity", "category", "measure", "non_additive", "none"]
ROW_CHANGES = ("rows_added", "rows_removed", "values_changed")
COLUMN_CHANGES = ("column_added", "column_removed", "column_renamed", "dtype_changed")
_CHANGES_BY_SETTING = {
    "where": ROW_CHANGES,
    "kind": ("anomaly",),
    "columns": ("values_changed", *COLUMN_CHANGES, "anomaly"),
    "values": ("values_changed",),
    "new_name": ("column_renamed",),
    "old_type": ("dtype_changed",),
    "new_type": ("dtype_changed",),
    "max_rows": ROW_CHANGES,
    "max_percent": ROW_CHANGES,
    "min_table_rows": ROW_CHANGES,
}

Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
RowLimit = Annotated[int, Field(ge=0, strict=True)]
ColumnNames = Annotated[list[str], Field(min_length=1)]
Condition = Annotated[str, Field(min_length=1)]


def _validate_renames(renames: dict[str, str]) -> dict[str, str]:
    left_names: dict[str, str] = {}
    for left, right in renames.items():
        if left == right:
            raise ValueError(f"{left!r} is renamed to itself")
        if left_names.setdefault(right, left) != left:
            raise ValueError(f"{left_names[right]!r} and {left!r} are both renamed to {right!r}")
    return renames


ColumnRenames = Annotated[dict[str, str], AfterValidator(_validate_renames)]


def matches_table_pattern(pattern: str, name: str) -> bool:
    """Return whether the table `name` equals `pattern` or matches it as a glob."""
    return pattern == name or fnmatchcase(name, pattern)


class ReportModel(BaseModel):
    """Base of the report's models. The docstring under a field is its description."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        json_schema_serialization_defaults_required=True,
        use_attribute_docstrings=True,
    )


class SettingsModel(ReportModel):
    """Base of the models that validate user input. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def from_values(cls, **values: Any) -> Self:
        """Validate `values` and build the model.

        Raises:
            SettingsError: A value is invalid. The message names its field.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError(format_validation_error(error)) from error


class ColumnTolerance(SettingsModel):
    """Float tolerances for one column."""

    rtol: Tolerance | None = None
    """Relative tolerance, or null to keep the comparison's."""
    atol: Tolerance | None = None
    """Absolute tolerance, or null to keep the comparison's."""


class TableRule(SettingsModel):
    """How to compare the tables that one name or glob selects."""

    ignore: list[str] = []
    """Names or globs of columns whose values, presence and type are not compared."""
    tolerance: dict[str, ColumnTolerance] = {}
    """Float tolerances by column name."""
    key: ColumnNames | None = None
    """Columns that identify a row, instead of the descriptors' key."""
    partition_by: str | None = None
    """The column by which differing rows are counted."""
    where: Condition | None = None
    """A SQL condition. Only the rows that meet it are compared, on both sides."""
    columns: list[str] = []
    """The only columns to compare, besides the key. Empty for all."""
    rename: ColumnRenames = {}
    """The right-hand name of each renamed column, by its left-hand name."""
    roles: dict[str, ColumnRole] = {}
    """The role of each column in the search for anomalies, instead of the inferred one."""
    renamed_from: Annotated[str, Field(min_length=1)] | None = None
    """The table's left-hand name, if it was renamed."""

    def list_ignored_columns(self, names: Collection[str], key: Collection[str] = ()) -> list[str]:
        """Return those of `names` that `ignore` selects.

        An entry that is one of `names` is no glob, and a glob spares keys and selected columns.
        """
        spared = {*key, *(self.key or ()), *self.columns}
        matches = (
            [entry]
            if entry in names
            else [n for n in filter_names(names, entry) if n not in spared]
            for entry in self.ignore
        )
        return list(dict.fromkeys(chain.from_iterable(matches)))


class ExpectedChange(SettingsModel):
    """A difference that is known and accepted. It changes the verdict, never a count."""

    table: str
    """A table name or glob."""
    change: ChangeKind
    """The kind of difference accepted. Only `anomaly` accepts an anomaly."""
    kind: AnomalyKind | None = None
    """The kind of anomaly accepted. Required if `change` is `anomaly`."""
    reason: Annotated[str, Field(min_length=1)]
    """Why it is expected."""
    where: str | None = None
    """A SQL condition that rows must meet. A changed row must meet it on both sides."""
    columns: ColumnNames | None = None
    """The columns that may differ, or null for any. A renamed column has its left-hand name in
    `column_renamed` and `column_removed`, and its right-hand name otherwise. An anomaly is
    accepted only if all of its columns are listed."""
    values: Condition | None = None
    """A SQL condition on `old` and `new`, the two values of a changed cell of `columns`."""
    new_name: Annotated[str, Field(min_length=1)] | None = None
    """The right-hand name that a renamed column must have."""
    old_type: Annotated[str, Field(min_length=1)] | None = None
    """The left-hand type that a retyped column must have, as in `dtype_changes`."""
    new_type: Annotated[str, Field(min_length=1)] | None = None
    """The right-hand type that a retyped column must have."""
    max_rows: RowLimit | None = None
    """If more rows of one table match than this, the rule covers none of them."""
    max_percent: Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)] | None = None
    """The same limit as a percentage of the left table's rows."""
    min_table_rows: RowLimit | None = None
    """If the right table has fewer rows than this, the rule covers nothing in it."""

    @model_validator(mode="after")
    def _reject_inapplicable_settings(self) -> Self:
        for setting, changes in _CHANGES_BY_SETTING.items():
            if getattr(self, setting) is not None and self.change not in changes:
                raise ValueError(
                    f"{setting} doesn't apply to {self.change}, only to {', '.join(changes)}"
                )
        if self.values is not None and self.columns is None:
            raise ValueError("values requires columns, whose cells it tests")
        if self.change == "anomaly" and self.kind is None:
            raise ValueError('change = "anomaly" requires kind, such as "level_shift"')
        return self


class Rules(SettingsModel):
    """The contents of a rules file."""

    tables: dict[str, TableRule] = {}
    """Comparison settings by table name or glob. Later matches override earlier ones."""
    expected: list[ExpectedChange] = []
    """The differences that are accepted."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Load a TOML rules file.

        Raises:
            SettingsError: The file is unreadable, too large or invalid.
        """
        try:
            with Path(path).open("rb") as file:
                data = file.read(MAX_RULES_FILE_BYTES + 1)
            if len(data) > MAX_RULES_FILE_BYTES:
                raise SettingsError(
                    f"file size exceeds the limit of {format_bytes(MAX_RULES_FILE_BYTES)}"
                )
            return cls.from_values(**tomllib.loads(data.decode("utf-8-sig")))
        except (OSError, ValueError, RecursionError) as error:
            raise SettingsError(
                f"Rules file {Path(path).absolute()}: {format_error(error)}"
            ) from error
