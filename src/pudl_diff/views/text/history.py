"""A history's ranking, a table's timeline or a row's changes, as text, Markdown or JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any, Literal

from rich.cells import cell_len, set_cell_size

from pudl_diff.insights.history.row_files import CellValue, RowEvent, RowSearch
from pudl_diff.insights.history.series import NIGHTLY_TAG_PATTERN, TableRecord
from pudl_diff.insights.history.summary import BuildSummary, HistoryView
from pudl_diff.insights.summary import ChangeCounts
from pudl_diff.pudl.links import Link
from pudl_diff.utilities.formatting import (
    escape_control_characters,
    format_bytes,
    format_count,
    format_list,
)
from pudl_diff.utilities.labels import expose_difference, format_label
from pudl_diff.views.text.markdown import escape_markdown

type OutputFormat = Literal["text", "json", "markdown"]
type _Row = Sequence[str | Link]

_MAX_LISTED_COLUMNS = 3
_BUILD_HEADER = ("Build", "Date", "Commit")
_OPTIONAL_COLUMNS = ("Date", "Commit", "Row")


@dataclass(frozen=True)
class HistoryDocument:
    """One answer: a table between a heading and notes, and the same facts as JSON data."""

    heading: str
    header: Sequence[str]
    rows: Sequence[_Row]
    notes: Sequence[str]
    data: dict[str, Any]

    def render(self, output_format: OutputFormat) -> str:
        """Return the document in `output_format`, without a final newline."""
        if output_format == "json":
            return json.dumps(self.data, indent=2)
        lines = self._render_markdown() if output_format == "markdown" else self._render_text()
        return "\n".join(lines)

    def _render_text(self) -> Iterator[str]:
        yield escape_control_characters(self.heading)
        if self.rows:
            rows = [
                [escape_control_characters(c.text if isinstance(c, Link) else c) for c in row]
                for row in (self.header, *self.rows)
            ]
            widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
            yield ""
            for row in rows:
                yield "  ".join(map(set_cell_size, row, widths, strict=True)).rstrip()
        if self.notes:
            yield from ("", *map(escape_control_characters, self.notes))

    def _render_markdown(self) -> Iterator[str]:
        yield f"## {escape_markdown(self.heading)}"
        if self.rows:
            yield from ("", f"| {' | '.join(self.header)} |", "|---" * len(self.header) + "|")
        for row in self.rows:
            cells = (
                f"[{c.text}]({c.url})" if isinstance(c, Link) else escape_markdown(c) for c in row
            )
            yield f"| {' | '.join(cells)} |"
        if self.notes:
            yield from ("", *(f"- {escape_markdown(note)}" for note in self.notes))


def build_ranking_document(view: HistoryView) -> HistoryDocument:
    """List the tables that changed in any build, most often changed first."""
    tables, names = view.ranked_tables, view.history.table_names
    rows = [
        [
            table.table,
            f"{table.changed_build_count:,} of {table.build_count:,}",
            f"{table.median_row_count:,}",
            table.last_changed_build,
        ]
        for table in tables
    ]
    other_names = sorted({*names} - {table.table for table in tables})
    return HistoryDocument(
        f"{view.headline} {len(tables):,} of {format_count(len(names), 'table')} changed.",
        ["Table", "Builds changed", "Median rows", "Last change"],
        rows,
        view.notes,
        {
            "builds": [_serialize_build(build) for build in view.builds],
            "tables": [table._asdict() for table in tables],
            "other_tables": other_names,
            "notes": view.notes,
        },
    )


def build_timeline_document(view: HistoryView, table: str) -> HistoryDocument:
    """List the builds that have `table`, oldest first."""
    records = view.list_table_builds(table)
    changed_count = sum(record.status == "changed" for _, record in records)
    compared_count = sum(record.is_compared for _, record in records)
    header, rows = _drop_empty_columns(
        [*_BUILD_HEADER, "Rows", "Size", "Change", "Columns"],
        [[*_format_build(build), *_format_record(record)] for build, record in records],
    )
    return HistoryDocument(
        f"{table} changed in {changed_count:,} of {format_count(compared_count, 'build')}.",
        header,
        rows,
        view.notes,
        {
            "table": table,
            "builds": [
                _serialize_build(build) | _serialize_record(record) for build, record in records
            ],
            "notes": view.notes,
        },
    )


def build_row_document(view: HistoryView, search: RowSearch) -> HistoryDocument:
    """List a row's changes, oldest first, and the builds that were not searched in full."""
    results = [(BuildSummary.from_entry(result.entry), result) for result in search.builds]
    header, rows = _drop_empty_columns(
        [*_BUILD_HEADER, "Change", "Row", "Column", "Old", "New"],
        [
            [*_format_build(build), *cells]
            for build, result in results
            for event in result.events
            for cells in _format_event(event, search)
        ],
    )
    notes = []
    for limitation, group in groupby(results, lambda pair: pair[1].limitation):
        labels = [build.label for build, _ in group]
        if limitation:
            extent = f"{labels[0]} to {labels[-1]} ({len(labels):,} builds)"
            notes.append(f"Not fully searched: {extent if labels[1:] else labels[0]}: {limitation}")
    searched_count = sum(not result.limitation for result in search.builds)
    change_count = sum(len(result.events) for result in search.builds)
    return HistoryDocument(
        f"{search.table}, {_format_values(search.key)}: {format_count(change_count, 'change')}. "
        f"Searched {searched_count:,} of {format_count(len(results), 'build')}.",
        header,
        rows,
        [*notes, *view.notes],
        {
            "table": search.table,
            "key": dict(search.key),
            "changes": [
                _serialize_build(build) | event._asdict()
                for build, result in results
                for event in result.events
            ],
            "searched_build_count": searched_count,
            "unsearched_builds": [
                _serialize_build(build) | {"reason": result.limitation}
                for build, result in results
                if result.limitation
            ],
            "notes": view.notes,
        },
    )


def _drop_empty_columns(header: list[str], rows: Sequence[_Row]) -> tuple[list[str], list[_Row]]:
    """Drop each of `_OPTIONAL_COLUMNS` that is empty in every row."""
    mask = [
        name not in _OPTIONAL_COLUMNS or any(row[index] for row in rows)
        for index, name in enumerate(header)
    ]
    return list(compress(header, mask)), [list(compress(row, mask)) for row in rows]


def _format_build(build: BuildSummary) -> _Row:
    """Return the cells of `_BUILD_HEADER`. A nightly's label already has its date."""
    is_nightly = NIGHTLY_TAG_PATTERN.fullmatch(build.label)
    return [build.label, "" if is_nightly else build.date, build.commit or ""]


def _serialize_build(build: BuildSummary) -> dict[str, Any]:
    return {
        "build": build.label,
        "predecessor": build.predecessor_label,
        "date": build.date,
        "commit_url": build.commit and build.commit.url,
    }


def _serialize_record(record: TableRecord) -> dict[str, Any]:
    return {name: value for name, value in record._asdict().items() if name != "patterns"}


def _format_record(record: TableRecord) -> list[str]:
    change: str = record.status
    if record.differing_row_count:
        change = str(ChangeCounts(record.added, record.changed, record.removed))
    columns = [
        *(f"{format_label(name)} {kind}" for kind, name in record.schema_changes),
        *(f"{format_label(name)} ({count:,})" for name, count in record.column_changes.items()),
    ]
    return [
        "" if record.row_count is None else f"{record.row_count:,}",
        "" if record.size_bytes is None else format_bytes(record.size_bytes),
        change,
        format_list(columns, _MAX_LISTED_COLUMNS),
    ]


def _format_event(event: RowEvent, search: RowSearch) -> Iterator[list[str]]:
    """Yield a line for each changed column, or for each column of an added or removed row."""
    values = event.new or event.old or {}
    other_key = {n: values.get(n) for n in event.key_columns if n not in search.key}
    other_columns = [name for name in values if name not in {*event.key_columns, *search.key}]
    absent = "(capped)" if event.change == "changed" else ""
    for name in event.changed_columns or other_columns or list(values):
        old, new = (_to_text(row.get(name)) if row else None for row in (event.old, event.new))
        if old is not None and new is not None:
            old, new = expose_difference(old, new)
        yield [
            event.change,
            _format_values(other_key),
            format_label(name),
            format_label(old) if event.old else absent,
            format_label(new) if event.new else absent,
        ]


def _format_values(values: Mapping[str, CellValue]) -> str:
    return ", ".join(f"{format_label(n)}={format_label(_to_text(v))}" for n, v in values.items())


def _to_text(value: CellValue) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
