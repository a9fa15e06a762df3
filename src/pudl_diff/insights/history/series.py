"""The entries of a history, and how histories merge."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AwareDatetime, Field, model_validator

from pudl_diff.config.rules import ReportModel

MAX_BUILD_COUNT = 730
DIGEST_LENGTH = 16
NIGHTLY_TAG_PATTERN = re.compile(r"nightly-\d{4}-\d\d-\d\d", re.ASCII)

Count = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[str, Field(max_length=500)]
type SchemaChange = tuple[Literal["added", "removed", "retyped"], str]
"""What happened to a column, and its name."""
type PatternCounts = dict[str, dict[str, Count]]
"""The rows of each `ChangePattern`, by column. A later release may add patterns."""
type RecordStatus = Literal["identical", "changed", "unverified", "new", "dropped"]


class BuildIdentity(ReportModel):
    """A build, as its descriptor or its tag identifies it."""

    key: Name
    """Equal for reruns: the nightly tag, else the descriptor's id, else a digest of its files."""
    label: Name
    id: Name | None = None
    git_sha: Name | None = None
    created: AwareDatetime | None = None

    @property
    def is_nightly(self) -> bool:
        """Whether `key` is a nightly tag."""
        return NIGHTLY_TAG_PATTERN.fullmatch(self.key) is not None

    @property
    def public_label(self) -> str:
        """`label`, or the start of the digest in `key` if `label` may be a directory's name."""
        return self.label if self.id or self.is_nightly else self.key[-DIGEST_LENGTH:][:8]


class TableRecord(NamedTuple):
    """One table in one build."""

    status: RecordStatus
    row_count: int | None = None
    size_bytes: int | None = None
    added: int = 0
    changed: int = 0
    removed: int = 0
    column_changes: dict[str, int] = {}
    schema_changes: tuple[SchemaChange, ...] = ()
    patterns: PatternCounts | None = None
    """None if the table changed and its patterns were not recorded."""

    @property
    def differing_row_count(self) -> int:
        """The added, changed and removed rows together."""
        return self.added + self.changed + self.removed

    @property
    def is_compared(self) -> bool:
        """Whether it is known if the table changed."""
        return self.status in ("identical", "changed")


class BuildEntry(ReportModel):
    """The comparison of one build with its predecessor.

    Tables are parallel lists and plain tuples, which parse several times faster than models.
    """

    build: BuildIdentity
    predecessor: BuildIdentity
    compared_at: AwareDatetime
    """The `created` of the report."""
    tables: list[str]
    """The tables that both builds have."""
    row_counts: list[Count | None]
    sizes: list[Count | None]
    changes: dict[str, tuple[Count, Count, Count, dict[str, Count], tuple[SchemaChange, ...]]] = {}
    """`added` to `schema_changes` of `TableRecord`, for each table that changed."""
    patterns: dict[str, PatternCounts] = {}
    """For the tables of `changes`. Format 1.3.0 has none."""
    unverified_tables: list[str] = []
    """Those of `tables` whose rows were not compared."""
    new_tables: list[str] = []
    dropped_tables: list[str] = []

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if not len(self.tables) == len(self.row_counts) == len(self.sizes):
            raise ValueError(
                f"expected {len(self.tables)} row_counts and sizes, one for each of tables, "
                f"but found {len(self.row_counts)} and {len(self.sizes)}"
            )
        return self

    @cached_property
    def serialized(self) -> bytes:
        """The entry as one line of JSON."""
        return self.model_dump_json().encode()

    @cached_property
    def table_indices(self) -> dict[str, int]:
        """The index of each name in `tables`."""
        return dict(zip(self.tables, range(len(self.tables)), strict=True))

    @property
    def sort_key(self) -> tuple[float, str]:
        """Orders nightlies by tag, and other builds by creation time or else comparison time."""
        timestamp = (self.build.created or self.compared_at).timestamp()
        return (0 if self.build.is_nightly else timestamp, self.build.key)

    def redact_labels(self) -> BuildEntry:
        """Return the entry with the `public_label` of both builds."""
        builds = {
            field: build.model_copy(update={"label": build.public_label})
            for field, build in (("build", self.build), ("predecessor", self.predecessor))
            if build.label != build.public_label
        }
        # `model_copy` would keep the cached `serialized`.
        fields = {name: getattr(self, name) for name in BuildEntry.model_fields}
        return BuildEntry(**fields | builds) if builds else self

    def get_record(self, table: str) -> TableRecord | None:
        """Return what happened to `table`, or None if neither build has it."""
        if (index := self.table_indices.get(table)) is None:
            if table in self.new_tables:
                return TableRecord("new")
            return TableRecord("dropped") if table in self.dropped_tables else None
        status: RecordStatus = "changed" if table in self.changes else "identical"
        if table in self.unverified_tables:
            status = "unverified"
        change = self.changes.get(table, (0, 0, 0, {}, ()))
        patterns = self.patterns.get(table) if table in self.changes else {}
        return TableRecord(status, self.row_counts[index], self.sizes[index], *change, patterns)


@dataclass(frozen=True)
class History:
    """Entries, oldest first, and what could not be read."""

    entries: tuple[BuildEntry, ...] = ()
    warnings: tuple[str, ...] = ()

    @cached_property
    def table_names(self) -> list[str]:
        """Every table that some entry names, sorted."""
        names: set[str] = set()
        for entry in self.entries:
            names.update(entry.tables, entry.new_tables, entry.dropped_tables)
        return sorted(names)

    def iter_records(self, table: str) -> Iterator[tuple[BuildEntry, TableRecord]]:
        """Yield the entries that name `table`, newest first, each with its record."""
        for entry in reversed(self.entries):
            if record := entry.get_record(table):
                yield entry, record

    def find_gaps(self) -> list[tuple[BuildIdentity, BuildIdentity]]:
        """Return each pair of builds between which no entry records the changes.

        A night without a build is no gap, because the next build is compared with the last one.
        """
        known_builds = {
            (build.id or build.key)
            for entry in self.entries[:1]
            for build in (entry.build, entry.predecessor)
        }
        gaps = []
        for previous, entry in pairwise(self.entries):
            baseline = entry.predecessor
            # A digest of files changes when they are copied, so it can't show that builds differ.
            is_identified = baseline.id is not None or baseline.is_nightly
            if is_identified and (baseline.id or baseline.key) not in known_builds:
                gaps.append((previous.build, baseline))
            known_builds.update(build.id or build.key for build in (entry.build, baseline))
        return gaps


def merge_entries(entries: Iterable[BuildEntry]) -> tuple[BuildEntry, ...]:
    """Return one entry for each of the last `MAX_BUILD_COUNT` builds, oldest first.

    The result depends only on the set of `entries`. If any is a nightly, only nightlies are kept.
    """
    selected: dict[str, BuildEntry] = {}
    for entry in entries:
        current = selected.setdefault(entry.build.key, entry)
        if current is not entry:
            selected[entry.build.key] = max(current, entry, key=_get_precedence)
    nightlies = [entry for entry in selected.values() if entry.build.is_nightly]
    series = sorted(nightlies or selected.values(), key=lambda entry: entry.sort_key)
    return tuple(_order_by_predecessor(series)[-MAX_BUILD_COUNT:])


def _order_by_predecessor(entries: list[BuildEntry]) -> list[BuildEntry]:
    """Move each entry before that of its successor, which a rerun or a backfill may postdate.

    Entries that form a cycle, as reverted data does, keep their order.
    """
    pending = {entry.build.key: entry for entry in entries}
    ordered: list[BuildEntry] = []
    for entry in entries:
        chain: dict[str, None] = {}
        key = entry.build.key
        while key in pending and key not in chain:
            chain[key] = None
            key = pending[key].predecessor.key
        keys = [entry.build.key] if key in chain else reversed(chain)
        ordered += map(pending.pop, keys)
    return ordered


def _get_precedence(entry: BuildEntry) -> tuple[str, float, bytes]:
    """Prefer the latest nightly predecessor, then the latest comparison."""
    predecessor_tag = entry.predecessor.key if entry.predecessor.is_nightly else ""
    return predecessor_tag, entry.compared_at.timestamp(), entry.serialized
