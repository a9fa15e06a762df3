"""The view model of a report: every renderer lays out the same ranking, groups and counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pudl_diff.dataset_report.dataset import DatasetInfo, PudlDiffReport, TableRename
from pudl_diff.dataset_report.table import RowChanges, TableDiffReport, TableStatus
from pudl_diff.insights.anomaly_gate import summarize_anomaly_gate
from pudl_diff.insights.findings.model import Severity
from pudl_diff.insights.findings.omissions import list_omissions
from pudl_diff.insights.findings.schema import summarize_schema_changes
from pudl_diff.insights.history.wording import describe_table_history, get_history_rank
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage
from pudl_diff.utilities.labels import format_label

type UnmatchedStatus = Literal["dropped", "expected drop", "new", "unbuilt"]
"""The status of a table that only one side has."""

_STATUS_ORDER = ("error", "changed", "unverified", "expected", "identical")
_UNMATCHED_HEADINGS: dict[UnmatchedStatus, str] = {
    "dropped": "Dropped",
    "expected drop": "Dropped as expected",
    "new": "New",
    "unbuilt": "Not built",
}
_MAX_NOTE_COLUMNS = 2


class ChangeCounts(NamedTuple):
    """Counts of rows or of columns. A changed column is one whose type changed."""

    added: int = 0
    changed: int = 0
    removed: int = 0

    def __str__(self) -> str:
        """Return `+added/~changed/-removed`."""
        return "/".join(format_signed_counts(self))


@dataclass(frozen=True)
class TableSummary:
    """One table's entry in a list of tables."""

    name: str
    status: TableStatus | UnmatchedStatus
    note: str = ""
    """What changed, in one line. For an expected drop, the rule's reason."""
    report: TableDiffReport | None = None
    """None if only one side has the table."""
    rename: TableRename | None = None
    row_count: int | None = None
    """The length of a dropped or new table, if it is known."""

    @property
    def rows(self) -> RowChanges | None:
        """The rows of each kind, or None if the rows weren't compared."""
        return self.report.rows if self.report else None

    @property
    def row_counts(self) -> ChangeCounts | None:
        """The differing rows, or None if the rows weren't compared."""
        rows = self.rows
        return rows and ChangeCounts(rows.added, rows.changed, rows.removed)

    @property
    def column_counts(self) -> ChangeCounts:
        """The added, retyped and removed columns."""
        return get_column_counts(self.report) if self.report else ChangeCounts()

    @property
    def history_note(self) -> str:
        """How the change compares with earlier builds, or "" without any."""
        return describe_table_history(self.report.history) if self.report else ""

    @property
    def differing_percentage(self) -> str:
        """The differing rows among the rows of either side, such as `2.5% of 400`."""
        if self.rows is None:
            return ""
        total = sum(self.rows)
        return f"{format_percentage(total - self.rows.unchanged, total)} of {total:,}"


@dataclass(frozen=True)
class ReportSummary:
    """A report's tables, classified and ranked, and its totals. It reads no file.

    Its strings are not escaped: each renderer escapes them for its own format.
    """

    report: PudlDiffReport

    @cached_property
    def compared_tables(self) -> list[TableSummary]:
        """The tables that both sides have, most severe first."""
        report, entries = self.report, []
        for name in rank_tables(report):
            table, rename = report.tables[name], _find_rename(report, name)
            note = _format_table_note(table, rename)
            entries.append(TableSummary(name, _get_status(report, name), note, table, rename))
        return entries

    @property
    def non_identical_tables(self) -> list[TableSummary]:
        """Those of `compared_tables` that differ, are unverified or failed."""
        return [table for table in self.compared_tables if table.status != "identical"]

    @cached_property
    def unmatched_tables(self) -> dict[UnmatchedStatus, list[TableSummary]]:
        """The tables that only one side has, by status."""
        return _classify_unmatched_tables(self.report)

    @cached_property
    def tables(self) -> list[TableSummary]:
        """Every table of either side, most severe first."""
        unmatched = self.unmatched_tables
        tables = [
            *unmatched["dropped"],
            *self.non_identical_tables,
            *unmatched["expected drop"],
            *unmatched["new"],
            *unmatched["unbuilt"],
            *(table for table in self.compared_tables if table.status == "identical"),
        ]
        return sorted(
            tables, key=lambda t: min(get_severity(self.report, t.name), Severity.BREAKING)
        )

    @property
    def changes(self) -> list[TableSummary]:
        """The dropped, non-identical and new tables. An expected drop has the status `dropped`."""
        names = [name for name in self.report.dropped_tables if not _find_rename(self.report, name)]
        dropped = [TableSummary(name, "dropped") for name in names]
        return [*dropped, *self.non_identical_tables, *self.unmatched_tables["new"]]

    @property
    def row_counts(self) -> ChangeCounts:
        """The differing rows of all tables."""
        totals = self.report.summary
        return ChangeCounts(totals.rows_added, totals.rows_changed, totals.rows_removed)

    @property
    def column_counts(self) -> ChangeCounts:
        """The added, retyped and removed columns of all tables."""
        totals = self.report.summary
        return ChangeCounts(totals.columns_added, totals.columns_changed, totals.columns_removed)

    @cached_property
    def omissions(self) -> dict[str, list[str]]:
        """The columns and paths that were not compared, or not exactly, under headings."""
        report = self.report
        tables_by_label: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, table in report.tables.items():
            for omission in list_omissions(table):
                for label in omission.labels.values():
                    tables_by_label[omission.heading][label].append(name)
        lists = {
            heading: [
                f"{label} in {names[0] if len(names) == 1 else format_count(len(names), 'table')}"
                for label, names in tables.items()
            ]
            for heading, tables in tables_by_label.items()
        }
        for side, paths in (("left", report.skipped_in_left), ("right", report.skipped_in_right)):
            lists[f"Skipped on the {side}"] = [f"{path} ({why})" for path, why in paths.items()]
        lists["Separate datasets, not compared"] = report.separate_datasets
        return {heading: items for heading, items in lists.items() if items}

    @property
    def anomalous_tables(self) -> set[str]:
        """The tables that have an unaccepted anomaly."""
        return {name for name, _ in self.report.list_unaccepted_anomalies()}

    @property
    def needs_anomaly_review(self) -> bool:
        """Whether an anomaly is unaccepted or a search failed, so that no view shows success."""
        tables = self.report.tables.values()
        return bool(self.anomalous_tables) or any(table.anomaly_error for table in tables)

    @property
    def history_warnings(self) -> list[str]:
        """The gaps and read errors in the history of earlier builds."""
        return self.report.history.warnings if self.report.history else []

    @property
    def exclusions(self) -> dict[str, list[str]]:
        """The unmatched tables and `omissions`, under a heading for each reason."""
        groups = {
            _UNMATCHED_HEADINGS[status]: [_format_unmatched_table(table) for table in tables]
            for status, tables in self.unmatched_tables.items()
            if tables
        }
        return groups | self.omissions

    def list_table_names(self, status: TableStatus | UnmatchedStatus) -> list[str]:
        """Return the names of the tables with `status`, most severe first."""
        return [table.name for table in self.tables if table.status == status]


def format_headline(report: PudlDiffReport) -> str:
    """Return the verdict with its table counts, followed by what the comparison excluded."""
    sentences = [_describe_verdict(report)]
    sentences += _describe_anomalies(report)
    if names := report.redefined_tables:
        count = format_count(len(names), "table")
        sentences.append(f"A declared key or unit changed in {count}.")
    if report.is_limited:
        sentences.append(describe_selection(report))
    sentences += describe_omitted_columns(report)
    if paths := list(dict.fromkeys([*report.skipped_in_left, *report.skipped_in_right])):
        sentences.append(f"Skipped {format_count(len(paths), 'path')}: {format_list(paths, 3)}.")
    if len(sentences) > 1 and not sentences[0].endswith((".", "?")):
        sentences[0] += "."
    return " ".join(sentences)


def describe_omitted_columns(report: PudlDiffReport) -> list[str]:
    """Return a sentence on the columns of each kind of `list_omissions`."""
    names_by_heading: dict[str, dict[str, None]] = defaultdict(dict)
    for table in report.tables.values():
        for omission in list_omissions(table):
            names_by_heading[omission.heading] |= dict.fromkeys(map(format_label, omission.labels))
    return [
        f"{heading}: {format_list([*names], 2)}." for heading, names in names_by_heading.items()
    ]


def describe_selection(report: PudlDiffReport) -> str:
    """Return a sentence each on the tables, rows and columns that a limited run selected."""
    sentences = [*_describe_row_selection(report), *_describe_column_selection(report)]
    if report.unselected_table_count or not sentences:
        sentences.insert(0, _describe_table_selection(report))
    return " ".join(sentences)


def describe_table_rename(rename: TableRename) -> str:
    """Return the new name of a table, and the evidence for it."""
    evidence = "inferred from its columns and rows" if rename.is_inferred else "stated in the rules"
    return f"Renamed to {format_label(rename.right)} ({evidence})"


def _describe_row_selection(report: PudlDiffReport) -> Iterator[str]:
    tables = [table for table in report.tables.values() if table.success]
    conditions = [table.applied_where for table in tables if table.applied_where is not None]
    if not conditions:
        return
    distinct = set(conditions)
    subject = (
        f"rows where {format_label(conditions[0])}"
        if len(distinct) == 1
        else f"the rows that meet {len(distinct):,} conditions"
    )
    if len(conditions) < len(tables):
        subject += f" in {len(conditions):,} of {len(tables):,} tables; the rest had no row filter"
    yield f"Limited to {subject}."
    if unmatched := {table.applied_where: None for table in tables if table.is_condition_unmatched}:
        yield f"No row of any table meets {format_list([*map(format_label, unmatched)], 2)}."


def _describe_column_selection(report: PudlDiffReport) -> Iterator[str]:
    tables = [table for table in report.tables.values() if table.success]
    selections = [table.selected_columns for table in tables if table.selected_columns is not None]
    if not selections:
        return
    names = list(dict.fromkeys(format_label(name) for names in selections for name in names))
    subject = f"the key and {format_list(names, 3)}" if names else "the key"
    if len(selections) < len(tables):
        subject += f" in {len(selections):,} of {len(tables):,} tables"
    if missing_count := selections.count([]):
        subject += f"; no named column is in {format_count(missing_count, 'table')}"
    yield f"Limited to {subject}."


def _describe_table_selection(report: PudlDiffReport) -> str:
    selected_count = len(ReportSummary(report).tables)
    if not (unselected_count := report.unselected_table_count):
        return f"Limited to the tables matching {format_list(report.options.tables, 3)}."
    if report.options.right_table:  # one name may count as both selected and unselected
        return f"Limited to 1 table on each side ({unselected_count:,} not selected)."
    total = format_count(selected_count + unselected_count, "table")
    return f"Limited to {selected_count:,} of {total} ({unselected_count:,} not selected)."


def format_build_name(dataset: DatasetInfo) -> str:
    """Return the tags and the abbreviated commit of `dataset`, or "" if it has neither."""
    return ", ".join([*(dataset.git_tags or []), *filter(None, [(dataset.git_sha or "")[:9]])])


def format_signed_counts(counts: ChangeCounts) -> list[str]:
    """Return `+added`, `~changed` and `-removed`."""
    return [f"{sign}{count:,}" for sign, count in zip("+~-", counts, strict=True)]


def get_column_counts(table: TableDiffReport) -> ChangeCounts:
    """Return the counts of added, retyped and removed columns; zeros if `table` failed."""
    if (schema := table.schema_diff) is None:
        return ChangeCounts()
    return ChangeCounts(
        len(schema.columns_only_in_right),
        len(schema.dtype_changes),
        len(schema.columns_only_in_left),
    )


def rank_tables(report: PudlDiffReport) -> list[str]:
    """Return the names of the compared tables, most severe first.

    Errors and unaccepted anomalies come first. The rest are sorted by status, severity, history,
    size and name.
    """
    tables = report.tables
    severities = {name: get_severity(report, name) for name in tables}
    return sorted(
        tables,
        key=lambda name: (
            min(severities[name], Severity.BREAKING),
            _STATUS_ORDER.index(_get_status(report, name)),
            severities[name],
            get_history_rank(tables[name].history),
            -_compute_change_size(tables[name]),
            name,
        ),
    )


def get_severity(report: PudlDiffReport, name: str) -> Severity:
    """Return the severity of the table `name` of either side, without reading its profile."""
    table = report.tables.get(name)
    if table and (table.error or table.anomaly_error):
        return Severity.ERROR
    anomalies = table.anomalies if table else report.new_table_anomalies.get(name, [])
    if any(not anomaly.is_accepted for anomaly in anomalies):
        return Severity.ANOMALY
    if table is None:
        return Severity.ADDITION if name in report.tables_only_in_right else Severity.BREAKING
    rows, columns = table.rows or ChangeCounts(), get_column_counts(table)
    # Without a key, an edited row counts as one removed and one added.
    has_lost_rows = rows.removed > (0 if table.key_columns else rows.added)
    is_redefined = table.has_changed_meaning or _find_rename(report, name)
    if has_lost_rows or columns.removed or columns.changed or is_redefined:
        return Severity.BREAKING
    if rows.changed or rows.removed:
        return Severity.REVISION
    return Severity.ADDITION if rows.added or columns.added else Severity.NOTE


def _describe_anomalies(report: PudlDiffReport) -> Iterator[str]:
    """Yield the counts, in which a shared anomaly counts in each table, and the gate's result."""
    anomalies = report.list_anomalies()
    names = [name for name, anomaly in anomalies if not anomaly.is_accepted]
    clauses = []
    if names:
        tables = format_count(len(set(names)), "table")
        clauses.append(f"{format_anomaly_count(len(names))} in {tables} (inferred)")
    if accepted_count := len(anomalies) - len(names):
        clauses.append(format_anomaly_count(accepted_count, "accepted "))
    if clauses:
        yield f"{', and '.join(clauses)}."
    if report.success and report.options.fail_on == "anomaly":
        reason = summarize_anomaly_gate(report)
        yield f"The anomaly gate failed ({reason})." if reason else "The anomaly gate passed."
    elif failed_count := sum(bool(table.anomaly_error) for table in report.tables.values()):
        yield f"The search for anomalies failed in {format_count(failed_count, 'table')}."


def format_anomaly_count(count: int, prefix: str = "") -> str:
    """Return `count`, `prefix` and the noun, such as `2 accepted anomalies`."""
    return f"{count:,} {prefix}{'anomaly' if count == 1 else 'anomalies'}"


def _find_rename(report: PudlDiffReport, name: str) -> TableRename | None:
    return next((rename for rename in report.renamed_tables if rename.left == name), None)


def _get_status(report: PudlDiffReport, name: str) -> TableStatus:
    """Return the status of a compared table, with its rename counted as a change."""
    status = report.tables[name].status
    if status in ("identical", "expected") and (rename := _find_rename(report, name)):
        return "changed" if rename.is_inferred else "expected"
    return status


def _compute_change_size(table: TableDiffReport) -> float:
    """Weight removals above changes, and changes above additions."""
    rows = table.rows
    row_counts = (rows.added, rows.changed, rows.removed) if rows else (0, 0, 0)
    total = max(table.row_count_diff.left_row_count, 1) if table.row_count_diff else 1
    return sum(
        weight * (bool(row_count or column_count) + math.sqrt(min(row_count / total, 1)))
        for weight, row_count, column_count in zip(
            (1, 3, 6), row_counts, get_column_counts(table), strict=True
        )
    )


def _classify_unmatched_tables(report: PudlDiffReport) -> dict[UnmatchedStatus, list[TableSummary]]:
    rules, expected_drops = report.options.rules.expected, report.expected_drops
    row_counts = report.unmatched_row_counts
    renamed = {name for rename in report.renamed_tables for name in (rename.left, rename.right)}

    def format_note(name: str, side: str) -> str:
        suffix = f": {format_count(row_counts[name], 'row')}" if name in row_counts else ""
        counts = report.new_table_value_counts.get(name)
        if counts and (cell_count := row_counts.get(name, 0) * len(counts)):
            suffix += f", {format_percentage(sum(counts.values()), cell_count)} of cells filled"
        if year_count := report.new_table_year_counts.get(name):
            suffix += f", spanning {format_count(year_count, 'calendar year')}"
        return f"Only on the {side}{suffix}"

    notes: dict[UnmatchedStatus, dict[str, str]] = {
        "dropped": {
            name: format_note(name, "left")
            for name in report.dropped_tables
            if name not in expected_drops
        },
        "expected drop": {name: rules[index].reason for name, index in expected_drops.items()},
        "new": {name: format_note(name, "right") for name in report.tables_only_in_right},
        "unbuilt": dict.fromkeys(report.unbuilt_tables, "Not built on the right"),
    }
    return {
        status: [
            TableSummary(name, status, note, row_count=row_counts.get(name))
            for name, note in notes_by_name.items()
            if name not in renamed and name not in report.tables
        ]
        for status, notes_by_name in notes.items()
    }


def _format_unmatched_table(table: TableSummary) -> str:
    if table.status == "expected drop":
        return f"{table.name} ({table.note})"
    if table.status == "new" or table.row_count is None:
        return table.name
    return f"{table.name} ({format_count(table.row_count, 'row')})"


def _describe_verdict(report: PudlDiffReport) -> str:
    if report.error:
        return f"Error: {report.error}"
    clauses = [
        *_describe_compared_tables(report),
        *_describe_renamed_tables(report),
        *(
            f"{format_count(len(tables), 'table')} {_UNMATCHED_HEADINGS[status].lower()}"
            for status, tables in _classify_unmatched_tables(report).items()
            if tables
        ),
    ]
    return f"{report.verdict.replace('_', ' ').capitalize()}: {', '.join(clauses)}."


def _describe_compared_tables(report: PudlDiffReport) -> Iterator[str]:
    statuses = [table.status for table in report.tables.values()]
    counts = {
        "could not be compared": statuses.count("error"),
        "changed": statuses.count("changed"),
        "unverified": statuses.count("unverified"),
        "changed as expected": statuses.count("expected"),
    }
    total = format_count(len(statuses), "table")
    if statuses and not any(counts.values()):
        yield f"no difference in the {total} compared"
    denominator = f" of {total}"
    for description, count in counts.items():
        if count:
            yield f"{count:,}{denominator} {description}"
            denominator = ""


def _describe_renamed_tables(report: PudlDiffReport) -> Iterator[str]:
    """Count the renames, as a part of the tables already counted unless their rows are equal."""
    counts = Counter(
        (report.tables[rename.left].is_identical, rename.is_inferred)
        for rename in report.renamed_tables
        if rename.left in report.tables
    )
    for (is_identical, is_inferred), count in sorted(counts.items()):
        subject = format_count(count, "table") if is_identical else f"{count:,} of them"
        yield f"{subject} renamed {'(inferred)' if is_inferred else 'as expected'}"


def _format_table_note(table: TableDiffReport, rename: TableRename | None) -> str:
    clauses = [describe_table_rename(rename)] if rename else []
    if table.error:
        return "; ".join([*clauses, table.error])
    if count := sum(not anomaly.is_accepted for anomaly in table.anomalies):
        clauses.append(f"{format_anomaly_count(count)} (inferred)")
    clauses += ["the search for anomalies failed"] if table.anomaly_error else []
    clauses += [] if table.rows else ["rows not compared"]
    if any(warning.kind == "where_not_applied" for warning in table.warning_details):
        clauses.append("condition not applied")
    clauses += summarize_schema_changes(table)
    if names := [format_label(name) for name in table.column_changes]:
        clauses.append(f"~ {format_list(names, _MAX_NOTE_COLUMNS)}")
    clauses += [
        f"{omission.heading.lower()}: {format_list([*omission.labels.values()], _MAX_NOTE_COLUMNS)}"
        for omission in list_omissions(table)
    ]
    return "; ".join(clauses)
