"""Preparing a process that forks once for each op, so that the ops don't repeat the work.

Nothing here may run a Polars query or leave a connection open: neither survives a fork.
"""

import gc
import importlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.request import getproxies_environment

import dagster as dg
from pydantic import BaseModel

from pudl_diff.config.rules import ReportModel

logger = logging.getLogger(__name__)

_LAZY_IMPORTS = (
    "gcsfs",
    "s3fs",
    "upath.implementations.cloud",
    "pudl_diff.comparison.differences",
    "pyarrow.compute",
    "numpy.ma",
)


def warm_up_process() -> None:
    """Load and build what ops need, then freeze it so that forked processes don't copy it.

    A failed step is only logged: an exception in a forkserver would fail all of its ops.
    """
    gc.disable()  # imports create many objects and little garbage
    steps: tuple[Callable[[], object], ...] = (
        disable_system_proxy_lookup,
        _run_warmup_job,
        _load_preloaded_definitions,
        *(partial(importlib.import_module, name) for name in _LAZY_IMPORTS),
        partial(_build_models, ReportModel),
    )
    for step in steps:
        try:
            step()
        except Exception:
            logger.warning("Warm-up step %r failed, so ops start more slowly", step, exc_info=True)
    gc.collect()
    gc.freeze()
    gc.enable()


def disable_system_proxy_lookup() -> None:
    """On macOS, make `urllib` read proxies from the environment alone.

    If no proxy variable is set, it queries the SystemConfiguration framework, which can crash a
    forked process. botocore looks up proxies for every client.
    """
    if sys.platform == "darwin" and not getproxies_environment():
        os.environ["no_proxy"] = "localhost"


def _run_warmup_job() -> None:
    """Run an op on a temporary instance, which loads Dagster's storage and execution code."""

    @dg.op
    def warmup_op() -> None: ...

    @dg.job
    def warmup_job() -> None:
        warmup_op()

    run_config = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    with tempfile.TemporaryDirectory() as home:
        Path(home, "dagster.yaml").write_text("telemetry: {enabled: false}")
        with dg.DagsterInstance.local_temp(home) as instance:
            warmup_job.execute_in_process(run_config, instance=instance)


def _load_preloaded_definitions() -> None:
    """Build the jobs of each preloaded code location. `Definitions` caches them."""
    for module in list(sys.modules.values()):
        defs = getattr(module, "__dict__", {}).get("defs")
        if isinstance(defs, dg.Definitions):
            dg.Definitions.validate_loadable(defs)


def _build_models(model: type[BaseModel]) -> None:
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build_models(subclass)
