"""Comparing datasets and tables from Python."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pudl_diff.api.results import DatasetDiff, ScratchDirectory, TableDiff
from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.defaults import FRAME_TABLE_NAME
from pudl_diff.config.options import (
    FailOn,
    Location,
    RunOptions,
    is_location,
    reject_unknown_settings,
)
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, SettingsError
from pudl_diff.insights.suggested_rules.file import validate_rules_path
from pudl_diff.pudl.builds import is_local_build
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.views.renderers import get_renderers

_OUTPUT_SETTINGS = ("output", "html", "suggest_rules")
"""The keywords that every comparison takes, besides the fields of `RunOptions`."""


def compare_datasets(left: Location, right: Location, **settings: Any) -> DatasetDiff:
    """Compare two directories of Parquet tables.

    Args:
        left: The path or URL of the baseline.
        right: The path or URL of the new data.
        **settings: The fields of `pudl_diff.config.options.RunOptions`, such as `tables`, `key` and
            `rules`, and `output`, `html` and `suggest_rules`. They match the command's options.

    Returns:
        The differences by table. An unreadable table or dataset gives the verdict `error`.

    Raises:
        SettingsError: A setting is unknown or invalid.
        ReportError: `output` can't be written.
    """
    return _run_request(Root.at(left), Root.at(right), _create_request(settings), settings)


def compare_tables(left: Any, right: Any, **settings: Any) -> TableDiff:
    """Compare two tables, each a Parquet file's path or URL, or a Polars or pandas frame.

    Raises:
        SettingsError: A setting is unknown or invalid, or an argument is not a table.
        DatasetError: A table can't be read.
    """
    if names := sorted(settings.keys() & {"tables", "right_table"}):
        raise SettingsError(f"{names[0]} selects among many tables: use compare_datasets")
    result = _compare_inputs(left, right, settings, tables_only=True)
    table = next(iter(result.report.tables.values()), None)
    if table is None or table.error or result.report.error:
        result.close()
        raise DatasetError(table.error if table and table.error else result.report.error)
    return TableDiff(result._explanation, table.left_table_name, result._scratch, owns_scratch=True)


def open_report(location: Location, *, fail_on: FailOn | None = None) -> DatasetDiff:
    """Open a local or remote report directory, or its JSON file.

    Args:
        location: Its path or URL.
        fail_on: Overrides the report's `options.fail_on`, and so its `exit_code`.

    Raises:
        SettingsError: `fail_on` is invalid.
        ReportError: `location` contains no complete, valid report.
    """
    saved = SavedReport.open(Root.at(location), allow_missing_files=True)
    if fail_on is not None:
        saved = replace(saved, report=saved.report.replace_fail_on(fail_on))
    return DatasetDiff(saved, ScratchDirectory())


def assert_same(left: Any, right: Any, **settings: Any) -> None:
    """Assert that the command would exit 0 for two tables or datasets, given `fail_on`.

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


def _compare_inputs(
    left: Any, right: Any, settings: Mapping[str, Any], *, tables_only: bool
) -> DatasetDiff:
    request = _create_request(settings)
    with ExitStack() as stack:
        datasets: list[Dataset] = []
        table_name = FRAME_TABLE_NAME
        for side, argument in (("left", left), ("right", right)):
            if is_location(argument):
                dataset = open_dataset(Root.at(argument), use_cache=request.use_cache)
            else:
                from pudl_diff.comparison.frames import open_frame_dataset

                directory = Path(stack.enter_context(create_scratch_directory()))
                rule = request.options.resolve_table_rule(table_name)
                dataset = open_frame_dataset(argument, directory, side, rule)
            if tables_only and not (dataset.is_single_file or dataset.error):
                raise SettingsError(
                    f"{dataset.root} is a directory of tables: use compare_datasets"
                )
            if dataset.is_single_file:  # rules match the name of the left table
                table_name = next(iter(dataset.tables), table_name)
            datasets.append(dataset)
        return _run_request(datasets[0], datasets[1], request, settings)


def _run_request(
    left: Dataset | Root,
    right: Dataset | Root,
    request: ComparisonRequest,
    settings: Mapping[str, Any],
) -> DatasetDiff:
    scratch = ScratchDirectory()
    output, right_root = settings.get("output"), right if isinstance(right, Root) else right.root
    try:
        saved = run_comparison(
            left,
            right,
            Root.at(scratch.path if output is None else output),
            replace(request, is_local_build=is_local_build(right_root)),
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


def _create_request(settings: Mapping[str, Any]) -> ComparisonRequest:
    reject_unknown_settings(settings, [*RunOptions.model_fields, *_OUTPUT_SETTINGS])
    for name in ("output", "suggest_rules"):
        if (value := settings.get(name)) is not None and not is_location(value):
            raise SettingsError(f"{name} must be a path, got {value!r}")
    if not isinstance(html := settings.get("html"), bool | None):
        raise SettingsError(f"html must be True or False, got {html!r}")
    if (path := settings.get("suggest_rules")) is not None:
        validate_rules_path(path)
    return ComparisonRequest.from_options(
        **{name: value for name, value in settings.items() if name not in _OUTPUT_SETTINGS}
    )
