"""`python -m pudl_diff.demo.ui [DIRECTORY]`"""

import os
import sys
from pathlib import Path

import click

from pudl_diff.demo.data import DemoData
from pudl_diff.demo.workspace import (
    DEFINITIONS_MODULE,
    build_dagster_environment,
    create_workspace,
    directory_argument,
)
from pudl_diff.errors import PudlDiffError, format_error

JOB_PAGE_PATH = f"/locations/{DEFINITIONS_MODULE}/jobs/pudl_diff_nightly"


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@directory_argument
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
def main(directory: Path, port: int) -> None:
    """Serve Dagster's UI for the demo in DIRECTORY (demo_output). No run uses the network."""
    data = DemoData(directory.resolve())
    if not (data.dagster_home / "dagster.yaml").is_file():
        try:
            create_workspace(directory)
        except PudlDiffError as error:
            raise click.UsageError(format_error(error)) from error
        click.echo(f"{directory}/ had no demo, so its data was generated now.")
    click.echo(f"Open http://127.0.0.1:{port}{JOB_PAGE_PATH} and click Materialize all.")
    # Dagster loads any .env file in its working directory, which would override the environment.
    os.chdir(data.dagster_home)
    command = [sys.executable, "-m", "dagster", "dev", "-m", DEFINITIONS_MODULE, "-p", str(port)]
    os.execve(sys.executable, command, build_dagster_environment(data))


if __name__ == "__main__":
    main()
