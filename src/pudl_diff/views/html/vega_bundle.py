"""Vega, Vega-Lite and Vega-Embed as one script, from the copies in vl-convert.

Bundling them takes two seconds and holds the GIL throughout, so a child process does it, and the
user's cache keeps the result for later runs.
"""

import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from functools import cache
from importlib.metadata import version

from pudl_diff.errors import ReportError, SettingsError
from pudl_diff.storage.cache import FileCache
from pudl_diff.utilities.concurrency import wait_for_result

_BUNDLER = "import sys, vl_convert as vl; sys.stdout.buffer.write(vl.javascript_bundle().encode())"


def start_vega_bundling() -> None:
    """Start building the script in the background, unless it is cached or already started."""
    if not _load_cached_bundle():
        _submit_bundling(os.getpid())


def get_vega_bundle() -> bytes:
    """Return the script in UTF-8, from the cache or once it is built.

    Raises:
        ReportError: The child process failed. The next call starts another.
    """
    if script := _load_cached_bundle():
        return script
    try:
        script = wait_for_result(_submit_bundling(os.getpid()))
    except ReportError:
        _submit_bundling.cache_clear()
        raise
    if file_cache := _find_cache():
        file_cache.store(_get_cache_key(), script)
    return script


def _load_cached_bundle() -> bytes | None:
    file_cache = _find_cache()
    return file_cache.load_bytes(_get_cache_key()) if file_cache else None


def _find_cache() -> FileCache | None:
    try:
        return FileCache.from_environment()
    except SettingsError, RuntimeError:  # an invalid size, or no home directory
        return None


def _get_cache_key() -> str:
    return f"vega {version('vl-convert-python')} {_BUNDLER}"


@cache
def _submit_bundling(process_id: int) -> Future[bytes]:
    """`process_id` is in the cache key because the thread does not survive a fork."""
    future: Future[bytes] = Future()
    future.set_running_or_notify_cancel()

    def run_bundler() -> None:
        try:
            future.set_result(_run_bundler())
        except Exception as error:
            future.set_exception(ReportError(f"Can't bundle Vega for the HTML report: {error}"))

    # A daemon thread, so that a run that fails before it needs the script exits at once.
    threading.Thread(target=run_bundler, daemon=True).start()
    return future


def _run_bundler() -> bytes:
    process = subprocess.run(
        [sys.executable, "-P", "-c", _BUNDLER],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        start_new_session=True,  # a notebook's interrupt signals its whole process group
    )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"{sys.executable} exited with code {process.returncode}. {cause}".strip())
    return process.stdout
