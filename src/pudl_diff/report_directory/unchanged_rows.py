"""Read unchanged rows, which no report contains, from a compared table that still exists."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import polars as pl

from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.config import defaults
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.dataset import TableSource, open_dataset
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.datasets.identity import (
    Strictness,
    is_identifiable,
    is_same_build,
    was_written_since,
)
from pudl_diff.datasets.root import Root
from pudl_diff.errors import DatasetError, PudlDiffError, format_error
from pudl_diff.parquet.file import FileLoader
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.rows import RowBatch, create_aliases
from pudl_diff.parquet.table import Table
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.arrays import POSITION_COLUMN
from pudl_diff.utilities.memory import MemoryBudget

MAX_ROWS = 10_000

_MAX_OVERSAMPLING_FACTOR = 20


def read_unchanged_rows(saved: SavedReport, name: str, limit: int = MAX_ROWS) -> pl.DataFrame:
    """Return the unchanged rows of table `name`, or a uniform sample of about `limit` of them.

    They are read from a side that is still the compared build, preferably a local one. A renamed
    column has its right name.

    Raises:
        DatasetError: The rows weren't compared, or neither side is usable.
    """
    if saved.report.tables[name].rows is None:
        raise DatasetError(f"The rows of {name} weren't compared")
    datasets = {"right": saved.report.right_dataset, "left": saved.report.left_dataset}
    error_messages = []
    for side in sorted(datasets, key=lambda side: "://" in datasets[side].root):
        try:
            return _read_side(saved, name, side, limit)
        except (PudlDiffError, pl.exceptions.PolarsError) as error:
            error_messages.append(f"On the {side}: {format_error(error)}")
    raise DatasetError(". ".join(error_messages))


def _read_side(saved: SavedReport, name: str, side: str, limit: int) -> pl.DataFrame:
    table = saved.report.tables[name]
    assert table.rows and table.row_diff
    source = _find_compared_source(saved, name, side)
    is_left = side == "left"
    row_file = table.row_diff.left_only_parquet if is_left else table.row_diff.right_only_parquet
    differing_row_count = table.rows.changed + (table.rows.removed if is_left else table.rows.added)
    with DownloadCache() as cache, create_scratch_directory() as scratch:
        differing = row_file and Table.from_file(
            saved.fetch_local_file(row_file.path, Path(scratch))
        )
        if (stored_count := differing.row_count if differing else 0) != differing_row_count:
            raise DatasetError(
                f"The {side} row file of {name} is capped by max_output_rows at "
                f"{stored_count:,} of {differing_row_count:,} rows"
            )
        loader = FileLoader()
        original = Table(
            [
                file_info
                for file, path in zip(source.files, cache.fetch_table(source), strict=True)
                for file_info in loader.open(path, "", source.parse_hive_partition_values(file))
            ],
            differing.column_types if differing else {},
        )
        # The row file omits the columns that the comparison excluded.
        columns = list((differing or original).fields)
        aliases = create_aliases(original.fields)
        right_names = _get_right_names(table) if is_left else {}
        predicate = RowPredicate(table.applied_where) if table.applied_where else None
        left_names = {right: left for left, right in right_names.items()}
        predicate_columns = (
            {c: left_names.get(c, c) for c in predicate.columns} if predicate else {}
        )
        required_columns = {*columns, *predicate_columns.values()}
        if missing := sorted(required_columns - aliases.keys()):
            raise DatasetError(f"{source.recorded_path} no longer has the column {missing[0]!r}")
        predicate_aliases = {name: aliases[stored] for name, stored in predicate_columns.items()}

        compared_row_count = table.rows.unchanged + differing_row_count
        population = max(table.rows.unchanged, compared_row_count / _MAX_OVERSAMPLING_FACTOR, 1)
        is_sampled = pl.col(POSITION_COLUMN).hash() / 2.0**64 <= limit / population
        matching_row_counts = []

        def sample_batch(frame: pl.DataFrame) -> pl.DataFrame:
            if predicate:
                frame = frame.filter(predicate.evaluate(RowBatch(frame, predicate_aliases)))
            matching_row_counts.append(len(frame))
            return frame.filter(is_sampled)

        original = original.exclude_columns(aliases.keys() - required_columns)
        rows = _read_filtered_rows(original, aliases, sample_batch)
        if (row_count := sum(matching_row_counts)) != compared_row_count:
            raise DatasetError(
                f"{source.recorded_path} has {row_count:,} rows to compare; "
                f"the report records {compared_row_count:,}"
            )
        if differing:
            rows = _subtract_rows(rows, differing, aliases)
    rows = rows.select(aliases[column] for column in columns)
    rows.columns = [right_names.get(column, column) for column in columns]
    return rows


def _get_right_names(table: TableDiffReport) -> dict[str, str]:
    """Return the right name of each renamed column, by its left name."""
    renames = table.schema_diff.renamed_columns if table.schema_diff else []
    return {rename.left: rename.right for rename in renames}


def _find_compared_source(saved: SavedReport, name: str, side: str) -> TableSource:
    """Return the source of table `name` on `side`, if it still matches the report."""
    report, table = saved.report, saved.report.tables[name]
    info, table_name, size_bytes = (
        (report.left_dataset, table.left_table_name, table.left_table_bytes)
        if side == "left"
        else (report.right_dataset, table.right_table_name, table.right_table_bytes)
    )
    dataset = open_dataset(Root.at(info.root))
    if dataset.error:
        raise DatasetError(dataset.error)
    source = dataset.tables.get(table_name)
    if not is_same_build(dataset.info, info, Strictness.SAME_ID):
        raise DatasetError(
            f"{info.root} now contains another build: id {dataset.info.id}, expected {info.id}"
        )
    if source is None or source.size_bytes != size_bytes:
        actual = f"has {source.size_bytes} bytes" if source else "is missing"
        raise DatasetError(
            f"{info.root} now contains another build: {table_name} {actual}, "
            f"expected {size_bytes} bytes"
        )
    if was_written_since(source, datetime.fromisoformat(report.created).timestamp()):
        raise DatasetError(f"{source.recorded_path} was written after the report")
    if not is_identifiable(dataset):
        raise DatasetError(f"{info.root} has no build id to verify that it is the compared build")
    return source


def _read_filtered_rows(
    table: Table, aliases: dict[str, str], filter_batch: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    """Concatenate `filter_batch(batch)` for each batch, without loading all of `table`."""
    reader = TableReader(table, aliases, (), MemoryBudget(defaults.DEFAULT_MEMORY_LIMIT))
    frames = reader.iter_frames(table.row_groups, table.fields, filter_batch)
    return pl.concat([reader.create_empty_frame(), *frames]).drop(POSITION_COLUMN)


def _subtract_rows(rows: pl.DataFrame, differing: Table, aliases: dict[str, str]) -> pl.DataFrame:
    """Return the multiset difference of `rows` and `differing`."""
    columns = [aliases[name] for name in differing.fields]
    equal_rows = _read_filtered_rows(
        differing, aliases, lambda frame: frame.join(rows, columns, "semi", nulls_equal=True)
    )
    # One occurrence of a duplicate row can be unchanged while another is removed.
    occurrence = pl.int_range(pl.len()).over(columns).alias("occurrence")
    return (
        rows.with_columns(occurrence)
        .join(
            equal_rows.with_columns(occurrence), [*columns, "occurrence"], "anti", nulls_equal=True
        )
        .drop("occurrence")
    )
