"""Bounded reads of both tables, and the frame operations that the searches share."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.engine import SIDES, Side
from pudl_diff.parquet.frames import copy_buffers
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.text import cast_to_text

MAX_ROW_COUNT = 1_000_000
MIN_ROW_COUNT = 5
MIN_KAPPA = 0.6
EXAMPLE_COUNT = 3

_MAX_SIDE_BYTES = 48_000_000


class MappingResult(NamedTuple):
    """A mapping, and its rows of the crosswalk file."""

    mapping: InferredMapping
    crosswalk: pl.DataFrame | None = None


def read_sides(
    update: TableUpdate, columns: Mapping[str, str], hashed_columns: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, bool]:
    """Return the left rows, the right rows, and whether they are only a range of the tables.

    Args:
        update: The comparison.
        columns: The name of each column to read, by its alias in the result.
        hashed_columns: The columns to combine in the result's column `hash`.
    """
    comparison = update.comparison
    names = {*columns.values(), *hashed_columns}
    max_row_count = min(MAX_ROW_COUNT, 4 * update.cell_budget // len(names))

    def select_columns(rows: RowBatch) -> pl.DataFrame:
        values = {alias: rows.get_column(name) for alias, name in columns.items()}
        hashes = comparison.hash_columns(rows, hashed_columns)
        return copy_buffers(pl.DataFrame({**values, "hash": hashes}))

    def read_side(side: Side) -> pl.DataFrame:
        table, start = comparison.tables[side], 0
        if table.row_count > max_row_count and (minimap := update.profile.minimap):
            counts = np.add(minimap.changed, minimap.removed)
            start = int(np.argmax(counts >= counts.max() / 2)) * table.row_count // len(counts)
            start = min(start, table.row_count - max_row_count)
        row_groups = [g for g in table.row_groups if g.first_position + g.row_count > start]
        frames, row_count, size_bytes = [], 0, 0.0
        with closing(comparison.iter_rows(side, names, select_columns, row_groups)) as batches:
            position = row_groups[0].first_position
            for batch in batches:
                frames.append(batch.slice(max(start - position, 0), max_row_count - row_count))
                position += batch.height
                row_count += frames[-1].height
                size_bytes += frames[-1].estimated_size()
                if row_count >= max_row_count or size_bytes > _MAX_SIDE_BYTES:
                    break
        return pl.concat(frames)

    left, right = map(read_side, SIDES)
    row_count = sum(table.row_count for table in comparison.tables.values())
    if left.schema != right.schema:
        left, right = _unify_types(left, right)
    return left, right, left.height + right.height < row_count


def _unify_types(left: pl.DataFrame, right: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    for name, dtype in left.schema.items():
        other = right.schema[name]
        if dtype == other:
            continue
        if dtype.is_integer() and other.is_integer():
            left, right = (f.with_columns(f[name].cast(pl.Int128)) for f in (left, right))
        elif isinstance(dtype, pl.Datetime) and isinstance(other, pl.Datetime):
            left = left.with_columns(left[name].cast(other))
        else:
            left, right = (f.with_columns(cast_to_text(f[name])) for f in (left, right))
    return left, right


def align_rows(left: pl.DataFrame, right: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Join the rows that `columns` identify on both sides. Right columns end in `_right`."""
    left, right = (f.filter(f.select(columns).hash_rows().is_unique()) for f in (left, right))
    return left.join(right, on=columns, nulls_equal=True, coalesce=False, maintain_order="left")


def count_transitions(
    rows: pl.DataFrame, parent: str | None, source: str | pl.Expr, target: str | pl.Expr
) -> pl.DataFrame:
    """Return `row_count` by `parent`, `left` and `right`, the most frequent first."""
    return (
        rows.select(
            parent=pl.col(parent) if parent else pl.lit(None, pl.String), left=source, right=target
        )
        .group_by("parent", "left", "right", maintain_order=True)
        .agg(row_count=pl.len().cast(pl.Int64))
        .sort(
            "row_count",
            pl.col("left").eq_missing(pl.col("right")),
            descending=True,
            maintain_order=True,
        )
    )


def count_rows(transitions: pl.DataFrame) -> int:
    """Return the sum of `row_count`."""
    return int(transitions["row_count"].sum())


def compute_match_probability(left: pl.Series, right: pl.Series) -> float:
    """Return the probability that a random value of `left` equals a random one of `right`."""
    left_counts, right_counts = (values.alias("value").value_counts() for values in (left, right))
    counts = left_counts.join(right_counts, on="value", nulls_equal=True)
    pair_count = (counts["count"].cast(pl.Float64) * counts["count_right"]).sum()
    return float(pair_count) / max(len(left) * len(right), 1)


def build_crosswalk(name: str, transitions: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of the crosswalk file for the `transitions` of the column `name`."""
    transitions = transitions.sort("parent", "left", "right")
    texts = [cast_to_text(transitions[column]) for column in ("parent", "left", "right")]
    return transitions.select(pl.lit(name).alias("column"), *texts, "row_count")


def list_examples(transitions: pl.DataFrame) -> list[tuple[str | None, str | None]]:
    """Return the first pairs of an old and a new value, as text."""
    head = transitions.head(EXAMPLE_COUNT)
    return list(zip(cast_to_text(head["left"]), cast_to_text(head["right"]), strict=True))
