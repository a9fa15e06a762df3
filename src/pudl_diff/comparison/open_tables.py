"""Open both sides of a table, and decide which of their columns are compared."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pudl_diff.datasets.dataset import TableSource
from pudl_diff.engine import are_files_equal
from pudl_diff.parquet.file import FileLoader, ParquetFileInfo
from pudl_diff.parquet.footer import MAX_FOOTER_EXPANSION, locate_footer
from pudl_diff.parquet.pandas_metadata import UNNAMED_INDEX
from pudl_diff.parquet.table import Table, create_table_pair
from pudl_diff.parquet.types import get_type_category
from pudl_diff.utilities.memory import MemoryBudget

_INDEX_CHECK_BUDGET = MemoryBudget(100_000_000)


def estimate_footer_bytes(paths: Sequence[Path]) -> int:
    """Return an upper bound on the memory that the parsed footers of `paths` take."""
    try:
        return MAX_FOOTER_EXPANSION * sum(locate_footer(path).size_bytes for path in paths)
    except OSError:
        return 0  # opening the file raises an error that names it


def open_tables(
    sources: tuple[TableSource, TableSource],
    paths: tuple[list[Path], list[Path]],
    footer_cache_bytes: int,
    on_progress: Callable[[float], None],
) -> tuple[Table, Table]:
    """Read the footers of both sides. If their bytes are equal, one table is returned twice."""

    def open_files(side: int) -> list[ParquetFileInfo]:
        source, loader, files = sources[side], FileLoader(footer_cache_bytes), []
        for path, metadata in zip(paths[side], source.files, strict=True):
            for file in loader.open(
                path, str(source.root / metadata.name), source.parse_hive_partition_values(metadata)
            ):
                files.append(file)
                on_progress(0)
        return files

    left_files = open_files(0)
    is_same = partial(are_files_equal, report_progress=on_progress)
    if sources[0].has_same_partition_values(sources[1]) and all(map(is_same, *paths, strict=True)):
        table = Table(left_files)
        return table, table
    right_files = open_files(1)
    for files in (left_files, right_files):
        if any(file.stored_partition_values for file in files):
            from pudl_diff.parquet.stored_partitions import add_conflicting_partition_columns

            add_conflicting_partition_columns(files)
    return create_table_pair(left_files, right_files)


def has_unnamed_index(table: Table) -> bool:
    """Return whether a column of `table` is an unnamed pandas index of integers."""
    return (
        UNNAMED_INDEX in table.fields
        and get_type_category(table.fields[UNNAMED_INDEX].type) == "integer"
        and all(
            file.schema.pandas.has_unnamed_index
            for file in table.files
            if UNNAMED_INDEX in file.schema.fields or UNNAMED_INDEX in file.range_indexes
        )
    )


def exclude_row_numbers(left: Table, right: Table, key: Sequence[str]) -> tuple[Table, Table]:
    """Exclude an unnamed pandas integer index, unless it identifies the rows on both sides."""
    tables = left, right
    if left is right or UNNAMED_INDEX in key or not any(map(has_unnamed_index, tables)):
        return tables
    if any(UNNAMED_INDEX in t.fields and not has_unnamed_index(t) for t in tables):
        return tables  # the other side has an ordinary column of that name
    if not key and all(map(has_unnamed_index, tables)) and not any(map(_is_numbered, tables)):
        return tables
    return left.exclude_columns([UNNAMED_INDEX]), right.exclude_columns([UNNAMED_INDEX])


def _is_numbered(table: Table) -> bool:
    """Return whether the index is 0, 1, 2 and so on, through the table or through each file."""
    from pudl_diff.parquet.reader import TableReader
    from pudl_diff.utilities.arrays import POSITION_COLUMN

    index_table = table.exclude_columns(table.fields.keys() - {UNNAMED_INDEX})
    reader = TableReader(index_table, {UNNAMED_INDEX: "index"}, (), _INDEX_CHECK_BUDGET)
    for frame in reader.iter_frames(
        index_table.row_groups, index_table.fields, lambda frame: frame
    ):
        positions, index = frame[POSITION_COLUMN], frame["index"]
        row_group = index_table.row_groups[index_table.find_row_group_indices([positions[0]])[0]]
        row_indices = positions - (row_group.first_position - row_group.file_row_offset)
        # A file whose index is the default range stores none, which reads as null.
        if not ((index == positions).all() or (index == row_indices).all()):
            return False
    return True
