"""A code location that spreads the table ops over Celery workers. It needs the `celery` extra."""

import dagster as dg
from dagster_celery import celery_executor
from dagster_gcp.gcs import GCSPickleIOManager, GCSResource

from pudl_diff.orchestration import pudl_diff_definitions
from pudl_diff.orchestration.nightly_job import BUILD_AND_DIFF_SELECTION, pudl_datapackage

pudl_diff_cluster = dg.define_asset_job(
    "pudl_diff_cluster",
    selection=BUILD_AND_DIFF_SELECTION,
    description="pudl_diff_nightly on Celery workers that share no disk.",
    executor_def=celery_executor,
    config={
        "execution": {
            "config": {
                "broker": {"env": "CELERY_BROKER_URL"},
                "backend": {"env": "CELERY_RESULT_BACKEND"},
            }
        }
    },
)

_GCS_IO_MANAGER = GCSPickleIOManager(
    gcs=GCSResource(project=dg.EnvVar("GCP_BILLING_PROJECT")),
    gcs_bucket=dg.EnvVar("PUDL_DIFF_WORK_BUCKET"),
    gcs_prefix="pudl_diff/results",
)

defs = dg.Definitions.merge(
    pudl_diff_definitions(io_manager=_GCS_IO_MANAGER),
    dg.Definitions(assets=[pudl_datapackage], jobs=[pudl_diff_cluster]),
)
