"""The demo's directory, and the environment of the Dagster processes that use it."""

import os
from pathlib import Path

import click

from pudl_diff.config.environment import SCRATCH_VARIABLE
from pudl_diff.demo.data import DemoData, write_demo_data
from pudl_diff.errors import PudlDiffError, SettingsError, format_error

DEFINITIONS_MODULE = "pudl_diff.demo.definitions"

_MARKER_FILE = ".pudl_diff_demo"
_INSTANCE_CONFIG = """\
telemetry: {enabled: false}
nux: {enabled: false}
# Start a run at once, not at the daemon's next poll of the queue.
run_coordinator: {module: dagster.core.run_coordinator, class: DefaultRunCoordinator}
"""

directory_argument = click.argument(
    "directory", default="demo_output", type=click.Path(file_okay=False, path_type=Path)
)


def create_workspace(directory: Path) -> DemoData:
    """Write the demo's data and a Dagster instance's settings to `directory`.

    Raises:
        PudlDiffError: `directory` is unwritable, or is neither empty nor an earlier demo's.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / _MARKER_FILE).exists() and any(directory.iterdir()):
            raise SettingsError(
                f"Directory {directory} contains other files; expected a new or empty directory, "
                "or that of an earlier demo"
            )
        (directory / _MARKER_FILE).touch()
        data = write_demo_data(directory)
        data.dagster_home.mkdir(exist_ok=True)
        (data.dagster_home / "dagster.yaml").write_text(_INSTANCE_CONFIG)
    except OSError as error:
        raise PudlDiffError(
            f"Can't write the demo to {directory}: {format_error(error)}"
        ) from error
    return data


def build_dagster_environment(data: DemoData) -> dict[str, str]:
    """Return this process's environment, with the demo's settings in place of the user's.

    The user's own PUDL settings would point the job at their data, or at real buckets.
    """
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == SCRATCH_VARIABLE
        or not name.startswith(("PUDL_", "DAGSTER_", "BUILD_ID", "GIT_TAG"))
    }
    return inherited | {
        "DAGSTER_HOME": str(data.dagster_home),
        "PUDL_OUTPUT": str(data.pudl_output),
        "PUDL_DIFF_PUBLIC_ROOT": str(data.public_root),
        "PUDL_DIFF_BASELINES": "both",
    }
