"""Sampling the process's memory for concurrent comparisons."""

import mmap
import time

from pudl_diff.utilities.resource_monitor import ResourceMonitor

_ALLOCATION_BYTES = 50_000_000


def test_resource_monitor_records_transient_peak_in_each_active_monitor():
    with ResourceMonitor() as finished:
        pass
    finished_peak_bytes = finished.peak_rss_bytes
    with ResourceMonitor() as outer, ResourceMonitor() as inner:
        with mmap.mmap(-1, _ALLOCATION_BYTES) as memory:
            memory[:: mmap.PAGESIZE] = bytes(len(range(0, _ALLOCATION_BYTES, mmap.PAGESIZE)))
            deadline = time.monotonic() + 30
            while inner.peak_rss_bytes < _ALLOCATION_BYTES // 2 and time.monotonic() < deadline:
                time.sleep(0.01)
        assert inner.peak_rss_bytes >= _ALLOCATION_BYTES // 2
    assert outer.peak_rss_bytes >= _ALLOCATION_BYTES // 2
    assert finished.peak_rss_bytes == finished_peak_bytes
