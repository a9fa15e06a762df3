"""Read a left and a right spill buffer back as partitions that fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.engine.spec import FIRST_REPARTITION_SEED
from pudl_diff.engine.spill.buffer import Bucket, Partitioner, SpillBuffer, choose_bucket_count
from pudl_diff.parquet.frames import coalesce_frames, copy_buffers
from pudl_diff.utilities.arrays import POSITION_COLUMN, Hashes


class SkewedPartition(NamedTuple):
    """A left and a right bucket whose combined size exceeds `budget.partition_bytes`."""

    left: Bucket
    right: Bucket

    @property
    def size_bytes(self) -> int:
        """The combined size of both buckets."""
        return self.left.size_bytes + self.right.size_bytes


type Partition = tuple[pl.DataFrame, pl.DataFrame]


def _iter_partitions(
    left: SpillBuffer, right: SpillBuffer
) -> Iterator[Partition | SkewedPartition]:
    """Yield the rows of two buffers in bucket order, merging buckets up to the budget."""
    max_bytes = left.budget.partition_bytes
    if left.size_bytes + right.size_bytes <= max_bytes:
        if left.row_count or right.row_count:
            yield (
                left.concatenate_frames(left.iter_frames()),
                right.concatenate_frames(right.iter_frames()),
            )
        return
    bucket_pairs: list[SkewedPartition] = []

    def merge_buckets() -> Iterator[Partition]:
        if any(
            left_rows.row_count or right_rows.row_count for left_rows, right_rows in bucket_pairs
        ):
            yield (
                left.concatenate_frames(
                    frame for left_rows, _ in bucket_pairs for frame in left_rows.iter_frames()
                ),
                right.concatenate_frames(
                    frame for _, right_rows in bucket_pairs for frame in right_rows.iter_frames()
                ),
            )
        bucket_pairs.clear()

    for pair in map(
        SkewedPartition, left.flush_to_buckets(), right.flush_to_buckets(), strict=True
    ):
        if (
            sum(bucket_pair.size_bytes for bucket_pair in bucket_pairs) + pair.size_bytes
            > max_bytes
        ):
            yield from merge_buckets()
        if pair.size_bytes > max_bytes and pair.left.row_count + pair.right.row_count > 2:
            yield pair
        else:
            bucket_pairs.append(pair)
    yield from merge_buckets()


def iter_hash_partitions(
    left: SpillBuffer,
    right: SpillBuffer,
    hash_rows: Callable[..., Hashes],
    seed: int = FIRST_REPARTITION_SEED,
) -> Iterator[Partition | SkewedPartition]:
    """Yield partitions by `hash_rows`, split recursively until they fit or have only one hash."""
    for partition in _iter_partitions(left, right):
        if (
            isinstance(partition, SkewedPartition)
            and len(partition.left.partition_hashes | partition.right.partition_hashes) > 1
        ):
            partitioner = partial(hash_rows, seed=seed)
            with repartition(
                left,
                right,
                partition,
                partitioner,
                choose_bucket_count(partition.size_bytes, left.budget),
            ) as pair:
                yield from iter_hash_partitions(*pair, hash_rows, seed + 1)
        else:
            yield partition


def iter_range_partitions(
    left: SpillBuffer, right: SpillBuffer, columns: Sequence[str]
) -> Iterator[Partition]:
    """Yield sorted partitions of two buffers, in ascending ranges of `columns`."""
    sort_columns = [*columns, POSITION_COLUMN]
    for partition in _iter_partitions(left, right):
        if not isinstance(partition, SkewedPartition):
            yield partition[0].sort(sort_columns), partition[1].sort(sort_columns)
            continue
        bucket_count = choose_bucket_count(partition.size_bytes, left.budget)
        row_count = partition.left.row_count + partition.right.row_count
        step = max(row_count // (16 * bucket_count), 1)
        frames = chain(partition.left.iter_frames(), partition.right.iter_frames())
        sample = pl.concat(
            copy_buffers(frame.select(sort_columns).gather_every(step)) for frame in frames
        )
        sample = sample.unique().sort(sort_columns)
        splitters = sample[
            np.unique(np.arange(1, bucket_count) * (sample.height - 1) // bucket_count)
        ]
        partitioner = partial(_compute_range_indices, splitters)
        with repartition(left, right, partition, partitioner, bucket_count) as pair:
            yield from iter_range_partitions(*pair, columns)


@contextmanager
def repartition(
    left: SpillBuffer,
    right: SpillBuffer,
    partition: SkewedPartition,
    partitioner: Partitioner,
    bucket_count: int,
) -> Iterator[tuple[SpillBuffer, SpillBuffer]]:
    """Provide the rows of `partition` in two new buffers with `bucket_count` buckets."""
    with (
        left.create_empty_copy(partitioner, bucket_count) as left_rows,
        right.create_empty_copy(partitioner, bucket_count) as right_rows,
    ):
        left_rows.add_frames(
            coalesce_frames(partition.left.iter_frames(), left.budget.max_batch_bytes)
        )
        right_rows.add_frames(
            coalesce_frames(partition.right.iter_frames(), left.budget.max_batch_bytes)
        )
        yield left_rows, right_rows


def _compute_range_indices(splitters: pl.DataFrame, frame: pl.DataFrame) -> Hashes:
    """Return for each row of `frame` how many `splitters` sort before it."""
    combined = pl.concat([frame.select(splitters.columns), splitters])
    # `arg_sort_by` does not support a list column beside others.
    sort_order = (
        combined.with_row_index().sort(combined.columns, maintain_order=True)["index"].to_numpy()
    )
    range_indices = np.empty(combined.height, np.uint64)
    range_indices[sort_order] = np.cumsum(sort_order >= frame.height)
    return range_indices[: frame.height]
