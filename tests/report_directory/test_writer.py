"""Clearing and reopening a report directory."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support.tables import run_command, write_table

from pudl_diff import ReportError, open_report
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError
from pudl_diff.report_directory.layout import HISTORY_PATH, MANIFEST_PATH, REPORT_JSON
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.storage.local import LocalStore

CAPACITY_BYTES = 100_000


@pytest.fixture
def output(tmp_path):
    for side, offset in (("left", 0), ("right", 1)):
        write_table(tmp_path / side / "t.parquet", {"x": np.sqrt(np.arange(5)) + offset})
    return tmp_path / "out"


@pytest.fixture
def limit_capacity(output, monkeypatch):
    """Writes to `output` are truncated at `CAPACITY_BYTES`, and a full disk creates no file."""

    def write(self, url, content, write_unlimited=LocalStore.write):
        data = content.read_bytes() if isinstance(content, Path) else content
        used_bytes = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
        if free_bytes := CAPACITY_BYTES - used_bytes:
            write_unlimited(self, url, data[:free_bytes])
        if not free_bytes or len(data) > free_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(LocalStore, "write", write)


def run_diff(output):
    return run_command("-l", output.parent / "left", "-r", output.parent / "right", "-o", output)


def test_clear_previous_run_deletes_partial_files_on_full_disk(output, limit_capacity):
    killed_run = ReportDirectory(Root.at(output))
    killed_run.clear_previous_run()
    killed_run.write_files({"big_left_only.parquet": b""})
    with pytest.raises(DatasetError, match="No space left"):
        killed_run.root.write("big_left_only.parquet", bytes(CAPACITY_BYTES))

    assert run_diff(output).exit_code == 1
    assert not (output / "big_left_only.parquet").exists()


def test_write_files_deletes_its_files_after_failed_write(output, limit_capacity):
    directory = ReportDirectory(Root.at(output))
    directory.clear_previous_run()
    with pytest.raises(DatasetError, match="No space left"):
        directory.write_files(
            {"t_left_only.parquet": b"1", "t_right_only.parquet": bytes(CAPACITY_BYTES)}
        )
    assert not list(output.glob("*.parquet"))


def test_reopen_deletes_json_and_views_but_keeps_table_files(output):
    run_diff(output)
    table_files = {
        name
        for name in json.loads((output / MANIFEST_PATH).read_text())
        if Path(name).name[0] == "t"
    }
    directory = ReportDirectory(Root.at(output), open_report(output).report.run_id)
    directory.reopen()
    directory.reopen()
    names = {name for name in directory.list_current_files() if ".unfinished" not in name}
    assert names == table_files | {MANIFEST_PATH, HISTORY_PATH}
    assert len(table_files) == 4


def test_reopen_rejects_report_of_another_run(output):
    run_diff(output)
    with pytest.raises(ReportError, match="taken over"):
        ReportDirectory(Root.at(output)).reopen()
    assert (output / REPORT_JSON).exists()
