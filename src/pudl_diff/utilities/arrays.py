"""The array types and the position column that all readers of rows share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type Mask = NDArray[np.bool_]
type Indices = NDArray[np.int64]
type Hashes = NDArray[np.uint64]
type FloatArray = NDArray[np.float64]

POSITION_COLUMN = "position"
"""The column of every decoded frame that has each row's index in its table."""


def union_masks(masks: Iterable[Mask], length: int) -> Mask:
    """Return the elementwise OR of `masks`, which is all false if there are none."""
    import numpy as np

    union = np.zeros(length, np.bool_)
    for mask in masks:
        union |= mask
    return union
