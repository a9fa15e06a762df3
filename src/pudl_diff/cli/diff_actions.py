"""The actions of the `pudl_diff` command, imported after its options are parsed."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pudl_diff.cli.options import parse_option_values
from pudl_diff.cli.process import print_note
from pudl_diff.comparison.copies import copy_datasets
from pudl_diff.comparison.local import ProgressCallback, run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config import defaults, environment
from pudl_diff.datasets.root import Root
from pudl_diff.errors import InvalidInputError, SettingsError
from pudl_diff.insights.suggested_rules.file import write_suggested_rules
from pudl_diff.pudl.builds import is_local_build
from pudl_diff.report_directory.layout import MANIFEST_PATH, REPORT_HTML, REPORT_SUMMARY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.views.renderers import get_renderers
from pudl_diff.views.text.markdown import render_markdown_summary
from pudl_diff.views.text.release_notes import render_release_notes


def compare_from_options(
    *,
    tables: Sequence[str],
    left: str | None,
    right: str | None,
    output_path: str | None,
    download: bool,
    left_dir: str | None,
    right_dir: str | None,
    html: bool,
    output_format: str,
    **settings: Any,
) -> SavedReport:
    """Run the comparison that the command's options describe.

    Raises:
        SettingsError: An option is invalid.
        InvalidInputError: The run failed, and the output directory keeps its previous report.
    """
    are_files = len(tables) == 2 and all(name.endswith((".parquet", ".zip")) for name in tables)
    if are_files and left is None and right is None:
        (left, right), tables = tables, ()
    request = ComparisonRequest.from_options(
        tables=list(dict.fromkeys(tables)), **parse_option_values(settings)
    )
    left_root = Root.at(defaults.NIGHTLY_ROOT if left is None else left)
    right_root = _resolve_right_root(right)
    output = Root.at("." if output_path is None else output_path)
    with (
        _show_progress_bar() as on_progress,
        create_scratch_directory() as scratch,
        copy_datasets(
            left_root,
            right_root,
            output,
            request.options,
            download=download,
            left_directory=left_dir,
            right_directory=right_dir,
            use_cache=request.use_cache,
        ) as datasets,
    ):
        saved = run_comparison(
            *datasets,
            output,
            replace(request, is_local_build=is_local_build(right_root)),
            fallback_output=Root.at(scratch),
            renderers=get_renderers(html=html),
            on_progress=on_progress,
        )
    if saved.root != output:
        # Programs that parse standard output still get the error report.
        if output_format != "text":
            display_report(saved, output_format, verbose=False, color=None)
        raise InvalidInputError(f"{saved.report.error} (the report in {output} is unchanged)")
    _warn_about_untracked_summary(saved)
    return saved


def load_report(location: str, output_path: str | None, *, html: bool) -> SavedReport:
    """Open a saved report, copy it to any `output_path`, and render it again if `html` is set."""
    saved = SavedReport.open(Root.at(location), allow_missing_files=True)
    if output_path is not None and (output := Root.at(output_path)).url != saved.root.url:
        saved = saved.copy_to(output, get_renderers(html=html))
        _warn_about_untracked_summary(saved)
    elif html:
        _add_html_report(saved)
    return saved


def _add_html_report(saved: SavedReport) -> None:
    if not saved.root.store.supports_locking:
        raise SettingsError("For --html of a remote report, pass -o with a directory to copy it to")
    directory = ReportDirectory(saved.root)
    # A copy without the subdirectory has lost its manifest, and may have the complete page.
    has_lost_manifest = saved.missing_files or (
        saved.report.has_manifest and not saved.root.stat(MANIFEST_PATH)
    )
    if has_lost_manifest and directory.is_untracked_file(REPORT_HTML):
        _print_untracked_file_note(saved, REPORT_HTML)
        return
    from pudl_diff.views.html import render_html_files

    directory.add_files(render_html_files(saved))


def _warn_about_untracked_summary(saved: SavedReport) -> None:
    file = saved.root.stat(REPORT_SUMMARY)
    # An empty file is the target of a redirection, which the command is about to fill.
    if file and file.size and ReportDirectory(saved.root).is_untracked_file(REPORT_SUMMARY):
        _print_untracked_file_note(saved, REPORT_SUMMARY)


def _print_untracked_file_note(saved: SavedReport, name: str) -> None:
    print_note(
        f"{saved.root / name} was not replaced, because it is not listed in {MANIFEST_PATH}. "
        "Delete it to get a new one."
    )


def display_report(
    saved: SavedReport,
    output_format: str,
    tables: Sequence[str] = (),
    *,
    verbose: bool,
    color: bool | None,
) -> None:
    """Print the report to standard output. `tables` selects the tables of release notes."""
    if output_format == "json":
        click.echo(saved.report.model_dump_json(indent=2, ensure_ascii=True))
        if note := saved.describe_missing_files():
            print_note(note)
    elif output_format == "markdown":
        click.echo(render_markdown_summary(saved), nl=False)
    elif output_format == "release-notes":
        click.echo(render_release_notes(saved, tables), nl=False)
    else:
        from pudl_diff.views.text.terminal import print_report

        print_report(saved, verbose=verbose, color=color)


def save_suggested_rules(saved: SavedReport, path: Path) -> None:
    """Write the suggested rules to `path`, unless the run failed before it compared any table."""
    if not saved.has_results:
        print_note(f"{path} was not written, because no table was compared")
        return
    write_suggested_rules(saved, path)
    print_note(f"Wrote {path}. Review it, edit its reasons, and pass it with --rules.")


def _resolve_right_root(location: str | None) -> Root:
    if location is None and (location := environment.get_pudl_output("parquet")) is None:
        raise SettingsError("Name the new data with --right, or set PUDL_OUTPUT")
    return Root.at(location)


@contextmanager
def _show_progress_bar() -> Iterator[ProgressCallback | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    name = progress.TextColumn(
        "{task.description}",
        markup=False,
        table_column=Column(no_wrap=True, overflow="ellipsis", ratio=1),
    )
    columns = progress.BarColumn(24), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, name, console=Console(stderr=True), transient=True, expand=True
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda table, fraction: bar.update(
            task, completed=fraction, description=escape_control_characters(table)
        )
