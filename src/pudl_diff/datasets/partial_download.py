"""Downloading one bucket object in steps, with local bytes in place of unchanged column chunks."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path

from pudl_diff.datasets.chunk_reuse import ReuseCandidate, plan_chunk_reuse
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.parquet.footer import PARQUET_MAGIC, read_footer
from pudl_diff.storage.base import ByteRange
from pudl_diff.storage.checksums import LocalChecksums
from pudl_diff.storage.object_store import download_ranges
from pudl_diff.utilities.concurrency import check_cancelled

MIN_REUSE_BYTES = 64 << 10
"""A smaller file is not worth the extra requests."""

_MAX_REUSE_FOOTER_BYTES = 50_000_000
_BLOCK_BYTES = 1 << 20
_PROBE_BYTES = 1024
_MAX_COALESCED_GAP_BYTES = 256 << 10
_COALESCING_OVERHEAD = 0.005
"""The fraction of a file that may be fetched only to save requests."""


class PartialDownload:
    """A sparse copy of a pinned object at `path`. No byte of it is requested twice."""

    def __init__(self, root: Root, file: FileMetadata, path: Path) -> None:
        self._root, self._file, self._path = root, file, path
        self._fetched_ranges: list[ByteRange] = []
        self.get_part_size = cache(partial(root.get_first_part_size, file.name))
        with path.open("wb") as output:
            output.truncate(file.size)

    def has_same_footer(self, local_path: Path) -> bool:
        """Return whether the object has the same size and footer as a local file."""
        size_bytes = self._file.size
        if size_bytes != local_path.stat().st_size:
            return False
        footer = _read_local_footer(local_path)
        return self._read((size_bytes - len(footer), size_bytes)) == footer

    def complete(self, reference_paths: Sequence[Path]) -> None:
        """Make `path` a verified copy, using the column chunks that `reference_paths` have too."""
        if not (reference_paths and self._assemble(reference_paths)):
            self._fetch([(0, self._file.size)])
            self._root.finish_download(self._file, self._path)

    def _assemble(self, reference_paths: Sequence[Path]) -> bool:
        """Return whether local and fetched bytes together reproduced the store's checksum."""
        size_bytes = self._file.size
        if size_bytes < MIN_REUSE_BYTES or not self._root.has_cryptographic_checksum(self._file):
            return False
        local_footers = {
            path: footer
            for path in reference_paths
            if _is_usable_footer(footer := _read_local_footer(path))
        }
        if not local_footers:
            return False
        footer = read_footer(self._read, size_bytes, max(map(len, local_footers.values())))
        if not _is_usable_footer(footer):
            return False
        candidates, changed_columns = plan_chunk_reuse(
            footer, size_bytes - len(footer), local_footers
        )
        if not candidates:
            return False
        self._copy_candidates(candidates)
        known_ranges = [(0, len(PARQUET_MAGIC)), *((c.start, c.stop) for c in candidates)]
        self._fetch(_subtract_ranges([(0, size_bytes)], known_ranges))
        if self._matches_checksum():
            return True
        # A changed column can keep its sizes and statistics, in some row groups or in all.
        changed_columns |= self._probe_columns(c for c in candidates if not c.is_partial)
        ranges_to_refetch = [
            (c.start, c.stop) for c in candidates if c.is_partial or c.column in changed_columns
        ]
        if not ranges_to_refetch:
            return False
        self._fetch(ranges_to_refetch)
        return self._matches_checksum()

    def _copy_candidates(self, candidates: Iterable[ReuseCandidate]) -> None:
        """Write the reused bytes. Any that replace fetched ones are restored afterwards."""
        fetched_content = [(r[0], self._read_local(r)) for r in self._fetched_ranges]
        with self._path.open("r+b") as output:
            output.write(PARQUET_MAGIC)
            for source_path, group in groupby(candidates, lambda candidate: candidate.source_path):
                with source_path.open("rb") as source:
                    for candidate in group:
                        source.seek(candidate.source_offset)
                        output.seek(candidate.start)
                        chunk_stop = candidate.stop - len(candidate.suffix)
                        for offset in range(candidate.start, chunk_stop, _BLOCK_BYTES):
                            check_cancelled()
                            output.write(source.read(min(_BLOCK_BYTES, chunk_stop - offset)))
                        output.write(candidate.suffix)
            for offset, content in fetched_content:
                output.seek(offset)
                output.write(content)

    def _probe_columns(self, candidates: Iterable[ReuseCandidate]) -> set[int]:
        """Fetch a sample of each column's largest reused chunk, and return those that differ."""
        probes = {}
        for candidate in sorted(candidates, key=lambda candidate: candidate.stop - candidate.start):
            middle = (candidate.start + candidate.stop) // 2
            probes[candidate.column] = middle, min(middle + _PROBE_BYTES, candidate.stop)
        reused_content = {column: self._read_local(probe) for column, probe in probes.items()}
        self._fetch(probes.values())
        return {c for c, probe in probes.items() if self._read_local(probe) != reused_content[c]}

    def _matches_checksum(self) -> bool:
        checksums = LocalChecksums(self._path, self._file.size)
        return checksums.matches_remote_checksum(self._file, self.get_part_size)

    def _read(self, byte_range: ByteRange) -> bytes:
        self._fetch([byte_range])
        return self._read_local(byte_range)

    def _read_local(self, byte_range: ByteRange) -> bytes:
        return Root(str(self._path.parent)).read(self._path.name, byte_range)

    def _fetch(self, byte_ranges: Iterable[ByteRange]) -> None:
        budget_bytes = int(self._file.size * _COALESCING_OVERHEAD)
        requested_ranges = _coalesce_ranges(sorted(byte_ranges), budget_bytes)
        missing_ranges = _subtract_ranges(requested_ranges, self._fetched_ranges)
        download_ranges(partial(self._root.read, self._file), self._path, missing_ranges)
        self._fetched_ranges = sorted(self._fetched_ranges + missing_ranges)


def _read_local_footer(path: Path) -> bytes:
    return read_footer(partial(Root(str(path.parent)).read, path.name), path.stat().st_size)


def _is_usable_footer(footer: bytes) -> bool:
    return footer.endswith(PARQUET_MAGIC) and len(footer) <= _MAX_REUSE_FOOTER_BYTES


def _subtract_ranges(ranges: Iterable[ByteRange], excluded: Sequence[ByteRange]) -> list[ByteRange]:
    """Return the parts of `ranges` outside `excluded`. Both are sorted by start offset."""
    remainder, index = [], 0
    for start, stop in ranges:
        position = start
        while index < len(excluded) and excluded[index][0] < stop:
            excluded_start, excluded_stop = excluded[index]
            if excluded_start > position:
                remainder.append((position, excluded_start))
            position = max(position, excluded_stop)
            if excluded_stop > stop:
                break
            index += 1
        if position < stop:
            remainder.append((position, stop))
    return remainder


def _coalesce_ranges(ranges: Sequence[ByteRange], budget_bytes: int) -> list[ByteRange]:
    """Join sorted, disjoint ranges across their smallest gaps, up to `budget_bytes` in total."""
    gaps = sorted((right[0] - left[1], right[0]) for left, right in pairwise(ranges))
    joined_starts = set()
    for gap_bytes, start in gaps:
        budget_bytes -= gap_bytes
        if budget_bytes < 0 or gap_bytes > _MAX_COALESCED_GAP_BYTES:
            break
        joined_starts.add(start)
    coalesced: list[ByteRange] = []
    for start, stop in ranges:
        coalesced.append((coalesced.pop()[0] if start in joined_starts else start, stop))
    return coalesced
