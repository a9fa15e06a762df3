"""Filtering chunked frames, and the state of Polars that concurrent threads share."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from pudl_diff.parquet.frames import filter_aligned_columns


def build_chunked_frame(random, row_count):
    frame = pl.DataFrame({"index": range(row_count)}).with_columns(text=pl.format("v{}", "index"))
    offsets = sorted({0, row_count, *random.integers(0, row_count, 4).tolist()})
    return pl.concat([frame[start:end] for start, end in pairwise(offsets)])


@pytest.mark.parametrize("selected_count", [0, 1, 15, 40])
@pytest.mark.parametrize("seed", range(10))
def test_filter_aligned_columns_selects_rows_in_equal_chunks(seed, selected_count):
    random = np.random.default_rng(seed)
    frames = [build_chunked_frame(random, row_count) for row_count in (40, 55)]
    masks = [random.permutation(frame.height) < selected_count for frame in frames]
    left, right = map(list, filter_aligned_columns(frames, masks))
    for columns, frame, mask in zip((left, right), frames, masks, strict=True):
        assert pl.DataFrame(columns).equals(frame.filter(mask))
    assert left[0].chunk_lengths() == right[0].chunk_lengths()


def test_frame_constructor_modifies_no_shared_state_after_import():
    """A registration fails a concurrent call with "dictionary changed size during iteration"."""
    script = """
import polars as pl, pudl_diff.parquet.frames
from polars._utils.construction.dataframe import _sequence_to_pydf_dispatcher as dispatcher
registered_types = [*dispatcher.registry]
pl.DataFrame([pl.Series([1])])
print([*dispatcher.registry] == registered_types)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
