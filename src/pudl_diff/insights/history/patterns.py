"""Counting a column's changes by pattern, so that history can distinguish a loss from an edit."""

from collections import Counter

from pudl_diff.dataset_report.profile import ColumnProfile, TableProfile
from pudl_diff.insights.history.series import PatternCounts
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.concurrency import map_concurrently


def read_patterns(saved: SavedReport) -> dict[str, PatternCounts]:
    """Return the pattern counts of each changed table, from its profile."""

    def read_table_patterns(name: str) -> PatternCounts:
        profile = saved.read_profile(name)
        return _count_table_patterns(profile) if profile else {}

    names = [
        name for name, table in saved.report.tables.items() if table.rows and not table.is_identical
    ]
    counts = map_concurrently(read_table_patterns, names, saved.root.store.limits.report_files)
    return dict(zip(names, counts, strict=True))


def _count_table_patterns(profile: TableProfile) -> PatternCounts:
    """Return the rows of each `ChangePattern` by column, including those of inferred pairs."""
    counts: dict[str, Counter[str]] = {}
    inferred_columns = profile.inferred_pairs.columns if profile.inferred_pairs else []
    for column in (*profile.columns, *inferred_columns):
        counts.setdefault(column.name, Counter()).update(_count_column_patterns(column))
    if profile.partition_by and (added := sum(p.added for p in profile.partitions if p.is_new)):
        counts.setdefault(profile.partition_by, Counter())["new_years"] = added
    return {name: dict(+patterns) for name, patterns in counts.items()}


def is_zero(text: str | None) -> bool:
    """Return whether a profile's `text` is zero or the empty string."""
    return text is not None and (text in ("", "0") or text.rstrip("0") == "0.")


def _count_column_patterns(column: ColumnProfile) -> dict[str, int]:
    scale = column.changed / max(column.examined, 1)
    sampled_counts = {
        "factor": column.factor.count if column.factor else 0,
        "offset": column.offset.count if column.offset else 0,
        "shift": column.shift_seconds.count if column.shift_seconds else 0,
        "case_only": column.case_only,
        "space_only": column.space_only,
    }
    pairs = column.all_pairs or column.pairs
    zero_count = sum(pair.count for pair in pairs if pair.left is not None and is_zero(pair.right))
    return {
        "edited": column.changed - column.to_null - column.from_null,
        "became_null": column.to_null,
        "were_null": column.from_null,
        "non_finite": column.non_finite_count,
        "became_zero": zero_count if column.all_pairs else round(zero_count * scale),
        **{pattern: round(count * scale) for pattern, count in sampled_counts.items()},
    }
