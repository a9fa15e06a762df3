"""Inferred and stated renames of tables."""

import random

import numpy as np
import polars as pl
import pytest
from support.comparisons import compare_frames
from support.report_fixtures import build_report, write_dataset
from support.tables import write_table

from pudl_diff import compare_datasets
from pudl_diff.comparison import table_renames
from pudl_diff.comparison.unmatched_tables import UnmatchedTableReader
from pudl_diff.insights.summary import ReportSummary, format_headline
from pudl_diff.views.charts.overview import build_overview_figures
from pudl_diff.views.text.terminal import format_report

STATED_RENAME = {"tables": {"new": {"renamed_from": "old"}}}


def build_frame(seed, row_count=100):
    generator = random.Random(seed)
    values = [generator.random() for _ in range(row_count)]
    return pl.DataFrame({"id": range(row_count), "name": "plant", "x": values})


def build_balanced_flags(seed):
    return build_frame(seed, 1000).with_columns(pl.col("x") > 0.5)


def list_renames(saved):
    return [(r.left, r.right, r.is_inferred) for r in saved.report.renamed_tables]


def generate_flags(row_count, true_fraction, seed, year_count=1):
    indices = np.arange(row_count)
    flags = np.random.default_rng(seed).random(row_count) < true_fraction
    return pl.DataFrame(
        {"plant_id": indices // year_count, "year": 2000 + indices % year_count, "flag": flags}
    )


def count_table_renames(directory, left, right):
    same = {"same": {"id": [1]}}
    saved = compare_frames(directory, same | {"old": left}, same | {"new": right}, key=())
    return len(saved.report.renamed_tables)


def test_inferred_rename_is_compared_and_fails(tmp_path):
    frame = build_frame(0, 20_000)
    right = frame.slice(100).reverse().cast({"id": pl.Int32}).select("x", "name", "id")
    saved = compare_frames(
        tmp_path, {"old": frame}, {"other": build_frame(1, 20_000), "new": right}
    )
    report = saved.report
    assert list_renames(saved) == [("old", "new", True)]
    assert report.tables["old"].rows == (0, 0, 100, 19_900)
    assert (report.dropped_tables, report.tables_only_in_right) == (["old"], ["new", "other"])
    assert [(t.name, t.status, t.row_count) for t in ReportSummary(report).tables] == [
        ("old", "changed", None),
        ("other", "new", 20_000),
    ]
    assert "Renamed to new (inferred from its columns and rows)" in format_report(saved)


@pytest.mark.parametrize(
    "change", [pl.col("x").cast(pl.Float32), pl.col("x") * (1 + 1e-10)], ids=["narrowed", "noise"]
)
def test_rename_is_inferred_despite_float_rounding(tmp_path, change):
    frame = build_frame(0)
    saved = compare_frames(tmp_path, {"old": frame}, {"new": frame.with_columns(change)})
    assert list_renames(saved) == [("old", "new", True)]


@pytest.mark.parametrize(
    ("rules", "verdict", "clause"),
    [
        ({}, "fail", "renamed (inferred)"),
        (STATED_RENAME, "parity_with_notes", "renamed as expected"),
    ],
)
def test_rename_of_identical_rows_passes_only_if_stated(tmp_path, rules, verdict, clause):
    saved = compare_frames(tmp_path, {"old": build_frame(0)}, {"new": build_frame(0)}, rules=rules)
    assert (saved.report.verdict, saved.report.unused_rules) == (verdict, [])
    assert clause in format_headline(saved.report)
    assert "Renamed to new" in format_report(saved)


@pytest.mark.parametrize(
    ("dropped", "new"),
    [
        (build_frame(0), [build_frame(1)]),
        (build_frame(0).clear(), [build_frame(0).clear()]),
        (build_balanced_flags(0), [build_balanced_flags(1)]),
        (build_frame(0).with_columns(id=0, x=0), [build_frame(0).with_columns(id=0, x=0)]),
        (build_frame(0), [build_frame(1).rename({"x": "y"})]),
        (build_frame(0), [build_frame(0).head(10)]),
        (build_frame(0), [build_frame(0), build_frame(0).slice(1)]),
        (build_frame(0), [b"not Parquet"]),
    ],
    ids=["values", "empty", "flags", "constant", "columns", "subset", "ambiguous", "corrupt"],
)
def test_rename_is_not_inferred_from_weak_evidence(tmp_path, dropped, new):
    same = {"same": build_frame(9)}
    right = same | {f"new{index}": table for index, table in enumerate(new)}
    saved = compare_frames(tmp_path, same | {"old": dropped}, right)
    expected_verdict = "error" if isinstance(new[0], bytes) else "fail"
    assert (list_renames(saved), saved.report.verdict) == ([], expected_verdict)
    assert saved.report.unmatched_row_counts["old"] == dropped.height


def test_renames_pair_tables_of_one_schema_by_content(tmp_path):
    left = {"a": build_frame(0), "b": build_frame(1)}
    saved = compare_frames(tmp_path, left, {"c": left["b"], "d": left["a"]})
    assert list_renames(saved) == [("a", "d", True), ("b", "c", True)]


def test_plan_reads_no_rows_without_a_dropped_table(tmp_path, monkeypatch):
    monkeypatch.setattr(UnmatchedTableReader, "read_sketch", lambda *_: pytest.fail("read rows"))
    saved = compare_frames(tmp_path, {"a": build_frame(0)}, dict.fromkeys("ab", build_frame(0)))
    assert saved.report.unmatched_row_counts == {"b": 100}


@pytest.mark.parametrize("name", ["old", "new"])
def test_stated_rename_takes_rules_and_selection_under_either_name(tmp_path, name):
    rules = {
        "tables": {"ne?": {"renamed_from": "old"}, name: {"ignore": ["x"]}},
        "expected": [{"table": name, "change": "rows_removed", "reason": "retired"}],
    }
    left, right = {"old": build_frame(0)}, {"new": build_frame(1).head(95)}
    report = compare_frames(tmp_path, left, right, rules=rules, tables=[name]).report
    assert report.tables["old"].rows == (0, 0, 5, 95)
    assert (report.verdict, report.unused_rules, report.is_limited) == (
        "parity_with_notes",
        [],
        False,
    )


def test_stated_rename_does_not_accept_changed_rows(tmp_path):
    left, right = {"old": build_frame(0)}, {"new": build_frame(0).slice(1)}
    assert compare_frames(tmp_path, left, right, rules=STATED_RENAME).report.verdict == "fail"


def test_stated_rename_is_unused_once_the_baseline_has_the_new_name(tmp_path):
    tables = {"new": build_frame(0)}
    report = compare_frames(tmp_path, tables, tables, rules=STATED_RENAME).report
    assert (report.verdict, report.unused_rules) == ("parity", ["renamed_from old in new"])


def test_stated_rename_rejects_two_new_names(tmp_path):
    rules = {"tables": {"new*": {"renamed_from": "old"}}}
    right = dict.fromkeys(["new1", "new2"], build_frame(0))
    report = compare_frames(tmp_path, {"old": build_frame(0)}, right, rules=rules).report
    assert "applies to both 'new1' and 'new2'" in report.error


def test_expected_drop_is_not_paired(tmp_path):
    rules = {"expected": [{"table": "old", "change": "table_dropped", "reason": "replaced"}]}
    same = {"same": build_frame(9)}
    left, right = same | {"old": build_frame(0)}, same | {"new": build_frame(0).slice(1)}
    saved = compare_frames(tmp_path, left, right, rules=rules)
    assert (list_renames(saved), saved.report.verdict) == ([], "parity_with_notes")


def test_rename_is_inferred_from_a_remote_baseline(tmp_path, s3):
    left = write_dataset(
        tmp_path / "left", {"old": build_frame(0), "obsolete": pl.DataFrame({"a": [1]})}
    )
    right = write_dataset(tmp_path / "right", {"new": build_frame(0).slice(2)})
    url = f"{s3.create_bucket()}/nightly"
    s3.upload(left, url)
    saved = build_report(url, right, tmp_path / "report")
    assert list_renames(saved) == [("old", "new", True)]
    assert saved.report.tables["old"].rows.removed == 2
    assert "Dropped: obsolete (1 row)" in format_report(saved)


@pytest.mark.parametrize("year_count", [1, 10])
@pytest.mark.parametrize(("row_count", "true_fraction"), [(30, 0.1), (1000, 0.05), (20_000, 0.01)])
def test_tables_with_independent_flags_are_not_renamed(
    tmp_path, row_count, true_fraction, year_count
):
    left, right = (generate_flags(row_count, true_fraction, seed, year_count) for seed in (1, 2))

    assert count_table_renames(tmp_path, left, right) == 0


@pytest.mark.parametrize("year_count", [1, 10])
def test_table_with_equal_rare_flags_is_renamed(tmp_path, year_count):
    left = generate_flags(1000, 0.05, 1, year_count)

    assert count_table_renames(tmp_path, left, left.reverse().head(900)) == 1


def test_renamed_table_counts_once(tmp_path):
    table = {"id": range(50), "name": [f"plant {index}" for index in range(50)]}
    write_table(tmp_path / "old/a.parquet", table)
    write_table(tmp_path / "new/b.parquet", table)
    with compare_datasets(tmp_path / "old", tmp_path / "new") as diff:
        assert diff.report.renamed_tables
        assert build_overview_figures(diff.report)[0].title == "1 table differs"


def build_plants(seed, row_count=300):
    generator = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "plant_id": range(row_count),
            "plant_name": [f"plant {index}" for index in range(row_count)],
            "fuel": generator.choice(["coal", "gas", "oil"], row_count),
            "capacity": generator.random(row_count),
        }
    )


@pytest.mark.parametrize(
    ("columns", "change"),
    [
        (pl.all(), pl.col("fuel").str.to_uppercase()),
        (pl.all(), pl.col("fuel").replace({"coal": "gas", "gas": "coal"})),
        (pl.all(), pl.col("plant_name").str.to_uppercase()),
        (pl.all(), pl.col("plant_id") + 1000),
        (pl.all(), pl.col("capacity") * 1000),
        (["plant_id", "fuel"], pl.col("fuel").str.to_uppercase()),
    ],
)
def test_rename_is_inferred_despite_a_column_changed_in_every_row(tmp_path, columns, change):
    frame = build_plants(0).select(columns)
    right = {"new": frame.with_columns(change).reverse(), "other": build_plants(1).select(columns)}
    saved = compare_frames(tmp_path, {"old": frame}, right, key=())
    assert list_renames(saved) == [("old", "new", True)]
    assert saved.report.verdict == "fail"


@pytest.mark.parametrize("excluded", [[], ["fuel"], ["capacity"], ["capacity", "plant_name"]])
def test_unrelated_tables_about_the_same_entities_are_not_renamed(tmp_path, excluded):
    left, right = (build_plants(seed).drop(excluded) for seed in (0, 1))
    assert count_table_renames(tmp_path, left, right) == 0


def test_number_of_compared_pairs_is_linear(tmp_path, monkeypatch):
    calls, score_rows = [], table_renames._score_rows
    monkeypatch.setattr(table_renames, "_score_rows", lambda *a: calls.append(a) or score_rows(*a))
    left, right = ({f"{p}{i}": build_frame(i) for i in range(20)} for p in ("old", "new"))
    saved = compare_frames(tmp_path, left, right)
    assert sorted(list_renames(saved)) == sorted((f"old{i}", f"new{i}", True) for i in range(20))
    assert len(calls) == 20
