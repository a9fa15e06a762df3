"""Locate Parquet footers, and load them in bounded memory. pyarrow loads on first use.

A parsed footer takes 10 to 30 times its size on disk. One that is too large is split between row
groups into several valid footers, which are parsed on demand. Neither decoder can do that, so this
module skips through the Thrift compact encoding to find the boundaries.
"""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pudl_diff.parquet import thrift

# pyarrow and Polars each keep a parsed copy of every column chunk's metadata.
PARSED_CHUNK_BYTES = 1600
MAX_FOOTER_EXPANSION = 40

PARQUET_MAGIC = b"PAR1"

_ENCRYPTED_MAGIC = b"PARE"
_TAIL_BYTES = 16 << 10
_TRAILER_BYTES = 8
_MAX_SEGMENT_CHUNKS = 4000
_ARROW_SCHEMA_KEY = b"\x0cARROW:schema\x18"

# The ids of FileMetaData's fields.
_SCHEMA_FIELD, _ROW_GROUPS_FIELD = 2, 4


@dataclass(frozen=True)
class Footer:
    """A file's footer, or a segment of it with consecutive row groups.

    Its encoding is `prefix`, then `size_bytes` of the file from `offset`, then `suffix`.
    """

    path: Path
    offset: int
    size_bytes: int
    prefix: bytes = b""
    suffix: bytes = b""

    @property
    def is_segment(self) -> bool:
        """Whether it describes only some of the file's row groups."""
        return bool(self.prefix)

    def parse(self, arrow_schema: Any = None) -> tuple[Any, Any]:
        """Return pyarrow's `FileMetaData` and Arrow schema.

        Args:
            arrow_schema: Replaces the Arrow schema that the writer embedded in the footer.
        """
        import pyarrow as pa
        import pyarrow.parquet as pq

        data = self.prefix + _read_range(self.path, self.offset, self.size_bytes) + self.suffix
        if arrow_schema is not None and _ARROW_SCHEMA_KEY in data:
            start = data.rindex(_ARROW_SCHEMA_KEY) + len(_ARROW_SCHEMA_KEY)
            value = base64.b64encode(arrow_schema.serialize())
            end = thrift.skip_value(data, start, thrift.BINARY)
            data = data[:start] + thrift.encode_varint(len(value)) + value + data[end:]
        trailer = len(data).to_bytes(4, "little") + PARQUET_MAGIC
        file = pq.ParquetFile(pa.BufferReader(b"".join([PARQUET_MAGIC, data, trailer])))
        return file.metadata, file.schema_arrow


def locate_footer(path: Path) -> Footer:
    """Return the whole footer of the file at `path`, without reading it.

    Raises:
        OSError: The file is unreadable, is not Parquet, or has an encrypted footer.
    """
    file_bytes = path.stat().st_size
    trailer = _read_range(path, max(file_bytes - _TRAILER_BYTES, 0), _TRAILER_BYTES)
    if trailer.endswith(_ENCRYPTED_MAGIC):
        raise OSError("the file is encrypted")
    if (size_bytes := _parse_footer_size(trailer, file_bytes)) is None:
        raise OSError(
            f"no Parquet footer ends at byte {file_bytes:,}: "
            "the file is truncated or is not a Parquet file"
        )
    return Footer(path, file_bytes - _TRAILER_BYTES - size_bytes, size_bytes)


def read_footer(
    read_range: Callable[[tuple[int, int]], bytes], file_bytes: int, tail_bytes: int = _TAIL_BYTES
) -> bytes:
    """Return a Parquet file's metadata, metadata length and magic number, or else its tail."""
    tail = read_range((max(file_bytes - tail_bytes, 0), file_bytes))
    if (size_bytes := _parse_footer_size(tail, file_bytes)) is None:
        return tail
    if (length := size_bytes + _TRAILER_BYTES) > len(tail):
        return read_range((file_bytes - length, file_bytes - len(tail))) + tail
    return tail[-length:]


def split_footer(footer: Footer, max_parsed_bytes: int) -> Iterator[Footer]:
    """Yield `footer`, or its segments if parsing it would take over `max_parsed_bytes`.

    Raises:
        OSError: The footer is unreadable or corrupt.
    """
    if footer.size_bytes * MAX_FOOTER_EXPANSION <= max_parsed_bytes:
        yield footer
        return
    data = _read_range(footer.path, footer.offset, footer.size_bytes)
    try:
        position = field_id = 0
        column_count = 1
        while True:
            field_type = data[position] & 0x0F
            field_id += data[position] >> 4
            position += 1
            if field_id == _ROW_GROUPS_FIELD:
                break
            if field_id == _SCHEMA_FIELD:
                column_count = thrift.read_list_header(data, position)[0] - 1 or 1
            position = thrift.skip_value(data, position, field_type)
        prefix = data[:position]
        row_group_count, position = thrift.read_list_header(data, position)
        parsed_bytes = row_group_count * column_count * PARSED_CHUNK_BYTES + 2 * len(data)
        if row_group_count < 2 or parsed_bytes <= max_parsed_bytes:
            yield footer
            return
        max_chunks = min(_MAX_SEGMENT_CHUNKS, max_parsed_bytes // PARSED_CHUNK_BYTES // 4)
        segment_length = max(max_chunks // column_count, 1)
        segments = []
        for first_index in range(0, row_group_count, segment_length):
            count, start = min(segment_length, row_group_count - first_index), position
            for _ in range(count):
                position = thrift.skip_struct(data, position)
            list_header = bytes([0xF0 | thrift.STRUCT]) + thrift.encode_varint(count)
            segments.append((footer.offset + start, position - start, prefix + list_header))
    except (IndexError, RecursionError) as error:
        raise OSError(f"the footer at offset {footer.offset:,} is corrupt") from error
    suffix = data[position:]
    del data
    yield from (Footer(footer.path, *segment, suffix) for segment in segments)


def _parse_footer_size(tail: bytes, file_bytes: int) -> int | None:
    """Return the metadata length that a file's `tail` declares, or None if it is not Parquet."""
    size_bytes = int.from_bytes(tail[-_TRAILER_BYTES:-4], "little")
    is_valid = tail.endswith(PARQUET_MAGIC) and size_bytes + _TRAILER_BYTES <= file_bytes
    return size_bytes if is_valid else None


def _read_range(path: Path, offset: int, size_bytes: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size_bytes)
