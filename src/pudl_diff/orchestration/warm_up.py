"""Doing once, in the forkserver, the work that each op's process would repeat.

Nothing here may run a Polars query or open a connection: neither survives a fork.
"""

import functools
import gc
import importlib
import logging
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import dagster as dg
from pydantic import BaseModel

from pudl_diff.config.rules import ReportModel
from pudl_diff.orchestration.fork_safety import disable_system_proxy_lookup

logger = logging.getLogger(__name__)

_STORE_IMPORTS = ("gcsfs", "s3fs", "upath.implementations.cloud")
_LAZY_IMPORTS = (
    "pudl_diff.comparison.differences",
    "pyarrow.compute",
    "numpy.ma",
    # Private modules that every step imports. One that Dagster renames only logs a warning.
    "dagster._core.storage.sqlite_storage",
    "dagster._core.storage.local_compute_log_manager",
    "dagster._core.utility_ops",
    "dagster._core.workspace.autodiscovery",
    "dagster._utils.test.definitions",
)
_TEMPORARY_INSTANCE_CONFIG = """
telemetry: {enabled: false}
compute_logs: {module: dagster._core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}
"""


def warm_up_process() -> None:
    """Load and build everything that ops need, for a forkserver that forks once for each op."""
    run_optional_steps(_run_warmup_job)
    _import_modules(_STORE_IMPORTS)
    gc.collect()
    warm_up_worker_pool()


def warm_up_worker_pool() -> None:
    """Load and build what every worker needs, then freeze it so that workers don't copy it."""
    gc.disable()  # imports create many objects and little garbage
    run_optional_steps(disable_system_proxy_lookup, _resolve_loaded_jobs)
    _import_modules(_LAZY_IMPORTS)
    run_optional_steps(functools.partial(_build_models, ReportModel))
    gc.freeze()
    gc.enable()


def run_optional_steps(*steps: Callable[[], object]) -> None:
    """Run every step and log failures: an exception in a forkserver would fail all of its ops."""
    for step in steps:
        try:
            step()
        except Exception:
            logger.warning("A warm-up step failed, so ops will start more slowly", exc_info=True)


def _import_modules(names: Iterable[str]) -> None:
    run_optional_steps(*(functools.partial(importlib.import_module, name) for name in names))


def _run_warmup_job() -> None:
    """Run an op on a temporary instance, which loads Dagster's storage and execution code."""

    @dg.op
    def warmup_op() -> None: ...

    @dg.job
    def warmup_job() -> None:
        warmup_op()

    run_config = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    with tempfile.TemporaryDirectory() as home:
        Path(home, "dagster.yaml").write_text(_TEMPORARY_INSTANCE_CONFIG)
        with dg.DagsterInstance.from_config(home) as instance:
            warmup_job.execute_in_process(run_config, instance=instance)


def _resolve_loaded_jobs() -> None:
    """Build the jobs of any code location that was preloaded: the host's, or our own."""
    for module in list(sys.modules.values()):
        defs = getattr(module, "__dict__", {}).get("defs")
        if isinstance(defs, dg.Definitions):
            for job in defs.resolve_all_job_defs():
                _ = job.run_config_schema


def _build_models(model: type[BaseModel]) -> None:
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build_models(subclass)
