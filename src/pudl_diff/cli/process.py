"""Process setup for the commands: signals, exit codes and allocators.

On a signal, unwinding would wait for every worker thread, and a thread in a native call or a
stalled request cannot be interrupted. So the handler deletes the scratch files and exits the
process. Report directories and public prefixes are written in an order that tolerates this.
"""

import atexit
import ctypes
import functools
import gc
import io
import logging
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType

import click

from pudl_diff.config import environment
from pudl_diff.errors import PudlDiffError, SettingsError, format_error
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.formatting import escape_control_characters

logger = logging.getLogger(__name__)

_ERROR_EXIT_CODE = 2
_MALLOC_TRIM_THRESHOLD, _MALLOC_MMAP_THRESHOLD = -1, -3

_SHOW_CURSOR = "\x1b[?25h"
_STDERR = 2


def handle_exit_codes[**P](main: Callable[P, int | None]) -> Callable[P, None]:
    """Make a command exit with its result, or with 2 on an error. A bug keeps its traceback."""

    @functools.wraps(main)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that isn't UTF-8
        try:
            with terminate_on_signal():
                exit_code = main(*args, **kwargs) or 0
        except (PudlDiffError, OSError) as error:
            logger.info("The command failed", exc_info=True)
            print_note(f"Error: {format_error(error)}")
            exit_code = _ERROR_EXIT_CODE
        except click.ClickException, click.exceptions.Exit:
            raise
        except Exception:
            # Python's own exit code for this is 1, which here means that the data differs.
            logger.critical("This is a bug in pudl_diff", exc_info=True)
            exit_code = _ERROR_EXIT_CODE
        sys.exit(exit_code)

    return run


def print_note(text: str) -> None:
    """Print one line to standard error, with its control characters escaped."""
    click.echo(escape_control_characters(text), err=True)


def configure_process() -> None:
    """Tune the allocators and the garbage collector. Call it before importing native libraries."""
    # Batches are constantly freed and reallocated; returning their pages to the OS costs 10%.
    # Polars, pyarrow and NumPy each have an allocator of their own.
    huge_pages = ",thp:always" if sys.platform == "linux" else ""  # elsewhere it prints a warning
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"dirty_decay_ms:5000,muzzy_decay_ms:0{huge_pages}")
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "2000")
    if set_malloc_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_malloc_option(_MALLOC_TRIM_THRESHOLD, 64_000_000)
        set_malloc_option(_MALLOC_MMAP_THRESHOLD, 32_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin at start-up
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would scan every installed package
    gc.set_threshold(300_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)


@contextmanager
def terminate_on_signal() -> Iterator[None]:
    """Within the block, exit with 128 + n on SIGINT, SIGTERM or SIGHUP, unless it is ignored."""
    signal_numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    with ExitStack() as stack:
        scratch = ""
        # Whatever needs an unusable scratch root reports it; showing a saved report needs none.
        with suppress(SettingsError, OSError):
            scratch = stack.enter_context(_use_private_scratch_root())
        stack.enter_context(_run_watchdog(scratch, signal_numbers))
        for number in signal_numbers:
            previous_handler = signal.signal(number, partial(_terminate, scratch))
            stack.callback(signal.signal, number, previous_handler)
        # The watchdog sends SIGURG to interrupt a blocking call, which takes a handler.
        previous_handler = signal.signal(signal.SIGURG, lambda *_: None)
        stack.callback(signal.signal, signal.SIGURG, previous_handler)
        yield


@contextmanager
def _use_private_scratch_root() -> Iterator[str]:
    """Put all of the process's scratch files in one directory, and yield its path."""
    with (
        create_scratch_directory() as scratch,
        environment.override_setting("scratch", scratch),
    ):
        yield scratch


@contextmanager
def _run_watchdog(scratch: str, signal_numbers: list[signal.Signals]) -> Iterator[None]:
    """Run `watchdog.py`, with this process's signal wakeup descriptor as its standard input."""
    script = Path(__file__).with_name("watchdog.py")
    arguments = [str(os.getpid()), scratch, *(str(number.value) for number in signal_numbers)]
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    watchdog = subprocess.Popen(
        [sys.executable, "-I", "-S", script, *arguments],
        stdin=read_descriptor,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(read_descriptor)
    previous_descriptor = signal.set_wakeup_fd(write_descriptor)
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous_descriptor)
        watchdog.kill()
        watchdog.wait()
        os.close(write_descriptor)


def _terminate(scratch: str, signal_number: int, _: FrameType | None) -> None:
    signal.signal(signal_number, signal.SIG_IGN)
    try:
        if scratch:
            # After the rename, running threads can no longer create files in it.
            shutil.rmtree(Path(scratch).rename(f"{scratch}.deleted"), ignore_errors=True)
        # A progress bar hides the cursor. The interrupted code may hold the lock of sys.stderr.
        prefix = f"{_SHOW_CURSOR}\n" if os.isatty(_STDERR) else ""
        os.write(_STDERR, f"{prefix}Stopped by {signal.Signals(signal_number).name}\n".encode())
    finally:
        os._exit(128 + signal_number)
