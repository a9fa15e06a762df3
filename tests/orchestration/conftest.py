import pytest
from support.dagster_runs import BuildEnvironment, build_asset_config, execute_in_process

from pudl_diff.definitions import defs


@pytest.fixture
def build_environment(tmp_path, monkeypatch):
    build_environment = BuildEnvironment.create(tmp_path)
    for name, value in build_environment.environment.items():
        monkeypatch.setenv(name, value)
    return build_environment


@pytest.fixture
def run_nightly_job():
    """A function that runs `pudl_diff_nightly` with the given asset config, enabled by default."""
    job = defs.resolve_job_def("pudl_diff_nightly")
    return lambda **config: execute_in_process(job, build_asset_config(**{"run": True} | config))
