"""Pairing dropped tables with new ones, as the rules state or as their contents suggest."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.config.options import DiffOptions
from pudl_diff.config.rules import Rules, matches_table_pattern
from pudl_diff.dataset_report.dataset import TableRename
from pudl_diff.errors import DatasetError

if TYPE_CHECKING:
    from pudl_diff.analysis.row_sketch import RowSketch
    from pudl_diff.comparison.unmatched_tables import TableShape, UnmatchedTableReader
    from pudl_diff.datasets.dataset import TableSource

_MIN_SHARED_COLUMN_FRACTION = 0.8
_MIN_SUBSET_COLUMN_FRACTION = 2 / 3
_MIN_SHARED_ROWS = 3
_MIN_FRACTION_OF_SMALLER_TABLE = 0.7
_MIN_FRACTION_OF_LARGER_TABLE = 0.5
_MIN_KAPPA = 0.6
_MIN_SCORE_MARGIN = 0.05


def list_stated_renames(
    left_names: Collection[str], right_names: Collection[str], options: DiffOptions
) -> list[TableRename]:
    """Return each `renamed_from` that names a left-only table for a right-only one.

    Raises:
        DatasetError: Two tables have the same `renamed_from`.
    """
    renames: dict[str, TableRename] = {}
    for name in sorted(name for name in right_names if name not in left_names):
        left_name = options.resolve_table_rule(name).renamed_from
        if left_name is None or left_name not in left_names or left_name in right_names:
            continue
        if left_name in renames:
            raise DatasetError(
                f"renamed_from = {left_name!r} applies to both {renames[left_name].right!r} and "
                f"{name!r}: set it for one table only"
            )
        renames[left_name] = TableRename(left=left_name, right=name, is_inferred=False)
    return list(renames.values())


def infer_renames(
    dropped: Iterable[TableShape],
    new: Iterable[TableShape],
    options: DiffOptions,
    reader: UnmatchedTableReader,
) -> list[TableRename]:
    """Pair tables that share most columns and most rows, unless another pairing is as good.

    They must share more rows than the distributions of their values predict.
    Rows are read only for tables whose footers match, once for each set of shared columns.
    """
    sources: dict[str, TableSource] = {}

    @cache
    def read_sketch(name: str, columns: tuple[str, ...]) -> RowSketch | None:
        return reader.read_sketch(sources[name], columns)

    scores: dict[tuple[str, str], float] = {}
    for left, right in product(dropped, new):
        names = left.source.name, right.source.name
        columns, column_fraction = _match_shapes(left, right, options)
        if not columns:
            continue
        from pudl_diff.analysis.row_sketch import compare_row_sketches

        sources.update(zip(names, (left.source, right.source), strict=True))
        left_sketch, right_sketch = (read_sketch(name, columns) for name in names)
        if left_sketch is None or right_sketch is None:
            continue
        shared_count, *counts, chance = compare_row_sketches(left_sketch, right_sketch)
        kappa = compute_kappa(shared_count, min(counts), chance)
        if kappa >= _MIN_KAPPA and shared_count >= max(
            _MIN_SHARED_ROWS,
            _MIN_FRACTION_OF_SMALLER_TABLE * min(counts),
            _MIN_FRACTION_OF_LARGER_TABLE * max(counts),
        ):
            scores[names] = column_fraction * shared_count / max(counts)
    return [
        TableRename(left=names[0], right=names[1], is_inferred=True)
        for names, score in scores.items()
        if all(
            score - other_score >= _MIN_SCORE_MARGIN
            for other_names, other_score in scores.items()
            if len({*names, *other_names}) == 3  # the two pairs have one table in common
        )
    ]


def adapt_options(options: DiffOptions, rename: TableRename) -> DiffOptions:
    """Return `options` with the rules for the right name also applying to the left name."""
    rules = Rules(
        tables={
            "*": options.resolve_table_rule(rename.left),
            rename.left: options.resolve_table_rule(rename.right),
        },
        expected=[
            rule.model_copy(update={"table": rename.left})
            if matches_table_pattern(rule.table, rename.right)
            else rule
            for rule in options.rules.expected
        ],
    )
    return options.model_copy(update={"rules": rules})


def _match_shapes(
    left: TableShape, right: TableShape, options: DiffOptions
) -> tuple[tuple[str, ...], float]:
    """Return the shared columns and their fraction of the wider table, or none for a mismatch."""
    shorter, longer = sorted((left.row_count, right.row_count))
    ignored = {
        name
        for t in (left, right)
        for name in options.resolve_table_rule(t.source.name).list_ignored_columns(t.columns)
    }
    left_columns, right_columns = left.columns - ignored, right.columns - ignored
    shared = left_columns & right_columns
    if not shared or shorter < max(_MIN_SHARED_ROWS, _MIN_FRACTION_OF_LARGER_TABLE * longer):
        return (), 0
    fraction = len(shared) / max(len(left_columns), len(right_columns))
    is_subset = shared in (left_columns, right_columns)
    min_fraction = _MIN_SUBSET_COLUMN_FRACTION if is_subset else _MIN_SHARED_COLUMN_FRACTION
    # Different tables about the same entities agree on their keys.
    declared = filter(None, (left.source.declared, right.source.declared))
    is_key_only = shared <= {name for schema in declared for name in schema.key}
    if fraction < min_fraction or (fraction < 1 and is_key_only):
        return (), 0
    return tuple(sorted(shared)), fraction
