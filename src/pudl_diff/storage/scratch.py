"""Scratch directories for temporary files."""

import tempfile
from pathlib import Path

from pudl_diff.config import environment
from pudl_diff.errors import SettingsError

SCRATCH_PREFIX = "pudl_diff-"


def get_scratch_root() -> Path:
    """Return `$PUDL_DIFF_SCRATCH`, or else the system's temporary directory.

    Raises:
        SettingsError: It is not a directory, or is inside `$PUDL_OUTPUT`.
    """
    directory = Path(environment.get_setting("scratch") or tempfile.gettempdir()).resolve()
    if not directory.is_dir():
        raise SettingsError(f"PUDL_DIFF_SCRATCH names {directory}, which is not a directory")
    pudl_output = environment.get_pudl_output()
    if pudl_output and directory.is_relative_to(Path(pudl_output).resolve()):
        raise SettingsError(
            f"The scratch directory {directory} is inside PUDL_OUTPUT, which gets published: "
            "set PUDL_DIFF_SCRATCH to another directory"
        )
    return directory


def create_scratch_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a private directory in the scratch root, deleted when its `with` block ends."""
    return tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=get_scratch_root())
