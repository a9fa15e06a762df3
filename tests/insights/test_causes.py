"""The ancestors that can cause a change."""

from support.comparisons import compare_frames

from pudl_diff.insights.causes import ChangeScope, select_causes
from pudl_diff.insights.explanation import Explanation


def test_only_the_ancestor_with_the_changed_column_is_named(tmp_path):
    table = {"id": [1, 2, 3], "plant_id": [1, 2, 3], "cost": [1.0, 2.0, 3.0]}
    right = dict.fromkeys(["a", "b", "c", "unlisted"], table | {"cost": [5.0, 2.0, 3.0]})
    right |= dict.fromkeys(["source", "out"], table | {"plant_id": [7, 2, 3]})
    lineage = {"out": ["a", "b", "c", "source"]}
    saved = compare_frames(tmp_path, dict.fromkeys(right, table), right, lineage=lineage)
    graph = Explanation(saved).graph
    assert (graph.parents["out"], graph.missing_tables) == (["source"], ["unlisted"])
    assert "also differs in plant_id" in graph.describe_table("out")
    assert graph.describe_table("unlisted").startswith("Not in the lineage")


def test_derived_column_has_a_cause_only_in_its_years():
    scopes = {
        name: ChangeScope(is_known=True, columns=frozenset([name]), years=frozenset([year]))
        for name, year in {"price": "2020", "cost": "2020", "fuel": "2010"}.items()
    }
    assert select_causes("price", ["cost", "fuel"], scopes) == ["cost"]
