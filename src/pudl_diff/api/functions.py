"""Comparing datasets and tables from Python."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypedDict, TypeIs, Unpack

from pudl_diff.api.results import DatasetDiff, ScratchDirectory, TableDiff
from pudl_diff.comparison.local import run_comparison
from pudl_diff.config.defaults import FRAME_TABLE_NAME
from pudl_diff.config.options import ResolvedOptions, reject_unknown_settings, resolve_options
from pudl_diff.datasets.dataset import Dataset, open_dataset, open_descriptor
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, SettingsError
from pudl_diff.insights.lineage import read_lineage
from pudl_diff.insights.suggested_rules.file import validate_rules_path
from pudl_diff.pudl.builds import is_local_build
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.views.renderers import get_renderers

type Location = str | os.PathLike[str]

# The settings that are not fields of `DiffOptions`.
_RUN_SETTINGS = ("datapackage", "lineage", "history", "cache", "output", "html", "suggest_rules")


class Settings(TypedDict, total=False):
    """The keyword arguments that every comparison takes. They match the command's options."""

    exclude: str | Sequence[str]
    key: str | Sequence[str] | None
    ignore_columns: str | Sequence[str]
    columns: str | Sequence[str]
    where: str | None
    rename_columns: Mapping[str, str] | None
    rtol: float
    atol: float
    rules: Location | Mapping[str, Any] | None
    partition_by: str | None
    check_keys: bool
    allow_missing_tables: bool
    max_compare_rows: int | None
    max_output_rows: int | None
    datapackage: Location | None
    lineage: Location | Mapping[str, Sequence[str]] | None
    history: Location | Sequence[Location] | None
    cache: bool
    memory_limit: int | str
    output: Location | None
    html: bool
    suggest_rules: Location | None


def compare_datasets(
    left: Location,
    right: Location,
    *,
    tables: str | Sequence[str] = (),
    right_table: str | None = None,
    **settings: Unpack[Settings],
) -> DatasetDiff:
    """Compare two directories of Parquet tables.

    Args:
        left: The path or URL of the baseline.
        right: The path or URL of the new data.
        tables: Names or globs of the tables to compare. Empty selects all.
        right_table: The name in `right` of the one table in `tables`.

    Returns:
        The differences by table. An unreadable table or dataset gives the verdict `error`.

    Raises:
        SettingsError: A setting is unknown or invalid.
        ReportError: `output` can't be written.
    """
    resolved = _resolve_settings(settings, tables=tables, right_table=right_table)
    return _compare_resolved(Root.at(left), Root.at(right), resolved, settings)


def compare_tables(left: Any, right: Any, **settings: Unpack[Settings]) -> TableDiff:
    """Compare two tables, each a Parquet file's path or URL, or a Polars or pandas frame.

    Raises:
        SettingsError: A setting is unknown or invalid, or an argument is not a table.
        DatasetError: A table can't be read.
    """
    result = _compare_inputs(left, right, settings, tables_only=True)
    table = next(iter(result.report.tables.values()), None)
    if table is None or table.error or result.report.error:
        result.close()
        raise DatasetError(table.error if table and table.error else result.report.error)
    return TableDiff(result._explanation, table.left_table_name, result._scratch, owns_scratch=True)


def open_report(location: Location) -> DatasetDiff:
    """Open a local or remote report directory, or its JSON file.

    Raises:
        ReportError: `location` contains no complete, valid report.
    """
    return DatasetDiff(
        SavedReport.open(Root.at(location), allow_missing_files=True), ScratchDirectory()
    )


def assert_same(left: Any, right: Any, **settings: Unpack[Settings]) -> None:
    """Assert that the verdict for two tables or datasets is parity.

    Raises:
        AssertionError: With the summary as its message. It is also raised for left-hand data that
            was not compared: a skipped path or, unless `allow_missing_tables` is set, a table
            that a local PUDL build hasn't written.
    """
    __tracebackhide__ = True
    with _compare_inputs(left, right, settings, tables_only=False) as result:
        report = result.report
        has_missing_tables = report.unbuilt_tables and not report.options.allow_missing_tables
        if report.exit_code or has_missing_tables or report.skipped_in_left:
            raise AssertionError(f"{result.headline}\n\n{result}")


def _compare_inputs(left: Any, right: Any, settings: Settings, *, tables_only: bool) -> DatasetDiff:
    resolved = _resolve_settings(settings)
    with ExitStack() as stack:
        datasets: list[Dataset] = []
        table_name = FRAME_TABLE_NAME
        for side, argument in (("left", left), ("right", right)):
            if _is_location(argument):
                dataset = open_dataset(Root.at(argument), use_cache=settings.get("cache", True))
            else:
                from pudl_diff.comparison.frames import open_frame_dataset

                directory = Path(stack.enter_context(create_scratch_directory()))
                rule = resolved.options.resolve_table_rule(table_name)
                dataset = open_frame_dataset(argument, directory, side, rule)
            if tables_only and not (dataset.is_single_file or dataset.error):
                raise SettingsError(
                    f"{dataset.root} is a directory of tables: use compare_datasets"
                )
            if dataset.is_single_file:  # rules match the name of the left table
                table_name = next(iter(dataset.tables), table_name)
            datasets.append(dataset)
        return _compare_resolved(datasets[0], datasets[1], resolved, settings)


def _compare_resolved(
    left: Dataset | Root, right: Dataset | Root, resolved: ResolvedOptions, settings: Settings
) -> DatasetDiff:
    scratch = ScratchDirectory()
    output, datapackage = settings.get("output"), settings.get("datapackage")
    lineage, history = settings.get("lineage"), settings.get("history") or []
    files = [settings.get("rules"), datapackage, lineage]
    try:
        saved = run_comparison(
            left,
            right,
            Root.at(scratch.path if output is None else output),
            resolved.options,
            memory_limit=resolved.memory_limit,
            is_local_build=is_local_build(right if isinstance(right, Root) else right.root),
            keys_from=open_descriptor(Root.at(datapackage)) if datapackage else None,
            other_inputs=[Root.at(f) for f in files if f and not isinstance(f, Mapping)],
            lineage=read_lineage(Root.at(lineage)) if _is_location(lineage) else lineage,
            history_roots=[Root.at(h) for h in ([history] if _is_location(history) else history)],
            use_cache=settings.get("cache", True),
            fallback_output=Root.at(scratch.path),
            renderers=get_renderers(html=settings.get("html", False)),
        )
        result = DatasetDiff(saved, scratch)
        if (path := settings.get("suggest_rules")) is not None and saved.has_results:
            result.suggest_rules(path)
    except BaseException:
        scratch.close()
        raise
    return result


def _is_location(value: object) -> TypeIs[Location]:
    return isinstance(value, str | os.PathLike) or hasattr(value, "storage_options")


def _resolve_settings(settings: Settings, **selection: Any) -> ResolvedOptions:
    reject_unknown_settings(settings, sorted(Settings.__optional_keys__))
    if (path := settings.get("suggest_rules")) is not None:
        validate_rules_path(path)
    values: dict[str, Any] = {
        name: value for name, value in settings.items() if name not in _RUN_SETTINGS
    }
    return resolve_options(**values, **selection)
