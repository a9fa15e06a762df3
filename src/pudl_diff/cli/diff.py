"""The `pudl_diff` command. Libraries load after the options are read, so `--help` is instant."""

import logging
from dataclasses import replace
from typing import Any

import click

from pudl_diff._version import __version__
from pudl_diff.cli.options import add_comparison_options
from pudl_diff.cli.process import configure_process, handle_exit_codes, print_note
from pudl_diff.config import defaults, environment
from pudl_diff.errors import SettingsError

_EXAMPLES = """\b
Examples:
  pudl_diff                                 your build against the last nightly
  pudl_diff 'core_eia860__*' -o diff --html some tables, with an HTML report
  pudl_diff -l old/ -r new/ --rules expected.toml
  pudl_diff -l a.parquet -r b.parquet --key plant_id --key report_date
  pudl_diff --from-report diff --format markdown
  pudl_diff --from-report diff --suggest-rules expected.toml
  pudl_diff core_eia__entity_plants --from-report diff --where 'plant_id_eia = 3'

\b
Exit codes:
  0  parity: nothing differs, or only what the rules expect
  1  something else differs, was dropped or is unverified
  2  a table or the run failed
With --fail-on anomaly, 1 means an unaccepted anomaly, or a table not searched for them.
"""


@click.command(context_settings={"help_option_names": ["-h", "--help"]}, epilog=_EXAMPLES)
@click.argument("tables", nargs=-1)
@click.option(
    "-l",
    "--left",
    metavar="ROOT",
    help="The baseline: a directory, Parquet file or zip archive, at a path or an s3://, gs:// "
    "or https:// URL.  "
    f"[default: {defaults.NIGHTLY_ROOT}]",
)
@click.option(
    "-r", "--right", metavar="ROOT", help="The new data.  [default: $PUDL_OUTPUT/parquet]"
)
@click.option(
    "--exclude", multiple=True, metavar="TABLE", help="A table to leave out, or a glob. Repeatable."
)
@click.option("--right-table", metavar="NAME", help="The one table's name on the right.")
@click.option(
    "-o",
    "--output-path",
    metavar="DIR",
    help="Where the report goes.  [default: the current directory]",
)
@click.option(
    "--from-report",
    metavar="PATH",
    help="Show a saved report, given its directory or JSON file. With TABLES, print their "
    "differing rows.",
)
@click.option(
    "--suggest-rules",
    metavar="FILE",
    help="Write the narrowest rules that cover the differences to this new file.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="COLUMN",
    help="Compare only this column and the key. Repeatable.",
)
@click.option(
    "--where",
    metavar="CONDITION",
    help="Compare only the rows that meet this SQL condition. With --from-report, print only the "
    "differing rows of TABLES that meet it.",
)
@click.option("--datapackage", metavar="PATH", help="Take keys from this descriptor.")
@add_comparison_options
@click.option(
    "--allow-missing-tables",
    is_flag=True,
    help="Count a table that the right side lacks as not built, instead of dropped.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["difference", "anomaly"]),
    help="Exit 1 for any unexpected difference, or only for an unaccepted anomaly or an "
    "unverified table.  [default: difference, or a saved report's]",
)
@click.option(
    "--lineage",
    metavar="FILE",
    help="A JSON object from each table to its parents, to find where changes start.  "
    "[default: the one saved with the baseline's reports]",
)
@click.option(
    "--history",
    multiple=True,
    metavar="PATH",
    help="Read earlier history from this report directory, or directory of reports or builds, as "
    "well as from the reports beside the baseline. Repeatable.",
)
@click.option(
    "-d",
    "--download",
    is_flag=True,
    help="Copy remote datasets to temporary directories before comparing.",
)
@click.option("--left-dir", metavar="DIR", help="Copy the left tables into DIR, and keep them.")
@click.option("--right-dir", metavar="DIR", help="Copy the right tables into DIR, and keep them.")
@click.option(
    "--no-cache",
    "cache",
    is_flag=True,
    callback=lambda _context, _option, is_set: not is_set,
    help="Neither read nor write the cache of downloads.",
)
@click.option(
    "--billing-project",
    metavar="NAME",
    help="The project that pays for requester-pays GCS buckets.  [default: $GCP_BILLING_PROJECT]",
)
@click.option("--html", is_flag=True, help="Also write pudl_diff_report.html.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown", "release-notes"]),
    default="text",
    help="What to print.  [default: text]",
)
@click.option("--color/--no-color", default=None, help="[default: color in a terminal]")
@click.option(
    "-v/-q",
    "--verbose/--quiet",
    help="Also show identical tables, keys and sizes.  [default: quiet]",
)
@click.option(
    "--loglevel",
    type=click.Choice(["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], case_sensitive=False),
    default="ERROR",
    metavar="LEVEL",
    help="DEBUG to CRITICAL; INFO shows tracebacks.  [default: ERROR]",
)
@click.version_option(__version__, prog_name="pudl_diff")
@handle_exit_codes
def main(
    output_format: str,
    color: bool | None,
    verbose: bool,
    loglevel: str,
    from_report: str | None,
    suggest_rules: str | None,
    billing_project: str | None,
    html: bool,
    **comparison: Any,
) -> int:
    """Compare two datasets of Parquet tables, and write a report of what changed.

    TABLES are names or glob patterns. Without any, every table is compared.
    """
    logging.basicConfig(level=loglevel.upper(), format="%(levelname)s %(name)s: %(message)s")
    configure_process()
    from pudl_diff.cli import diff_actions as actions
    from pudl_diff.insights.suggested_rules.file import validate_rules_path
    from pudl_diff.report_directory.layout import REPORT_HTML

    if billing_project:
        context = click.get_current_context()
        context.with_resource(environment.override_billing_project(billing_project))
    rules_path = None if suggest_rules is None else validate_rules_path(suggest_rules)
    tables, where = (), None
    if from_report is None:
        saved = actions.compare_from_options(html=html, output_format=output_format, **comparison)
    else:
        output, tables, where = map(comparison.pop, ("output_path", "tables", "where"))
        fail_on = comparison.pop("fail_on")
        _reject_comparison_options(comparison)
        if where is not None and output_format == "release-notes":
            raise SettingsError("--where has no effect on a saved report's release notes")
        saved = actions.load_report(from_report, output, html=html)
        if fail_on:
            saved = replace(saved, report=saved.report.replace_fail_on(fail_on))
    if (tables or where is not None) and output_format != "release-notes":
        from pudl_diff.cli.rows import print_differing_rows

        print_differing_rows(saved, tables, where, output_format, verbose=verbose)
    else:
        actions.display_report(saved, output_format, tables, verbose=verbose, color=color)
    if html:
        print_note(f"Open {saved.root / REPORT_HTML}")
    if rules_path:
        actions.save_suggested_rules(saved, rules_path)
    return saved.report.exit_code


def _reject_comparison_options(names: dict[str, Any]) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source == click.core.ParameterSource.COMMANDLINE:
            raise SettingsError(f"{option.opts[-1]} has no effect on a saved report: remove it")
