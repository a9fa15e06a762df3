"""Formatting values as unambiguous labels."""

from pudl_diff.utilities.labels import format_label, trim_common_prefix


def test_format_label_quotes_ambiguous_text_and_keeps_difference():
    texts = [None, "null", "", "gas ", "a  b", "gas"]
    assert [*map(format_label, texts)] == ["null", '"null"', '""', '"gas "', '"a  b"', "gas"]
    left, right = trim_common_prefix(*("x" * 5000 + digit + "y" * 5000 for digit in "12"))
    assert "x1y" in format_label(left)
    assert "x2y" in format_label(right)
