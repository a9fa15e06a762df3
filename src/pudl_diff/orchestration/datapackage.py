"""The standalone code location's `pudl_datapackage`. A host project supplies its own instead."""

from typing import Any

import dagster as dg

from pudl_diff.builds.descriptor import ensure_descriptor
from pudl_diff.builds.settings import SettingsResolver
from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.orchestration.asset import DATAPACKAGE_KEY
from pudl_diff.orchestration.checks import ASSET_KEY
from pudl_diff.orchestration.ops import STANDALONE_TAG


@dg.asset(key=DATAPACKAGE_KEY, group_name="core_pudl", kinds={"json"}, tags={STANDALONE_TAG: ""})
def pudl_datapackage(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """The build's descriptor: validated if it exists, and otherwise generated."""
    # The root must be the one that the pudl_diff asset resolves from its own run config.
    ops_config: Any = context.run.run_config.get("ops") or {}
    asset_config = (ops_config.get(ASSET_KEY.to_user_string()) or {}).get("config") or {}
    try:
        descriptor = ensure_descriptor(SettingsResolver(asset_config).resolve_right_root())
    except PudlDiffError as error:
        raise dg.Failure(format_error(error), allow_retries=False) from None
    return dg.MaterializeResult(
        metadata={
            "path": dg.MetadataValue.path(str(descriptor.location)),
            "tables": descriptor.table_count,
            "generated": descriptor.is_generated,
        }
    )
