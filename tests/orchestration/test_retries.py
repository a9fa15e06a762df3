"""What an op does after its attempts fail. `test_multiprocess_runs.py` kills real processes."""

import itertools

import pytest
from support.dagster_runs import COMPLETED, TAG

from pudl_diff.orchestration.pipeline import reports as pipeline


def inject_failures(monkeypatch, function_name, failure_count):
    function, call_counter = getattr(pipeline, function_name), itertools.count()

    def fail_or_call(*arguments, **options):
        if next(call_counter) < failure_count:
            raise RuntimeError("injected failure")
        return function(*arguments, **options)

    monkeypatch.setattr(pipeline, function_name, fail_or_call)


def test_plan_op_writes_error_reports_after_two_failures(
    build_environment, run_nightly_job, monkeypatch
):
    inject_failures(monkeypatch, "plan_build", 2)
    run = run_nightly_job()
    assert (run.succeeded, run.check_results) == (True, (False, False))
    report = build_environment.read_reports()[f"baseline-stable-vs-{TAG}"]
    assert "Planning the comparison failed" in report.error


@pytest.mark.parametrize(
    ("function_name", "expected_message"),
    [
        ("plan_build", "Planning the comparison failed"),
        ("assemble_build", "Writing the reports failed"),
    ],
)
def test_op_fails_only_checks_after_exhausting_retries(
    build_environment, run_nightly_job, monkeypatch, function_name, expected_message
):
    inject_failures(monkeypatch, function_name, 9)
    run = run_nightly_job()
    assert (run.succeeded, run.check_results) == (True, (False, False))
    assert expected_message in run.checks[COMPLETED].description
