"""Row selection, renames, lineage and grouped changes, through the command and the API."""

import json

import polars as pl
import pytest
from support.tables import run_command, write_dataset

import pudl_diff

LEFT = pl.DataFrame(
    {"id": [1, 2, 3], "year": [2020, 2020, 2021], "mw": [1.0, 2.0, 3.0], "fuel": list("abc")}
)
RIGHT = LEFT.with_columns(mw=pl.Series([9.0, 2.0, 3.0]), fuel=pl.Series(list("abz")))
LINEAGE = {"core": [], "out_a": ["core"], "out_b": ["out_a"]}


def write_sides(tmp_path, left, right, names=("t",)):
    keys = {name: ["id"] for name in names}
    return [
        write_dataset(tmp_path / side, dict.fromkeys(names, table), keys)
        for side, table in (("left", left), ("right", right))
    ]


@pytest.mark.parametrize("interface", ["option", "keyword", "rules"])
@pytest.mark.parametrize(
    ("right", "option", "keyword", "rule", "expected_changes"),
    [
        (RIGHT, "--where=year = 2021", *[{"where": "year = 2021"}] * 2, {"fuel": 1}),
        (RIGHT, "--column=mw", {"columns": "mw"}, {"columns": ["mw"]}, {"mw": 1}),
        (
            LEFT.drop("fuel").with_columns(code=pl.Series(list("xyz"))),
            "--rename-column=fuel=code",
            {"rename_columns": {"fuel": "code"}},
            {"rename": {"fuel": "code"}},
            {"code": 3},
        ),
    ],
    ids=["where", "column", "rename"],
)
def test_setting_reaches_comparison(
    tmp_path, interface, right, option, keyword, rule, expected_changes
):
    left, right = write_sides(tmp_path, LEFT, right)
    if interface == "option":
        run_command("-l", left, "-r", right, "-o", tmp_path / "report", option)
        diff = pudl_diff.open_report(tmp_path / "report")
    else:
        settings = keyword if interface == "keyword" else {"rules": {"tables": {"t": rule}}}
        diff = pudl_diff.compare_datasets(left, right, **settings)
    assert diff["t"].report.column_changes == expected_changes
    assert diff.report.is_limited == ("rename" not in rule)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--where", "year ="], "Can't use where"),
        (["--where", "year > avg(year)", "--download"], "Can't use where"),
        (["--where", ""], "where"),
        (["--rename-column", "a"], "takes OLD=NEW, got 'a'"),
        (["--rename-column", "a=a"], "'a' is renamed to itself"),
        (["--rename-column", "a=b", "--rename-column", "a=c"], "two new names"),
        (["--rename-column", "a=c", "--rename-column", "b=c"], "both renamed to 'c'"),
        (["--column", "a", "--ignore-column", "a"], "'a' is in both"),
        (["--lineage", "absent.json"], "absent.json"),
    ],
)
def test_invalid_option_is_rejected_before_any_request(s3, tmp_path, arguments, message):
    bucket = s3.create_bucket()
    result = run_command("-l", f"{bucket}/a", "-r", f"{bucket}/b", "-o", tmp_path, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not s3.requests


@pytest.mark.parametrize("source", ["mapping", "file", "command"])
def test_change_groups_name_origin_from_lineage(tmp_path, source):
    left, right = write_sides(tmp_path, LEFT, RIGHT.with_columns(LEFT["mw"]), list(LINEAGE))
    path = tmp_path / "lineage.json"
    path.write_text(json.dumps(LINEAGE))
    if source == "command":
        run_command("-l", left, "-r", right, "-o", tmp_path / "report", "--lineage", path)
        diff = pudl_diff.open_report(tmp_path / "report")
    else:
        diff = pudl_diff.compare_datasets(
            left, right, lineage=path if source == "file" else LINEAGE
        )
    [group] = diff.change_groups
    assert group.tables == list(LINEAGE)
    assert [origin.table for origin in group.origins] == diff.origins == ["core"]
    assert any("out_a" in finding for finding in diff["out_b"].findings)
    assert pudl_diff.compare_datasets(left, right).origins == []


def test_history_setting_adds_earlier_builds(tmp_path):
    left, right = write_sides(tmp_path, LEFT, RIGHT)
    later = write_dataset(tmp_path / "later", {"t": LEFT}, {"t": ["id"]}, id="later")
    pudl_diff.compare_datasets(left, right, output=tmp_path / "first")
    diff = pudl_diff.compare_datasets(right, later, history=tmp_path / "first")
    assert diff["t"].report.history.changed_build_count == 1
    run_command(
        "-l", right, "-r", later, "-o", tmp_path / "second", "--history", tmp_path / "first"
    )
    assert pudl_diff.open_report(tmp_path / "second")["t"].report.history.changed_build_count == 1
    run_command("--from-report", tmp_path / "second", "-o", tmp_path / "copy")
    assert isinstance(pudl_diff.open_history(tmp_path / "copy"), pudl_diff.BuildHistory)
