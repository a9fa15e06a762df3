"""A seeded, stratified sample of differing rows that also covers rarely changed columns."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from pudl_diff.analysis.hashing import splitmix64
from pudl_diff.parquet.frames import copy_buffers, estimate_frame_bytes, filter_frame, to_mask
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.utilities.arrays import Hashes, Indices, Mask
from pudl_diff.utilities.concurrency import Commit

MAX_SAMPLE_ROWS = 10_000
MATCH_KEY_COLUMN = "match_key"

_ROWS_PER_MATCH_KEY = 20
_MIN_STRATUM_SIZE = 10
_PRIORITY_COLUMN = "priority"
_MAX_PRIORITY = np.iinfo(np.uint64).max


class StratifiedReservoir:
    """Keeps the rows of lowest priority overall, per changed column and per `RuleMatchKey`.

    A row's priority is a hash of its position, so the sample doesn't depend on batch sizes.
    """

    def __init__(self, max_bytes: int) -> None:
        self.stratum_size = MAX_SAMPLE_ROWS
        """The number of rows kept in each stratum. It is reduced to stay within `max_bytes`."""
        self._max_bytes = max_bytes
        self._frames: list[pl.DataFrame] = []
        self._size_bytes = self._pruned_size_bytes = 0
        self._cutoffs: dict[Hashable, np.uint64] = {}
        self._mask_columns: dict[str, None] = {}

    def prepare_rows(
        self,
        rows_by_prefix: Mapping[str, RowBatch],
        positions: Indices,
        match_key_indices: Indices,
        masks: Mapping[str, Mask],
    ) -> Commit:
        """Sample aligned rows. Their columns are stored under each prefix, followed by `masks`."""
        priorities = splitmix64(positions)
        # Cutoffs only fall, so these rows include all that the commit selects.
        is_candidate = self._select_rows(self._cutoffs.copy(), priorities, match_key_indices, masks)
        indices = np.flatnonzero(is_candidate)
        columns = [
            pl.Series(_PRIORITY_COLUMN, priorities[indices]),
            pl.Series(MATCH_KEY_COLUMN, match_key_indices[indices]),
        ]
        columns += [pl.Series(name, mask[indices]) for name, mask in masks.items()]
        for prefix, rows in rows_by_prefix.items():
            selected_rows = rows if len(indices) == rows.row_count else rows.take(indices)
            columns += selected_rows.get_columns(prefix)
        return partial(self._add_candidates, copy_buffers(pl.DataFrame(columns)), list(masks))

    def get_rows(self) -> pl.DataFrame | None:
        """Return the sample in order of priority, or None if no row was added."""
        if not self._frames:
            return None
        return self._prune_rows().sort(_PRIORITY_COLUMN).drop(_PRIORITY_COLUMN)

    def _add_candidates(self, frame: pl.DataFrame, mask_columns: Sequence[str]) -> None:
        frame = self._filter_rows(frame, mask_columns)
        if not frame.height:
            return
        self._mask_columns |= dict.fromkeys(mask_columns)
        self._frames.append(frame)
        self._size_bytes += estimate_frame_bytes(frame)
        if self._size_bytes > min(
            2 * self._pruned_size_bytes + self._max_bytes // 8, 2 * self._max_bytes
        ):
            self._prune_rows()

    def _filter_rows(self, frame: pl.DataFrame, mask_columns: Iterable[str]) -> pl.DataFrame:
        is_selected = self._select_rows(
            self._cutoffs,
            frame[_PRIORITY_COLUMN].to_numpy(),
            frame[MATCH_KEY_COLUMN].to_numpy(),
            {name: to_mask(frame[name]) for name in mask_columns},
        )
        return frame if is_selected.all() else copy_buffers(filter_frame(frame, is_selected))

    def _prune_rows(self) -> pl.DataFrame:
        frame = pl.concat(self._frames, how="diagonal", rechunk=True)
        frame = frame.with_columns(pl.col(list(self._mask_columns)).fill_null(False))
        while frame.height > self.stratum_size or estimate_frame_bytes(frame) > self._max_bytes:
            frame = self._filter_rows(frame, self._mask_columns)
            is_within_limit = estimate_frame_bytes(frame) <= self._max_bytes
            if is_within_limit or self.stratum_size == _MIN_STRATUM_SIZE:
                break
            self.stratum_size = max(min(self.stratum_size, frame.height) // 2, _MIN_STRATUM_SIZE)
        self._frames = [frame]
        self._size_bytes = self._pruned_size_bytes = estimate_frame_bytes(frame)
        return frame

    def _select_rows(
        self,
        cutoffs: dict[Hashable, np.uint64],
        priorities: Hashes,
        match_key_indices: Indices,
        masks: Mapping[str, Mask],
    ) -> Mask:
        """Lower each stratum's entry in `cutoffs`, and return the rows that are within any."""
        stratum_size = self.stratum_size
        strata: dict[Hashable, tuple[Mask | None, int]] = {None: (None, stratum_size)}
        strata |= {name: (mask, stratum_size) for name, mask in masks.items()}
        for index in range(int(match_key_indices.max(initial=-1)) + 1):
            strata[index] = match_key_indices == index, min(_ROWS_PER_MATCH_KEY, stratum_size)
        is_selected = np.zeros(len(priorities), np.bool_)
        for stratum, (mask, max_rows) in strata.items():
            is_below_cutoff = priorities <= cutoffs.get(stratum, _MAX_PRIORITY)
            if mask is not None:
                is_below_cutoff &= mask
            if np.count_nonzero(is_below_cutoff) >= max_rows:
                cutoff = np.partition(priorities[is_below_cutoff], max_rows - 1)[max_rows - 1]
                cutoffs[stratum] = cutoff
                is_below_cutoff &= priorities <= cutoff
            is_selected |= is_below_cutoff
        return is_selected
