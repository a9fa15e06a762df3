"""Reading the history of builds from Python."""

import os

from pudl_diff.datasets.root import Root
from pudl_diff.errors import SettingsError
from pudl_diff.views.history_queries import BuildHistory

__all__ = ["BuildHistory", "open_history"]


def open_history(*paths: str | os.PathLike[str]) -> BuildHistory:
    """Read and merge the history of every report at or under `paths`.

    Args:
        paths: Paths or URLs, each of a report, a build, or a directory of reports or of builds.

    Raises:
        SettingsError: `paths` is empty, or one of them is malformed.
        ReportError: No path has a report, or nothing could be read.

    Examples:
        >>> history = open_history("reports/")  # doctest: +SKIP
        >>> print(history.render("plants", {"plant_id": 3}))  # doctest: +SKIP
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise SettingsError(f"open_history takes one or more paths or URLs, got {paths!r}")
    return BuildHistory.read([Root.at(path) for path in paths])
