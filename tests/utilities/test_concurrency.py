"""Cancellation in the shared thread pool."""

import threading

import pytest

from pudl_diff.datasets.root import Root
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.utilities.concurrency import (
    check_cancelled,
    map_concurrently,
    use_cancellation_check,
)


@pytest.mark.parametrize("drain_on_error", [False, True])
def test_map_concurrently_finishes_running_calls_only_if_draining(drain_on_error):
    has_started, is_released, finished_items = threading.Event(), threading.Event(), []
    errors = []

    def process_item(item):
        if item == "failing":
            assert has_started.wait(60)
            errors.append(item)
            raise ValueError(item)
        has_started.set()
        while not is_released.wait(0.01):
            check_cancelled()
        finished_items.append(item)

    def release_while_draining():
        if errors and drain_on_error:
            is_released.set()

    with use_cancellation_check(release_while_draining), pytest.raises(ValueError, match="failing"):
        map_concurrently(process_item, ["failing", "slow"], 2, drain_on_error=drain_on_error)
    assert finished_items == (["slow"] if drain_on_error else [])


def test_write_files_cancellation_ends_stalled_upload(s3):
    directory = ReportDirectory(Root.at(s3.create_bucket()))
    directory.clear_previous_run()
    fault = s3.inject_fault("no_response", "^PUT .*_only")

    def cancel_after_request():
        if fault.hits:
            raise KeyboardInterrupt

    with use_cancellation_check(cancel_after_request), pytest.raises(KeyboardInterrupt):
        directory.write_files({"t_left_only.parquet": b"content"})
    assert fault.hits == 1
