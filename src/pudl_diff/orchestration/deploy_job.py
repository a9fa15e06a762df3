"""The `pudl_diff_deploy` job: the command of that name, as one op."""

from typing import Any, Literal

import dagster as dg
from pydantic import Field

from pudl_diff.config import defaults, environment
from pudl_diff.config.options import resolve_options
from pudl_diff.errors import PudlDiffError
from pudl_diff.insights.summary import format_headline
from pudl_diff.utilities.formatting import escape_control_characters


class DeployConfig(dg.Config):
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
    public_root: str | None = Field(
        None,
        description="Where earlier releases are read. "
        f"Default: PUDL_DIFF_PUBLIC_ROOT, or {defaults.PUBLIC_ROOT}.",
    )
    rules: str | None = Field(
        None, description="The path of a rules file. Default: PUDL_DIFF_RULES."
    )
    rtol: float = Field(defaults.DEFAULT_RTOL, description="Relative float tolerance.")
    atol: float = Field(defaults.DEFAULT_ATOL, description="Absolute float tolerance.")
    max_output_rows: int | None = Field(None, description="Maximum rows in each row file.")
    memory_limit: Any = Field(
        defaults.DEFAULT_MEMORY_LIMIT, description="In bytes, or such as 4GB."
    )


@dg.op(out=dg.Out(dg.Nothing))
def deploy_reports(context: dg.OpExecutionContext, config: DeployConfig) -> dg.Output[None]:
    """Prepare a build's reports and publish them. Unlike the asset, it fails on any error."""
    from pudl_diff.deploy.run import run_deploy

    try:
        options, memory_limit = resolve_options(
            rules=config.rules or environment.get_setting("rules"),
            rtol=config.rtol,
            atol=config.atol,
            max_output_rows=config.max_output_rows,
            memory_limit=config.memory_limit,
        )
        deployed = run_deploy(
            config.git_tag,
            config.environment,
            outputs=config.outputs,
            buckets=config.buckets,
            deploy_gcs=config.deploy_gcs,
            deploy_s3=config.deploy_s3,
            public_root=config.public_root,
            prepare_only=config.prepare_only,
            dry_run=config.dry_run,
            options=options,
            memory_limit=memory_limit,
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
