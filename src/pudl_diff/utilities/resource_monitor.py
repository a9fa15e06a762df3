"""Measuring the time, memory and CPU that a comparison takes."""

import os
import threading
import time
from functools import cache
from typing import Self

import psutil

_INTERVAL_SECONDS = 0.05


class ResourceMonitor:
    """Samples this process from a background thread for the duration of a `with` block."""

    def __init__(self) -> None:
        self.elapsed_seconds = 0.0
        self.peak_rss_bytes = 0
        self.peak_cpu_percent = 0.0
        self._sampler = _get_sampler(os.getpid())

    def __enter__(self) -> Self:
        self._initial_rss_bytes = self._sampler.read_rss_bytes()
        self._start_time = self._last_time = time.perf_counter()
        self._last_cpu = time.process_time()
        self._sampler.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._sampler.remove(self)
        self.record_sample(self._sampler.read_rss_bytes(), is_last=True)
        self.elapsed_seconds = time.perf_counter() - self._start_time

    def record_sample(self, rss_bytes: int, *, is_last: bool = False) -> None:
        """Update the peaks, given the process's current resident memory."""
        # psutil counts CPU in ticks of 10 ms, too coarse for a table that takes 2 ms.
        now, cpu = time.perf_counter(), time.process_time()
        seconds = now - self._last_time
        if seconds >= _INTERVAL_SECONDS or (is_last and not self.peak_cpu_percent):
            percent = round(100 * (cpu - self._last_cpu) / seconds, 1)
            self.peak_cpu_percent = max(self.peak_cpu_percent, percent)
            self._last_time, self._last_cpu = now, cpu
        self.peak_rss_bytes = max(self.peak_rss_bytes, rss_bytes - self._initial_rss_bytes)


class _Sampler:
    """One thread for all active monitors, since starting one costs as much as a small table."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._monitors: set[ResourceMonitor] = set()
        self._lock = threading.Lock()
        self._is_running = False

    def read_rss_bytes(self) -> int:
        return int(self._process.memory_info().rss)

    def add(self, monitor: ResourceMonitor) -> None:
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._sample_until_idle, daemon=True).start()
                self._is_running = True
            self._monitors.add(monitor)

    def remove(self, monitor: ResourceMonitor) -> None:
        with self._lock:
            self._monitors.remove(monitor)

    def _sample_until_idle(self) -> None:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            with self._lock:
                if not self._monitors:
                    self._is_running = False
                    return
                rss_bytes = self.read_rss_bytes()
                for monitor in self._monitors:
                    monitor.record_sample(rss_bytes)


@cache
def _get_sampler(process_id: int) -> _Sampler:
    """`process_id` is in the cache key because the thread does not survive a fork."""
    return _Sampler()
