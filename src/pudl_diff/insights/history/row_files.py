"""Finding the rows with given key values in one report's row files, a batch at a time."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from pudl_diff.config import defaults
from pudl_diff.dataset_report.profile import RowChange
from pudl_diff.errors import ReportError, SettingsError, format_suggestion
from pudl_diff.insights.history.series import BuildEntry
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.rows import RowBatch, create_aliases
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.memory import MemoryBudget

MAX_MATCH_COUNT = 100

_BUDGET = MemoryBudget(defaults.DEFAULT_MEMORY_LIMIT // 4)

type _Runs = list[tuple[RowChange, int]]
type _Pair = tuple[RowChange, int | None, int | None]
"""A kind of change, and its row's position in the left and in the right file."""

type Key = Mapping[str, str | None]
"""Values as text, by column name. None is null."""
type CellValue = str | int | float | bool | None
type RowValues = dict[str, CellValue]

_UTC_OFFSET_PATTERN = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")
_MAX_INTEGER_DIGITS = 40


class RowEvent(NamedTuple):
    """What happened to one row in one build."""

    change: RowChange
    old: RowValues | None
    """None if the row was added, or if the left row file is capped before it."""
    new: RowValues | None
    """None if the row was removed, or if the right row file is capped before it."""
    changed_columns: list[str]
    key_columns: list[str]
    """The key by which the table was compared."""


class BuildSearch(NamedTuple):
    """The result for one build."""

    entry: BuildEntry
    events: list[RowEvent]
    limitation: str | None = None
    """Why the build could not be searched in full, or None if it was."""


@dataclass(frozen=True)
class RowSearch:
    """The result for each build that has the table, oldest first."""

    table: str
    key: Key
    builds: list[BuildSearch]


class RowFile:
    """One side's differing rows. Renamed columns are addressed by their right-hand names."""

    def __init__(self, path: Path, renames: Mapping[str, str]) -> None:
        self._table = Table.from_file(path)
        aliases = create_aliases(self._table.fields)
        self._reader = TableReader(self._table, aliases, (), _BUDGET)
        self._stored_names = {renames.get(name, name): name for name in aliases}
        self._aliases = {name: aliases[stored] for name, stored in self._stored_names.items()}
        self.row_count = self._table.row_count

    def find_key(self, key: Key) -> list[int]:
        """Return the positions of the rows with the values in `key`: one more than the limit.

        Raises:
            SettingsError: The file lacks a column of `key`, or a value is not of its type.
        """
        if missing := [name for name in key if name not in self._aliases]:
            suggestion = format_suggestion(missing[0], list(self._aliases))
            raise SettingsError(f"key column {missing[0]!r} is not in the table.{suggestion}")

        def match_rows(rows: RowBatch) -> list[pl.Series]:
            return [match_key_value(rows.get_column(n), n, value) for n, value in key.items()]

        return self._find_positions(key, match_rows)

    def find_counterparts(self, key_columns: list[str], rows: list[RowValues]) -> list[int]:
        """Return the positions of the rows with the same key as one of `rows`."""
        keys = {tuple(str(row[name]) for name in key_columns) for row in rows}

        def match_rows(batch: RowBatch) -> list[pl.Series]:
            columns = [_to_values(batch.get_column(name)) for name in key_columns]
            return [pl.Series([tuple(map(str, key)) in keys for key in zip(*columns, strict=True)])]

        return self._find_positions(key_columns, match_rows) if rows else []

    def read_rows(self, positions: Collection[int]) -> dict[int, RowValues]:
        """Return the rows at `positions`, decoding only the row groups that contain them."""
        row_groups = [
            group
            for group in self._table.row_groups
            if any(0 <= position - group.first_position < group.row_count for position in positions)
        ]

        def select_rows(frame: pl.DataFrame) -> dict[int, RowValues]:
            batch = RowBatch(frame, self._aliases)
            batch = batch.filter(np.isin(batch.positions, list(positions)))
            columns = {name: _to_values(batch.get_column(name)) for name in self._aliases}
            return {
                int(position): {name: values[index] for name, values in columns.items()}
                for index, position in enumerate(batch.positions)
            }

        batches = self._reader.iter_frames(row_groups, self._table.fields, select_rows)
        return {position: row for batch in batches for position, row in batch.items()}

    def _find_positions(
        self, columns: Collection[str], match_rows: Callable[[RowBatch], list[pl.Series]]
    ) -> list[int]:
        stored_names = [self._stored_names[name] for name in columns]
        frames = self._reader.iter_frames(self._table.row_groups, stored_names, lambda f: f)
        positions: list[int] = []
        with closing(frames):
            for frame in frames:
                batch = RowBatch(frame, self._aliases)
                mask = np.logical_and.reduce([match.to_numpy() for match in match_rows(batch)])
                positions += batch.positions[mask][: MAX_MATCH_COUNT + 1].tolist()
                if len(positions) > MAX_MATCH_COUNT:
                    break
        return positions[: MAX_MATCH_COUNT + 1]


def search_row_files(
    saved: SavedReport, name: str, key: Key, scratch: Path
) -> tuple[list[RowEvent], str | None]:
    """Return the changes of the rows of table `name` that match `key` on either side.

    Returns:
        The changes, and the reason why there may be others, if there is one.

    Raises:
        SettingsError: `key` does not match the table's columns or their types.
        PudlDiffError: A row file or the profile is missing or damaged.
    """
    table = saved.report.tables[name]
    if table.row_diff is None or (counts := table.rows) is None:
        raise ReportError("its rows were not compared")
    renamed_columns = table.schema_diff.renamed_columns if table.schema_diff else []
    files: list[RowFile | None] = []
    for file, renames in (
        (table.row_diff.left_only_parquet, {c.left: c.right for c in renamed_columns}),
        (table.row_diff.right_only_parquet, {}),
    ):
        if file and not saved.root.stat(file.path):
            raise ReportError(f"its row file {file.path} is gone")
        files.append(RowFile(saved.fetch_local_file(file.path, scratch), renames) if file else None)
    left, right = files
    stored_count = sum(file.row_count for file in files if file)
    expected_count = counts.added + counts.removed + 2 * counts.changed
    limitation = None
    if stored_count < expected_count:
        limitation = f"its row files are capped at {stored_count:,} of {expected_count:,} rows"

    left_matches, right_matches = _find_key_matches(files, key)
    if max(len(left_matches), len(right_matches)) > MAX_MATCH_COUNT:
        limitation = f"over {MAX_MATCH_COUNT} rows match: name more key columns"
        del left_matches[MAX_MATCH_COUNT:], right_matches[MAX_MATCH_COUNT:]
    if not (left_matches or right_matches):
        return [], limitation
    if profile := saved.read_profile(name):
        pairs = _pair_by_runs(left_matches, right_matches, profile.left_runs, profile.right_runs)
    elif stored_count < expected_count:  # a changed row would look added or removed
        return [], limitation
    else:
        pairs = _pair_by_key(left, right, left_matches, right_matches, table.key_columns)
    old_rows = _read_rows(left, [position for _, position, _ in pairs])
    new_rows = _read_rows(right, [position for _, _, position in pairs])
    events = []
    for (change, _, _), old, new in zip(pairs, old_rows, new_rows, strict=True):
        columns = [c for c in table.column_changes if old and new and old.get(c) != new.get(c)]
        events.append(RowEvent(change, old, new, columns, table.key_columns))
    return events, limitation


def _find_key_matches(files: list[RowFile | None], key: Key) -> list[list[int]]:
    """Return each file's matches. After a schema change, `key` may be valid for only one file."""
    matches: list[list[int]] = []
    errors = []
    for file in files:
        try:
            matches.append(file.find_key(key) if file and file.row_count else [])
        except SettingsError as error:
            matches.append([])
            errors.append(error)
    if errors and len(errors) == sum(bool(file and file.row_count) for file in files):
        raise errors[-1]
    return matches


def _read_rows(file: RowFile | None, positions: list[int | None]) -> list[RowValues | None]:
    rows = file.read_rows({p for p in positions if p is not None}) if file else {}
    return [None if position is None else rows.get(position) for position in positions]


def _pair_by_runs(
    left_matches: list[int], right_matches: list[int], left_runs: _Runs, right_runs: _Runs
) -> list[_Pair]:
    """Changed rows are in the same order in both files."""
    pairs: list[_Pair] = []
    for position in left_matches:
        index = _get_changed_index(left_runs, position)
        counterpart = None if index is None else _get_changed_position(right_runs, index)
        pairs.append(("removed" if index is None else "changed", position, counterpart))
    for position in right_matches:
        index = _get_changed_index(right_runs, position)
        counterpart = None if index is None else _get_changed_position(left_runs, index)
        pairs.append(("added" if index is None else "changed", counterpart, position))
    return list(dict.fromkeys(pairs))


def _get_changed_index(runs: _Runs, position: int) -> int | None:
    """Return the row's index among the changed rows, or None if it is of another kind."""
    index = 0
    for change, count in runs:
        if position < count:
            return index + position if change == "changed" else None
        position -= count
        index += count if change == "changed" else 0
    raise ReportError("a row file has more rows than its profile records")


def _get_changed_position(runs: _Runs, index: int) -> int | None:
    """Return the position of the changed row `index`, or None if the file is capped before it."""
    position = 0
    for change, count in runs:
        if change == "changed":
            if index < count:
                return position + index
            index -= count
        position += count
    return None


def _pair_by_key(
    left: RowFile | None,
    right: RowFile | None,
    left_matches: list[int],
    right_matches: list[int],
    key_columns: list[str],
) -> list[_Pair]:
    """Format 1.1.0 has no profile: its changed rows are those whose key both files have."""
    if not (left and right and key_columns):
        removed: list[_Pair] = [("removed", position, None) for position in left_matches]
        return [*removed, *(("added", None, position) for position in right_matches)]
    rows = [*left.read_rows(left_matches).values(), *right.read_rows(right_matches).values()]
    left_positions, right_positions = (
        {
            tuple(str(row[name]) for name in key_columns): position
            for position, row in file.read_rows(file.find_counterparts(key_columns, rows)).items()
        }
        for file in (left, right)
    )
    pairs: list[_Pair] = [
        ("changed" if key in right_positions else "removed", position, right_positions.get(key))
        for key, position in left_positions.items()
    ]
    added = (position for key, position in right_positions.items() if key not in left_positions)
    return [*pairs, *(("added", None, position) for position in added)]


def _to_values(column: pl.Series) -> list[CellValue]:
    """Keep the values that JSON represents exactly, and convert the others to text."""
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column.to_list()
    texts = cast_to_text(column).to_list()
    if not column.dtype.is_float():
        return texts
    return [float(text) if text and math.isfinite(float(text)) else text for text in texts]


def match_key_value(column: pl.Series, name: str, text: str | None) -> pl.Series:
    """Return where `column` equals `text`, parsed as the column's type. None matches nulls.

    Raises:
        SettingsError: `text` is not a value of that type.
    """
    dtype = column.dtype
    if text is None or dtype == pl.Null:
        return column.is_null() & (text is None)
    try:
        if dtype == pl.Binary:  # hexadecimal, which covers a UUID's canonical form
            return column.eq_missing(bytes.fromhex(text.removeprefix("0x").replace("-", "")))
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime):
            value = _parse_value(text, column.clear().to_arrow().type)
            return column.eq_missing(pl.Series(value))
    except (ValueError, ArithmeticError, pa.ArrowException) as error:
        raise SettingsError(
            f"key {name}={text!r} is not a value of the column's type, {dtype}"
        ) from error
    return cast_to_text(column).eq_missing(text)


def _parse_value(text: str, dtype: pa.DataType) -> pa.Array:
    """Return `text` as an array of one value. A cast that would lose precision raises."""
    values = pa.array([text])
    if pa.types.is_integer(dtype):
        number = Decimal(text)
        if number.adjusted() > _MAX_INTEGER_DIGITS or number != int(number):
            raise ValueError(text)
        return pa.array([int(number)], dtype)
    if pa.types.is_date(dtype):
        timestamps = values.cast(pa.timestamp("s"))
        if timestamps.cast(dtype).cast(timestamps.type) != timestamps:
            raise ValueError(text)
        return timestamps.cast(dtype)
    if pa.types.is_timestamp(dtype) and dtype.tz and not _UTC_OFFSET_PATTERN.search(text):
        return pc.assume_timezone(values.cast(pa.timestamp(dtype.unit)), dtype.tz)
    return values.cast(dtype)
