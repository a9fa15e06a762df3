"""The options of a comparison, and their resolution from user input."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ByteSize, ConfigDict, Field, TypeAdapter, ValidationError

from pudl_diff.config import defaults
from pudl_diff.config.rules import (
    ColumnNames,
    ColumnRenames,
    Condition,
    RowLimit,
    Rules,
    SettingsModel,
    TableRule,
    Tolerance,
    matches_table_pattern,
)
from pudl_diff.errors import SettingsError, format_suggestion
from pudl_diff.utilities.formatting import format_bytes


class DiffOptions(SettingsModel):
    """The settings that decide a comparison's results."""

    # A report of a later minor format version may have more fields. `resolve_options` is strict.
    model_config = ConfigDict(extra="ignore")

    rtol: Tolerance = defaults.DEFAULT_RTOL
    """Two floats are equal when `|left - right| <= atol + rtol * |right|`."""
    atol: Tolerance = defaults.DEFAULT_ATOL
    """The absolute term of the same rule."""
    max_compare_rows: RowLimit | None = None
    """Tables with more rows than this are not compared row by row. Null for no limit."""
    max_output_rows: RowLimit | None = None
    """The maximum row count of each row file. Null for no limit. Counts are never capped."""
    tables: list[str] = []
    """Names or globs of the tables to compare. Empty for all."""
    exclude: list[str] = []
    """Names or globs of the tables to leave out."""
    right_table: str | None = None
    """The right-hand name of the one table compared, where it isn't the left-hand name."""
    key: ColumnNames | None = None
    """Columns that identify a row in every table, overriding any other key."""
    ignore_columns: list[str] = []
    """Names or globs of the columns to ignore in every table."""
    columns: list[str] = []
    """The only columns compared in every table, besides its key. Empty for all."""
    where: Condition | None = None
    """A SQL condition that selects the rows to compare, in every table that has its columns."""
    rename_columns: ColumnRenames = {}
    """The right-hand name of each renamed column, by its left-hand name, in every table."""
    partition_by: str | None = None
    """The column by which differing rows are counted, in every table that has it."""
    check_keys: bool = False
    """Whether duplicate and null keys were counted over entire tables."""
    allow_missing_tables: bool = False
    """Whether a table that the right side lacks counts as not built instead of dropped."""
    rules: Rules = Field(default_factory=Rules)
    """The rules in force."""

    def is_excluded(self, name: str) -> bool:
        """Return whether `exclude` leaves out the table `name`."""
        return any(matches_table_pattern(pattern, name) for pattern in self.exclude)

    def list_conditions(self) -> list[str]:
        """Return every distinct SQL condition in the options and the rules."""
        rules = self.rules
        conditions = [
            self.where,
            *(rule.where for rule in rules.tables.values()),
            *(rule.where for rule in rules.expected),
        ]
        return [condition for condition in dict.fromkeys(conditions) if condition is not None]

    def resolve_table_rule(self, name: str) -> TableRule:
        """Merge the settings that apply to the table `name`. Options override the rules."""
        rules = [
            rule
            for pattern, rule in self.rules.tables.items()
            if matches_table_pattern(pattern, name)
        ]
        rules.append(
            TableRule(
                ignore=self.ignore_columns,
                key=self.key,
                partition_by=self.partition_by,
                where=self.where,
                columns=self.columns,
                rename=self.rename_columns,
            )
        )
        # The last rule that names a column, on either side, decides its pairing.
        renames = {left: right for rule in rules for left, right in rule.rename.items()}
        left_names = {right: left for left, right in renames.items()}
        return TableRule(
            ignore=list(dict.fromkeys(column for rule in rules for column in rule.ignore)),
            tolerance={name: value for rule in rules for name, value in rule.tolerance.items()},
            rename={left: right for right, left in left_names.items()},
            **{
                setting: value
                for setting in ("key", "partition_by", "where", "columns", "renamed_from")
                for rule in rules
                if (value := getattr(rule, setting))
            },
        )


class ResolvedOptions(NamedTuple):
    """Validated user input. The memory limit affects no result, so reports don't record it."""

    options: DiffOptions
    memory_limit: int


def resolve_options(
    *,
    rules: Rules | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    memory_limit: int | str | None = None,
    **values: Any,
) -> ResolvedOptions:
    """Validate the options given to a command, the Python API or a Dagster job.

    Args:
        rules: The path of a rules file, or its contents.
        memory_limit: A byte count, or a size such as `4GB`. None selects the default.
        **values: Fields of `DiffOptions`. A list of names may be given as one string, and a
            `max_compare_rows` of 0 means no limit.

    Raises:
        SettingsError: A key is unknown, a value is invalid or the rules file is unreadable.
    """
    reject_unknown_settings(values, [*DiffOptions.model_fields, "memory_limit"])
    if rules and not isinstance(rules, Rules | Mapping):
        rules = Rules.read(Path(rules))
    values |= {
        "tables": _to_name_list(values.get("tables")),
        "exclude": _to_name_list(values.get("exclude")),
        "key": _to_name_list(values.get("key")) or None,
        "ignore_columns": _to_name_list(values.get("ignore_columns")),
        "columns": _to_name_list(values.get("columns")),
        "rename_columns": values.get("rename_columns") or {},
        "max_compare_rows": values.get("max_compare_rows") or None,
    }
    if conflicts := [name for name in values["columns"] if name in values["ignore_columns"]]:
        raise SettingsError(
            f"{conflicts[0]!r} is in both the columns to compare and those to ignore"
        )
    return ResolvedOptions(
        DiffOptions.from_values(**values, rules=rules or Rules()),
        defaults.DEFAULT_MEMORY_LIMIT if memory_limit is None else parse_memory_limit(memory_limit),
    )


def reject_unknown_settings(names: Iterable[str], valid_names: list[str]) -> None:
    """Raise a `SettingsError` that suggests a valid name if any of `names` is unknown."""
    for name in names:
        if name not in valid_names:
            suggestion = format_suggestion(name, valid_names)
            raise SettingsError(f"There is no setting named {name!r}.{suggestion}")


def parse_memory_limit(limit: int | str) -> int:
    """Convert a byte count, or a size such as `4GB`, to bytes.

    Raises:
        SettingsError: `limit` is not a size, or is below `MIN_MEMORY_LIMIT`.
    """
    try:
        limit_bytes = int(TypeAdapter(ByteSize).validate_python(limit))
    except ValidationError as error:
        raise SettingsError(f"memory limit {limit!r} is not a size such as 4GB") from error
    if limit_bytes < defaults.MIN_MEMORY_LIMIT:
        minimum = format_bytes(defaults.MIN_MEMORY_LIMIT)
        raise SettingsError(f"memory limit {limit!r} is too small: the minimum is {minimum}")
    return limit_bytes


def _to_name_list(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
