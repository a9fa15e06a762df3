"""Both commands terminate on a signal, whatever their threads are doing."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from support.pudl_deploys import JSON, make_build

# The real command, in which comparing a table blocks for far longer than the test's timeout.
BLOCKED_COMMAND = """
import ctypes, signal, sys
import polars  # its SIGINT handler restarts system calls
from pudl_diff.cli.{module} import main
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.comparison import local

def compare_table(task, **_):
    sys.setswitchinterval(600)  # no thread switch between the two native calls
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with create_scratch_directory() as scratch, open(scratch + "/spill", "w"):
        # PyDLL holds the GIL throughout a call.
        libc = ctypes.{library}(None)
        libc.write(1, b"blocked\\n", 8)
        libc.sleep(600)

local.compare_table = compare_table
main()
"""
ARGUMENTS = {
    "diff": "-l public/v2026.9.0 -r build/parquet -o out",
    "deploy": "v2026.10.0 --environment staging --outputs build --public-root public "
    "--prepare-only",
}
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(tmp_path / "scratch"))
    os.renames(make_build(tmp_path / "old", "v2026.9.0", 10) / "parquet", "public/v2026.9.0")
    make_build(tmp_path / "build", "v2026.10.0", 11)
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
@pytest.mark.parametrize("module", ARGUMENTS)
def test_signal_terminates_command_during_native_call(scratch, module, library, signal_number):
    script = BLOCKED_COMMAND.format(module=module, library=library)
    command = [sys.executable, "-c", script, *ARGUMENTS[module].split()]
    with subprocess.Popen(command, text=True, **PIPES) as process:
        assert any("blocked" in line for line in process.stdout)
        assert list(scratch.rglob("spill"))
        process.send_signal(signal_number)
        exit_code = process.wait(timeout=60)
        process.stderr.read()  # until the watchdog has exited too
    assert exit_code == (128 + signal_number if library == "CDLL" else -signal.SIGKILL)
    assert not list(scratch.iterdir())
    assert not list(scratch.parent.rglob(JSON))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_terminates_command_during_stalled_request(scratch, signal_number):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/plants.parquet"
        command = [sys.executable, "-m", "pudl_diff", "-l", url, "-r", "build/parquet", "-o", "out"]
        with subprocess.Popen(command, text=True, **PIPES) as process, server.accept()[0]:
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (
        128 + signal_number,
        f"Stopped by {signal_number.name}\n",
    )
    assert not list(scratch.iterdir())
    assert not list(scratch.parent.rglob(JSON))
