"""The engine against a reference, for any row order, row groups, budget and set of stages."""

import math
import os
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support import reference_diff
from support.engine_runs import LARGE_MEMORY_BYTES, get_row_changes, run_engine

from pudl_diff.engine import Tolerance

OPTIONAL_STAGES = ["byte_identity", "quantized_filter", "aligned", "hash_filter"]
# Adjacent values are within tolerance of each other, and no others are.
CHAIN = [1 + step * 0.8e-5 for step in range(6)]
FLOATS = st.sampled_from([*CHAIN, *CHAIN, 0.0, -0.0, 5e-9, -3.0, 1e308, math.nan, math.inf, None])
TEXT = st.sampled_from(["", "a", "A", "a longer piece of text", None])
COLUMNS = {
    "id": (pa.int64(), st.none() | st.integers(0, 40)),
    "small": (pa.int32(), st.integers(0, 1)),
    "text": (pa.string(), TEXT),
    "label": (pa.dictionary(pa.int32(), pa.string()), TEXT),
    "flag": (pa.bool_(), st.none() | st.booleans()),
    "x": (pa.float64(), FLOATS),
    "y": (pa.float64(), FLOATS),
    "list": (pa.list_(pa.float64()), st.none() | st.lists(FLOATS, max_size=2)),
    "struct": (
        pa.struct({"f": pa.float64(), "t": pa.list_(pa.string())}),
        st.none() | st.fixed_dictionaries({"f": FLOATS, "t": st.lists(TEXT, max_size=2)}),
    ),
}


@st.composite
def generate_pairs(draw):
    names = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True))
    row = st.fixed_dictionaries({name: COLUMNS[name][1] for name in names})
    left = draw(st.lists(row, min_size=draw(st.sampled_from([0, 10, 30])), max_size=40))
    right = list(left)
    for _ in range(draw(st.sampled_from([0, 1, 3, 25]))):
        index = draw(st.integers(0, len(right)))
        edit = draw(st.sampled_from(["cell", "cell", "cell", "insert", "delete"]))
        if edit == "insert" or index == len(right):
            right.insert(index, draw(row))
        elif edit == "delete":
            del right[index]
        else:
            name = draw(st.sampled_from(names))
            right[index] = right[index] | {name: draw(COLUMNS[name][1])}
    if draw(st.booleans()):
        right = draw(st.permutations(right))
    key = draw(st.lists(st.sampled_from(names), max_size=2, unique=True))
    return names, left, right, key


def create_table(names, rows):
    return pa.Table.from_pylist(rows, pa.schema({name: COLUMNS[name][0] for name in names}))


@pytest.mark.parametrize("disabled_stage", [None, *OPTIONAL_STAGES])
def test_engine_matches_reference(disabled_stage):
    example_count = int(os.environ.get("EXAMPLES", 300)) // (4 if disabled_stage else 1)

    @settings(
        max_examples=example_count,
        derandomize=True,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        pair=generate_pairs(),
        memory_bytes=st.sampled_from([LARGE_MEMORY_BYTES, 20_000, 4_000]),
        row_group_sizes=st.sampled_from([(100, 100), (5, 5), (7, 3), (2, 100)]),
        tolerance=st.sampled_from([Tolerance(), Tolerance(), Tolerance(0, 0), Tolerance(1.5, 0.1)]),
    )
    def check_example(pair, memory_bytes, row_group_sizes, tolerance):
        names, left, right, key = pair
        result = run_engine(
            create_table(names, left),
            create_table(names[::-1], right),
            key,
            memory_bytes=memory_bytes,
            tolerance=tolerance,
            row_group_sizes=row_group_sizes,
            disabled_stages=[disabled_stage],
        )
        assert disabled_stage not in result.statistics
        check_result(result, pair, tolerance)

    check_example()


def check_result(result, pair, tolerance):
    names, left, right, key = pair
    counts, positions = result.counts, result.sink.positions
    assert get_row_changes(result) == reference_diff.compare_rows(left, right, key, *tolerance)
    assert not counts.is_upper_bound
    assert not (result.sink.is_one_sided and counts.added and counts.removed)
    # Without the rows that were reported as differing, the tables are equal.
    left_indices = {*positions["left"], *(index for index, _ in positions["changed"])}
    right_indices = {*positions["right"], *(index for _, index in positions["changed"])}
    assert len(left_indices) == counts.removed + counts.changed
    assert len(right_indices) == counts.added + counts.changed
    remaining_rows = (
        [row for index, row in enumerate(rows) if index not in indices]
        for rows, indices in ((left, left_indices), (right, right_indices))
    )
    assert reference_diff.compare_rows(*remaining_rows, key, *tolerance) == (0, 0, 0)
    changed_cells = Counter(
        name
        for i, j in positions["changed"]
        for name in names
        if not reference_diff.are_values_equal(left[i][name], right[j][name], *tolerance)
    )
    assert counts.changed_by_column == changed_cells
    assert not changed_cells.keys() & set(key)
    if not key:
        left_rows, right_rows = ([*map(reference_diff.to_hashable, r)] for r in (left, right))
        unmatched = {left_rows[i] for i in left_indices} | {right_rows[i] for i in right_indices}
        assert counts.multiplicity_changed == len(unmatched & set(left_rows) & set(right_rows))
