"""Deciding whether a comparison enters the series, and converting its report to an entry."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from pudl_diff.dataset_report.dataset import DatasetInfo, PudlDiffReport
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.insights.history.series import (
    DIGEST_LENGTH,
    NIGHTLY_TAG_PATTERN,
    BuildEntry,
    BuildIdentity,
    PatternCounts,
    SchemaChange,
    TableRecord,
)
from pudl_diff.utilities.formatting import escape_surrogates

RELEASE_PREFIX_PATTERN = re.compile(r"stable|v20\d\d\.\d+\.\d+", re.ASCII)

SHARED_ID_SEPARATOR = "\x1f"
"""In a build's key, it separates a descriptor id that several builds have from a digest."""

_PUDL_TAG_PATTERN = re.compile(r"(nightly|branch)-\d{4}-|v20\d\d\.\d+\.\d+$", re.ASCII)
_NON_NIGHTLY_ROOT_PATTERN = re.compile(
    rf"/({RELEASE_PREFIX_PATTERN.pattern}|staging/nightly|(branch|stable)-\d{{4}}-[^/]*)"
    r"(/parquet|/[^/]*\.zip)?$",
    re.ASCII,
)
_MAX_NAME_LENGTH = 200


def identify_build(
    dataset: DatasetInfo, fingerprint: str = "", nightly_tag: str | None = None
) -> BuildIdentity:
    """Return the identity of `dataset`.

    Args:
        fingerprint: Distinguishes builds that have neither a nightly tag nor an id.
        nightly_tag: Overrides the descriptor's tags.
    """
    tags = dataset.git_tags or []
    # A commit that was built on several nights has the tag of each.
    nightly_tag = nightly_tag or max(filter(NIGHTLY_TAG_PATTERN.fullmatch, tags), default=None)
    digest = hashlib.sha256(fingerprint.encode(errors="backslashreplace")).hexdigest()
    digest = digest[:DIGEST_LENGTH]
    basename = dataset.root.removesuffix("/parquet").rpartition("/")[2]
    label = nightly_tag or max(tags, default="") or (dataset.id or "")[:8] or basename
    return BuildIdentity(
        key=_truncate(nightly_tag or dataset.id) or digest,
        label=_truncate(label) or digest[:8],
        id=_truncate(dataset.id),
        git_sha=_truncate(dataset.git_sha),
        created=parse_timestamp(dataset.created),
    )


def identify_build_by_files(dataset: DatasetInfo, fingerprint: str) -> BuildIdentity:
    """Return the identity of `dataset`, whose descriptor id is also that of other builds."""
    build = identify_build(dataset.model_copy(update={"id": None}), fingerprint)
    key = f"{_truncate(dataset.id)}{SHARED_ID_SEPARATOR}{build.key}"
    return build.model_copy(update={"key": key})


def has_pudl_tag(dataset: DatasetInfo) -> bool:
    """Return whether `dataset` has the tag of a nightly, a branch build or a release."""
    return any(map(_PUDL_TAG_PATTERN.match, dataset.git_tags or []))


def parse_timestamp(text: str | None) -> datetime | None:
    """Parse ISO 8601, in UTC unless it has an offset. Return None for any other text."""
    with suppress(ValueError, OverflowError):
        timestamp = datetime.fromisoformat(text or "")
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
    return None


def is_series_comparison(report: PudlDiffReport, *, is_nightly_job: bool = False) -> bool:
    """Return whether `report` is complete, and compares two nightlies or two non-PUDL datasets.

    Args:
        is_nightly_job: Whether the right side is known to be a nightly, whatever the tags are.
    """
    sides = (report.left_dataset, report.right_dataset)
    is_complete = report.success and not (
        report.is_limited or report.unbuilt_tables or report.options.right_table
    )
    if not is_complete or any(_NON_NIGHTLY_ROOT_PATTERN.search(side.root) for side in sides):
        return False
    left_tags, right_tags = (side.git_tags or [] for side in sides)
    if is_nightly_job:  # `nightly/` may contain a build that was made for a branch
        return not (left_tags and all(map(RELEASE_PREFIX_PATTERN.fullmatch, left_tags)))
    if not any(map(has_pudl_tag, sides)):
        return True
    return all(any(map(NIGHTLY_TAG_PATTERN.fullmatch, tags)) for tags in (left_tags, right_tags))


def is_consecutive(entry: BuildEntry, series: Sequence[BuildEntry]) -> bool:
    """Return whether the predecessor of `entry` precedes its build, with no baseline between.

    A build between the two that was never a baseline doesn't count: it failed to deploy.
    """
    build, predecessor = entry.build, entry.predecessor
    if build.key == predecessor.key or (build.id and build.id == predecessor.id):
        return False
    if not (build.is_nightly and predecessor.is_nightly):
        if build.created and predecessor.created and build.created < predecessor.created:
            return False
        if _contradicts_series(entry, series):
            return False
        successors = {e.build.key for e in series if e.predecessor.key == predecessor.key}
        baselines = {other.predecessor.key for other in series}
        return build.key in successors or successors.isdisjoint(baselines)
    return predecessor.key < build.key and not any(
        predecessor.key < other.predecessor.key < build.key
        for other in series
        if other.predecessor.is_nightly
    )


def _contradicts_series(entry: BuildEntry, series: Sequence[BuildEntry]) -> bool:
    """Return whether `entry` reverses the order of `series`, as swapped sides do."""
    predecessors = {e.build.key: e.predecessor.key for e in series if e is not entry}
    key = entry.predecessor.key
    # Only a build of the series may replace a recorded predecessor.
    if predecessors.get(entry.build.key, key) != key and key not in predecessors:
        return True
    while key in predecessors and key != entry.build.key:
        key = predecessors.pop(key)
    return key == entry.build.key


def build_entry(
    report: PudlDiffReport,
    build: BuildIdentity,
    predecessor: BuildIdentity,
    patterns: Mapping[str, PatternCounts],
) -> BuildEntry:
    """Return the counts of a successful `report`, without its paths and messages."""
    records = {name: build_record(table) for name, table in report.tables.items()}
    return BuildEntry(
        build=build,
        predecessor=predecessor,
        compared_at=parse_timestamp(report.created) or datetime.fromtimestamp(0, UTC),
        tables=list(records),
        row_counts=[record.row_count for record in records.values()],
        sizes=[record.size_bytes for record in records.values()],
        changes={
            name: (r.added, r.changed, r.removed, r.column_changes, r.schema_changes)
            for name, r in records.items()
            if r.status == "changed" or r.schema_changes
        },
        patterns=dict(patterns),
        unverified_tables=[name for name, r in records.items() if r.status == "unverified"],
        new_tables=report.tables_only_in_right,
        dropped_tables=report.dropped_tables,
    )


def build_record(table: TableDiffReport) -> TableRecord:
    """Return the counts of a table's comparison. An expected change counts as a change."""
    schema_changes: list[SchemaChange] = []
    if schema := table.schema_diff:
        schema_changes += [("added", name) for name in schema.columns_only_in_right]
        schema_changes += [("removed", name) for name in schema.columns_only_in_left]
        schema_changes += [("retyped", name) for name in schema.dtype_changes]
    record = TableRecord(
        "unverified",
        table.row_count_diff.right_row_count if table.row_count_diff else None,
        table.right_table_bytes,
        column_changes={name: count for name, count in table.column_changes.items() if count},
        schema_changes=tuple(schema_changes),
    )
    if (rows := table.rows) is None:
        return record
    return record._replace(
        status="identical" if table.is_identical else "changed",
        added=rows.added,
        changed=rows.changed,
        removed=rows.removed,
    )


def _truncate(text: str | None) -> str | None:
    return escape_surrogates(text)[:_MAX_NAME_LENGTH] if text else None
