"""The one declaration of a comparison's options, from which every interface takes them."""

import os
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self, TypeAliasType, TypeIs, Union, get_args, get_origin

from pydantic import ByteSize, ConfigDict, Field, SkipValidation, TypeAdapter, ValidationError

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

type Location = str | os.PathLike[str]
type FailOn = Literal["difference", "anomaly"]
LocationInput = SkipValidation[str]
"""Text in a command or a run config. Python may pass an object, which its reader validates."""


class DiffOptions(SettingsModel):
    """The settings that decide a comparison's results."""

    # A report of a later minor format version may have more fields. `RunOptions.parse` is strict.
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
    """Whether duplicate and null keys are counted over entire tables."""
    allow_missing_tables: bool = False
    """Whether a table that the right side lacks counts as not built instead of dropped."""
    fail_on: FailOn = "difference"
    """What gives exit code 1. `difference`: the verdict `fail`. `anomaly`: only an unaccepted
    anomaly, or a table that is unverified or was not searched for anomalies."""
    rules: Rules = Field(default_factory=Rules)
    """The parsed rules file."""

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
            roles={name: role for rule in rules for name, role in rule.roles.items()},
            rename={left: right for right, left in left_names.items()},
            **{
                setting: value
                for setting in ("key", "partition_by", "where", "columns", "renamed_from")
                for rule in rules
                if (value := getattr(rule, setting))
            },
        )


class RunOptions(DiffOptions):
    """Every option of a comparison. Those added here are not recorded in the report's `options`."""

    memory_limit: int = defaults.DEFAULT_MEMORY_LIMIT
    """The memory limit of each process, in bytes or as a size such as 4GB."""
    datapackage: LocationInput | None = None
    """The path or URL of a descriptor whose keys override those of the right side."""
    lineage: LocationInput | None = None
    """The path or URL of a JSON object from each table to its parents, or that mapping."""
    history: list[LocationInput] = []
    """Further paths or URLs of earlier reports."""
    cache: bool = True
    """Whether downloads go through the persistent cache."""

    @classmethod
    def parse(cls, **values: Any) -> Self:
        """Validate the options given to a command, the Python API or a Dagster job.

        None or an empty list selects the default, and a list may be given as its only item.
        `rules` may be the path of a rules file, and a `max_compare_rows` of 0 means no limit.

        Raises:
            SettingsError: A name is unknown, a value is invalid or the rules file is unreadable.
        """
        reject_unknown_settings(values, cls.model_fields)
        values = {name: value for name, value in values.items() if not _is_unset(value)}
        for name, value in values.items():
            if is_location(value) and get_origin(get_option_type(name)) is list:
                values[name] = [value]
        if is_location(rules := values.get("rules")):
            values["rules"] = Rules.read(rules) if rules else Rules()
        if values.get("max_compare_rows") == 0:
            del values["max_compare_rows"]
        if "memory_limit" in values:
            values["memory_limit"] = _parse_memory_limit(values["memory_limit"])
        options = cls.from_values(**values)
        if conflicts := [name for name in options.columns if name in options.ignore_columns]:
            raise SettingsError(
                f"{conflicts[0]!r} is in both the columns to compare and those to ignore"
            )
        return options

    def to_diff_options(self) -> DiffOptions:
        """Return the options that the report records."""
        return DiffOptions(**{name: getattr(self, name) for name in DiffOptions.model_fields})


ASSET_OPTIONS = [name for name in RunOptions.model_fields if name != "right_table"]
# A published report covers all of the data, and takes its other inputs from the two releases.
_SELECTION_OPTIONS = ("tables", "exclude", "columns", "where", "allow_missing_tables")
_INPUT_OPTIONS = ("datapackage", "lineage", "history", "cache")
DEPLOY_OPTIONS = [n for n in ASSET_OPTIONS if n not in (*_SELECTION_OPTIONS, *_INPUT_OPTIONS)]


def get_option_type(name: str) -> Any:
    """Return the type of the option `name` without constraints. A union gives its first member."""

    def simplify_type(annotation: Any) -> Any:
        if isinstance(annotation, TypeAliasType):
            return simplify_type(annotation.__value__)
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Annotated, Union):
            return simplify_type(arguments[0])
        if origin is Literal:
            return type(arguments[0])
        if origin in (list, dict):
            return origin[*map(simplify_type, arguments)]
        return annotation

    return simplify_type(RunOptions.model_fields[name].annotation)


def is_location(value: object) -> TypeIs[Location]:
    """Return whether `value` is a path or a URL. A remote `UPath` is not `os.PathLike`."""
    return isinstance(value, str | os.PathLike) or hasattr(value, "storage_options")


def reject_unknown_settings(names: Iterable[str], valid_names: Collection[str]) -> None:
    """Raise a `SettingsError` that suggests a valid name if any of `names` is unknown."""
    for name in names:
        if name not in valid_names:
            suggestion = format_suggestion(name, list(valid_names))
            raise SettingsError(f"There is no setting named {name!r}.{suggestion}")


def _parse_memory_limit(limit: int | str) -> int:
    try:
        limit_bytes = int(TypeAdapter(ByteSize).validate_python(limit))
    except ValidationError as error:
        raise SettingsError(f"memory limit {limit!r} is not a size such as 4GB") from error
    if limit_bytes < defaults.MIN_MEMORY_LIMIT:
        minimum = format_bytes(defaults.MIN_MEMORY_LIMIT)
        raise SettingsError(f"memory limit {limit!r} is too small: the minimum is {minimum}")
    return limit_bytes


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, list | tuple | set) and not value)
