"""A table is fully explained only if the groups and notes state the details of its findings."""

from datetime import date

from support.comparisons import build_table, compare_frames, compare_values

from pudl_diff.insights.explanation import Explanation
from pudl_diff.views.text.terminal import format_report


def test_null_group_states_replaced_value(tmp_path):
    saved = compare_values(tmp_path, dict.fromkeys("ab", ([-9999, -9999, 1], [None, None, 1])))
    explanation = Explanation(saved)
    assert [group.text for group in explanation.groups] == ["x: values became null (-9999 → null)"]
    assert (explanation.explained_tables, explanation.notes) == ({"a", "b"}, [])


def test_summary_states_values_of_every_table(tmp_path):
    tables = {f"t{n}": ([-n, -n, 1], [None, None, 1]) for n in range(11, 23)}
    saved = compare_values(tmp_path, tables)
    assert len(Explanation(saved).explained_tables) == 5
    summary = format_report(saved)
    assert [n for n in range(11, 23) if f"-{n} → null" not in summary] == []


def test_note_states_pair_that_group_does_not_list(tmp_path):
    left, right = list("aabbccdd"), list("wwxxyyzz")
    tables = {"a": (left, right), "b": (left[:6] * 2, right[:6] * 2), "c": (left[6:], right[6:])}
    assert 'x: "d" → "z" (2 tables: a, c)' in Explanation(compare_values(tmp_path, tables)).notes


def test_note_states_years(tmp_path):
    dates = [date(2019, 1, 1), date(2020, 1, 1)]
    left, right = (dict.fromkeys("ab", build_table([0, x], report_date=dates)) for x in (1, 2))
    explanation = Explanation(compare_frames(tmp_path, left, right))
    assert explanation.notes == ["Rows differ in 2020 (2 tables)"]
