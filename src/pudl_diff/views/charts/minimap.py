"""The minimap: a table's columns on the x axis, and binned row positions on the y axis."""

from collections.abc import Iterator
from typing import NamedTuple

from pudl_diff.dataset_report.profile import Minimap, TableProfile
from pudl_diff.dataset_report.table import RowCountDiffSummary, SchemaDiffSummary, TableDiffReport
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.charts.figure import (
    SIGNS,
    Figure,
    build_axis_params,
    format_change_kind,
    to_columnar,
)

_MAX_LABELED_COLUMNS = 36
_MAX_LABEL_LENGTH = 28
_NARROW_COLUMN_WIDTH = 0.3
_COLUMN_PIXELS = 17
_MARGIN_PIXELS = 150
_CAPTION = (
    "Each column from its first row to its last. Yellow (~) marks changed cells. The two strips "
    "at the left mark added (+) and removed (\N{MINUS SIGN}) rows, which also tint the table "
    "where they are dense. Stronger colour means more rows. Every differing row is counted."
)


class _MinimapColumn(NamedTuple):
    """A column of the table, or the indicator column of added or removed rows."""

    x: float
    x2: float
    label: str
    name: str
    kind: str
    opacity: float
    label_opacity: float = 1


class _MinimapSeries(NamedTuple):
    """The row counts, by bin, that are rendered between `x` and `x2`."""

    x: float
    x2: float
    kind: str
    name: str
    counts: list[int]


type _MinimapCell = tuple[int, float, float, int, float]
"""A series index, the top and bottom in bins, a row count and an opacity."""


def build_minimap_figure(table: TableDiffReport, profile: TableProfile) -> Figure | None:
    """Build the minimap, or return None if the table has no key or no differing rows."""
    minimap, schema, row_counts = profile.minimap, table.schema_diff, table.row_count_diff
    if not (minimap and schema and row_counts and profile.key):
        return None
    if not any([*minimap.added, *minimap.changed, *minimap.removed]):
        return None
    unmatched_rows = {"added": minimap.added, "removed": minimap.removed}
    row_indicators = [
        _MinimapColumn(
            index, index + 0.9, f"{format_change_kind(kind)} rows", f"{kind} rows", "unchanged", 0.1
        )
        for index, kind in enumerate(unmatched_rows)
    ]
    columns = dict(_build_columns(profile, schema, start=len(row_indicators) + 0.5))
    all_columns = [*row_indicators, *columns.values()]
    start, end = all_columns[len(row_indicators)].x, all_columns[-1].x2
    backgrounds = [
        _MinimapSeries(start, end, kind, "whole rows", counts)
        for kind, counts in unmatched_rows.items()
    ]
    foregrounds = [
        background._replace(x=indicator.x, x2=indicator.x2)
        for background, indicator in zip(backgrounds, row_indicators, strict=True)
    ]
    foregrounds += [
        _MinimapSeries(column.x, column.x2, "changed", column.name, minimap.columns[name])
        for name, column in columns.items()
        if name in minimap.columns
    ]
    cells = [
        *_build_background_cells(minimap, row_counts),
        *_build_change_cells(foregrounds, first_index=len(backgrounds)),
    ]
    series_params = to_columnar(
        "seriesStarts seriesEnds seriesKinds seriesNames",
        (t[:4] for t in backgrounds + foregrounds),
    )
    bin_count = len(minimap.added)
    ticks = {0: "first row", bin_count: "last row"} | {
        bin_count * n / 4: f"{25 * n}%" for n in (1, 2, 3)
    }
    return Figure(
        "minimap",
        "Minimap",
        _CAPTION,
        300,
        {
            "columns": to_columnar(" ".join(_MinimapColumn._fields), all_columns),
            "cells": to_columnar("series y y2 rows opacity", cells),
        },
        series_params | build_axis_params("y", ticks) | {"bins": bin_count, "end": end},
        min_width=round(end * _COLUMN_PIXELS) + _MARGIN_PIXELS,
    )


def _build_columns(
    profile: TableProfile, schema: SchemaDiffSummary, start: float
) -> Iterator[tuple[str, _MinimapColumn]]:
    """Yield each column's layout. A wide table's unchanged columns are narrow and unlabeled."""
    changes = dict.fromkeys(schema.columns_only_in_right, "added")
    changes |= dict.fromkeys(schema.columns_only_in_left, "removed")
    changes |= {rename.right: "changed" for rename in schema.renamed_columns}
    changes |= {column.name: "changed" for column in profile.columns}
    is_wide = len(profile.column_kinds) > _MAX_LABELED_COLUMNS
    labels = build_distinct_labels(profile.column_kinds, _MAX_LABEL_LENGTH)
    for name in profile.column_kinds:
        change, text = changes.get(name), format_label(name)
        end = round(start + (_NARROW_COLUMN_WIDTH if is_wide and not change else 1), 2)
        label = f"{SIGNS[change]} {labels[name]}" if change else "" if is_wide else labels[name]
        fill = (change, 0.6) if change in ("added", "removed") else ("unchanged", 0.2)
        yield (
            name,
            _MinimapColumn(start, round(end - 0.1, 2), label, text, *fill, 1 if change else 0.6),
        )
        start = end


def _build_background_cells(
    minimap: Minimap, row_counts: RowCountDiffSummary
) -> Iterator[_MinimapCell]:
    """Yield full-width cells for added and removed rows, transparent unless they are dense."""
    bin_count = len(minimap.added)
    bin_sizes = [
        max(row_count / bin_count, 1)
        for row_count in (row_counts.right_row_count, row_counts.left_row_count)
    ]
    for bin_index, counts in enumerate(zip(minimap.added, minimap.removed, strict=True)):
        opacities = [round(0.6 * min(counts[side] / bin_sizes[side], 1) ** 2, 2) for side in (0, 1)]
        visible_sides = [side for side in (0, 1) if opacities[side]]
        # Overlapping green and red would blend to brown, so they split the bin's height.
        for index, side in enumerate(visible_sides):
            top = bin_index + index / len(visible_sides)
            yield side, top, top + 1 / len(visible_sides), counts[side], opacities[side]


def _build_change_cells(
    all_series: list[_MinimapSeries], first_index: int
) -> Iterator[_MinimapCell]:
    """Yield a cell for each nonzero count, with an opacity of at least 0.5."""
    max_count = max(max(series.counts) for series in all_series)
    for index, series in enumerate(all_series, first_index):
        for bin_index, row_count in enumerate(series.counts):
            if row_count:
                yield (
                    index,
                    bin_index,
                    bin_index + 1,
                    row_count,
                    round(0.5 + 0.5 * (row_count / max_count) ** 0.5, 2),
                )
