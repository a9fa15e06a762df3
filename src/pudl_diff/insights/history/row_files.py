"""Finding the rows with given key values in one report's row files, a batch at a time."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from operator import and_
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from pudl_diff.dataset_report.profile import RowChange
from pudl_diff.engine import SIDES, Side
from pudl_diff.errors import ReportError, SettingsError, format_suggestion
from pudl_diff.insights.history.series import BuildEntry
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.row_files import RowFile
from pudl_diff.report_directory.row_reader import DifferingRows
from pudl_diff.utilities.arrays import Mask

MAX_MATCH_COUNT = 100

type _Pair = tuple[RowChange, int | None, int | None]
"""A kind of change, and its row's index in the left and in the right file."""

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
    if (counts := table.rows) is None:
        raise ReportError(f"the rows of {name} were not compared")
    for output in table.row_files:
        if not saved.root.stat(output.path):
            raise ReportError(f"row file {output.path} does not exist")
    profile = saved.read_profile(name)
    files = DifferingRows(saved, table, profile, scratch).files
    stored_count = sum(file.table.row_count for file in files.values())
    expected_count = counts.added + counts.removed + 2 * counts.changed
    limitation = None
    if stored_count < expected_count:
        limitation = f"the row files are capped at {stored_count:,} of {expected_count:,} rows"
    matches = _find_key_matches(files, key)
    if limitation and not profile:  # a changed row would look added or removed
        return [], limitation
    if any(len(indices) > MAX_MATCH_COUNT for indices in matches.values()):
        limitation = f"over {MAX_MATCH_COUNT} rows match: name more key columns"
    pairs = dict.fromkeys(
        _find_pair(files, side, index)
        for side, indices in matches.items()
        for index in indices[:MAX_MATCH_COUNT]
    )
    old_rows = _read_rows(files.get("left"), [index for _, index, _ in pairs])
    new_rows = _read_rows(files.get("right"), [index for _, _, index in pairs])
    events = []
    for (change, _, _), old, new in zip(pairs, old_rows, new_rows, strict=True):
        columns = [c for c in table.column_changes if old and new and old.get(c) != new.get(c)]
        events.append(RowEvent(change, old, new, columns, table.key_columns))
    return events, limitation


def _find_key_matches(files: Mapping[Side, RowFile], key: Key) -> dict[Side, list[int]]:
    """Return each file's matches. After a schema change, `key` may be valid for only one file."""

    def match_rows(rows: RowBatch) -> Mask:
        masks = [match_key_value(rows.get_column(n), n, value) for n, value in key.items()]
        return reduce(and_, masks).to_numpy()

    matches = {}
    errors = []
    for side, file in files.items():
        if not file.table.row_count:
            continue
        try:
            if missing := [name for name in key if name not in file.table.fields]:
                suggestion = format_suggestion(missing[0], list(file.table.fields))
                raise SettingsError(f"key column {missing[0]!r} is not in the table.{suggestion}")
            matches[side] = file.find_rows(key, match_rows, MAX_MATCH_COUNT + 1)
        except SettingsError as error:
            errors.append(error)
    if errors and not matches:
        raise errors[-1]
    return matches


def _find_pair(files: Mapping[Side, RowFile], side: Side, index: int) -> _Pair:
    if (pair_index := files[side].get_pair_index(index)) is None:
        return ("removed", index, None) if side == "left" else ("added", None, index)
    left, right = (files[s].get_row_index(pair_index) if s in files else None for s in SIDES)
    return "changed", left, right


def _read_rows(file: RowFile | None, indices: list[int | None]) -> list[RowValues | None]:
    rows: dict[int | None, RowValues] = {}
    if file:
        for batch in file.iter_rows([index for index in indices if index is not None]):
            columns = {name: _to_values(batch.get_column(name)) for name in file.table.fields}
            for offset, index in enumerate(batch.positions.tolist()):
                rows[index] = {name: values[offset] for name, values in columns.items()}
    return [rows.get(index) for index in indices]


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
