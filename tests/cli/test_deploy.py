"""The `pudl_diff_deploy` command."""

import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from support.pudl_deploys import (
    add_report_to_build,
    list_published_reports,
    make_build,
    read_files,
    upload_data,
)
from support.tables import run_command

from pudl_diff.cli.deploy import main

COMMAND = Path(sys.executable).with_name("pudl_diff_deploy")
BRANCH = "branch-2026-09-16-0400-0123abcde-main"
invoke_command = partial(run_command, command=main)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("v2026.9.0", "--environment"),
        (f"{BRANCH} --environment production --outputs .", "only go to staging"),
        ("main --environment staging --outputs .", "not a tag"),
        ("v2026.9.0 --environment staging", "set PUDL_OUTPUT"),
        ("v2026.9.0 --environment staging --outputs absent", "doesn't exist"),
        ("v2026.9.0 --environment staging --outputs . --bucket http://127.0.0.1", "or a bucket"),
        ("v2026.9.0 --environment staging --outputs . --rtol nan", "rtol"),
        ("v2026.9.0 --environment staging --outputs . --memory-limit lots", "memory limit"),
        ("v2026.9.0 --environment staging --outputs . --rules absent.toml", "Rules file"),
    ],
)
def test_deploy_command_rejects_invalid_arguments(arguments, message):
    result = invoke_command(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr


def test_deploy_command_stages_branch_build_and_names_failed_bucket(tmp_path, s3, monkeypatch):
    build = make_build(tmp_path / "build", BRANCH, 12)
    add_report_to_build(
        build, make_build(tmp_path / "old", "v2026.9.0", 10) / "parquet", "a\x1b[2J-vs-b"
    )
    monkeypatch.setenv("PUDL_OUTPUT", str(build))
    bucket = tmp_path / "bucket"
    result = invoke_command(
        BRANCH, "--environment=staging", "--bucket=s3://absent", "--bucket", bucket
    )
    assert result.exit_code == 2
    assert "1 of 2 buckets. s3://absent: Can't list" in result.stderr
    assert "[2J-vs-b" in result.stdout
    assert "\x1b" not in result.stdout
    assert len(list_published_reports(read_files(bucket / "staging/nightly"))) == 1
    assert [path.name for path in bucket.iterdir()] == ["staging"]


@pytest.mark.parametrize(
    "signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"]
)
def test_deploy_command_completes_interrupted_upload_on_rerun(
    s3, tmp_path, monkeypatch, signal_number
):
    url = s3.create_bucket("pudl.catalyst.coop")
    upload_data(make_build(tmp_path / "old", "v2026.9.0", 10), f"{url}/v2026.9.0")
    upload_data(build := make_build(tmp_path / "new", "v2026.10.0", 12), f"{url}/v2026.10.0")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PUDL_DIFF_SCRATCH", str(scratch))
    arguments = ["v2026.10.0", "--environment=production", f"--outputs={build}", f"--bucket={url}"]
    prefix = "v2026.10.0" if signal_number == signal.SIGKILL else "stable"
    signal_sent = threading.Event()

    def send_signal(_):
        process.send_signal(signal_number)
        signal_sent.set()

    s3.inject_fault(send_signal, f"^PUT .*/{prefix}/", times=1, after=1)
    with subprocess.Popen([COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        assert process.wait() != 0
    assert signal_sent.is_set()
    assert signal_number == signal.SIGKILL or list(scratch.iterdir()) == []

    result = invoke_command(*arguments)
    assert result.exit_code == 0, result.output
    for prefix in ("v2026.10.0", "stable"):
        (report,) = list_published_reports(s3.contents(f"{url}/{prefix}")).values()
        assert report["summary"]["rows_added"] == 2
    assert s3.get(f"{url}/stable/pudl_diff.zip") == s3.get(f"{url}/v2026.10.0/pudl_diff.zip")
