"""A small stand-in for PUDL's code location: its own `pudl_datapackage` and resource keys."""

from pathlib import Path

import dagster as dg

from pudl_diff.orchestration import pudl_diff_definitions
from support.dagster_runs import ONE_EDIT, TAG, write_build


class PudlPaths(dg.ConfigurableResource):
    output: str


class TablesOnly(dg.IOManager):
    """Like PUDL's, it can store nothing but its own tables."""

    def handle_output(self, context, obj):
        assert context.asset_key.to_user_string() in ("pudl_datapackage", "downstream_asset")

    def load_input(self, context):
        raise AssertionError("pudl_datapackage has no value to load")


@dg.asset(group_name="core_pudl")
def pudl_datapackage(pudl_paths: PudlPaths):
    write_build(Path(pudl_paths.output, "parquet"), TAG, ONE_EDIT)


@dg.asset(deps=["pudl_diff"])
def downstream_asset():
    """Runs only if the diff's checks block nothing."""


TABLE_ASSETS = [
    dg.AssetSpec("plants"),
    dg.AssetSpec(["staging", "_merged"], deps=["plants"]),
    dg.AssetSpec("fuels", deps=[dg.AssetKey(["staging", "_merged"])]),
]


def build_defs():
    return dg.Definitions(
        assets=[pudl_datapackage, downstream_asset, *TABLE_ASSETS],
        jobs=[dg.define_asset_job("etl")],
        resources={
            "io_manager": TablesOnly(),
            "pudl_paths": PudlPaths(output=dg.EnvVar("PUDL_OUTPUT")),
        },
    )


defs = dg.Definitions.merge(build_defs(), pudl_diff_definitions())
