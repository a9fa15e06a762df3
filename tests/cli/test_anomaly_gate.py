"""Anomaly rules and `fail_on`, in the command and the API."""

import json
import re
import tomllib

import pytest
from support.anomaly_gate import ANOMALY_RULE, KEY, ROWS_RULE, build_monthly_table
from support.tables import run_command, write_dataset

from pudl_diff import SettingsError, assert_same, compare_datasets, open_report
from pudl_diff.analysis.anomalies import detection
from pudl_diff.analysis.rule_evaluation import mark_accepted_anomalies
from pudl_diff.config.rules import Rules
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.pudl.default_rules import STAMPED_TABLE


@pytest.fixture
def write_update(tmp_path):
    def write(factor, left_name="generation"):
        sides = ("left", left_name, None), ("right", "generation", factor)
        return [
            write_dataset(tmp_path / side, {name: build_monthly_table(value)}, {name: KEY})
            for side, name, value in sides
        ]

    return write


@pytest.mark.parametrize(
    ("factor", "rules", "verdict", "default_exit_code", "gate_exit_code"),
    [
        (1, "", "fail", 1, 0),
        (1, ROWS_RULE, "parity_with_notes", 0, 0),
        (1000, "", "fail", 1, 1),
        (1000, ROWS_RULE, "fail", 1, 1),
        (1000, ANOMALY_RULE, "fail", 1, 0),
        (1000, ROWS_RULE + ANOMALY_RULE, "parity_with_notes", 0, 0),
    ],
)
def test_exit_code_follows_fail_on(
    write_update, tmp_path, factor, rules, verdict, default_exit_code, gate_exit_code
):
    left, right = write_update(factor)
    (rules_path := tmp_path / "rules.toml").write_text(rules)
    output = tmp_path / "report"
    arguments = "-l", left, "-r", right, "-o", output, "--rules", rules_path
    assert run_command(*arguments, "--fail-on", "anomaly").exit_code == gate_exit_code
    assert open_report(output).verdict == verdict
    assert run_command("--from-report", output).exit_code == gate_exit_code
    assert open_report(output, fail_on="difference").exit_code == default_exit_code
    assert run_command(*arguments).exit_code == default_exit_code
    assert run_command("--from-report", output, "--fail-on", "anomaly").exit_code == gate_exit_code


@pytest.mark.parametrize(
    ("old", "new"), [("level_shift", "new_nulls"), ("net_mwh", "other"), ("generation", "other")]
)
def test_unmatched_anomaly_rule_is_listed(write_update, old, new):
    rules = tomllib.loads(ROWS_RULE + ANOMALY_RULE.replace(old, new))
    report = compare_datasets(*write_update(1000), rules=rules).report
    assert report.tables["generation"].status == "changed"
    assert ["anomaly in" in description for description in report.unused_rules] == [True]


@pytest.mark.parametrize("name", ["generation", "old_generation"])
def test_rule_matches_either_name_of_renamed_table(write_update, name):
    rules = tomllib.loads(ROWS_RULE + ANOMALY_RULE.replace("generation", name) * 2)
    rules["tables"] = {"generation": {"renamed_from": "old_generation"}}
    report = compare_datasets(*write_update(1000, "old_generation"), rules=rules).report
    assert [anomaly.accepted_by for _, anomaly in report.list_anomalies()] == [1]
    assert (report.exit_code, report.unused_rules) == (0, [])


@pytest.mark.parametrize(
    ("table", "columns", "is_accepted"),
    [
        ("generation", ["net_mwh"], True),
        ("generation", ["net_mwh", "other"], False),
        ("generation", ["pudl_version"], False),
        (STAMPED_TABLE, ["pudl_version", "pudl_git_tag"], True),
        (STAMPED_TABLE, ["pudl_version", "other"], False),
        (STAMPED_TABLE, [], False),
    ],
)
def test_rule_must_list_every_column(table, columns, is_accepted):
    anomaly = Anomaly(kind="level_shift", columns=columns)
    [marked] = mark_accepted_anomalies([anomaly], [table], Rules(**tomllib.loads(ANOMALY_RULE)))
    assert marked.is_accepted == is_accepted


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "requires kind"),
        ({"kind": "level"}, "level_shift"),
        ({"kind": "sentinel", "max_rows": 1}, "max_rows doesn't apply to anomaly"),
        ({"kind": "sentinel", "change": "rows_added"}, "kind doesn't apply to rows_added"),
    ],
)
def test_invalid_anomaly_rule_is_rejected(settings, message):
    rule = {"table": "t", "change": "anomaly", "reason": "r"} | settings
    with pytest.raises(SettingsError, match=message):
        Rules.from_values(expected=[rule])


def test_suggested_anomaly_rules_are_commented_out(write_update):
    roots = write_update(1000)
    text = compare_datasets(*roots).suggest_rules()
    assert compare_datasets(*roots, rules=tomllib.loads(text)).exit_code == 1
    uncommented = re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", text)
    assert compare_datasets(*roots, rules=tomllib.loads(uncommented)).exit_code == 0


def test_assert_same_honors_fail_on(write_update):
    assert_same(*write_update(1), fail_on="anomaly")
    with pytest.raises(AssertionError):
        assert_same(*write_update(1000), fail_on="anomaly")


def test_gate_fails_for_unverified_table_and_error(write_update):
    left, right = write_update(1)
    assert compare_datasets(left, right, fail_on="anomaly", max_compare_rows=1).exit_code == 1
    (right / "generation.parquet").write_text("not Parquet")
    assert compare_datasets(left, right, fail_on="anomaly").exit_code == 2


def test_anomaly_error_fails_only_the_gate(write_update, monkeypatch):
    def raise_error(update):
        raise ZeroDivisionError

    monkeypatch.setattr(detection, "DETECTORS", (raise_error,))
    report = compare_datasets(*write_update(1), rules=tomllib.loads(ROWS_RULE)).report
    assert (report.exit_code, report.replace_fail_on("anomaly").exit_code) == (0, 1)


@pytest.mark.parametrize(("factor", "exit_code"), [(None, 0), (1, 1)])
def test_earlier_format_passes_only_without_differences(write_update, tmp_path, factor, exit_code):
    compare_datasets(*write_update(factor), output=tmp_path / "report")
    path = tmp_path / "report/pudl_diff_report.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"schema_version": "1.3.0"}))
    assert run_command("--from-report", path, "--fail-on", "anomaly").exit_code == exit_code


@pytest.mark.parametrize("rules", ["", ANOMALY_RULE])
def test_both_result_types_expose_anomalies(write_update, rules):
    result = compare_datasets(*write_update(1000), rules=tomllib.loads(rules))
    [anomaly] = result.anomalies
    assert [item.sentence for item in result["generation"].anomalies] == [anomaly.sentence]
    assert (anomaly.table, anomaly.kind) == ("generation", "level_shift")
    assert (anomaly.columns, anomaly.is_accepted) == (["net_mwh"], bool(rules))
    assert [point.period for point in anomaly.series if point.is_marked] == ["2026-01"]
    assert "net_mwh in 2026-01" in anomaly.sentence


def test_role_of_unknown_column_gives_warning(write_update):
    rules = {"tables": {"generation": {"roles": {"net_mw": "none", "plant_id": "entity"}}}}
    [warning] = compare_datasets(*write_update(1), rules=rules)["generation"].report.warnings
    assert warning.startswith("A role is set for 'net_mw', which is not in both tables.")


def test_anomaly_in_new_table_fails_only_the_gate(write_update):
    left, right = write_update(None)
    table = build_monthly_table()
    write_dataset(right, {"generation": table, "new": table.slice(0, 0)}, {"generation": KEY})
    result = compare_datasets(left, right)
    assert (result.verdict, result.exit_code) == ("parity_with_notes", 0)
    assert result.report.replace_fail_on("anomaly").exit_code == 1
    rule = {"table": "new", "change": "anomaly", "kind": "empty_table", "reason": "no data yet"}
    report = compare_datasets(left, right, fail_on="anomaly", rules={"expected": [rule]}).report
    assert (report.exit_code, report.unused_rules) == (0, [])
