"""Column findings show every difference, and claim no pattern that chance explains."""

import numpy as np
import polars as pl
import pytest

from pudl_diff import compare_tables
from pudl_diff.analysis.sampling import MAX_SAMPLE_ROWS
from pudl_diff.insights.findings.columns import format_transition
from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.text.rows import ListedRow, render_markdown_rows, render_text_rows


def list_findings(left, right):
    frames = (pl.DataFrame(columns).with_row_index("id") for columns in (left, right))
    return compare_tables(*frames, key="id").findings


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("Pe\xf1a", "Pen\u0303a", r'"Pe\xf1a" → "Pen\u0303a" (Unicode normalization)'),
        ("\ufb01n", "fin", r'"\ufb01n" → "fin" (Unicode normalization)'),
        ("CT1", "\u0421T1", r'"CT1" → "\u0421T1"'),
        ("\u0391", "\u0410", r'"\u0391" → "\u0410"'),
        ("Peñuelas-1", "Peñuelas\u20111", r'"Peñuelas-1" → "Peñuelas\u20111"'),
        ("a b", "a  b", r'"a b" → "a \x20b"'),
        ("a", "a\ufe0f", r'"a" → "a\ufe0f"'),
        ("a\nb", r"a\nb", r'"a\nb" → "a\\nb"'),
        ("Penuelas", "Peñuelas", '"Penuelas" → "Peñuelas"'),
        ("東京", "大阪", '"東京" → "大阪"'),
        ("Tokyo", "東京", '"Tokyo" → "東京"'),
        ("x" * 90 + "C", "x" * 90 + "\u0421", r'"…xxxxxxC" → "…xxxxxx\u0421"'),
    ],
)
def test_transition_escapes_only_invisible_differences(left, right, expected):
    assert format_transition(left, right, "text") == expected


def test_transition_of_mixed_types_quotes_ambiguous_text():
    assert format_transition(None, "null", "other") == 'null → "null"'
    assert format_transition("1", "1 ", "other") == '1 → "1 "'


def test_row_listings_and_chart_labels_escape_lookalikes():
    row = ListedRow("t", [], "changed", {"v": "CT1"}, {"v": "\u0421T1"}, ["v"])
    assert list(render_text_rows([row], verbose=False))[-1].endswith(r'"CT1" → "\u0421T1"')
    assert "u0421T1" in list(render_markdown_rows([row]))[-1]
    labels = build_distinct_labels(["CT1", "\u0421T1", "Peñuelas"], 20)
    assert list(labels.values()) == ["CT1", r"\u0421T1", "Peñuelas"]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([-9999] * 3, [None] * 3, "all became null (-9999 → null)"),
        ([None] * 3, [0.0] * 3, "all were null (null → 0.0)"),
        ([None] * 3, [0, 0, 5], "all were null (null → 0 in 2)"),
        ([1, 2, 3], [None] * 3, "all became null"),
        ([-9999, -9999, 1], [None, None, 2], "2 became null (-9999 → null)"),
        (
            [-9999] * 2 + list(range(300)) * 3,
            [None] * 2 + list(range(1, 301)) * 3,
            "2 became null (-9999 → null)",
        ),
        (["\xe9", "\xf1"], ["e\u0301", "n\u0303"], "%), changed only in Unicode normalization"),
        (list("abcde") * 2, list("vwxyz") * 2, " in 2, other changes in 4"),
    ],
)
def test_column_finding_describes_values(left, right, expected):
    findings = list_findings({"v": left}, {"v": right})
    assert any(text.partition("; total")[0].endswith(expected) for text in findings)


@pytest.mark.parametrize("row_count", [1000, 4 * MAX_SAMPLE_ROWS])
@pytest.mark.parametrize("fraction", [0.3, 0.6])
def test_columns_change_together_only_above_chance(row_count, fraction):
    a, b = (np.random.default_rng(0).random((2, row_count)) < fraction).astype(int)
    left = dict.fromkeys("ab", np.zeros(row_count, int))
    for right, is_expected in (
        ({"a": a, "b": b}, False),
        ({"a": a, "b": np.ones(row_count, int)}, False),
        ({"a": a, "b": a}, True),
    ):
        assert any("change together" in text for text in list_findings(left, right)) == is_expected


def test_small_overlap_is_not_significant():
    findings = list_findings({"a": [0] * 6, "b": 0}, {name: [1, 1, 0, 0, 0, 0] for name in "ab"})
    assert not any("change together" in text for text in findings)


def test_distribution_findings_count_omitted_columns_and_values():
    left, right = (
        pl.DataFrame({name: [f"{side}{index}" for index in range(10)] for name in "abcdefg"})
        for side in "xy"
    )
    findings = compare_tables(left, right).findings
    assert sum(text.endswith("counts of 18 other values") for text in findings) == 5
    assert "Values also differ in 2 columns: f, g" in findings
