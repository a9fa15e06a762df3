"""Every finding is exact, or states that it is rounded or comes from a sample."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from pudl_diff import compare_tables
from pudl_diff.analysis.sampling import MAX_SAMPLE_ROWS
from pudl_diff.dataset_report.migration import migrate_profile
from pudl_diff.dataset_report.profile import ColumnSet, Constant
from pudl_diff.dataset_report.table import RowChanges
from pudl_diff.insights.findings.columns import describe_column_changes

INDEX = np.arange(100)
FLOATS = np.random.default_rng(0).random(100) * 900 + 100
TIMES = np.datetime64("2024-01-01", "ns") + INDEX * np.timedelta64(1, "h")
YEAR = np.timedelta64(365, "D")
ALL_CHANGED = RowChanges(added=0, changed=100, removed=0, unchanged=0)
DECIMALS = [Decimal(10**20 + index) for index in range(100)]


def compare_values(left, right):
    frames = (pl.DataFrame({"v": values}).with_row_index("id") for values in (left, right))
    return compare_tables(*frames, key="id")


def get_description(findings):
    line = next(line for line in findings if line.startswith("v: "))
    return line.partition("), ")[2].partition("; total")[0]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (2020 + INDEX % 4, 2021 + INDEX % 4, "raised by 1"),
        (2020.0 + INDEX % 4, 2021.0 + INDEX % 4, "raised by 1"),
        (2**62 + INDEX, 2**62 + INDEX + 1001, "raised by 1,001"),
        (DECIMALS, [value + 3 for value in DECIMALS], "raised by 3"),
        (INDEX, INDEX + 10**9 + (INDEX < 10), "raised by 1,000,000,000 in 90"),
        (FLOATS, FLOATS + 1234567.25, "raised by 1,234,567.25"),
        (FLOATS, FLOATS - 0.1, "lowered by 0.1"),
        (FLOATS, FLOATS / 3, "divided by 3"),
        (FLOATS, FLOATS * 0.33334, "multiplied by 0.33334"),
        (FLOATS, FLOATS * 0, "set to 0"),
        (FLOATS.astype("f4"), FLOATS.astype("f4") * 1000, "multiplied by 1,000"),
        (FLOATS.round(2), (FLOATS * 1000).round(2), "multiplied by 1,000 (rounded)"),
        (FLOATS, (FLOATS / 1000).round(3), "divided by 1,000 (rounded)"),
        (TIMES, TIMES + YEAR + (INDEX < 10).astype("m8[ns]"), "moved 365 days later in 90"),
        ([0.0, 0.0], [1.0, 1234.4], "typically by 617.7 and at most by 1,235"),
        (
            [1.0, 2.0],
            [4.0, np.inf],
            "typically by 300.0%, at most by 3 where finite at (0), 1 to or from NaN or infinity",
        ),
    ],
)
def test_findings_describe_numeric_change_exactly(left, right, expected):
    assert get_description(compare_values(left, right).findings) == expected


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (INDEX * 1000, INDEX * 1000 + 10**7 + INDEX % 9),
        (FLOATS, FLOATS * (2 + INDEX * 1e-7)),
        (TIMES, TIMES + YEAR + INDEX.astype("m8[s]")),
    ],
)
def test_findings_omit_constant_that_varies(left, right):
    description = get_description(compare_values(left, right).findings)
    assert description.startswith(("typically by", "such as"))


@pytest.mark.parametrize(
    ("right", "factor", "offset", "expected"),
    [
        (2021 + INDEX, 1.000483, 1, "raised by 1 (approximately)"),
        (102_020 + INDEX + INDEX % 9, None, 100_004, "typically by"),
        ((2020 + INDEX) * 1000, 1000, None, "multiplied by 1,000 (approximately)"),
    ],
)
def test_findings_check_format_1_2_constants_against_examples(right, factor, offset, expected):
    profile = compare_values(2020 + INDEX, right).profile
    constants = {
        name: value and Constant(value=value, count=100)
        for name, value in (("factor", factor), ("offset", offset))
    }
    columns = [profile.columns[0].model_copy(update=constants)]
    migrated = migrate_profile(profile.model_copy(update={"columns": columns}))
    findings = describe_column_changes(migrated, ALL_CHANGED)
    assert get_description(finding.text for finding in findings).startswith(expected)


def test_findings_count_all_rows_in_which_columns_change_together():
    left = pl.DataFrame({"id": INDEX, "a": 0, "b": 0, "c": 0})
    right = left.with_columns(a=1, b=1, c=(INDEX < 30).astype("i4"))
    unchanged = left.with_columns(id=INDEX + 100)
    diff = compare_tables(pl.concat([left, unchanged]), pl.concat([right, unchanged]), key="id")
    assert "a, b change together in 100 rows" in diff.findings
    rows = ALL_CHANGED._replace(unchanged=100)
    format_1_2 = diff.profile.model_copy(
        update={"together": [ColumnSet(columns=["a", "b"], rows=80)]}
    )
    texts = [finding.text for finding in describe_column_changes(format_1_2, rows)]
    assert "a, b change together, with no other column, in 80 rows" in texts


@pytest.mark.parametrize(
    ("row_count", "edits", "expected"),
    [
        (3 * MAX_SAMPLE_ROWS, {}, "differ only in mw"),
        (3 * MAX_SAMPLE_ROWS, {"b": pl.col("b").replace(7, 8)}, "differ in b, mw; every other"),
        (
            3 * MAX_SAMPLE_ROWS,
            {"b": pl.col("b").replace({7: 8, 8: 7})},
            "differ in mw; every other",
        ),
        (10, {"b": pl.col("b").reverse()}, "differ in mw; every other"),
        (10, {"c": 1}, "differ only in c, mw"),
        (10, {"c": 1, "b": pl.col("b").reverse()}, "differ in c, mw; every other"),
    ],
)
def test_findings_claim_only_differing_columns_when_proved(row_count, edits, expected):
    index = np.arange(row_count)
    left = pl.DataFrame({"a": index, "b": index, "c": 0, "mw": index + 0.5})
    findings = compare_tables(left, left.with_columns(mw=-pl.col("mw"), **edits)).findings
    assert any(line.startswith(f"The removed and added rows {expected}") for line in findings)


def test_findings_do_not_count_null_as_year():
    right = pl.DataFrame({"id": range(5), "year": [2020, 2020, 2021, 2022, None]})
    findings = compare_tables(right.head(1), right, key="id").findings
    assert "4 rows added across 3 years and null" in findings


@pytest.mark.parametrize(("offset", "rename_count"), [(0, 1), (1, 0)])
def test_rename_inference_distinguishes_large_integers(offset, rename_count):
    left = pl.DataFrame({"id": INDEX, "a": 10**12 + INDEX})
    right = pl.DataFrame({"id": INDEX, "b": 1e12 + INDEX + offset})
    schema_diff = compare_tables(left, right, key="id").report.schema_diff
    assert len(schema_diff.renamed_columns) == rename_count


def test_findings_mark_unequal_float_offsets_as_rounded():
    left = np.float32([1e6, 2e6, 3e6])
    right = left + np.float32([50, 50.125, 50.25])
    assert get_description(compare_values(left, right).findings).endswith("(rounded)")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2020-06-01 00:00", "2020-12-31 20:00"], ("2020", False)),
        (["2020-12-31 20:00", "2021-01-01 01:00"], ("2021", True)),
    ],
)
def test_partitions_use_year_in_column_time_zone(times, expected):
    values = pl.Series(times).str.to_datetime().dt.replace_time_zone("America/Los_Angeles")
    right = pl.DataFrame({"time": values})
    (partition,) = compare_tables(right.head(1), right, key="time").profile.partitions
    assert (partition.value, partition.is_new) == expected


@pytest.mark.parametrize("prefix_length", [200, 300])
def test_profile_keeps_difference_after_long_common_prefix(prefix_length):
    left, right = (["x" * prefix_length + suffix] for suffix in "ab")
    (column,) = compare_values(left, right).profile.columns
    for pair in (column.pairs[0], column.examples[0]):
        assert (pair.left, pair.right) == ("…" + "x" * 20 + "a", "…" + "x" * 20 + "b")
