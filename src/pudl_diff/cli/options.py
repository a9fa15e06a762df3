"""The options that `pudl_diff` and `pudl_diff_deploy` share."""

from collections.abc import Callable
from typing import Any

import click

from pudl_diff.config import defaults, environment
from pudl_diff.utilities.formatting import format_bytes

_COMPARISON_OPTIONS = (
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
    """Decorate `command` with the shared options, which are named as `resolve_options` expects."""
    for option in reversed(_COMPARISON_OPTIONS):
        command = option(command)
    return command
