"""The work of the plan and assembly ops, which return failures as data for the checks."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from pudl_diff.comparison.assemble import Renderer, assemble_report
from pudl_diff.comparison.plan import (
    ComparisonPlan,
    plan_comparison,
    require_distinct_output,
    select_tables,
    validate_settings,
)
from pudl_diff.dataset_report.dataset import DatasetInfo, PudlDiffReport
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.identity import are_interchangeable
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, PudlDiffError, ReportError, SettingsError, format_error
from pudl_diff.insights.history.recording import HistoryPolicy
from pudl_diff.insights.lineage import Lineage
from pudl_diff.orchestration.pipeline.index_files import list_index_files, remove_index, write_index
from pudl_diff.orchestration.pipeline.settings import BuildSettings
from pudl_diff.orchestration.pipeline.stale_reports import (
    is_current_report,
    remove_outdated_reports,
    require_replaceable,
)
from pudl_diff.orchestration.pipeline.table_tasks import PlannedTable, TableResults, TableTasks
from pudl_diff.pudl.builds import Build
from pudl_diff.pudl.report_names import NAME_SEPARATOR, build_directory_names, format_right_label
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import (
    LOCAL_BASELINE,
    LOCAL_BUILD,
    redact_report,
    redact_text,
)
from pudl_diff.report_directory.writer import FileContents, ReportDirectory
from pudl_diff.utilities.concurrency import map_concurrently

logger = logging.getLogger(__name__)


class BuildError(NamedTuple):
    """A failure, and the baseline that it concerns, if it concerns only one."""

    message: str
    baseline: str | None = None

    def __str__(self) -> str:
        return f"{self.baseline}: {self.message}" if self.baseline else self.message


@dataclass(frozen=True)
class BuildPlan:
    """The reports to assemble, by baseline name, and the errors so far."""

    plans: dict[str, ComparisonPlan] = field(default_factory=dict)
    expected_report_count: int = 1
    """The number of distinct baselines."""
    errors: list[BuildError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    redact: Callable[[PudlDiffReport], PudlDiffReport] | None = None
    """Removes local paths, if the build is one whose outputs are uploaded."""
    results: list[TableResults] = field(default_factory=list)
    """The results of the tables that have no op."""
    tables: dict[str, TableTasks] = field(default_factory=dict)
    """The tasks of the tables that have an op, by Dagster mapping key, largest table first."""
    report_root: Root | None = None
    """None if planning failed."""
    other_report_names: list[str] = field(default_factory=list)
    """The directories of earlier plans' reports about this build, which the index also covers."""

    def select_own_results(self, results: Sequence[TableResults]) -> list[TableResults]:
        """Return the `results` of this plan's tasks. Dagster can load those of an earlier plan."""
        run_ids = {plan.directory.run_id for plan in self.plans.values()}
        return [
            table
            for table in results
            if table and all(result.task.directory.run_id in run_ids for result in table.values())
        ]

    def find_missing_tables(self, results: Sequence[TableResults]) -> dict[str, TableTasks]:
        """Return the entries of `tables` for which `results` has no result of this plan."""
        names = {r.task.name for table in self.select_own_results(results) for r in table.values()}
        return {
            key: tasks
            for key, tasks in self.tables.items()
            if any(table.task.name not in names for table in tasks.values())
        }


@dataclass(frozen=True)
class BuildResult:
    """The reports written, by baseline name, and the errors that no report records."""

    reports: dict[str, SavedReport]
    errors: list[BuildError]
    is_partial: bool
    """Whether some baseline has no report."""
    planning_errors: dict[str, str] = field(default_factory=dict)
    """Why a baseline could not be compared, with the local roots that its report may omit."""


def plan_build(
    settings: BuildSettings,
    *,
    asset_graph: Lineage | None = None,
    planning_error: str | None = None,
) -> BuildPlan:
    """List every dataset once, and plan a report for each distinct baseline.

    Args:
        asset_graph: The lineage, if `settings` has none and the graph has any of the tables.
        planning_error: If set, no dataset is opened and each report records only this error.

    Raises:
        SettingsError: `settings` is invalid.
    """
    roots = [settings.right, *(baseline.root for baseline in settings.baselines)]
    request = settings.request
    validate_settings(request.options, settings.report_root, *roots)

    def open_root(root: Root) -> Dataset:
        published_root = settings.right_published_root if root is settings.right else None
        if planning_error:
            return Dataset(
                root, DatasetInfo(root=published_root or str(root)), error=planning_error
            )
        return open_dataset(root, published_root=published_root, use_cache=request.use_cache)

    right, *left_datasets = map_concurrently(open_root, roots, len(roots))
    _validate_table_patterns(request.options.tables, [right, *left_datasets])
    notes, errors = [], []
    baselines: dict[str, Dataset] = {}
    for (name, _), left in zip(settings.baselines, left_datasets, strict=True):
        if duplicate_name := next(
            (n for n, other in baselines.items() if are_interchangeable(left, other)), None
        ):
            notes.append(
                f"{duplicate_name} and {name} are the same build, so they share one report"
            )
        else:
            baselines[name] = left
    names = build_directory_names(
        {n: b.info for n, b in baselines.items()}, right.info, settings.build
    )
    if settings.stores_reports_in_build and not right.error:
        try:
            removed = remove_outdated_reports(
                settings.report_root, right, settings.build, exclude=names.values()
            )
            notes.extend(f"Removed {name}, which isn't about this build" for name in removed)
        except PudlDiffError as error:
            errors.append(BuildError(f"An earlier report may remain: {format_error(error)}"))

    other_report_names = []
    with suppress(PudlDiffError):  # writing to a root that can't be listed records the error
        other_report_names = _list_other_reports(settings, right, exclude=names.values())

    if request.lineage is None and asset_graph and asset_graph.keys() & right.tables.keys():
        request = replace(request, lineage=asset_graph)
    plans: dict[str, ComparisonPlan] = {}
    tables: dict[str, TableTasks] = defaultdict(dict)
    for name, left in baselines.items():
        directory = ReportDirectory(settings.report_root / names[name], producer="asset")
        try:
            require_distinct_output(directory.root, left.root, right.root)
            with directory.acquire_lock():
                require_replaceable(directory.root, settings.build)
                history_policy = _select_history_policy(settings.build, name)
                plans[name], tasks = plan_comparison(
                    left, right, directory, replace(request, history_policy=history_policy)
                )
        except PudlDiffError as error:
            errors.append(BuildError(f"no report: {format_error(error)}", name))
            continue
        for task in tasks:
            tables[task.name][name] = PlannedTable(
                task, left.root, right.root, settings.right_published_root
            )
    redact = _create_redactor(settings) if settings.build.is_complete else None
    return BuildPlan(
        plans,
        len(baselines),
        errors,
        notes,
        redact,
        tables=_assign_mapping_keys(tables),
        report_root=settings.report_root,
        other_report_names=other_report_names,
    )


def assemble_build(
    build: BuildPlan, results: Sequence[TableResults], renderers: Mapping[str, Renderer]
) -> BuildResult:
    """Assemble each baseline's report. A failed renderer is recorded as an error and skipped."""
    reports: dict[str, SavedReport] = {}
    errors = [*build.errors]
    results = build.select_own_results(results)

    def catch_render_errors(baseline: str, title: str, directory: ReportDirectory) -> Renderer:
        def render(saved: SavedReport) -> FileContents:
            try:
                directory.write_files(renderers[title](saved))
            except Exception as error:  # a renderer's bug must not prevent writing the JSON
                logger.exception("Rendering %s failed", title)
                errors.append(BuildError(f"no {title}: {format_error(error)}", baseline))
            return {}

        return render

    for name, plan in build.plans.items():
        table_results = [result[name] for result in (*build.results, *results) if name in result]
        guarded_renderers = [
            catch_render_errors(name, title, plan.directory) for title in renderers
        ]
        try:
            # An earlier attempt or a parent run may have finished this report already.
            plan.directory.reopen()
            with suppress(PudlDiffError):  # `index_build` tries again, and records the error
                remove_index(plan.directory.root.split()[0])
            current_files = plan.directory.list_current_files()
            tables = [result.verify_output_files(current_files) for result in table_results]
            tasks = [result.task for result in table_results]
            reports[name] = assemble_report(
                plan, tables, guarded_renderers, tasks, redact=build.redact
            )
        except PudlDiffError as error:
            errors.append(BuildError(f"no report: {format_error(error)}", name))
    planning_errors = {
        name: redact_text(plan.error, {str(s.root): str(s.root) for s in (plan.left, plan.right)})
        for name, plan in build.plans.items()
        if plan.error
    }
    return BuildResult(reports, errors, len(reports) < build.expected_report_count, planning_errors)


def index_build(build: BuildPlan, result: BuildResult) -> dict[str, Root]:
    """Write the index of the report root, and return the locations of its files by name.

    A failure is appended to `result.errors`.
    """
    root = build.report_root
    if root is None:
        return {}
    try:
        if not result.reports and list_index_files(root):
            return {}  # this plan removed the earlier index, so a later plan wrote this one
        remove_index(root)
        reports = {saved.root.split()[1]: saved for saved in result.reports.values()}
        for name in build.other_report_names:
            with suppress(ReportError):  # it was deleted, or a later plan is replacing it
                reports[name] = SavedReport.open(root / name)
        messages = dict.fromkeys(_format_public_error(error, result) for error in result.errors)
        return write_index(root, reports, list(messages))
    except Exception as error:  # a renderer's bug must not fail the op
        logger.exception("Writing the index failed")
        result.errors.append(BuildError(f"no index: {format_error(error)}"))
        return {}


def _validate_table_patterns(patterns: Sequence[str], datasets: Sequence[Dataset]) -> None:
    """Raise `SettingsError` for a pattern that matches nothing, before any report is replaced."""
    if any(dataset.error for dataset in datasets):
        return
    names = sorted({name for dataset in datasets for name in dataset.tables})
    for pattern in patterns:
        try:
            select_tables(pattern, names)
        except DatasetError as error:
            raise SettingsError(f"tables: {error}") from error


def _format_public_error(error: BuildError, result: BuildResult) -> str:
    """Describe `error` without its message, which may contain local paths."""
    if error.baseline is None:
        effect = "The run had a failure that no report records"
    elif error.baseline in result.reports:
        effect = f"The report against {error.baseline} lacks its page or a summary"
    else:
        effect = f"The comparison against {error.baseline} wrote no report"
    return f"{effect}. The run's log has the cause."


def _list_other_reports(
    settings: BuildSettings, right: Dataset, *, exclude: Collection[str]
) -> list[str]:
    """Return the directory names of the asset's finished reports about `right` as it is now."""
    # A root outside the build can have years of reports, so open only those with its label.
    suffix = NAME_SEPARATOR + format_right_label(right.info, settings.build)
    return [
        name
        for name in sorted(settings.report_root.list_directory().subdirectories)
        if name not in exclude
        and (settings.stores_reports_in_build or name.endswith(suffix))
        and is_current_report(settings.report_root / name, right, settings.build)
    ]


def _select_history_policy(build: Build, baseline_name: str) -> HistoryPolicy:
    """Only a nightly build's comparison with its predecessor enters the series."""
    if build.type != "nightly":
        return HistoryPolicy(adds_entry=False)
    return HistoryPolicy(adds_entry=baseline_name != "stable", nightly_tag=build.git_tag)


def _create_redactor(settings: BuildSettings) -> Callable[[PudlDiffReport], PudlDiffReport]:
    placeholders = {str(root): "<local history>" for root in settings.request.history_roots}
    placeholders |= {str(baseline.root): LOCAL_BASELINE for baseline in settings.baselines}
    placeholders |= {str(settings.report_root): "<local reports>", str(settings.right): LOCAL_BUILD}
    return partial(redact_report, other_placeholders=placeholders)


def _assign_mapping_keys(tables: Mapping[str, TableTasks]) -> dict[str, TableTasks]:
    """Prefix each sanitized name with its rank, so that keys are unique and never keywords."""
    ranked = sorted(
        tables.items(), key=lambda item: -sum(t.task.size_bytes for t in item[1].values())
    )
    return {
        f"{rank:03}_{re.sub(r'[^A-Za-z0-9_]', '_', name)[:100]}": tasks
        for rank, (name, tasks) in enumerate(ranked, start=1)
    }
