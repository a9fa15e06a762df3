"""Reading and replacing the history in an output directory, without losing an entry."""

from collections.abc import Iterator, Sequence

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.history.file import HistoryParser, fetch_history_file, serialize_history
from pudl_diff.history.series import BuildEntry
from pudl_diff.reports.history_archive import ARCHIVE_DIRECTORY, list_archived_files
from pudl_diff.reports.layout import HISTORY_PATH
from pudl_diff.reports.writer import ReportDirectory


def read_current_series(root: Root) -> tuple[list[BuildEntry], str | None]:
    """Return the entries of the history file in `root`, and a warning if it is unreadable."""
    try:
        file = root.stat(HISTORY_PATH)
        return HistoryParser().parse_file(fetch_history_file(root, file)) if file else [], None
    except PudlDiffError as error:
        return [], (
            f"The output directory's history file was moved to {ARCHIVE_DIRECTORY}/, "
            f"because it is unreadable: {format_error(error)}"
        )


def iter_archived_series(root: Root) -> Iterator[tuple[FileMetadata, list[BuildEntry]]]:
    """Yield each readable archived file of the report directory `root`, with its entries."""
    parser = HistoryParser()
    for file in list_archived_files(root):
        try:
            yield file, parser.parse_file(fetch_history_file(root, file))
        except PudlDiffError:
            continue  # the run that archived it reported the error


def store_history(directory: ReportDirectory, entries: Sequence[BuildEntry]) -> None:
    """Write the history file, and archive each stored entry that it neither has nor repeats.

    Raises:
        PudlDiffError: `directory` can't be written.
    """
    content = serialize_history(entries)
    directory.archive_history()
    directory.write_files({HISTORY_PATH: content})
    if not (archives := list(iter_archived_series(directory.root))):
        return
    written = set(map(_get_comparison_key, HistoryParser().parse_file(content)))
    for file, archived in archives:
        remaining = [entry for entry in archived if _get_comparison_key(entry) not in written]
        if not remaining:
            directory.root.delete(file.name)
        elif len(remaining) < len(archived):
            directory.root.write_atomically(file.name, serialize_history(remaining))


def _get_comparison_key(entry: BuildEntry) -> tuple[str, str]:
    """Return a key that is equal for the entries of a comparison and of its reruns."""
    return entry.predecessor.key, entry.build.key
