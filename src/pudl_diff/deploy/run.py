"""The deploy's entry point, shared by the command and the Dagster job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config import defaults
from pudl_diff.config.environment import get_pudl_output, get_setting
from pudl_diff.config.options import DEPLOY_OPTIONS, DiffOptions, Location, reject_unknown_settings
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.history import require_own_history
from pudl_diff.deploy.prepare import ReportPreparer
from pudl_diff.deploy.publish import ReportPublisher
from pudl_diff.deploy.staging import StagingDirectory
from pudl_diff.errors import DeployError, SettingsError, format_error
from pudl_diff.pudl.destinations import get_destination_prefixes, select_public_buckets
from pudl_diff.storage.scratch import create_scratch_directory


@dataclass(frozen=True)
class DeployResult:
    """What a deploy did, or in a dry run would do."""

    reports: dict[str, PudlDiffReport]
    """By directory name."""
    destinations: list[str]
    """The prefixes that contain them. After `prepare_only`, the outputs."""


def run_deploy(
    git_tag: str,
    environment: str,
    *,
    outputs: Location | None = None,
    buckets: Sequence[Location] = (),
    deploy_gcs: bool | None = None,
    deploy_s3: bool | None = None,
    public_root: Location | None = None,
    prepare_only: bool = False,
    dry_run: bool = False,
    fail_on: Literal["anomaly"] | None = None,
    options: DiffOptions | None = None,
    log: Callable[[str], None] = print,
    **settings: Any,
) -> DeployResult:
    """Prepare a build's reports, and publish them or with `prepare_only` leave them in the build.

    Args:
        git_tag: The build's release, nightly or branch tag.
        environment: `staging` or `production`.
        outputs: The build's root. Defaults to `$PUDL_OUTPUT`.
        buckets: The roots to publish to. Defaults to the enabled public buckets.
        deploy_gcs: Enables the public GCS bucket. Defaults to `$DEPLOY_TO_GCS`, or else true.
        deploy_s3: Enables the public S3 bucket. Defaults to `$DEPLOY_TO_S3`, or else true
            except for a branch build.
        public_root: Where earlier releases are read. Defaults to `$PUDL_DIFF_PUBLIC_ROOT`, or
            else the public S3 bucket.
        prepare_only: Write the reports and their archive to `outputs`, and publish nothing.
        dry_run: Log each copy and delete without performing it.
        fail_on: `anomaly` refuses a build that has unaccepted anomalies or was not searched for
            them, before anything is written. By default they are logged as warnings.
        options: The options of a release's comparison, as a model. `settings` override them.
        log: Called with one line for each step.
        **settings: Any of `DEPLOY_OPTIONS`, such as `rules` and `memory_limit`.

    Returns:
        The reports and their destinations.

    Raises:
        BuildRefusedError: `fail_on` refused the build.
        PudlDiffError: Any other failure. One bucket's is raised after the others are complete.
    """
    reject_unknown_settings(settings, DEPLOY_OPTIONS)
    if fail_on not in (None, "anomaly"):
        raise SettingsError(f"fail_on of a deploy must be 'anomaly' or None, got {fail_on!r}")
    # A release's report must not record fail_on, or a rerun without it would conflict.
    values = dict(options or ()) | settings | {"fail_on": None}
    request = ComparisonRequest.from_options(**values, cache=False)
    prefixes = get_destination_prefixes(git_tag, environment)
    if isinstance(buckets, str):
        raise SettingsError(
            "buckets must be a sequence of URLs or paths, got a str: put it in a list"
        )
    if buckets and (deploy_gcs, deploy_s3) != (None, None):
        raise SettingsError(
            "deploy_gcs and deploy_s3 select among the public buckets: omit them, or omit buckets"
        )
    if prepare_only:
        buckets = ()
    elif not buckets:
        buckets = select_public_buckets(git_tag, deploy_gcs=deploy_gcs, deploy_s3=deploy_s3)
        if not buckets:
            log("Nothing is published: the deploy to GCS and the deploy to S3 are both disabled")
            return DeployResult({}, [])
    outputs = outputs or get_pudl_output()
    if not outputs:
        raise SettingsError("Name the build's outputs, or set PUDL_OUTPUT")
    public_root = public_root or get_setting("public_root") or defaults.PUBLIC_ROOT
    bucket_roots = [_parse_listable_root(bucket, authenticated=True) for bucket in buckets]
    publisher = ReportPublisher(git_tag, list(dict.fromkeys(bucket_roots)), prefixes, dry_run, log)
    with create_scratch_directory() as scratch:
        staging = StagingDirectory(Root.at(scratch))
        preparer = ReportPreparer(
            git_tag=git_tag,
            outputs=_parse_listable_root(outputs, authenticated=prepare_only),
            public_root=_parse_listable_root(public_root),
            request=request,
            log=log,
            refuses_anomalies="anomaly" in (fail_on, options and options.fail_on),
        )
        try:
            _require_nonempty(preparer.outputs)
            destinations = (
                _prepare_in_place(preparer, staging, dry_run=dry_run)
                if prepare_only
                else _prepare_and_publish(preparer, staging, publisher)
            )
            return DeployResult(staging.list_reports(), destinations)
        except OSError as error:  # only the scratch directory is accessed without a Root
            raise DeployError(
                f"Can't work in {Path(scratch).parent}: {format_error(error)}"
            ) from error


def _prepare_in_place(
    preparer: ReportPreparer, staging: StagingDirectory, *, dry_run: bool
) -> list[str]:
    preparer.stage_reports(staging, preparer.open_release_tables())
    require_own_history(preparer.outputs, staging)
    staging.write_index_and_archive()
    staging.sync_to(preparer.outputs, preparer.log, dry_run=dry_run)
    return [str(preparer.outputs)]


def _prepare_and_publish(
    preparer: ReportPreparer, staging: StagingDirectory, publisher: ReportPublisher
) -> list[str]:
    if not preparer.outputs.stat("success"):
        raise DeployError(f"{preparer.outputs} has no success file, so it can't be published")
    if release_tables := preparer.open_release_tables():
        publisher.check_uploaded_data(release_tables)
    if publisher.has_usable_bucket:
        preparer.stage_reports(staging, release_tables)
    return publisher.publish_reports(staging, release_tables)


def _parse_listable_root(location: Location, *, authenticated: bool = False) -> Root:
    root = Root.at(location, authenticated=authenticated)
    if not root.store.is_listable:
        raise SettingsError(f"A deploy can't use {root}: it needs a directory or a bucket")
    return root


def _require_nonempty(outputs: Root) -> None:
    listing = outputs.list_directory()
    if not (listing.files or listing.subdirectories):
        raise DeployError(f"{outputs} is empty or doesn't exist")
