import pytest
from support.comparisons import compare_frames
from support.monthly_updates import compare_monthly_updates

from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.summary import format_headline
from pudl_diff.views.text.markdown import render_markdown_summary
from pudl_diff.views.text.terminal import format_report, print_report

DEFECTS = {"a": 1000, "b": 1000, "source": 1000}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [("a", ["b", "source"], False)]),
        ({"lineage": {"a": ["x"], "x": ["source"], "b": ["a"]}}, [("source", ["a", "b"], True)]),
        ({"lineage": {"a": ["source"], "b": []}}, [("b", [], False), ("source", ["a"], True)]),
        ({"last_months": {"b": 5}}, [("a", ["source"], False), ("b", [], False)]),
    ],
    ids=["no lineage", "descendants", "unrelated table", "other period"],
)
def test_shared_anomaly_is_listed_once(tmp_path, options, expected):
    explanation = Explanation(compare_monthly_updates(tmp_path, DEFECTS, **options))
    assert [(a.table, a.other_tables, a.is_origin) for a in explanation.anomalies] == expected
    assert [anomaly.table for anomaly in explanation.table_anomalies] == list(DEFECTS)


def test_summaries_start_with_errors_then_state_each_anomaly_once(tmp_path, capsys):
    saved = compare_monthly_updates(tmp_path, {"a_sound": 1, "defective": 1000, "failed": 1})
    tables = saved.report.tables
    tables["failed"] = tables["failed"].model_copy(update={"anomaly_error": "out of memory"})
    explanation = Explanation(saved)
    assert [table.name for table in explanation.summary.tables] == [
        "failed",
        "defective",
        "a_sound",
    ]
    print_report(saved, verbose=True)
    for output in (format_report(saved), render_markdown_summary(saved), capsys.readouterr().out):
        text = " ".join(output.split())
        assert text.count("mwh in 2026-06") == 1
        assert text.index("out of memory") < text.index("mwh in 2026-06")
        assert (
            "1 anomaly in 1 table (inferred). The search for anomalies failed in 1 table." in text
        )


def test_anomaly_without_profile_names_its_kind_and_columns(tmp_path):
    saved = compare_monthly_updates(tmp_path, {"t": 1000})
    (tmp_path / "report" / saved.report.tables["t"].profile_path).write_text("corrupt")
    [anomaly] = Explanation(saved).anomalies
    assert anomaly.sentence == "level shift in mwh (inferred)"


def test_sound_update_has_no_anomaly_in_headline(tmp_path):
    saved = compare_monthly_updates(tmp_path, {"t": 1})
    assert format_headline(saved.report) == "Fail: 1 of 1 table changed."


def test_relabelled_category_precedes_corrected_name_and_added_rows(tmp_path):
    ids = {"id": [1, 2]}
    left = {
        "added": {"id": [1]},
        "corrected": ids | {"plant_name": ["Pwoer", "Pwoer"]},
        "relabelled": ids | {"fuel": ["gas", "gas"]},
    }
    right = {
        "added": ids,
        "corrected": ids | {"plant_name": ["Power", "Power"]},
        "relabelled": ids | {"fuel": ["ng", "ng"]},
    }
    sections = Explanation(compare_frames(tmp_path, left, right)).list_sections()
    assert [section.name for section in sections] == ["relabelled", "corrected", "added"]


def test_headline_counts_accepted_anomalies_apart_and_states_gate_result(tmp_path):
    rule = {"table": "a", "change": "anomaly", "kind": "level_shift", "columns": ["mwh"]}
    options = {"rules": {"expected": [rule | {"reason": "Now in kWh"}]}, "fail_on": "anomaly"}
    saved = compare_monthly_updates(tmp_path / "both", {"a": 1000, "b": 1000}, **options)
    assert format_headline(saved.report).endswith(
        "1 anomaly in 1 table (inferred), and 1 accepted anomaly. "
        "The anomaly gate failed (1 unaccepted anomaly)."
    )
    details = [(anomaly.table, anomaly.details) for anomaly in Explanation(saved).anomalies]
    assert details == [("b", []), ("a", ["Accepted: Now in kWh"])]
    saved = compare_monthly_updates(tmp_path / "accepted", {"a": 1000}, **options)
    assert format_headline(saved.report).endswith("1 accepted anomaly. The anomaly gate passed.")
