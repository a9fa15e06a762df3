"""PUDL's version columns are an expected change without any rule."""

import tomllib

import polars as pl
import pytest
from support.tables import run_command, write_dataset

from pudl_diff import compare_datasets
from pudl_diff.pudl.default_rules import (
    STAMPED_TABLE,
)

LEFT = pl.DataFrame({"datasource": ["eia860", "ferc1"], "doi": ["a", "b"], "pudl_version": "v1"})
STAMPED = LEFT.with_columns(pudl_version=pl.lit("v2"))
REPLACED = LEFT.drop("pudl_version").with_columns(pudl_git_sha=pl.lit("abc"), pudl_git_tag=None)


def write_datasets(directory, right, name=STAMPED_TABLE, key=("datasource",)):
    return [
        write_dataset(directory / side, {name: table}, {name: list(key)})
        for side, table in (("left", LEFT), ("right", right))
    ]


@pytest.mark.parametrize("key", [["datasource"], []], ids=["key", "no key"])
@pytest.mark.parametrize(
    ("right", "expected_counts"),
    [(STAMPED, {"values_changed": 2}), (REPLACED, {"column_added": 2, "column_removed": 1})],
)
def test_version_columns_are_expected(tmp_path, key, right, expected_counts):
    diff = compare_datasets(*write_datasets(tmp_path, right, key=key))
    assert diff.verdict == "parity_with_notes"
    assert diff.report.tables[STAMPED_TABLE].expected_by_default == expected_counts
    assert (diff.report.unused_rules, diff.report.options.rules.expected) == ([], [])
    assert tomllib.loads(diff.suggest_rules()) == {}


def test_command_states_why_version_is_expected(tmp_path):
    left, right = write_datasets(tmp_path, STAMPED)
    result = run_command(STAMPED_TABLE, "--left", left, "--right", right, "-o", tmp_path / "report")
    assert result.exit_code == 0
    assert "Expected: 2 rows changed (each PUDL build writes its own version)" in result.output


def test_changed_doi_needs_rule(tmp_path):
    roots = write_datasets(tmp_path, STAMPED.with_columns(doi=pl.Series(["a", "c"])))
    diff = compare_datasets(*roots)
    assert diff.report.tables[STAMPED_TABLE].unexpected == {"values_changed": 1}
    rules = tomllib.loads(diff.suggest_rules())
    assert [rule["columns"] for rule in rules["expected"]] == [["doi"]]
    diff = compare_datasets(*roots, rules=rules)
    assert diff.verdict == "parity_with_notes"
    assert [match.rule for match in diff.report.get_rule_matches()] == [0]


def test_version_column_of_other_table_is_unexpected(tmp_path):
    assert compare_datasets(*write_datasets(tmp_path, STAMPED, name="other")).verdict == "fail"
