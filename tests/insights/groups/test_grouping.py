"""Grouping the tables that have the same change."""

import json
from datetime import date, datetime

import polars as pl
import pytest
from support.comparisons import build_table, compare_frames, compare_values
from support.report_fixtures import build_report, write_dataset

from pudl_diff.analysis.sampling import MAX_SAMPLE_ROWS
from pudl_diff.insights.explanation import Explanation
from pudl_diff.views.text.markdown import render_markdown_summary
from pudl_diff.views.text.terminal import format_report, print_report

ID_CHANGE = ([17476, 17476, 5], [18249, 18249, 5])
ROW_COUNT = 50
LEFT = pl.DataFrame(
    {
        "id": range(ROW_COUNT),
        "utility_id": [17476] * 3 + list(range(3, ROW_COUNT)),
        "name": [f"plant {index}" for index in range(ROW_COUNT)],
        "capacity": [index * 1.5 for index in range(ROW_COUNT)],
        "cost": [index * 7.25 for index in range(ROW_COUNT)],
    }
)
RIGHT = LEFT.with_columns(pl.col("utility_id").replace(17476, 18249))
KEYS = {"keyed": ["id"], "moved": ["id", "utility_id"]}


def summarize_groups(saved):
    explanation = Explanation(saved)
    return [group.sentence for group in explanation.groups], explanation.explained_tables


def explain_tables(directory, right_tables, **options):
    left = write_dataset(directory / "left", dict.fromkeys(right_tables, LEFT), KEYS)
    right = write_dataset(directory / "right", right_tables, KEYS)
    return Explanation(build_report(left, right, directory / "report", **options))


@pytest.mark.parametrize(
    ("first", "second", "expected_sentence"),
    [
        (ID_CHANGE, ([17476], [18249]), "x: 17476 → 18249 (2 tables, 3 rows)"),
        (
            ([1.0, 2.5], [1000.0, 2500.0]),
            ([3.0, 7.0], [3000.0, 7000.0]),
            "x: multiplied by 1,000 (2 tables, 4 rows)",
        ),
        (
            ([1000.0, 2500.0], [1.0, 2.5]),
            ([300.0], [0.3]),
            "x: divided by 1,000 (2 tables, 3 rows)",
        ),
        (([1, 20], [8, 27]), ([300, 45], [307, 52]), "x: raised by 7 (2 tables, 4 rows)"),
        (
            ([datetime(2020, 1, d) for d in (1, 5)], [datetime(2020, 1, d, 7) for d in (1, 5)]),
            ([datetime(2021, 1, d) for d in (1, 5)], [datetime(2021, 1, d, 7) for d in (1, 5)]),
            "x: moved 7 hours later (2 tables, 4 rows)",
        ),
        (([1, 2], [None, 2]), ([3, 4], [None, 4]), "x: values became null (2 tables, 2 rows)"),
        (([None, 2], [1, 2]), ([None, 4], [3, 4]), "x: nulls became values (2 tables, 2 rows)"),
        ((["ab"], ["AB"]), (["cd"], ["CD"]), "x: changed only in case (2 tables, 2 rows)"),
        (([1], [1.0]), ([2], [2.0]), "x: retyped from Int64 to Float64 (2 tables)"),
    ],
)
def test_groups_explain_tables_with_the_same_change(tmp_path, first, second, expected_sentence):
    saved = compare_values(tmp_path, {"a": first, "b": second, "same": ([1], [1])})
    assert summarize_groups(saved) == ([expected_sentence], {"a", "b"})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (([1], [2]), ([1], [3])),
        (([1.0, 2.0], [10.0, 20.0]), ([1.0, 2.0], [100.0, 200.0])),
        ((["a" * 300 + "b"], ["c"]), (["a" * 300 + "d"], ["c"])),
        ((list("abcde"), list("vwxyz")), (list("abcde"), list("vqrst"))),
    ],
    ids=["pairs", "factors", "truncated_values", "one_pair_by_chance"],
)
def test_groups_exclude_different_changes(tmp_path, first, second):
    assert summarize_groups(compare_values(tmp_path, {"a": first, "b": second})) == ([], set())


def test_groups_exclude_the_same_pair_in_different_columns(tmp_path):
    left = {"a": build_table([1], y=[0]), "b": build_table([0], y=[1])}
    right = {"a": build_table([2], y=[0]), "b": build_table([0], y=[2])}
    assert summarize_groups(compare_frames(tmp_path, left, right)) == ([], set())


@pytest.mark.parametrize(
    "right_table",
    [
        build_table([18249, 18249, 6], y=[0, 0, 0]),
        build_table([18249, 18249, None], y=[0, 0, 0]),
        build_table([18249, 18249, 5], y=[1, 0, 0]),
        build_table([18249, 18249], y=[0, 0]),
        build_table([18249, 18249, 5, 9], y=[0, 0, 0, 0]),
        build_table([18249, 18249, 5]),
        build_table([18249, 18249, 5], y=[0.0, 0.0, 0.0]),
    ],
    ids=["value", "null", "other_column", "removed", "added", "column_removed", "retyped"],
)
def test_summary_lists_a_group_member_with_another_change(tmp_path, right_table):
    left = dict.fromkeys("abc", build_table(ID_CHANGE[0], y=[0, 0, 0]))
    right = dict.fromkeys("ab", build_table(ID_CHANGE[1], y=[0, 0, 0])) | {"c": right_table}
    saved = compare_frames(tmp_path, left, right)
    assert summarize_groups(saved) == (["x: 17476 → 18249 (3 tables, 6 rows)"], {"a", "b"})
    assert "CHANGED c " in format_report(saved)
    assert "### c\n" in render_markdown_summary(saved)


def test_groups_count_pairs_exactly_beyond_the_sample(tmp_path):
    row_count = 3 * MAX_SAMPLE_ROWS
    left, right = ["p"] * row_count, ["q"] * row_count
    saved = compare_values(tmp_path, {"a": (left, right), "b": (left, [*right[1:], "r"])})
    assert summarize_groups(saved) == (['x: "p" → "q" (2 tables, 59,999 rows)'], {"a"})


def test_groups_explain_no_table_from_a_sampled_factor(tmp_path):
    left = [float(value) for value in range(1, 2 * MAX_SAMPLE_ROWS)]
    saved = compare_values(tmp_path, dict.fromkeys("ab", (left, [3 * value for value in left])))
    sentence = "x: multiplied by 3 (2 tables, at least 20,000 rows)"
    assert summarize_groups(saved) == ([sentence], set())


def test_groups_join_tables_with_parts_of_one_mapping(tmp_path):
    def build_sides(indices):
        return [f"old{index}" for index in indices], [f"new{index}" for index in indices]

    tables = {"a": build_sides(range(30)), "b": build_sides(range(20))}
    saved = compare_values(tmp_path, tables | {"c": build_sides(range(20, 30))})
    (sentence,), explained_tables = summarize_groups(saved)
    assert sentence.endswith("and 27 more (3 tables, 60 rows)")
    assert explained_tables == {"a", "b", "c"}


def test_groups_separate_a_factor_from_the_remaining_pairs(tmp_path):
    sides = [1000.0, 2000.0, 3000.0, 7.0], [1.0, 2.0, 3.0, 9.5]
    assert summarize_groups(compare_values(tmp_path, {"a": sides, "b": sides})) == (
        ["x: divided by 1,000 (2 tables, 6 rows)", "x: 7.0 → 9.5 (2 tables, 2 rows)"],
        {"a", "b"},
    )


def test_groups_rank_removed_columns_above_new_years(tmp_path):
    dates = [date(year, 1, 1) for year in (2022, 2023, 2024)]
    left = pl.DataFrame({"id": [1, 2], "report_date": dates[:2], "p": [5, 6], "q": [7, 8]})
    right = pl.DataFrame({"id": [1, 2, 3], "report_date": dates})
    backfilled = pl.concat([right, pl.DataFrame({"id": [4], "report_date": dates[:1]})])
    saved = compare_frames(
        tmp_path, dict.fromkeys("abc", left), {"a": right, "b": right, "c": backfilled}
    )
    assert summarize_groups(saved) == (
        ["2 columns removed: p, q (3 tables)", "Rows added in 2024, a new year (3 tables, 3 rows)"],
        {"a", "b"},
    )


def test_summary_omits_explained_tables_unless_verbose(tmp_path, capsys):
    saved = compare_values(tmp_path, {f"t{index:02}": ID_CHANGE for index in range(21)})
    text = format_report(saved)
    assert "CHANGED x: 17476 → 18249 (21 tables, 42 rows)" in text
    assert "CHANGED t" not in text
    assert "origin" not in text.lower() and "Starts in" not in text
    assert render_markdown_summary(saved).count("###") == 1
    print_report(saved, verbose=True)
    assert capsys.readouterr().out.count("CHANGED t") == 21


def test_summary_states_a_shared_rule_once(tmp_path):
    rules = {"expected": [{"table": "*", "change": "values_changed", "reason": "new id"}]}
    saved = compare_values(tmp_path, {"a": ID_CHANGE, "b": ([17476], [18249])}, rules=rules)
    text = format_report(saved)
    assert "EXPECTED x: 17476 → 18249" in text
    assert text.count("new id") == 1


def test_groups_come_from_profiles_without_all_pairs(tmp_path):
    saved = compare_values(tmp_path, {"a": ID_CHANGE, "b": ID_CHANGE})
    for path in (tmp_path / "report").glob("*/*.profile.json"):
        profile = json.loads(path.read_text())
        del profile["columns"][0]["all_pairs"]
        path.write_text(json.dumps(profile))
    assert summarize_groups(saved) == (["x: 17476 → 18249 (2 tables, 4 rows)"], {"a", "b"})


def test_summary_escapes_the_values_of_a_group(tmp_path):
    saved = compare_values(tmp_path, dict.fromkeys("ab", (["a"], ["\x1b[2J<b>@x"])))
    assert "\\x1b[2J" in format_report(saved)
    assert "<b>" not in render_markdown_summary(saved)


def test_summary_lists_the_tables_of_adjacent_groups_once(tmp_path):
    left, right = (dict.fromkeys("ab", build_table([n], y=[5 * n])) for n in (1, 2))
    text = format_report(compare_frames(tmp_path, left, right))
    assert (
        "x: 1 → 2 (2 tables, 2 rows)\nCHANGED y: 5 → 10 (2 tables, 2 rows)\n  - In a, b\n" in text
    )


def test_group_includes_reassigned_keys_and_edits_without_a_key(tmp_path):
    tables = dict.fromkeys(["keyed", "moved", "keyless"], RIGHT) | {"shorter": RIGHT.head(-1)}
    explanation = explain_tables(tmp_path, tables)
    (group,) = explanation.groups
    assert group.sentence == "utility_id: 17476 → 18249 (4 tables, 12 rows)"
    assert group.details == [
        "3 rows moved to another key (inferred), in 1 of the 4 tables",
        "Rows are paired without a key (inferred) in 2 of the 4 tables",
    ]
    assert [table.name for table in explanation.listed_tables] == ["shorter"]


def test_group_includes_a_renamed_column(tmp_path):
    tables = dict.fromkeys(["keyed", "keyless"], LEFT.rename({"cost": "price"}))
    explanation = explain_tables(tmp_path, tables)
    (group,) = explanation.groups
    assert group.sentence == "Column cost renamed to price (2 tables)"
    assert group.details == ["The rename is inferred in 2 of the 2 tables"]
    assert explanation.listed_tables == []


def test_summary_suggests_a_key_for_an_explained_table(tmp_path):
    explanation = explain_tables(tmp_path, dict.fromkeys(["keyed", "keyless"], RIGHT))
    assert explanation.listed_tables == []
    assert explanation.notes == ["Possible key (inferred): (id) for keyless"]
