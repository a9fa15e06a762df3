"""The history file: Zstandard-compressed JSON Lines, with a header and one line for each build."""

from collections.abc import Sequence
from compression import zstd

from pydantic import ValidationError

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import ReportError, format_error, format_validation_error
from pudl_diff.formatting import format_bytes
from pudl_diff.history.series import MAX_BUILD_COUNT, BuildEntry
from pudl_diff.reports.history_archive import HISTORY_HEADER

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
