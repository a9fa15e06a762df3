"""Mappings: functions from old to new values that explain most of a difference."""

from typing import Literal

from pudl_diff.config.rules import ReportModel

type MappingKind = Literal["renumbered", "recoded", "shifted", "swapped"]


class InferredMapping(ReportModel):
    """One inferred mapping. It changes neither the counts nor the verdict. Values are text."""

    kind: MappingKind
    columns: list[str]
    """The mapped column, or the two swapped columns."""
    is_key: bool = False
    """Whether the column is in the key, so that the comparison matched unrelated rows or none."""
    row_count: int
    """The examined rows whose value the mapping changes."""
    is_sampled: bool = False
    """Whether every figure here, and the crosswalk, describes a sample of the rows."""
    value_count: int = 0
    """The old values that map to a different value."""
    examples: list[tuple[str | None, str | None]] = []
    """The most frequent pairs of an old and a new value."""
    parent_column: str | None = None
    """The column within each of whose values ids were renumbered, or that limits a shift."""
    parent_values: list[str | None] = []
    """The values of `parent_column` whose rows were shifted."""
    shift_seconds: float | None = None
    group_count: int = 0
    """The distinct old ids, whether or not they changed."""
    merge_count: int = 0
    """New ids that are the most frequent new id of several old ids."""
    split_count: int = 0
    """Old ids that are the most frequent old id of several new ids."""
    regrouped_row_count: int = 0
    """Rows that changed group: a one-to-one renumbering does not explain their new id."""
    regrouped_id_count: int = 0
    """Old ids that were merged into another, or split."""
    explained_columns: list[str] = []
    """The columns in which the mapping explains nearly every difference."""
    residual_counts: tuple[int, int] | None = None
    """For a key, the left and the right rows that have no equal row after all mappings."""
    residual_keys: tuple[list[list[str | None]], list[list[str | None]]] = ([], [])
    """The keys of the first of those rows, as each side stores them."""
