"""The memory that a spill buffer's smallest batches take."""

from contextlib import closing

import polars as pl

from pudl_diff.engine.spill.buffer import SpillBuffer
from pudl_diff.utilities.counters import WorkCounters
from pudl_diff.utilities.memory import MemoryBudget


def test_spill_buffer_merges_small_batches_in_order(tmp_path):
    frame = pl.DataFrame({"id": range(1000)}).with_columns(name=pl.format("plant {}", "id"))
    with closing(
        SpillBuffer(frame.clear(), MemoryBudget(100_000_000), tmp_path, WorkCounters())
    ) as buffer:
        buffer.add_frames(frame.iter_slices(1))
        assert len(buffer._batches) < 64
        assert pl.concat(buffer.iter_frames()).equals(frame)
