"""The prefixes of the public buckets that receive a build's reports."""

from typing import NamedTuple

from pudl_diff.config import defaults
from pudl_diff.config.flags import read_flag
from pudl_diff.errors import SettingsError
from pudl_diff.pudl.report_names import NAME_SEPARATOR
from pudl_diff.pudl.tags import parse_build_type, parse_release


class DestinationPrefix(NamedTuple):
    """A key prefix in a public bucket."""

    path: str
    is_version: bool = False
    """Whether it belongs to one release. Each deploy refills the other, rolling prefixes."""
    is_write_once: bool = False


def select_public_buckets(
    git_tag: str, *, deploy_gcs: bool | None = None, deploy_s3: bool | None = None
) -> list[str]:
    """Return the URLs of the public buckets to which PUDL deploys the build tagged `git_tag`.

    Args:
        deploy_gcs: None selects `DEPLOY_TO_GCS`, or else true.
        deploy_s3: None selects `DEPLOY_TO_S3`, or else true except for a branch build.

    Raises:
        SettingsError: A variable is not a boolean.
    """
    if deploy_gcs is None:
        deploy_gcs = read_flag("DEPLOY_TO_GCS") is not False
    if deploy_s3 is None and (deploy_s3 := read_flag("DEPLOY_TO_S3")) is None:
        deploy_s3 = parse_build_type(git_tag) != "branch"
    buckets = {f"gs://{defaults.PUBLIC_BUCKET}": deploy_gcs, defaults.PUBLIC_ROOT: deploy_s3}
    return [url for url, is_enabled in buckets.items() if is_enabled]


def get_destination_prefixes(git_tag: str, environment: str) -> list[DestinationPrefix]:
    """Return the prefixes that receive a build's reports, with any version prefix first.

    Raises:
        SettingsError: `git_tag` or `environment` is invalid, or a branch build is to go to
            production.
    """
    if environment not in ("staging", "production"):
        raise SettingsError(f"environment must be staging or production, got {environment!r}")
    is_production = environment == "production"
    parent_prefix = "" if is_production else "staging/"
    match parse_build_type(git_tag):
        case "stable":
            return [
                DestinationPrefix(parent_prefix + git_tag, True, is_production),
                DestinationPrefix(f"{parent_prefix}stable"),
            ]
        case "branch" if is_production:
            raise SettingsError(f"{git_tag} is a branch build, which can only go to staging")
        case "nightly" | "branch":
            return [DestinationPrefix(f"{parent_prefix}nightly")]
    raise SettingsError(
        f"{git_tag!r} is not a tag that can be deployed: those are vYYYY.M.N, "
        "nightly-YYYY-MM-DD and branch-YYYY-MM-DD-HHMM-<sha>-<branch>"
    )


def is_from_later_build(report_name: str, git_tag: str) -> bool:
    """Whether a report directory is about a later release, or a later nightly, than this one."""
    report_tag = report_name.rpartition(NAME_SEPARATOR)[2]
    if (release := parse_release(git_tag)) and (report_release := parse_release(report_tag)):
        return report_release[:3] > release[:3]
    return (
        parse_build_type(git_tag) == parse_build_type(report_tag) == "nightly"
        and report_tag > git_tag
    )
