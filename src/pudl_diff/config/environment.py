"""The environment variables that configure a run. An empty variable counts as unset."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

SCRATCH_VARIABLE = "PUDL_DIFF_SCRATCH"
_BILLING_PROJECT_VARIABLE = "GCP_BILLING_PROJECT"


def get_variable_name(setting: str) -> str:
    """Return the name of the variable for `setting`: `PUDL_DIFF_RULES` for `rules`."""
    return f"PUDL_DIFF_{setting.upper()}"


def get_setting(setting: str) -> str | None:
    """Return the value of `PUDL_DIFF_<SETTING>`."""
    return _get_variable(get_variable_name(setting))


def override_setting(setting: str, value: str) -> AbstractContextManager[None]:
    """Set `PUDL_DIFF_<SETTING>` to `value` within the block, for child processes too."""
    return _override_variable(get_variable_name(setting), value)


def override_billing_project(project: str) -> AbstractContextManager[None]:
    """Set `GCP_BILLING_PROJECT` within the block, so that every root opened in it has `project`."""
    return _override_variable(_BILLING_PROJECT_VARIABLE, project)


@contextmanager
def _override_variable(name: str, value: str) -> Iterator[None]:
    previous_value = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        if previous_value is not None:
            os.environ[name] = previous_value


def get_pudl_output(subdirectory: str | None = None) -> str | None:
    """Return `PUDL_OUTPUT`, the build's output location, joined with any `subdirectory`."""
    output = _get_variable("PUDL_OUTPUT")
    return f"{output.rstrip('/')}/{subdirectory}" if output and subdirectory else output


def get_gcs_output() -> str | None:
    """Return `PUDL_GCS_OUTPUT`, the prefix to which PUDL copies the build's outputs."""
    return _get_variable("PUDL_GCS_OUTPUT")


def get_git_tag() -> str | None:
    """Return `GIT_TAG`, the tag of the commit being built."""
    return _get_variable("GIT_TAG")


def get_build_id() -> str | None:
    """Return `BUILD_ID`, the identifier of the batch build."""
    return _get_variable("BUILD_ID")


def get_billing_project() -> str | None:
    """Return `GCP_BILLING_PROJECT`, the project charged for requester-pays buckets."""
    return _get_variable(_BILLING_PROJECT_VARIABLE)


def _get_variable(name: str) -> str | None:
    return os.environ.get(name) or None
