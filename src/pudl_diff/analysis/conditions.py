"""SQL conditions on a single row, for rules and for `where`."""

import re

import polars as pl

from pudl_diff.errors import SettingsError
from pudl_diff.parquet.arrays import Mask
from pudl_diff.parquet.rows import RowBatch

_QUOTED_TEXT_PATTERN = re.compile(r"'[^']*'|\"[^\"]*\"")
# An aggregate would be computed over one batch of rows instead of the table.
_AGGREGATE_FUNCTIONS = (
    r"min|max|avg|sum|count|median|first\w*|last\w*|std\w*|var\w*|quantile\w*|corr|covar\w*"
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

    def __init__(self, text: str) -> None:
        self._text = text
        if match := _FORBIDDEN_SQL_PATTERN.search(_QUOTED_TEXT_PATTERN.sub("''", text)):
            raise self._build_error(f"{match.group()!r} is not allowed in a condition on one row")
        try:
            pl.sql_expr(f"({text})")  # Without parentheses, a trailing word parses as an alias.
            self.columns = sorted(set(pl.sql_expr(text).meta.root_names()))
        except pl.exceptions.PolarsError as error:
            raise self._build_error(error) from error

    def evaluate(self, rows: RowBatch) -> Mask:
        """Return the mask of the `rows` for which the condition is true, and not false or null."""
        columns = [_normalize_for_sql(rows.get_column(name)).alias(name) for name in self.columns]
        # Only a complete query has the column types that it needs to parse '2025-01-01' as a date.
        query = f"SELECT ({self._text}) AS mask FROM self"
        try:
            mask = (
                pl.DataFrame(columns or [pl.int_range(rows.row_count, eager=True)])
                .sql(query)
                .to_series()
            )
        except pl.exceptions.PolarsError as error:
            raise self._build_error(error) from error
        if mask.dtype != pl.Boolean or (self.columns and len(mask) != rows.row_count):
            raise self._build_error("it must be true or false for each row")
        mask = mask if len(mask) == rows.row_count else mask.new_from_index(0, rows.row_count)
        return mask.fill_null(False).to_numpy()

    def _build_error(self, cause: object) -> SettingsError:
        first_line = str(cause).partition("\n")[0]
        return SettingsError(f"Can't use where = {self._text!r}: {first_line}")


def _normalize_for_sql(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Categorical:
        return values.cast(pl.String)
    return values.dt.replace_time_zone(None) if values.dtype == pl.Datetime else values
