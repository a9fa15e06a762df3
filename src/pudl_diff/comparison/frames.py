"""Converting a caller's frames to Parquet datasets."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pudl_diff.config.defaults import FRAME_TABLE_NAME
from pudl_diff.config.rules import TableRule
from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.datasets.dataset import Dataset, open_dataset
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, SettingsError, format_error
from pudl_diff.parquet.types import get_type_category

_ROW_GROUP_ROWS = 100_000
# The conversion of arbitrary Python objects raises built-in exceptions as well as the libraries'.
_CONVERSION_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    pa.ArrowException,
    ArithmeticError,
    TypeError,
    ValueError,
)


def open_frame_dataset(frame: Any, directory: Path, side: str, rule: TableRule) -> Dataset:
    """Write `frame` to `directory` with `save_frame`, and open it as a dataset of one table."""
    path = directory / f"{FRAME_TABLE_NAME}.parquet"
    save_frame(frame, path, side, rule)
    return replace(open_dataset(Root.at(path)), info=DatasetInfo(root=f"the {side} frame"))


def save_frame(
    frame: Any, path: Path, side: str, rule: TableRule, replaced_names: tuple[str, ...] = ()
) -> None:
    """Write a Polars frame or lazy frame, a pandas or GeoPandas frame, or an Arrow table.

    A column that `rule` ignores and that cannot be converted is written as nulls.

    Raises:
        SettingsError: `frame` is none of those.
        DatasetError: It cannot be converted without loss. The message names `side` and the column.
    """
    is_pandas = hasattr(frame, "index") and hasattr(frame, "columns")
    if not (is_pandas or isinstance(frame, pl.DataFrame | pl.LazyFrame | pa.Table)):
        raise SettingsError(f"{side} must be a path or a frame, not {type(frame).__name__}")
    try:
        _write_frame(frame, path)
    except _CONVERSION_ERRORS as error:
        name = _find_failing_column(frame, path)
        if (
            isinstance(name, str)
            and name not in replaced_names
            and rule.list_ignored_columns([name])
        ):
            save_frame(_replace_with_nulls(frame, name), path, side, rule, (*replaced_names, name))
            return
        subject = (
            f"Column {name!r} of the {side} frame" if name is not None else f"The {side} frame"
        )
        raise DatasetError(
            f"{subject} can't be stored as Parquet: {format_error(error)}"
        ) from error


def _write_frame(frame: Any, path: Path) -> None:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        if pl.Object in frame.collect_schema().dtypes():
            raise TypeError("the Object type has no Parquet equivalent")
        frame.lazy().sink_parquet(path, compression="uncompressed", row_group_size=_ROW_GROUP_ROWS)
        return
    if not isinstance(frame, pa.Table):
        frame = _convert_pandas_frame(frame)
    frame.validate(full=True)  # Parquet would truncate a date64 that has a time of day
    for index, field in enumerate(frame.schema):
        # Parquet has dictionaries of flat values only, and `pd.cut` makes categories of intervals.
        if pa.types.is_dictionary(field.type) and get_type_category(field.type) not in (
            "text",
            "bytes",
        ):
            chunks = [chunk.dictionary.take(chunk.indices) for chunk in frame.column(index).chunks]
            values = pa.chunked_array(chunks, field.type.value_type)
            frame = frame.set_column(index, field.with_type(values.type), values)
    pq.write_table(frame, path, _ROW_GROUP_ROWS, compression="none")


def _convert_pandas_frame(frame: Any) -> pa.Table:
    import pandas as pd

    from pudl_diff.comparison.object_columns import verify_object_columns

    verify_object_columns(frame)
    if frame.columns.empty and len(frame):
        # Parquet stores no row count without a column, and a range index is only metadata.
        frame = frame.reset_index()
    # Arrow has no dictionary of periods.
    period_dtypes = {
        name: dtype.categories.dtype
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and isinstance(dtype.categories, pd.PeriodIndex)
    }
    if period_dtypes:
        frame = frame.astype(period_dtypes)
    return pa.table(frame.to_arrow()) if hasattr(frame, "to_wkb") else pa.Table.from_pandas(frame)


def _replace_with_nulls(frame: Any, name: str) -> Any:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.with_columns(pl.lit(None, pl.String).alias(name))
    if isinstance(frame, pa.Table):
        return frame.set_column(frame.column_names.index(name), name, pa.nulls(len(frame)))
    frame = frame.copy(deep=False)
    frame[name] = None
    return frame


def _find_failing_column(frame: Any, path: Path) -> object:
    """Write each column alone, and return the name of the first that fails, if any."""
    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            names = frame.collect_schema().names()
            columns = [frame.select(pl.nth(index)) for index in range(len(names))]
        elif isinstance(frame, pa.Table):
            names = frame.column_names
            columns = [frame.select([index]) for index in range(len(names))]
        else:
            frame = frame.reset_index(allow_duplicates=True)
            names = list(frame.columns)
            columns = [frame.iloc[:, [index]] for index in range(len(names))]
    except _CONVERSION_ERRORS:
        return None
    for name, column in zip(names, columns, strict=True):
        try:
            _write_frame(column, path)
        except _CONVERSION_ERRORS:
            return name
    return None
