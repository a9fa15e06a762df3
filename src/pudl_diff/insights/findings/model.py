"""The `Finding` type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pudl_diff.dataset_report.table import WarningKind

type FindingKind = Literal[
    "error",
    "warning",
    # Rows
    "rows_not_compared",
    "rows_removed",
    "rows_added",
    "rows_changed",
    "multiplicity_changed",
    "upper_bound",
    # Column values
    "dominant_column",
    "values_changed",
    "other_changed_columns",
    "co_changed_columns",
    "differing_columns",
    "distribution_changed",
    # Inferred pairs of removed and added rows
    "rows_moved",
    "rows_edited",
    "values_edited",
    "rows_unpaired",
    "suggested_key",
    # Schema
    "column_renamed",
    "columns_removed",
    "columns_added",
    "type_changed",
    "nullability_changed",
    "descriptor_changed",
    # Other tables
    "table_renamed",
    "origin",
    "changed_ancestor",
    "history",
    # Rules and keys
    "expected_change",
    "limit_exceeded",
    "unexpected_change",
    "key_violation",
    # What the comparison left out
    "no_rows_selected",
    "ignored_columns",
    "column_tolerances",
    "within_tolerance",
]


@dataclass(frozen=True)
class Finding:
    """One statement about a table. Select findings by `kind` and `columns`, never by `text`."""

    kind: FindingKind
    text: str
    """The sentence, as plain text that the renderer must escape."""
    columns: Sequence[str] = ()
    """The exact names of the columns that it is about, if any."""
    warning_kind: WarningKind | None = None
    """Set if `kind` is `warning`."""
