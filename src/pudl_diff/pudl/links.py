"""Links to PUDL's commits and documentation, for a report on PUDL's data."""

import re
from typing import NamedTuple
from urllib.parse import quote

from pudl_diff.dataset_report.dataset import DatasetInfo, PudlDiffReport

_REPOSITORY_URL = "https://github.com/catalyst-cooperative/pudl"
_PREVIEW_URL = "https://data.catalyst.coop/preview/pudl"
_DOCS_URL = "https://docs.catalyst.coop/pudl/en"
_COMMIT_PATTERN = re.compile(r"[0-9a-f]{7,64}")
_RELEASE_PATTERN = re.compile(r"v[0-9]{4}\.[0-9]+\.[0-9]+")
_PUDL_TABLE_PATTERN = re.compile(r"_?(core|out)_[a-z0-9_]+__[a-z0-9_]+")


class Link(NamedTuple):
    """A hyperlink."""

    text: str
    url: str


def build_commit_link(dataset: DatasetInfo) -> Link | None:
    """Link to the PUDL commit that built `dataset`, or return None if it has no valid `git_sha`."""
    sha = dataset.git_sha
    return (
        Link(sha[:9], f"{_REPOSITORY_URL}/commit/{sha}")
        if sha and _COMMIT_PATTERN.fullmatch(sha)
        else None
    )


def build_commit_range_link(report: PudlDiffReport) -> Link | None:
    """Link to the commits between the two builds, or return None without two distinct commits."""
    left, right = report.left_dataset, report.right_dataset
    if not (build_commit_link(left) and build_commit_link(right)) or left.git_sha == right.git_sha:
        return None
    return Link(
        "Commits between them", f"{_REPOSITORY_URL}/compare/{left.git_sha}...{right.git_sha}"
    )


def build_table_links(report: PudlDiffReport, name: str) -> list[Link]:
    """Link to the documentation and preview of table `name`, if it follows PUDL's naming scheme."""
    if not _PUDL_TABLE_PATTERN.fullmatch(name):
        return []
    version = next(
        filter(_RELEASE_PATTERN.fullmatch, report.right_dataset.git_tags or []), "nightly"
    )
    anchor = re.sub("_+", "-", name).strip("-")
    return [
        Link("Documentation", f"{_DOCS_URL}/{version}/data_dictionaries/pudl_db.html#{anchor}"),
        Link("Preview the data", f"{_PREVIEW_URL}/{name}"),
    ]


def build_file_link(text: str, path: str, base_url: str = "") -> Link:
    """Link to a file of the report directory.

    Args:
        text: The link's text.
        path: The file's relative path. It is percent-encoded, so it can't be parsed as a scheme
            or a query.
        base_url: The directory's URL with a trailing slash, or "" for a relative link.
    """
    return Link(text, (base_url or "./") + quote(path, errors="surrogateescape"))
