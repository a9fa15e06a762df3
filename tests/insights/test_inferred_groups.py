import polars as pl
from support.report_fixtures import build_report, write_dataset

from pudl_diff.insights.explanation import Explanation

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


def explain_tables(directory, right_tables, **options):
    left = write_dataset(directory / "left", dict.fromkeys(right_tables, LEFT), KEYS)
    right = write_dataset(directory / "right", right_tables, KEYS)
    return Explanation(build_report(left, right, directory / "report", **options))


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
