"""Infer which removed column is which added column, from samples of their values.

Each sample keeps the entries with the smallest hashes, so both sides sample the same rows.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import batched, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.analysis.columns import get_value_kind
from pudl_diff.dataset_report.table import ColumnRename
from pudl_diff.engine import SIDES, Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.parquet.types import get_type_category
from pudl_diff.utilities.arrays import FloatArray, Hashes, Mask
from pudl_diff.utilities.candidates import find_candidate_pairs

_SAMPLE_SIZE = 2048
_MIN_AGREEMENT = 0.6
_MIN_PAIRS = 3
_MIN_PAIRED_FRACTION = 0.3
_FACTOR_RTOL = 1e-3
_MIN_DISTINCT_VALUES = 10
_MAX_CATEGORY_COUNT = 500
_MIN_VALUE_OVERLAP = 0.9
_MIN_NAME_SIMILARITY = 0.6
_MAX_EXHAUSTIVE_COLUMNS = 8
_TOKEN_COUNT = 24


class _Sample(NamedTuple):
    """Non-null values of one column, sorted by `keys`."""

    keys: Hashes
    value_hashes: Hashes
    numbers: FloatArray

    def take(self, indices: object) -> _Sample:
        return _Sample(*(array[indices] for array in self))  # type: ignore[call-overload]


class _SampleSpec(NamedTuple):
    """Samples by a hash of `row_columns` and, if `includes_value`, of the value too."""

    row_columns: tuple[str, ...]
    includes_value: bool = False


class _Evidence(NamedTuple):
    agreement: float
    factor: float | None = None


type _Samples = dict[tuple[_SampleSpec, str], _Sample]


def infer_key_renames(
    comparison: TableComparison,
    keys: Mapping[Side, Sequence[str]],
    candidates: Mapping[Side, Collection[str]],
) -> list[ColumnRename]:
    """Pair the one-sided columns of two declared `keys`, if most key values are on both sides.

    Args:
        comparison: The two tables. Its key is not used.
        keys: The declared key of each side.
        candidates: The columns of each side that may be paired.
    """
    names = {side: [name for name in keys[side] if name in candidates[side]] for side in SIDES}
    if not all(names.values()):
        return []
    shared = [n for n in keys["right"] if n in keys["left"] and n in comparison.spec.columns]
    spec = _SampleSpec(tuple(shared), includes_value=True)
    left, right = (_collect_samples(comparison, side, names[side], [spec]) for side in SIDES)
    evidence = {
        (old, new): _Evidence(_measure_overlap(left[spec, old], right[spec, new])[0])
        for old, new in product(*names.values())
    }
    return _select_pairs(evidence)


def infer_value_renames(
    comparison: TableComparison, key: Sequence[str], candidates: Mapping[Side, Collection[str]]
) -> list[ColumnRename]:
    """Pair columns that have equal or proportional values in the same rows.

    Rows are the same if they agree on `key` or, without one, on the other columns. Where that
    pairs no rows, only columns with nearly the same set of distinctive values are paired.
    """
    row_columns = [key] if key else [comparison.spec.columns, comparison.grouping_columns]
    row_specs = list(dict.fromkeys(_SampleSpec(tuple(sorted(names))) for names in row_columns))
    value_spec = _SampleSpec((), includes_value=True)
    specs = row_specs if key else [*row_specs, value_spec]
    left, right = (_collect_samples(comparison, side, candidates[side], specs) for side in SIDES)
    row_counts = [comparison.tables[side].row_count for side in SIDES]
    evidence = {}
    for old, new in _list_candidate_pairs(candidates, left, right):
        paired = (_pair_rows(left[spec, old], right[spec, new], row_counts) for spec in row_specs)
        if pairs := max(filter(None, paired), key=lambda pair: len(pair[0].keys), default=None):
            evidence[old, new] = _compare_paired_values(*pairs)
        elif not key:
            is_integer = get_type_category(comparison.tables["left"].fields[old].type) == "integer"
            samples = left[value_spec, old], right[value_spec, new]
            evidence[old, new] = _compare_value_sets(
                *samples, _compare_names(old, new), is_integer, min(row_counts)
            )
    return _select_pairs(evidence)


def _list_candidate_pairs(
    candidates: Mapping[Side, Collection[str]], left: _Samples, right: _Samples
) -> Iterable[tuple[str, str]]:
    """Return a number of pairs that is linear in the number of columns."""
    old_names, new_names = candidates.values()
    if min(len(old_names), len(new_names)) <= _MAX_EXHAUSTIVE_COLUMNS:
        return product(old_names, new_names)
    # A column whose samples equal those of exactly one other needs no further candidates.
    specs = list(dict.fromkeys(spec for spec, _ in left))
    by_checksum: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for index, (names, samples) in enumerate(((old_names, left), (new_names, right))):
        for name in names:
            cells = (samples[s, name].keys * (samples[s, name].value_hashes | 1) for s in specs)
            by_checksum[tuple(int(hashes.sum()) for hashes in cells)][index].append(name)
    pairs = {(old[0], new[0]) for old, new in by_checksum.values() if len(old) == len(new) == 1}
    paired = {old for old, _ in pairs}, {new for _, new in pairs}
    value_tokens, name_tokens = [], []
    for names, samples, excluded in zip((old_names, new_names), (left, right), paired, strict=True):
        remaining = [name for name in names if name not in excluded]
        value_tokens.append(
            {n: [t for s in specs for t in _list_tokens(samples[s, n], s)] for n in remaining}
        )
        # Columns with equal values share every token, so only their names can pair them.
        name_tokens.append({n: [(_normalize_name(n),), *_list_trigrams(n)] for n in remaining})
    pairs.update(find_candidate_pairs(*value_tokens, max_candidates=4))
    return sorted(pairs.union(find_candidate_pairs(*name_tokens, max_candidates=1)))


def _list_tokens(sample: _Sample, spec: _SampleSpec) -> list[Hashable]:
    """Return hashes that a column shares with one of equal or proportional values."""
    if spec.includes_value:
        return list(sample.keys[:_TOKEN_COUNT].tolist())
    cells = sample.keys + sample.value_hashes
    # The most frequent value is in many columns. The others identify this one.
    values, counts = np.unique(sample.value_hashes, return_counts=True)
    is_rare = sample.value_hashes != (values[counts.argmax()] if len(values) else 0)
    rare_cells = cells[is_rare][: _TOKEN_COUNT + 1]
    # Runs of cells identify a column with few distinct values.
    runs = [tuple(run) for run in batched(rare_cells.tolist(), 6, strict=False)]
    # The ratio of two rows does not depend on the unit.
    is_usable = np.isfinite(sample.numbers) & (sample.numbers != 0)
    keys, numbers = (array[is_usable][:_TOKEN_COUNT] for array in (sample.keys, sample.numbers))
    log_ratios = np.diff(np.log(np.abs(numbers))).round(2)
    ratios = zip(keys[1:].tolist(), log_ratios.tolist(), strict=True)
    return [*rare_cells.tolist(), *runs, *ratios]


def _list_trigrams(name: str) -> list[str]:
    text = f"^{_normalize_name(name)}$"
    return [text[index : index + 3] for index in range(len(text) - 2)]


def _select_pairs(evidence: Mapping[tuple[str, str], _Evidence]) -> list[ColumnRename]:
    """Choose one-to-one pairs: equal values before proportional ones, then the closest names."""

    def get_rank(names: tuple[str, str]) -> tuple[bool, float, float]:
        agreement, factor = evidence[names]
        return factor is not None, -round(agreement, 2), -_compare_names(*names)

    renames: list[ColumnRename] = []
    paired_left, paired_right = set(), set()
    supported = (names for names in evidence if evidence[names].agreement >= _MIN_AGREEMENT)
    for old, new in sorted(supported, key=get_rank):
        if old not in paired_left and new not in paired_right:
            paired_left.add(old)
            paired_right.add(new)
            factor = evidence[old, new].factor
            renames.append(ColumnRename(left=old, right=new, is_inferred=True, factor=factor))
    return renames


def _collect_samples(
    comparison: TableComparison, side: Side, names: Collection[str], specs: Sequence[_SampleSpec]
) -> _Samples:
    fields = comparison.tables[side].fields

    def sample_batch(rows: RowBatch) -> _Samples:
        row_hashes = {spec: comparison.hash_columns(rows, spec.row_columns) for spec in specs}
        samples = {}
        for name in names:
            values = rows.get_column(name)
            is_valid = np.full(len(values), True)
            if values.null_count():
                is_valid, values = values.is_not_null().to_numpy(), values.drop_nulls()
            if get_value_kind(fields[name].type) == "number":
                hashes, numbers = _hash_numbers(values), values.cast(pl.Float64).to_numpy()
            else:
                hashes, numbers = (
                    cast_to_text(values).hash(0).to_numpy(),
                    np.full(len(values), np.nan),
                )
            for spec in specs:
                keys = row_hashes[spec][is_valid] + (
                    hashes if spec.includes_value else np.uint64(0)
                )
                samples[spec, name] = _truncate_sample(_Sample(keys, hashes, numbers), spec)
        return samples

    empty = _Sample(np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0))
    samples: _Samples = dict.fromkeys(product(specs, names), empty)
    columns = {*names, *(name for spec in specs for name in spec.row_columns)}
    for batch in comparison.iter_rows(side, columns, sample_batch):
        for (spec, name), sample in batch.items():
            merged: Iterable[Any] = map(
                np.concatenate, zip(samples[spec, name], sample, strict=True)
            )
            samples[spec, name] = _truncate_sample(_Sample(*merged), spec)
    return samples


def _truncate_sample(sample: _Sample, spec: _SampleSpec) -> _Sample:
    """Keep the smallest keys: distinct ones if they include the value."""
    if spec.includes_value:
        sample = sample.take(pl.Series(sample.keys).arg_unique().to_numpy())
    if len(sample.keys) > _SAMPLE_SIZE:
        sample = sample.take(np.argpartition(sample.keys, _SAMPLE_SIZE)[:_SAMPLE_SIZE])
    return sample.take(np.argsort(sample.keys))


def _hash_numbers(values: pl.Series) -> Hashes:
    """Hash numbers in Float32, except for integers such as ids that Float32 would merge."""
    floats = values.cast(pl.Float64)
    hashes = floats.cast(pl.Float32).hash(0)
    if (np.abs(floats.to_numpy()) > 2**24).any():
        is_large_integer = (floats.abs() > 2**24) & (floats.floor() == floats)
        integers = (values if values.dtype.is_numeric() else floats).cast(pl.Int128, strict=False)
        hashes = integers.hash(0).zip_with(is_large_integer & integers.is_not_null(), hashes)
    return hashes.to_numpy()


def _restrict_to_common_range(left: _Sample, right: _Sample) -> tuple[_Sample, _Sample]:
    """Drop the keys that are too large for either truncated sample to be complete."""
    bounds = [sample.keys[-1] for sample in (left, right) if len(sample.keys) == _SAMPLE_SIZE]
    if not bounds:
        return left, right
    return left.take(left.keys < min(bounds)), right.take(right.keys < min(bounds))


def _measure_overlap(left: _Sample, right: _Sample) -> tuple[float, int]:
    """Return the fraction of the smaller side's keys that both have, and the number of those.

    New or removed rows do not lower the fraction, unless they are over half of a side.
    """
    left, right = _restrict_to_common_range(left, right)
    smaller, larger = sorted((len(left.keys), len(right.keys)))
    shared_count = len(np.intersect1d(left.keys, right.keys))
    return shared_count / max(smaller, larger / 2, 1), shared_count


def _pair_rows(
    left: _Sample, right: _Sample, table_row_counts: Sequence[int]
) -> tuple[_Sample, _Sample] | None:
    """Return the rows that occur once on each side, or None if they are too few to judge by.

    The pairs must cover a fraction of either column's values, so a column that is mostly null
    where the other has values gives none. The longer table's extra rows do not count.
    """
    left, right = _restrict_to_common_range(left, right)
    row_count = max(
        len(sample.keys) * min(table_row_counts) / max(table_row_count, 1)
        for sample, table_row_count in zip((left, right), table_row_counts, strict=True)
    )
    left, right = (sample.take(_mark_unique(sample.keys)) for sample in (left, right))
    _, left_indices, right_indices = np.intersect1d(
        left.keys, right.keys, assume_unique=True, return_indices=True
    )
    if len(left_indices) < max(_MIN_PAIRS, _MIN_PAIRED_FRACTION * row_count):
        return None
    return left.take(left_indices), right.take(right_indices)


def _mark_unique(keys: Hashes) -> Mask:
    """Mark the sorted `keys` that differ from both of their neighbors."""
    is_boundary = np.ones(len(keys) + 1, bool)
    is_boundary[1:-1] = keys[1:] != keys[:-1]
    return is_boundary[1:] & is_boundary[:-1]


def _compare_paired_values(left: _Sample, right: _Sample) -> _Evidence:
    is_equal = left.value_hashes == right.value_hashes
    old_hashes, new_hashes = np.sort(left.value_hashes), np.sort(right.value_hashes)
    frequencies = old_hashes.searchsorted(new_hashes, "right") - old_hashes.searchsorted(new_hashes)
    chance = float(frequencies.sum()) / len(is_equal) ** 2
    if (agreement := compute_kappa(int(is_equal.sum()), len(is_equal), chance)) >= _MIN_AGREEMENT:
        return _Evidence(agreement)
    # Zero is proportional to zero under any factor, so it is no evidence.
    is_usable = np.isfinite(left.numbers) & np.isfinite(right.numbers)
    is_usable &= (left.numbers != 0) | (right.numbers != 0)
    old, new = left.numbers[is_usable], right.numbers[is_usable]
    if len(old) < _MIN_PAIRS:
        return _Evidence(0)
    with np.errstate(all="ignore"):
        factor = float(f"{np.sort(new / old)[len(old) // 2]:.6g}")
        is_proportional = np.isclose(old * factor, new, _FACTOR_RTOL, 0)
        sorted_new, expected = np.sort(new), old * factor
        radius = _FACTOR_RTOL * np.abs(expected)
        neighbor_counts = np.searchsorted(sorted_new, expected + radius, "right")
        neighbor_counts -= np.searchsorted(sorted_new, expected - radius)
    if not np.isfinite(factor) or factor == 0:
        return _Evidence(0)
    chance = neighbor_counts.sum() / len(old) ** 2
    agreement = compute_kappa(int(is_proportional.sum()), len(old), chance)
    return _Evidence(agreement, None if abs(factor - 1) <= _FACTOR_RTOL else factor)


def _compare_value_sets(
    left: _Sample, right: _Sample, name_similarity: float, is_integer: bool, row_count: int
) -> _Evidence:
    """Unrelated columns often share labels, or a range of integers, so names must agree."""
    overlap, shared_count = _measure_overlap(left, right)
    is_categorical = shared_count < min(_MAX_CATEGORY_COUNT, row_count / 2)
    is_distinctive = shared_count >= _MIN_DISTINCT_VALUES and (
        not (is_integer or is_categorical) or name_similarity >= _MIN_NAME_SIMILARITY
    )
    is_supported = overlap >= _MIN_VALUE_OVERLAP and (is_distinctive or name_similarity == 1)
    return _Evidence(overlap if is_supported else 0)


def _compare_names(left: str, right: str) -> float:
    """Return the similarity of two names from 0 to 1, ignoring case and punctuation."""
    left, right = _normalize_name(left), _normalize_name(right)
    return 1 if left == right else SequenceMatcher(None, left, right).ratio()


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
