"""Pairing dropped tables with new ones, as the rules state or as their contents suggest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from pudl_diff.analysis.chance import compute_kappa
from pudl_diff.config.options import DiffOptions
from pudl_diff.config.rules import Rules, matches_table_pattern
from pudl_diff.dataset_report.dataset import TableRename
from pudl_diff.errors import DatasetError
from pudl_diff.utilities.candidates import find_candidate_pairs

if TYPE_CHECKING:
    from pudl_diff.analysis.row_sketch import RowSketch
    from pudl_diff.comparison.unmatched_tables import TableShape, UnmatchedTableReader

_MIN_SHARED_COLUMN_FRACTION = 0.8
_MIN_SUBSET_COLUMN_FRACTION = 2 / 3
_MIN_SHARED_ROWS = 3
_MIN_FRACTION_OF_SMALLER_TABLE = 0.7
_MIN_FRACTION_OF_LARGER_TABLE = 0.5
_MIN_KAPPA = 0.6
_MIN_SCORE_MARGIN = 0.05
_MAX_CANDIDATES = 4
_MAX_CHANGED_COLUMN_FRACTION = 1 / 3
_CHANGED_COLUMN_WEIGHT = 0.5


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

    Rows are read only for tables whose footers may match. An index of their sketches gives each
    table a few candidates, so the cost is linear in the number of tables.
    """
    sides = list(dropped), list(new)
    shapes = {shape.source.name: shape for side in sides for shape in side}
    columns = {
        name: shape.columns.difference(
            options.resolve_table_rule(name).list_ignored_columns(shape.columns)
        )
        for name, shape in shapes.items()
    }

    @cache
    def read_sketch(name: str, names: tuple[str, ...]) -> RowSketch | None:
        return reader.read_sketch(shapes[name].source, names)

    def list_tokens(
        side: Sequence[TableShape], other_side: Sequence[TableShape]
    ) -> dict[str, Iterable[int]]:
        # The row counts of a pair are within a factor of 2, so their bit lengths are within 1.
        available = {
            (column, shape.row_count.bit_length() + offset)
            for shape in other_side
            for column in shape.columns
            for offset in (-1, 0, 1)
        }
        tokens: dict[str, Iterable[int]] = {}
        for shape in side:
            name, bit_length = shape.source.name, shape.row_count.bit_length()
            shared = sorted(c for c in columns[name] if (c, bit_length) in available)
            if (
                shape.row_count >= _MIN_SHARED_ROWS
                and len(shared) >= max(1, _MIN_SUBSET_COLUMN_FRACTION * len(columns[name]))
                and (sketch := read_sketch(name, tuple(shared)))
            ):
                tokens[name] = sketch.iter_tokens()
        return tokens

    scores: dict[tuple[str, str], float] = {}
    pairs_by_table = defaultdict(list)
    tokens = list_tokens(*sides), list_tokens(*sides[::-1])
    for pair in find_candidate_pairs(*tokens, max_candidates=_MAX_CANDIDATES):
        shared, column_fraction = _match_shapes(shapes[pair[0]], shapes[pair[1]], options)
        if shared and (score := _score_rows(pair, shared, read_sketch)):
            scores[pair] = column_fraction * score
            for name in pair:
                pairs_by_table[name].append(pair)
    return [
        TableRename(left=pair[0], right=pair[1], is_inferred=True)
        for pair, score in scores.items()
        if all(
            other == pair or score - scores[other] >= _MIN_SCORE_MARGIN
            for name in pair
            for other in pairs_by_table[name]
        )
    ]


def _score_rows(
    names: tuple[str, str],
    columns: tuple[str, ...],
    read_sketch: Callable[[str, tuple[str, ...]], RowSketch | None],
) -> float:
    """Return the similarity of the rows of two tables in `columns`, or 0 if chance can explain it.

    A few columns may differ in every row. Unrelated tables about the same entities share their keys
    and labels too, so then a measure must agree, or the old values must determine the new ones.
    """
    from pudl_diff.analysis.row_sketch import find_changed_columns, is_column_recoded

    left, right = (read_sketch(name, columns) for name in names)
    if left is None or right is None:
        return 0
    if score := _measure_shared_rows(left, right, _MIN_KAPPA):
        return score
    changed = find_changed_columns(left, right)
    retained = tuple(name for name in columns if name not in changed)
    if not retained or not 0 < len(changed) <= max(1, _MAX_CHANGED_COLUMN_FRACTION * len(columns)):
        return 0
    is_recoded = all(is_column_recoded(left.columns[n], right.columns[n]) for n in changed)
    measures = {name for name in columns if left.columns[name].is_distinctive_measure}
    if not is_recoded and len(measures.intersection(retained)) < max(1, len(measures) / 2):
        return 0
    left, right = (read_sketch(name, retained) for name in names)
    if left is None or right is None:
        return 0
    score = _measure_shared_rows(left, right, 0 if is_recoded else _MIN_KAPPA)
    return _CHANGED_COLUMN_WEIGHT * score * len(retained) / len(columns)


def _measure_shared_rows(left: RowSketch, right: RowSketch, min_kappa: float) -> float:
    """Return the shared fraction of the larger table, or 0 if too few rows are shared."""
    from pudl_diff.analysis.row_sketch import compare_row_sketches

    shared_count, *counts, chance = compare_row_sketches(left, right)
    min_count = max(
        _MIN_SHARED_ROWS,
        _MIN_FRACTION_OF_SMALLER_TABLE * min(counts),
        _MIN_FRACTION_OF_LARGER_TABLE * max(counts),
    )
    if shared_count < min_count or compute_kappa(shared_count, min(counts), chance) < min_kappa:
        return 0
    return shared_count / max(counts)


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
