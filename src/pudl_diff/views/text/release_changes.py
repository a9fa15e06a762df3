"""The entries of the release notes: each change as a Markdown sentence for users of the data."""

import math
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from pudl_diff.dataset_report.dataset import MetadataChange, PudlDiffReport
from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.dataset_report.profile import ColumnProfile, RowChange, TableProfile
from pudl_diff.dataset_report.table import DescriptorChange, SchemaDiffSummary, TableDiffReport
from pudl_diff.insights.findings import Finding
from pudl_diff.insights.findings.columns import format_total, is_relabelled, list_change_clauses
from pudl_diff.insights.findings.mappings import RESIDUAL_ROWS, describe_mapping
from pudl_diff.insights.findings.pairs import ROWS_MOVED
from pudl_diff.insights.findings.schema import (
    NULLABILITY_CHANGED,
    describe_coverage,
    describe_type_change,
)
from pudl_diff.utilities.formatting import format_count, format_list, format_percentage
from pudl_diff.utilities.labels import expose_difference, truncate_middle
from pudl_diff.views.text.markdown import escape_markdown

_CODE_SPAN_PATTERN = re.compile(r"[\w.:/+-]+( [\w.:/+-]+)*")
_MAX_TEXT_LENGTH = 120
_MAX_LISTED_ITEMS = 3
_MIN_RESCALED_SHARE = 0.9


class Topic(IntEnum):
    """The subject of an entry, in the order of the release notes."""

    TABLE = 0
    COLUMN = 1
    MEANING = 2
    REMOVED_ROWS = 3
    NEW_TABLE = 4
    NEW_PERIOD = 5
    NEW_COLUMN = 6
    NEW_ROWS = 7
    REVISION = 8
    SOURCE = 9
    CONSTRAINT = 10
    DESCRIPTION = 11


class Entry(NamedTuple):
    """One change, in Markdown. The entries that have the same `text` are printed as one."""

    topic: Topic
    text: str
    detail: str = ""
    """The figures that are specific to one table."""
    row_count: int = 0


def format_code(text: str | None) -> str:
    """Return `text` as a code span, or quoted and escaped if it has other punctuation."""
    if text is None:
        return "null"
    if _CODE_SPAN_PATTERN.fullmatch(text):
        return f"`{truncate_middle(text, _MAX_TEXT_LENGTH)}`"
    return f'"{escape_markdown(truncate_middle(text, _MAX_TEXT_LENGTH))}"'


def format_code_list(texts: Sequence[str | None], max_items: int = 5) -> str:
    """Apply `format_code` to the first `max_items` of `texts`, and count the others."""
    return format_list([*map(format_code, texts)], max_items)


def list_unmatched_entries(report: PudlDiffReport) -> Iterator[tuple[str, Entry]]:
    """Yield the renamed, dropped and new tables, each with its name."""
    for rename in report.renamed_tables:
        text = f"renamed to {format_code(rename.right)}{' (inferred)' * rename.is_inferred}"
        yield rename.left, Entry(Topic.TABLE, f"{text}. Use the new name.")
    renamed = {name for rename in report.renamed_tables for name in (rename.left, rename.right)}
    for name in report.dropped_tables:
        if name not in renamed:
            text = "dropped. Remove from your queries, or keep a copy from the previous release."
            yield name, Entry(Topic.TABLE, text)
    for name in report.tables_only_in_right:
        if name not in renamed:
            count = report.unmatched_row_counts.get(name)
            detail = "" if count is None else f"{format_count(count, 'row')}."
            yield name, Entry(Topic.NEW_TABLE, "new table.", detail, count or 0)


def list_table_entries(
    table: TableDiffReport, profile: TableProfile | None, findings: Sequence[Finding]
) -> Iterator[Entry]:
    """Yield the changes in the schema, the descriptor and the rows of a compared table."""
    profile = profile or TableProfile(key=table.key_columns, column_kinds={})
    if table.schema_diff:
        yield from _list_schema_entries(table.schema_diff, profile)
    yield from map(_describe_descriptor_change, table.descriptor_changes)
    yield from map(_describe_mapping, profile.mappings)
    for finding in findings:
        text = f"{escape_markdown(finding.text)}."
        if finding.kind == NULLABILITY_CHANGED:
            yield Entry(Topic.CONSTRAINT, text)
        elif finding.kind == RESIDUAL_ROWS:
            yield Entry(Topic.REVISION, "rows differ beyond the change of key.", text)
        elif finding.kind == ROWS_MOVED:
            advice = "changed in the key of some rows (inferred). Update stored keys and joins."
            yield Entry(Topic.MEANING, f"{format_code_list(finding.columns)} {advice}", text)
    # After a mapping of the key, the row counts describe pairs of unrelated rows.
    if not any(mapping.is_key and mapping.explained_columns for mapping in profile.mappings):
        yield from _list_row_entries(table, profile)


def describe_metadata_change(change: MetadataChange) -> Entry:
    """Return the entry of a changed DOI, constraint or description."""
    owner = change.column if change.source is None else change.source
    aspect = "source DOI" if change.aspect == "doi" else change.aspect.replace("_", " ")
    subject = f"the {escape_markdown(aspect)}" + (f" of {format_code(owner)}" if owner else "")
    old, new = change.left, change.right
    if old is not None and new is not None and max(len(old), len(new)) > _MAX_TEXT_LENGTH:
        old, new = expose_difference(old, new, _MAX_TEXT_LENGTH)
    before, after = ("none" if text is None else format_code(text) for text in (old, new))
    if change.aspect == "description":
        return Entry(Topic.DESCRIPTION, f"{subject} changed.", f"From {before} to {after}.")
    topic = Topic.SOURCE if change.aspect == "doi" else Topic.CONSTRAINT
    return Entry(topic, f"{subject} changed from {before} to {after}.")


def _list_schema_entries(schema: SchemaDiffSummary, profile: TableProfile) -> Iterator[Entry]:
    renames = [*schema.renamed_columns, *profile.renames]
    for rename in renames:
        text = f"column {format_code(rename.left)} renamed to {format_code(rename.right)}"
        advice = "Use the new name"
        if rename.factor:
            text += f" and multiplied by {rename.factor:g}"
            advice += " and scale"
        yield Entry(Topic.COLUMN, f"{text}{' (inferred)' * rename.is_inferred}. {advice}.")
    renamed = {name for rename in renames for name in (rename.left, rename.right)}
    for name in schema.columns_only_in_left:
        if name not in renamed:
            text = f"column {format_code(name)} dropped. Remove it from your queries."
            yield Entry(Topic.COLUMN, text)
    for name, types in schema.dtype_changes.items():
        text = f"{format_code(name)}: {escape_markdown(describe_type_change(*types))}."
        yield Entry(Topic.COLUMN, f"{text} Check casts, joins and stored schemas.")
    for name in schema.columns_only_in_right:
        if name not in renamed:
            detail = escape_markdown(describe_coverage(profile, name).strip(" ()"))
            text = f"new column {format_code(name)}."
            yield Entry(Topic.NEW_COLUMN, text, detail and f"{detail}.")


def _describe_descriptor_change(change: DescriptorChange) -> Entry:
    sides = (("gained", change.only_in_right), ("lost", change.only_in_left))
    predicate = " and ".join(f"{verb} {format_code_list(items)}" for verb, items in sides if items)
    suffix = "" if change.column is None else f" of {format_code(change.column)}"
    if change.aspect == "key":
        return Entry(Topic.MEANING, f"the primary key {predicate}. Update joins and deduplication.")
    if change.aspect == "unit":
        new, old = (format_code_list(items) or "none" for _, items in sides)
        text = f"the declared unit{suffix} changed from {old} to {new}. Check your conversions."
        return Entry(Topic.MEANING, text)
    subject = "required columns" if change.aspect == "required" else change.aspect.replace("_", " ")
    return Entry(Topic.CONSTRAINT, f"the {subject}{suffix} {predicate}.")


def _describe_mapping(mapping: InferredMapping) -> Entry:
    name = format_code(mapping.columns[0])
    if mapping.kind == "swapped":
        text = f"{name} and {format_code(mapping.columns[1])} swapped values (inferred)."
        detail = f"{format_count(mapping.row_count, 'row')}{' in a sample' * mapping.is_sampled}."
        return Entry(Topic.MEANING, f"{text} Check which one you read.", detail)
    if mapping.kind == "recoded":
        return _describe_relabelling(mapping.columns[0], mapping.examples, mapping.value_count)
    text = (
        f"{name} renumbered (inferred). Do not join on ids stored from the previous release."
        if mapping.kind == "renumbered"
        else f"{name} shifted (inferred). Check joins and filters on it."
    )
    return Entry(Topic.MEANING, text, f"{escape_markdown(describe_mapping(mapping))}.")


def _describe_relabelling(
    name: str, pairs: Sequence[tuple[str | None, str | None]], pair_count: int
) -> Entry:
    listed_pairs = sorted(pairs[:_MAX_LISTED_ITEMS], key=str)
    old, new = (format_code_list(labels) for labels in zip(*listed_pairs, strict=True))
    text = (
        f"{format_code(name)} relabelled (inferred). Filters on {old} no longer match the "
        f"relabelled rows; use {new}{', respectively' * (len(listed_pairs) > 1)}."
    )
    other_count = pair_count - len(listed_pairs)
    detail = f"{format_count(other_count, 'more label')} changed." if other_count > 0 else ""
    return Entry(Topic.MEANING, text, detail)


def _list_row_entries(table: TableDiffReport, profile: TableProfile) -> Iterator[Entry]:
    if (rows := table.rows) is None:
        return
    pairs = profile.inferred_pairs
    explained = {name for mapping in profile.mappings for name in mapping.explained_columns}
    edited_columns = pairs.columns if pairs and not profile.key else []
    columns = {c.name: c for c in (*profile.columns, *edited_columns) if c.name not in explained}
    for name, column in columns.items():
        if is_relabelled(name, column.kind, column.pairs, column.examined):
            labels = [(p.left, p.right) for p in column.pairs if None not in (p.left, p.right)]
            explained.add(name)
            yield _describe_relabelling(name, labels, len(labels))
        elif factor := _find_unit_factor(column):
            text = f"{format_code(name)} multiplied by {factor:g}, as in a change of unit"
            yield Entry(Topic.MEANING, f"{text} (inferred). Check your conversions.")
    pair_count = pairs.pair_count if pairs and pairs.sampled_row_count is None else 0
    previous_count = rows.changed + rows.removed + rows.unchanged
    if names := [name for name in table.column_changes or columns if name not in explained]:
        names.sort(key=[*columns, *names].index)
        count = rows.changed or pair_count
        periods = _describe_periods(profile, "changed" if rows.changed else "removed")
        text = f"{format_code_list(names, _MAX_LISTED_ITEMS)} revised"
        details = [
            _describe_revision(columns[name], profile)
            for name in names[:_MAX_LISTED_ITEMS]
            if name in columns
        ]
        if count:
            share = _format_share(count, previous_count)
            details.insert(0, f"{share} of the table's rows changed{periods}.")
        label = "" if rows.changed else " (inferred)" if count else " (inferred, in a sample)"
        yield Entry(Topic.REVISION, f"{text}{label}.", " ".join(details), count)
    removed_count, added_count = rows.removed - pair_count, rows.added - pair_count
    label = " (inferred)" * bool(pair_count)
    if removed_count and added_count and not profile.key:
        detail = f"{removed_count:,} removed and {added_count:,} added{label}."
        text = "rows were replaced; without a key, a revised row counts as removed and added."
        yield Entry(Topic.REVISION, text, detail, removed_count)
    elif removed_count:
        share = _format_share(removed_count, previous_count)
        periods = "" if pair_count else _describe_periods(profile, "removed")
        detail = f"{format_count(removed_count, 'row')} ({share}){periods}{label}."
        text = "rows removed. Check totals and joins that rely on them."
        yield Entry(Topic.REMOVED_ROWS, text, detail, removed_count)
    if new_periods := [p for p in profile.partitions if p.is_new and p.added]:
        count = sum(partition.added for partition in new_periods)
        text = f"new data for {_format_years([p.value for p in new_periods])}."
        yield Entry(Topic.NEW_PERIOD, text, f"{format_count(count, 'row')}.", count)
        added_count -= count
    if added_count > 0 and (profile.key or not removed_count):
        periods = "" if pair_count else _describe_periods(profile, "added")
        detail = f"{format_count(added_count, 'row')}{periods}{label}."
        yield Entry(Topic.NEW_ROWS, "rows added.", detail, added_count)


def _find_unit_factor(column: ColumnProfile) -> float | None:
    """Return the power of ten by which nearly all values of `column` were multiplied, or None."""
    if (factor := column.factor) is None or factor.value <= 0:
        return None
    exponent = round(math.log10(factor.value))
    is_power_of_ten = exponent != 0 and math.isclose(factor.value, 10.0**exponent, rel_tol=1e-4)
    share = column.share * factor.count / column.examined
    return factor.value if is_power_of_ten and share >= _MIN_RESCALED_SHARE else None


def _describe_revision(column: ColumnProfile, profile: TableProfile) -> str:
    if column.typical_relative_change and not (column.factor or column.offset):
        median = format_percentage(column.typical_relative_change, 1)
        clauses = [f"typically by {median}{' in a sample' * column.is_sampled}"]
    else:
        clauses = list_change_clauses(column)[:1]
    clauses.insert(0, format_count(column.changed, "row"))
    # Only in a year with no added or removed row is the change of a total due to revisions alone.
    revised_totals = [
        (abs(total.right / total.left - 1), partition.value, total)
        for partition in profile.partitions
        if profile.partition_is_year and not (partition.added or partition.removed)
        if (total := partition.totals.get(column.name)) and total.left and total.right is not None
        if partition.value is not None and not math.isclose(total.left, total.right)
    ]
    if revised_totals:
        _, year, total = max(revised_totals, key=lambda item: item[0])
        clauses.append(f"in {year}, {format_total(total)}")
    elif total := profile.totals.get(column.name):
        clauses.append(f"over all compared rows, {format_total(total)}")
    return f"{format_code(column.name)}: {escape_markdown('; '.join(clauses))}."


def _format_share(count: int, total_count: int) -> str:
    return format_percentage(count, total_count).replace("<", "under ").replace(">", "over ")


def _describe_periods(profile: TableProfile, change: RowChange) -> str:
    """Return a suffix with the years that have rows of kind `change`, other than new years."""
    years = [p.value for p in profile.partitions if getattr(p, change) and not p.is_new]
    if not (years and profile.partition_is_year) or profile.other_partitions:
        return ""
    return f" in {_format_years(years)}"


def _format_years(values: Sequence[str | None]) -> str:
    years = sorted(escape_markdown(value) for value in values if value is not None)
    if len(years) > _MAX_LISTED_ITEMS:
        years = [f"{len(years)} years from {years[0]} to {years[-1]}"]
    return ", ".join(years + ["undated rows"] * (None in values))
