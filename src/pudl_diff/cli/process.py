"""Process setup for the commands: signals, exit codes and allocators."""

import atexit
import ctypes
import functools
import gc
import io
import logging
import os
import sys
from collections.abc import Callable

import click

from pudl_diff.cli.signals import terminate_on_signal
from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.formatting import escape_control_characters

logger = logging.getLogger(__name__)

_ERROR_EXIT_CODE = 2
_MALLOC_TRIM_THRESHOLD, _MALLOC_MMAP_THRESHOLD = -1, -3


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
