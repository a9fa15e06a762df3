"""Writing and removing the index of a report root, without touching a user's files."""

from collections.abc import Mapping, Sequence

from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.views.report_index import INDEX_FILES, is_generated_index_file, render_index_files


def list_index_files(report_root: Root) -> list[str]:
    """Return the names of the index files in `report_root` that a run wrote."""
    return [name for name in INDEX_FILES if is_generated_index_file(report_root, name)]


def remove_index(report_root: Root) -> None:
    """Delete the index files that a run wrote, because the reports are about to change."""
    if report_root.store.is_writable:
        for name in list_index_files(report_root):
            report_root.delete(name)


def write_index(
    report_root: Root, reports: Mapping[str, SavedReport], errors: Sequence[str]
) -> dict[str, Root]:
    """Write each index file whose name is unused, and return their locations by name."""
    locations = {}
    for name, content in render_index_files(reports, errors).items():
        if not report_root.has_entry(name):
            report_root.write_atomically(name, content)
            locations[name] = report_root / name
    return locations
