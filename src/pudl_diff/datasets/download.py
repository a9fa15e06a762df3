"""Downloading tables, except the files and column chunks that are available locally."""

import tempfile
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from pudl_diff.datasets.partial_download import PartialDownload
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.parquet.footer import PARQUET_MAGIC, read_footer
from pudl_diff.storage.cache import fetch_through_cache
from pudl_diff.storage.checksums import LocalChecksums, have_equal_checksums
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.concurrency import (
    CancellationCheck,
    map_concurrently,
    use_cancellation_check,
)


class DownloadCache:
    """Downloads and checksums, shared by the comparisons of one table and deleted on exit.

    Args:
        cancellation_check: Polled by this thread's storage calls inside the `with` block.
        use_cache: Also read and fill the `FileCache`, which outlasts the run.
    """

    def __init__(
        self, cancellation_check: CancellationCheck | None = None, *, use_cache: bool = False
    ) -> None:
        self._cancellation_check = cancellation_check
        self._use_cache = use_cache
        self._exit_stack = ExitStack()
        self._downloads: dict[tuple[Root, FileMetadata], Path] = {}
        self._checksums: dict[Path, LocalChecksums] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self._cancellation_check:
            self._exit_stack.enter_context(use_cancellation_check(self._cancellation_check))
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()
        if self._scratch:
            self._scratch.cleanup()

    def fetch_table_pair(
        self, left: TableSource, right: TableSource
    ) -> tuple[list[Path], list[Path]]:
        """Return the local paths of each side's files. Verified copies share one path.

        If both sides are remote and all their files are equal, the paths contain only footers.

        Raises:
            DatasetError: A download failed, or a file changed after it was listed.
        """
        if paths := self._fetch_shared_footers(left, right):
            return paths, paths
        return self.fetch_complete_pair(left, right)

    def fetch_complete_pair(
        self, left: TableSource, right: TableSource
    ) -> tuple[list[Path], list[Path]]:
        """Like `fetch_table_pair`, but the paths always contain the data too."""
        if left.find_local_paths():
            return self.fetch_table(left), self.fetch_table(right, left)
        right_paths = self.fetch_table(right)
        return self.fetch_table(left, right.with_copies(right_paths)), right_paths

    def fetch_table(self, table: TableSource, reference: TableSource | None = None) -> list[Path]:
        """Return the local paths of a table's complete files, downloading them if necessary.

        Args:
            table: The table to fetch.
            reference: A similar table. If its files are local, equal bytes are taken from them.
        """
        if local_paths := table.find_local_paths():
            return local_paths
        references = match_reference_paths(table, reference)
        return map_table_files(
            table, lambda root, file: self.fetch_file(root, file, references[file])
        )

    def is_verified_copy(self, left: TableSource, right: TableSource) -> bool:
        """Return whether checksums and footers prove a remote table equal to the other side.

        No column chunk is downloaded. The result is False if both tables are local.
        """
        local, remote = (left, right) if left.find_local_paths() else (right, left)
        if remote.find_local_paths() or not left.has_same_partition_values(right):
            return False
        if not (local_paths := local.find_local_paths()):
            return self._fetch_shared_footers(left, right) is not None
        paths = dict(zip(remote.files, local_paths, strict=True))

        def is_copy(root: Root, file: FileMetadata) -> bool:
            if not _supports_partial_download(file):
                return False
            download = PartialDownload(root, file, self._create_scratch_path())
            return self._find_copy(download, root, file, [paths[file]]) == paths[file]

        return all(map_table_files(remote, is_copy))

    def fetch_footers(self, table: TableSource) -> list[Path]:
        """Return local files with the footers of `table`. A bucket's have no column chunks."""

        def fetch_footer(root: Root, file: FileMetadata) -> Path:
            if _supports_partial_download(file) and (root, file) not in self._downloads:
                footer = _read_remote_footer(root, file)
                if footer.endswith(PARQUET_MAGIC):
                    return self._write_footer_file(footer)
            return self.fetch_file(root, file)

        return table.find_local_paths() or map_table_files(table, fetch_footer)

    def fetch_file(
        self, root: Root, file: FileMetadata, reference_paths: Sequence[Path] = ()
    ) -> Path:
        """Return the file's own path, that of a verified copy, or that of a new download.

        Args:
            root: The root that listed `file`.
            file: The version to fetch.
            reference_paths: Local files that may be copies, or may share column chunks with it.
        """
        if path := root.find_local_path(file.name) or self._downloads.get((root, file)):
            return path
        target = self._create_scratch_path()
        cache_key = root.get_cache_key(file) if self._use_cache else None
        download = partial(self._download_file, root, file, target, reference_paths)
        path = fetch_through_cache(cache_key, target, download)
        if path == target:
            self._downloads[root, file] = path
        return path

    def _download_file(
        self, root: Root, file: FileMetadata, target: Path, reference_paths: Sequence[Path]
    ) -> Path | None:
        """Download `file` to `target`, or return the path of an existing copy instead."""
        if _supports_partial_download(file):
            download = PartialDownload(root, file, target)
            if copy_path := self._find_copy(download, root, file, reference_paths):
                return copy_path
            download.complete(reference_paths)
        else:
            root.download(file, target)
        require_unchanged(root, file)
        return None

    def _fetch_shared_footers(self, left: TableSource, right: TableSource) -> list[Path] | None:
        if left.copy_paths or right.copy_paths or not have_equal_listings(left, right):
            return None
        footers = map_table_files(left, _read_remote_footer)
        if not all(footer.endswith(PARQUET_MAGIC) for footer in footers):
            return None  # not Parquet as stored: S3 lists a gzip-encoded object like any other
        if footers != map_table_files(right, _read_remote_footer):
            return None
        return [self._write_footer_file(footer) for footer in footers]

    def _find_copy(
        self,
        download: PartialDownload,
        root: Root,
        file: FileMetadata,
        reference_paths: Sequence[Path],
    ) -> Path | None:
        # The footer comes first: it costs one request, and the checksum a read of the whole file.
        for path in filter(download.has_same_footer, reference_paths):
            checksums = self._checksums.setdefault(path, LocalChecksums(path, file.size))
            if checksums.matches_remote_checksum(file, download.get_part_size):
                return path
        # Two baselines often contain the same file.
        for (cached_root, cached_file), path in self._downloads.copy().items():
            is_listed_as_equal = cached_root != root and have_equal_checksums(file, cached_file)
            if is_listed_as_equal and download.has_same_footer(path):
                return path
        return None

    def _write_footer_file(self, footer: bytes) -> Path:
        path = self._create_scratch_path()
        path.write_bytes(PARQUET_MAGIC + footer)
        return path

    def _create_scratch_path(self) -> Path:
        with self._lock:
            self._scratch = self._scratch or create_scratch_directory()
        return Path(self._scratch.name, f"{uuid.uuid4().hex}.parquet")


def have_equal_listings(left: TableSource, right: TableSource) -> bool:
    """Return whether both tables are in buckets that list the same partitions and checksums."""
    return (
        left.has_same_partition_values(right)
        and all(map(have_equal_checksums, left.files, right.files, strict=True))
        and not any(file.content_encoding for file in left.files)
    )


def match_reference_paths(
    table: TableSource, reference: TableSource | None
) -> dict[FileMetadata, list[Path]]:
    """Pair each file of `table` with the local file of `reference` at the same path or index."""
    paths = (reference and reference.find_local_paths()) or []
    names = [file.name for file in reference.files] if reference else []
    paths_by_name = dict(zip(names, paths, strict=False))
    return {
        file: [paths_by_name[file.name]] if file.name in paths_by_name else paths[index : index + 1]
        for index, file in enumerate(table.files)
    }


def require_unchanged(root: Root, file: FileMetadata) -> None:
    """Raise `DatasetError` if `file` changed since its listing, so no report mixes two builds."""
    if modification := root.detect_modification(file):
        raise modification


def require_local_files_unchanged(table: TableSource) -> None:
    """Call `require_unchanged` for each file that is read in place, and so is not pinned."""
    for file in table.files:
        if table.root.find_local_path(file.name):
            require_unchanged(table.root, file)


def map_table_files[Result](
    table: TableSource, function: Callable[[Root, FileMetadata], Result]
) -> list[Result]:
    """Call `function` for each file of `table`, with the concurrency that suits its store."""
    worker_count = min(table.root.store.limits.table_files, len(table.files))
    return map_concurrently(partial(function, table.root), table.files, worker_count)


def _supports_partial_download(file: FileMetadata) -> bool:
    return file.has_checksum and not file.content_encoding


def _read_remote_footer(root: Root, file: FileMetadata) -> bytes:
    return read_footer(partial(root.read, file), file.size)
