"""`make ui`: Dagster's real webserver, driven in Chromium."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import dagster as dg
import pytest
from playwright.sync_api import expect
from support.browser import TIMEOUT_MS, launch_chromium
from support.dagster_runs import wait_until

from pudl_diff.demo.ui import JOB_PAGE_PATH


@contextmanager
def serve_demo_ui(directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    command = [sys.executable, "-m", "pudl_diff.demo.ui", directory, "--port", str(address[1])]
    with subprocess.Popen(command) as server:
        try:
            wait_until(is_listening, server)
            yield f"http://127.0.0.1:{address[1]}"
        finally:
            server.terminate()


def materialize(page, url, instance):
    """Click the Materialize button at `url`, and return the run once it has finished."""
    run_count = instance.get_runs_count()
    page.goto(url)
    page.get_by_role("button", name="Materialize").click()
    wait_until(lambda: instance.get_runs_count() > run_count)
    page.goto("about:blank")  # the page's polling would slow the run
    wait_until(lambda: instance.get_runs(limit=1)[0].is_finished)
    return instance.get_runs(limit=1)[0]


@pytest.mark.slow
def test_ui_launches_job_and_materializes_asset_on_demo_data(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("PUDL_DIFF_LEFT_ROOT", s3.create_bucket())
    reports = tmp_path / "build/pudl_diff"
    with (
        launch_chromium() as browser,
        serve_demo_ui(tmp_path) as url,
        dg.DagsterInstance.from_config(str(tmp_path / "dagster")) as instance,
    ):
        for path in tmp_path.rglob("*.parquet"):  # each table costs a process in each run
            if path.stem != "core_eia__entity_utilities":
                path.unlink()
        page = browser.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        for page_path in (JOB_PAGE_PATH, "/assets/pudl_diff"):
            assert materialize(page, url + page_path, instance).is_success
            assert len(list(reports.glob("*/pudl_diff_report.html"))) == 2
            shutil.rmtree(reports)
        page.goto(f"{url}/assets/pudl_diff?view=checks&checkDetail=no_unexpected_changes")
        expect(page.get_by_text("1 of 1 table changed (against nightly)").first).to_be_visible()
        page.goto(f"{url}/assets/pudl_diff")
        for key, value in {"headline": "1 of 1 table changed.", "tables_changed": "1"}.items():
            row = page.get_by_role("row").filter(has=page.get_by_text(f"nightly/{key}", exact=True))
            expect(row).to_have_text(re.compile(rf"\D{value}$"))
    assert s3.requests == []
