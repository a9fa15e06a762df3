"""Counts of a column's values as categories, limited to `MAX_LABELS` labels."""

from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from pudl_diff.parquet.text import cast_to_text
from pudl_diff.views.charts.aggregates.axis import BinIndices
from pudl_diff.views.charts.aggregates.sample import RowKind, SampledValues

MAX_LABELS = 12

_NO_ROW_CODE, _OTHER_CODE = 0, 1
_FIRST_VALUE_CODE = 2


class PlaceholderLabel(Enum):
    """An axis label that doesn't correspond to one value."""

    OTHER = "every value past the limit"
    NO_ROW = "the missing side of an added or removed row"


type Label = str | PlaceholderLabel | None


class Transition(NamedTuple):
    """The count of rows with one pair of left and right labels."""

    left: Label
    right: Label
    kind: RowKind
    row_count: int


class Frequency(NamedTuple):
    """A value's count in the differing rows of each side."""

    value: Label
    left: int
    right: int


@dataclass(frozen=True)
class Frequencies:
    """The values with the largest net change, followed by a total for `PlaceholderLabel.OTHER`."""

    values: list[Frequency]
    distinct_count: int


def count_transitions(
    groups: list[SampledValues], max_labels: int = MAX_LABELS
) -> list[Transition]:
    """Count each pair of a left and a right value, scaled up from the sample.

    Returns:
        The transitions of changed rows, most frequent first, then those of the other kinds.
        Values after the first `max_labels` of each side become `PlaceholderLabel.OTHER`.
    """
    groups = sorted(groups, key=lambda group: group.kind != "changed")
    encoding = _DictionaryEncoding(groups)
    labeled_codes: tuple[list[int], list[int]] = ([], [])
    transitions = []
    for group, (left, right) in zip(groups, encoding.sides, strict=True):
        pairs, counts = np.unique(left * encoding.count + right, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        sides = np.divmod(pairs[order], encoding.count)
        left_codes, right_codes = (
            _collapse_rare_codes(side, side_codes, max_labels)
            for side, side_codes in zip(sides, labeled_codes, strict=True)
        )
        cells, first_indices, cell_indices = np.unique(
            left_codes * encoding.count + right_codes, return_index=True, return_inverse=True
        )
        row_counts = np.bincount(cell_indices, counts[order]) * group.weight
        for cell in np.argsort(first_indices):
            labels = map(encoding.decode_label, divmod(int(cells[cell]), encoding.count))
            transitions.append(
                Transition(next(labels), next(labels), group.kind, round(row_counts[cell]))
            )
    return transitions


def count_frequencies(groups: list[SampledValues]) -> Frequencies:
    """Count each value in the differing rows of each side, scaled up from the sample."""
    groups = [group for group in groups if group.kind != "unchanged"]
    encoding = _DictionaryEncoding(groups)
    totals = np.zeros((2, encoding.count))
    for group, sides in zip(groups, encoding.sides, strict=True):
        totals += [np.bincount(side, minlength=encoding.count) * group.weight for side in sides]
    left, right = totals[:, _FIRST_VALUE_CODE:]
    order = np.lexsort((-(left + right), -np.abs(right - left)))
    top_indices, other_indices = order[:MAX_LABELS].tolist(), order[MAX_LABELS:]
    values = [
        Frequency(
            encoding.decode_label(_FIRST_VALUE_CODE + index),
            round(left[index]),
            round(right[index]),
        )
        for index in top_indices
    ]
    if len(other_indices):
        values.append(
            Frequency(
                PlaceholderLabel.OTHER,
                round(left[other_indices].sum()),
                round(right[other_indices].sum()),
            )
        )
    return Frequencies(values, len(order))


class _DictionaryEncoding:
    """Values as integer codes, which are much faster to count than strings."""

    def __init__(self, groups: list[SampledValues]) -> None:
        texts = pl.concat(cast_to_text(side).alias("") for group in groups for side in group.sides)
        encoded = texts.rechunk().to_arrow().dictionary_encode(null_encoding="encode")
        self._texts = encoded.dictionary
        self.count = _FIRST_VALUE_CODE + len(self._texts)
        self.sides: list[list[BinIndices]] = []
        """The left and the right codes of each group."""
        remaining_codes = encoded.indices.to_numpy().astype(np.int64) + _FIRST_VALUE_CODE
        for group in groups:
            self.sides.append([np.full(group.sampled_row_count, _NO_ROW_CODE)] * 2)
            for index, side in enumerate((group.left, group.right)):
                if side is not None:
                    self.sides[-1][index], remaining_codes = (
                        remaining_codes[: group.sampled_row_count],
                        remaining_codes[group.sampled_row_count :],
                    )

    def decode_label(self, code: int) -> Label:
        if code < _FIRST_VALUE_CODE:
            return PlaceholderLabel.NO_ROW if code == _NO_ROW_CODE else PlaceholderLabel.OTHER
        text: str | None = self._texts[code - _FIRST_VALUE_CODE].as_py()
        return text


def _collapse_rare_codes(
    codes: BinIndices, labeled_codes: list[int], max_labels: int
) -> BinIndices:
    """Extend `labeled_codes` up to `max_labels`, and replace other codes with `_OTHER_CODE`."""
    unlabeled_codes = (
        code for code in dict.fromkeys(codes.tolist()) if code not in (_NO_ROW_CODE, *labeled_codes)
    )
    labeled_codes += list(islice(unlabeled_codes, max_labels - len(labeled_codes)))
    return np.where(np.isin(codes, [_NO_ROW_CODE, *labeled_codes]), codes, _OTHER_CODE)
