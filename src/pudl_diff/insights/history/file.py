"""The history file: Zstandard-compressed JSON Lines, with a header and one line for each build."""

import re
from collections.abc import Iterator, Sequence
from compression import zstd
from dataclasses import replace

from pydantic import ValidationError

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import PudlDiffError, ReportError, format_error, format_validation_error
from pudl_diff.insights.history.series import MAX_BUILD_COUNT, NIGHTLY_TAG_PATTERN, BuildEntry
from pudl_diff.report_directory.history_archive import (
    ARCHIVE_DIRECTORY,
    HISTORY_HEADER,
    list_archived_files,
)
from pudl_diff.report_directory.layout import HISTORY_PATH
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import LOCAL_BUILD
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.utilities.formatting import format_bytes

MAX_HISTORY_BYTES = 100_000_000
"""The limit on the file's size, both compressed and decompressed."""

_QUOTED_LABEL_PATTERN = re.compile(r"(?<= Its last entry is ).*(?=\.$)", re.DOTALL)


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
        PudlDiffError: `file` can't be read, or is over `MAX_HISTORY_BYTES`.
    """
    if file.size > MAX_HISTORY_BYTES:
        raise ReportError(
            f"the history file has {format_bytes(file.size)}; "
            f"the limit is {format_bytes(MAX_HISTORY_BYTES)}"
        )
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
        text = _decompress(content)
        header, *lines = text.split(b"\n", MAX_BUILD_COUNT + 1)
        if header != HISTORY_HEADER:
            raise ReportError(
                f"the history file's header is {header[:100].decode(errors='replace')!r}; "
                f"expected {HISTORY_HEADER.decode()!r}"
            )
        if not text.endswith(b"\n"):
            raise ReportError(f"the history file ends with {text[-1:]!r}; expected a newline")
        if lines.pop():
            raise ReportError(
                f"the history file has {text.count(b'\n') - 1:,} builds; "
                f"the limit is {MAX_BUILD_COUNT}"
            )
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
        raise ReportError(
            f"the history file decompresses to over the limit of {format_bytes(MAX_HISTORY_BYTES)}"
        )
    if not decompressor.eof:
        raise ReportError(f"the history file is truncated after {len(content):,} bytes")
    if trailing_count := len(decompressor.unused_data):
        raise ReportError(f"the history file has {trailing_count:,} trailing bytes; expected 0")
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

    The asset's directories are uploaded with the build, so their files have only public labels.

    Raises:
        PudlDiffError: `directory` can't be written.
    """

    def redact_entries(series: Sequence[BuildEntry]) -> list[BuildEntry]:
        return [e.redact_labels() if directory.producer == "asset" else e for e in series]

    content = serialize_history(redact_entries(entries))
    directory.archive_history()
    directory.write_files({HISTORY_PATH: content})
    if not (archives := list(iter_archived_series(directory.root))):
        return
    written = set(map(_get_comparison_key, HistoryParser().parse_file(content)))
    for file, archived in archives:
        remaining = redact_entries([e for e in archived if _get_comparison_key(e) not in written])
        if not remaining:
            directory.root.delete(file.name)
        elif remaining != archived:
            directory.root.write_atomically(file.name, serialize_history(remaining))


def redact_history(saved: SavedReport) -> SavedReport:
    """Return `saved` without any directory's name in the labels of its history, for `copy_to`.

    An unreadable history file may contain such names, so the copy omits it.
    """
    entries, read_warning = read_current_series(saved.root)
    content = None
    if not read_warning and saved.root.stat(HISTORY_PATH):
        content = serialize_history([entry.redact_labels() for entry in entries])
    report = saved.report
    if summary := report.history:
        labels = {b.label: b.public_label for e in entries for b in (e.predecessor, e.build)}
        entry_label = summary.entry_label
        if entry_label and not NIGHTLY_TAG_PATTERN.fullmatch(entry_label):
            entry_label = labels.get(entry_label, LOCAL_BUILD)
        # The warnings of format 1.3.0 quote labels.
        warnings = [
            _QUOTED_LABEL_PATTERN.sub(lambda match: labels.get(match[0], "unknown"), warning)
            for warning in summary.warnings
        ]
        summary = summary.model_copy(update={"entry_label": entry_label, "warnings": warnings})
        report = report.model_copy(update={"history": summary})
    return replace(saved, report=report, replaced_files={HISTORY_PATH: content})


def _get_comparison_key(entry: BuildEntry) -> tuple[str, str]:
    """Return a key that is equal for the entries of a comparison and of its reruns."""
    return entry.predecessor.key, entry.build.key
