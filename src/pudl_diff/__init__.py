"""A fast, exact diff of Parquet datasets in bounded memory.

The API is imported lazily, so importing the package loads no third-party library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pudl_diff._version import __version__
from pudl_diff.errors import DatasetError, PudlDiffError, ReportError, SettingsError

if TYPE_CHECKING:
    from pudl_diff.api import (
        DatasetDiff,
        TableDiff,
        assert_same,
        compare_datasets,
        compare_tables,
        open_report,
    )
    from pudl_diff.api.history import BuildHistory, open_history

__all__ = [
    "BuildHistory",
    "DatasetDiff",
    "DatasetError",
    "PudlDiffError",
    "ReportError",
    "SettingsError",
    "TableDiff",
    "__version__",
    "assert_same",
    "compare_datasets",
    "compare_tables",
    "open_history",
    "open_report",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    is_history = name in ("BuildHistory", "open_history")
    return getattr(import_module("pudl_diff.api.history" if is_history else "pudl_diff.api"), name)


def __dir__() -> list[str]:
    return __all__
