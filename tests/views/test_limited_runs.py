import pytest
from support.shared_changes import build_table, compare_frames

from pudl_diff.insights.summary import format_headline
from pudl_diff.views.text.terminal import format_report

LEFT = {"a": build_table([1, 2], y=[1, 1]), "b": build_table([1, 2])}
RIGHT = {"a": build_table([1, 2], y=[1, 9]), "b": build_table([1, 2])}


@pytest.mark.parametrize(
    ("options", "expected_sentence"),
    [
        ({"where": "x = 1"}, "Limited to rows where x = 1."),
        ({"columns": ["x"]}, "Limited to the key and x."),
        (
            {"rules": {"tables": {"a": {"where": "x = 1"}}}},
            "Limited to rows where x = 1 in 1 of 2 tables; the rest had no row filter.",
        ),
    ],
)
def test_headline_labels_a_row_or_column_selection(tmp_path, options, expected_sentence):
    report = compare_frames(tmp_path, LEFT, RIGHT, **options).report
    assert report.is_limited
    assert format_headline(report).startswith("Parity: ")
    assert format_headline(report).endswith(expected_sentence)


def test_summary_counts_the_tables_without_a_selected_column(tmp_path):
    text = " ".join(format_report(compare_frames(tmp_path, LEFT, RIGHT, columns=["y"])).split())
    assert "IDENTICAL b" not in text
    assert "no named column is in 1 table" in text


def test_unknown_selected_column_is_a_run_error(tmp_path):
    report = compare_frames(tmp_path, LEFT, RIGHT, columns=["x", "yy"]).report
    assert report.error == "No compared table has the selected column 'yy'"


def test_condition_on_an_unknown_column_is_an_unused_rule(tmp_path):
    report = compare_frames(tmp_path, LEFT, RIGHT, where="yy = 1").report
    assert (report.verdict, report.is_limited) == ("fail", False)
    assert report.unused_rules == ["where yy = 1 in *"]
