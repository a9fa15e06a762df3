"""Mappings of columns outside the key: renumbered cluster ids, and swapped columns."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.analysis.mappings.rows import (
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
from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.dataset_report.profile import (
    CHANGE_COLUMN,
    DIFFERS_PREFIX,
    LEFT_PREFIX,
    RIGHT_PREFIX,
    SIDE_PREFIXES,
    ColumnProfile,
)
from pudl_diff.parquet.text import cast_to_text

MIN_ID_COUNT = 5

_MAX_PARENT_COLUMNS = 4
_MIN_IDS_PER_PARENT = 1.5
_MIN_SWAPPED_FRACTION = 0.99
_SCREENING_ROW_COUNT = 64


def find_value_mappings(update: TableUpdate) -> Iterator[MappingResult]:
    """Yield the swaps, then the renumberings of the columns that are not swapped."""
    profile = update.profile
    if profile.key and update.sample is not None:
        sample = update.sample.filter(update.sample[CHANGE_COLUMN] == "changed")
        sample, columns = sample.head(profile.sampled.get("changed", 0)), profile.columns
    elif update.pairs is not None and profile.inferred_pairs:
        sample, columns = update.pairs, profile.inferred_pairs.columns
    else:
        return
    columns = [c for c in columns if c.changed >= MIN_ROW_COUNT and c.kind != "other"]
    swaps = list(_find_swaps(sample, columns))
    yield from map(MappingResult, swaps)
    for column in columns:
        is_swapped = any(column.name in swap.columns for swap in swaps)
        is_identifier = update.roles.by_column.get(column.name) == "entity"
        if (
            is_identifier
            and not is_swapped
            and (result := _find_renumbering(update, sample, column))
        ):
            yield result


def _hash_values(values: pl.Series) -> pl.Series:
    """Return hashes that are equal for equal values of different columns."""
    if values.dtype.is_numeric():
        return values.cast(pl.Float64).hash()
    return cast_to_text(values).hash()


def _find_swaps(sample: pl.DataFrame, columns: list[ColumnProfile]) -> Iterator[InferredMapping]:
    for first, second in _list_swap_candidates(sample, columns):
        rows = sample.filter(
            sample[DIFFERS_PREFIX + first.name] | sample[DIFFERS_PREFIX + second.name]
        )
        old_first, old_second, new_first, new_second = (
            _hash_values(rows[prefix + column.name])
            for prefix in (LEFT_PREFIX, RIGHT_PREFIX)
            for column in (first, second)
        )
        count = int(((old_first == new_second) & (old_second == new_first)).sum())
        # The columns may be functions of each other, so the two agreements count as one.
        chance = min(
            compute_match_probability(old_first, new_second),
            compute_match_probability(old_second, new_first),
        )
        if count >= MIN_ROW_COUNT and compute_kappa(count, rows.height, chance) >= MIN_KAPPA:
            names = [first.name, second.name]
            yield InferredMapping(
                kind="swapped",
                columns=names,
                row_count=count,
                is_sampled=rows.height < max(first.changed, second.changed),
                explained_columns=names if count >= _MIN_SWAPPED_FRACTION * rows.height else [],
            )


def _list_swap_candidates(
    sample: pl.DataFrame, columns: list[ColumnProfile]
) -> list[tuple[ColumnProfile, ColumnProfile]]:
    """Return the pairs of columns whose first changes have mostly the same unordered values."""
    if len(columns) <= 1:
        return []
    signatures = {}
    for column in columns:
        indices = sample[DIFFERS_PREFIX + column.name].arg_true().head(_SCREENING_ROW_COUNT)
        left, right = (
            _hash_values(sample[prefix + column.name].gather(indices)).to_numpy()
            for prefix in SIDE_PREFIXES.values()
        )
        signatures[column.name] = set(
            zip(indices, np.bitwise_xor(left, right).tolist(), strict=True)
        )
    return [
        (first, second)
        for first, second in combinations(columns, 2)
        if 2 * len(signatures[first.name] & signatures[second.name]) > len(signatures[first.name])
    ]


def _find_renumbering(
    update: TableUpdate, sample: pl.DataFrame, column: ColumnProfile
) -> MappingResult | None:
    name, key = column.name, update.profile.key
    if 2 * (column.to_null + column.from_null) > column.changed:
        return None
    if column.all_pairs is not None and len(column.all_pairs) < MIN_ID_COUNT:
        return None
    candidates = [n for n in update.roles.list_columns("entity") if n != name]
    candidates.sort(key=lambda candidate: candidate not in key)
    parents = {f"parent{i}": n for i, n in enumerate(candidates[:_MAX_PARENT_COLUMNS])}
    changes = pl.DataFrame(
        {
            "id": cast_to_text(sample[LEFT_PREFIX + name]),
            "id_right": cast_to_text(sample[RIGHT_PREFIX + name]),
            **{alias: sample[LEFT_PREFIX + parent] for alias, parent in parents.items()},
        }
    ).filter(sample[DIFFERS_PREFIX + name])
    # Ids that never repeat among all changes are no clusters.
    if changes.height == column.changed and all(
        changes[alias].is_unique().all() for alias in ("id", "id_right")
    ):
        return None
    anchor = key or [other for other in update.comparison.spec.columns if other != name]
    left, right, is_sampled = read_sides(update, {"id": name, **parents}, anchor)
    rows = align_rows(left, right, ["hash"]).drop_nulls(["id", "id_right"])
    best_score, best = 0.0, None
    for parent in (None, *parents):
        if parent and not _is_parent(rows, parent):
            continue
        transitions = count_transitions(rows, parent, "id", "id_right")
        score = _measure_association(transitions)
        # A parent must improve on the simpler mapping.
        if score >= MIN_KAPPA and 1 - score < (1 - best_score) / 2:
            best_score, best = score, (parents.get(parent or ""), transitions)
    if best is None:
        return None
    return _summarize_transitions(column, *best, is_sampled=is_sampled)


def _is_parent(rows: pl.DataFrame, parent: str) -> bool:
    """Return whether `parent` is unchanged, and ids restart in each of its values."""
    if not rows[parent].eq_missing(rows[f"{parent}_right"]).all():
        return False
    affected = rows.filter((pl.col("id") != pl.col("id_right")).any().over(parent))
    group_count = max(affected.n_unique([parent, alias]) for alias in ("id", "id_right"))
    distinct_count = max(affected[alias].n_unique() for alias in (parent, "id"))
    return group_count >= _MIN_IDS_PER_PARENT * distinct_count


def _measure_association(transitions: pl.DataFrame) -> float:
    """Return how often rows that share an id on one side share one on the other, as a kappa."""

    def count_pairs(*columns: str) -> float:
        sizes = transitions.group_by(columns).agg(pl.sum("row_count"))["row_count"].cast(pl.Float64)
        return float((sizes * (sizes - 1)).sum())

    # Kappa is undefined if all ids merged into one.
    if transitions.n_unique(["parent", "right"]) == transitions["parent"].n_unique():
        return 1.0
    scores = [0.0]
    for source, target in (("left", "right"), ("right", "left")):
        trial_count = count_rows(transitions) - transitions.n_unique(["parent", source])
        if trial_count >= MIN_ROW_COUNT:
            rate = count_pairs("parent", source, target) / count_pairs("parent", source)
            chance = count_pairs("parent", target) / count_pairs("parent")
            scores.append(compute_kappa(round(rate * trial_count), trial_count, chance))
    return max(scores)


def _summarize_transitions(
    column: ColumnProfile, parent: str | None, transitions: pl.DataFrame, *, is_sampled: bool
) -> MappingResult | None:
    is_forward, is_backward = (
        transitions.select(pl.struct("parent", side).is_first_distinct()).to_series()
        for side in ("left", "right")
    )
    is_changed = transitions["left"] != transitions["right"]
    renumbered = transitions.filter(is_forward & is_backward & is_changed)
    merge_count, split_count = (
        int((transitions.filter(mask).group_by("parent", side).len()["len"] > 1).sum())
        for mask, side in ((is_forward, "right"), (is_backward, "left"))
    )
    changed_count = count_rows(transitions.filter(is_changed))
    explained = transitions.filter((is_forward | is_backward) & is_changed)
    if explained.height < MIN_ID_COUNT or 2 * count_rows(explained) < changed_count:
        return None
    mapping = InferredMapping(
        kind="renumbered",
        columns=[column.name],
        row_count=count_rows(renumbered),
        is_sampled=is_sampled,
        value_count=renumbered.height,
        examples=list_examples(renumbered),
        parent_column=parent,
        group_count=int(is_forward.sum()),
        merge_count=merge_count,
        split_count=split_count,
        regrouped_row_count=count_rows(transitions.filter(~(is_forward & is_backward))),
        regrouped_id_count=transitions.filter(is_forward ^ is_backward).n_unique(
            ["parent", "left"]
        ),
        explained_columns=[column.name] if changed_count >= column.changed else [],
    )
    return MappingResult(mapping, build_crosswalk(column.name, transitions))
