"""Values of every type, on one side or across a change of type, as values and as keys."""

import datetime as dt
import json
import math
import uuid
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.tables import write_table

from pudl_diff import DatasetError, compare_tables
from pudl_diff.parquet.types import walk_types

DAY = dt.datetime(2024, 3, 1)
LABEL = pa.dictionary(pa.int8(), pa.string())


def create_array(values, dtype):
    return pa.array(values, dtype)


def create_decimals(values, dtype):
    return pa.array([Decimal(value) for value in values], dtype)


def create_ticks(values, dtype):
    return pa.array(values, pa.int64()).view(dtype)


# In each pair the first values are equal and the second differ.
SAME_TYPE = {
    "integers past 2**53": create_array([2**53, 2**53, 2**53 + 1], pa.int64()),
    "integer extremes": create_array([0, -(2**63), 2**63 - 1], pa.int64()),
    "NaN and null": create_array([math.nan, math.nan, None], pa.float64()),
    "infinities": create_array([math.inf, math.inf, 1.7e308], pa.float64()),
    "huge opposites": create_array([1.0, -1.7e308, 1.7e308], pa.float64()),
    "half floats": pa.array(np.array([1, 1000, 2000], np.float16)),
    "unicode forms": create_array(["", "\u00e9", "e\u0301"], pa.string()),
    "empty and null": create_array(["a", "", None], pa.large_string()),
    "labels": create_array(["a", "b", None], LABEL),
    "bytes": create_array([b"\xff", b"\x00", b"\x00\x00"], pa.binary()),
    "fixed bytes": create_array([b"ab", b"cd", b"ce"], pa.binary(2)),
    "uuids": create_array([uuid.UUID(int=n).bytes for n in (1, 2, 3)], pa.uuid()),
    "booleans": create_array([True, False, None], pa.bool_()),
    "last digit": create_decimals(["1", f"{10**30}.01", f"{10**30}.02"], pa.decimal128(38, 2)),
    "wide decimals": create_decimals(["0", f"{10**45}", f"{10**45 + 1}"], pa.decimal256(60, 10)),
    "offset zone": create_ticks([0, 1, 2], pa.timestamp("ns", "+05:30")),
    "named zone": create_ticks([0, 1, 2], pa.timestamp("us", "America/Denver")),
    "far times": create_ticks([0, 2**62, 2**62 + 1], pa.timestamp("ms")),
    "seconds": create_ticks([0, 1, 2], pa.timestamp("s")),
    "durations": create_ticks([0, 1, 2], pa.duration("s")),
    "times of day": create_array([dt.time(1), dt.time(2), dt.time(2, 0, 1)], pa.time32("ms")),
    "empty and null list": create_array([["a"], [], None], pa.large_list(pa.large_string())),
    "list boundaries": create_array([[[1]], [[1], [2]], [[1, 2]]], pa.list_(pa.list_(pa.int8()))),
    "commas in lists": create_array([[], ["a, b"], ["a", "b"]], pa.list_(pa.string())),
    "fixed lists": create_array([[1, 2], [3, 4], [4, 3]], pa.list_(pa.float32(), 2)),
    "labels in lists": create_array([["a"], ["b"], ["c"]], pa.list_(pa.string())).cast(
        pa.list_(LABEL)
    ),
    "null struct": create_array([{"*": 1}, None, {"*": None}], pa.struct({"*": pa.int8()})),
    "maps": create_array([[], [("k", 1.0)], [("k", 2.0)]], pa.map_(pa.string(), pa.float64())),
    "null map": create_array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
}
RETYPED = {
    "wider integer": (create_array([1, 2], pa.int32()), create_array([1, 2**32 + 2], pa.int64())),
    "sign": (create_array([1, -1], pa.int64()), create_array([1, 2**64 - 1], pa.uint64())),
    "wider float": (create_array([0.5, 1], pa.float32()), create_array([0.5, 2], pa.float64())),
    "integer to float": (create_array([0, 2], pa.int64()), create_array([-0.0, 2.5], pa.float64())),
    "decimal to float": (
        create_decimals(["0.5", "2"], pa.decimal128(5, 2)),
        create_array([0.5, 3], pa.float64()),
    ),
    "decimal scale": (
        create_decimals(["1.5", "2"], pa.decimal128(5, 1)),
        create_decimals(["1.5", "2.001"], pa.decimal128(9, 3)),
    ),
    "no room for both scales": (
        create_decimals(["1", f"{10**37}"], pa.decimal128(38, 0)),
        create_decimals(["1", "0.1"], pa.decimal128(38, 30)),
    ),
    "wide decimal": (
        create_array([100, 2], pa.int64()),
        create_decimals(["100", "2.5"], pa.decimal256(50, 9)),
    ),
    "finer unit": (
        create_ticks([1, 2], pa.timestamp("ms")),
        create_ticks([10**6, 2 * 10**6 + 1], pa.timestamp("ns")),
    ),
    "unit that would wrap": (
        create_ticks([0, 2**58], pa.timestamp("ms")),
        create_ticks([0, 0], pa.timestamp("ns")),
    ),
    "date to time": (
        create_array([DAY.date(), dt.date(2020, 1, 1)], pa.date32()),
        create_array([DAY, dt.datetime(2020, 1, 1, 1)], pa.timestamp("us")),
    ),
    "zone": (
        create_ticks([1, 2], pa.timestamp("us", "UTC")),
        create_ticks([1, 3], pa.timestamp("us", "Asia/Tokyo")),
    ),
    "label to text": (create_array(["a", "b"], LABEL), create_array(["a", "c"], pa.string())),
    "text to bytes": (
        create_array(["a", "b"], pa.string()),
        create_array([b"a", b"\xff"], pa.binary()),
    ),
    "integer to text": (create_array([1, 2], pa.int64()), create_array(["1", "02"], pa.string())),
    "null to text": (pa.nulls(2), create_array([None, "a"], pa.string())),
    "null to float": (pa.nulls(2), create_array([None, 1], pa.float64())),
    "null to list": (pa.nulls(2), create_array([None, []], pa.list_(pa.float64()))),
    "list to text": (
        create_array([[1], [2]], pa.list_(pa.int8())),
        create_array(["[1]", "2"], pa.string()),
    ),
    "inside a list": (
        create_array([[1], [2]], pa.list_(pa.int32())),
        create_array([[1], [3]], pa.list_(pa.float64())),
    ),
    "field order": (
        pa.array([{"a": 1, "b": 2}, {"a": 3, "b": 4}]),
        pa.array([{"b": 2, "a": 1}, {"b": 3, "a": 4}]),
    ),
    "new field": (
        pa.array([{"a": 1}, {"a": 2}]),
        pa.array([{"a": 1, "b": None}, {"a": 2, "b": 0}]),
    ),
}
PAIRS = {name: (values.take([0, 1]), values.take([0, 2])) for name, values in SAME_TYPE.items()}


def format_values(column):
    """Dictionaries are decoded, because `to_string` prints their unused labels too."""
    has_dictionary = any(map(pa.types.is_dictionary, walk_types(column.type)))
    return column.to_pylist() if has_dictionary else column.to_string()


def compare_as_files(tmp_path, left, right, **settings):
    paths = [write_table(tmp_path / f"{n}.parquet", table) for n, table in enumerate((left, right))]
    return compare_tables(*paths, output=tmp_path / "report", **settings)


@pytest.mark.parametrize("name", PAIRS | RETYPED)
@pytest.mark.parametrize(
    ("key", "rows"), [("id", (0, 1, 0, 1)), ("v", (1, 0, 1, 1)), (None, (1, 0, 1, 1))]
)
def test_comparison_distinguishes_adjacent_values_of_each_type(tmp_path, name, key, rows):
    left, right = (PAIRS | RETYPED)[name]
    tables = pa.table({"id": [0, 1], "v": left}), pa.table({"v": right, "id": [0, 1]}).take([1, 0])

    diff = compare_as_files(tmp_path, *tables, key=key)

    assert diff.report.rows == rows
    assert list(diff.report.schema_diff.dtype_changes) == (["v"] if name in RETYPED else [])
    for index, file in enumerate(diff.report.row_files):
        written, source = (
            pq.read_table(p)
            for p in (tmp_path / "report" / file.path, tmp_path / f"{index}.parquet")
        )
        assert written.schema == source.schema
        assert format_values(written["v"]) == format_values(source.slice(1 - index, 1)["v"])
    assert diff.labelled()["source"].to_list() == ["left", "right"]


def test_integer_key_is_not_cast_to_float(tmp_path):
    diff = compare_as_files(tmp_path, {"id": [2**53 + 1]}, {"id": [float(2**53)]}, key="id")
    assert diff.report.rows == (1, 0, 1, 0)


@pytest.mark.parametrize(("left", "right", "changed"), [(1.0, 2.0, 0), (2.0, 1.0, 1)])
def test_relative_tolerance_scales_with_right_value(tmp_path, left, right, changed):
    diff = compare_as_files(
        tmp_path, {"id": [1], "v": [left]}, {"id": [1], "v": [right]}, key="id", rtol=0.5
    )
    assert diff.report.rows.changed == changed


@pytest.mark.parametrize(("members", "is_same"), [("ab", True), ("ba", False), ("abc", False)])
def test_enum_type_includes_members_and_order(members, is_same):
    left = pl.DataFrame({"v": pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"]))})
    report = compare_tables(
        left, pl.DataFrame({"v": pl.Series(["b", "a"], dtype=pl.Enum(list(members)))})
    ).report
    assert (report.schema_diff.is_identical, report.rows.unchanged) == (is_same, 2)


def test_durations_with_equal_ticks_and_different_units_differ(tmp_path):
    tables = ({"v": create_ticks([1], pa.duration(unit))} for unit in ("ms", "us"))
    assert compare_as_files(tmp_path, *tables).report.rows == (1, 0, 1, 0)


def create_geometry_table(footer=None, field=None):
    field_metadata = field and {
        "ARROW:extension:name": "geoarrow.wkb",
        "ARROW:extension:metadata": json.dumps({"crs": field}),
    }
    geo_columns = {"g": {"crs": {"id": {"authority": "EPSG", "code": footer}}}}
    schema = pa.schema(
        [pa.field("g", pa.binary(), metadata=field_metadata)],
        footer and {"geo": json.dumps({"columns": geo_columns})},
    )
    return pa.table([[b"point"]], schema=schema)


@pytest.mark.parametrize(
    ("right", "is_same"),
    [
        (create_geometry_table(footer=4326, field="EPSG:4326"), True),
        (create_geometry_table(field="EPSG:4326"), True),
        (create_geometry_table(footer=3857), False),
        (create_geometry_table(footer=4326, field="EPSG:3857"), False),
        (create_geometry_table(), False),
    ],
)
def test_geometry_type_includes_crs(tmp_path, right, is_same):
    assert (
        compare_as_files(tmp_path, create_geometry_table(footer=4326), right).is_identical
        == is_same
    )


def write_int96_table(path, values):
    return write_table(
        path, {"id": [1, 2], "v": values}, use_deprecated_int96_timestamps=True, store_schema=False
    )


@pytest.mark.parametrize(
    ("unit", "left_value", "right_value"),
    [("us", 253402300799 * 10**6, 32503680000 * 10**6), ("ns", 10**18, 10**18 + 1)],
    ids=["years 9999 and 3000", "a nanosecond"],
)
def test_int96_timestamps_keep_range_and_precision(tmp_path, unit, left_value, right_value):
    left, right = (
        write_int96_table(tmp_path / f"{v}.parquet", create_ticks([0, v], pa.timestamp(unit)))
        for v in (left_value, right_value)
    )
    diff = compare_tables(left, right, key="id")
    assert diff.changed().select(pl.col("v (left)", "v (right)").to_physical()).rows() == [
        (left_value, right_value)
    ]


@pytest.mark.parametrize(
    "name", ["*", "^a.*$", "", "a.b", "position", "c0", "[/red]\n", "V", "change", "source"]
)
@pytest.mark.parametrize("key", ["v", None])
def test_column_names_are_treated_literally(tmp_path, name, key):
    diff = compare_as_files(
        tmp_path,
        {"v": [1, 2], "ab": [0, 0], name: [3, 4]},
        {"v": [1, 2], "ab": [0, 0], name: [3, 5]},
        key=key,
    )
    assert diff.report.column_changes == ({name: 1} if key else {})
    assert diff.right_only().to_dicts() == [{"v": 2, "ab": 0, name: 5}]
    assert diff.labelled().width == 5


@pytest.mark.parametrize("codec", ["none", "gzip", "brotli", "lz4", "zstd"])
def test_comparison_ignores_codec_and_encoding(tmp_path, codec):
    table = {"id": list(range(50)), "v": create_decimals(map(str, range(50)), pa.decimal128(7, 3))}
    left = write_table(tmp_path / "a.parquet", table)
    right = write_table(
        tmp_path / "b.parquet",
        table,
        compression=codec,
        use_dictionary=False,
        use_byte_stream_split=True,
    )
    assert compare_tables(left, right).is_identical


def test_corrupt_page_raises_dataset_error(tmp_path):
    left = write_table(tmp_path / "a.parquet", {"v": list(range(1000))})
    data = left.read_bytes()
    (right := tmp_path / "b.parquet").write_bytes(data[:4] + b"\xff" * 40 + data[44:])
    with pytest.raises(DatasetError, match=r"Cannot read .*b\.parquet"):
        compare_tables(left, right)


def test_duplicate_column_names_are_rejected(tmp_path):
    with pytest.raises(DatasetError, match=r"column 'v' .* more than one column has that name"):
        compare_as_files(tmp_path, pa.table([[1], [2]], ["v", "v"]), {"v": [1]})
