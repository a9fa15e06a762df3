"""The changes that every PUDL build makes, which are expected without a rules file."""

from pudl_diff.config.rules import ChangeKind, ExpectedChange

STAMPED_TABLE = "core_pudl__codes_datasources"
STAMPED_TABLE_KEY = ("datasource",)
STAMPED_COLUMNS = ("pudl_version", "pudl_git_sha", "pudl_git_tag")
"""The columns of `STAMPED_TABLE` into which every PUDL build or deploy writes its version."""
DEFAULT_REASON = "each PUDL build writes its own version"
_DEFAULT_CHANGES: tuple[ChangeKind, ...] = (
    "values_changed",
    "column_added",
    "column_removed",
    "dtype_changed",
)


def get_default_rules(table_name: str) -> dict[int, ExpectedChange]:
    """Return the built-in rules of a table, under negative indices that no rules file has."""
    if table_name != STAMPED_TABLE:
        return {}
    return {
        -number: ExpectedChange(
            table=table_name, change=change, columns=list(STAMPED_COLUMNS), reason=DEFAULT_REASON
        )
        for number, change in enumerate(_DEFAULT_CHANGES, 1)
    }
