"""Compare the source DOIs, value constraints and descriptions of two descriptors."""

from collections.abc import Iterable, Iterator

from pudl_diff.dataset_report.dataset import MetadataChange
from pudl_diff.dataset_report.table import TableDiffReport
from pudl_diff.datasets.descriptor import DeclaredColumn, Descriptor, Resource

type _Properties = dict[str, str | None]


def compare_metadata(
    left: Descriptor | None, right: Descriptor | None, tables: Iterable[TableDiffReport]
) -> Iterator[MetadataChange]:
    """Yield the changed DOIs, then the changes in `tables` that `descriptor_changes` omits."""
    if left is None or right is None or left.generated or right.generated:
        return
    for source in left.source_dois | right.source_dois:
        old, new = left.source_dois.get(source), right.source_dois.get(source)
        if old != new:
            yield MetadataChange(aspect="doi", source=source, left=old, right=new)
    left_resources, right_resources = ({r.name: r for r in d.resources} for d in (left, right))
    for table in tables:
        left_resource = left_resources.get(table.left_table_name)
        right_resource = right_resources.get(table.right_table_name)
        if left_resource and right_resource:
            for column, before, after in _pair_properties(left_resource, right_resource, table):
                for aspect in before | after:
                    if (old := before.get(aspect)) != (new := after.get(aspect)):
                        yield MetadataChange(
                            aspect=aspect,
                            table=table.left_table_name,
                            column=column,
                            left=old,
                            right=new,
                        )


def _pair_properties(
    left: Resource, right: Resource, table: TableDiffReport
) -> Iterator[tuple[str | None, _Properties, _Properties]]:
    """Yield the properties of both sides for the table, then for each shared column."""
    yield None, {"description": left.description}, {"description": right.description}
    if left.declared and right.declared:
        renames = table.schema_diff.renamed_columns if table.schema_diff else []
        names = {rename.left: rename.right for rename in renames}
        left_fields = {names.get(field.name, field.name): field for field in left.declared.fields}
        for field in right.declared.fields:
            if (left_field := left_fields.get(field.name)) and left_field != field:
                yield field.name, _get_properties(left_field), _get_properties(field)


def _get_properties(column: DeclaredColumn) -> _Properties:
    constraints = column.constraints.model_dump(exclude_none=True) if column.constraints else {}
    return {"description": column.description} | {
        name: str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for name, value in constraints.items()
        if name not in ("required", "enum") and value is not False
    }
