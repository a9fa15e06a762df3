"""Adapters for Dagster APIs that are not public. Each has a contract test."""

import dagster as dg


def get_selected_assets(context: dg.OpExecutionContext) -> list[dg.AssetSpec]:
    """Return all assets that the current run materializes."""
    layer = context.job_def.asset_layer
    return [layer.get(key).to_asset_spec() for key in layer.executable_asset_keys]


def get_asset_parents(context: dg.OpExecutionContext) -> dict[dg.AssetKey, set[dg.AssetKey]]:
    """Return the parents of every asset in the code location, whichever the run selects."""
    graph = context.job_def.asset_layer.asset_graph.source_asset_graph
    return {node.key: set(node.parent_keys) for node in graph.asset_nodes}


def get_attempt_number(context: dg.OpExecutionContext) -> int:
    """Return the number of the current step's attempt, starting at 1.

    Celery redelivers a lost worker's op without incrementing `retry_number`, but the event log
    records every start.
    """
    step_key = context.get_step_execution_context().step.key
    step_stats = context.instance.get_run_step_stats(context.run_id, [step_key])
    return max(context.retry_number + 1, *(stats.attempts or 0 for stats in step_stats), 1)


def list_log_messages(context: dg.OpExecutionContext) -> list[str]:
    """Return the messages that the current run has logged, in all attempts of all its steps."""
    return [entry.user_message for entry in context.instance.all_logs(context.run_id)]


def get_check_output_name(check: dg.AssetCheckSpec) -> str:
    """Return the name of the op output and graph output that hold the result of `check`."""
    return check.get_python_identifier()


def read_run_events(
    instance: dg.DagsterInstance, run_id: str, cursor: str | None
) -> tuple[list[dg.DagsterEvent], str]:
    """Return the events of `run_id` after `cursor`, and the cursor for the next call."""
    page = instance.get_records_for_run(run_id, cursor)
    events = (record.event_log_entry.dagster_event for record in page.records)
    return list(filter(None, events)), page.cursor
