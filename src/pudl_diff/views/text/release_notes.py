"""The report as release notes in Markdown, for users of the data."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pudl_diff.config.rules import matches_table_pattern
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.errors import SettingsError, format_suggestion
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.summary import describe_selection, format_build_name
from pudl_diff.report_directory.layout import RELEASE_NOTES
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import FileContents
from pudl_diff.storage.base import TEXT_FILE_ENCODING
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import format_count
from pudl_diff.views.text.markdown import escape_markdown
from pudl_diff.views.text.release_changes import (
    Entry,
    Topic,
    describe_metadata_change,
    format_code,
    format_code_list,
    list_table_entries,
    list_unmatched_entries,
)

# The heading, the first and last topic, and the maximum number of characters.
_SECTIONS = (
    ("Breaking changes", Topic.TABLE, Topic.REMOVED_ROWS, 2_800),
    ("New data", Topic.NEW_TABLE, Topic.NEW_ROWS, 1_400),
    ("Revised values", Topic.REVISION, Topic.REVISION, 1_600),
    ("Sources and metadata", Topic.SOURCE, Topic.DESCRIPTION, 1_200),
)
_SOURCE_PATTERN = re.compile(r"_?(?:core|out|raw)_([a-z0-9]+)__")
_MAX_NAMED_TABLES = 3


class _Item(NamedTuple):
    """One list item: a change, and the tables that have it."""

    source: str
    text: str
    tables: list[str]


def render_release_notes_files(saved: SavedReport) -> FileContents:
    """Return the release notes, keyed by their path in the report directory."""
    return {RELEASE_NOTES: render_release_notes(saved).encode(TEXT_FILE_ENCODING)}


def render_release_notes(saved: SavedReport, patterns: Sequence[str] = ()) -> str:
    """Render about two pages on all tables, or every change in the tables that match `patterns`.

    Raises:
        SettingsError: One of `patterns` matches no table of the report.
    """
    report = saved.report
    names = _select_tables(report, patterns)
    before, after = (
        format_code(name) if (name := format_build_name(dataset)) else default
        for dataset, default in (
            (report.left_dataset, "the previous release"),
            (report.right_dataset, "this release"),
        )
    )
    blocks = [f"## Changes from {before} to {after}"]
    if patterns:
        blocks.append(f"These notes cover only {format_code_list(patterns)}.")
    blocks += _list_caveats(saved, names)
    entries = [*_list_entries(saved, names)]
    for heading, first, last, max_length in _SECTIONS:
        selected = [pair for pair in entries if first <= pair[1].topic <= last]
        items = _merge_entries(selected, is_complete=bool(patterns))
        lines = _render_items(items, None if patterns else max_length)
        blocks += [f"### {heading}", "\n".join(lines) or "None found."]
    return "\n\n".join(blocks) + "\n"


def _select_tables(report: PudlDiffReport, patterns: Sequence[str]) -> set[str]:
    """Return the tables that match `patterns` under their old or new name."""
    names = {*report.tables, *report.tables_only_in_left, *report.tables_only_in_right}
    selected = set() if patterns else names
    for pattern in patterns:
        matches = {
            name
            for name in names
            if any(matches_table_pattern(pattern, n) for n in report.get_table_names(name))
        }
        if not (matches or report.error):
            suggestion = format_suggestion(pattern, sorted(names))
            raise SettingsError(f"No table of the report matches {pattern!r}.{suggestion}")
        selected |= matches
    return selected


def _list_caveats(saved: SavedReport, names: set[str]) -> Iterator[str]:
    """Yield a paragraph for each reason that the notes on `names` may be incomplete."""
    report = saved.report
    if report.error:
        yield f"**Incomplete:** the comparison ended with an error. {escape_markdown(report.error)}"
    if report.is_limited:
        yield f"**Incomplete:** {escape_markdown(describe_selection(report))}"
    tables = report.tables.items()
    reasons = {
        "Not compared because of an error": [n for n, t in tables if t.error],
        "Rows not verified": [n for n, t in tables if t.status == "unverified"],
        "Not built, so not compared": report.unbuilt_tables,
        "Compared without some columns": [n for n, t in tables if t.ignored_columns],
        "Details missing from this copy of the report": [
            n for n, t in tables if t.profile_path in saved.missing_files
        ],
        "Possible defects (inferred), described in the full report": [
            name for name, _ in report.list_unaccepted_anomalies()
        ],
    }
    for reason, affected in reasons.items():
        if selected := sorted(names.intersection(affected)):
            yield f"**{reason}:** {format_code_list(selected)}."
    if paths := [*(report.skipped_in_left | report.skipped_in_right), *report.separate_datasets]:
        yield f"**Paths not compared:** {format_code_list(paths)}."


def _list_entries(saved: SavedReport, names: set[str]) -> Iterator[tuple[str | None, Entry]]:
    """Yield the entries of the tables in `names` and of the sources, each with any table name."""
    report, explanation = saved.report, saved.get_view(Explanation)
    yield from (pair for pair in list_unmatched_entries(report) if pair[0] in names)
    findings = explanation.findings

    def list_named_entries(name: str) -> list[tuple[str, Entry]]:
        table, profile = report.tables[name], saved.read_profile(name)
        return [(name, e) for e in list_table_entries(table, profile, findings.get(name, []))]

    compared = [name for name, table in report.tables.items() if name in names and table.success]
    worker_count = saved.root.store.limits.report_files
    for entries in map_concurrently(list_named_entries, compared, worker_count):
        yield from entries
    for change in report.metadata_changes:
        if change.table is None or change.table in names:
            yield change.table, describe_metadata_change(change)


def _merge_entries(
    entries: Sequence[tuple[str | None, Entry]], *, is_complete: bool
) -> list[_Item]:
    """Return an item for each distinct text, by topic and then by size. New data has a source."""
    groups = defaultdict(list)
    for name, entry in sorted(entries, key=lambda pair: -pair[1].row_count):
        source = ""
        if Topic.NEW_TABLE <= entry.topic <= Topic.NEW_ROWS:
            match = _SOURCE_PATTERN.match(name or "")
            source = format_code(match[1]) if match else "Other sources"
        # A merged item has the detail of only one table.
        variant = entry.detail if is_complete else ""
        groups[entry.topic, source, entry.text, variant].append((name, entry.detail))
    items = []
    for key in sorted(groups, key=lambda key: (key[0], -len(groups[key]))):
        _, source, text, _ = key
        names = [name for name, _ in groups[key] if name is not None]
        text = _format_item(text, groups[key], len(names) if is_complete else _MAX_NAMED_TABLES)
        items.append(_Item(source, text, names))
    return items


def _format_item(text: str, details: Sequence[tuple[str | None, str]], max_tables: int) -> str:
    name, detail = details[0]
    if name is None:
        return text[0].upper() + text[1:]
    if detail and len({detail for _, detail in details}) > 1:
        detail = f"In {format_code(name)}: {detail}"
    elif detail and len(details) > 1:
        detail = f"In each: {detail}"
    tables = format_code_list([name for name, _ in details], max_tables)
    return f"{tables}: {text} {detail}".rstrip()


def _render_items(items: Sequence[_Item], max_length: int | None) -> Iterator[str]:
    """Yield the lines of the first items within `max_length`, by source, and count the others."""
    lines_by_source = defaultdict(list)
    length = count = 0
    for item in items:
        length += len(item.text)
        if count and max_length is not None and length > max_length:
            break
        lines_by_source[item.source].append(f"- {item.text}")
        count += 1
    for source, lines in sorted(lines_by_source.items()):
        yield from [f"- {source}", *(f"  {line}" for line in lines)] if source else lines
    if omitted := items[count:]:
        tables = {name for item in omitted for name in item.tables}
        suffix = f" in {format_count(len(tables), 'table')}" if tables else ""
        yield f"- Not listed: {format_count(len(omitted), 'more change')}{suffix}."
