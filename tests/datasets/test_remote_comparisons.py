"""End-to-end comparisons with each kind of root."""

import os
import ssl
import subprocess
import sys

import pytest
from support.pudl_deploys import add_report_to_build, make_build
from support.stores import FakeHttpServer
from support.timeouts import disable_retry_backoff
from werkzeug.serving import make_ssl_devcert

COMPARE_SCRIPT = """
import sys
from pudl_diff.cli.diff import main

try:
    main(sys.argv[1:])
finally:
    print("imported:", *sorted({name.partition(".")[0] for name in sys.modules}))
"""
SOCKET_GUARD_SCRIPT = """
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
"""


@pytest.fixture
def baseline(tmp_path):
    return make_build(tmp_path / "old", "nightly-2026-09-15", 10) / "parquet"


@pytest.fixture
def build(tmp_path):
    return make_build(tmp_path / "new", "nightly-2026-09-16", 12)


def run_script(script, left, build, **variables):
    arguments = ["-l", left, "-r", build / "parquet", "-o", build / "report"]
    return subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_local_comparison_opens_no_socket_and_imports_no_cloud_library(baseline, build):
    result = run_script(SOCKET_GUARD_SCRIPT + COMPARE_SCRIPT, baseline, build)
    assert result.returncode == 1, result.stderr
    imported = set(result.stdout.rpartition("imported:")[2].split())
    assert "pudl_diff" in imported
    assert not imported & {"aiohttp", "botocore", "dagster", "fsspec", "gcsfs", "s3fs", "upath"}


def test_https_root_requires_trusted_certificate(baseline, build, tmp_path):
    certificate, key = make_ssl_devcert(str(tmp_path / "tls"), host="localhost")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    web = FakeHttpServer(tls).start()
    try:
        url = web.upload(baseline, web.create_bucket()).replace("127.0.0.1", "localhost")
        untrusted = run_script(COMPARE_SCRIPT, url, build)
        trusted = run_script(COMPARE_SCRIPT, url, build, SSL_CERT_FILE=certificate)
    finally:
        web.stop()
    assert untrusted.returncode == 2
    assert "certificate" in untrusted.stdout + untrusted.stderr
    assert (trusted.returncode, trusted.stderr) == (1, "")
    assert len(web.find_requests(r"^GET .*/plants\.parquet")) == 1


def test_bucket_and_directory_give_equal_results(store, baseline, build):
    url = store.upload(baseline, f"{store.create_bucket()}/a b+c")
    remote, local = (
        add_report_to_build(build, url, "a").report,
        add_report_to_build(build, baseline, "b").report,
    )
    assert remote.summary.rows_added == 2
    assert [t.row_diff for t in remote.tables.values()] == [
        t.row_diff for t in local.tables.values()
    ]
    assert remote.tables["codes"].is_identical
    assert store.count_bytes_sent(r"/codes\.parquet") < (baseline / "codes.parquet").stat().st_size


@pytest.mark.parametrize("fault", [403, 500, "truncate_body"])
@pytest.mark.parametrize("table", ["codes", "plants"])
def test_unreadable_table_does_not_fail_other_tables(
    store, baseline, build, table, fault, monkeypatch
):
    disable_retry_backoff(monkeypatch)
    store.inject_fault(fault, rf"^GET .*/{table}\.parquet")
    report = add_report_to_build(build, store.upload(baseline, store.create_bucket()), "a").report
    assert report.summary.failed_tables == [table]
    assert f"bucket/{table}.parquet" in report.tables[table].error
    assert report.verdict == "error"


@pytest.mark.parametrize("is_refilled", [False, True])
def test_baseline_replaced_during_run_gives_error_verdict(store, baseline, build, is_refilled):
    """If the baseline is refilled with the new build, unpinned reads would find no difference."""
    url = store.upload(baseline, f"{store.create_bucket()}/nightly")

    def replace_baseline(_):
        store.delete(url)
        if is_refilled:
            store.upload(build / "parquet", url)

    store.inject_fault(replace_baseline, r"^GET .*\.parquet", times=1)
    report = add_report_to_build(build, url, "a").report
    assert report.verdict == "error"
    assert ("was replaced during" if is_refilled else "has no tables") in report.error
