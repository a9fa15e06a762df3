"""Printing a saved report's differing rows: `pudl_diff TABLES --from-report DIR`."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.cli.process import print_note
from pudl_diff.config.rules import matches_table_pattern
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.errors import ReportError, SettingsError, format_suggestion
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_reader import ROW_KINDS, DifferingRows, MissingColumnError
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.views.text import rows as row_listing


def print_differing_rows(
    saved: SavedReport,
    patterns: Sequence[str],
    where: str | None,
    output_format: str,
    *,
    verbose: bool,
) -> None:
    """Print the rows of the tables that match `patterns`, or those of them that meet `where`.

    Raises:
        SettingsError: A pattern matches no compared table, or `where` is invalid.
        ReportError: A table's rows were not compared, or its row files are missing.
    """
    if where is not None:
        RowPredicate(where)
    names = _select_tables(saved.report, patterns)
    if note := saved.describe_missing_files():
        print_note(note)
    rows = _read_tables(saved, names, patterns, where)
    if output_format == "json":
        lines = row_listing.render_json_rows(rows)
    elif output_format == "markdown":
        lines = row_listing.render_markdown_rows(rows)
    else:
        lines = row_listing.render_text_rows(rows, verbose=verbose)
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has exited. Python would report the error again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _select_tables(report: PudlDiffReport, patterns: Sequence[str]) -> list[str]:
    """Return the keys in `report.tables` that `patterns` select, by left or right name."""
    keys = {table.right_table_name: name for name, table in report.tables.items()}
    keys |= {name: name for name in report.tables}
    if not patterns and len(report.tables) != 1:
        raise SettingsError("With --from-report, --where needs a table: name it as an argument")
    selected = []
    for pattern in patterns or report.tables:
        names = (
            [pattern] if pattern in keys else [n for n in keys if matches_table_pattern(pattern, n)]
        )
        if not names and pattern in (*report.tables_only_in_left, *report.tables_only_in_right):
            raise SettingsError(f"Only one side has the table {pattern!r}, so no rows were saved")
        if not names:
            suggestion = format_suggestion(pattern, list(keys))
            raise SettingsError(f"No compared table matches {pattern!r}.{suggestion}")
        selected += [keys[name] for name in names]
    return list(dict.fromkeys(selected))


def _read_tables(
    saved: SavedReport, names: list[str], patterns: Sequence[str], where: str | None
) -> Iterator[row_listing.ListedRow]:
    """Yield the rows of `names`. A glob skips the tables that lack a column of `where`."""
    errors = {}
    for name in names:
        try:
            yield from _read_rows(saved, name, where)
        except MissingColumnError as error:
            if name in patterns:
                raise
            errors[name] = error
    if errors and len(errors) == sum(bool(saved.report.tables[name].row_files) for name in names):
        raise next(iter(errors.values()))  # the column is probably misspelled
    if errors:
        print_note(
            f"Skipped {format_count(len(errors), 'table')} without the columns of the condition: "
            + format_list(list(errors))
        )


def _read_rows(saved: SavedReport, name: str, where: str | None) -> Iterator[row_listing.ListedRow]:
    """Yield a table's rows, then print their count and whether the row files have them all."""
    table = saved.report.tables[name]
    if missing_paths := [f.path for f in table.row_files if f.path in saved.missing_files]:
        raise ReportError(
            f"Can't print the rows of {name}: {saved.root} has no {' or '.join(missing_paths)}. "
            "Use the original report, or compare the table again."
        )
    printed_count = 0
    with create_scratch_directory() as scratch:
        rows = DifferingRows(saved, table, saved.read_profile(name), Path(scratch))
        for kind in ROW_KINDS:
            for batch in rows.iter_batches(kind, where):
                printed_count += batch.height
                yield from row_listing.convert_batch(name, table.key_columns, kind, batch)
        counts = rows.count_rows()
    sys.stdout.flush()
    saved_count = sum(counts.values())
    selection = "" if where is None else f"{printed_count:,} of "
    print_note(f"{name}: {selection}{format_count(saved_count, 'differing row')}")
    if table.rows and saved_count + counts["paired"] < (
        total_count := table.rows.added + table.rows.changed + table.rows.removed
    ):
        print_note(
            f"{name}: the row files are capped, and lack some of the {total_count:,} rows that "
            "differ. Compare the table again without --max-output-rows to get them all."
        )
