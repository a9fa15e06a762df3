"""The aggregates of the column charts, against explicit expected values."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pudl_diff.views.charts.aggregates.axis import Axis
from pudl_diff.views.charts.aggregates.categories import (
    PlaceholderLabel,
    count_frequencies,
    count_transitions,
)
from pudl_diff.views.charts.aggregates.numbers import (
    NAN_BIN,
    NO_ROW_BIN,
    NULL_BIN,
    POSITIVE_INFINITY_BIN,
    compute_difference_histogram,
    compute_histogram_2d,
    is_continuous,
)
from pudl_diff.views.charts.aggregates.sample import SampledValues


def build_group(kind, left=None, right=None, total=None):
    sides = [None if side is None else pl.Series(side) for side in (left, right)]
    return SampledValues(kind, *sides, total or len(right if left is None else left))


def build_axis(numbers, **options):
    return Axis.from_values(np.array(numbers, dtype=float), **options)


def get_cell_counts(histogram, kind):
    return {(x, y): row_count for x, y, row_count in zip(*histogram.cells[kind], strict=True)}


def test_axis_is_linear_for_uniform_values():
    axis = build_axis([0, 100, 200, 400])
    assert axis.scale == "linear"
    assert axis.compute_bin_indices(np.array([0, 9.9, 10, 399, 400])).tolist() == [0, 0, 1, 39, 39]
    assert axis.compute_ticks() == {0: "0", 10: "100", 20: "200", 30: "300", 40: "400"}
    assert axis.format_bin_ranges()[3] == "30 to 40"


def test_axis_is_logarithmic_for_skewed_values():
    axis = build_axis([1, 10, 100, 1e3, 1e4, 1e5, 1e6])
    ticks = axis.compute_ticks()
    assert axis.scale == "log"
    assert list(ticks.values()) == ["1", "10", "100", "1000", "10,000", "100,000", "1,000,000"]
    assert np.diff(list(ticks))[1:] == pytest.approx(6.76, abs=0.01)


def test_log_axis_includes_zero_and_negative_numbers():
    axis = build_axis([-1000, -1, 0, 1, 2, 1000])
    assert axis.compute_ticks()[20] == "0"
    assert axis.compute_bin_indices(np.array([-1000.0, 0, 1000])).tolist() == [0, 20, 39]


def test_axis_has_one_bin_per_integer_in_small_range():
    axis = build_axis(range(2015, 2025))
    assert axis.format_bin_ranges() == [str(year) for year in range(2015, 2025)]
    assert axis.compute_ticks()[1.5] == "2016"


def test_axis_labels_are_distinct_in_narrow_range():
    labels = list(build_axis([1e9 + 0.5, 1e9 + 4.5]).compute_ticks().values())
    assert labels == ["1000000001", "1000000002", "1000000003", "1000000004"]


@pytest.mark.parametrize(
    ("first", "last", "labels"),
    [
        ("2020-01-01", "2023-06-01", ["2020", "2021", "2022", "2023"]),
        ("2024-11-15", "2025-02-01", ["2024-12", "2025-01", "2025-02"]),
        ("2025-01-01", "2025-01-01", ["2024-12-31", "2025-01-01", "2025-01-02"]),
        ("2025-01-01T05:30", "2025-01-01T07:10", ["2025-01-01 06:00", "2025-01-01 07:00"]),
    ],
)
def test_time_axis_ticks_use_calendar_units(first, last, labels):
    seconds = np.array([first, last], dtype="datetime64[s]").astype(float)
    assert list(build_axis(seconds, is_time=True).compute_ticks().values()) == labels


@settings(max_examples=300, deadline=None)
@given(st.lists(st.floats(), max_size=6))
def test_axis_bins_any_floats_monotonically(numbers):
    axis = build_axis(numbers)
    bin_indices = axis.compute_bin_indices(
        np.array(sorted(filter(math.isfinite, numbers)), dtype=float)
    ).tolist()
    assert bin_indices == sorted(bin_indices)
    assert all(0 <= index < axis.bin_count for index in bin_indices)
    assert len(axis.format_bin_ranges()) == axis.bin_count
    ticks = axis.compute_ticks()
    assert len(set(ticks.values())) == len(ticks) >= 1
    assert -0.1 <= min(ticks) <= max(ticks) <= axis.bin_count + 0.1


@settings(max_examples=200, deadline=None)
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=3), st.integers(3, 9))
def test_time_axis_bins_any_timestamps(timestamps, digits):
    seconds = np.array(timestamps, dtype=float) / 10**digits
    axis = build_axis(seconds, is_time=True)
    assert set(axis.compute_bin_indices(seconds)) <= set(range(len(axis.format_bin_ranges())))
    ticks = axis.compute_ticks()
    assert all(0 <= position <= axis.bin_count for position in ticks)
    # A shorter range may contain no whole second. Histograms draw it as offsets, tested below.
    assert ticks or axis.high - axis.low < 1


@settings(max_examples=200, deadline=None)
@given(
    st.integers(-(2**62), 2**62),
    st.integers(0, 61).flatmap(lambda exponent: st.integers(0, 2**exponent)),
)
def test_histogram_2d_has_distinct_ticks_for_any_time_range(start_ns, duration_ns):
    timestamps = pl.Series([start_ns, start_ns + duration_ns]).cast(pl.Datetime("ns"))
    axis = compute_histogram_2d([build_group("changed", timestamps, timestamps)]).axis
    ticks = axis.compute_ticks()
    assert len(set(ticks.values())) == len(ticks) >= 1
    assert -0.1 <= min(ticks) <= max(ticks) <= axis.bin_count + 0.1


def test_histogram_2d_weights_counts_by_row_kind():
    histogram = compute_histogram_2d(
        [
            build_group("removed", left=[400.0]),
            build_group("added", right=[0.0, 5.0, 200.0], total=3000),
            build_group(
                "changed",
                left=[15.0, 16.0, None, 15.0, math.inf],
                right=[25.0, 26.0, 395.0, math.nan, 0.0],
            ),
        ]
    )
    assert get_cell_counts(histogram, "removed") == {(39, NO_ROW_BIN): 1}
    assert get_cell_counts(histogram, "added") == {(NO_ROW_BIN, 0): 2000, (NO_ROW_BIN, 20): 1000}
    assert get_cell_counts(histogram, "changed") == {
        (1, 2): 2,
        (NULL_BIN, 39): 1,
        (1, NAN_BIN): 1,
        (POSITIVE_INFINITY_BIN, 0): 1,
    }
    assert histogram.compute_marginal("changed", "left") == {
        1: 3,
        NULL_BIN: 1,
        POSITIVE_INFINITY_BIN: 1,
    }
    assert histogram.compute_marginal("added", "left") == {}


def test_histogram_2d_converts_time_units_to_one_axis():
    timestamps = pl.Series([datetime(2020, 1, 1), datetime(2020, 2, 10)]).dt.cast_time_unit("ns")
    histogram = compute_histogram_2d(
        [build_group("changed", left=[date(2020, 1, 11), date(2020, 1, 1)], right=timestamps)]
    )
    assert get_cell_counts(histogram, "changed") == {(10, 0): 1, (0, 39): 1}
    assert histogram.axis.format_bin_ranges()[10] == "2020-01-11 to 2020-01-12"


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([1], [Decimal("1.5")], True),
        ([None], [1.5], True),
        ([timedelta(1)], [timedelta(2)], True),
        ([date(2020, 1, 1)], [datetime(2020, 1, 1, tzinfo=UTC)], True),
        ([date(2020, 1, 1)], [3], False),
        ([1], ["1"], False),
        ([True], [False], False),
        ([None], [None], False),
    ],
)
def test_is_continuous_requires_one_quantity_kind(left, right, expected):
    assert is_continuous([build_group("changed", left, right)]) is expected


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([5, 5, 5, None], [7, 7, 4, 1], {"2": 2, "-1": 1}),
        ([2**63 - 2, -(2**63) + 3], [2**63 - 1, -(2**63)], {"1": 1, "-3": 1}),
        ([Decimal(10**30)], [Decimal(10**30 + 2)], {"2": 1}),
        ([datetime(2020, 1, 1)], [datetime(2020, 1, 1, 0, 0, 9)], {"9 s": 1}),
        ([math.inf, 1.0], [1.0, math.nan], {}),
    ],
)
def test_difference_histogram_is_exact(left, right, expected):
    axis, counts, *_ = compute_difference_histogram(pl.Series(left), pl.Series(right), 1)
    assert {
        axis.format_bin_ranges()[index]: row_count for index, row_count in counts.items()
    } == expected


@pytest.mark.parametrize("dtype", [pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("ns"), pl.Time])
@pytest.mark.parametrize(
    ("nanoseconds", "label", "unit"),
    [
        (-7 * 3600 * 10**9, "-7 h", "hours"),
        (5 * 10**6, "+5 ms", "milliseconds"),
        (3, "+3 ns", "nanoseconds"),
    ],
)
def test_difference_histogram_selects_time_unit(dtype, nanoseconds, label, unit):
    ticks = pl.Series([1, 2]) + (8 * 10**13 if dtype == pl.Time else 1_700_000_000 * 10**9)
    histogram = compute_difference_histogram(
        ticks.cast(dtype), (ticks + nanoseconds).cast(dtype), 1
    )
    bin_labels = [histogram.axis.format_bin_ranges()[index] for index in histogram.row_counts]
    assert bin_labels == [label.removeprefix("+")]
    assert (histogram.unit, histogram.extremes) == (unit, [label])


@pytest.mark.parametrize(
    ("values", "description", "last_tick"),
    [
        ([timedelta(hours=1), timedelta(hours=30)], "hours", "30 h"),
        ([time(1), time(13), None], "hours after midnight", "12 h"),
        ([date(2020, 1, 1), date(2023, 1, 1)], "date", "2023"),
        ([datetime(2020, 1, 1), datetime(2023, 1, 1)], "date and time (no time zone)", "2023"),
        (
            pl.Series([datetime(2020, 1, 1, 9), datetime(2020, 1, 1, 12)]).dt.replace_time_zone(
                "Asia/Tokyo"
            ),
            "date and time (UTC)",
            "2020-01-01 03:00",
        ),
        (
            [datetime(2020, 1, 1, microsecond=n, tzinfo=UTC) for n in (0, 5000)],
            "milliseconds after 2020-01-01 00:00:00 (UTC)",
            "5 ms",
        ),
    ],
)
def test_histogram_2d_axis_states_unit_and_zone(values, description, last_tick):
    axis = compute_histogram_2d([build_group("changed", values, values)]).axis
    assert (axis.description, [*axis.compute_ticks().values()][-1]) == (description, last_tick)


def test_count_transitions_distinguishes_null_from_string_and_missing_row():
    transitions = count_transitions(
        [
            build_group("added", right=["gas"], total=50),
            build_group("changed", left=["gas", "gas", None, "null"], right=["ng", "ng", "", ""]),
        ]
    )
    assert transitions == [
        ("gas", "ng", "changed", 2),
        (None, "", "changed", 1),
        ("null", "", "changed", 1),
        (PlaceholderLabel.NO_ROW, "gas", "added", 50),
    ]


def test_category_counts_collapse_rare_values_and_preserve_totals():
    left_values = [f"old{n}" for n in range(300) for _ in range(1 + 9 * (n >= 288))]
    changed = build_group(
        "changed", left_values, [value.replace("old", "new") for value in left_values]
    )
    assert count_transitions([changed]) == [
        *((f"old{n}", f"new{n}", "changed", 10) for n in range(288, 300)),
        (PlaceholderLabel.OTHER, PlaceholderLabel.OTHER, "changed", 288),
    ]
    frequencies = count_frequencies([changed])
    assert frequencies.distinct_count == 600
    assert [max(value.left, value.right) for value in frequencies.values[:12]] == [10] * 12
    assert sum(value.left for value in frequencies.values) == len(left_values)
    assert sum(value.right for value in frequencies.values) == len(left_values)


def test_count_frequencies_weights_each_kind_by_sampling_rate():
    frequencies = count_frequencies(
        [
            build_group("unchanged", ["coal"], ["coal"], total=10**6),
            build_group("removed", left=["coal", "gas"]),
            build_group("added", right=["gas", "wind", "wind", "wind"], total=400),
            build_group("changed", left=["coal"], right=["gas"], total=10),
        ]
    )
    assert frequencies.values == [("wind", 0, 300), ("gas", 1, 110), ("coal", 11, 0)]


def test_narrow_log_axis_has_several_ticks():
    assert len(build_axis([2, 2, 60]).compute_ticks()) >= 2
