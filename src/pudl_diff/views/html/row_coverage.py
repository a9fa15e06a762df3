"""Statements of which differing rows the row files and the row grids contain."""

from collections.abc import Mapping
from dataclasses import dataclass

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.table import ParquetOutputSummary
from pudl_diff.utilities.formatting import format_count

type Command = list[str | None]
"""The arguments of a command, unquoted. None stands for the report directory."""

_UNCAPPED_DIRECTORY = "all_rows"


@dataclass(frozen=True)
class RowCoverage:
    """What a table's grids contain, and how to get the other rows."""

    is_complete: bool
    text: str
    commands: list[Command]


def describe_row_files(report: PudlDiffReport, name: str) -> list[tuple[ParquetOutputSummary, str]]:
    """Return each row file of table `name` with a description of its rows and of any cap."""
    table, max_rows = report.tables[name], report.options.max_output_rows
    if not (table.row_diff and (rows := table.rows)):
        return []
    descriptions = []
    for file, kind, row_count, version in (
        (table.row_diff.left_only_parquet, "removed", rows.removed, "old"),
        (table.row_diff.right_only_parquet, "added", rows.added, "new"),
    ):
        if file is None:
            continue
        parts = [format_count(row_count, f"{kind} row")] if row_count or not rows.changed else []
        if rows.changed:
            parts.append(f"{version} values of {format_count(rows.changed, 'changed row')}")
        notes = f"Parquet, {file.size}"
        if max_rows is not None and max_rows < row_count + rows.changed:
            notes += f", capped at {max_rows:,} of these {row_count + rows.changed:,}"
        descriptions.append((file, f"{' and '.join(parts).capitalize()} ({notes})"))
    return descriptions


def describe_row_coverage(
    report: PudlDiffReport,
    name: str,
    row_counts: Mapping[str, int],
    *,
    sampled_row_count: int,
    max_rows: int,
    max_cell_length: int | None,
    read_error: str | None,
) -> RowCoverage:
    """Compare the rows in a table's grids with its differing rows.

    Args:
        report: The report.
        name: A table whose rows were compared.
        row_counts: The rows in the grid of each kind. A `paired` row is a removed and an
            added row.
        sampled_row_count: How many of those are from the sample, and not from the row files.
        max_rows: The limit on the rows read from the row files.
        max_cell_length: The length to which cells were shortened, or None if none was.
        read_error: Why the row files couldn't be read, or None.
    """
    table, cap = report.tables[name], report.options.max_output_rows
    totals = {kind: getattr(table.rows, kind) for kind in ("changed", "removed", "added")}
    covered = {
        kind: row_counts.get(kind, 0) + (kind != "changed") * row_counts.get("paired", 0)
        for kind in totals
    }
    is_complete = covered == totals
    total_text = format_count(sum(totals.values()), "differing row")
    print_command = _build_command(name, ["--from-report", None, "--where", "TRUE"])
    commands: list[Command] = []
    if is_complete:
        quantifier = "the" if sum(totals.values()) == 1 else "all"
        sentences = [f"Search, sorting and the download cover {quantifier} {total_text}."]
    else:
        parts = ", ".join(f"{covered[k]:,} of {totals[k]:,} {k}" for k in totals if totals[k])
        sentences = [
            f"Search, sorting and the download cover only {sum(covered.values()):,} of "
            f"{total_text}: {parts}."
        ]
        if sampled_row_count:
            sentences.append(f"Of these, {sampled_row_count:,} are from a random sample.")
        largest_file_row_count = totals["changed"] + max(totals["removed"], totals["added"])
        is_capped = cap is not None and cap < largest_file_row_count
        if read_error:
            sentences.append(f"The row files can't be read: {read_error}.")
        elif is_capped:
            sentences.append(f"Each row file was capped at {format_count(cap or 0, 'row')}.")
        elif not table.row_files:
            sentences.append("The report has no row files for this table.")
        if read_error or is_capped or not table.row_files:
            roots = (report.left_dataset.root, report.right_dataset.root)
            is_redacted = any(root.startswith("<") for root in roots)
            suffix = ", with a path in place of each <placeholder>" if is_redacted else ""
            sentences.append(f"To print the rest, compare the table again{suffix}:")
            commands = [
                _build_compare_command(report, name),
                [_UNCAPPED_DIRECTORY if part is None else part for part in print_command],
            ]
        else:
            sentences.append(
                f"This view holds the first rows of each kind, up to {max_rows:,} in all, or "
                "fewer if they are very wide. To print the rest:"
            )
            commands = [print_command]
    if max_cell_length:
        sentences.insert(1, f"Text over {max_cell_length:,} characters is shortened at “…”.")
        if is_complete and table.row_files:
            sentences.append("The row files have it in full.")
    return RowCoverage(is_complete, " ".join(sentences), commands)


def _build_compare_command(report: PudlDiffReport, name: str) -> Command:
    """Build a command that repeats the comparison of table `name` without a cap."""
    table, options = report.tables[name], report.options
    arguments: Command = ["--left", report.left_dataset.root, "--right", report.right_dataset.root]
    if table.right_table_name != name:
        arguments.append(f"--right-table={table.right_table_name}")
    if table.key and table.key.source == "user":
        arguments += [f"--key={column}" for column in table.key.columns]
    arguments += [f"--ignore-column={column}" for column in table.ignored_columns]
    if table.applied_where:
        arguments.append(f"--where={table.applied_where}")
    arguments += [f"--column={column}" for column in table.selected_columns or []]
    for rename in table.schema_diff.renamed_columns if table.schema_diff else []:
        arguments.append(f"--rename-column={rename.left}={rename.right}")
    arguments += [f"--rtol={options.rtol}", f"--atol={options.atol}"]
    return _build_command(name, [*arguments, "--output-path", _UNCAPPED_DIRECTORY])


def _build_command(name: str, options: Command) -> Command:
    if name.startswith("-"):
        return ["pudl_diff", *options, "--", name]
    return ["pudl_diff", name, *options]
