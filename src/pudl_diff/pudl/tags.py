"""Parsing PUDL's git tags: build types and release order."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast

type BuildType = Literal["nightly", "branch", "stable", "local"]

_RELEASE = re.compile(r"v(20\d\d)\.(0?[1-9]|1[0-2])\.(\d{1,6})", re.ASCII)
_DATE = r"\d{4}-\d\d-\d\d"
_NIGHTLY = re.compile(rf"nightly-{_DATE}", re.ASCII)
_BRANCH = re.compile(rf"branch-{_DATE}-.+", re.ASCII)
_BUILD_ID = re.compile(rf"(nightly|branch|stable)-{_DATE}-.+", re.ASCII)


class Release(NamedTuple):
    """A `vYYYY.M.N` tag. Releases sort by number, so 2026.10 follows 2026.9."""

    year: int
    month: int
    number: int
    tag: str
    """The original tag, which is also the release's prefix in the public buckets."""


def parse_release(tag: str) -> Release | None:
    """Parse a release tag, or return None for any other tag."""
    match = _RELEASE.fullmatch(tag)
    return Release(int(match[1]), int(match[2]), int(match[3]), tag) if match else None


def find_previous_release(release: Release, tags: Iterable[str]) -> Release | None:
    """Return the latest release in `tags` that precedes `release`. Other tags are ignored."""
    releases = filter(None, map(parse_release, tags))
    return max((other for other in releases if other[:3] < release[:3]), default=None)


def parse_build_type(git_tag: str | None) -> BuildType:
    """Return the build type of a `GIT_TAG`, or `local` if it is unset or unrecognized."""
    tag = git_tag or ""
    if _NIGHTLY.fullmatch(tag):
        return "nightly"
    if _BRANCH.fullmatch(tag):
        return "branch"
    return "stable" if parse_release(tag) else "local"


def parse_build_id_type(build_id: str | None) -> BuildType:
    """Return the build type of a `BUILD_ID`, or `local` if it is unset or unrecognized."""
    match = _BUILD_ID.fullmatch(build_id or "")
    return cast("BuildType", match[1]) if match else "local"
