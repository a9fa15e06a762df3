"""Detecting that a dataset changed between its listing and the assembly of its report."""

from collections.abc import Sequence
from dataclasses import dataclass

from pudl_diff.config.rules import matches_table_pattern
from pudl_diff.datasets.dataset import Dataset, TableSource, open_dataset
from pudl_diff.datasets.identity import describe_file_change
from pudl_diff.formatting import format_list
from pudl_diff.runs.plan import ComparisonPlan, DatasetSnapshot, TableTask


@dataclass(frozen=True)
class InputChanges:
    """How the two datasets now differ from the ones that were compared."""

    dataset_errors: list[str]
    """Changes to a descriptor, to the set of tables, or to the set of skipped paths."""
    table_errors: dict[str, str]
    """The change to each compared table whose result is stale, by table name."""
    right: Dataset
    """The right side as it is now."""


def detect_input_changes(plan: ComparisonPlan, tasks: Sequence[TableTask]) -> InputChanges:
    """List each root once, and compare the listing with `plan` and with the files of `tasks`."""
    left, right = open_dataset(plan.left.root), open_dataset(plan.right.root)
    changes = InputChanges([], {}, right)
    left_sources = {task.name: task.left for task in tasks}
    right_sources = {task.name: task.right for task in tasks}
    for side, current, sources in (
        (plan.left, left, left_sources),
        (plan.right, right, right_sources),
    ):
        if current.error:
            changes.dataset_errors.append(f"After the comparison: {current.error}")
            continue
        if error := _describe_dataset_change(plan, side, current):
            changes.dataset_errors.append(error)
        for name, source in sources.items():
            if error := _describe_table_change(source, current):
                changes.table_errors.setdefault(name, error)
    return changes


def _describe_table_change(source: TableSource, current: Dataset) -> str | None:
    table = current.tables.get(source.name)
    if table and table.error and not source.error:
        return f"After the comparison: {table.error}"
    return describe_file_change(source.root, source.files, table.files if table else ())


def _describe_dataset_change(
    plan: ComparisonPlan, side: DatasetSnapshot, current: Dataset
) -> str | None:
    descriptors = (filter(None, [file]) for file in (side.descriptor_file, current.descriptor_file))
    if error := describe_file_change(side.root, *descriptors):
        return error
    # A rolling prefix is emptied and refilled, so the first listing may have been incomplete.
    names = {name for name in side.table_names ^ current.tables.keys() if _is_selected(plan, name)}
    if not _has_selection(plan):
        names |= side.skipped_paths.keys() ^ current.skipped_paths.keys()
    if names:
        examples = format_list(sorted(names))
        return f"{side.root} gained or lost files during the comparison: {examples}"
    return None


def _is_selected(plan: ComparisonPlan, name: str) -> bool:
    """Return whether the run's table selection includes a table called `name`."""
    if plan.options.is_excluded(name):
        return False
    if not _has_selection(plan) or (plan.options.exclude and not plan.options.tables):
        return True
    planned_names = (*plan.compared_tables, *plan.only_in_left, *plan.only_in_right)
    return name in (*planned_names, plan.options.right_table) or any(
        matches_table_pattern(pattern, name) for pattern in plan.options.tables
    )


def _has_selection(plan: ComparisonPlan) -> bool:
    # A root that is a single file selects that table without any pattern.
    return bool(plan.options.tables or plan.unselected_table_count)
