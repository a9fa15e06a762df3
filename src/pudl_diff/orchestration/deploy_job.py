"""The `pudl_diff_deploy` job: the command of that name, as one op."""

from typing import Literal

import dagster as dg
from pydantic import Field

from pudl_diff.config import defaults, environment
from pudl_diff.config.options import DEPLOY_OPTIONS
from pudl_diff.errors import PudlDiffError
from pudl_diff.insights.summary import format_headline
from pudl_diff.orchestration.config import create_options_config
from pudl_diff.utilities.formatting import escape_control_characters


class DeployConfig(create_options_config(DEPLOY_OPTIONS)):  # type: ignore[misc]
    """The command's arguments."""

    git_tag: str = Field(description="The build's tag.")
    environment: Literal["staging", "production"] = Field(description="Which prefixes to use.")
    outputs: str | None = Field(None, description="The build. Default: $PUDL_OUTPUT.")
    buckets: list[str] = Field(
        [], description="Buckets or directories. Default: the public buckets."
    )
    deploy_gcs: bool | None = Field(
        None, description="Use the public GCS bucket. Default: DEPLOY_TO_GCS, or true."
    )
    deploy_s3: bool | None = Field(
        None,
        description="Use the public S3 bucket. "
        "Default: DEPLOY_TO_S3, or true except for a branch build.",
    )
    prepare_only: bool = Field(False, description="Leave the result in the outputs.")
    dry_run: bool = Field(False, description="Log every copy and delete, and change nothing.")
    fail_on: str | None = Field(
        None,
        description="anomaly refuses a build that has unaccepted anomalies, or was not searched "
        "for them. Default: only warn.",
    )
    public_root: str | None = Field(
        None,
        description="Where earlier releases are read. "
        f"Default: PUDL_DIFF_PUBLIC_ROOT, or {defaults.PUBLIC_ROOT}.",
    )


@dg.op(out=dg.Out(dg.Nothing))
def deploy_reports(context: dg.OpExecutionContext, config: DeployConfig) -> dg.Output[None]:
    """Prepare a build's reports and publish them. Unlike the asset, it fails on any error."""
    from pudl_diff.deploy.run import run_deploy

    arguments = config.model_dump()
    arguments["rules"] = arguments["rules"] or environment.get_setting("rules")
    try:
        deployed = run_deploy(
            **arguments,
            log=lambda line: context.log.info(escape_control_characters(line)),
        )
    except PudlDiffError as error:
        raise dg.Failure(escape_control_characters(str(error))) from None
    reports = {name: format_headline(report) for name, report in deployed.reports.items()}
    return dg.Output(None, metadata={"reports": reports, "destinations": deployed.destinations})


@dg.job(executor_def=dg.in_process_executor)
def pudl_diff_deploy() -> None:
    """Publish a build's diff reports, after PUDL has uploaded its data."""
    deploy_reports()
