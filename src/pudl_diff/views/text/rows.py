"""Differing rows as lines of text, Markdown or JSON, with old values beside new ones."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from pudl_diff.dataset_report.profile import DIFFERS_PREFIX, LEFT_PREFIX, RIGHT_PREFIX
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.report_directory.row_reader import RowKind
from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.utilities.labels import describe_normalization, escape_lookalikes, expose_difference
from pudl_diff.views.text.markdown import escape_markdown

# Python objects take many times the memory of a batch.
_MAX_CONVERTED_CELLS = 50_000
_MAX_MARKDOWN_VALUE_LENGTH = 600
_LABELS: dict[RowKind, str] = {
    "changed": "changed",
    "paired": "changed (inferred pair)",
    "removed": "removed",
    "added": "added",
}

type Values = dict[str, Any]


class ListedRow(NamedTuple):
    """One differing row, or one pair. A side that has no row is empty."""

    table: str
    key: Sequence[str]
    kind: RowKind
    left: Values
    right: Values
    changed_columns: list[str]


class _Literal(str):
    """The text of a value that is not a string, so that it is shown without quotes."""

    __slots__ = ()


def convert_batch(
    table: str, key: Sequence[str], kind: RowKind, batch: pl.DataFrame
) -> Iterator[ListedRow]:
    """Yield the rows of a batch of `DifferingRows.iter_batches`, with values that JSON has."""
    for frame in batch.iter_slices(max(1, _MAX_CONVERTED_CELLS // batch.width)):
        left, right, differs = (
            {
                column.name.removeprefix(prefix): _convert_values(column.alias(""))
                for column in frame.get_columns()
                if column.name.startswith(prefix)
            }
            for prefix in (LEFT_PREFIX, RIGHT_PREFIX, DIFFERS_PREFIX)
        )
        for index in range(frame.height):
            yield ListedRow(
                table,
                key,
                kind,
                {name: values[index] for name, values in left.items()},
                {name: values[index] for name, values in right.items()},
                [name for name, flags in differs.items() if flags[index]],
            )


def render_text_rows(rows: Iterable[ListedRow], *, verbose: bool) -> Iterator[str]:
    """Yield a heading for each table, a line for each row, and one for each changed value."""
    for table, table_rows in groupby(rows, key=lambda row: row.table):
        yield escape_control_characters(table)
        for row in table_rows:
            is_key_enough = row.kind == "changed" and row.key and not verbose
            cells = [
                f"{name}={_format_value(value)}"
                for name, value in _merge_sides(row).items()
                if name not in row.changed_columns and (name in row.key or not is_key_enough)
            ]
            yield escape_control_characters(f"  {_LABELS[row.kind]}  {', '.join(cells)}".rstrip())
            for name in row.changed_columns:
                left, right = (_format_value(side[name]) for side in (row.left, row.right))
                text = " → ".join(escape_lookalikes(left, right))
                suffix = describe_normalization(left, right)
                yield escape_control_characters(f"      {name}: {text}{suffix}")


def render_markdown_rows(rows: Iterable[ListedRow]) -> Iterator[str]:
    """Yield a Markdown table for each kind of row of each table."""
    for (table, kind), section in groupby(rows, key=lambda row: (row.table, row.kind)):
        for index, row in enumerate(section):
            values = _merge_sides(row)
            if index == 0:
                yield from ("", f"### {escape_markdown(table)}: {_LABELS[kind]}", "")
                yield _join_cells(map(escape_markdown, values))
                yield _join_cells("---" for _ in values)
            cells = {name: escape_markdown(_format_value(value)) for name, value in values.items()}
            for name in row.changed_columns:
                texts = [_format_value(side[name]) for side in (row.left, row.right)]
                left, right = map(
                    escape_markdown,
                    expose_difference(texts[0], texts[1], _MAX_MARKDOWN_VALUE_LENGTH),
                )
                cells[name] = f"{left} → **{right}**{describe_normalization(*texts)}"
            yield _join_cells(cells.values())


def render_json_rows(rows: Iterable[ListedRow]) -> Iterator[str]:
    """Yield a JSON array with one object on each line."""
    previous_line = None
    for row in rows:
        yield "[" if previous_line is None else f"{previous_line},"
        previous_line = json.dumps(
            {
                "table": row.table,
                "change": "changed" if row.kind == "paired" else row.kind,
                "is_inferred": row.kind == "paired",
                "changed_columns": row.changed_columns,
                "left": row.left or None,
                "right": row.right or None,
            }
        )
    yield from ["[]"] if previous_line is None else [previous_line, "]"]


def _convert_values(values: pl.Series) -> list[Any]:
    dtype = values.dtype
    if dtype.is_integer() or dtype in (pl.Boolean, pl.String, pl.Categorical, pl.Enum):
        return values.to_list()
    convert: Callable[[str], Any] = _parse_float if dtype.is_float() else _Literal
    return [None if text is None else convert(text) for text in cast_to_text(values)]


def _parse_float(text: str) -> float | str:
    return value if math.isfinite(value := float(text)) else _Literal(text)


def _format_value(value: Any) -> str:
    return value if isinstance(value, _Literal) else json.dumps(value, ensure_ascii=False)


def _merge_sides(row: ListedRow) -> Values:
    """Return each column's latest value, with the key first."""
    values = row.left | row.right
    return {name: values[name] for name in row.key if name in values} | values


def _join_cells(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
