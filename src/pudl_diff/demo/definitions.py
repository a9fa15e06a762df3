"""The demo's code location: the nightly job, beside assets that stand for the build's ETL.

It omits the deploy job, whose defaults are the public buckets.
"""

import dagster as dg

from pudl_diff.demo.tables import LINEAGE
from pudl_diff.orchestration.nightly_job import build_nightly_definitions

defs = dg.Definitions.merge(
    build_nightly_definitions(),
    dg.Definitions(
        assets=[
            dg.AssetSpec(name, deps=parents, group_name="demo_etl")
            for name, parents in LINEAGE.items()
        ]
    ),
)
