"""The report as text for a terminal or a pipe."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from pudl_diff.dataset_report.table import SizeComparison, TableDiffReport
from pudl_diff.insights.anomalies import AnomalySummary
from pudl_diff.insights.entities import describe_prominent_entities
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.groups.summary import list_section_details
from pudl_diff.insights.summary import (
    ChangeCounts,
    ReportSummary,
    TableSummary,
    format_anomaly_count,
    format_build_name,
    format_headline,
    format_signed_counts,
)
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.formatting import escape_control_characters, format_count, format_list

_MAX_NAMED_TABLES = 12
_MAX_GROUP_TABLES = 4
_MAX_ANOMALIES = 20
_STYLES = {
    "identical": "dim",
    "expected": "bold cyan",
    "changed": "bold yellow",
    "unverified": "bold magenta",
    "error": "bold red",
    "anomaly": "bold red",
    "accepted": "bold cyan",
    "parity": "bold green",
    "parity_with_notes": "bold cyan",
    "fail": "bold yellow",
}


def print_report(saved: SavedReport, *, verbose: bool = False, color: bool | None = None) -> None:
    """Write a report to standard output.

    Args:
        saved: The report and its directory.
        verbose: Also list the identical tables and those that change groups fully explain, and
            each table's key, size and resource use.
        color: Whether to use color. If None, use it only for a terminal.
    """
    console = Console(force_terminal=color, color_system=None if color is False else "auto")
    console.print(Text("\n").join(_render_lines(saved, console, verbose)), soft_wrap=True)


def format_report(saved: SavedReport) -> str:
    """Return a report as plain text, 80 columns wide."""
    return "\n".join(line.plain for line in _render_lines(saved, Console(width=80), verbose=False))


def _render_lines(saved: SavedReport, console: Console, verbose: bool) -> Iterator[Text]:
    def wrap_text(prefix: str, text: str, style: str = "") -> Iterator[Text]:
        lines = Text(escape_control_characters(text), style).wrap(
            console, max(console.width - len(prefix), 20)
        )
        for index, line in enumerate(lines):
            line.rstrip()
            yield Text(" " * len(prefix) if index else prefix) + line

    explanation = saved.get_view(Explanation)
    report, summary = saved.report, explanation.summary
    for side, dataset in (("Left: ", report.left_dataset), ("Right:", report.right_dataset)):
        yield Text.assemble((f"{side} ", "dim"), escape_control_characters(dataset.root))
        if name := format_build_name(dataset):
            yield from wrap_text(" " * 7, name, "dim")

    def render_heading(status: str, text: str) -> Iterator[Text]:
        label = Text(status.upper(), _STYLES[status])
        first_line, *lines = wrap_text(" " * (len(label) + 1), text, "bold")
        yield from (label + first_line[len(label) :], *lines)

    omitted_anomalies = [] if verbose else explanation.anomalies[_MAX_ANOMALIES:]
    for section in explanation.list_sections(verbose=verbose):
        if isinstance(section, AnomalySummary) and section in omitted_anomalies:
            if section is omitted_anomalies[0]:
                count = format_anomaly_count(len(omitted_anomalies), "more ")
                yield from (Text(), *wrap_text("", f"Not listed: {count} (--verbose shows each)"))
            continue
        yield Text()
        if isinstance(section, AnomalySummary):
            yield from render_heading(
                "accepted" if section.is_accepted else "anomaly", section.table
            )
            texts = [section.sentence, *section.details]
        elif isinstance(section, list):
            for group in section:
                yield from render_heading(group.status, group.sentence)
            max_tables = len(report.tables) if verbose else _MAX_GROUP_TABLES
            texts = list_section_details(section, max_tables)
        else:
            yield from _render_table_heading(section, report.tables[section.name], console.width)
            texts = _list_table_details(explanation, section.name, verbose)
        for text in texts:
            yield from wrap_text("  - ", text)
    if entity_lines := describe_prominent_entities(explanation.entities):
        yield Text()
        for index, text in enumerate(entity_lines):
            yield from wrap_text(" " * len("Affected: ") if index else "Affected: ", text)
    if not verbose and explanation.notes:
        yield Text()
        for note in explanation.notes:
            yield from wrap_text("Note: ", note)
    if not verbose and (explained_count := len(explanation.explained_tables)):
        yield Text()
        count = format_count(explained_count, "table")
        yield from wrap_text("", f"Fully explained above: {count} (--verbose shows each)", "dim")
    yield Text()
    yield from _render_totals(summary, verbose)
    for heading, names in summary.exclusions.items():
        max_items = len(names) if verbose else _MAX_NAMED_TABLES
        yield from wrap_text(f"{heading}: ", format_list(names, max_items))
    for rule in report.unused_rules:
        yield from wrap_text("Matched nothing: ", rule)
    for warning in explanation.warnings:
        yield from wrap_text("Warning: ", warning)
    style = _STYLES["anomaly" if summary.needs_anomaly_review else report.verdict]
    yield from wrap_text("", format_headline(report), style)


def _list_table_details(explanation: Explanation, name: str, verbose: bool) -> list[str]:
    """Return the findings of the table `name`, less the anomalies that have their own section."""
    if not verbose:
        return [finding.text for finding in explanation.list_summary_findings(name)]
    sentences = tuple(a.sentence for a in explanation.anomalies if a.table == name)
    texts = [f.text for f in explanation.findings[name] if not f.text.endswith(sentences)]
    return texts + _format_verbose_details(explanation.saved.report.tables[name])


def _render_table_heading(entry: TableSummary, table: TableDiffReport, width: int) -> list[Text]:
    has_other_name = table.right_table_name != entry.name and not entry.rename
    suffix = f" vs {table.right_table_name}" if has_other_name else ""
    title = Text.assemble(
        (entry.status.upper(), _STYLES[entry.status]),
        " ",
        (escape_control_characters(entry.name + suffix), "bold"),
    )
    if table.error:
        return [title]
    counts = Text.assemble("  ", ("key" if table.key_columns else "no key", "dim"))
    counts += Text("  cols ") + _render_counts(entry.column_counts)
    if entry.row_counts is not None:
        counts += Text("  rows ") + _render_counts(entry.row_counts)
    return [title + counts] if (title + counts).cell_len <= width else [title, counts]


def _render_counts(counts: ChangeCounts) -> Text:
    parts = zip(format_signed_counts(counts), counts, ("green", "yellow", "red"), strict=True)
    return Text("/").join(Text(text, color if count else "dim") for text, count, color in parts)


def _format_verbose_details(table: TableDiffReport) -> list[str]:
    lines = []
    if table.key and table.key.source:
        lines.append(
            f"Key from the {table.key.source.replace('_', ' ')}: {', '.join(table.key.columns)}"
        )
    resource_use = (
        ""
        if table.elapsed_seconds is None
        else f"; {table.elapsed_seconds:.2f} s, {table.peak_rss} of memory"
    )
    return [*lines, f"Size {_format_sizes(table)}{resource_use}"]


def _format_sizes(sizes: SizeComparison) -> str:
    if sizes.bytes_difference is None:
        return "unknown"
    return f"{sizes.left_table_size} → {sizes.right_table_size} ({sizes.bytes_difference_size})"


def _render_totals(summary: ReportSummary, verbose: bool) -> Iterator[Text]:
    report = summary.report
    if not report.tables:
        return
    totals, identical_count = report.summary, report.summary.identical_table_count
    duration = "" if report.elapsed_seconds is None else f" in {report.elapsed_seconds:.1f} s"
    yield Text(f"Tables:  {totals.table_count:,} compared{duration}, {identical_count:,} identical")
    row_counts = _render_counts(summary.row_counts)
    yield Text(f"Rows:    {totals.left_row_count:,} → {totals.right_row_count:,}  ") + row_counts
    yield Text("Columns: ") + _render_counts(summary.column_counts)
    if verbose:
        yield Text(f"Size:    {_format_sizes(totals)}")
    if report.options.check_keys:
        keys = [table.key for table in report.tables.values() if table.key and table.key.left_check]
        invalid_count = sum(
            any(c and (c.duplicate_rows or c.null_rows) for c in (key.left_check, key.right_check))
            for key in keys
        )
        yield Text(f"Keys:    {len(keys):,} checked, {invalid_count:,} with duplicates or nulls")
