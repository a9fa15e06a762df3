"""Arithmetic in conditions is exact, or raises an error."""

from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest

from pudl_diff import SettingsError, compare_tables
from pudl_diff.analysis.conditions import RowPredicate
from pudl_diff.parquet.rows import RowBatch

INTEGER_TYPES = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64]


def evaluate_condition(text, **columns):
    rows = RowBatch(pl.DataFrame(columns), {name: name for name in columns})
    return RowPredicate(text).evaluate(rows).tolist()


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
@pytest.mark.parametrize(
    "text",
    [
        "a * 1000 > 1000",
        "a + a > a",
        "a - 2 < a",
        "1 - a < 0",
        "-a > 0",
        "abs(a) > 1",
        "a > -1",
        "a < 5000000000",
        "a < 3 * 1000000000",
        "a < 2147483647 + 1",
        "a < 100 + 100",
        "a > 200 * 200",
        "a < 1 - 2",
        "a < pow(2, 40)",
        "a < abs(-2147483648)",
    ],
)
def test_integer_arithmetic_agrees_with_python(dtype, text):
    values = [pl.select(dtype.min()).item(), 1, pl.select(dtype.max()).item()]
    expected = [eval(text, {"a": value}) for value in values]
    assert evaluate_condition(text, a=pl.Series(values, dtype=dtype)) == expected


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("a + 1 = 9007199254740993", [2**53, 2**53 + 1], [True, False]),
        ("a > 0.5", [2**63 - 1, 0], [True, False]),
        ("a::DOUBLE / 2 > 1", [2**63 - 1, 1], [True, False]),
        ("a / 2 = 1.5 AND a % 2 = 1 AND DIV(a, 2) = 1", [3, None], [True, False]),
        ("POW(a, 2) > 0 AND a IN (65536)", pl.Series([2**16], dtype=pl.Int32), [True]),
        ("a < 2000000000 * 2000000000", [2**61, 2**62], [True, False]),
        ("a.x * 4 > 0", [{"x": 2**62}, None], [True, False]),
        ("a IS NULL", [{"x": 1}, None], [False, True]),
        ("a[1] * 4 > 0", [[2**62], None, []], [True, False, False]),
        ("ARRAY_SUM(a.x) > 0", [{"*": 1, "x": [2**62] * 2}, {"*": 1, "x": None}], [True, False]),
        ("ARRAY_LENGTH(a) = 1", [[{"x": 1.5, "y": [1]}], [], None], [True, False, False]),
        ("ARRAY_SUM(a) > 0", [[2**62, 2**62]], [True]),
        ("ARRAY_CONTAINS(a, 2)", [[1, 2], [3]], [True, False]),
        ("a + 1 > a", pl.Series([2.0**24, 2.0**30], dtype=pl.Float32), [True, True]),
        ("a * 10 / 10 < 2 * a", pl.Series([3e38], dtype=pl.Float32), [True]),
        ("a = 0.1 AND a * 10 = 1", pl.Series([0.1, None], dtype=pl.Float32), [True, False]),
        ("a * 3 > 0.3", [Decimal("0.11"), Decimal("0.09")], [True, False]),
        ("a > '2020-01-01' AND EXTRACT(YEAR FROM a) - 1 = 2020", [date(2021, 1, 1)], [True]),
        ("EXTRACT(MONTH FROM a)::INT * 100 = 1200", [date(2021, 12, 1)], [True]),
        ("CASE WHEN a > DATE '2020-01-01' THEN 1 ELSE 0 END * 2 = 2", [date(2021, 1, 1)], [True]),
        ("CASE WHEN a > '2020-01-01' THEN 1 ELSE 0.5 END = 1", [date(2021, 1, 1)], [True]),
        ("a - a < INTERVAL '1 day'", [date(2021, 1, 1)], [True]),
        ("a < '9999-12-31'", pl.Series([1000], dtype=pl.Datetime("ns")), [True]),
        ("a + INTERVAL '300 years' > a", pl.Series([1000], dtype=pl.Datetime("ns")), [True]),
        ("a > 9223372036854775807", pl.Series([2**63], dtype=pl.UInt64), [True]),
        ("a * 2 > a", [timedelta(days=1)], [True]),
        ("a BETWEEN 0 AND 3 * 1000000000", pl.Series([5, -1], dtype=pl.Int32), [True, False]),
        ("a::TINYINT < 100 + 100 AND a < COALESCE(3, 4) * 1000000000", [5], [True]),
        ("a IN (0.1)", pl.Series([0.1, 0.3], dtype=pl.Float32), [True, False]),
        ("a NOT IN (0.1, 0.2)", pl.Series([0.1, 0.3], dtype=pl.Float32), [False, True]),
        ("a < 16777217", pl.Series([2.0**24], dtype=pl.Float32), [True]),
        ("a IN (-1, -2, 3) AND a IN (-1.0, 3.0)", [-1, -2, 3, 2**60 + 1], [True, False] * 2),
        ("EXTRACT(MONTH FROM a) * 100 = 1200", [date(2021, 12, 1)], [True]),
        ("EXTRACT(MONTH FROM a) * DATE_PART('day', a) = 372", [date(2021, 12, 31)], [True]),
        ("EXTRACT(MONTH FROM a) < 100 + 100", [date(2021, 12, 1)], [True]),
        ("EXTRACT(YEAR FROM a) IN (2021, 2022)", [date(2021, 12, 1)], [True]),
        ("LENGTH(a) - 5 < 0 AND STRPOS(a, 'b') - LENGTH(a) = -1", ["abc"], [True]),
        ("SUBSTR(a, 2, 3) = '1 (' AND LEFT(a, 1) = ')' AND NOT (a = '2')", [")1 (2"], [True]),
        ("SUBSTRING(a FROM 2 FOR 1) = 'b' AND SPLIT_PART(a, 'b', 2) = 'c'", ["abc"], [True]),
        ("ROUND(a, 1) = 1.3 AND CAST(a AS DECIMAL(9, 2)) > 1 AND a > .5", [1.26], [True]),
        (
            "a::DECIMAL(9) = 2 AND a::VARCHAR(3) = '2' AND a & 2 = 2 AND a = ANY([1, 2])",
            [2],
            [True],
        ),
        ("a = 1 AND a IN (1) AND a + 1 = 2 AND COALESCE(a, 0) > 0", [Decimal("1.0")], [True]),
        ("a = 1", [True, False], [True, False]),
        ("CASE (a) WHEN (1) THEN (2) ELSE (a) END = 2 AND (a) BETWEEN (0) AND (3)", [1], [True]),
    ],
)
def test_condition_has_exact_result(text, values, expected):
    assert evaluate_condition(text, a=values) == expected


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("a * a * a > 0", [2**62], r"\* doesn't fit Int128"),
        ("POW(a, 30) > 0", [2**62], "POW doesn't fit Int128"),
        ("a::SMALLINT * a::SMALLINT > 0", [200], "doesn't fit Int16.*HUGEINT"),
        ("a IN (9007199254740992.0)", [2**53 + 1], "IN has more digits than Float64"),
        ("a NOT IN (1, 9007199254740993)", [2.0**53], "IN has more digits than Float64"),
        ("a + 1", [1], "the condition must be true or false .* Int128"),
        ("DIV(a * 4, 1) > 0", [2**62], "DIV overflows Int64"),
        ("a + 0.5 > 0", [2**53 + 1], "more digits than Float64"),
        ("a / 1 > 0", [2**53 + 1], "more digits than Float64"),
        ("a = 9007199254740992.0", [2**53 + 1], "more digits than Float64"),
        ("a < '9999-12-31'", pl.Series([1], dtype=pl.Datetime("ns")), "'a' has nanoseconds"),
        ("a::INT > 0", ["cell value"], "1 out of 1 values$"),
        ("a * a > 0", [Decimal("0.01")], "doesn't fit Decimal"),
        ("a * 1000000000 > a", [timedelta(days=1)], "doesn't fit Duration"),
        ("a < 9000000000000000000 * 9000000000000000000 * 4", [1], "Can't use where"),
    ],
)
def test_inexact_arithmetic_raises_error(text, values, message):
    with pytest.raises(SettingsError, match=message):
        evaluate_condition(text, a=values)


def test_where_and_rules_use_exact_arithmetic():
    left = pl.DataFrame({"id": [1, 2], "mwh": pl.Series([5, 3_000_000], dtype=pl.Int32), "x": 0})
    right = left.with_columns(x=pl.Series([0, 1], dtype=pl.Int32))
    diff = compare_tables(left, right, key="id", where="mwh * 1000 > 1000000")
    assert diff.report.rows.changed == 1
    rule = {"table": "*", "change": "values_changed", "where": "mwh * 1000 < 9999", "reason": "r"}
    diff = compare_tables(left, right, key="id", rules={"expected": [rule]})
    assert diff.report.unexpected == {"values_changed": 1}
