"""A table's differing rows as grids, up to a limit, with a statement of what they cover."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from pudl_diff.dataset_report.profile import DIFFERS_PREFIX, LEFT_PREFIX, RIGHT_PREFIX
from pudl_diff.errors import PudlDiffError, format_error
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_reader import ROW_KINDS, DifferingRows, RowKind
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.labels import trim_common_prefix, truncate_middle
from pudl_diff.views.detail import TableDetail
from pudl_diff.views.html.row_coverage import RowCoverage, describe_row_coverage

MAX_ROWS = 100_000
"""The rows of one table in the HTML report. A pair of rows counts as one."""
MAX_CELL_LENGTH = 1_000

_MAX_GRID_BYTES = 250_000_000
_MAX_SAMPLED_ROWS_PER_COLUMN = 100


@dataclass(frozen=True)
class GridColumn:
    """One column's cells: numbers, dates, times or durations, and otherwise strings."""

    name: str
    role: Literal["key", "left", "right", ""]
    values: pl.Series
    differs: pl.Series | None = None
    """For the role `right`, whether each value differs from that of the role `left`."""


@dataclass(frozen=True)
class RowGrid:
    """The rows of one kind of change."""

    kind: RowKind
    row_count: int
    columns: list[GridColumn]


@dataclass(frozen=True)
class RowGrids:
    """The grids of one table."""

    grids: list[RowGrid]
    coverage: RowCoverage


def read_row_grids(saved: SavedReport, detail: TableDetail, max_rows: int = MAX_ROWS) -> RowGrids:
    """Read up to `max_rows` differing rows of a table whose rows were compared.

    The sample supplies the kinds of change and the changed columns that those rows lack. It
    replaces row files that are missing or corrupt, in which case the coverage has the error.
    """
    frames: dict[RowKind, pl.DataFrame] = {}
    read_error = None
    try:
        if detail.table.row_files:
            with create_scratch_directory() as scratch:
                rows = DifferingRows(saved, detail.table, detail.profile, Path(scratch))
                frames = _read_first_rows(rows, max_rows)
    except (PudlDiffError, pl.exceptions.PolarsError) as error:
        read_error = format_error(error)
    sampled_frames = dict(_select_sampled_rows(detail, frames, max_rows))
    grids = []
    for kind in ROW_KINDS:
        if parts := [source[kind] for source in (frames, sampled_frames) if kind in source]:
            frame = pl.concat(parts, how="diagonal_relaxed")
            grids.append(RowGrid(kind, len(frame), list(_build_columns(detail, kind, frame))))
    coverage = describe_row_coverage(
        saved.report,
        detail.name,
        {grid.kind: grid.row_count for grid in grids},
        sampled_row_count=sum(map(len, sampled_frames.values())),
        max_rows=max_rows,
        max_cell_length=MAX_CELL_LENGTH if any(map(_has_shortened_cells, grids)) else None,
        read_error=read_error,
    )
    return RowGrids(grids, coverage)


def _read_first_rows(rows: DifferingRows, max_rows: int) -> dict[RowKind, pl.DataFrame]:
    """Read the rarest kind first, so that the others can use the rest of its quota."""
    counts = rows.count_rows()
    kinds = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)
    frames: dict[RowKind, pl.DataFrame] = {}
    for index, kind in enumerate(kinds):
        quota = (max_rows - sum(map(len, frames.values()))) // (len(kinds) - index)
        with closing(rows.iter_batches(kind)) as batches:
            if len(frame := _concatenate_batches(batches, kind, quota)):
                frames[kind] = frame
    return frames


def _concatenate_batches(
    batches: Iterable[pl.DataFrame], kind: RowKind, max_rows: int
) -> pl.DataFrame:
    frames, row_count, byte_count = [], 0, 0.0
    for batch in batches:
        frames.append(_convert_cells(batch.head(max_rows - row_count), kind))
        row_count += len(frames[-1])
        byte_count += frames[-1].estimated_size()
        if row_count >= max_rows or byte_count > _MAX_GRID_BYTES:
            break
    return pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame()


def _select_sampled_rows(
    detail: TableDetail, frames: dict[RowKind, pl.DataFrame], max_rows: int
) -> Iterator[tuple[RowKind, pl.DataFrame]]:
    """Yield rows of the sample that can't be in `frames`, as their kind or column isn't."""
    if detail.sample is None:
        return
    for kind, sampled_rows in detail.sample.by_kind.items():
        if kind not in frames and (kind == "changed" or "paired" not in frames):
            selected_rows = sampled_rows.head(max_rows)
        elif kind == "changed" and len(frames[kind]) < detail.sample.rows.changed:
            flags = [DIFFERS_PREFIX + name for name in detail.table.column_changes]
            quota = min(_MAX_SAMPLED_ROWS_PER_COLUMN, max(1, max_rows // max(len(flags), 1)))
            indices = {
                index
                for flag in flags
                if flag in sampled_rows and not (flag in frames[kind] and frames[kind][flag].any())
                for index in sampled_rows[flag].arg_true().head(quota)
            }
            selected_rows = sampled_rows[sorted(indices)]
        else:
            continue
        if len(selected_rows):
            yield kind, _convert_cells(selected_rows, kind)


def _convert_cells(frame: pl.DataFrame, kind: RowKind) -> pl.DataFrame:
    """Keep the columns that the grid shows. Those that don't sort by value become bounded text."""
    columns = {}
    for values in frame:
        name, dtype = values.name, values.dtype
        if name.startswith(LEFT_PREFIX):
            is_shown = kind == "removed" or DIFFERS_PREFIX + name.removeprefix(LEFT_PREFIX) in frame
        else:
            is_shown = kind != "removed"
        if is_shown:
            keeps_type = (
                dtype.is_numeric() or dtype.is_temporal() or name.startswith(DIFFERS_PREFIX)
            )
            columns[name] = values if keeps_type else cast_to_text(values)
    long_indices = {
        name: (values.str.len_chars() > MAX_CELL_LENGTH).arg_true()
        for name, values in columns.items()
        if _has_longer_text(values, MAX_CELL_LENGTH)
    }
    return pl.DataFrame(
        columns
        | {name: _shorten_cells(columns, name, indices) for name, indices in long_indices.items()}
    )


def _shorten_cells(columns: dict[str, pl.Series], name: str, indices: pl.Series) -> pl.Series:
    """Shorten column `name` at `indices`, keeping its first difference from the other side."""
    prefix, _, column = name.partition(":")
    other = columns.get((RIGHT_PREFIX if f"{prefix}:" == LEFT_PREFIX else LEFT_PREFIX) + column)
    texts = columns[name].to_list()
    other_texts = other.to_list() if other is not None and other.dtype == pl.String else texts
    for index in indices:
        text, other_text = texts[index], other_texts[index]
        if other_text and other_text != text:
            text = trim_common_prefix(text, other_text, MAX_CELL_LENGTH)[0]
        texts[index] = truncate_middle(text, MAX_CELL_LENGTH)
    return pl.Series(name, texts, pl.String)


def _has_shortened_cells(grid: RowGrid) -> bool:
    return any(
        (
            column.values.str.contains("\N{HORIZONTAL ELLIPSIS}", literal=True)
            & (column.values.str.len_chars() > MAX_CELL_LENGTH // 6)
        ).any()
        for column in grid.columns
        if _has_longer_text(column.values, MAX_CELL_LENGTH // 6)
    )


def _has_longer_text(values: pl.Series, byte_count: int) -> bool:
    return values.dtype == pl.String and bool((values.str.len_bytes() > byte_count).any())


def _build_columns(detail: TableDetail, kind: RowKind, frame: pl.DataFrame) -> Iterator[GridColumn]:
    """Yield the key, then the changed columns, then the others."""
    table, schema = detail.table, detail.table.schema_diff
    prefix = LEFT_PREFIX if kind == "removed" else RIGHT_PREFIX
    absent_names = set()
    if schema:  # the sample has null columns in their place
        is_left = kind == "removed"
        absent_names = {*(schema.columns_only_in_right if is_left else schema.columns_only_in_left)}
        absent_names -= {rename.right for rename in schema.renamed_columns}
    names = [name.removeprefix(prefix) for name in frame.columns if name.startswith(prefix)]
    change_counts = {
        name: count
        for name in names
        if kind in ("changed", "paired") and DIFFERS_PREFIX + name in frame
        if (count := frame[DIFFERS_PREFIX + name].sum())
    }
    names.sort(key=lambda name: (name not in table.key_columns, -change_counts.get(name, 0)))
    for name in names:
        if name in change_counts:
            differs = frame[DIFFERS_PREFIX + name].fill_null(False)
            yield GridColumn(name, "left", frame[LEFT_PREFIX + name])
            yield GridColumn(name, "right", frame[RIGHT_PREFIX + name], differs)
        elif name not in absent_names:
            yield GridColumn(name, "key" if name in table.key_columns else "", frame[prefix + name])
