"""The report as Markdown within the size limit of a pull request comment."""

import re
from collections.abc import Callable, Iterable, Iterator

from pudl_diff.insights.anomalies import AnomalySummary
from pudl_diff.insights.entities import describe_prominent_entities
from pudl_diff.insights.explanation import Explanation, Section
from pudl_diff.insights.groups.summary import GroupSummary, list_section_details
from pudl_diff.insights.summary import (
    ChangeCounts,
    TableSummary,
    format_anomaly_count,
    format_build_name,
    format_headline,
)
from pudl_diff.report_directory.layout import REPORT_MARKDOWN
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import FileContents
from pudl_diff.storage.base import TEXT_FILE_ENCODING
from pudl_diff.utilities.formatting import escape_control_characters, format_count, format_list
from pudl_diff.utilities.labels import truncate_middle

# GitHub's limit is 65,536 characters. The remainder is reserved for the parts of fixed size.
_MAX_ANOMALY_BYTES = 10_000
_MAX_GROUP_BYTES = 15_000
_MAX_TABLE_LIST_BYTES = 40_000
_MAX_BODY_BYTES = 56_000
_MAX_NAMED_TABLES = 15
_MAX_GROUP_TABLES = 5
_MAX_WARNINGS = 3
_MAX_LINE_LENGTH = 700
# An underscore inside a word is not emphasis, and most of PUDL's names contain some.
_MARKUP_PATTERN = re.compile(r"[\\`*\[\]<>|~&#$]|(?<!\w)_+|_+(?!\w)")
_AUTOLINK_PATTERN = re.compile(
    r"(?<=:)(?=//|\w+:)|(?<=@)|(?<=www)(?=\.)|(?<=#)(?=\d)", re.IGNORECASE
)
_BLOCK_START_PATTERN = re.compile(r"^ *\d*(?=[-+=.)])|^ +")
_WORD_JOINER = "\u2060"


def render_markdown_files(saved: SavedReport) -> FileContents:
    """Return the Markdown summary, keyed by its path in the report directory."""
    return {REPORT_MARKDOWN: render_markdown_summary(saved).encode(TEXT_FILE_ENCODING)}


def render_markdown_summary(saved: SavedReport) -> str:
    """Render the verdict, the totals, the sections by severity, and a row for each changed table.

    The sections are the anomalies, the change groups, and the findings of the tables that the
    groups don't fully explain. What exceeds the size limit is omitted, and its count is stated.
    """
    explanation = saved.get_view(Explanation)
    summary = explanation.summary
    header = [
        f"## {escape_markdown(format_headline(saved.report))}",
        "\n".join(_render_overview(explanation)),
    ]
    remaining_bytes = _MAX_BODY_BYTES - len("".join(header).encode())
    omissions = []

    def take_blocks(blocks: list[str], max_bytes: int, omission: Callable[[int], str]) -> list[str]:
        nonlocal remaining_bytes
        included = list(_take_within_byte_limit(min(max_bytes, remaining_bytes), blocks))
        remaining_bytes -= len("\n\n".join(included).encode())
        if omitted_count := len(blocks) - len(included):
            omissions.append(omission(omitted_count))
        return included

    anomalies, groups = explanation.anomalies, explanation.group_sections
    anomaly_blocks = take_blocks(
        [*map(_render_anomaly, anomalies)],
        _MAX_ANOMALY_BYTES,
        lambda count: f"Not listed: {format_anomaly_count(count, 'more ')}.",
    )
    notes = [f"**Note:** {escape_markdown(note)}" for note in explanation.notes]
    shared_blocks = take_blocks(
        [*map(_render_groups, groups), *notes],
        _MAX_GROUP_BYTES,
        lambda count: f"Not listed: {format_count(count, 'more shared change')}.",
    )
    entries = explanation.listed_tables
    if len(shared_blocks) < len(groups) + len(notes):
        entries = [t for t in summary.compared_tables if explanation.list_summary_findings(t.name)]
    rows = take_blocks(
        [*map(_render_table_row, summary.non_identical_tables)],
        _MAX_TABLE_LIST_BYTES,
        lambda count: f"Not listed: {format_count(count, 'more table')}.",
    )
    table_blocks = take_blocks(
        [_render_findings(explanation, entry.name) for entry in entries],
        _MAX_BODY_BYTES,
        lambda count: f"The full report has findings for {format_count(count, 'more table')}.",
    )
    sections: list[tuple[Section, str]] = [
        *zip(anomalies, anomaly_blocks, strict=False),
        *zip(groups, shared_blocks, strict=False),
        *zip(entries, table_blocks, strict=False),
    ]
    sections.sort(key=lambda item: explanation.get_section_rank(item[0]))
    blocks = [*header, *(block for _, block in sections), *shared_blocks[len(groups) :]]
    if rows:
        heading = ["| Table | Status | Key | Columns | Rows |", "|---|---|---|---|---|"]
        blocks += [
            "Counts are added (+), changed (\\~) and removed (-).",
            "\n".join(heading + rows),
        ]
    return "\n\n".join(blocks + omissions) + "\n"


def _render_overview(explanation: Explanation) -> Iterator[str]:
    summary = explanation.summary
    report, totals = summary.report, summary.report.summary
    for side, dataset in (("Left", report.left_dataset), ("Right", report.right_dataset)):
        name = format_build_name(dataset)
        yield f"- **{side}:** {escape_markdown(dataset.root + (f' ({name})' if name else ''))}"
    if report.tables:
        row_counts = _render_counts(summary.row_counts)
        identical_count = totals.identical_table_count
        yield f"- **Tables:** {totals.table_count:,} compared, {identical_count:,} identical"
        yield f"- **Rows:** {totals.left_row_count:,} → {totals.right_row_count:,} ({row_counts})"
    for text in describe_prominent_entities(explanation.entities):
        yield f"- **Affected:** {escape_markdown(text)}"
    for heading, names in (summary.exclusions | {"Matched nothing": report.unused_rules}).items():
        if names:
            yield f"- **{heading}:** {escape_markdown(format_list(names, _MAX_NAMED_TABLES))}"
    for warning in explanation.warnings[:_MAX_WARNINGS]:
        yield f"- **Warning:** {escape_markdown(warning)}"
    if (omitted_count := len(explanation.warnings) - _MAX_WARNINGS) > 0:
        yield f"- Not listed: {format_count(omitted_count, 'more warning')}."


def _render_anomaly(anomaly: AnomalySummary) -> str:
    heading = f"{'Accepted anomaly' if anomaly.is_accepted else 'Anomaly'} in {anomaly.table}"
    return _render_section(heading, [anomaly.sentence, *anomaly.details])


def _render_groups(groups: list[GroupSummary]) -> str:
    first, *others = groups
    prefix = "Expected: " if first.status == "expected" else ""
    items = [f"Also {group.sentence}" for group in others]
    items += list_section_details(groups, _MAX_GROUP_TABLES)
    return _render_section(prefix + first.sentence, items)


def _render_table_row(entry: TableSummary) -> str:
    table = entry.report
    cells = [
        escape_markdown(entry.name),
        entry.status,
        "" if table is None or table.error else "yes" if table.key_columns else "no",
        _render_counts(entry.column_counts) if any(entry.column_counts) else "",
        _render_counts(entry.row_counts) if entry.row_counts else "",
    ]
    return f"|{'|'.join(cells)}|"


def _render_findings(explanation: Explanation, name: str) -> str:
    return _render_section(name, [f.text for f in explanation.list_summary_findings(name)])


def _render_section(heading: str, items: list[str]) -> str:
    lines = (f"- {escape_markdown(text)}" for text in items)
    return "\n".join([f"### {escape_markdown(heading)}\n", *lines])


def _take_within_byte_limit(remaining_bytes: int, blocks: Iterable[str]) -> Iterator[str]:
    for block in blocks:
        remaining_bytes -= len(block.encode()) + len("\n\n")
        if remaining_bytes < 0:
            return
        yield block


def _render_counts(counts: ChangeCounts) -> str:
    return str(counts).replace("~", "\\~")


def escape_markdown(text: str) -> str:
    """Truncate and escape `text`, so that it renders with no markup, link, mention or emoji."""
    text = truncate_middle(escape_control_characters(text), _MAX_LINE_LENGTH)
    text = _AUTOLINK_PATTERN.sub(_WORD_JOINER, text)
    text = _MARKUP_PATTERN.sub(lambda match: "".join(f"&#{ord(c)};" for c in match.group()), text)
    return _BLOCK_START_PATTERN.sub(lambda match: _WORD_JOINER + match.group(), text)
