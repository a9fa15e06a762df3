"""Decoded rows whose columns are addressed by their real names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from pudl_diff.parquet.frames import filter_frame, split_frame
from pudl_diff.utilities.arrays import POSITION_COLUMN, Indices, Mask


def create_aliases(names: Iterable[str]) -> dict[str, str]:
    """Return an alias for each column name. Polars would take a name such as `*` for a pattern."""
    return {name: f"c{index}" for index, name in enumerate(dict.fromkeys(names))}


@dataclass(frozen=True)
class RowBatch:
    """Rows of one table. Only the code that decoded them uses `frame` and `aliases` directly."""

    frame: pl.DataFrame
    aliases: Mapping[str, str]

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.frame.height

    @property
    def positions(self) -> Indices:
        """Each row's index in its table."""
        return self.frame[POSITION_COLUMN].to_numpy()

    def get_column(self, name: str) -> pl.Series:
        """Return the values of the column `name` as an unnamed series, safe for any operation."""
        return self.frame[self.aliases[name]].alias("")

    def get_columns(self, prefix: str = "") -> list[pl.Series]:
        """Return every decoded column, with `prefix` before its name."""
        columns = {column.name: column for column in self.frame.get_columns()}
        return [
            columns[alias].alias(prefix + name)
            for name, alias in self.aliases.items()
            if alias in columns
        ]

    def filter(self, mask: Mask) -> Self:
        """Return the rows where `mask` is true."""
        return replace(self, frame=filter_frame(self.frame, mask))

    def take(self, indices: Indices) -> Self:
        """Return the rows at `indices` of this batch."""
        return replace(self, frame=self.frame[indices])

    def head(self, row_count: int) -> Self:
        """Return the first `row_count` rows."""
        return replace(self, frame=self.frame.head(row_count))

    def split(self, max_bytes: int) -> Iterator[Self]:
        """Yield the rows in batches of about `max_bytes` at most."""
        return (replace(self, frame=frame) for frame in split_frame(self.frame, max_bytes))
