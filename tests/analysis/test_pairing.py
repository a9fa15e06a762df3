"""Inferred pairs of removed and added rows: found where rows were edited, and nowhere else."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from support.inferred_pairs import get_changed_counts, get_pairs

from pudl_diff import compare_tables
from pudl_diff.analysis import profile as profiler
from pudl_diff.analysis.pairing import keys

ID = pl.col("record_id")
GENERATOR_KEY = ["plant_id", "generator_id", "report_year"]


def generate_receipts(row_count, first_id=0):
    rng = np.random.default_rng(first_id)
    return pl.DataFrame(
        {
            "record_id": np.arange(first_id, first_id + row_count),
            "report_year": rng.integers(2015, 2020, row_count),
            "fuel": pl.Series(rng.choice(["gas", "coal", "oil"], row_count), dtype=pl.Categorical),
            "supplier": [f"Supplier {index}" for index in rng.integers(0, 50, row_count)],
            "quantity": rng.random(row_count) * 1000,
            "cost": rng.random(row_count) + 1,
        }
    )


def generate_generators(years):
    """Return one row per generator and year, with attributes that are the same in all years."""
    return pl.DataFrame(
        [
            (plant, f"G{unit}", year, f"Plant {plant}", "CO", plant * 7.5 + unit, plant / 3)
            for plant in range(40)
            for unit in range(3)
            for year in years
        ],
        [*GENERATOR_KEY, "name", "state", "capacity", "latitude"],
        orient="row",
    )


def edit_rows(frame, condition, **values):
    return frame.with_columns(
        pl.when(condition).then(value).otherwise(name).alias(name) for name, value in values.items()
    )


@pytest.fixture
def small_capacity(monkeypatch):
    monkeypatch.setattr(profiler, "_MAX_SAMPLE_BYTES", 1_000_000)


def test_pairing_profiles_edits_and_counts_unpaired_rows():
    left = generate_receipts(2000)
    right = edit_rows(left, ID < 144, cost=None).filter(ID < 1985)
    right = edit_rows(
        right, ID.is_between(200, 229), supplier=pl.col("supplier").str.to_uppercase()
    )

    diff = compare_tables(left, right)

    assert (diff.report.rows.removed, diff.report.rows.added) == (189, 174)
    assert [text for text in diff.findings if "inferred" in text and "Anomaly" not in text] == [
        "174 rows edited, each counted as removed and as added (inferred)",
        "cost: 144 rows, all became null (inferred)",
        "supplier: 30 rows, changed only in case (inferred)",
        "15 rows removed with no inferred pair",
        "Possible key (inferred): record_id, unique in all rows of both tables",
    ]


def test_pairing_reports_reassigned_key():
    left = edit_rows(generate_generators([2020, 2021]), pl.col("plant_id") == 7, plant_id=69979)
    right = edit_rows(left, pl.col("plant_id") == 69979, plant_id=55199)

    diff = compare_tables(left, right, key=GENERATOR_KEY)

    assert "6 rows moved: plant_id 69979 → 55199 (inferred)" in diff.findings
    assert (diff.report.rows.removed, diff.report.rows.added) == (6, 6)


def test_pairing_requires_equal_values_for_reassigned_key():
    left = generate_generators([2020, 2021])
    right = edit_rows(left, pl.col("plant_id") == 7, plant_id=99, capacity=pl.col("capacity") + 0.1)

    assert get_pairs(left, right, key=GENERATOR_KEY) is None


@pytest.mark.parametrize("key", [None, "record_id"])
def test_pairing_ignores_differences_within_tolerance(key):
    left = generate_receipts(500)
    right = edit_rows(left, ID < 20, record_id=ID + 1000).with_columns(pl.col("cost") * (1 + 1e-12))
    left, right = (rows.with_columns(name=pl.int_range(500).cast(str)) for rows in (left, right))

    assert get_changed_counts(get_pairs(left, right, key=key)) == {"record_id": 20}


def test_pairing_finds_single_edit_in_small_table():
    left = generate_receipts(12)

    assert get_changed_counts(get_pairs(left, edit_rows(left, ID == 3, cost=9.0))) == {"cost": 1}


def test_pairing_pairs_each_occurrence_of_repeated_row():
    left = pl.concat([generate_receipts(300)] * 2)

    assert get_pairs(left, edit_rows(left, ID < 10, cost=9.0)).pair_count == 20


@pytest.mark.parametrize("is_reversed", [False, True])
def test_pairing_finds_few_edits_among_rows_beyond_capacity(small_capacity, is_reversed):
    left = generate_receipts(3000)
    edited = edit_rows(left, ID % 300 == 0, quantity=pl.col("quantity") / 1000)
    right = pl.concat([edited, generate_receipts(100_000, 3000)]).sample(
        fraction=1, shuffle=True, seed=1
    )

    pairs = get_pairs(*((right, left) if is_reversed else (left, right)))

    assert (get_changed_counts(pairs), pairs.sampled_row_count) == ({"quantity": 10}, None)
    assert pairs.columns[0].factor.value == (1000 if is_reversed else 0.001)


@pytest.mark.parametrize("key", [None, "record_id"])
def test_pairing_samples_by_value_if_both_sides_exceed_capacity(small_capacity, key):
    left = generate_receipts(50_000)
    right = left.with_columns(ID + 100_000)

    diff = compare_tables(left, right, key=key)
    shuffled = [rows.sample(fraction=1, shuffle=True, seed=2) for rows in (left, right)]

    pairs = diff.profile.inferred_pairs
    assert 100 < pairs.pair_count == pairs.sampled_row_count < 50_000
    assert pairs.columns[0].offset.value == 100_000
    assert get_pairs(*shuffled, key=key) == pairs
    inferred = [finding for finding in diff.findings if "inferred" in finding]
    assert inferred
    # The mapping of a key is verified on all rows, and replaces the sampled pairs.
    assert all(("sample" if key is None else "50,000 ids renumbered") in text for text in inferred)


def test_pairing_is_independent_of_row_and_column_order():
    left = generate_receipts(1000)
    right = edit_rows(left, ID % 7 == 0, cost=pl.col("cost") + pl.col("quantity"))

    shuffled_pairs = get_pairs(left.reverse()[:, ::-1], right.sort("quantity"))

    assert shuffled_pairs == get_pairs(left, right)
    assert shuffled_pairs.pair_count == 143


@pytest.mark.parametrize("cardinalities", [(50, 50), (3, 4, 5), (30, 30, 1000), (2,) * 12])
@pytest.mark.parametrize(("shared_count", "row_count"), [(0, 5), (0, 300), (500, 3), (2000, 60)])
def test_pairing_rejects_random_rows(cardinalities, shared_count, row_count):
    rng = np.random.default_rng(len(cardinalities) + row_count)
    shared, removed, added = (
        pl.DataFrame({f"c{i}": rng.integers(0, n, count) for i, n in enumerate(cardinalities)})
        for count in (shared_count, row_count, row_count)
    )

    assert get_pairs(pl.concat([shared, removed]), pl.concat([shared, added])) is None


@pytest.mark.parametrize("key", [None, GENERATOR_KEY])
@pytest.mark.parametrize("has_measurement", [False, True])
@pytest.mark.parametrize(
    ("left_years", "right_years"),
    [([2020], [2021]), ([2020, 2021], [2021, 2022]), ([2021, 2022], [2020, 2022])],
)
def test_pairing_rejects_dropped_year_beside_new_year(
    key, has_measurement, left_years, right_years
):
    left, right = generate_generators(left_years), generate_generators(right_years)
    if has_measurement:
        output = pl.col("capacity") * pl.col("report_year")
        left, right = left.with_columns(output=output), right.with_columns(output=output)

    assert get_pairs(left, right, key=key) is None


def test_pairing_detects_time_shift():
    start = dt.datetime(2020, 12, 1)
    left = generate_receipts(744).drop("report_year")
    left = left.with_columns(timestamp=start + pl.duration(hours=ID))

    pairs = get_pairs(left, left.with_columns(pl.col("timestamp") + dt.timedelta(hours=5)))

    assert (pairs.pair_count, pairs.columns[0].shift_seconds.value) == (744, 5 * 3600)


def test_suggested_key_names_the_rows_that_were_checked(monkeypatch):
    monkeypatch.setattr(keys, "MAX_VERIFIED_CELLS", 100)
    left = generate_receipts(2000)

    findings = compare_tables(left, edit_rows(left, ID < 600, cost=0.0)).findings

    assert (
        "Possible key (inferred): record_id, verified only for 1,200 removed and added rows"
    ) in findings
    repeated = pl.concat([left, generate_receipts(2000, 1)])
    is_edited = pl.int_range(pl.len()) < 20
    assert get_pairs(repeated, edit_rows(repeated, is_edited, cost=0.0)).suggested_key is None


def test_suggested_key_is_unique_among_unchanged_rows():
    left = generate_generators([2020, 2021]).drop("name")
    right = edit_rows(left, (pl.col("plant_id") == 7) & (pl.col("report_year") == 2020), latitude=0)

    assert get_pairs(left, right).suggested_key.columns == GENERATOR_KEY


def test_identifiers_have_no_median():
    left = generate_receipts(300)
    right = edit_rows(left, ID > 250, record_id=ID * ID)

    [column] = get_pairs(left, right).columns
    distributions = compare_tables(left, generate_receipts(300, 1000)).profile.contrasts

    assert (column.name, column.typical_difference) == ("record_id", None)
    with_median = {d.name for d in distributions if d.removed_median is not None}
    assert with_median == {"report_year", "quantity", "cost"}


@pytest.mark.parametrize("row_count", [200, 8000])
@pytest.mark.parametrize("key", [None, "record_id"])
def test_pairing_handles_all_types_and_column_names(small_capacity, key, row_count):
    left = generate_receipts(row_count).with_columns(
        pl.concat_list("quantity", "cost").alias("*"),
        pl.struct("supplier", "cost").alias("^position$"),
        position=ID.cast(pl.Decimal(12, 2)),
        arrival_index=ID.cast(pl.String).cast(pl.Binary),
        missing=None,
        time=(ID * 10**9).cast(pl.Time),
        only_left=1,
    )
    right = left.drop("only_left").with_columns((ID + 10**6).cast(pl.Int32), only_right=2)

    diff = compare_tables(left, right, key=key)

    pairs = diff.profile.inferred_pairs
    assert get_changed_counts(pairs) == {"record_id": pairs.sampled_row_count or row_count}
    rows = diff._rows.read_side_by_side().collect()
    assert rows.height == 2 * row_count - pairs.pair_count
    assert rows["record_id (left)"].drop_nulls().sort().to_list() == [*range(row_count)]


def test_pairing_accepts_tables_without_shared_columns():
    left = generate_receipts(10)

    assert get_pairs(left.select("supplier"), left.head(5).select("cost")) is None
