"""Buffer rows in memory, and spill them to a scratch file in hash buckets."""

import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Self

import numpy as np
import polars as pl

from pudl_diff.parquet.frames import (
    MAX_BUFFERED_FRAMES,
    coalesce_frames,
    copy_buffers,
    estimate_frame_bytes,
    split_frame,
)
from pudl_diff.utilities.arrays import Hashes
from pudl_diff.utilities.concurrency import Commit, combine_commits
from pudl_diff.utilities.counters import WorkCounters
from pudl_diff.utilities.memory import MemoryBudget

MAX_BUCKETS = 256

type Partitioner = Callable[[pl.DataFrame], Hashes]
"""Returns a hash for each row. Rows with equal hashes go to the same bucket."""


@dataclass
class Bucket:
    """The spilled rows whose partition hashes have one remainder."""

    batch_loaders: list[Callable[[], pl.DataFrame]] = field(default_factory=list)
    row_count: int = 0
    size_bytes: int = 0
    partition_hashes: set[int] = field(default_factory=set)
    """Enough of its hashes to tell whether there is more than one."""

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        """Yield its rows, one spilled batch at a time."""
        return (load() for load in self.batch_loaders)


class SpillBuffer:
    """Rows in memory up to a budget, and beyond it in buckets in an anonymous scratch file."""

    def __init__(
        self,
        empty_frame: pl.DataFrame,
        budget: MemoryBudget,
        scratch_directory: Path,
        counters: WorkCounters,
        partition: Partitioner | None = None,
        bucket_count: int = 1,
    ) -> None:
        self.empty_frame = empty_frame
        self.budget = budget
        self.row_count = self.size_bytes = 0
        self._scratch_directory = scratch_directory
        self._counters = counters
        self._partition = partition
        self._buckets = [Bucket() for _ in range(bucket_count)]
        self._batches: list[pl.DataFrame] = []
        self._buffered_bytes = self._merged_count = 0
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free its memory and its scratch file."""
        self._batches = []
        if self._file:
            self._file.close()

    def create_empty_copy(
        self, partition: Partitioner | None = None, bucket_count: int = 1
    ) -> SpillBuffer:
        """Return an empty buffer with the same columns and budget."""
        return SpillBuffer(
            self.empty_frame,
            self.budget,
            self._scratch_directory,
            self._counters,
            partition,
            bucket_count,
        )

    def add_rows(self, frame: pl.DataFrame) -> None:
        """Append the buffer's columns of `frame`."""
        self.prepare_rows(frame)()

    def prepare_rows(self, frame: pl.DataFrame) -> Commit:
        """Return the commit that appends the buffer's columns of `frame`."""
        if not frame.height:
            return combine_commits()
        frame = frame[self.empty_frame.columns]
        if estimate_frame_bytes(frame) < self.budget.small_batch_bytes:
            return partial(self._append_batch, copy_buffers(frame), is_copy=True)
        batches = split_frame(frame, self.budget.max_batch_bytes)
        return combine_commits(*(partial(self._append_batch, b, is_copy=False) for b in batches))

    def add_frames(self, frames: Iterable[pl.DataFrame]) -> None:
        """Append the rows of each of `frames`."""
        for frame in frames:
            self.add_rows(frame)

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        """Yield all its rows in batches."""
        spilled_batches = (frame for bucket in self._buckets for frame in bucket.iter_frames())
        yield from coalesce_frames(spilled_batches, self.budget.max_batch_bytes)
        yield from coalesce_frames(self._batches, self.budget.max_batch_bytes)

    def concatenate_frames(self, frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """Return `frames`, which have this buffer's columns, as one contiguous frame."""
        return pl.concat([self.empty_frame, *frames], rechunk=True)

    def flush_to_buckets(self) -> list[Bucket]:
        """Spill the rows that are in memory, and return the buckets."""
        self._spill_batches()
        return self._buckets

    def _append_batch(self, batch: pl.DataFrame, *, is_copy: bool) -> None:
        size_bytes = estimate_frame_bytes(batch)
        self._batches.append(batch)
        self._buffered_bytes += size_bytes
        self.row_count += batch.height
        self.size_bytes += size_bytes
        if self._buffered_bytes > self.budget.partition_bytes // 2:
            self._spill_batches()
        elif len(self._batches) - self._merged_count >= MAX_BUFFERED_FRAMES:
            merged = copy_buffers(self.concatenate_frames(self._batches[self._merged_count :]))
            self._batches[self._merged_count :] = [merged]
            self._merged_count += 1
        elif not is_copy:
            self._batches[-1] = copy_buffers(batch)

    def _spill_batches(self) -> None:
        if not self._batches:
            return
        frame, size_bytes = self.concatenate_frames(self._batches), self._buffered_bytes
        self._batches, self._buffered_bytes, self._merged_count = [], 0, 0
        self._counters.increment("spilled_rows", frame.height)
        hashes = self._partition(frame) if self._partition else np.zeros(frame.height, np.uint64)
        bucket_indices = (hashes % np.uint64(len(self._buckets))).astype(np.uint8)
        row_counts = np.bincount(bucket_indices, minlength=len(self._buckets))
        if row_counts.max() < frame.height:
            order = np.argsort(bucket_indices, kind="stable")
            frame, hashes = frame[order], hashes[order]
        for bucket, end, row_count in zip(
            self._buckets, np.cumsum(row_counts).tolist(), row_counts.tolist(), strict=True
        ):
            if row_count:
                batch = frame.slice(end - row_count, row_count)
                bucket.batch_loaders.append(self._write_batch(batch))
                bucket.row_count += row_count
                bucket.size_bytes += (
                    size_bytes if row_count == frame.height else estimate_frame_bytes(batch)
                )
                if len(bucket.partition_hashes) < 2:
                    bucket_hashes = hashes[end - row_count : end]
                    bucket.partition_hashes |= {int(bucket_hashes.min()), int(bucket_hashes.max())}

    def _write_batch(self, batch: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        file = self._file = self._file or tempfile.TemporaryFile(dir=self._scratch_directory)  # noqa: SIM115
        buffer = io.BytesIO()
        # Compression pays only for a table that is large enough to use every bucket.
        is_compressed = len(self._buckets) == MAX_BUCKETS
        batch.write_ipc(buffer, compression="lz4" if is_compressed else "uncompressed")
        offset, length = file.tell(), file.write(buffer.getbuffer())
        file.flush()
        return lambda: pl.read_ipc(os.pread(file.fileno(), length, offset))


def choose_bucket_count(size_bytes: int, budget: MemoryBudget) -> int:
    """Return the number of buckets for `size_bytes` of rows on both sides."""
    return min(max(-(-3 * size_bytes // (2 * budget.partition_bytes)), 2), MAX_BUCKETS)
