"""Planning a comparison: pairing the tables of two datasets into one task per table."""

import time
from dataclasses import dataclass, field, replace

from pudl_diff.analysis.anomalies.new_tables import NewTableSummary
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.comparison.table_renames import adapt_options, infer_renames, list_stated_renames
from pudl_diff.config.options import DiffOptions
from pudl_diff.config.rules import matches_table_pattern
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.dataset import DatasetInfo, TableRename
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.dataset import Dataset, TableSource
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.engine import Side
from pudl_diff.errors import (
    DatasetError,
    InvalidInputError,
    ReportError,
    SettingsError,
    format_suggestion,
)
from pudl_diff.insights.history.recording import (
    InheritedHistory,
    inherit_history,
)
from pudl_diff.insights.lineage import (
    find_published_lineage,
    select_ancestry,
    validate_lineage,
)
from pudl_diff.report_directory.layout import REPORT_JSON
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import (
    ReportDirectory,
    list_dataset_files,
    require_inputs_preserved,
)
from pudl_diff.storage.scratch import get_scratch_root


@dataclass(frozen=True)
class TableTask:
    """The picklable inputs of one table's comparison."""

    left: TableSource
    right: TableSource
    options: DiffOptions
    directory: ReportDirectory
    memory_limit: int
    """The limit of the process, in bytes."""
    use_cache: bool = False
    """Whether downloads go through the persistent cache."""
    has_key_override: bool = False
    """Whether `right.declared` is from the `datapackage` option, so a new listing must keep it."""
    right_created: str | None = None
    """When the right side was built, if its descriptor says so."""
    parents: dict[Side, dict[str, TableSource]] = field(default_factory=dict)
    """The tables that the foreign keys of `right` refer to, by side and name."""

    @property
    def name(self) -> str:
        """The name under which the table is reported."""
        return self.left.name

    @property
    def size_bytes(self) -> int:
        """The combined file size of both sides."""
        return self.left.size_bytes + self.right.size_bytes


@dataclass(frozen=True)
class DatasetSnapshot:
    """The state of a dataset when it was listed."""

    root: Root
    info: DatasetInfo
    descriptor_file: FileMetadata | None
    table_names: frozenset[str]
    skipped_paths: dict[str, str]
    separate_datasets: tuple[str, ...]


@dataclass(frozen=True)
class ComparisonPlan:
    """The inputs of report assembly, other than the tables' results."""

    left: DatasetSnapshot
    right: DatasetSnapshot
    options: DiffOptions
    directory: ReportDirectory
    start_time: float = field(default_factory=time.time)
    compared_tables: tuple[str, ...] = ()
    only_in_left: tuple[str, ...] = ()
    only_in_right: tuple[str, ...] = ()
    unbuilt_tables: tuple[str, ...] = ()
    renamed_tables: tuple[TableRename, ...] = ()
    unmatched_row_counts: dict[str, int] = field(default_factory=dict)
    unreadable_tables: tuple[TableDiffReport, ...] = ()
    """An error report for each new table that can't be read."""
    new_tables: dict[str, NewTableSummary] = field(default_factory=dict)
    """The new tables that were decoded."""
    unselected_table_count: int = 0
    lineage: dict[str, list[str]] | None = None
    history: InheritedHistory | None = None
    use_cache: bool = False
    error: str | None = None

    @property
    def new_table_anomalies(self) -> dict[str, list[Anomaly]]:
        """The anomalies of the new tables that have any."""
        return {name: table.anomalies for name, table in self.new_tables.items() if table.anomalies}


def plan_comparison(
    left: Dataset, right: Dataset, directory: ReportDirectory, request: ComparisonRequest
) -> tuple[ComparisonPlan, list[TableTask]]:
    """List the tables to compare, and only then clear the report directory.

    The caller must have called `validate_settings`.

    Returns:
        The plan and its tasks, largest first. If the datasets can't be compared, the plan has an
        `error` and there are no tasks.

    Raises:
        InvalidInputError: The plan's `error` would replace a report that has results. The asset
            always replaces its report, which would otherwise be published as current.
        SettingsError: `request.lineage` is invalid.
        PudlDiffError: `directory` can't be written, or writing it would delete an input.
    """
    plan = ComparisonPlan(
        _snapshot_dataset(left),
        _snapshot_dataset(right),
        request.options,
        directory,
        use_cache=request.use_cache,
    )
    if (lineage := request.lineage) is not None:
        lineage = validate_lineage(lineage)
    elif not left.error and not left.is_single_file:
        lineage = find_published_lineage(left.root)
    if lineage is not None:
        plan = replace(plan, lineage=select_ancestry(lineage, [*left.tables, *right.tables]))
    plan, tasks = _plan_tables(plan, left, right, request)
    inputs = [*list_dataset_files(left), *list_dataset_files(right), *request.other_inputs]
    require_inputs_preserved(directory, inputs, plan.compared_tables)
    if plan.error and directory.producer != "asset" and _has_results(directory.root):
        raise InvalidInputError(plan.error)
    # The report that is about to be cleared may be the source of the history.
    history = inherit_history(
        left,
        right,
        directory.root,
        request.history_roots,
        request.history_policy,
        is_local_build=request.is_local_build,
    )
    directory.clear_previous_run()
    history.save(directory)
    return replace(plan, history=history), tasks


def _has_results(output: Root) -> bool:
    """Return whether `output` contains a finished report that is more than a run's error."""
    if not output.stat(REPORT_JSON):
        return False
    try:
        return SavedReport.open(output).has_results
    except ReportError:
        return True  # it may be of a later format version


def _plan_tables(
    plan: ComparisonPlan, left: Dataset, right: Dataset, request: ComparisonRequest
) -> tuple[ComparisonPlan, list[TableTask]]:
    options, keys_from = request.options, request.keys_from
    if error := left.error or right.error:
        return replace(plan, error=error), []
    try:
        pairs, only_in_left, only_in_right = _pair_tables(left, right, options)
        renames = [
            rename
            for rename in list_stated_renames(left.tables, right.tables, options)
            if rename.left in only_in_left or rename.right in only_in_right
        ]
    except DatasetError as failure:
        return replace(plan, error=str(failure)), []
    unbuilt = [
        name
        for name in only_in_left
        if options.allow_missing_tables or (request.is_local_build and _is_unbuilt(right, name))
        if all(name != rename.left for rename in renames)
    ]
    plan = replace(
        plan,
        only_in_left=tuple(sorted({*only_in_left, *(rename.left for rename in renames)})),
        only_in_right=tuple(sorted({*only_in_right, *(rename.right for rename in renames)})),
        unbuilt_tables=tuple(unbuilt),
        renamed_tables=tuple(renames),
    )
    plan = _inspect_unmatched_tables(plan, left, right, request.memory_limit)
    pairs += [(left.tables[r.left], right.tables[r.right]) for r in plan.renamed_tables]
    table_options = {rename.left: adapt_options(options, rename) for rename in plan.renamed_tables}
    declared = (
        {e.name: e.declared or DeclaredSchema() for e in keys_from.resources} if keys_from else {}
    )
    tasks = [
        TableTask(
            left_source,
            replace(
                right_source,
                declared=declared.get(
                    right_source.name, declared.get(left_source.name, right_source.declared)
                ),
            ),
            table_options.get(left_source.name, options),
            plan.directory,
            request.memory_limit,
            plan.use_cache,
            has_key_override=right_source.name in declared or left_source.name in declared,
            right_created=right.info.created,
        )
        for left_source, right_source in pairs
    ]
    tasks = [replace(task, parents=_find_parents(task.right, left, right)) for task in tasks]
    unselected = left.tables.keys() - {*only_in_left, *(task.left.name for task in tasks)}
    unselected |= right.tables.keys() - {*only_in_right, *(task.right.name for task in tasks)}
    # A selected table that was dropped is a result. Otherwise, an empty comparison is an error.
    has_result = tasks or (options.tables and len(only_in_left) > len(unbuilt))
    plan = replace(
        plan,
        compared_tables=tuple(task.name for task in tasks),
        unselected_table_count=len(unselected),
        error=None if has_result else _describe_empty_comparison(options),
    )
    return plan, sorted(tasks, key=lambda task: -task.size_bytes)


def _find_parents(
    child: TableSource, left: Dataset, right: Dataset
) -> dict[Side, dict[str, TableSource]]:
    """Omit the parents' schemas, which would multiply the size of a pickled task."""
    keys = child.declared.foreign_keys if child.declared else []
    names = {key.table or child.name for key in keys}
    datasets: dict[Side, Dataset] = {"left": left, "right": right}
    return {
        side: {n: replace(dataset.tables[n], declared=None) for n in names if n in dataset.tables}
        for side, dataset in datasets.items()
    }


def _inspect_unmatched_tables(
    plan: ComparisonPlan, left: Dataset, right: Dataset, memory_limit: int
) -> ComparisonPlan:
    """Add the row counts of the dropped and new tables to `plan`, and the renames among them."""
    excluded = {*plan.unbuilt_tables, *(n for r in plan.renamed_tables for n in (r.left, r.right))}
    sources = [
        *(left.tables[name] for name in plan.only_in_left if name not in excluded),
        *(right.tables[name] for name in plan.only_in_right if name not in excluded),
    ]
    if not sources:
        return plan
    from pudl_diff.comparison.unmatched_tables import UnmatchedTableReader

    reader = UnmatchedTableReader(memory_limit, plan.use_cache)
    shapes = reader.read_shapes(sources)
    # A drop that a rule accepts stays a drop: pairing it would fail a run that the rules pass.
    expected_drops = find_expected_drops(plan)
    dropped = [shapes[n] for n in plan.only_in_left if n in shapes and n not in expected_drops]
    new = [shapes[name] for name in plan.only_in_right if name in shapes]
    renames = infer_renames(dropped, new, plan.options, reader)
    excluded |= {rename.right for rename in renames}
    new_sources = [right.tables[name] for name in plan.only_in_right if name not in excluded]
    new_tables, unreadable_tables = reader.summarize_new_tables(new_sources, plan.options)
    return replace(
        plan,
        renamed_tables=(*plan.renamed_tables, *renames),
        unreadable_tables=unreadable_tables,
        new_tables=new_tables,
        unmatched_row_counts={name: shape.row_count for name, shape in shapes.items()},
    )


def find_expected_drops(plan: ComparisonPlan) -> dict[str, int]:
    """Return the dropped tables that a rule accepts, each with the index of the first such rule."""
    excluded = {*plan.unbuilt_tables, *(rename.left for rename in plan.renamed_tables)}
    return {
        name: index
        for index, rule in reversed(list(enumerate(plan.options.rules.expected)))
        for name in plan.only_in_left
        if rule.change == "table_dropped" and matches_table_pattern(rule.table, name)
        if name not in excluded
    }


def validate_settings(options: DiffOptions, output: Root, *input_roots: Root) -> None:
    """Validate a run's settings, before any dataset is read or any file is deleted.

    Raises:
        SettingsError: The scratch directory, `output`, `right_table` or a rule is invalid.
    """
    get_scratch_root()
    if not output.store.is_writable:
        raise SettingsError(f"A report can't be written to {output}: use a directory or a bucket")
    require_distinct_output(output, *input_roots)
    if options.right_table and len(options.tables) != 1:
        raise SettingsError(
            f"right_table={options.right_table!r} requires exactly one table name, "
            f"got {options.tables}"
        )
    if conditions := options.list_conditions():
        from pudl_diff.analysis.conditions import RowPredicate

        for condition in conditions:
            RowPredicate(condition)
    for rule in options.rules.expected:
        if rule.values is not None:
            from pudl_diff.analysis.conditions import CellPredicate

            CellPredicate(rule.values)


def require_distinct_output(output: Root, *input_roots: Root) -> None:
    """Raise `SettingsError` if `output` is one of the `input_roots` roots."""
    if any(output.url == root.url for root in input_roots):
        raise SettingsError(
            f"The output directory {output} is one of the compared roots: choose another directory"
        )


def _snapshot_dataset(dataset: Dataset) -> DatasetSnapshot:
    table_names = frozenset(dataset.tables)
    return DatasetSnapshot(
        dataset.root,
        dataset.info,
        dataset.descriptor_file,
        table_names,
        dataset.skipped_paths,
        dataset.separate_datasets,
    )


def _pair_tables(
    left: Dataset, right: Dataset, options: DiffOptions
) -> tuple[list[tuple[TableSource, TableSource]], list[str], list[str]]:
    if options.right_table:
        return (
            [(_get_table(left, options.tables[0]), _get_table(right, options.right_table))],
            [],
            [],
        )
    if left.is_single_file and right.is_single_file and not options.tables:
        return list(zip(left.tables.values(), right.tables.values(), strict=True)), [], []
    names = sorted(left.tables.keys() | right.tables.keys())
    single_file_names = [
        name for side in (left, right) if side.is_single_file for name in side.tables
    ]
    if patterns := options.tables or single_file_names:
        names = sorted({name for pattern in patterns for name in select_tables(pattern, names)})
    names = [name for name in names if not options.is_excluded(name)]
    return (
        [
            (left.tables[n], right.tables[n])
            for n in names
            if n in left.tables and n in right.tables
        ],
        [name for name in names if name not in right.tables],
        [name for name in names if name not in left.tables],
    )


def select_tables(pattern: str, names: list[str]) -> list[str]:
    """Return the `names` that match `pattern`, or raise `DatasetError` if none does."""
    if pattern in names:
        return [pattern]
    if selected := [name for name in names if matches_table_pattern(pattern, name)]:
        return selected
    raise DatasetError(f"No table matches {pattern!r}.{format_suggestion(pattern, names)}")


def _get_table(dataset: Dataset, name: str) -> TableSource:
    if name not in dataset.tables:
        suggestion = format_suggestion(name, list(dataset.tables))
        raise DatasetError(f"{dataset.info.root} has no table {name!r}.{suggestion}")
    return dataset.tables[name]


def _is_unbuilt(right: Dataset, name: str) -> bool:
    """Return whether the table `name` is missing because `right` is a partial local build."""
    descriptor = right.descriptor
    return not right.is_published and (
        descriptor is None or descriptor.generated or right.declares_table(name)
    )


def _describe_empty_comparison(options: DiffOptions) -> str:
    if options.exclude:
        return f"No selected table is on both sides after excluding {', '.join(options.exclude)}"
    if options.tables:
        return f"No table that matches {', '.join(options.tables)} is on both sides"
    return "The two datasets have no table in common"
