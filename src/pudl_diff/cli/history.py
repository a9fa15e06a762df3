"""The `pudl_diff_history` command."""

from typing import TYPE_CHECKING

import click

from pudl_diff.cli.process import handle_exit_codes

if TYPE_CHECKING:
    from pudl_diff.views.text.history import OutputFormat


def _parse_key(
    _context: click.Context, _parameter: click.Parameter, arguments: tuple[str, ...]
) -> dict[str, str | None] | None:
    key: dict[str, str | None] = {}
    for argument in arguments:
        column, separator, value = argument.partition("=")
        if not separator:
            raise click.BadParameter(f"{argument!r} is not of the form COLUMN=VALUE")
        if column in key:
            raise click.BadParameter(f"column {column!r} is given twice")
        is_quoted = len(value) > 1 and value[0] == value[-1] == '"'
        key[column] = value[1:-1] if is_quoted else None if value == "null" else value
    return key or None


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--table", metavar="NAME", help="Show this table's timeline.")
@click.option(
    "--key",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=_parse_key,
    help="Show the changes of the rows of --table that have this value. Repeat it for a composite "
    'key. The value null is null, and "null" in double quotes is text.',
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    show_default=True,
    help="The output format.",
)
@handle_exit_codes
def main(
    paths: tuple[str, ...],
    table: str | None,
    key: dict[str, str | None] | None,
    output_format: OutputFormat,
) -> None:
    """Show how tables changed over a series of builds. By default, rank them by how often.

    Each PATH is a local path or a URL, of a report, a build, or a directory of reports or of
    builds. Exits 0 on success, regardless of what changed, and 2 otherwise.
    """
    from pudl_diff.datasets.root import Root
    from pudl_diff.views.history_queries import BuildHistory

    history = BuildHistory.read([Root.at(path) for path in paths])
    click.echo(history.render(table, key, output_format))
