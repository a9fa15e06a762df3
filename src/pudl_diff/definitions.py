"""The standalone code location, which `workspace.yaml` and `dg` load."""

import dagster as dg

from pudl_diff.orchestration.deploy_job import pudl_diff_deploy
from pudl_diff.orchestration.nightly_job import build_nightly_definitions

defs = dg.Definitions.merge(build_nightly_definitions(), dg.Definitions(jobs=[pudl_diff_deploy]))
