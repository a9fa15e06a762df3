"""Formatting numbers as text."""

from pudl_diff.utilities.formatting import format_bytes, format_percentage


def test_formatting_rounds_sizes_and_percentages_at_boundaries():
    assert [format_bytes(n, signed=True) for n in (0, -999, 999_950, 10**13)] == [
        "0 B",
        "-999 B",
        "+1.0 MB",
        "+10000.0 GB",
    ]
    assert [format_percentage(n, 10**9) for n in (0, 7, 10**9 - 7, 10**9)] == [
        "0%",
        "<0.01%",
        ">99.9%",
        "100%",
    ]
