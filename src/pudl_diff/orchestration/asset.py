"""The `pudl_diff` asset, and the factory of its definitions for a host project."""

import pickle
from typing import Any

import dagster as dg

from pudl_diff.orchestration.asset_results import ASSET_KEY, CHECK_SPECS
from pudl_diff.orchestration.config import PudlDiffConfig
from pudl_diff.orchestration.dagster_internals import get_check_output_name
from pudl_diff.orchestration.ops import (
    IO_MANAGER_KEY,
    pudl_diff_assemble,
    pudl_diff_plan,
    pudl_diff_table,
)

DATAPACKAGE_KEY = dg.AssetKey("pudl_datapackage")


class _MissingResultIOManager(dg.IOManager):
    """Delegates to `storage`, and loads a missing or truncated table result as an empty one."""

    def __init__(self, storage: dg.IOManager) -> None:
        self._storage = storage

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        self._storage.handle_output(context, obj)

    def load_input(self, context: dg.InputContext) -> Any:
        try:
            return self._storage.load_input(context)
        except FileNotFoundError, EOFError, pickle.UnpicklingError:
            # Dagster logs an output before storing it, so a cancelled op's file can be incomplete.
            if context.name == "results":
                return {}  # the assembly op compares that table
            raise


@dg.io_manager(description="Stores op results in the Dagster instance's storage directory.")
def _default_io_manager(context: dg.InitResourceContext) -> dg.IOManager:
    return _MissingResultIOManager(dg.FilesystemIOManager().create_io_manager(context))


@dg.config_mapping
def _map_config_to_plan_op(config: PudlDiffConfig) -> Any:
    run_config = dg.RunConfig(ops={pudl_diff_plan.name: config})
    return run_config.to_config_dict()["ops"]  # type: ignore[no-untyped-call]


@dg.graph_asset(
    key=ASSET_KEY,
    ins={"datapackage": dg.AssetIn(DATAPACKAGE_KEY, dagster_type=dg.Nothing)},
    config=_map_config_to_plan_op,
    check_specs=CHECK_SPECS,
    group_name="pudl_diff",
    kinds={"polars", "parquet"},
)
def pudl_diff(datapackage: None) -> dict[str, Any]:
    """Reports on how this build's tables differ from the last nightly build and release."""
    build, tables = pudl_diff_plan(datapackage)
    reports, *checks = pudl_diff_assemble(build, tables.map(pudl_diff_table).collect())
    names = [get_check_output_name(check) for check in CHECK_SPECS]
    return {"result": reports, **dict(zip(names, checks, strict=True))}


def pudl_diff_definitions(io_manager: object | None = None) -> dg.Definitions:
    """Return the asset, its checks and its resource, to merge with a host's definitions.

    The host supplies the `pudl_datapackage` asset.

    Args:
        io_manager: Passes small results between the ops. The default pickles them in the
            Dagster instance's storage directory.
    """
    return dg.Definitions(
        assets=[pudl_diff], resources={IO_MANAGER_KEY: io_manager or _default_io_manager}
    )
