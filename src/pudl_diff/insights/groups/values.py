"""Grouping the changes in the values of one column across the tables that have it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from pudl_diff.dataset_report.profile import ColumnProfile, Constant, ValuePair
from pudl_diff.insights.groups.model import MIN_GROUP_TABLES, ChangeGroup, ChangeGroupKind

type Transition = tuple[str | None, str | None]

_PRECISIONS = ("exact", "rounded", "approximate")
_RELATIVE_ERROR = Fraction(1, 10**12)


@dataclass(eq=False)
class ChangedColumn:
    """One table's changed column, and the part of its changes that no group includes yet."""

    table: str
    profile: ColumnProfile
    remaining_count: int
    """The changed cells that are not proved to be in a group."""
    remaining_pairs: dict[Transition, int]
    """Those of their values that are known, each with a lower bound on its count."""
    is_inferred: bool = False
    """Whether the rows were paired by inference instead of by key."""
    is_complete: bool = True
    """False if `profile` is of pairs that were inferred from a sample of the rows."""

    @classmethod
    def from_profile(cls, table: str, profile: ColumnProfile) -> ChangedColumn:
        """Start with none of the changes in a group."""
        # Different values can be equal after truncation.
        pairs = profile.all_pairs or [
            pair for pair in profile.pairs if "…" not in f"{pair.left}{pair.right}"
        ]
        counts = {(pair.left, pair.right): pair.count for pair in pairs}
        return cls(table, profile, profile.changed, counts)

    @property
    def has_all_pairs(self) -> bool:
        """Whether `remaining_pairs` accounts for every remaining cell."""
        return sum(self.remaining_pairs.values()) == self.remaining_count

    def assign_cells(self, count: int, is_assigned: Callable[[Transition], bool]) -> None:
        """Move `count` cells into a group. `is_assigned` must select all of their pairs."""
        self.remaining_count -= count
        self.remaining_pairs = {
            pair: pair_count
            for pair, pair_count in self.remaining_pairs.items()
            if not is_assigned(pair)
        }


def group_value_changes(columns: Sequence[ChangedColumn]) -> Iterator[ChangeGroup]:
    """Yield the groups among the equally named `columns`, and assign their cells to them."""
    yield from _group_nulls(columns, "became_null", lambda p: p.to_null, lambda t: t[1] is None)
    yield from _group_nulls(columns, "were_null", lambda p: p.from_null, lambda t: t[0] is None)
    yield from _group_constants(columns)
    yield from _group_text_changes(columns, "case_only", lambda profile: profile.case_only)
    yield from _group_text_changes(columns, "space_only", lambda profile: profile.space_only)
    yield from _group_pairs(columns)


def _group_nulls(
    columns: Sequence[ChangedColumn],
    kind: ChangeGroupKind,
    get_count: Callable[[ColumnProfile], int],
    is_assigned: Callable[[Transition], bool],
) -> Iterator[ChangeGroup]:
    counts = {column: count for column in columns if (count := get_count(column.profile))}
    if len(counts) >= MIN_GROUP_TABLES:
        totals: Counter[Transition] = Counter()
        for column in counts:
            totals.update({p: n for p, n in column.remaining_pairs.items() if is_assigned(p)})
        yield replace(_build_group(kind, counts, is_exact=True), pairs=_rank_pairs(totals))
        for column, count in counts.items():
            column.assign_cells(count, is_assigned)


def _group_text_changes(
    columns: Sequence[ChangedColumn],
    kind: ChangeGroupKind,
    get_count: Callable[[ColumnProfile], int],
) -> Iterator[ChangeGroup]:
    """Group the columns in which every sampled change of a non-null value is of `kind`."""
    counts = {}
    for column in columns:
        profile = column.profile
        non_null_count = profile.changed - profile.to_null - profile.from_null
        if 0 < get_count(profile) >= min(non_null_count, profile.examined):
            counts[column] = get_count(profile)
    if len(counts) >= MIN_GROUP_TABLES:
        yield _build_group(kind, counts, not any(column.profile.is_sampled for column in counts))
        for column, count in counts.items():
            column.assign_cells(count, _has_values)


def _group_constants(columns: Sequence[ChangedColumn]) -> Iterator[ChangeGroup]:
    candidates: dict[tuple[str, float], dict[ChangedColumn, Constant]] = defaultdict(dict)
    other_columns = []
    for column in columns:
        profile = column.profile
        constants = {"factor": profile.factor, "offset": profile.offset}
        constants["shift"] = profile.shift_seconds
        if not (profile.factor or profile.offset or profile.shift_seconds):
            other_columns += [column] if profile.kind == "number" else []
        elif operation := next((name for name, value in constants.items() if value), None):
            constant = constants[operation]
            assert constant is not None
            candidates[operation, constant.value][column] = constant
    for (operation, value), members in candidates.items():
        is_match = _build_constant_matcher(operation, value)
        counts = {column: constant.count for column, constant in members.items()}
        is_exact = not any(column.profile.is_sampled for column in members)
        # A profile has no constant if only one distinct value changed.
        for column in other_columns:
            pairs = column.remaining_pairs
            if pairs and column.has_all_pairs and all(map(is_match, pairs)):
                counts[column] = column.remaining_count
        if len(counts) < MIN_GROUP_TABLES:
            continue
        least_precise = max(members, key=lambda c: _PRECISIONS.index(members[c].precision))
        group = _build_group("constant", counts, is_exact)
        yield replace(group, constant_column=least_precise.profile)
        for column, count in counts.items():
            matched_count = sum(n for pair, n in column.remaining_pairs.items() if is_match(pair))
            is_identified = column.has_all_pairs and matched_count == count
            is_approximate = column in members and members[column].precision == "approximate"
            proved_count = 0 if is_approximate and not is_identified else count
            column.assign_cells(proved_count, is_match if is_identified else _has_values)


def _build_constant_matcher(operation: str, value: float) -> Callable[[Transition], bool]:
    """Return a predicate for the pairs that the constant explains without any rounding."""

    def is_match(pair: Transition) -> bool:
        if operation == "shift":
            return False
        try:
            left, right = (Fraction(text or "") for text in pair)
        except ValueError, ZeroDivisionError:
            return False
        expected = left * Fraction(value) if operation == "factor" else left + Fraction(value)
        return abs(right - expected) <= _RELATIVE_ERROR * min(abs(right - left), abs(right) or 1)

    return is_match


def _group_pairs(columns: Sequence[ChangedColumn]) -> Iterator[ChangeGroup]:
    """Group the columns that are connected by a pair that they share."""
    columns_by_pair: dict[Transition, list[ChangedColumn]] = defaultdict(list)
    for column in columns:
        for pair in column.remaining_pairs:
            columns_by_pair[pair].append(column)
    shared = {pair: c for pair, c in columns_by_pair.items() if len(c) >= MIN_GROUP_TABLES}
    while shared:
        totals: Counter[Transition] = Counter()
        counts: Counter[ChangedColumn] = Counter()
        stack = [next(iter(shared))]
        while stack:
            pair = stack.pop()
            for column in shared.pop(pair, ()):
                if column not in counts:
                    stack += column.remaining_pairs
                totals[pair] += column.remaining_pairs[pair]
                counts[column] += column.remaining_pairs[pair]
        # Columns with many different changes share a few by chance.
        if all(2 * count < column.remaining_count for column, count in counts.items()):
            continue
        group = _build_group("value_pairs", counts, all(c.has_all_pairs for c in counts))
        yield replace(group, pairs=_rank_pairs(totals))
        for column, count in counts.items():
            column.assign_cells(count, totals.__contains__)


def _rank_pairs(totals: Mapping[Transition, int]) -> list[ValuePair]:
    items = sorted(totals.items(), key=lambda item: (-item[1], repr(item[0])))
    return [ValuePair(left=left, right=right, count=count) for (left, right), count in items]


def _has_values(pair: Transition) -> bool:
    return None not in pair


def _build_group(
    kind: ChangeGroupKind, counts: Mapping[ChangedColumn, int], is_exact: bool
) -> ChangeGroup:
    first_profile = next(iter(counts)).profile
    return ChangeGroup(
        kind,
        [first_profile.name],
        {column.table: count for column, count in counts.items()},
        is_exact and all(column.is_complete for column in counts),
        [column.table for column in counts if column.is_inferred],
        value_kind=first_profile.kind,
    )
