"""Compare the rows of two local tables. The engine knows nothing of PUDL or of reports.

Other packages import only from this module. `TableComparison` loads on first use, so that a
comparison of equal files does not import Polars.
"""

from typing import TYPE_CHECKING, Any

from pudl_diff.engine.equal_bytes import are_files_equal
from pudl_diff.engine.spec import (
    SIDES,
    STAGE_NAMES,
    ComparisonSpec,
    DiffResult,
    RowCounts,
    Side,
    Sink,
    StageName,
    Tolerance,
)

if TYPE_CHECKING:
    from pudl_diff.engine.comparison import TableComparison

__all__ = [
    "SIDES",
    "STAGE_NAMES",
    "ComparisonSpec",
    "DiffResult",
    "RowCounts",
    "Side",
    "Sink",
    "StageName",
    "TableComparison",
    "Tolerance",
    "are_files_equal",
]


def __getattr__(name: str) -> Any:
    if name != "TableComparison":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pudl_diff.engine.comparison import TableComparison

    return TableComparison
