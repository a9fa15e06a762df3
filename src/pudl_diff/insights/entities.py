"""The entities, such as plants, that a build's differences affect, across its tables."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.scope import EntityColumn, EntityRows
from pudl_diff.insights.findings.columns import format_value
from pudl_diff.insights.findings.concentration import is_explained_by_mapping
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

_MAX_SUMMARY_ENTITIES = 3
_MAX_FEW_ENTITIES = 3
_MIN_ROWS = 2
_MIN_SHARE = 0.1
_MIN_RATIO_TO_MEAN = 3


@dataclass(frozen=True)
class AffectedEntity:
    """A plant, a utility or another entity that has differing rows."""

    entity_type: str
    """The column that identifies it, as named in the table that foreign keys refer to."""
    id: str
    name: str | None
    row_counts: dict[str, int]
    """Its added, changed and removed rows by table, the most first. A table records 200 entities
    of a type at most."""
    is_sampled: bool
    """Whether a count is an estimate from a sample."""
    is_prominent: bool
    """Whether it has a disproportionate share of the differing rows in some table, other
    than by a change of its id."""

    @property
    def row_count(self) -> int:
        """Its differing rows in all tables."""
        return sum(self.row_counts.values())

    @property
    def label(self) -> str:
        """Its name if known, and its id."""
        label = f"{format_label(self.entity_type)} {format_value(self.id)}"
        return f"{format_label(self.name)} ({label})" if self.name else label

    @property
    def extent(self) -> str:
        """Its differing rows, such as `about 1,200 rows`."""
        return f"{'about ' if self.is_sampled else ''}{format_count(self.row_count, 'row')}"


def list_affected_entities(
    report: PudlDiffReport, profiles: Mapping[str, TableProfile]
) -> list[AffectedEntity]:
    """Return the entities that `profiles` record, those with the most differing rows first."""
    records = defaultdict(list)
    for table, profile in sorted(profiles.items()):
        for column in profile.scope.entity_columns:
            if not is_explained_by_mapping(profile, column.column):
                for rows in column.entities:
                    records[column.entity_type, rows.id].append((table, column, rows))
    entities = []
    for (entity_type, id_), items in records.items():
        counts = Counter[str]()
        for table, _, rows in items:
            # Two columns of one row can refer to the same entity, so their counts don't add up.
            counts[table] = max(counts[table], rows.row_count)
        entities.append(
            AffectedEntity(
                entity_type,
                id_,
                name=next((rows.name for _, _, rows in items if rows.name), None),
                row_counts=dict(counts.most_common()),
                is_sampled=any(column.is_sampled for _, column, _ in items),
                is_prominent=any(
                    _is_prominent(report, table, column, rows)
                    and not _is_edited(profiles[table], column.column)
                    for table, column, rows in items
                ),
            )
        )
    return sorted(entities, key=lambda e: (-e.row_count, not e.name, e.entity_type, e.id))


def describe_prominent_entities(entities: Sequence[AffectedEntity]) -> list[str]:
    """Return a line for each of the first prominent entities that has a name or several tables."""
    selected = [
        entity
        for entity in entities
        if entity.is_prominent
        and entity.row_count >= _MIN_ROWS
        and (entity.name or len(entity.row_counts) > 1)
    ]
    return [
        f"{entity.label}: {entity.extent} in {format_list(list(entity.row_counts), 2)}"
        for entity in selected[:_MAX_SUMMARY_ENTITIES]
    ]


def _is_edited(profile: TableProfile, name: str) -> bool:
    """Return whether ids in the column `name` changed, which its own finding already states."""
    pair_columns = profile.inferred_pairs.columns if profile.inferred_pairs else []
    return any(column.name == name for column in (*profile.columns, *pair_columns))


def _is_prominent(
    report: PudlDiffReport, table: str, column: EntityColumn, entity: EntityRows
) -> bool:
    rows = report.tables[table].rows
    if rows is None:
        return False
    differing_count = sum(rows) - rows.unchanged
    if column.entity_count <= _MAX_FEW_ENTITIES:
        return differing_count < rows.unchanged
    share = entity.row_count / differing_count
    return share >= max(_MIN_SHARE, _MIN_RATIO_TO_MEAN / column.entity_count)
