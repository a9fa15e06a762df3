"""Thread pools, their size limits, and the cancellation of blocking storage calls."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

MAX_CONCURRENT_RANGES = 16
"""Range requests in flight, over all of a process's downloads."""
POLL_INTERVAL_SECONDS = 0.1
"""How often a blocked thread calls its cancellation check."""

type CancellationCheck = Callable[[], object]
"""Raises once the run is cancelled. It is called only in the thread that installed it."""

type Commit = Callable[[], None]
"""The second half of an update that a worker thread has prepared without changing any result.

One thread calls all commits in a fixed order, so results do not depend on the workers' timing.
"""

_current_check: ContextVar[CancellationCheck | None] = ContextVar("check", default=None)


def get_worker_count() -> int:
    """Return the number of threads for CPU-bound work."""
    return min(os.process_cpu_count() or 1, 8)


@dataclass(frozen=True)
class ConcurrencyLimits:
    """The number of threads for each kind of work on one kind of store."""

    tables: int
    """Tables compared at once."""
    table_files: int
    """Files of one table fetched at once."""
    report_files: int
    """Files of one report read, written or deleted at once."""
    lookups: int
    """Declared tables located at once."""


LOCAL_LIMITS = ConcurrencyLimits(
    tables=get_worker_count() + 1, table_files=1, report_files=get_worker_count(), lookups=1
)
REMOTE_LIMITS = ConcurrencyLimits(tables=10, table_files=4, report_files=8, lookups=16)


class _WorkerCancelled(BaseException):
    """Ends a worker of `iter_concurrently` whose result is no longer needed."""


@contextmanager
def use_cancellation_check(check: CancellationCheck) -> Iterator[None]:
    """Make every storage call of this thread poll `check` until the block ends."""
    token = _current_check.set(check)
    try:
        yield
    finally:
        _current_check.reset(token)


def check_cancelled() -> None:
    """Call this thread's cancellation check, if it has one."""
    if check := _current_check.get():
        check()


def wait_for_result[Result](future: Future[Result]) -> Result:
    """Return the result of `future`. Cancel it if a signal or the cancellation check raises."""
    try:
        while not wait([future], POLL_INTERVAL_SECONDS).done:
            check_cancelled()
        return future.result()
    finally:
        future.cancel()


def iter_concurrently[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    max_workers: int,
    *,
    drain_on_error: bool = False,
) -> Generator[Result]:
    """Yield `function(item)` for each item in order, computed in a thread pool.

    A signal, the caller's cancellation check, or closing the generator cancels the workers'
    storage calls. So does an exception from `function`, which is then re-raised.

    Args:
        function: Called once for each item, in a worker thread.
        items: Consumed before the first result is yielded.
        max_workers: The size of the pool. With 1, the caller's thread is used instead.
        drain_on_error: If `function` raises, let the calls in progress finish. Writes need
            this, because a cancelled request may still take effect.
    """
    if max_workers <= 1:
        for item in items:
            yield function(item)
            check_cancelled()
        return
    finished = threading.Event()

    def check_finished() -> None:
        if finished.is_set():
            raise _WorkerCancelled

    def call_function(item: Item) -> Result:
        with use_cancellation_check(check_finished):
            return function(item)

    futures: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(max_workers) as pool:
        try:
            futures.extend(pool.submit(call_function, item) for item in items)
            while futures:
                yield wait_for_result(futures.popleft())
                check_cancelled()
        except Exception:
            if drain_on_error:
                for future in [future for future in futures if not future.cancel()]:
                    with suppress(Exception):  # only the first error is reported
                        wait_for_result(future)
            raise
        finally:
            finished.set()
            pool.shutdown(cancel_futures=True)


def map_concurrently[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    max_workers: int,
    *,
    drain_on_error: bool = False,
) -> list[Result]:
    """Return the results of `iter_concurrently` as a list."""
    return list(iter_concurrently(function, items, max_workers, drain_on_error=drain_on_error))


def combine_commits(*commits: Commit) -> Commit:
    """Return a commit that calls `commits` in order."""

    def commit_all() -> None:
        for commit in commits:
            commit()

    return commit_all


def run_ordered[T](jobs: Iterable[Callable[[], T]], prefetch_count: int) -> Generator[T]:
    """Yield the results of CPU-bound `jobs` in order, running `prefetch_count` of them ahead."""
    futures: deque[Future[T]] = deque()
    with ThreadPoolExecutor(prefetch_count) as pool:
        for job in jobs:
            futures.append(pool.submit(job))
            if len(futures) > prefetch_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def run_all(jobs: Sequence[Callable[[], object]]) -> None:
    """Run CPU-bound `jobs` on all cores, or a single one in this thread."""
    if len(jobs) == 1:
        jobs[0]()
    else:
        deque(run_ordered(jobs, get_worker_count()), maxlen=0)
