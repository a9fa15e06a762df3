"""Reading and merging the history of report directories. Failures become warnings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain

from pydantic import ValidationError

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.datasets.root import Root
from pudl_diff.errors import (
    DatasetError,
    PudlDiffError,
    ReportError,
    format_error,
    format_validation_error,
)
from pudl_diff.insights.history.entries import (
    build_entry,
    identify_build,
    is_consecutive,
    is_series_comparison,
)
from pudl_diff.insights.history.file import HistoryParser, fetch_history_file
from pudl_diff.insights.history.series import (
    MAX_BUILD_COUNT,
    NIGHTLY_TAG_PATTERN,
    BuildEntry,
    History,
    merge_entries,
)
from pudl_diff.report_directory.history_archive import HISTORY_SUFFIX
from pudl_diff.report_directory.layout import (
    DETAILS_DIRECTORY,
    HISTORY_PATH,
    REPORT_JSON,
    REPORTS_DIRECTORY,
)
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.concurrency import map_concurrently

_DOWNLOAD_BATCH_SIZE = 8

# catalystcoop.pudl_diff's reports are in `pudl-diff/`.
_REPORT_PARENTS = (REPORTS_DIRECTORY, "pudl-diff")


class HistoryLoader:
    """Accumulates the entries of report directories."""

    def __init__(self) -> None:
        self.directories: list[Root] = []
        """The report directories that were read."""
        self._parser = HistoryParser()
        self.series: dict[str, list[BuildEntry]] = {}
        """The entries that were read, by the URL of their source."""
        self._imported_entries: list[BuildEntry] = []
        self._warnings: list[str] = []

    def add_path(self, root: Root) -> bool:
        """Read every report at or under `root`, and return whether there is any."""
        parent, name = root.split()
        if name.endswith(HISTORY_SUFFIX):
            return self._add_file(parent, name)
        directories, errors = find_report_directories(root)
        self._warnings += [f"History may be missing. {error}" for error in errors]
        has_reports = self._add_directories(directories)
        if not has_reports and not errors:
            cause = (
                f"no directory or {REPORT_JSON} exists at that path"
                if root.store.is_missing_directory(root.url)
                else "the directory contains no report"
            )
            self._warnings.append(f"No history was read from {root}: {cause}.")
        return has_reports

    def add_published_reports(self, dataset_root: Root) -> None:
        """Read the reports that were published beside a dataset, if there are any."""
        try:
            self._add_directories(list_published_reports(dataset_root))
        except PudlDiffError as error:
            self._warnings.append(f"History may be missing. {format_error(error)}")

    def get_history(
        self, select: Callable[[dict[str, list[BuildEntry]]], list[BuildEntry]] | None = None
    ) -> History:
        """Merge all that was read, or the entries that `select` returns for `series`."""
        candidates = select(self.series) if select else list(chain(*self.series.values()))
        imported_ids = set(map(id, self._imported_entries))
        entries = (
            entry
            for entry in candidates
            if id(entry) not in imported_ids or is_consecutive(entry, candidates)
        )
        return History(merge_entries(entries), tuple(dict.fromkeys(self._warnings)))

    def _add_file(self, parent: Root, name: str) -> bool:
        try:
            if (file := parent.stat(name)) is None:
                raise ReportError(f"the history file {name} does not exist")
            content = fetch_history_file(parent, file)
            self.series[(parent / name).url] = self._parser.parse_file(content)
        except PudlDiffError as error:
            self._warnings.append(_describe_read_error(parent / name, error))
            return False
        return True

    def _add_directories(self, directories: Sequence[Root]) -> bool:
        new_directories = [path for path in directories if path not in self.directories]
        for batch in batched(new_directories, _DOWNLOAD_BATCH_SIZE, strict=False):
            contents = map_concurrently(_fetch_file, batch, batch[0].store.limits.report_files)
            for directory, content in zip(batch, contents, strict=True):
                if self._add_directory(directory, content):
                    self.directories.append(directory)
        return any(directory in self.directories for directory in directories)

    def _add_directory(self, directory: Root, content: bytes | PudlDiffError | None) -> bool:
        try:
            if isinstance(content, PudlDiffError):
                raise content
            if content is not None:
                self.series[directory.url] = self._parser.parse_file(content)
                return True
        except PudlDiffError as error:
            self._warnings.append(_describe_read_error(directory, error))
        try:
            if not directory.stat(REPORT_JSON):
                return content is not None
            report = SavedReport.open(directory).report
            if content is None and report.history and report.history.build_count:
                self._warnings.append(_describe_missing_file(directory))
            if entry := import_report(report, directory.split()[1]):
                self._imported_entries.append(entry)
                self.series[directory.url] = [entry]
        except PudlDiffError as error:
            self._warnings.append(f"A report was not imported: {format_error(error)}")
        except ValidationError as error:
            cause = format_validation_error(error)
            self._warnings.append(f"{directory / REPORT_JSON} was not imported: {cause}")
        return True


def import_report(report: PudlDiffReport, directory_name: str) -> BuildEntry | None:
    """Return the entry of a report that has no readable history file, if it enters the series."""
    # The asset names a directory after `GIT_TAG` if the descriptor has no tag.
    left_label, _, right_label = directory_name.rpartition("-vs-")
    if report.history:
        if report.history.entry_label is None:
            return None
        right_label = report.history.entry_label
    elif right_label.startswith("branch-"):
        return None
    left_tag, right_tag = (
        label if left_label and NIGHTLY_TAG_PATTERN.fullmatch(label) else None
        for label in (left_label, right_label)
    )
    left, right = report.left_dataset, report.right_dataset
    is_nightly_job = bool(left_tag and right_tag)
    if not report.history and not is_series_comparison(report, is_nightly_job=is_nightly_job):
        return None
    return build_entry(
        report,
        identify_build(right, f"{right.root} {report.created}", right_tag),
        identify_build(left, f"{left.root} {report.created} left", left_tag),
        patterns={},
    )


def read_saved_history(saved: SavedReport, max_builds: int = MAX_BUILD_COUNT) -> History:
    """Return the last `max_builds` entries of a report's own history file. It raises no error."""
    if not (saved.report.history and saved.report.history.build_count):
        return History()
    try:
        if not (file := saved.root.stat(HISTORY_PATH)):
            return History(warnings=(_describe_missing_file(saved.root),))
        entries = HistoryParser().parse_file(fetch_history_file(saved.root, file), max_builds)
    except PudlDiffError as error:
        return History(warnings=(_describe_read_error(saved.root, error),))
    return History(merge_entries(entries))


def _fetch_file(directory: Root) -> bytes | PudlDiffError | None:
    try:
        file = directory.stat(HISTORY_PATH)
        return fetch_history_file(directory, file) if file else None
    except PudlDiffError as error:
        return error


def _describe_read_error(directory: Root, error: PudlDiffError) -> str:
    return f"Can't read the history in {directory}: {format_error(error)}"


def _describe_missing_file(directory: Root) -> str:
    return f"Can't read the history in {directory}: {HISTORY_PATH} is missing"


def get_build_root(dataset_root: Root) -> Root:
    """Return the directory that contains a dataset's `pudl_diff/`."""
    parent, basename = dataset_root.split()
    return parent if basename == "parquet" or basename.lower().endswith(".zip") else dataset_root


def list_published_reports(dataset_root: Root) -> list[Root]:
    """Return the directories in the `pudl_diff/` beside a dataset, sorted by name.

    It makes one request, and does not check that a directory contains a finished report. A root
    that can't be listed, such as a web server, has none.

    Raises:
        DatasetError: The listing failed.
    """
    reports_root = get_build_root(dataset_root) / REPORTS_DIRECTORY
    if not reports_root.store.is_listable or reports_root.store.is_missing_directory(
        reports_root.url
    ):
        return []
    return [reports_root / name for name in sorted(reports_root.list_directory().subdirectories)]


def find_report_directories(root: Root, depth: int = 1) -> tuple[list[Root], list[str]]:
    """Return the report directories at or under `root`, and an error for each failed listing.

    Args:
        root: A report's JSON or directory, a build, or a directory of reports or of builds.
        depth: How many levels of subdirectories to search, not counting `pudl_diff/`.
    """
    parent, basename = root.split()
    if basename == REPORT_JSON:
        return [parent], []
    if not root.store.is_listable:
        return [root], []
    if root.store.is_missing_directory(root.url):
        return [], []
    try:
        listing = root.list_directory()
    except DatasetError as error:
        return [], [format_error(error)]
    is_report = REPORT_JSON in listing.files or DETAILS_DIRECTORY in listing.subdirectories
    children = [
        (root / name, 1 if name in _REPORT_PARENTS and basename != name else depth - 1)
        for name in sorted(listing.subdirectories)
        if name != DETAILS_DIRECTORY and (depth > 0 or name in _REPORT_PARENTS)
    ]
    results = map_concurrently(
        lambda child: find_report_directories(*child), children, root.store.limits.report_files
    )
    return (
        [*([root] if is_report else []), *(path for paths, _ in results for path in paths)],
        [error for _, errors in results for error in errors],
    )


def iter_published_reports(dataset_root: Root) -> Iterator[SavedReport]:
    """Yield the readable reports beside a dataset, opening each on demand. It raises no error."""
    with suppress(PudlDiffError):
        for directory in list_published_reports(dataset_root):
            with suppress(PudlDiffError):
                yield SavedReport.open(directory)
