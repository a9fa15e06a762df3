"""Compare files, and ranges of files, byte for byte."""

import ctypes
import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from pudl_diff.utilities.concurrency import get_worker_count, run_ordered

# Small enough that both sides' blocks stay in the processor's cache.
_BLOCK_BYTES = 1 << 19
_JOB_BYTES = 1 << 25

# Unlike `==`, it releases the GIL. A memory map is no faster, and crashes if its file is truncated.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_char_p, ctypes.c_char_p, ctypes.c_size_t


def are_ranges_equal(
    left_fd: int, left_offset: int, right_fd: int, right_offset: int, size_bytes: int
) -> bool:
    """Return whether two open files have the same `size_bytes` bytes at the given offsets."""
    for start in range(0, size_bytes, _BLOCK_BYTES):
        length = min(_BLOCK_BYTES, size_bytes - start)
        left = os.pread(left_fd, length, left_offset + start)
        right = os.pread(right_fd, length, right_offset + start)
        if not len(left) == len(right) == length or _memcmp(left, right, length):
            return False
    return True


def are_files_equal(left: Path, right: Path, report_progress: Callable[[float], None]) -> bool:
    """Return whether two files have the same bytes. `report_progress` may raise to cancel."""
    with left.open("rb", buffering=0) as left_file, right.open("rb", buffering=0) as right_file:
        left_fd, right_fd = left_file.fileno(), right_file.fileno()
        left_status, right_status = os.fstat(left_fd), os.fstat(right_fd)
        size_bytes = left_status.st_size
        if os.path.samestat(left_status, right_status):
            return True
        if size_bytes != right_status.st_size:
            return False

        def compare_range(offset: int) -> bool:
            length = min(_JOB_BYTES, size_bytes - offset)
            return are_ranges_equal(left_fd, offset, right_fd, offset, length)

        if size_bytes <= _JOB_BYTES:
            return compare_range(0)
        offsets = range(0, size_bytes, _JOB_BYTES)
        jobs = (partial(compare_range, offset) for offset in offsets)
        with closing(run_ordered(jobs, get_worker_count())) as results:
            for offset, is_equal in zip(offsets, results, strict=True):
                if not is_equal:
                    return False
                report_progress(offset / size_bytes)
        return True
