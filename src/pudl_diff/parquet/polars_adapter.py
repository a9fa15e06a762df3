"""The only user of `register_io_source`, which Polars marks as unstable.

`scan_parquet` can't replace it for files that only pyarrow decodes correctly.
"""

from collections.abc import Callable, Iterable, Iterator

import polars as pl
from polars.io.plugins import register_io_source


def scan_frames(
    generate_frames: Callable[[], Iterable[pl.DataFrame]], schema: pl.Schema
) -> pl.LazyFrame:
    """Return a lazy frame that calls `generate_frames` each time it is collected."""

    def apply_query(
        columns: list[str] | None, predicate: pl.Expr | None, max_rows: int | None, _: object
    ) -> Iterator[pl.DataFrame]:
        for frame in generate_frames():
            rows = frame if max_rows is None else frame.head(max_rows)
            max_rows = None if max_rows is None else max_rows - rows.height
            rows = rows if predicate is None else rows.filter(predicate)
            yield rows if columns is None else rows.select(columns)
            if max_rows == 0:
                return

    return register_io_source(apply_query, schema=schema)
