"""Predicting, from Parquet footers, which bytes of a remote file a local file already has.

Footers are walked as Thrift, not parsed by pyarrow, which would take 10 to 30 times their size in
memory, and would abort the process on an encrypted column.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pudl_diff.parquet import thrift
from pudl_diff.storage.base import ByteRange
from pudl_diff.utilities.concurrency import check_cancelled

# The ids of Thrift fields: in FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_ROW_GROUPS = 4
_COLUMNS = 1
_METADATA = 3
_VALUE_COUNT, _COMPRESSED_SIZE, _DATA_PAGE_OFFSET, _DICTIONARY_PAGE_OFFSET = 5, 7, 9, 11
# Type, encodings, path, codec, value count, both sizes and statistics.
_CONTENT_FIELDS = frozenset({1, 2, 3, 4, 5, 6, 7, 12})
# In PageHeader, and in both versions of its DataPageHeader.
_PAGE_SIZE, _DATA_PAGE_V1, _DATA_PAGE_V2 = 3, 5, 8
_PAGE_VALUE_COUNT = 1

_MAX_PAGE_HEADER_BYTES = 16 << 10
_MAX_FILE_BYTES = 1 << 43  # a corrupt offset must still be valid for `seek`


class _Chunk(NamedTuple):
    row_group: int
    column: int
    start: int
    data_start: int
    """The offset of its first data page, which follows any dictionary page."""
    stop: int
    value_count: int
    signature: int
    """A hash of the metadata that does not depend on the chunk's position."""
    footer_ranges: tuple[ByteRange, ...]
    """Its ColumnChunk and ColumnMetaData structs, as offsets in the footer."""


class ReuseCandidate(NamedTuple):
    """A range of the remote file, and where a local file probably has the same bytes."""

    start: int
    stop: int
    column: int
    source_path: Path
    source_offset: int
    suffix: bytes = b""
    """The last bytes of the range, which follow the chunk itself and come from the footer."""
    is_partial: bool = False
    """Whether it is only some pages of a chunk, so that no statistics support it."""


class ReusePlan(NamedTuple):
    """The candidates for one remote file, sorted by offset and disjoint."""

    candidates: list[ReuseCandidate]
    changed_columns: set[int]
    """The columns that have no match in a row group where other columns have one."""


def plan_chunk_reuse(
    remote_footer: bytes, data_bytes: int, local_footers: Mapping[Path, bytes]
) -> ReusePlan:
    """Match each remote chunk with a local one that has the same sizes and statistics.

    Args:
        remote_footer: The remote file's footer. A malformed footer gives no match.
        data_bytes: The offset of that footer in its file.
        local_footers: The footer of each local file, in order of preference.
    """
    chunks = sorted(_list_chunks(remote_footer), key=lambda chunk: chunk.start)
    next_offsets = [*(chunk.start for chunk in chunks[1:]), data_bytes]
    sources: dict[int, tuple[Path, int]] = {}
    page_candidates: dict[int, list[ReuseCandidate]] = {}
    for path, footer in local_footers.items():
        local_chunks = _list_chunks(footer)
        matches = _match_chunks(chunks, local_chunks)
        sources = {start: (path, offset) for start, offset in matches} | sources
        page_candidates = dict(_match_leading_pages(chunks, local_chunks, path)) | page_candidates
    candidates, unmatched_chunks, matched_row_groups = [], [], set()
    for chunk, next_offset in zip(chunks, next_offsets, strict=False):
        if not chunk.stop <= next_offset <= data_bytes:
            continue
        if not (source := sources.get(chunk.start)):
            unmatched_chunks.append(chunk)
            candidates += page_candidates.get(chunk.start, [])
            continue
        # Polars and older pyarrow repeat a chunk's metadata after it. Fetching that would take one
        # request for each chunk.
        copies = (remote_footer[start:stop] for start, stop in chunk.footer_ranges)
        suffix = next((copy for copy in copies if len(copy) == next_offset - chunk.stop), b"")
        candidates.append(
            ReuseCandidate(chunk.start, chunk.stop + len(suffix), chunk.column, *source, suffix)
        )
        matched_row_groups.add(chunk.row_group)
    return ReusePlan(
        candidates, {c.column for c in unmatched_chunks if c.row_group in matched_row_groups}
    )


def _match_chunks(
    remote_chunks: list[_Chunk], local_chunks: list[_Chunk]
) -> Iterator[tuple[int, int]]:
    """Yield the remote and the local offset of each match.

    Several local chunks can have one signature. The match must then be in the row group that the
    remote row group's unambiguous chunks point to, or else in the one with the same index.
    """
    counts = Counter(chunk.signature for chunk in local_chunks)
    unique_chunks = {c.signature: c for c in local_chunks if counts[c.signature] == 1}
    chunks_by_row_group = {(c.signature, c.row_group): c for c in local_chunks}
    local_row_groups = {
        chunk.row_group: unique_chunks[chunk.signature].row_group
        for chunk in remote_chunks
        if chunk.signature in unique_chunks
    }
    for chunk in remote_chunks:
        key = chunk.signature, local_row_groups.get(chunk.row_group, chunk.row_group)
        if match := unique_chunks.get(chunk.signature) or chunks_by_row_group.get(key):
            yield chunk.start, match.start


def _match_leading_pages(
    remote_chunks: list[_Chunk], local_chunks: list[_Chunk], path: Path
) -> Iterator[tuple[int, list[ReuseCandidate]]]:
    """Yield the offset of each remote chunk that rows were appended to, and its reusable pages.

    Appending extends the last row group, which can be most of a file, but keeps its full pages.
    """
    if not (remote_chunks and local_chunks):
        return
    row_group = min(max(c.row_group for c in chunks) for chunks in (remote_chunks, local_chunks))
    counterparts = {chunk.column: chunk for chunk in local_chunks if chunk.row_group == row_group}
    for chunk in remote_chunks:
        local = counterparts.get(chunk.column) if chunk.row_group == row_group else None
        if not local or local.value_count == chunk.value_count:
            continue
        spans = []
        if 0 < chunk.data_start - chunk.start == local.data_start - local.start:
            spans.append((chunk.start, chunk.data_start, local.start))
        stop = chunk.data_start + _measure_full_pages(path, local, chunk.value_count)
        if chunk.data_start < stop <= chunk.stop:
            spans.append((chunk.data_start, stop, local.data_start))
        candidates = [
            ReuseCandidate(start, stop, chunk.column, path, offset, is_partial=True)
            for start, stop, offset in spans
        ]
        yield chunk.start, candidates


def _measure_full_pages(path: Path, chunk: _Chunk, max_value_count: int) -> int:
    """Return the size of the data pages, except the last, within the first `max_value_count`."""
    position, value_count = chunk.data_start, 0
    with path.open("rb") as file, suppress(IndexError, KeyError, RecursionError):
        while True:
            file.seek(position)
            header = file.read(_MAX_PAGE_HEADER_BYTES)
            fields, header_bytes = thrift.locate_fields(header, 0)
            data_header = (fields.get(_DATA_PAGE_V1) or fields[_DATA_PAGE_V2])[0]
            count_position = thrift.find_field(header, data_header, _PAGE_VALUE_COUNT)
            value_count += thrift.read_integer(header, count_position)
            page_stop = position + header_bytes + thrift.read_integer(header, fields[_PAGE_SIZE][0])
            if value_count > max_value_count or not position < page_stop < chunk.stop:
                break
            position = page_stop
    return position - chunk.data_start


def _list_chunks(footer: bytes) -> list[_Chunk]:
    try:
        return list(_iter_chunks(footer))
    except IndexError, RecursionError:
        return []


def _iter_chunks(footer: bytes) -> Iterator[_Chunk]:
    position = thrift.find_field(footer, 0, _ROW_GROUPS)
    row_group_count, position = thrift.read_list_header(footer, position)
    for row_group in range(row_group_count):
        check_cancelled()
        columns_position = thrift.find_field(footer, position, _COLUMNS)
        column_count, position = thrift.read_list_header(footer, columns_position)
        for column in range(column_count):
            chunk_start = position
            chunk_fields, position = thrift.locate_fields(footer, position)
            if _METADATA not in chunk_fields:  # it is encrypted
                continue
            fields, _ = thrift.locate_fields(footer, chunk_fields[_METADATA][0])
            value_count, size_bytes, data_start, dictionary_start = (
                thrift.read_integer(footer, fields[i][0]) if i in fields else 0
                for i in (
                    _VALUE_COUNT,
                    _COMPRESSED_SIZE,
                    _DATA_PAGE_OFFSET,
                    _DICTIONARY_PAGE_OFFSET,
                )
            )
            start = min(data_start, dictionary_start or data_start)
            stop = start + size_bytes
            signature = hash(
                tuple(footer[slice(*fields[i])] for i in fields if i in _CONTENT_FIELDS)
            )
            footer_ranges = (chunk_start, position), chunk_fields[_METADATA]
            if 0 < start <= data_start < stop <= _MAX_FILE_BYTES:
                yield _Chunk(
                    row_group,
                    column,
                    start,
                    data_start,
                    stop,
                    value_count,
                    signature,
                    footer_ranges,
                )
        position = thrift.skip_struct(footer, position)  # the row group's remaining fields
