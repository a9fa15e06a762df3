"""The models of a profile that say which values and entities the differing rows have."""

from typing import Literal

from pudl_diff.config.rules import ReportModel


class Concentration(ReportModel):
    """A few values of one column that nearly all rows of one kind of change have."""

    change: Literal["added", "changed", "removed"]
    column: str
    values: list[str | None]
    """The most frequent first."""
    row_count: int
    """How many of the examined rows have one of `values`."""
    examined_count: int
    """If below the table's count of this kind of change, the size of a uniform sample."""
    left_row_count: int | None = None
    """All rows on the left that have one of `values`. Null if they were not counted exactly."""
    right_row_count: int | None = None


class EntityRows(ReportModel):
    """One entity's differing rows in one table."""

    id: str
    name: str | None = None
    row_count: int


class EntityColumn(ReportModel):
    """The entities, such as plants, that one column of the differing rows identifies."""

    column: str
    entity_type: str
    """Equal across tables for the same entities: the column that a foreign key refers to, or else
    `column`. A generic name such as `id` is prefixed with its table."""
    entity_count: int
    """The distinct ids in the examined rows."""
    is_sampled: bool = False
    """Whether the row counts are estimates from a sample, which can miss entities."""
    entities: list[EntityRows]
    """At most 200, those with the most differing rows first."""


class ChangeScope(ReportModel):
    """Where a table's differing rows are concentrated, and which entities they belong to."""

    concentrations: list[Concentration] = []
    entity_columns: list[EntityColumn] = []
