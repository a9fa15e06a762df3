"""The Python API."""

from pudl_diff.api.functions import assert_same, compare_datasets, compare_tables, open_report
from pudl_diff.api.results import DatasetDiff, TableDiff

__all__ = [
    "DatasetDiff",
    "TableDiff",
    "assert_same",
    "compare_datasets",
    "compare_tables",
    "open_report",
]
