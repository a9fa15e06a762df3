"""Naming report directories: `<left>-vs-<right>`."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.pudl.builds import Build
from pudl_diff.pudl.tags import parse_release

NAME_SEPARATOR = "-vs-"

_PREFERRED_TAGS = ("v20", "nightly-", "branch-", "")
_MAX_LABEL_LENGTH = 110


def build_directory_names(
    baselines: Mapping[str, DatasetInfo], right: DatasetInfo, build: Build
) -> dict[str, str]:
    """Name each baseline's report directory. Colliding labels get the baseline's name appended."""
    labels = {name: format_left_label(info) for name, info in baselines.items()}
    # Some file systems are case-insensitive.
    label_counts = Counter(label.lower() for label in labels.values())
    suffix = NAME_SEPARATOR + format_right_label(right, build)
    return {
        name: (label if label_counts[label.lower()] == 1 else f"{label}-{name}") + suffix
        for name, label in labels.items()
    }


def format_left_label(info: DatasetInfo) -> str:
    """Return a baseline's git tag, the first 8 characters of its ID, or `baseline`."""
    return _sanitize_first_label(_select_preferred_tag(info), (info.id or "")[:8]) or "baseline"


def format_right_label(info: DatasetInfo, build: Build) -> str:
    """Return a branch build's ID, or else the git tag, `GIT_TAG`, `BUILD_ID` or `local`."""
    branch = build.build_id if build.type == "branch" else None
    return (
        _sanitize_first_label(branch, _select_preferred_tag(info), build.git_tag, build.build_id)
        or "local"
    )


def _select_preferred_tag(info: DatasetInfo) -> str | None:
    """Return the latest tag of the most preferred kind. One commit can have several tags."""
    for prefix in _PREFERRED_TAGS:
        if tags := [tag for tag in info.git_tags or [] if tag.startswith(prefix)]:
            return max(tags, key=lambda tag: (parse_release(tag) or (), tag))
    return None


def _sanitize_first_label(*candidates: str | None) -> str | None:
    """Return the first candidate that is non-empty once sanitized as a URL path segment."""
    for candidate in filter(None, candidates):
        label = re.sub(r"[^A-Za-z0-9._-]+|\.{2,}", "-", candidate).strip(".-")
        if len(label) > _MAX_LABEL_LENGTH:
            digest = hashlib.sha256(label.encode()).hexdigest()[:8]
            return f"{label[: _MAX_LABEL_LENGTH - 9]}-{digest}"
        if label:
            return label
    return None
