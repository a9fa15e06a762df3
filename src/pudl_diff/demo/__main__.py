"""`python -m pudl_diff.demo [DIRECTORY]`"""

from pathlib import Path

import click

from pudl_diff.cli.process import handle_exit_codes
from pudl_diff.datasets.root import Root
from pudl_diff.demo.job import run_nightly_job
from pudl_diff.demo.workspace import create_workspace, directory_argument
from pudl_diff.insights.summary import format_headline
from pudl_diff.report_directory.layout import REPORT_HTML
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.views.text.terminal import print_report


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@directory_argument
@handle_exit_codes
def main(directory: Path) -> None:
    """Generate a PUDL build and two baselines in DIRECTORY (demo_output), and compare them with
    the real Dagster job. Nothing uses the network."""
    data = create_workspace(directory)
    click.echo(f"Generated a nightly build, and the build and release before it, in {directory}/")
    click.echo("The build has a few mistakes in it on purpose, so the verdict will be Fail.")
    click.echo("Running the Dagster job pudl_diff_nightly:")
    directories = run_nightly_job(data, on_step=lambda step: click.echo(f"  done: {step}"))
    nightly, stable = (SavedReport.open(Root.at(directories[n])) for n in ("nightly", "stable"))
    click.echo()
    print_report(nightly)
    click.echo(f"\nAgainst the last release: {format_headline(stable.report)}")
    click.echo(f"\nThe reports:\n  {nightly.root}\n  {stable.root}")
    click.echo(f"\nOpen this page in a browser:\n{nightly.root / REPORT_HTML}")


if __name__ == "__main__":
    main()
