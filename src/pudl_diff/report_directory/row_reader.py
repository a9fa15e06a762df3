"""Read all differing rows of a table from a report, left values beside right values."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import polars as pl

from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.dataset_report.profile import (
    CHANGE_COLUMN,
    DIFFERS_PREFIX,
    INDEX_COLUMNS,
    SIDE_PREFIXES,
    RowChange,
    TableProfile,
)
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.engine import SIDES, ComparisonSpec, Side, TableComparison, Tolerance
from pudl_diff.errors import ReportError, SettingsError, format_suggestion
from pudl_diff.parquet.frames import split_frame
from pudl_diff.parquet.polars_adapter import scan_frames
from pudl_diff.parquet.rows import RowBatch, create_aliases
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_files import (
    READ_BUDGET,
    UNMATCHED_CHANGES,
    RowFile,
    classify_rows,
)
from pudl_diff.utilities.arrays import Indices, Mask, union_masks

type RowKind = Literal["changed", "paired", "removed", "added"]
"""`paired` is an inferred pair. Its two rows are then neither `removed` nor `added`."""

ROW_KINDS: tuple[RowKind, ...] = get_args(RowKind.__value__)

_SOURCE_COLUMN = "source"
_SIDES_BY_KIND: dict[RowKind, tuple[Side, ...]] = {
    "changed": SIDES,
    "paired": SIDES,
    "removed": ("left",),
    "added": ("right",),
}


class MissingColumnError(SettingsError):
    """A condition names a column that the table lacks."""


class DifferingRows:
    """A table's differing rows, read lazily. If no row differs, frames have no data columns.

    Args:
        profile: The table's profile. Without it there are no inferred pairs.
        scratch: A directory for downloads and temporary files, which must outlive the frames.

    Raises:
        ReportError: The rows were not compared, or a row file is missing.
    """

    def __init__(
        self,
        saved: SavedReport,
        table: TableDiffReport,
        profile: TableProfile | None,
        scratch: Path,
    ) -> None:
        if table.row_diff is None or table.rows is None:
            cause = table.error or "the table is over the row limit"
            raise ReportError(f"The rows of {table.left_table_name} weren't compared: {cause}")
        self._saved, self._table, self._profile, self._scratch = saved, table, profile, scratch
        renames = table.schema_diff.renamed_columns if table.schema_diff else []
        self._right_names = {rename.left: rename.right for rename in renames}
        outputs = table.row_diff.left_only_parquet, table.row_diff.right_only_parquet
        self._tables = {
            side: Table.from_file(saved.fetch_local_file(output.path, scratch))
            for side, output in zip(SIDES, outputs, strict=True)
            if output
        }
        if "left" in self._tables:
            self._tables["left"] = self._tables["left"].rename_columns(self._right_names)
        self._aliases = create_aliases(n for t in reversed(self._tables.values()) for n in t.fields)

    def count_rows(self) -> dict[RowKind, int]:
        """Return how many rows of each kind `iter_batches` yields. A row limit lowers them."""
        counts = dict.fromkeys(ROW_KINDS, 0)
        if len(self.files) == len(SIDES):
            counts["changed"] = min(file.count_rows("changed") for file in self.files.values())
        counts["paired"] = len(self._paired_indices["left"])
        for side, file in self.files.items():
            change = UNMATCHED_CHANGES[side]
            paired_count = np.count_nonzero(self._paired_indices[side] < file.table.row_count)
            counts[change] = file.count_rows(change) - int(paired_count)
        return counts

    def iter_batches(self, kind: RowKind, where: str | None = None) -> Generator[pl.DataFrame]:
        """Yield the rows of one kind in non-empty batches of bounded size.

        The columns are `left:<name>` and `right:<name>`, as far as `kind` has that side. Changed
        and paired rows also have `differs:<name>` for each column in which any of them differs.
        A renamed column has its right name.

        Args:
            where: A SQL condition that at least one side of a row must meet.

        Raises:
            SettingsError: `where` is invalid, or neither side has its columns.
        """
        predicate = self._parse_condition(where)
        with closing(self._iter_frames(kind)) as frames:
            for frame in frames:
                rows = frame.filter(self._evaluate(predicate, frame, kind)) if predicate else frame
                if rows.height:
                    yield self._add_difference_masks(rows) if kind == "changed" else rows

    def read_side_by_side(self, where: str | None = None) -> pl.LazyFrame:
        """Return all rows that meet `where`: their `RowKind`, then each column's two values."""
        self._parse_condition(where)
        return self._scan_kinds(ROW_KINDS, where)

    def read_inferred_pairs(self) -> pl.LazyFrame:
        """Return the inferred pairs, with `<column> (left)` beside `<column> (right)`."""
        return self._scan_kinds(("paired",), None).drop(CHANGE_COLUMN)

    def read_changed_pairs(self) -> pl.LazyFrame:
        """Return the changed rows: the key, then `<column> (left)` beside `<column> (right)`."""
        if len(self._tables) < len(SIDES):
            return pl.LazyFrame()
        key = self._table.key_columns
        columns = [pl.col(f"{name} (right)").alias(name) for name in key]
        columns += [pl.col(f"{n} ({side})") for side, n in self._list_columns() if n not in key]
        return self._scan_kinds(("changed",), None).select(columns)

    def read_rows(self, side: Side, change: RowChange | None = None) -> pl.LazyFrame:
        """Return the rows of one side, or those of the kind `change`, under the side's names."""
        if side not in self.files:
            return pl.LazyFrame()
        rows = self.files[side].scan(CHANGE_COLUMN)
        rows = rows.filter(pl.col(CHANGE_COLUMN) == change) if change else rows
        stored_names = {new: old for old, new in self._right_names.items() if side == "left"}
        return rows.select(
            pl.col(self._aliases[name]).alias(stored_names.get(name, name))
            for name in self._tables[side].fields
        )

    def read_labelled_rows(self) -> pl.LazyFrame:
        """Return the left rows and then the right rows, each with its side and kind of change."""
        if not self.files:
            return pl.LazyFrame(schema={_SOURCE_COLUMN: pl.String, CHANGE_COLUMN: pl.String})
        scans = {side: file.scan(CHANGE_COLUMN) for side, file in self.files.items()}
        schemas = [rows.collect_schema() for rows in scans.values()]
        text_columns = [
            alias
            for alias, dtype in schemas[0].items()
            if _requires_text(dtype, schemas[-1].get(alias, dtype))
        ]
        frames = [
            rows.with_columns(
                pl.col(text_columns).map_batches(cast_to_text, pl.String, is_elementwise=True),
                pl.lit(side).alias(_SOURCE_COLUMN),
            )
            for side, rows in scans.items()
        ]
        return pl.concat(frames, how="diagonal_relaxed").select(
            *(pl.col(n).alias(self._find_unused_name(n)) for n in (_SOURCE_COLUMN, CHANGE_COLUMN)),
            *(pl.col(alias).alias(name) for name, alias in self._aliases.items()),
        )

    @cached_property
    def files(self) -> dict[Side, RowFile]:
        """The row file of each side that has one."""
        if self._profile is None:
            key = self._table.key_columns
            return classify_rows(self._tables, key, self._aliases, self._scratch)
        runs = {"left": self._profile.left_runs, "right": self._profile.right_runs}
        return {s: RowFile(s, table, runs[s], self._aliases) for s, table in self._tables.items()}

    @cached_property
    def _pairs_path(self) -> Path | None:
        """The local file of the inferred pairs. If the report lacks it, no row is paired."""
        pairs = self._profile.inferred_pairs if self._profile else None
        if pairs is None or pairs.path is None or not self._saved.root.stat(pairs.path):
            return None
        return self._saved.fetch_local_file(pairs.path, self._scratch)

    @cached_property
    def _paired_indices(self) -> dict[Side, Indices]:
        if self._pairs_path is None:
            return dict.fromkeys(SIDES, np.arange(0))
        indices = _read_pairs(self._pairs_path, list(INDEX_COLUMNS.values()))
        return {side: indices[INDEX_COLUMNS[side]].to_numpy() for side in SIDES}

    @cached_property
    def _comparison(self) -> TableComparison:
        """Compares the columns that changed, under the report's tolerances."""
        options = self._saved.report.options
        tolerance = Tolerance(options.rtol, options.atol)
        overrides = self._table.unrecorded_tolerances | self._table.column_tolerances
        column_tolerances = {
            self._right_names.get(name, name): tolerance._replace(**t.model_dump(exclude_none=True))
            for name, t in overrides.items()
        }
        left, right = self._tables["left"], self._tables["right"]
        names = [n for n in self._table.column_changes if n in left.fields and n in right.fields]
        spec = ComparisonSpec(names, (), tolerance, column_tolerances)
        return TableComparison(left, right, spec, READ_BUDGET, self._scratch)

    def _iter_frames(self, kind: RowKind) -> Generator[pl.DataFrame]:
        sides = _SIDES_BY_KIND[kind]
        if not self.files.keys() >= set(sides):
            return
        if kind == "paired":
            yield from self._iter_inferred_pairs()
        elif kind == "changed":
            left, right = (self.files[side].iter_frames(kind, np.arange(0)) for side in sides)
            with closing(left), closing(right):
                yield from _zip_frames(left, right)
        else:
            yield from self.files[sides[0]].iter_frames(kind, self._paired_indices[sides[0]])

    def _iter_inferred_pairs(self) -> Iterator[pl.DataFrame]:
        if self._pairs_path:
            pairs = _read_pairs(self._pairs_path).drop(INDEX_COLUMNS.values())
            for file in self.files.values():
                pairs = pairs.cast(file.create_empty_frame().schema)
            yield from split_frame(pairs, READ_BUDGET.batch_bytes)

    def _add_difference_masks(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = self._comparison.spec.columns
        left, right = (
            self._comparison.create_rows(s, [frame[SIDE_PREFIXES[s] + n].alias(n) for n in names])
            for s in SIDES
        )
        masks = self._comparison.compute_difference_masks(left, right)
        no_differences = np.zeros(frame.height, np.bool_)
        return frame.hstack(
            [pl.Series(DIFFERS_PREFIX + name, masks.get(name, no_differences)) for name in names]
        )

    def _parse_condition(self, where: str | None) -> RowPredicate | None:
        if where is None:
            return None
        predicate = RowPredicate(where)
        names = [self._right_names.get(name, name) for name in predicate.columns]
        if self._tables and not any(t.fields.keys() >= {*names} for t in self._tables.values()):
            unknown_name = next((name for name in names if name not in self._aliases), None)
            raise MissingColumnError(
                f"Can't use where = {where!r}: neither side of the table has all of its columns"
                if unknown_name is None
                else f"Can't use where = {where!r}: the table has no column {unknown_name!r}."
                + format_suggestion(unknown_name, list(self._aliases))
            )
        return predicate

    def _evaluate(self, predicate: RowPredicate, frame: pl.DataFrame, kind: RowKind) -> Mask:
        masks = []
        for side in _SIDES_BY_KIND[kind]:
            aliases = {
                name: SIDE_PREFIXES[side] + self._right_names.get(name, name)
                for name in predicate.columns
            }
            if {*aliases.values()} <= {*frame.columns}:
                masks.append(predicate.evaluate(RowBatch(frame, aliases)))
        return union_masks(masks, frame.height)

    def _list_columns(self) -> list[tuple[Side, str]]:
        return [
            (side, name)
            for name in self._aliases
            for side, table in self._tables.items()
            if name in table.fields
        ]

    def _scan_kinds(self, kinds: tuple[RowKind, ...], where: str | None) -> pl.LazyFrame:
        """Return the rows of `kinds` side by side. The side that a row lacks is null."""
        empty_frames = {side: file.create_empty_frame() for side, file in self.files.items()}
        templates = {
            f"{name} ({side})": empty_frames[side][SIDE_PREFIXES[side] + name]
            for side, name in self._list_columns()
        }

        def generate_frames() -> Iterator[pl.DataFrame]:
            for kind in kinds:
                for frame in self.iter_batches(kind, where):
                    columns = [pl.repeat(kind, frame.height, eager=True).alias(CHANGE_COLUMN)]
                    columns += [
                        frame.get_column(empty.name, default=empty.clear(frame.height)).alias(name)
                        for name, empty in templates.items()
                    ]
                    yield pl.DataFrame(columns)

        dtypes = {name: empty.dtype for name, empty in templates.items()}
        return scan_frames(generate_frames, pl.Schema({CHANGE_COLUMN: pl.String(), **dtypes}))

    def _find_unused_name(self, name: str) -> str:
        return self._find_unused_name(f"_{name}") if name in self._aliases else name


def _read_pairs(path: Path, columns: list[str] | None = None) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, columns=columns, glob=False, hive_partitioning=False)
    except pl.exceptions.PolarsError as error:
        raise ReportError(f"Can't read {path}: {error}") from error


def _zip_frames(
    left_frames: Iterator[pl.DataFrame], right_frames: Iterator[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Join two streams of non-empty frames horizontally, until either ends."""
    left, right = next(left_frames, None), next(right_frames, None)
    while left is not None and right is not None:
        row_count = min(left.height, right.height)
        yield left.head(row_count).hstack(right.head(row_count))
        left = left.slice(row_count) if left.height > row_count else next(left_frames, None)
        right = right.slice(row_count) if right.height > row_count else next(right_frames, None)


def _requires_text(left_dtype: pl.DataType, right_dtype: pl.DataType) -> bool:
    """Return whether the values of a retyped column can share a column only as text."""
    dtypes = left_dtype, right_dtype
    # A common decimal type may not have the digits for both sides.
    are_numeric = all(dtype.is_numeric() and not dtype.is_decimal() for dtype in dtypes)
    if isinstance(left_dtype, pl.Decimal) and isinstance(right_dtype, pl.Decimal):
        are_numeric = left_dtype.scale == right_dtype.scale
    return left_dtype != right_dtype and not (are_numeric or pl.Null in dtypes)
