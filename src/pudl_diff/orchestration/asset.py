"""The `pudl_diff` asset, and the factory of its definitions for a host project."""

from typing import Any

import dagster as dg

from pudl_diff.orchestration.checks import ASSET_KEY, CHECK_SPECS
from pudl_diff.orchestration.config import PudlDiffConfig
from pudl_diff.orchestration.io_manager import pickle_io_manager
from pudl_diff.orchestration.ops import (
    IO_MANAGER_KEY,
    pudl_diff_assemble,
    pudl_diff_plan,
    pudl_diff_table,
)

DATAPACKAGE_KEY = dg.AssetKey("pudl_datapackage")


def _map_config_to_plan_op(config: dict[str, Any]) -> dict[str, Any]:
    return {pudl_diff_plan.name: {"config": config}}


@dg.graph_asset(
    key=ASSET_KEY,
    ins={"datapackage": dg.AssetIn(DATAPACKAGE_KEY, dagster_type=dg.Nothing)},
    config=dg.ConfigMapping(_map_config_to_plan_op, PudlDiffConfig.to_config_schema().as_field()),
    check_specs=CHECK_SPECS,
    group_name="pudl_diff",
    kinds={"polars", "parquet"},
)
def pudl_diff(datapackage: None) -> dict[str, Any]:
    """Reports on how this build's tables differ from the last nightly build and release."""
    build, tables = pudl_diff_plan(datapackage)
    reports, *checks = pudl_diff_assemble(build, tables.map(pudl_diff_table).collect())
    names = [check.get_python_identifier() for check in CHECK_SPECS]
    return {"result": reports, **dict(zip(names, checks, strict=True))}


def pudl_diff_definitions(io_manager: object | None = None) -> dg.Definitions:
    """Return the asset, its checks and its resource, to merge with a host's definitions.

    The host supplies the `pudl_datapackage` asset.

    Args:
        io_manager: Passes small results between the ops. The default pickles them in the
            Dagster instance's storage directory.
    """
    return dg.Definitions(
        assets=[pudl_diff], resources={IO_MANAGER_KEY: io_manager or pickle_io_manager}
    )
