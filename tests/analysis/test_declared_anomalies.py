"""Anomalies in the schema, and in what the descriptor declares."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from support.comparisons import build_table
from support.report_fixtures import build_report

from pudl_diff.analysis.anomalies import constraints, foreign_keys, units
from pudl_diff.analysis.anomalies.new_tables import summarize_new_table
from pudl_diff.comparison.fingerprint import compute_schema_digest
from pudl_diff.config.rules import TableRule
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.parquet.table import Table
from pudl_diff.utilities.memory import MemoryBudget

KINDS = {"empty_column", "unit_mismatch", "constraint_violation", "foreign_key_violation"}
VALUES = [float(100 + 7 * index) for index in range(50)]


def write_side(directory, tables, schema):
    """Write `tables`, of which `t` has `schema`."""
    directory.mkdir()
    resources = []
    for name, table in tables.items():
        path = directory / f"{name}.parquet"
        if isinstance(table, bytes):
            path.write_bytes(table)
        else:
            pl.DataFrame(table).write_parquet(path, row_group_size=10_000)
        declared = {"primaryKey": ["id"]} | (schema if name == "t" else {})
        resources.append({"name": name, "path": path.name, "schema": declared})
    (directory / "datapackage.json").write_text(json.dumps({"resources": resources}))
    return directory


def compare(directory, left, right, schemas=({}, {}), parents=({}, {}), **options):
    """Return the report, the sentences of the anomalies in `t` that have `KINDS`, and its notes."""
    sides = (
        write_side(directory / name, {"t": table} | others, schema)
        for name, table, schema, others in zip(
            ("left", "right"), (left, right), schemas, parents, strict=True
        )
    )
    report = build_report(*sides, directory / "report", **options).report
    table = report.tables["t"]
    assert (table.error, table.anomaly_error) == (None, None)
    if not table.profile_path:
        return report, [anomaly.message for anomaly in table.anomalies], []
    profile = TableProfile.model_validate_json(
        (directory / "report" / table.profile_path).read_bytes()
    )
    return report, [a.text for a in profile.anomalies if a.kind in KINDS], profile.anomaly_notes


def declare_column(**properties):
    return {"fields": [{"name": "x", **properties}]}


def declare_foreign_key(fields="x", resource="parent", target="id"):
    reference = {"resource": resource, "fields": target}
    return [{"foreignKeys": [{"fields": fields, "reference": reference}]}] * 2


def test_only_a_new_column_without_values_is_empty(tmp_path):
    new = {"a": [None] * 2, "b": [float("nan"), None], "c": [None, 1], "ignored": [None] * 2}
    left, right = build_table([1, 2]), build_table([1, 2], **new)
    _, texts, _ = compare(tmp_path, left, right, ignore_columns=["ignored"])
    assert texts == [
        f"The new column {n} has only nulls or NaN in the 2 compared rows" for n in "ab"
    ]


def test_renamed_null_column_is_not_empty(tmp_path):
    left, right = ({"id": [1], name: [None]} for name in "ab")
    assert compare(tmp_path, left, right, rename_columns={"a": "b"})[1] == []


def test_new_tables_without_values_are_empty(tmp_path):
    new = {
        "no_rows": pl.DataFrame(schema={"id": pl.Int64}),
        "nulls": build_table([None, float("nan")]),
        "only_key": {"id": [1]},
        "sparse": build_table([None, 1]),
    }
    report, _, _ = compare(tmp_path, {"id": [1]}, {"id": [1]}, parents=({}, new))
    assert {name: [a.message for a in v] for name, v in report.new_table_anomalies.items()} == {
        "no_rows": ["The new table has no rows"],
        "nulls": [
            "The new table has 2 rows, but only nulls or NaN "
            "in the 1 checked column outside its key"
        ],
    }


def test_new_table_summary_has_counts_and_time_range(tmp_path):
    frame = pl.DataFrame({"report_date": [date(1970, 1, 3), None, date(1970, 1, 2)], "x": None})
    frame.write_parquet(path := tmp_path / "t.parquet")
    summary = summarize_new_table(Table.from_file(path), None, TableRule(), MemoryBudget(10**8))
    assert summary.value_counts == {"report_date": 2, "x": 0}
    assert summary.time_range == (86_400, 172_800)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1000 * pound", "pound", (1000, 0)),
        ("USD / MWh", "USD / kWh", (0.001, 0)),
        ("USD", "kUSD", (0.001, 0)),
        ("MMBtu", "therm", (10, 0)),
        ("Mcf", "ft³", (1000, 0)),
        ("barrel", "gallon", (42, 0)),
        ("km**2", "m^2", (1e6, 0)),
        ("%", "dimensionless", (0.01, 0)),
        ("degC", "degF", (1.8, 32)),
        ("1000 widgets", "widgets", (1000, 0)),
        ("MW", "MWh", (None, 0)),
        ("USD", "EUR", (None, 0)),
        ("MWh", "megawatt_hour", (1, 0)),
        ("MWh", "MW * h", (1, 0)),
        ("USD per MMBtu", "$/mmbtu", (1, 0)),
        ("widget", "widgets", None),
        ("MW", "((", None),
        ("MW", "0 * MW", None),
        ("MW", "9**9**9**9", None),
    ],
)
def test_unit_conversions(old, new, expected):
    assert units._find_conversion(old, new) == (expected and pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (VALUES, "its values did not change"),
        ([*VALUES, 5.0], "its values did not change"),
        ([v * 1000 for v in VALUES[:25]] + VALUES[25:], "at least 25 of its values did not change"),
        ([v * 100 for v in VALUES], "50 of 50 examined values changed by a factor of about 100"),
        ([v * 1000 for v in VALUES], None),
        ([v * 1000 for v in VALUES[:-2]] + [1.0, None], None),
    ],
)
def test_values_must_follow_their_unit(tmp_path, key, values, expected):
    schemas = [declare_column(unit=unit) | {"primaryKey": key} for unit in ("MWh", "kWh")]
    if not key and expected and "examined" in expected:
        expected = "its median magnitude in the added rows is about 100 times "
        expected += "that in the removed rows"
    left, right = (build_table(v, name=[*map(str, range(len(v)))]) for v in (VALUES, values))
    prefix = "The unit of x changed from MWh to kWh, which implies a factor of 1,000, but "
    assert compare(tmp_path, left, right, schemas)[1] == ([prefix + expected] if expected else [])


@pytest.mark.parametrize(
    ("old_unit", "values", "options"),
    [
        (None, VALUES, {}),
        ("kilowatt_hour", VALUES, {}),
        ("MWh", [0.0, None], {}),
        ("MWh", pl.Series([None], dtype=pl.Float64), {}),
        ("MWh", VALUES, {"ignore_columns": ["x"]}),
    ],
)
def test_equal_files_without_unit_mismatch(tmp_path, old_unit, values, options):
    schemas = [declare_column(unit=unit) for unit in (old_unit, "kWh")]
    assert compare(tmp_path, *[build_table(values)] * 2, schemas, **options)[1] == []


def test_equal_files_and_units_import_neither_pint_nor_polars(tmp_path):
    left, right = (
        str(write_side(tmp_path / name, {"t": build_table(VALUES)}, declare_column(unit="MW")))
        for name in ("left", "right")
    )
    code = (
        "import sys; from pudl_diff.comparison.local import run_comparison;"
        "from pudl_diff.comparison.request import ComparisonRequest;"
        "from pudl_diff.config.options import DiffOptions;"
        "from pudl_diff.datasets.root import Root;"
        "run_comparison(*map(Root.at, sys.argv[1:]), ComparisonRequest(DiffOptions()));"
        "print({'pint', 'polars'} & sys.modules.keys())"
    )
    arguments = [sys.executable, "-c", code, left, right, tmp_path / "report"]
    assert subprocess.check_output(arguments, text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("constraint", "valid", "invalid", "dtype"),
    [
        ({"required": True}, 1, None, None),
        ({"enum": ["a", "b"]}, "a", "c", pl.Categorical),
        ({"enum": [1, 2]}, 1, 3, pl.Int8),
        ({"enum": [0.1]}, 0.1, 0.2, pl.Float32),
        ({"minimum": 0}, 0, -1, None),
        ({"minimum": 0.5}, 1, 0, None),
        ({"maximum": 1}, float("nan"), 1.5, None),
        ({"maximum": 0.1}, 0.1, 0.2, pl.Float32),
        ({"maximum": "1.5"}, Decimal("1.5"), Decimal("1.6"), None),
        ({"minimum": "2020-01-01"}, date(2020, 1, 1), date(2019, 1, 1), None),
        (
            {"maximum": "2020-01-01T00:00:00Z"},
            datetime(2020, 1, 1, tzinfo=UTC),
            datetime(2020, 1, 2, tzinfo=UTC),
            None,
        ),
        ({"pattern": r"\d{5}"}, "12345", "123456", None),
        ({"minLength": 2}, "ab", "é", None),
        ({"maxLength": 1}, "é", "ab", pl.Categorical),
    ],
)
def test_constraint_violations_that_the_baseline_lacks(tmp_path, constraint, valid, invalid, dtype):
    schemas = [declare_column(constraints=constraint)] * 2
    cases = {
        "added": ([valid], [valid, invalid], 1),
        "changed": ([valid, valid], [valid, invalid], 1),
        "valid": ([valid], [valid, valid], 0),
        "baseline": ([invalid], [invalid, invalid], 0),
    }
    for name, (*sides, expected_count) in cases.items():
        (directory := tmp_path / name).mkdir()
        tables = (build_table(pl.Series(values, dtype=dtype)) for values in sides)
        _, texts, _ = compare(directory, *tables, schemas)
        assert len(texts) == expected_count, name
        assert all("in 1 added or changed row" in t and "at id = 1;" in t for t in texts)


def test_one_violation_among_many_rows_is_found_and_stays_out_of_the_json(tmp_path):
    values = ["a"] * 100_000
    values[76_543] = "secret\n"
    schemas = [declare_column(constraints={"enum": ["a"]})] * 2
    report, texts, _ = compare(
        tmp_path, build_table(["a"]), build_table(values), schemas, max_output_rows=1
    )
    assert texts == [
        "x violates its constraint enum in 1 added or changed row, such as x = secret\\n at "
        "id = 76543; the baseline had no such violation"
    ]
    assert "secret" not in report.model_dump_json()


def test_baseline_is_judged_by_its_own_constraint(tmp_path):
    schemas = [declare_column(constraints={"enum": [label]}) for label in "ab"]
    _, texts, _ = compare(tmp_path, build_table(["a", "a"]), build_table(["b", "c"]), schemas)
    assert len(texts) == 1


def test_new_column_is_checked(tmp_path):
    schemas = {}, declare_column(constraints={"minimum": 0})
    _, texts, _ = compare(tmp_path, {"id": [0, 1]}, build_table([1, -1]), schemas)
    assert "x = -1 at id = 1" in texts[0]


@pytest.mark.parametrize(("left", "expected_count"), [([1, None, None], 1), ([2, 2, None], 0)])
def test_unique_constraint(tmp_path, left, expected_count):
    schemas = [declare_column(constraints={"unique": True})] * 2
    _, texts, _ = compare(tmp_path, build_table(left), build_table([*left, 1]), schemas)
    assert ["unique in 2 rows, such as x = 1 at id = 0" in t for t in texts] == [
        True
    ] * expected_count


@pytest.mark.parametrize("values", [["a", "b"], [1, 2], [[1], [2]], [date.min, date.max]])
@pytest.mark.parametrize(
    "constraint",
    [{"pattern": "("}, {"pattern": 1}, {"minimum": {}}, {"maxLength": "x"}, {"unique": [1]}],
)
def test_malformed_constraint_is_a_note(tmp_path, constraint, values):
    schemas = [declare_column(constraints=constraint)] * 2
    _, texts, notes = compare(tmp_path, build_table(values[:1]), build_table(values), schemas)
    assert texts == []
    assert any("constraint of x was not checked" in note for note in notes)


def test_failure_in_the_sink_leaves_the_diff_intact(tmp_path, monkeypatch):
    def raise_error(*_):
        raise ValueError("a cell value")

    monkeypatch.setattr(constraints, "_evaluate", raise_error)
    schema = declare_column(constraints={"required": True})
    sides = (write_side(tmp_path / str(n), {"t": build_table([1] * n)}, schema) for n in (1, 2))
    table = build_report(*sides, tmp_path / "report").report.tables["t"]
    assert table.anomaly_error == "detect_violations failed with ValueError"
    assert table.row_diff.pk_diff.only_in_right_count == 1


@pytest.mark.parametrize("is_baseline_local", [True, False])
@pytest.mark.parametrize(
    ("left", "right", "right_parent", "is_violation"),
    [
        ([1], [1, 9], [1, 2], True),
        ([1, 2], [1, 9], [1], True),
        ([1], [1, 3, None], [1, 3], False),
        ([8], [8, 9], [1, 2], False),
    ],
)
def test_foreign_key(
    tmp_path, monkeypatch, left, right, right_parent, is_violation, is_baseline_local
):
    if not is_baseline_local:
        find_local_paths = TableSource.find_local_paths
        monkeypatch.setattr(
            TableSource,
            "find_local_paths",
            lambda s: [] if (s.name, s.declared) == ("parent", None) else find_local_paths(s),
        )
    parents = [{"parent": {"id": pl.Series(ids, dtype=pl.Int32)}} for ids in ([1, 2], right_parent)]
    tables = (build_table(pl.Series(values, dtype=pl.Float64)) for values in (left, right))
    expected = (
        "The foreign key x → parent(id) has no parent row for 1 row, such as x = 9.0 at id = 1"
    )
    assert (
        compare(tmp_path, *tables, declare_foreign_key(), parents)[1] == [expected] * is_violation
    )


def test_composite_foreign_key(tmp_path):
    parent = {"parent": {"id": [1, 2], "code": pl.Series(["a", "b"], dtype=pl.Categorical)}}
    left, right = build_table([1], y=["a"]), build_table([1, 2, 1, 7], y=["a", "b", "b", None])
    schemas = declare_foreign_key(["x", "y"], target=["id", "code"])
    _, texts, _ = compare(tmp_path, left, right, schemas, [parent] * 2)
    assert texts[0].endswith("for 1 row, such as x = 1, y = b at id = 2")


@pytest.mark.parametrize("where", [None, "id > 0"])
def test_self_reference(tmp_path, where):
    left, right = build_table([None, 0]), build_table([None, 0, 0, 2, 9])
    _, texts, _ = compare(tmp_path, left, right, declare_foreign_key(resource=""), where=where)
    assert texts[0].endswith("for 1 row, such as x = 9 at id = 4")


@pytest.mark.parametrize(
    "parent", [{}, {"parent": b"corrupt"}, {"parent": {"other": [1]}}, {"parent": {"id": ["1"]}}]
)
def test_unusable_parent_is_a_note(tmp_path, parent):
    left, right = build_table([1]), build_table([1, 9])
    _, texts, notes = compare(tmp_path, left, right, declare_foreign_key(), [parent] * 2)
    assert texts == []
    assert any("parent(id) was not checked" in note for note in notes)


def test_foreign_key_with_more_values_than_fit_in_memory(tmp_path, monkeypatch):
    initialize = foreign_keys.ForeignKeyCheck.__init__

    def initialize_with_limit(check, *arguments):
        initialize(check, *arguments)
        check._max_hash_count = 100

    monkeypatch.setattr(foreign_keys.ForeignKeyCheck, "__init__", initialize_with_limit)
    parents = [{"parent": {"id": range(999)}}] * 2
    left, right = build_table([0]), build_table([*range(1000)])
    _, texts, _ = compare(tmp_path, left, right, declare_foreign_key(), parents)
    assert texts[0].endswith("for 1 row, such as x = 999 at id = 999")


def test_schema_digest_omits_the_constraints_that_earlier_reports_lack():
    def compute_digest(**constraints):
        schema = DeclaredSchema.model_validate(declare_column(constraints=constraints))
        return compute_schema_digest(TableSource("t", None, (), "", "", schema))

    assert compute_digest(minimum=0, maxLength=1) == compute_digest()
    assert compute_digest(required=True) != compute_digest()
