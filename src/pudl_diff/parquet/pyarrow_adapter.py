"""The only user of `ParquetFile.reader`, which is private to pyarrow.

The public API selects columns by dotted path, which is ambiguous, and not by leaf index.
"""

from collections.abc import Iterator, Sequence
from typing import Any

_MIN_THREADED_BATCH_ROWS = 1024


class LeafReader:
    """Decodes the leaf columns of an open `pyarrow.parquet.ParquetFile` by index."""

    def __init__(self, parquet_file: Any) -> None:
        self._reader = parquet_file.reader

    def iter_batches(
        self, batch_rows: int, row_group_indices: Sequence[int], leaf_indices: Sequence[int]
    ) -> Iterator[Any]:
        """Yield record batches of at most `batch_rows` rows."""
        yield from self._reader.iter_batches(
            batch_rows,
            row_group_indices,
            column_indices=leaf_indices,
            use_threads=batch_rows >= _MIN_THREADED_BATCH_ROWS,
        )

    def read_row_groups(self, row_group_indices: Sequence[int], leaf_indices: Sequence[int]) -> Any:
        """Return the row groups as one Arrow table, decoded on the calling thread."""
        return self._reader.read_row_groups(row_group_indices, leaf_indices, use_threads=False)
