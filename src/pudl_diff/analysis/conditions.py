"""SQL conditions on a single row or on a changed cell, for rules and for `where`."""

import re

import polars as pl

from pudl_diff.analysis.exact_arithmetic import ExactCondition, widen_column
from pudl_diff.errors import SettingsError
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Mask

_QUOTED_TEXT_PATTERN = re.compile(r"'[^']*'|\"[^\"]*\"")
# An aggregate would be computed over one batch of rows instead of the table.
_AGGREGATE_FUNCTIONS = (
    r"min|max|avg|sum|count|median|first\w*|last\w*|std\w*|var(?!char)\w*|quantile\w*|corr|covar\w*"
    r"|\w*agg|group_concat|lag|lead|\w*rank|row_number"
)
_FORBIDDEN_SQL_PATTERN = re.compile(
    rf"\b(select|union|over)\b|\b({_AGGREGATE_FUNCTIONS})(?=\s*\()|;|--|/\*|\$|`|\\", re.IGNORECASE
)


class RowPredicate:
    """A SQL expression over one row.

    Raises:
        SettingsError: `text` is invalid, or contains a subquery, an aggregate or a comment.
    """

    _setting = "where"

    def __init__(self, text: str) -> None:
        self._text = text
        self._conditions_by_schema: dict[str, ExactCondition] = {}
        if match := _FORBIDDEN_SQL_PATTERN.search(_QUOTED_TEXT_PATTERN.sub("''", text)):
            raise self._build_error(f"{match.group()!r} is not allowed in a condition on one row")
        try:
            pl.sql_expr(f"({text})")  # Without parentheses, a trailing word parses as an alias.
            self.columns = sorted(set(pl.sql_expr(text).meta.root_names()))
        except pl.exceptions.PolarsError as error:
            raise self._build_error(error) from error

    def evaluate(self, rows: RowBatch) -> Mask:
        """Return the mask of the `rows` for which the condition is true, and not false or null.

        Raises:
            SettingsError: The condition doesn't fit the columns' types, or its arithmetic
                overflows or loses digits.
        """
        columns = [_normalize_for_sql(rows.get_column(name)).alias(name) for name in self.columns]
        try:
            columns = [widen_column(column, self._text) for column in columns]
            frame = pl.DataFrame(columns or [pl.int_range(rows.row_count, eager=True)])
            if (schema := repr(frame.schema)) not in self._conditions_by_schema:
                self._conditions_by_schema[schema] = ExactCondition(self._text, frame)
            mask = self._conditions_by_schema[schema].evaluate(frame)
        except (pl.exceptions.PolarsError, ArithmeticError) as error:
            raise self._build_error(error) from error
        if mask.dtype != pl.Boolean or (self.columns and len(mask) != rows.row_count):
            raise self._build_error(
                "the condition must be true or false for each row, "
                f"got {len(mask):,} of type {mask.dtype} for {rows.row_count:,} rows"
            )
        mask = mask if len(mask) == rows.row_count else mask.new_from_index(0, rows.row_count)
        return mask.fill_null(False).to_numpy()

    def _build_error(self, cause: object) -> SettingsError:
        # A failed cast lists cell values, which the JSON report must not record.
        first_line = re.split(r"\n|(?<= values): ", str(cause), maxsplit=1)[0]
        return SettingsError(f"Can't use {self._setting} = {self._text!r}: {first_line}")


class CellPredicate(RowPredicate):
    """A SQL expression over `old` and `new`, the two values of a changed cell.

    Raises:
        SettingsError: `text` is invalid, or names another column.
    """

    _setting = "values"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if unknown_names := [name for name in self.columns if name not in ("old", "new")]:
            raise self._build_error(
                f"the condition can refer to old and new only, got {unknown_names[0]!r}"
            )

    def evaluate_cells(self, old: pl.Series, new: pl.Series) -> Mask:
        """Return the mask of the aligned `old` and `new` values that meet the condition."""
        frame = pl.DataFrame({"old": old, "new": new})
        return self.evaluate(RowBatch(frame, {name: name for name in frame.columns}))


def _normalize_for_sql(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Categorical:
        return values.cast(pl.String)
    return values.dt.replace_time_zone(None) if values.dtype == pl.Datetime else values
