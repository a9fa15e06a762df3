"""A child process that kills a command which cannot handle its termination signal.

Python runs a signal handler only when the main thread has the GIL, which a native call can hold
for minutes. The signal's number reaches the wakeup descriptor regardless, and that is this
script's standard input. It runs without site-packages, so it imports only the standard library.

Arguments: the command's process id, its scratch directory or "", and the signal numbers.
"""

import os
import signal
import sys
import time
from contextlib import suppress

_GRACE_PERIOD_SECONDS = 1.0
_INTERRUPT_INTERVAL_SECONDS = 0.05


def wait_for_signal(signal_numbers: set[int]) -> None:
    """Return once the command receives one of `signal_numbers`, or exits."""
    while received := os.read(sys.stdin.fileno(), 64):
        if signal_numbers.intersection(received):
            return


def wait_for_exit(process_id: int) -> None:
    """Return once the command exits or the grace period ends, interrupting it meanwhile.

    A main thread that is blocked on a lock misses a signal that another thread received. It also
    misses SIGINT once Polars is loaded, whose handler makes the blocked system call restart.
    """
    deadline = time.monotonic() + _GRACE_PERIOD_SECONDS
    while time.monotonic() < deadline and send_signal(process_id, signal.SIGURG):
        time.sleep(_INTERRUPT_INTERVAL_SECONDS)


def send_signal(process_id: int, signal_number: int) -> bool:
    """Signal the command, and return false if it has exited: its id may have been reused."""
    if os.getppid() != process_id:
        return False
    with suppress(ProcessLookupError):
        os.kill(process_id, signal_number)
    return True


def delete_scratch(scratch: str) -> None:
    """Delete `scratch`, including under the name that the command's signal handler gives it."""
    import shutil

    for path in (scratch, f"{scratch}.deleted") if scratch else ():
        shutil.rmtree(path, ignore_errors=True)


def main() -> None:
    """Watch the command, and delete the scratch files that it leaves."""
    process_id, scratch, *signal_numbers = sys.argv[1:]
    wait_for_signal({int(number) for number in signal_numbers})
    wait_for_exit(int(process_id))
    # Also before the kill: the end of a container's first process ends this one too.
    delete_scratch(scratch)
    if send_signal(int(process_id), signal.SIGKILL):
        delete_scratch(scratch)


if __name__ == "__main__":
    main()
