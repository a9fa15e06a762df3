"""The `pudl_diff_deploy` command."""

from typing import Any

import click

from pudl_diff.cli.options import add_comparison_options, parse_option_values
from pudl_diff.cli.process import handle_exit_codes, print_note
from pudl_diff.config import defaults
from pudl_diff.utilities.formatting import escape_control_characters


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.argument("git_tag")
@click.option(
    "--environment",
    required=True,
    type=click.Choice(["staging", "production"]),
    help="Whether to publish under staging/ or to the prefixes that the public reads.",
)
@click.option(
    "--outputs",
    metavar="ROOT",
    help="The build: a directory or a bucket URL.  [default: $PUDL_OUTPUT]",
)
@click.option(
    "--bucket",
    "buckets",
    metavar="URL",
    multiple=True,
    help="A bucket or directory to publish to. Repeatable.  [default: the public buckets]",
)
@click.option(
    "--deploy-gcs/--no-deploy-gcs",
    default=None,
    help="Whether to publish to the public GCS bucket.  [default: $DEPLOY_TO_GCS, or yes]",
)
@click.option(
    "--deploy-s3/--no-deploy-s3",
    default=None,
    help="Whether to publish to the public S3 bucket.  "
    "[default: $DEPLOY_TO_S3, or yes except for a branch build]",
)
@click.option(
    "--prepare-only",
    is_flag=True,
    help="Leave the reports and pudl_diff.zip in the outputs, and publish nothing.",
)
@click.option("--dry-run", is_flag=True, help="Print every copy and delete, and change nothing.")
@click.option(
    "--public-root",
    metavar="ROOT",
    help="Where earlier releases are read.  "
    f"[default: $PUDL_DIFF_PUBLIC_ROOT or {defaults.PUBLIC_ROOT}]",
)
@click.option(
    "--fail-on",
    type=click.Choice(["anomaly"]),
    help="Refuse a build that has unaccepted anomalies, or was not searched for them. --rules can "
    "accept them.  [default: only warn]",
)
@add_comparison_options
@handle_exit_codes
def main(**arguments: Any) -> int:
    """Publish the diff reports of the build tagged GIT_TAG, after PUDL has uploaded its data.

    A nightly or branch build already contains its reports. A release is compared here with the
    previous release. Exits 0 on success, regardless of the reports' verdicts, 1 if --fail-on
    refuses the build, and 2 otherwise.
    """
    from pudl_diff.deploy.anomaly_gate import BuildRefusedError
    from pudl_diff.deploy.run import run_deploy

    try:
        run_deploy(
            **parse_option_values(arguments),
            log=lambda line: click.echo(escape_control_characters(line)),
        )
    except BuildRefusedError as error:
        print_note(str(error))
        return 1
    return 0
