"""The options that `pudl_diff` and `pudl_diff_deploy` share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from pudl_diff.config import defaults, environment
from pudl_diff.errors import SettingsError
from pudl_diff.utilities.formatting import format_bytes

_COMPARISON_OPTIONS = (
    click.option(
        "--key", multiple=True, metavar="COLUMN", help="A key column. Repeat it, or use commas."
    ),
    click.option(
        "--ignore-column",
        "ignore_columns",
        multiple=True,
        metavar="COLUMN",
        help="A column to ignore, or a glob. Repeatable.",
    ),
    click.option(
        "--rename-column",
        "rename_columns",
        multiple=True,
        metavar="OLD=NEW",
        help="Compare the left column OLD with the right column NEW. Repeatable.",
    ),
    click.option(
        "--partition-by",
        metavar="COLUMN",
        help="Count differing rows by this column.  [default: the year]",
    ),
    click.option(
        "--check-keys", is_flag=True, help="Count duplicate and null keys over whole tables."
    ),
    click.option(
        "--max-compare-rows",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Leave tables with more rows unverified.  [default: 0, no limit]",
    ),
    click.option(
        "--rules",
        metavar="FILE",
        default=lambda: environment.get_setting("rules"),
        help="A TOML file of table settings and expected changes.  [default: $PUDL_DIFF_RULES]",
    ),
    click.option(
        "--rtol", default=defaults.DEFAULT_RTOL, show_default=True, help="Relative float tolerance."
    ),
    click.option(
        "--atol", default=defaults.DEFAULT_ATOL, show_default=True, help="Absolute float tolerance."
    ),
    click.option(
        "--max-output-rows",
        type=click.IntRange(0),
        metavar="N",
        help="Maximum rows in each file of differing rows.  [default: no limit]",
    ),
    click.option(
        "--memory-limit",
        metavar="SIZE",
        help="Memory limit of the process, such as 8GB.  "
        f"[default: {format_bytes(defaults.DEFAULT_MEMORY_LIMIT)}]",
    ),
)


def add_comparison_options[F: Callable[..., Any]](command: F) -> F:
    """Decorate `command` with the shared options, which are named as in `RunOptions`."""
    for option in reversed(_COMPARISON_OPTIONS):
        command = option(command)
    return command


def parse_option_values(values: dict[str, Any]) -> dict[str, Any]:
    """Convert the command line's syntax of `--key` and `--rename-column` for `RunOptions.parse`."""
    return values | {
        "key": [name.strip() for names in values["key"] for name in names.split(",")],
        "rename_columns": _parse_renames(values["rename_columns"]),
    }


def _parse_renames(arguments: Sequence[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for argument in arguments:
        names = argument.split("=")
        if len(names) != 2 or not all(names):
            raise SettingsError(
                f"--rename-column takes OLD=NEW, got {argument!r}. "
                "For a name that contains '=', use `rename` in a rules file."
            )
        if renames.setdefault(*names) != names[1]:
            raise SettingsError(
                f"--rename-column gives {names[0]!r} two new names: "
                f"{renames[names[0]]!r} and {names[1]!r}"
            )
    return renames
