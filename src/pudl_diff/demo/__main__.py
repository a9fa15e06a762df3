"""`python -m pudl_diff.demo [DIRECTORY]`: run the nightly job on generated data."""

import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import dagster as dg

from pudl_diff.cli.process import handle_exit_codes
from pudl_diff.datasets.root import Root
from pudl_diff.demo.data import DemoData
from pudl_diff.demo.workspace import (
    DEFINITIONS_MODULE,
    build_dagster_environment,
    create_workspace,
    directory_argument,
)
from pudl_diff.errors import PudlDiffError
from pudl_diff.insights.summary import format_headline
from pudl_diff.orchestration.asset_results import COMPLETED_CHECK
from pudl_diff.orchestration.dagster_internals import read_run_events
from pudl_diff.report_directory.layout import REPORT_HTML
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.views.text.terminal import print_report

_POLL_SECONDS = 0.2
_RUN_TAG = "pudl_diff/demo"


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
    directories = _run_nightly_job(data, on_step=lambda step: click.echo(f"  done: {step}"))
    nightly, stable = (SavedReport.open(Root.at(directories[n])) for n in ("nightly", "stable"))
    click.echo()
    print_report(nightly)
    click.echo(f"\nAgainst the last release: {format_headline(stable.report)}")
    click.echo(f"\nThe reports:\n  {nightly.root}\n  {stable.root}")
    click.echo(f"\nOpen this page in a browser:\n{nightly.root / REPORT_HTML}")


def _run_nightly_job(data: DemoData, on_step: Callable[[str], None]) -> dict[str, str]:
    """Run the job on the demo's Dagster instance. Return each baseline's report directory."""
    home = data.dagster_home
    log, label = home / "job.log", uuid.uuid4().hex
    command = [sys.executable, "-m", "dagster", "job", "execute", "-m", DEFINITIONS_MODULE]
    command += ["-j", "pudl_diff_nightly", "--tags", f'{{"{_RUN_TAG}": "{label}"}}']
    directories: dict[str, str] = {}
    completed = False
    with (
        dg.DagsterInstance.local_temp(str(home)) as instance,
        log.open("w") as output,
        subprocess.Popen(
            command, env=build_dagster_environment(data), cwd=home, stdout=output, stderr=output
        ) as job,
    ):
        try:
            for event in _poll_events(instance, label, job):
                if event.is_step_success:
                    on_step(str(event.step_key))
                elif event.is_step_materialization:
                    metadata = event.step_materialization_data.materialization.metadata
                    for key, entry in metadata.items():
                        if key.endswith("/report"):
                            directories[key.removesuffix("/report")] = str(entry.value)
                elif event.event_type == dg.DagsterEventType.ASSET_CHECK_EVALUATION:
                    check = event.asset_check_evaluation_data
                    completed |= check.check_name == COMPLETED_CHECK.name and check.passed
        finally:
            job.terminate()
    if job.returncode or not completed:
        raise PudlDiffError(
            f"Job pudl_diff_nightly did not pass the check {COMPLETED_CHECK.name}, or failed "
            f"(exit code {job.returncode}): see {log}"
        )
    return directories


def _poll_events(
    instance: dg.DagsterInstance, label: str, job: subprocess.Popen[bytes]
) -> Iterator[dg.DagsterEvent]:
    cursor, is_running = None, True
    while is_running:
        time.sleep(_POLL_SECONDS)
        is_running = job.poll() is None
        for record in instance.get_run_records(dg.RunsFilter(tags={_RUN_TAG: label})):
            events, cursor = read_run_events(instance, record.dagster_run.run_id, cursor)
            yield from events


if __name__ == "__main__":
    main()
