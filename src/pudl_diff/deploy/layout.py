"""Finding the report directories in a build or in a public prefix."""

from collections.abc import Iterable

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DeployError
from pudl_diff.reports.layout import REPORT_JSON, REPORTS_DIRECTORY

TEMPORARY_DIRECTORY = f"{REPORTS_DIRECTORY}/.interim"
"""Contains the journal and the partial files of each unfinished deploy."""


def list_report_files(root: Root) -> dict[str, FileMetadata]:
    """Return every file under `pudl_diff/`, by path relative to `root`.

    Raises:
        DeployError: There is a symbolic link, through which unrelated files would be published
            or deleted.
    """
    directory = root / REPORTS_DIRECTORY
    if link := directory.find_symlink():
        raise DeployError(
            f"{link} is a symbolic link, which may resolve outside {directory}: remove it"
        )
    return root.walk(REPORTS_DIRECTORY)


def get_report_directory_name(name: str) -> str | None:
    """Return the subdirectory of `pudl_diff/` that contains the file `name`, or None."""
    segments = name.split("/")
    return segments[1] if len(segments) > 2 else None


def get_report_json_path(directory: str) -> str:
    """Return the path of the file that marks a report directory as finished."""
    return f"{REPORTS_DIRECTORY}/{directory}/{REPORT_JSON}"


def list_complete_reports(names: Iterable[str]) -> list[str]:
    """Return the sorted names of the report directories whose JSON is in `names`."""
    return sorted(
        directory
        for name in names
        if (directory := get_report_directory_name(name))
        and name == get_report_json_path(directory)
    )
