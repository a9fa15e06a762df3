"""The only definition of equality for values and rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from typing import Any

import numpy as np
import polars as pl

from pudl_diff.engine.normalization import (
    contains_float_pair,
    is_float_pair,
    is_nested_pair,
    normalize_flat_values,
    normalize_nested_values,
)
from pudl_diff.engine.spec import DEFAULT_SEED, ComparisonSpec, Side, Tolerance
from pudl_diff.parquet.frames import (
    align_chunks,
    filter_aligned_columns,
    flatten_lists,
    get_float_buffers,
    split_at_chunks,
    to_mask,
)
from pudl_diff.parquet.types import get_polars_compatible_type, get_type_category, is_wide_decimal
from pudl_diff.utilities.arrays import FloatArray, Hashes, Mask

_SEED_STRIDE = 0x9E3779B97F4A7C15
# A float without this bit is finite.
_TOP_EXPONENT_BIT = 1 << 62
# Both keep temporary arrays in the processor's cache.
_COLUMNS_PER_HASH_QUERY = 8
_FLOATS_PER_BLOCK = 1 << 15
_PROBE_ROWS = 16
_ROUNDING_MARGIN = 1 + 1e-9


def is_close(left: FloatArray, right: FloatArray, rtol: Any, atol: Any) -> Mask:
    """Return where two finite floats are within tolerance. It is false for any other value."""
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.subtract(left, right)
        np.abs(distance, out=distance)
        max_distance = np.abs(right)
        max_distance *= rtol
        max_distance += atol
        is_within_tolerance: Mask = (distance <= max_distance) & (distance != np.inf)
    return is_within_tolerance


def to_float_array(values: pl.Series) -> FloatArray:
    """Return `values` as Float64, with NaN for null."""
    filled = values.fill_null(np.nan) if values.has_nulls() else values  # faster than to_numpy's
    return (filled if filled.dtype == pl.Float64 else filled.cast(pl.Float64)).to_numpy()


@dataclass(frozen=True)
class ComparedColumn:
    """A compared column, and the frame columns that hold its values in a common type."""

    name: str
    alias: str
    types: Mapping[Side, Any]
    exact_column: str | None
    """The frame column that must be exactly equal."""
    float_column: str | None
    """The frame column to which the tolerance applies: floats or, if nested, lists of floats."""
    tolerance: Tolerance

    @property
    def normalized_columns(self) -> list[str]:
        """The names of the one or two frame columns."""
        return [name for name in (self.exact_column, self.float_column) if name]


class RowComparator:
    """Compares and hashes frames to which `normalize_frame` has added the common-type columns."""

    def __init__(
        self,
        left_schema: Any,
        right_schema: Any,
        aliases: Mapping[str, str],
        spec: ComparisonSpec,
    ) -> None:
        self.columns = {
            name: _create_compared_column(
                name,
                aliases[name],
                {"left": left_schema.field(name).type, "right": right_schema.field(name).type},
                spec,
            )
            for name in sorted(spec.columns)
        }
        self.is_keyed = bool(spec.key)
        self._key = spec.key
        grouping_sources = [self.columns[name] for name in spec.key] or self.columns.values()
        self.grouping_columns = [
            column.exact_column for column in grouping_sources if column.exact_column
        ]
        """Rows can pair only if they agree on these: the key, or without one all but floats."""
        self.all_columns = [
            name for column in self.columns.values() for name in column.normalized_columns
        ]
        self.exact_columns = [
            column.exact_column for column in self.columns.values() if column.exact_column
        ]
        self.tolerance_columns = [column for column in self.columns.values() if column.float_column]
        self.float_columns = [c.float_column for c in self.columns.values() if c.float_column]

    def normalize_frame(self, side: Side, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` with the common-type form of each of its columns that needs one."""
        normalized = []
        loaded_columns = set(frame.columns)
        for column in self.columns.values():
            if column.alias not in loaded_columns or column.normalized_columns == [column.alias]:
                continue
            values, exact = frame[column.alias], column.name in self._key
            source_type, other_type = (
                column.types[side],
                column.types["right" if side == "left" else "left"],
            )
            outputs: Sequence[pl.Series]
            if is_nested_pair(source_type, other_type):
                outputs = normalize_nested_values(values, source_type, other_type, exact=exact)
            else:
                outputs = [normalize_flat_values(values, source_type, other_type, exact=exact)]
            normalized += [
                output.alias(name)
                for name, output in zip(column.normalized_columns, outputs, strict=False)
            ]
        return frame.hstack(normalized) if normalized else frame

    def get_normalized_columns(self, names: Iterable[str]) -> list[str]:
        """Return the frame columns that hold the compared columns `names` in their common types."""
        return [column for name in names for column in self.columns[name].normalized_columns]

    def get_source_names(self, columns: Collection[str]) -> list[str]:
        """Return the names of the compared columns to which the normalized `columns` belong."""
        return [
            name
            for name, column in self.columns.items()
            if {*column.normalized_columns} & {*columns}
        ]

    def compute_inequality_masks(
        self,
        left: pl.DataFrame,
        right: pl.DataFrame,
        columns: Sequence[str],
        selections: tuple[Mask, Mask] | None = None,
    ) -> dict[str, Mask]:
        """Return a mask of the rows that are not exactly equal, for each of `columns` with any.

        With `selections`, only the rows that they mark are compared. Each column is filtered just
        before it is compared, while it is in the processor's cache.
        """
        if not columns or not left.height:
            return {}
        frames = left[list(columns)], right[list(columns)]
        left_columns, right_columns = (
            filter_aligned_columns(frames, selections)
            if selections
            else (frame.iter_columns() for frame in align_chunks(*frames))
        )
        masks = {}
        for name, values, others in zip(columns, left_columns, right_columns, strict=True):
            # `equals` plans no query, but is wasted on a column in which most values differ.
            is_equal = values.head(_PROBE_ROWS).equals(others.head(_PROBE_ROWS))
            is_equal = is_equal and values.equals(others)
            if not is_equal and (mask := values.ne_missing(others)).any():
                masks[name] = to_mask(mask)
        return masks

    def compute_difference_masks(
        self, left: pl.DataFrame, right: pl.DataFrame, inequality_masks: Mapping[str, Mask]
    ) -> dict[str, Mask]:
        """Return a mask of the rows that differ beyond tolerance, by compared column name."""
        difference_masks = {}
        for name, column in self.columns.items():
            mask = inequality_masks.get(column.exact_column or "")
            if column.float_column and column.float_column in inequality_masks:
                is_close_cell = _compare_float_cells(
                    left[column.float_column], right[column.float_column], column.tolerance
                )
                is_different = inequality_masks[column.float_column] & ~is_close_cell
                mask = is_different if mask is None else mask | is_different
            if mask is not None and mask.any():
                difference_masks[name] = mask
        return difference_masks

    def find_tolerated_columns(
        self,
        inequality_masks: Mapping[str, Mask],
        difference_masks: Mapping[str, Mask],
        is_pair: Mask | bool = True,
    ) -> set[str]:
        """Return the columns that have unequal values within tolerance in a row of `is_pair`."""
        return {
            column.name
            for column in self.tolerance_columns
            if (is_unequal := inequality_masks.get(column.float_column or "")) is not None
            and ((is_unequal & is_pair) > difference_masks.get(column.name, False)).any()
        }

    def hash_rows(
        self, frame: pl.DataFrame, columns: Sequence[str], seed: int = DEFAULT_SEED
    ) -> Hashes:
        """Return one hash per row of the normalized `columns`, equal for exactly equal rows."""
        row_hashes = np.zeros(frame.height, np.uint64)
        seeds = enumerate(columns, seed * len(columns) + 1)
        for batch in batched(seeds, _COLUMNS_PER_HASH_QUERY, strict=False):
            # A query copies all columns of its input unless their chunk boundaries are equal.
            inputs = frame[[name for _, name in batch]]
            expressions = (
                _build_hash_expression(name, type(dtype), column_seed)
                for (column_seed, name), dtype in zip(batch, inputs.dtypes, strict=True)
            )
            for hashes in inputs.select(expressions):
                start = 0
                for chunk in hashes.get_chunks():
                    row_hashes[start : start + len(chunk)] += chunk.to_numpy()
                    start += len(chunk)
        return row_hashes


@lru_cache(maxsize=4096)
def _build_hash_expression(name: str, dtype: type[pl.DataType], seed: int) -> pl.Expr:
    seed = seed * _SEED_STRIDE % 2**64
    # The codes of a Categorical are not stable. Polars hashes its labels, each of them once.
    values = pl.col(name) if dtype is pl.Categorical else pl.col(name).to_physical()
    # Polars hashes a column with nulls at a third of the speed. Their substitute depends on the
    # seed, so that a value equals it no more often than two hashes collide.
    if dtype is pl.Float64:
        values = values.fill_null(np.uint64(seed & ~_TOP_EXPONENT_BIT).view(np.float64).item())
    elif dtype is pl.Int64:
        values = values.fill_null(pl.lit(seed - 2**63, pl.Int64))
    return values.hash(seed)


def _create_compared_column(
    name: str, alias: str, types: Mapping[Side, Any], spec: ComparisonSpec
) -> ComparedColumn:
    pair = types["left"], types["right"]
    tolerance = spec.column_tolerances.get(name, spec.tolerance)
    has_tolerance = name not in spec.key and contains_float_pair(*pair)
    if is_nested_pair(*pair):
        float_name = f"{alias} floats" if has_tolerance else None
        return ComparedColumn(name, alias, types, f"{alias} common", float_name, tolerance)
    needs_no_cast = get_polars_compatible_type(pair[0]) == get_polars_compatible_type(
        pair[1]
    ) and get_type_category(pair[0]) == get_type_category(pair[1])
    needs_no_cast &= get_type_category(pair[0]) not in ("null", "interval")
    needs_no_cast &= not (is_wide_decimal(pair[0]) and pair[0] != pair[1])
    normalized_name = alias if needs_no_cast else f"{alias} common"
    if has_tolerance and is_float_pair(*pair):
        return ComparedColumn(name, alias, types, None, normalized_name, tolerance)
    return ComparedColumn(name, alias, types, normalized_name, None, tolerance)


def _compare_float_cells(left: pl.Series, right: pl.Series, tolerance: Tolerance) -> Mask:
    if left.dtype != pl.List:
        return _compare_floats(left, right, tolerance)
    is_close_cell: Mask = (left.list.len() == right.list.len()).to_numpy(writable=True)
    (left_values, lengths), (right_values, _) = (
        flatten_lists(side.filter(is_close_cell)) for side in (left, right)
    )
    is_different_item = ~_compare_floats(left_values, right_values, tolerance)
    is_close_cell[np.repeat(np.flatnonzero(is_close_cell), lengths)[is_different_item]] = False
    return is_close_cell


def _compare_floats(left: pl.Series, right: pl.Series, tolerance: Tolerance) -> Mask:
    """Return where `is_close` holds and neither value is null."""
    masks = []
    for start, length in split_at_chunks(left, right):
        (left_floats, is_left_valid), (right_floats, is_right_valid) = (
            get_float_buffers(side.slice(start, length)) for side in (left, right)
        )
        mask = np.empty(length, np.bool_)
        for offset in range(0, length, _FLOATS_PER_BLOCK):
            block = slice(offset, offset + _FLOATS_PER_BLOCK)
            mask[block] = is_close(left_floats[block], right_floats[block], *tolerance)
        for is_valid in (is_left_valid, is_right_valid):
            if is_valid is not None:
                mask &= is_valid
        masks.append(mask)
    return np.concatenate([np.zeros(0, np.bool_), *masks])


def compute_tolerance_radius(values: FloatArray, rtol: float, atol: float) -> FloatArray:
    """Return the largest distance from each value at which another can be within tolerance."""
    if rtol >= 1:
        return np.full(np.shape(values), np.inf)
    with np.errstate(over="ignore"):
        return (atol + rtol * np.abs(values)) / (1 - rtol) * _ROUNDING_MARGIN
