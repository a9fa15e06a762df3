"""Describing for whom a table changed: concentrations of differing rows, and their entities."""

import logging
from collections.abc import Iterator

import polars as pl

from pudl_diff.analysis.anomalies.foreign_keys import ParentOpener
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.concentration import ConcentrationFinder
from pudl_diff.analysis.entities import find_entities
from pudl_diff.dataset_report.profile import CHANGE_COLUMN, LEFT_PREFIX, RIGHT_PREFIX, RowChange
from pudl_diff.dataset_report.scope import ChangeScope
from pudl_diff.errors import is_failure
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.parquet.types import get_type_category

logger = logging.getLogger(__name__)

_PREFIXES: dict[RowChange, str] = {
    "added": RIGHT_PREFIX,
    "changed": LEFT_PREFIX,
    "removed": LEFT_PREFIX,
}


def find_change_scope(
    update: TableUpdate, table_name: str, open_parent: ParentOpener, is_filtered: bool
) -> ChangeScope:
    """Return the scope of `update`. After a failure, return what was found before it."""
    scope = ChangeScope()
    try:
        if samples := dict(_select_samples(update)):
            finder = ConcentrationFinder(update, is_filtered)
            found = (finder.find_concentration(*item) for item in samples.items())
            scope.concentrations.extend(filter(None, found))
            scope.entity_columns.extend(find_entities(update, table_name, samples, open_parent))
    except BaseException as error:  # the comparison's results must survive any failure here
        if not is_failure(error):
            raise
        logger.info("find_change_scope failed for %s", table_name, exc_info=True)
    return scope


def _select_samples(update: TableUpdate) -> Iterator[tuple[RowChange, pl.DataFrame]]:
    """Yield the uniform sample of each kind of change, with its label columns as text."""
    tables, sample = update.comparison.tables.values(), update.sample
    # Equal values of different types, such as 3 and 3.0, have different text.
    names = [
        name
        for name in update.roles.list_columns("entity", "category")
        if len({get_type_category(table.fields[name].type) for table in tables}) == 1
    ]
    if sample is None or not names:
        return
    for change, prefix in _PREFIXES.items():
        if count := update.profile.sampled.get(change):
            indices = (sample[CHANGE_COLUMN] == change).arg_true().head(count)
            yield (
                change,
                pl.DataFrame({n: cast_to_text(sample[prefix + n][indices]) for n in names}),
            )
