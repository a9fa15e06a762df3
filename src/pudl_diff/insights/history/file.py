"""The history file: Zstandard-compressed JSON Lines, with a header and one line for each build."""

from collections.abc import Iterator, Sequence
from compression import zstd

from pydantic import ValidationError

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import PudlDiffError, ReportError, format_error, format_validation_error
from pudl_diff.insights.history.series import MAX_BUILD_COUNT, BuildEntry
from pudl_diff.report_directory.history_archive import (
    ARCHIVE_DIRECTORY,
    HISTORY_HEADER,
    list_archived_files,
)
from pudl_diff.report_directory.layout import HISTORY_PATH
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.utilities.formatting import format_bytes

MAX_HISTORY_BYTES = 100_000_000
"""The limit on the file's size, both compressed and decompressed."""


def serialize_history(entries: Sequence[BuildEntry]) -> bytes:
    """Return the file for `entries`, without the oldest ones if it would exceed the size limit."""
    lines = []
    remaining_bytes = MAX_HISTORY_BYTES - len(HISTORY_HEADER) - 1
    for entry in reversed(entries):
        remaining_bytes -= len(entry.serialized) + 1
        if remaining_bytes < 0:
            break
        lines.append(entry.serialized)
    text = b"\n".join([HISTORY_HEADER, *reversed(lines), b""])
    return zstd.compress(text, options={zstd.CompressionParameter.checksum_flag: 1})


def fetch_history_file(root: Root, file: FileMetadata) -> bytes:
    """Return the compressed contents of `file`.

    Raises:
        PudlDiffError: It can't be read, or is over `MAX_HISTORY_BYTES`.
    """
    if file.size > MAX_HISTORY_BYTES:
        raise ReportError(f"it is over the limit of {format_bytes(MAX_HISTORY_BYTES)}")
    return root.read(file)


class HistoryParser:
    """Parses history files. A line that several files share is parsed once."""

    def __init__(self) -> None:
        self._entries: dict[bytes, BuildEntry] = {}

    def parse_file(self, content: bytes, max_builds: int = MAX_BUILD_COUNT) -> list[BuildEntry]:
        """Return the last `max_builds` entries of a compressed file.

        Raises:
            ReportError: `content` is damaged, too large, or of another format version.
        """
        header, *lines = _decompress(content).split(b"\n", MAX_BUILD_COUNT + 1)
        if header != HISTORY_HEADER:
            raise ReportError(f"its first line is not {HISTORY_HEADER.decode()}")
        if not lines or lines.pop():
            raise ReportError(f"it has over {MAX_BUILD_COUNT} builds, or no final newline")
        return [self._parse_line(line) for line in lines[-max_builds:]]

    def _parse_line(self, line: bytes) -> BuildEntry:
        if (entry := self._entries.get(line)) is None:
            try:
                entry = self._entries[line] = BuildEntry.model_validate_json(line)
            except ValidationError as error:
                raise ReportError(format_validation_error(error)) from error
            # Saving the original line is faster, and keeps the fields of later releases.
            entry.__dict__["serialized"] = line
        return entry


def _decompress(content: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        text = decompressor.decompress(content, MAX_HISTORY_BYTES + 1)
    except zstd.ZstdError as error:
        raise ReportError(format_error(error)) from error
    if len(text) > MAX_HISTORY_BYTES:
        raise ReportError(f"it expands to over the limit of {format_bytes(MAX_HISTORY_BYTES)}")
    if not decompressor.eof or decompressor.unused_data:
        raise ReportError("it is truncated, or has trailing bytes")
    return text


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
