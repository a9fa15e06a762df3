"""Files on which a shortcut or a decoder could lose information, or fail for the whole table."""

import base64
import datetime as dt
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pytest
from support.engine_runs import run_engine
from support.tables import write_dataset, write_table

from pudl_diff import DatasetError, compare_datasets, compare_tables
from pudl_diff.parquet.decoders import PyArrowDecoder
from pudl_diff.parquet.reader import TableReader
from pudl_diff.parquet.table import Table
from pudl_diff.utilities.memory import MemoryBudget


def write_query(path, query):
    duckdb.sql(query).write_parquet(str(path))
    return path


def create_stale_enum_table(label, row_count):
    schema = pl.DataFrame(schema={"id": pl.Int64, "fuel": pl.Enum(["coal"])}).to_arrow().schema
    labels = pa.array([label, "coal"] * (row_count // 2)).dictionary_encode()
    return pa.table([pa.array(range(row_count)), labels.cast(schema.types[1])], schema=schema)


@pytest.mark.parametrize("memory", [1_000_000, 4_000_000, 1_000_000_000])
def test_labels_outside_enum_metadata_are_compared(memory):
    tables = (create_stale_enum_table(label, 20_000) for label in ("solar", "wind"))
    assert run_engine(*tables, ["id"], memory_bytes=memory).counts.changed == 10_000


def test_labels_outside_enum_metadata_are_read_from_row_files():
    diff = compare_tables(*(create_stale_enum_table(x, 2) for x in ("solar", "wind")), key="id")
    assert diff.changed().rows() == [(0, "solar", "wind")]
    assert diff.right_only("lazy").filter(pl.col("id") == 0).head(1).collect().height == 1


def test_external_column_chunks_are_rejected_even_if_the_files_are_equal(tmp_path):
    metadata = pq.read_metadata(write_table(tmp_path / "data/0", {"v": [1]}))
    metadata.set_file_path("data/0")
    metadata.write_metadata_file(path := tmp_path / "t.parquet")
    with pytest.raises(DatasetError, match="column chunks are in another file, 'data/0'"):
        compare_tables(path, path)


def test_understated_chunk_sizes_do_not_hide_the_last_value(tmp_path):
    paths = []
    for last in (1, 2):
        path = write_table(
            tmp_path / f"{last}.parquet",
            {"v": [0, 0, last]},
            compression="none",
            use_dictionary=False,
            write_statistics=False,
        )
        metadata, data = pq.read_metadata(path), path.read_bytes()
        size = metadata.row_group(0).column(0).total_compressed_size
        old_writer = b"parquet-mr version 1.2.8".ljust(len(metadata.created_by))
        # Both sizes of the chunk, as Thrift i64 fields that fit in one zigzag byte.
        sizes, understated = (bytes([0x16, 2 * size, 0x16, 2 * n]) for n in (size, size - 8))
        assert data.count(sizes) == 1
        data = data.replace(sizes, understated).replace(metadata.created_by.encode(), old_writer)
        path.write_bytes(data)
        paths.append(path)
    assert compare_tables(*paths).report.rows == (1, 0, 1, 2)


@pytest.mark.parametrize("nest", [lambda v: v, lambda v: pa.FixedSizeListArray.from_arrays(v, 1)])
def test_timestamps_are_decoded_in_the_stored_unit(tmp_path, nest):
    left, right = (
        write_table(
            tmp_path / f"{last}.parquet",
            {"v": nest(pa.array([1, last], pa.timestamp("ms")))},
            coerce_timestamps="us",
        )
        for last in (2, 3)
    )
    assert compare_tables(left, right).report.rows == (1, 0, 1, 1)


@pytest.mark.parametrize("dtype", [pa.int64(), pa.uint32(), pa.decimal128(20, 0)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_integers_equal_floats_only_exactly(dtype, is_nested):
    left = pa.array([1_000_001, 16_777_217, 5, 0, 7, None]).cast(dtype)
    right = pa.array([1_000_009, 16_777_217, 5.000001, -0.0, np.nan, None], pa.float64())
    tables = [
        pa.table({"id": range(6), "v": pa.ListArray.from_arrays(range(7), v) if is_nested else v})
        for v in (left, right)
    ]
    assert compare_tables(*tables, key="id").changed()["id"].to_list() == [0, 2, 4]


def test_time_unit_is_part_of_the_type():
    types = pa.time32("ms"), pa.time64("ns")
    report = compare_tables(*(pa.table({"v": pa.array([dt.time(1)], t)}) for t in types)).report
    assert (list(report.schema_diff.dtype_changes), report.rows.unchanged) == (["v"], 1)


def test_times_outside_a_day_are_compared_as_stored(tmp_path):
    hour = 3600 * 10**6
    left, right = (
        pa.table({"id": [0, 1, 2], "v": pa.array(ticks).view(pa.time64("us"))})
        for ticks in ([24 * hour, 24 * hour, -hour], [24 * hour, 0, 49 * hour])
    )
    paths = write_table(tmp_path / "a.parquet", left), write_table(tmp_path / "b.parquet", right)
    diff = compare_tables(*paths, key="id", output=tmp_path / "report", html=True)
    assert diff.changed()["id"].to_list() == [1, 2]
    assert pq.read_table(tmp_path / "report" / diff.report.row_files[1].path) == right.slice(1)
    within_day = pa.table({"id": [1], "v": [dt.time(0)]})
    assert compare_tables(within_day, paths[1], key="id").report.rows == (2, 0, 0, 1)


@pytest.mark.parametrize("convert", [str, lambda value: value.bytes])
def test_uuid_equals_its_text_and_its_bytes(convert):
    values = [uuid.UUID(int=n << 100) for n in range(3)]
    left = pa.table({"v": pa.array([value.bytes for value in values[:2]], pa.uuid())})
    diff = compare_tables(left, pa.table({"v": [*map(convert, values[::2])]}))
    assert (diff.report.rows, diff.removed().rows()) == ((1, 0, 1, 1), [(str(values[1]),)])


@pytest.mark.parametrize("is_nested", [False, True])
def test_interval_without_months_equals_the_duration(tmp_path, is_nested):
    rows = "(0, interval '1 day 2 hours'), (1, interval '1 month'), (2, null), (3, interval '1 s')"
    query = f"select id, {'[v]' if is_nested else 'v'} as v from (values {rows}) t(id, v)"
    durations = [dt.timedelta(hours=26), dt.timedelta(days=30), None, dt.timedelta(seconds=2)]
    right = pa.table({"id": range(4), "v": [[v] if is_nested else v for v in durations]})
    diff = compare_tables(write_query(tmp_path / "t.parquet", query), right, key="id")
    assert diff.changed()["id"].to_list() == [1, 3]


@pytest.mark.parametrize(
    "frequency", ["M", "2M", "D", "Y", "Y-JUN", "Q", "Q-MAR", "W", "W-WED", "h", "min", "s", "ns"]
)
def test_periods_are_shown_as_their_start_and_written_as_periods(tmp_path, frequency):
    periods = pd.period_range("1969-11-30", periods=3, freq=frequency)
    left, right = (pd.DataFrame({"v": [periods[0], periods[n], None]}) for n in (1, 2))
    diff = compare_tables(left, right, output=tmp_path)
    assert pd.Timestamp(diff.added().to_pandas()["v"][0]) == periods[2].start_time
    assert pd.read_parquet(tmp_path / diff.report.row_files[1].path)["v"].to_list() == [periods[2]]


def test_lists_of_structs_keep_null_items():
    rows = [{"id": n, "v": [{"k": str(n), "x": n / 2}, None]} for n in range(21)]
    diff = compare_tables(pa.Table.from_pylist(rows[:20]), pa.Table.from_pylist(rows[:0:-1]))
    assert (diff.removed().to_dicts(), diff.added().to_dicts()) == (rows[:1], rows[20:])


def test_nested_null_arrays_are_compared():
    dtype = pl.Struct({"a": pl.Array(pl.String, 1)})
    frame = pl.DataFrame({"v": pl.Series([{"a": ["x"]}, {"a": None}], dtype=dtype)})
    assert compare_tables(frame, frame.head(1)).removed().rows() == [({"a": None},)]


class PlaintextKeyService(encryption.KmsClient):
    def wrap_key(self, key_bytes, master_key_identifier):
        return base64.b64encode(key_bytes)


def write_encrypted(path, columns):
    configuration = encryption.EncryptionConfiguration(
        footer_key="footer", column_keys={"key": ["bad"]}, plaintext_footer=True
    )
    properties = encryption.CryptoFactory(
        lambda _: PlaintextKeyService()
    ).file_encryption_properties(encryption.KmsConnectionConfig(), configuration)
    write_table(path, columns, encryption_properties=properties)


def write_int128(path, columns):
    write_table(path, pl.DataFrame(columns).cast({"bad": pl.Int128}))


def write_invalid_text(path, columns):
    write_table(path, columns | {"bad": pa.array([b"\xff"] * 2).view(pa.string())})


@pytest.mark.parametrize("write", [write_encrypted, write_int128, write_invalid_text])
def test_unreadable_column_is_named_and_can_be_ignored(tmp_path, write):
    durations = [dt.timedelta(1), dt.timedelta(2)]
    left = write_table(tmp_path / "a.parquet", {"id": [1, 2], "bad": [0, 0], "v": durations})
    write(right := tmp_path / "b.parquet", {"id": [1, 3], "bad": [0, 0], "v": durations})
    with pytest.raises(DatasetError, match="On the right: Cannot read column 'bad'"):
        compare_tables(left, right)
    diff = compare_tables(left, right, ignore_columns="bad")
    assert (diff.added().rows(), diff.report.ignored_columns) == ([(3, durations[1])], ["bad"])
    assert diff.report.schema_diff.is_identical


def test_missing_key_column_error_names_side_and_closest_name():
    with pytest.raises(DatasetError, match=r"not in the right table\. Did you mean 'plant_ids'"):
        compare_tables(pa.table({"plant_id": [1]}), pa.table({"plant_ids": [1]}), key="plant_id")


def test_rules_cannot_pass_a_table_whose_key_is_unusable(tmp_path):
    left = write_dataset(tmp_path / "a", {"t": {"id": [1, 2], "v": [3, 4]}}, {"t": ["id"]})
    right = write_dataset(tmp_path / "b", {"t": {"v": [4, 3]}}, {"t": []})
    rules = {"expected": [{"table": "t", "change": "column_removed", "reason": "unused"}]}
    diff = compare_datasets(left, right, rules=rules)
    assert (diff.verdict, diff["t"].report.status) == ("fail", "unverified")


def test_interval_comparison_prints_no_panic(tmp_path, capfd):
    left, right = (tmp_path / f"{days}.parquet" for days in (1, 2))
    for path in (left, right):
        write_query(path, f"select 1 id, interval {path.stem} day v")
    assert compare_tables(left, right, key="id").report.column_changes == {"v": 1}
    assert capfd.readouterr().err == ""


def test_one_long_string_does_not_multiply_conversions(monkeypatch):
    row_counts, to_series = [], PyArrowDecoder.to_series

    def record_row_count(decoder, name, values):
        row_counts.append(len(values))
        return to_series(decoder, name, values)

    monkeypatch.setattr(PyArrowDecoder, "to_series", record_row_count)
    tags = [["x" * 900_000]] + [["a"]] * 19_999
    left, right = (pa.table({"id": range(start, start + 20_000), "v": tags}) for start in (0, 1))
    assert compare_tables(left, right, key="id").report.rows == (1, 1, 1, 19_998)
    assert len(row_counts) < 200


@pytest.mark.parametrize("list_length", [1, 40])
def test_lists_beside_dictionaries_are_converted_in_large_batches(monkeypatch, list_length):
    labels = pa.array([f"label {index // 100}" for index in range(20_000)]).dictionary_encode()
    left = pa.table(
        {"id": range(20_000), "label": labels, "items": [[1] * list_length] * 20_000}
        | {f"x{index}": np.arange(20_000.0) for index in range(20)}
    )
    to_series, calls = PyArrowDecoder.to_series, []
    monkeypatch.setattr(
        PyArrowDecoder, "to_series", lambda *args: calls.append(args[1]) or to_series(*args)
    )
    result = run_engine(left, left.slice(1), ["id"], memory_bytes=100_000_000)
    assert (result.counts.removed, result.counts.unchanged) == (1, 19_999)
    assert calls.count("id") < 1000  # 2,500 if each batch of 16 rows is converted


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["coal", "gas"])])
def test_reader_returns_columns_of_both_decoders_in_order(tmp_path, dtype):
    frame = pl.DataFrame({"fuel": pl.Series(["gas", "coal"], dtype=dtype), "id": [1, 2]})
    frame.write_parquet(path := tmp_path / "table.parquet")
    table = Table.from_file(path)
    reader = TableReader(table, {"fuel": "c0", "id": "c1"}, (), MemoryBudget(100_000_000))
    [batch] = reader.iter_frames(table.row_groups, table.fields, lambda frame: frame)
    assert batch.schema == reader.create_empty_frame().schema


@pytest.mark.parametrize("index_type", [pa.int8(), pa.int16(), pa.int32(), pa.int64()])
def test_dictionary_column_with_null_row_group_is_compared(tmp_path, index_type):
    paths = tmp_path / "left.parquet", tmp_path / "right.parquet"
    for path, last_index in zip(paths, (0, 1), strict=True):
        indices = pa.array([None, None, 0, last_index], index_type)
        fuel = pa.DictionaryArray.from_arrays(indices, ["coal", "gas"])
        table = pa.table({"id": range(4), "fuel": fuel})
        pq.write_table(table, path, row_group_size=2 - last_index)
    assert compare_tables(*paths, key="id").report.rows == (0, 1, 0, 3)
