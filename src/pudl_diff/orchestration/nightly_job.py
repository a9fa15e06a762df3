"""The job that compares a finished build, and its `pudl_datapackage`, which a host replaces."""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

import dagster as dg

from pudl_diff.datasets.dataset import Dataset, TableSource, open_dataset
from pudl_diff.datasets.descriptor import DESCRIPTOR_NAMES, GENERATED_MARKER
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, PudlDiffError, format_error
from pudl_diff.orchestration.asset import DATAPACKAGE_KEY, pudl_diff_definitions
from pudl_diff.orchestration.asset_results import ASSET_KEY
from pudl_diff.orchestration.ops import STANDALONE_TAG
from pudl_diff.orchestration.pipeline.settings import SettingsResolver

BUILD_AND_DIFF_SELECTION = dg.AssetSelection.assets(DATAPACKAGE_KEY, ASSET_KEY)

# dg_nightly.yml repeats these settings.
FORKSERVER_CONFIG = {
    "start_method": {
        "forkserver": {
            "preload_modules": [
                "__main__",
                "pudl_diff.definitions",
                "pudl_diff.orchestration.preload",
            ]
        }
    }
}


class BuildDescriptor(NamedTuple):
    """The location and a summary of a build's descriptor."""

    location: Root
    table_count: int
    is_generated: bool


def ensure_descriptor(root: Root) -> BuildDescriptor:
    """Validate the descriptor in `root`, or write one that declares no keys or provenance.

    Raises:
        DatasetError: `root` is unreadable or a single file, or its descriptor is invalid.
    """
    dataset = open_dataset(root)
    if dataset.error:
        raise DatasetError(dataset.error)
    name = dataset.descriptor_file.name if dataset.descriptor_file else _write_descriptor(dataset)
    is_generated = dataset.descriptor is None or dataset.descriptor.generated
    return BuildDescriptor(dataset.root / name, len(dataset.tables), is_generated)


def _write_descriptor(dataset: Dataset) -> str:
    """Write a descriptor that lists the tables of `dataset`, and return its file name."""
    if dataset.is_single_file:
        raise DatasetError(
            f"right_root {dataset.root} is one table; expected a directory of tables"
        )
    contents = {
        GENERATED_MARKER: True,
        "created": datetime.now(UTC).isoformat(),
        "resources": [
            {"name": name, "path": _get_resource_path(table), "format": "parquet"}
            for name, table in dataset.tables.items()
        ],
    }
    dataset.root.write_atomically(DESCRIPTOR_NAMES[0], json.dumps(contents, indent=2).encode())
    return DESCRIPTOR_NAMES[0]


def _get_resource_path(table: TableSource) -> str:
    """Return the table's file or, so that files added later are included, its directory."""
    return table.recorded_path.removeprefix(table.recorded_root).lstrip("/")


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


pudl_diff_nightly = dg.define_asset_job(
    "pudl_diff_nightly",
    selection=BUILD_AND_DIFF_SELECTION,
    description="Check the build's descriptor, then compare the build with its baselines.",
    executor_def=dg.multi_or_in_process_executor,
    config={"execution": {"config": {"multiprocess": FORKSERVER_CONFIG}}},
)


def build_nightly_definitions() -> dg.Definitions:
    """Return `pudl_diff_nightly` with its assets, for a code location that has no host."""
    return dg.Definitions.merge(
        pudl_diff_definitions(),
        dg.Definitions(
            assets=[pudl_datapackage],
            jobs=[pudl_diff_nightly],
            executor=dg.multi_or_in_process_executor.configured(
                {"multiprocess": FORKSERVER_CONFIG}, name="forkserver"
            ),
        ),
    )
