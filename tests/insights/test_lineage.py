import shutil

import pytest
from support.comparisons import build_table, compare_frames, compare_values

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.root import Root
from pudl_diff.errors import SettingsError
from pudl_diff.insights import lineage as lineage_module
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.lineage import read_lineage

CHANGE, OTHER_CHANGE, NO_CHANGE = ([1], [2]), ([3], [9]), ([1], [1])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "is not valid JSON: Expecting value"),
        (b"[]", "must be an object from each name to a list of its parents"),
        (b'{"a": "b"}', "the parents of 'a' in lineage must be a list, got str"),
        (b'{"a": [1]}', "got 1 under 'a'"),
        (b'{"a": ["\\ud800"]}', "must be a Unicode string"),
        (b'{"a": [], "a": ["b"]}', "'a' occurs twice"),
        (b'{"\xff": []}', "can't decode"),
        (b"[" * 1_000_000, "Lineage file"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_read_lineage_rejects_invalid_content(tmp_path, content, expected_message):
    (tmp_path / "lineage.json").write_bytes(content)
    with pytest.raises(SettingsError, match=expected_message):
        read_lineage(Root.at(tmp_path / "lineage.json"))


def test_read_lineage_rejects_a_missing_or_large_file(tmp_path, monkeypatch):
    location = Root.at(tmp_path / "lineage.json")
    with pytest.raises(SettingsError, match="does not exist"):
        read_lineage(location)
    (tmp_path / "lineage.json").write_text('{"a": ["c", "b", "c"]}', encoding="utf-8-sig")
    assert read_lineage(location) == {"a": ["b", "c"]}
    monkeypatch.setattr(lineage_module, "MAX_LINEAGE_BYTES", 10)
    with pytest.raises(SettingsError, match="over the limit of 10 B"):
        read_lineage(location)


def test_graph_follows_paths_through_other_assets(tmp_path):
    tables = dict.fromkeys(["core", "out", "far", "other", "unknown"], CHANGE) | {"same": NO_CHANGE}
    lineage = {
        "core": ["raw"],
        "step": ["core"],
        "out": ["step", "out"],
        "same": ["out"],
        "far": ["same"],
        "other": ["raw"],
        "unrelated": ["far"],
    }
    saved = compare_values(tmp_path, tables, lineage=lineage)
    explanation = Explanation(saved)
    assert saved.report.lineage.keys() == {"raw", *lineage} - {"unrelated"}
    assert explanation.graph.parents == {"core": [], "out": ["core"], "far": ["out"], "other": []}
    (group,) = explanation.groups
    assert group.origins == [("core", ["far", "out"], []), ("other", [], [])]
    assert group.details[0] == "Starts in core (inferred from lineage); 2 tables descend from it"
    assert group.details[-1] == "Not in the lineage: unknown"


def test_group_origin_names_an_ancestor_with_another_change(tmp_path):
    tables = {"top": OTHER_CHANGE, "a": CHANGE, "b": CHANGE}
    explanation = Explanation(compare_values(tmp_path, tables, lineage={"a": ["top"], "b": ["a"]}))
    assert explanation.graph.origins == ["top"]
    assert explanation.groups[0].origins == [("a", ["b"], ["top"])]
    assert "origin" in [finding.kind for finding in explanation.findings["top"]]


def test_graph_names_no_origin_in_a_cycle(tmp_path):
    lineage = {"a": ["p"], "p": ["q"], "q": ["p", "b"], "b": ["a"]}
    explanation = Explanation(compare_values(tmp_path, {"a": CHANGE, "b": CHANGE}, lineage=lineage))
    assert explanation.graph.parents == {"a": ["b"], "b": ["a"]}
    assert explanation.groups[0].origins == []


def test_graph_finds_a_renamed_table_by_its_right_name(tmp_path):
    table = build_table([5, 6, 7])
    left, right = {"old": table, "b": build_table([1])}, {"new": table, "b": build_table([2])}
    saved = compare_frames(tmp_path, left, right, lineage={"b": ["new"]})
    assert Explanation(saved).graph.parents == {"old": [], "b": ["old"]}


def test_comparison_reuses_the_lineage_of_the_first_readable_baseline_report(tmp_path):
    lineage = {"a": [], "b": ["a"]}
    compare_values(tmp_path, {"a": NO_CHANGE, "b": NO_CHANGE}, lineage=lineage)
    reports = tmp_path / "left" / "pudl_diff"
    (reports / "a-vs-b").mkdir(parents=True)
    (reports / "a-vs-b" / "pudl_diff_report.json").write_text("{")
    roots = [Root.at(tmp_path / name) for name in ("left", "right", "second")]
    saved = run_comparison(*roots, ComparisonRequest())
    assert (saved.report.verdict, saved.report.lineage) == ("parity", None)
    shutil.copytree(tmp_path / "report", reports / "c-vs-d")
    assert run_comparison(*roots, ComparisonRequest()).report.lineage == lineage
    request = ComparisonRequest(lineage={"a": []})
    assert run_comparison(*roots, request).report.lineage == {"a": []}
