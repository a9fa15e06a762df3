"""Contract tests of the adapters for Dagster's private APIs."""

import dagster as dg

from pudl_diff.orchestration.dagster_internals import (
    get_asset_parents,
    get_attempt_number,
    get_check_output_name,
    get_selected_assets,
    list_log_messages,
    read_run_events,
)


def test_get_selected_assets_excludes_unselected_dependencies():
    selections = []

    @dg.asset
    def upstream(): ...

    @dg.asset(deps=[upstream])
    def downstream(context):
        selections.append({spec.key for spec in get_selected_assets(context.op_execution_context)})

    dg.materialize([upstream, downstream])
    dg.materialize([upstream, downstream], selection=[downstream])
    assert selections == [{upstream.key, downstream.key}, {downstream.key}]


def test_get_asset_parents_includes_assets_outside_selection():
    graphs = []

    @dg.asset(deps=["middle"])
    def selected(context):
        graphs.append(get_asset_parents(context.op_execution_context))

    others = [dg.AssetSpec("source"), dg.asset(name="middle", deps=["source"])(lambda: None)]
    defs = dg.Definitions([*others, selected], jobs=[dg.define_asset_job("etl")])
    defs.resolve_job_def("etl").execute_in_process(asset_selection=[selected.key])
    source, middle = dg.AssetKey("source"), dg.AssetKey("middle")
    assert graphs == [{source: set(), middle: {source}, selected.key: {middle}}]


def test_get_attempt_number_counts_retries_of_each_mapped_step():
    attempts = {"once": [], "thrice": []}

    @dg.op(out=dg.DynamicOut())
    def fan_out():
        yield from (dg.DynamicOutput(name, name) for name in attempts)

    @dg.op(retry_policy=dg.RetryPolicy(max_retries=2))
    def record_attempt(context, name):
        attempts[name].append(get_attempt_number(context))
        if name == "thrice" and len(attempts[name]) < 3:
            raise RuntimeError("injected failure")

    @dg.job
    def retry_job():
        fan_out().map(record_attempt)

    retry_job.execute_in_process()
    assert attempts == {"once": [1], "thrice": [1, 2, 3]}


def test_list_log_messages_includes_earlier_attempts():
    message_counts = []

    @dg.op(retry_policy=dg.RetryPolicy(max_retries=1))
    def log_and_fail(context):
        message_counts.append(list_log_messages(context).count("started"))
        context.log.info("started")
        raise RuntimeError("injected failure")

    @dg.job
    def retry_job():
        log_and_fail()

    retry_job.execute_in_process(raise_on_error=False)
    assert message_counts == [0, 1]


def test_get_check_output_name_names_output_of_check():
    check = dg.AssetCheckSpec("is_valid", asset=["group", "table"])
    asset = dg.asset(key=check.asset_key, check_specs=[check])(lambda: None)
    assert set(asset.op.outs) == {"result", get_check_output_name(check)}


def test_read_run_events_resumes_at_cursor():
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        result = dg.materialize([dg.asset(name="table")(lambda: None)], instance=instance)
        events, cursor = read_run_events(instance, result.run_id, None)
        assert [event.step_key for event in events if event.is_step_success] == ["table"]
        assert read_run_events(instance, result.run_id, cursor) == ([], cursor)
