"""Mappings of key columns: regenerated serial numbers, recoded labels and shifted times.

Rows whose other values identify them propose a mapping for each key column. The mappings are
accepted together, if applying them to the left table makes most differing rows equal.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.analysis.mappings.rows import (
    EXAMPLE_COUNT,
    MIN_KAPPA,
    MIN_ROW_COUNT,
    MappingResult,
    align_rows,
    build_crosswalk,
    compute_match_probability,
    count_rows,
    count_transitions,
    list_examples,
    read_sides,
)
from pudl_diff.analysis.roles import has_identifier_name
from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.dataset_report.profile import CHANGE_COLUMN, SIDE_PREFIXES
from pudl_diff.engine import SIDES
from pudl_diff.parquet.text import cast_to_text

_MIN_ID_COUNT = 3
_MAX_LABEL_COUNT = 50
_MAX_SHIFT_COUNT = 6
_MAX_EDITED_FRACTION = 0.05
_MIN_EXPECTED_OVERLAP = 20
_MIN_DISTINCT_FRACTION = 0.9


@dataclass(frozen=True)
class _Candidate:
    """A proposed mapping of the key column with the alias `column`."""

    column: str
    parent: str | None
    is_shift: bool
    lookup: pl.DataFrame
    """`right` by `parent` and `left`. For a shift, `left` is 0 and `right` is in microseconds."""
    parameter_count: int

    def map_values(self, rows: pl.DataFrame) -> pl.Series:
        """Return the new value of the column for each of the left `rows`."""
        values = rows[self.column]
        sources = rows.select(
            parent=pl.col(self.parent) if self.parent else pl.lit(None, pl.String),
            left=_get_source(self.column, is_shift=self.is_shift),
            value=self.column,
        )
        targets = sources.join(
            self.lookup, on=["parent", "left"], how="left", nulls_equal=True, maintain_order="left"
        )
        if self.is_shift:
            shifted = values + targets["right"].fill_null(0).cast(pl.Duration("us"))
            return shifted.cast(values.dtype)
        return (
            targets["right"].zip_with(targets["row_count"].is_not_null(), values).alias(self.column)
        )


def find_key_mappings(update: TableUpdate) -> Iterator[MappingResult]:
    """Yield a mapping for each key column that has one."""
    key = update.profile.key
    value_columns = [name for name in update.comparison.spec.columns if name not in key]
    if not key or not value_columns or not _may_have_moved_rows(update, value_columns):
        return
    names = {f"key{index}": name for index, name in enumerate(key)}
    left, right, is_sampled = read_sides(update, names, value_columns)
    columns = [*names, "hash"]
    stable = [a for a in names if left[a].unique().is_in(right[a].unique().implode()).all()]
    candidates = [
        c for alias in names if (c := _propose_mapping(update, left, right, names, alias, stable))
    ]
    if not candidates:
        return
    mapped = left.with_columns(candidate.map_values(left) for candidate in candidates)

    def is_matched(rows: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
        return rows.hash_rows().is_in(others.hash_rows().implode())

    left, right, mapped = (rows.select(columns) for rows in (left, right, mapped))
    was_equal, is_equal = is_matched(left, right), is_matched(mapped, right)
    gain = int(is_equal.sum()) - int(was_equal.sum())
    differing_count = min(left.height, right.height) - int(was_equal.sum())
    if gain < MIN_ROW_COUNT or 2 * gain < differing_count:
        return
    # Evenly spaced values that change by a constant also equal the values of other rows.
    residual_count = left.height + right.height - 2 * int(is_equal.sum())
    if _count_residuals_of_constants(update) < residual_count:
        return
    # A mapping with a parameter for each row fits any permutation of the values.
    if gain < 2 * sum(c.parameter_count for c in candidates) and not _has_names(
        update, value_columns
    ):
        return
    trials = mapped.filter(mapped.hash_rows() != left.hash_rows())
    trials = align_rows(trials, right, list(names))
    chance = compute_match_probability(trials["hash"], trials["hash_right"])
    agreement_count = int((trials["hash"] == trials["hash_right"]).sum())
    if compute_kappa(agreement_count, trials.height, chance) < MIN_KAPPA:
        return
    shared: dict[str, object] = {"is_key": True, "is_sampled": is_sampled}
    if not is_sampled:
        is_kept = is_equal & mapped.hash_rows().is_first_distinct()
        residuals = left.filter(~is_kept), right.filter(~is_matched(right, mapped))
        shared["residual_counts"] = tuple(rows.height for rows in residuals)
        shared["residual_keys"] = tuple(
            [
                list(row)
                for row in zip(
                    *(cast_to_text(rows[a].head(EXAMPLE_COUNT)) for a in names), strict=True
                )
            ]
            for rows in residuals
        )
        if min(rows.height for rows in residuals) <= max(_MAX_EDITED_FRACTION * gain, 1):
            shared["explained_columns"] = list(update.comparison.spec.columns)
    # A removed row keeps its old key, which may now identify another row.
    is_moved = mapped.hash_rows() != left.hash_rows()
    is_retained = is_equal | (is_moved & is_matched(mapped.drop("hash"), right.drop("hash")))
    for candidate in candidates:
        rows = left.with_columns(new=mapped[candidate.column]).filter(is_retained)
        for mapping, crosswalk in _summarize_candidate(update, candidate, rows, names):
            yield MappingResult(mapping.model_copy(update=shared), crosswalk)


def _may_have_moved_rows(update: TableUpdate, value_columns: list[str]) -> bool:
    """Return whether the values of the sampled left rows recur on the right as often as needed."""
    counts, sample, comparison = update.counts, update.sample, update.comparison
    totals = counts.removed + counts.changed, counts.added + counts.changed
    if sample is None or min(totals) < MIN_ROW_COUNT:
        return False
    hashes = []
    for side, excluded in zip(SIDES, ("added", "removed"), strict=True):
        mask, prefix = sample[CHANGE_COLUMN] != excluded, SIDE_PREFIXES[side]
        values = [
            sample[prefix + name].filter(mask).alias(name) for name in comparison.spec.columns
        ]
        rows = comparison.create_rows(side, values)
        hashes.append(pl.Series(comparison.hash_columns(rows, value_columns)))
    expected_count = len(hashes[0]) * len(hashes[1]) / max(totals)
    if expected_count < _MIN_EXPECTED_OVERLAP and len(hashes[0]) < totals[0]:
        # The samples are too small to overlap. Moved rows change most columns, or none.
        changed_count = sum(2 * c.changed > counts.changed for c in update.profile.columns)
        has_unmatched_rows = counts.removed + counts.added > 0
        return has_unmatched_rows and (
            not counts.changed or 2 * changed_count >= len(value_columns)
        )
    return bool(hashes[0].is_in(hashes[1].implode()).sum() >= expected_count / 4)


def _count_residuals_of_constants(update: TableUpdate) -> float:
    """Return about how many rows of both sides differ after applying each column's constant.

    It is infinite if no column changed by a constant factor, offset or time shift.
    """
    changed_counts, has_constant = [], False
    for column in update.profile.columns:
        candidates = column.factor, column.offset, column.shift_seconds
        constants = [c for c in candidates if c and c.precision != "approximate"]
        has_constant |= bool(constants)
        fraction = max((c.count / column.examined for c in constants), default=0)
        changed_counts.append(column.changed * (1 - fraction))
    counts = update.counts
    return counts.removed + counts.added + 2 * sum(changed_counts) if has_constant else math.inf


def _has_names(update: TableUpdate, value_columns: list[str]) -> bool:
    """Return whether a text column identifies the rows, and another column confirms it."""
    if update.sample is None or len(value_columns) <= 1:
        return False
    rows = update.sample.filter(update.sample[CHANGE_COLUMN] != "added")
    columns = [rows[SIDE_PREFIXES["left"] + name] for name in value_columns]
    varying = [values for values in columns if values.n_unique() > 1]
    return len(varying) > 1 and any(
        values.dtype == pl.String and values.n_unique() >= _MIN_DISTINCT_FRACTION * rows.height
        for values in varying
    )


def _get_source(column: str, *, is_shift: bool) -> pl.Expr:
    return pl.lit(0, pl.Int64) if is_shift else pl.col(column)


def _propose_mapping(
    update: TableUpdate,
    left: pl.DataFrame,
    right: pl.DataFrame,
    names: dict[str, str],
    column: str,
    stable_columns: list[str],
) -> _Candidate | None:
    """Return the mapping of `column` with the most agreeing rows net of its parameters."""
    dtype = left.schema[column]
    is_time = dtype == pl.Date or isinstance(dtype, pl.Datetime)
    is_label = dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum)
    if not is_time and (not is_label or update.roles.by_column[names[column]] == "none"):
        return None
    others = [alias for alias in names if alias != column]
    anchors = dict.fromkeys([(), tuple(a for a in stable_columns if a != column), tuple(others)])
    alignments = [align_rows(left, right, ["hash", *anchor]) for anchor in anchors]
    is_moved = pl.col(column).ne_missing(pl.col(f"{column}_right"))
    rows = max(alignments, key=lambda rows: rows.height)
    if not (moved_count := rows.filter(is_moved).height):
        return None
    target = pl.col(f"{column}_right")
    shift = (target - pl.col(column)).dt.total_microseconds()
    parents = (None, *(alias for alias in others if not left.schema[alias].is_temporal()))
    forms = [(parent, is_time) for parent in parents]
    # Months and years vary in length, so a move by them is a recoding and no constant shift.
    forms += [(None, False)] if is_time else []
    best, best_score = None, 0
    for parent, is_shift in forms:
        transitions = count_transitions(
            rows, parent, _get_source(column, is_shift=is_shift), shift if is_shift else target
        )
        lookup = transitions.unique(["parent", "left"], keep="first", maintain_order=True)
        if is_shift:  # any single row fits a shift of its own
            lookup = lookup.filter((pl.col("row_count") > 1) | (pl.col("right") == 0))
        changes = lookup.filter(pl.col("left").ne_missing(pl.col("right")))
        parameter_count = changes.height
        if dtype.is_integer() and parent is None:
            changes, parameter_count = _interpolate_offsets(lookup, left[column])
        if is_shift and changes["right"].n_unique() > _MAX_SHIFT_COUNT:
            continue
        # The rows that it predicts, less those that no mapping at all predicts.
        agreement_count = count_rows(lookup) - (rows.height - moved_count)
        score = 2 * agreement_count - parameter_count
        if changes.height and 2 * agreement_count >= moved_count and score > best_score:
            best_score = score
            best = _Candidate(column, parent, is_shift, changes, parameter_count)
    # Few ids or dates that moved are better described by the inferred pairs.
    if best and (is_time or dtype.is_integer()):
        distinct_count = rows.filter(is_moved)[column].n_unique() if is_time else best.lookup.height
        return best if distinct_count >= _MIN_ID_COUNT else None
    return best


def _interpolate_offsets(lookup: pl.DataFrame, values: pl.Series) -> tuple[pl.DataFrame, int]:
    """Return the changes of an integer `lookup`, and its number of runs of one non-zero offset.

    Those of `values` that it lacks get the offset of their neighbors, if both have the same.
    """
    offset = pl.col("right").cast(pl.Int128) - pl.col("left").cast(pl.Int128)
    previous, following = offset.forward_fill(), offset.backward_fill()
    changes = (
        values.unique()
        .sort()
        .to_frame("left")
        .join(lookup, on="left", how="left", maintain_order="left")
        .with_columns(
            pl.col("row_count").fill_null(0), offset=pl.when(previous == following).then(previous)
        )
        .with_columns(right=(pl.col("left") + pl.col("offset")).cast(values.dtype, strict=False))
        .filter(pl.col("offset") != 0)
    )
    run_count = int(changes["offset"].ne_missing(changes["offset"].shift()).sum())
    return changes.drop("offset"), run_count


def _summarize_candidate(
    update: TableUpdate, candidate: _Candidate, rows: pl.DataFrame, names: dict[str, str]
) -> Iterator[MappingResult]:
    """Yield the mapping, or one for each distinct shift. `rows` have the mapped value in `new`."""
    column, parent = candidate.column, candidate.parent
    name, parent_name = names[column], names.get(parent or "")
    if candidate.is_shift:
        shift = (pl.col("new") - pl.col(column)).dt.total_microseconds()
        shifts = count_transitions(rows, parent, pl.lit(0), shift).filter(pl.col("right") != 0)
        for (microseconds,), group in shifts.group_by("right", maintain_order=True):
            yield MappingResult(
                InferredMapping(
                    kind="shifted",
                    columns=[name],
                    row_count=count_rows(group),
                    shift_seconds=microseconds / 1e6,
                    parent_column=parent_name,
                    parent_values=cast_to_text(group["parent"].sort()).to_list() if parent else [],
                )
            )
        return
    transitions = count_transitions(rows, parent, column, "new")
    changes = transitions.filter(pl.col("left").ne_missing(pl.col("right")))
    if changes.is_empty():
        return
    dtype = rows.schema[column]
    is_time = dtype.is_temporal() or update.roles.by_column[name] == "time"
    is_identifier = not is_time and (
        dtype.is_integer() or (has_identifier_name(name) and changes.height > _MAX_LABEL_COUNT)
    )
    mapping = InferredMapping(
        kind="renumbered" if is_identifier else "recoded",
        columns=[name],
        row_count=count_rows(changes),
        value_count=changes.height,
        examples=list_examples(changes),
        parent_column=parent_name,
        group_count=transitions.height,
    )
    yield MappingResult(mapping, build_crosswalk(name, transitions))
