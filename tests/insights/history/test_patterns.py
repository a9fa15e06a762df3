"""A new pattern of change in a column that often changes, in a table and in a group."""

import json
from compression import zstd
from itertools import pairwise

import pytest
from support.history_series import compare_builds, write_dataset

from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.history.wording import describe_table_history
from pudl_diff.report_directory.layout import HISTORY_PATH


def make_tables(day, transform=lambda value: value, fuel="coal"):
    values = [
        7 ** (index % 6) + 0.125 + (day * (index + 3) ** 2 if index < 6 else 0)
        for index in range(30)
    ]
    values[20:] = map(transform, values[20:])
    columns = {"id": range(30), "mw": values, "fuel": [fuel, *["gas"] * 29]}
    return dict.fromkeys("ab", columns)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("builds")
    fuels = ["coal", "oil"] * 4
    builds = [write_dataset(directory / f"b{n}", make_tables(n, fuel=fuels[n])) for n in range(8)]
    for left, right in pairwise(builds):
        compare_builds(left, right)
    return builds[-1]


@pytest.mark.parametrize(
    ("replacement", "expected"),
    [(None, "became null"), (0.0, "became zero"), (float("nan"), "NaN")],
)
def test_new_pattern_is_unusual(baseline, tmp_path, replacement, expected):
    saved = compare_builds(baseline, write_dataset(tmp_path, make_tables(8, lambda _: replacement)))
    history = saved.report.tables["a"].history
    assert (history.classification, history.unusual_columns) == ("unusual", ["mw"])
    assert expected in describe_table_history(history)


def test_group_has_classification_of_its_own_change(baseline, tmp_path):
    saved = compare_builds(baseline, write_dataset(tmp_path, make_tables(8, lambda _: None)))
    details = {(g.group.kind, *g.group.columns): g.details for g in Explanation(saved).groups}
    assert details["became_null", "mw"] == [
        "Unusual in 2 tables (a: this kind of change in 0 of the last 7 builds)"
    ]
    assert details["value_pairs", "fuel"] == [
        "Recurring in 2 tables (a: this kind of change in 7 of the last 7 builds)"
    ]


@pytest.mark.parametrize(
    ("transform", "expected"), [(lambda value: value, "recurring"), (lambda _: None, "unknown")]
)
def test_history_without_patterns_classifies_only_edits(baseline, tmp_path, transform, expected):
    text = zstd.decompress(next(baseline.rglob("history.*")).read_bytes())
    header, *entries = map(json.loads, text.splitlines())
    for entry in entries:
        del entry["patterns"]
    lines = [json.dumps(value, separators=(",", ":")) + "\n" for value in (header, *entries)]
    (path := tmp_path / "report" / HISTORY_PATH).parent.mkdir(parents=True)
    path.write_bytes(zstd.compress("".join(lines).encode()))
    left = write_dataset(tmp_path / "b7", make_tables(7, fuel="oil"))
    right = write_dataset(tmp_path / "b8", make_tables(8, transform))
    saved = compare_builds(left, right, tmp_path / "report")
    assert saved.report.tables["a"].history.classification == expected
