"""Identifying and naming the entities, such as plants, of a table's differing rows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing

import polars as pl

from pudl_diff.analysis.anomalies.foreign_keys import ParentOpener
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.roles import find_name_column, get_identifier_stem
from pudl_diff.dataset_report.profile import RowChange
from pudl_diff.dataset_report.scope import EntityColumn, EntityRows
from pudl_diff.engine import Side
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.rows import RowBatch, create_aliases
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.parquet.types import get_type_category
from pudl_diff.utilities.labels import MAX_LABEL_LENGTH, truncate_middle

_MAX_ENTITIES = 200
_MAX_PARENT_ROWS = 200_000


def find_entities(
    update: TableUpdate,
    table_name: str,
    samples: Mapping[RowChange, pl.DataFrame],
    open_parent: ParentOpener,
) -> Iterator[EntityColumn]:
    """Yield the entities of each column that identifies some.

    `samples` are uniform samples of the differing rows, with entity and category columns as text.
    """
    counts = {change: getattr(update.counts, change) for change in samples}
    is_sampled = any(rows.height < counts[change] for change, rows in samples.items())
    columns = next(iter(samples.values())).columns
    text_columns = [
        n for n in _list_text_columns(update.comparison.tables["right"]) if n in columns
    ]
    for column, (parent, target) in _find_references(update, table_name, text_columns).items():
        if column not in columns:
            continue
        name_column = find_name_column(column, text_columns, is_key=parent == table_name)
        rows = pl.concat(
            pl.DataFrame(
                {"id": frame[column], "name": frame[name_column] if name_column else None}
            ).with_columns(pl.col("name").cast(pl.String), weight=counts[change] / frame.height)
            for change, frame in samples.items()
        )
        entities = (
            rows.filter(pl.col("id").str.len_chars() <= MAX_LABEL_LENGTH)
            .group_by("id")
            .agg(pl.col("name").drop_nulls().first(), pl.col("weight").sum().round())
            .sort("weight", "id", descending=[True, False])
        )
        records = entities.head(_MAX_ENTITIES).rows()
        names = {id_: name for id_, name, _ in records if name}
        sides: list[Side] = ["right", "left"] if parent and parent != table_name else []
        for side in sides:
            if ids := [id_ for id_, _, _ in records if id_ not in names]:
                with open_parent(side, parent) as table:
                    names |= _read_names(update, table, target, ids) if table else {}
        names = {id_: truncate_middle(name, MAX_LABEL_LENGTH) for id_, name in names.items()}
        if records:
            yield EntityColumn(
                column=column,
                entity_type=(
                    target if get_identifier_stem(target) else f"{parent or table_name}.{target}"
                ),
                entity_count=entities.height,
                is_sampled=is_sampled,
                entities=[
                    EntityRows(id=id_, name=names.get(id_), row_count=int(weight))
                    for id_, _, weight in records
                ],
            )


def _find_references(
    update: TableUpdate, table_name: str, text_columns: list[str]
) -> dict[str, tuple[str, str]]:
    """Return the table that lists each column's entities, or "", and the column there.

    Of a composite key, only the first identifier counts: a generator's id is unique only within
    its plant. Any other identifier needs a name column.
    """
    roles, key = update.roles, update.comparison.spec.key
    identifiers = roles.list_columns("entity")
    references = {n: ("", n) for n in identifiers if find_name_column(n, text_columns)}
    if first := next((name for name in key if name in identifiers), None):
        references[first] = (table_name if len(key) == 1 else "", first)
    declared = update.declared[1] or update.declared[0]
    # The shortest foreign key comes last, so that it overrides the others.
    for foreign_key in sorted(declared.foreign_keys if declared else [], key=lambda k: -len(k[0])):
        pairs = zip(foreign_key.columns, foreign_key.target_columns, strict=False)
        if pair := next((pair for pair in pairs if pair[0] in identifiers), None):
            parent = foreign_key.table or (table_name if pair[0] == pair[1] else "")
            if parent:
                references[pair[0]] = (parent, pair[1])
    return references


def _read_names(update: TableUpdate, table: Table, column: str, ids: list[str]) -> dict[str, str]:
    """Return the names that the parent `table` has for `ids` in `column`, unless it is large."""
    table = table.exclude_columns(table.unreadable_columns)
    name_column = find_name_column(column, _list_text_columns(table), is_key=True)
    if not name_column or column not in table.fields or table.row_count > _MAX_PARENT_ROWS:
        return {}
    aliases = create_aliases(table.fields)

    def select_names(frame: pl.DataFrame) -> list[tuple[str, str]]:
        rows = RowBatch(frame, aliases)
        values, names = (cast_to_text(rows.get_column(name)) for name in (column, name_column))
        mask = values.is_in(ids) & (names != "")
        return list(zip(values.filter(mask), names.filter(mask), strict=True))

    reader = TableReader(table, aliases, (), update.comparison.budget)
    with closing(
        reader.iter_frames(table.row_groups, [column, name_column], select_names)
    ) as parts:
        pairs = {pair for part in parts for pair in part}
    # An id with several names is not what `name_column` names.
    name_counts = Counter(id_ for id_, _ in pairs)
    return {id_: name for id_, name in pairs if name_counts[id_] == 1}


def _list_text_columns(table: Table) -> list[str]:
    return [name for name, field in table.fields.items() if get_type_category(field.type) == "text"]
