"""Check the Hive partition values of columns that a file also stores."""

from collections.abc import Sequence

import pyarrow as pa

from pudl_diff.parquet.conversion import cast_to_polars_type
from pudl_diff.parquet.file import READ_ERRORS, ParquetFileInfo
from pudl_diff.parquet.frames import from_arrow
from pudl_diff.parquet.unification import parse_partition_values

_BATCH_ROWS = 8192


def add_conflicting_partition_columns(files: Sequence[ParquetFileInfo]) -> None:
    """Give each file a column `NAME (directory)` if its column `NAME` contradicts its path."""
    conflicts = {
        (file.path, name)
        for file in files
        for name, text in file.stored_partition_values.items()
        if not _is_column_constant(file, name, text)
    }
    for file in files:
        for name, text in file.stored_partition_values.items():
            if (file.path, name) in conflicts:
                column = name
                while column in file.schema.fields or column in file.partition_values:
                    column += " (directory)"
                file.partition_values[column] = text


def _is_column_constant(file: ParquetFileInfo, name: str, text: str | None) -> bool:
    """Return whether every value of the column `name` equals the partition value `text`."""
    dtype = file.schema.fields[name].type
    if name in file.unreadable_columns:
        return False
    parsed = pa.nulls(1) if text is None else parse_partition_values([text], dtype)
    leaves = file.schema.leaf_indices[name]
    try:
        with file.open() as reader:
            for batch in reader.iter_batches(_BATCH_ROWS, range(len(file.row_counts)), leaves):
                values = batch.column(0)
                # DuckDB names the directory of nulls `NULL`.
                if text in (None, "NULL") and values.null_count == len(values):
                    continue
                if parsed is None or values.null_count:
                    return False
                actual, expected = (
                    from_arrow("", cast_to_polars_type(array, dtype)) for array in (values, parsed)
                )
                if not actual.eq_missing(expected).all():
                    return False
    except READ_ERRORS:
        return False  # a comparison of the rows reports the error
    return True
