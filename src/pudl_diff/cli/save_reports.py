"""The step of the Batch entry script that copies reports to the builds bucket."""

import click

from pudl_diff.cli.process import handle_exit_codes
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.save import save_reports
from pudl_diff.utilities.formatting import escape_control_characters


@click.command()
@click.argument("outputs", type=click.Path(file_okay=False))
@click.argument("build")
@handle_exit_codes
def main(outputs: str, build: str) -> None:
    """Copy the complete reports in the directory OUTPUTS to the root BUILD, unmodified."""
    save_reports(
        Root.at(outputs), Root.at(build), lambda line: click.echo(escape_control_characters(line))
    )


if __name__ == "__main__":
    main()
