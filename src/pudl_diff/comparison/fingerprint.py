"""Recording a build's tables beside its report, so that a deploy can prove they are unchanged."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from pudl_diff.datasets.dataset import Dataset, TableSource
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DatasetError
from pudl_diff.pudl.default_rules import (
    STAMPED_COLUMNS,
    STAMPED_TABLE,
)
from pudl_diff.storage.checksums import is_digest_etag
from pudl_diff.utilities.concurrency import check_cancelled, map_concurrently
from pudl_diff.utilities.formatting import escape_surrogates

_BLOCK_BYTES = 1 << 20
_MAX_STAMPED_BYTES = 1 << 20
# The digests in reports before format 1.4.0 omit these, and must still match their builds.
_UNHASHED_CONSTRAINTS = {"minimum", "maximum", "pattern", "min_length", "max_length", "unique"}


class FileFingerprint(BaseModel):
    """A file's size, and its checksums as in `FileMetadata`. An unreadable file has none."""

    size: int
    etag: str | None = None
    md5: str | None = None
    crc32c: str | None = None


class TableFingerprint(BaseModel):
    """A table's files and its entry in the descriptor."""

    files: dict[str, FileFingerprint]
    """By path relative to the dataset's root."""
    schema_digest: str | None = None
    unstamped_digest: str | None = None
    """The result of `compute_unstamped_digest`, for `STAMPED_TABLE` only."""


class BuildFingerprint(BaseModel):
    """Every table of a report's right side, compared or not."""

    tables: dict[str, TableFingerprint]


def compute_fingerprint(build: Dataset) -> BuildFingerprint:
    """Read each local file once. A remote file is recorded with the checksums of its listing."""
    tables = map_concurrently(
        _fingerprint_table, build.tables.values(), build.root.store.limits.tables
    )
    return BuildFingerprint(tables=dict(zip(build.tables, tables, strict=True)))


def compute_schema_digest(table: TableSource) -> str | None:
    """Hash the descriptor's schema for `table`, without the columns that a deploy stamps."""
    if not (schema := table.declared):
        return None
    if table.name == STAMPED_TABLE:
        fields = [field for field in schema.fields if field.name not in STAMPED_COLUMNS]
        schema = schema.model_copy(update={"fields": fields})
    excluded = {"fields": {"__all__": {"constraints": _UNHASHED_CONSTRAINTS}}}
    return _hash_json(schema.model_dump(mode="json", exclude=excluded, exclude_defaults=True))


def compute_unstamped_digest(root: Root, files: Iterable[FileMetadata]) -> str | None:
    """Hash a small table without `STAMPED_COLUMNS`, regardless of its row order and encoding.

    Returns:
        The digest, or None if a file is unreadable or too large to decode in memory.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    column_types: set[tuple[str, str]] = set()
    rows: list[str] = []
    for file in files:
        if file.size > _MAX_STAMPED_BYTES:
            return None
        try:
            table = pq.ParquetFile(pa.BufferReader(root.read(file))).read()
            table = table.select(sorted({*table.column_names} - {*STAMPED_COLUMNS}))
            rows += map(repr, table.to_pylist())
        except DatasetError, OSError, ValueError, pa.ArrowException:
            return None
        for field in table.schema:
            value_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            column_types.add((field.name, re.sub("large_|_view", "", str(value_type))))
    return _hash_json([sorted(column_types), sorted(rows)])


def _fingerprint_table(table: TableSource) -> TableFingerprint:
    is_stamped = table.name == STAMPED_TABLE
    return TableFingerprint(
        files={escape_surrogates(f.name): _fingerprint_file(table.root, f) for f in table.files},
        schema_digest=compute_schema_digest(table),
        unstamped_digest=compute_unstamped_digest(table.root, table.files) if is_stamped else None,
    )


def _fingerprint_file(root: Root, file: FileMetadata) -> FileFingerprint:
    if not (path := root.find_local_path(file.name)):
        etag = file.etag if is_digest_etag(file.etag) else None
        return FileFingerprint(size=file.size, etag=etag, md5=file.md5, crc32c=file.crc32c)
    crc32c = _compute_crc32c(path)
    if error := root.detect_modification(file):
        raise error
    return FileFingerprint(size=file.size, crc32c=crc32c)


def _compute_crc32c(path: Path) -> str | None:
    """Return the checksum that GCS lists for an upload of `path`, or None if it is unreadable."""
    import google_crc32c

    checksum = google_crc32c.Checksum()
    try:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                check_cancelled()
                checksum.update(block)
    except OSError:
        return None
    return base64.b64encode(checksum.digest()).decode()


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
