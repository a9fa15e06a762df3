"""Profile the changes of one column."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import polars as pl

from pudl_diff.analysis.constants import (
    compute_differences,
    detect_factor_or_offset,
    detect_time_shift,
    to_floats,
)
from pudl_diff.analysis.roles import has_identifier_name
from pudl_diff.analysis.transitions import TransitionCounter
from pudl_diff.dataset_report.profile import (
    ColumnContrast,
    ColumnProfile,
    Constant,
    Example,
    ValueCount,
    ValueKind,
    ValuePair,
)
from pudl_diff.parquet.frames import to_mask
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.parquet.types import get_type_category
from pudl_diff.utilities.arrays import FloatArray, Mask
from pudl_diff.utilities.concurrency import Commit, combine_commits
from pudl_diff.utilities.geometry import format_wkb_text

_MAX_EXAMPLES = 5
_MAX_TEXT_LENGTH = 200
_CONTEXT_LENGTH = 20
_MAX_CHANGE_SIZE = 100
_VALUE_KINDS: dict[str, ValueKind] = {
    "integer": "number",
    "float": "number",
    "decimal": "number",
    "instant": "time",
    "text": "text",
    "boolean": "text",
}


def get_value_kind(*dtypes: Any) -> ValueKind:
    """Return the kind of a column that has the Arrow types `dtypes` on its sides."""
    kinds = {
        _VALUE_KINDS.get(get_type_category(dtype), "other")
        for dtype in dtypes
        if get_type_category(dtype) != "null"
    }
    return kinds.pop() if len(kinds) == 1 else "other"


def format_values(values: pl.Series) -> list[str | None]:
    """Format `values` as strings, truncating long ones."""
    return [_truncate_text(_shorten_geometry(text)) for text in cast_to_text(values)]


def _format_pairs(left: pl.Series, right: pl.Series) -> list[tuple[str | None, str | None]]:
    """Format aligned values as strings, truncated so that their first difference remains."""
    pairs = []
    for pair in zip(cast_to_text(left), cast_to_text(right), strict=True):
        left_text, right_text = map(_shorten_geometry, pair)
        texts = [left_text or "", right_text or ""]
        prefix_length = len(os.path.commonprefix(texts))
        is_truncated = max(map(len, texts)) > _MAX_TEXT_LENGTH
        if is_truncated and prefix_length > _MAX_TEXT_LENGTH - _CONTEXT_LENGTH:
            texts = ["…" + text[prefix_length - _CONTEXT_LENGTH :] for text in texts]
            pairs.append((_truncate_text(texts[0]), _truncate_text(texts[1])))
        else:
            pairs.append((_truncate_text(left_text), _truncate_text(right_text)))
    return pairs


def _shorten_geometry(text: str | None) -> str | None:
    return format_wkb_text(text) if text and len(text) > _MAX_TEXT_LENGTH else text


def _truncate_text(text: str | None) -> str | None:
    return text if text is None or len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "…"


def format_rows(columns: Sequence[pl.Series]) -> list[list[str | None]]:
    """Format the first few rows of `columns` as strings."""
    return [
        list(row)
        for row in zip(*(format_values(c.head(_MAX_EXAMPLES)) for c in columns), strict=True)
    ]


@dataclass
class ColumnTotals:
    """The statistics of a changed column that are exact for any number of rows."""

    kind: ValueKind
    to_null: int = 0
    from_null: int = 0
    sole_change_count: int = 0
    non_finite_count: int = 0
    largest_difference: float | None = None
    largest_change: Example | None = None
    transitions: TransitionCounter = field(default_factory=TransitionCounter)

    def prepare_values(
        self,
        left: pl.Series,
        right: pl.Series,
        mask: Mask,
        is_sole_change: Mask,
        keys: Sequence[pl.Series] = (),
    ) -> Commit:
        """Count the aligned values that `mask` marks. `is_sole_change` marks one-column changes."""
        sole_change_count = int(np.count_nonzero(mask & is_sole_change))
        if not mask.all():
            left, right = left.filter(mask), right.filter(mask)
        non_finite_count, largest, index = 0, None, 0
        if self.kind == "number":
            all_differences = compute_differences(left, right)
            differences = _filter_finite(all_differences)
            if len(differences) < len(left):
                has_values = to_mask(left.is_not_null() & right.is_not_null())
                is_finite = np.isfinite(to_floats(left)) & np.isfinite(to_floats(right))
                non_finite_count = int(np.count_nonzero(has_values & ~is_finite))
            if len(differences):
                largest = max(float(differences.max()), float(differences.min()), key=abs)
                index = int(np.argmax(all_differences == largest))

        def add_totals() -> None:
            self.sole_change_count += sole_change_count
            self.to_null += right.null_count()
            self.from_null += left.null_count()
            self.non_finite_count += non_finite_count
            previous = self.largest_difference
            if largest is None or (
                previous is not None and (abs(largest), largest) <= (abs(previous), previous)
            ):
                return
            self.largest_difference = largest
            if keys:
                row_index = int(np.flatnonzero(mask)[index])
                old, new = _format_pairs(left.slice(index, 1), right.slice(index, 1))[0]
                key = format_rows([column.slice(row_index, 1) for column in keys])[0]
                self.largest_change = Example(key=key, left=old, right=new)

        return combine_commits(add_totals, self.transitions.prepare_values(left, right))


def profile_column(
    name: str,
    totals: ColumnTotals,
    changed_count: int,
    matched_row_count: int,
    values: tuple[pl.Series, pl.Series],
    keys: Sequence[pl.Series],
) -> ColumnProfile:
    """Describe a column from its totals and a sample of its left and right values."""
    left, right = values
    value_pairs = pl.DataFrame({"left": _to_groupable(left), "right": _to_groupable(right)})
    top_counts = value_pairs.group_by("left", "right", maintain_order=True).len()
    top_counts = top_counts.sort("len", descending=True, maintain_order=True)
    rank = pl.int_range(pl.len()).over(pl.col("left").is_null(), pl.col("right").is_null())
    top_counts = top_counts.filter(rank < _MAX_EXAMPLES)
    pairs = zip(
        _format_pairs(top_counts["left"], top_counts["right"]),
        top_counts["len"].to_list(),
        strict=True,
    )
    # Prefer examples without nulls.
    example_indices = (
        (left.is_null() | right.is_null()).to_numpy().argsort(kind="stable")[:_MAX_EXAMPLES]
    )
    examples = zip(
        _format_pairs(left[example_indices], right[example_indices]),
        *(format_values(key[example_indices]) for key in keys),
        strict=True,
    )
    patterns = _detect_change_patterns(totals.kind, left, right)
    relative_change, change_size = None, 1.0
    if totals.kind == "number" and len(left):
        relative_change, change_size = _compute_relative_changes(left, right)
    return ColumnProfile(
        name=name,
        changed=changed_count,
        share=changed_count / matched_row_count,
        all_pairs=totals.transitions.list_pairs(),
        examined=len(left),
        pairs=[
            ValuePair(left=left_value, right=right_value, count=count)
            for (left_value, right_value), count in pairs
        ],
        examples=[
            Example(key=key, left=left_value, right=right_value)
            for (left_value, right_value), *key in examples
        ],
        kind=totals.kind,
        to_null=totals.to_null,
        from_null=totals.from_null,
        alone=totals.sole_change_count,
        non_finite_count=totals.non_finite_count,
        largest_difference=totals.largest_difference,
        typical_difference=None if has_identifier_name(name) else patterns.median_difference,
        typical_relative_change=relative_change,
        largest_change=totals.largest_change,
        mean_change_size=change_size,
        factor=patterns.factor,
        offset=patterns.offset,
        shift_seconds=patterns.shift_seconds,
        case_only=patterns.case_only_count,
        space_only=patterns.whitespace_only_count,
        normalization_only=patterns.normalization_only_count,
    )


def compare_column_distributions(
    name: str,
    kind: ValueKind,
    removed: pl.Series,
    added: pl.Series,
    *,
    are_distributions_equal: bool,
) -> ColumnContrast:
    """Compare the values of sampled `removed` and `added` rows.

    `are_distributions_equal` is known from all rows, and overrides the samples.
    """
    removed_values, added_values = _to_groupable(removed), _to_groupable(added)
    if removed_values.dtype != added_values.dtype:
        removed_values, added_values = (
            pl.Series(to_floats(s)) if kind == "number" else cast_to_text(s)
            for s in (removed_values, added_values)
        )
    is_added = np.arange(len(removed_values) + len(added_values)) >= len(removed_values)
    counts = (
        pl.DataFrame({"value": pl.concat([removed_values, added_values]), "added": is_added})
        .group_by("value", maintain_order=True)
        .agg(pl.col("added").sum().cast(pl.Int64), removed=(~pl.col("added")).sum().cast(pl.Int64))
    )
    matched_count = counts.select(pl.min_horizontal("added", "removed").sum()).item()
    difference = (pl.col("added") - pl.col("removed")).abs()
    top_counts = counts.filter(difference > 0).sort(
        difference, descending=True, maintain_order=True
    )
    differing_value_count = 0 if are_distributions_equal else top_counts.height
    top_counts = top_counts.head(min(differing_value_count, _MAX_EXAMPLES))
    is_quantity = kind == "number" and not has_identifier_name(name)
    medians = [_compute_median(to_floats(s)) if is_quantity else None for s in (removed, added)]
    return ColumnContrast(
        name=name,
        kind=kind,
        unmatched=0
        if are_distributions_equal
        else min(len(removed_values), len(added_values)) - matched_count,
        values=[
            ValueCount(value=value, removed=removed_count, added=added_count)
            for value, removed_count, added_count in zip(
                format_values(top_counts["value"]),
                top_counts["removed"],
                top_counts["added"],
                strict=True,
            )
        ],
        differing_value_count=differing_value_count,
        removed_nulls=removed.null_count(),
        added_nulls=added.null_count(),
        removed_median=medians[0],
        added_median=medians[1],
    )


@dataclass(frozen=True)
class _ChangePatterns:
    median_difference: float | None = None
    factor: Constant | None = None
    offset: Constant | None = None
    shift_seconds: Constant | None = None
    case_only_count: int = 0
    whitespace_only_count: int = 0
    normalization_only_count: int = 0


def _detect_change_patterns(kind: ValueKind, left: pl.Series, right: pl.Series) -> _ChangePatterns:
    if kind == "number":
        median_difference = _compute_median(np.abs(compute_differences(left, right)))
        constants = detect_factor_or_offset(left, right)
        return _ChangePatterns(median_difference, constants.get("factor"), constants.get("offset"))
    if kind == "time" and pl.Null not in (left.dtype, right.dtype):
        return _ChangePatterns(shift_seconds=detect_time_shift(left, right))
    if kind == "text":
        sides = [cast_to_text(left), cast_to_text(right)]
        lowercase = [side.str.to_lowercase() for side in sides]
        without_whitespace = [side.str.replace_all(r"\s+", "") for side in sides]
        normalized = [side.str.normalize("NFKC") for side in sides]
        is_whitespace_only = without_whitespace[0] == without_whitespace[1]
        is_normalization_only = (normalized[0] == normalized[1]) & ~is_whitespace_only
        return _ChangePatterns(
            case_only_count=int((lowercase[0] == lowercase[1]).sum()),
            whitespace_only_count=int(is_whitespace_only.sum()),
            normalization_only_count=int(is_normalization_only.sum()),
        )
    return _ChangePatterns()


def _compute_relative_changes(left: pl.Series, right: pl.Series) -> tuple[float | None, float]:
    """Return `typical_relative_change` and `mean_change_size` of `ColumnProfile`."""
    differences = np.abs(compute_differences(left, right))
    old, new = np.abs(to_floats(left)), np.abs(to_floats(right))
    with np.errstate(all="ignore"):
        ratios, sizes = differences / old, differences / np.minimum(old, new)
    sizes = np.where(np.isfinite(sizes), np.minimum(sizes, _MAX_CHANGE_SIZE), 1)
    is_typical = 2 * np.count_nonzero(np.isfinite(ratios)) > np.isfinite(differences).sum()
    return _compute_median(ratios) if is_typical else None, float(sizes.mean())


def _to_groupable(values: pl.Series) -> pl.Series:
    return cast_to_text(values) if values.dtype.is_nested() or values.dtype == pl.Null else values


def _filter_finite(values: FloatArray) -> FloatArray:
    is_finite = np.isfinite(values)
    return values if is_finite.all() else values[is_finite]


def _compute_median(values: FloatArray) -> float | None:
    finite = _filter_finite(values)
    return cast(float, pl.Series(finite / 2).median()) * 2 if len(finite) else None
