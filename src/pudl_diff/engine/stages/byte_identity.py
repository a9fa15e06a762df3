"""Resolve the row groups whose bytes are equal, wherever they are, without decoding them."""

import os
import zlib
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import batched
from typing import Final

from pudl_diff.engine.attempt import Attempt
from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.equal_bytes import are_ranges_equal
from pudl_diff.engine.spec import SIDES, Side
from pudl_diff.engine.stages.base import PendingRows, RowGroupPair
from pudl_diff.parquet.file import ParquetFileInfo
from pudl_diff.parquet.file_schema import FileSchema
from pudl_diff.parquet.logical_type import get_extension
from pudl_diff.parquet.table import RowGroup
from pudl_diff.utilities.concurrency import get_worker_count, run_ordered

_SAMPLE_BYTES = 256
_PAIRS_PER_JOB = 8

type RowGroups = Mapping[Side, Sequence[RowGroup]]


class ByteIdentityStage:
    """Counts equal row groups as unchanged."""

    name: Final = "byte_identity"

    def __init__(self) -> None:
        self._result: tuple[int, PendingRows] | None = None  # kept, so a retry reads no bytes

    def is_applicable(self, pending: PendingRows, attempt: Attempt) -> bool:
        """Return whether both sides have rows."""
        return all(pending.row_groups.values())

    def run(self, pending: PendingRows, attempt: Attempt) -> PendingRows:
        """See `Stage.run`."""
        self._result = self._result or _compare_bytes(pending.row_groups, attempt)
        unchanged_count, pending = self._result
        attempt.accumulator.add_unchanged(unchanged_count)
        return pending


def exclude_paired(row_groups: RowGroups, pairs: Sequence[RowGroupPair]) -> RowGroups:
    """Return the `row_groups` that are in none of `pairs`."""
    paired = {"left": {pair.left for pair in pairs}, "right": {pair.right for pair in pairs}}
    return {side: [g for g in row_groups[side] if g not in paired[side]] for side in SIDES}


def find_aligned_pairs(row_groups: RowGroups, context: ComparisonContext) -> list[RowGroupPair]:
    """Return pairs of `row_groups` whose grouping columns have the same bytes."""
    comparator, readers = context.comparator, context.readers
    aligned_pairs = []
    if grouping_names := comparator.get_source_names(comparator.grouping_columns):
        seekable = {side: [*filter(readers[side].can_seek, row_groups[side])] for side in SIDES}
        other_names = [name for name in comparator.columns if name not in grouping_names]
        for pairs in _pair_row_groups(seekable, grouping_names, other_names):
            aligned_pairs += pairs
            context.check_cancelled()
    return aligned_pairs


def _compare_bytes(row_groups: RowGroups, attempt: Attempt) -> tuple[int, PendingRows]:
    equal_pairs = []
    for pairs in _pair_row_groups(row_groups, list(attempt.context.comparator.columns), ()):
        equal_pairs += pairs
        attempt.report_scanned_rows(2 * sum(pair.left.row_count for pair in pairs))
    unchanged_count = sum(pair.left.row_count for pair in equal_pairs)
    return unchanged_count, PendingRows(exclude_paired(row_groups, equal_pairs))


def _pair_row_groups(
    row_groups: RowGroups, required_columns: Collection[str], optional_columns: Collection[str]
) -> Iterator[list[RowGroupPair]]:
    """Yield batches of one-to-one pairs in which `required_columns` have the same bytes."""
    find_comparable_columns = cache(_find_byte_comparable_columns)

    def verify_pairs(candidates: Sequence[tuple[RowGroup, RowGroup]]) -> list[RowGroupPair]:
        pairs = []
        for left, right in candidates:
            comparable_columns = find_comparable_columns(left.file.schema, right.file.schema)
            with _open_files(left.file, right.file) as descriptors:
                is_equal = partial(_are_chunks_equal, left, right, descriptors, comparable_columns)
                if all(map(is_equal, required_columns)):
                    equal_columns = [*required_columns, *filter(is_equal, optional_columns)]
                    pairs.append(RowGroupPair(left, right, frozenset(equal_columns)))
        return pairs

    candidates = _find_candidate_pairs(row_groups, required_columns)
    batches = batched(candidates, _PAIRS_PER_JOB, strict=False)
    return run_ordered((partial(verify_pairs, batch) for batch in batches), get_worker_count())


def _find_candidate_pairs(
    row_groups: RowGroups, columns: Collection[str]
) -> Iterator[tuple[RowGroup, RowGroup]]:
    """Pair row groups by their chunk sizes, and those of equal sizes by a sample of their bytes."""
    unpaired: dict[Hashable, deque[RowGroup]] = defaultdict(deque)
    for row_group in row_groups["left"]:
        unpaired[_get_size_signature(row_group, columns)].append(row_group)
    for signature, candidates in list(unpaired.items()):
        for row_group in candidates if len(candidates) > 1 else ():
            unpaired[signature, _compute_sample_checksum(row_group, columns)].append(row_group)
    for row_group in row_groups["right"]:
        candidates = unpaired[signature := _get_size_signature(row_group, columns)]
        if len(candidates) > 1:
            candidates = unpaired[signature, _compute_sample_checksum(row_group, columns)]
        if candidates:
            yield candidates.popleft(), row_group


def _get_leaf_indices(file: ParquetFileInfo, columns: Collection[str]) -> list[int]:
    return [index for name in columns for index in file.schema.leaf_indices.get(name, ())]


def _get_size_signature(row_group: RowGroup, columns: Collection[str]) -> Hashable:
    file = row_group.file
    partition_values = tuple(file.partition_values.get(name) for name in columns)
    sizes = file.chunks.sizes[row_group.index, _get_leaf_indices(file, columns)]
    return row_group.row_count, sizes.tobytes(), partition_values


def _compute_sample_checksum(row_group: RowGroup, columns: Collection[str]) -> int:
    checksum, chunks = 0, row_group.file.chunks
    offsets = chunks.offsets[row_group.index].tolist()
    sizes = chunks.sizes[row_group.index].tolist()
    with _open_files(row_group.file) as (descriptor,):
        for index in _get_leaf_indices(row_group.file, columns):
            length = min(_SAMPLE_BYTES, sizes[index])
            sample = os.pread(descriptor, length, offsets[index] + (sizes[index] - length) // 2)
            checksum = zlib.crc32(sample, checksum)
    return checksum


def _find_byte_comparable_columns(left: FileSchema, right: FileSchema) -> set[str]:
    """Return the stored columns in which equal bytes mean equal values."""

    def describe_storage(schema: FileSchema, name: str) -> object:
        leaves = [schema.leaves[index] for index in schema.leaf_indices[name]]
        return schema.fields[name].type, get_extension(schema.stored_fields[name]), leaves

    names = left.fields.keys() & right.fields.keys()
    return {n for n in names if describe_storage(left, n) == describe_storage(right, n)}


def _are_chunks_equal(
    left: RowGroup,
    right: RowGroup,
    descriptors: Sequence[int],
    comparable_columns: set[str],
    name: str,
) -> bool:
    files = left.file, right.file
    if name not in comparable_columns:
        # A range index depends on the row group's position, so only constants can be equal.
        is_constant = not any(name in f.schema.fields or name in f.range_indexes for f in files)
        return is_constant and len({file.partition_values.get(name) for file in files}) == 1
    left_chunks, right_chunks = left.file.chunks, right.file.chunks
    for left_leaf, right_leaf in zip(*(f.schema.leaf_indices[name] for f in files), strict=True):
        left_index, right_index = (left.index, left_leaf), (right.index, right_leaf)
        size_bytes = left_chunks.sizes.item(left_index)
        left_offset = left_chunks.offsets.item(left_index)
        right_offset = right_chunks.offsets.item(right_index)
        if not (
            0 < size_bytes == right_chunks.sizes.item(right_index)
            and left_chunks.codecs[left_index] == right_chunks.codecs[right_index]
            and left_chunks.value_counts[left_index] == right_chunks.value_counts[right_index]
            and are_ranges_equal(
                descriptors[0], left_offset, descriptors[1], right_offset, size_bytes
            )
        ):
            return False
    return True


@contextmanager
def _open_files(*files: ParquetFileInfo) -> Iterator[list[int]]:
    with ExitStack() as stack:
        yield [stack.enter_context(file.path.open("rb", buffering=0)).fileno() for file in files]
