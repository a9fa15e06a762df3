"""Writing a table with pyarrow, Polars or DuckDB, in a random physical layout."""

from itertools import pairwise

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from fuzz.values import list_types

CODECS = ["snappy", "zstd", "uncompressed"] * 2 + ["gzip", "lz4", "brotli"]


def write_table(random, table, root):
    """Write `table` under `root` as one file or as part files. Return the writer and the paths."""
    writer = random.choice(list_lossless_writers(table.schema))
    schema = pa.schema(
        (f.name, get_writable_type(f.type, writer, table[f.name])) for f in table.schema
    )
    table = table.cast(schema)
    part_count = random.choice([1, 1, 1, 2, 4])
    row_group_size = max(random.choice([100, 500, 10_000, len(table) // 7]), 3)
    bounds = [0, *sorted(random.randint(0, len(table)) for _ in range(part_count - 1)), len(table)]
    paths = [root / "table.parquet"]
    if part_count > 1:
        paths = [paths[0] / f"part-{index}.parquet" for index in range(part_count)]
    paths[0].parent.mkdir(parents=True)
    for path, (start, end) in zip(paths, pairwise(bounds), strict=True):
        part = table.take(pa.array(range(start, end), pa.int64()))
        WRITERS[writer](random, part, path, random.choice(CODECS), row_group_size)
    return writer, paths


def list_lossless_writers(schema):
    """Return the writers that can store every value of `schema`."""
    dtypes = [dtype for field in schema for dtype in list_types(field.type)]
    if any(map(types.is_decimal256, dtypes)):
        return ["pyarrow"]
    # Under a null struct, pyarrow builds indices into an empty dictionary, which others reject.
    if any(types.is_dictionary(t) for s in filter(types.is_struct, dtypes) for t in list_types(s)):
        return ["pyarrow"]
    # DuckDB writes durations as unsigned milliseconds, and times in nanoseconds as text.
    if any(map(types.is_duration, dtypes)) or pa.time64("ns") in dtypes:
        return ["pyarrow", "polars"]
    return list(WRITERS)


def get_writable_type(dtype, writer, column):
    """Return `dtype` with substitutes for the types that `writer` mishandles.

    Polars imports a null map as an empty list. Where a fixed-size list or its parent is null,
    pyarrow may refuse to write it, and DuckDB writes invalid repetition levels. DuckDB also
    crashes on some nested Arrow dictionaries, and misreads fixed-size binaries in Arrow structs.
    """

    def convert(child):
        return get_writable_type(child, writer, column)

    if types.is_struct(dtype):
        return pa.struct({field.name: convert(field.type) for field in dtype})
    if types.is_map(dtype):
        entry = {"key": dtype.key_type, "value": convert(dtype.item_type)}
        return pa.list_(pa.struct(entry)) if writer == "polars" else pa.map_(*entry.values())
    if types.is_fixed_size_list(dtype):
        is_writable = writer == "polars" or not has_nested_null(column.combine_chunks())
        return pa.list_(convert(dtype.value_type), dtype.list_size if is_writable else -1)
    if types.is_nested(dtype):
        return (pa.list_ if types.is_list(dtype) else pa.large_list)(convert(dtype.value_type))
    if writer == "duckdb" and types.is_fixed_size_binary(dtype):
        return pa.binary()
    return dtype.value_type if writer == "duckdb" and types.is_dictionary(dtype) else dtype


def has_nested_null(array):
    """Return whether any list, map or struct in `array` is null."""
    if not types.is_nested(array.type):
        return False
    children = array.flatten() if types.is_struct(array.type) else [array.values]
    return array.null_count > 0 or any(map(has_nested_null, children))


def clear_null_lists(array):
    """Return `array` with no items in a list that is null or in a null struct, as pyarrow needs."""
    dtype = array.type
    if not types.is_nested(dtype) or types.is_fixed_size_list(dtype):
        return array
    array = array.take(pa.array(range(len(array)), pa.int64()))
    options = {"mask": array.is_null(), "type": dtype}
    if types.is_struct(dtype):
        return pa.StructArray.from_arrays(list(map(clear_null_lists, array.flatten())), **options)
    children = [array.keys, array.items] if types.is_map(dtype) else [array.values]
    return type(array).from_arrays(array.offsets, *map(clear_null_lists, children), **options)


def write_with_pyarrow(random, table, path, codec, row_group_size):
    columns = [clear_null_lists(column.combine_chunks()) for column in table.columns]
    table = pa.table(columns, table.column_names)
    options = {"use_dictionary": random.random() < 0.6}
    if not options["use_dictionary"]:
        options["column_encoding"] = {
            field.name: random.choice(list_encodings(field.type))
            for field in table.schema
            if not types.is_nested(field.type)
        }
    pq.write_table(
        table,
        path,
        row_group_size=row_group_size,
        compression="none" if codec == "uncompressed" else codec,
        data_page_version=random.choice(["1.0", "2.0"]),
        data_page_size=random.choice([200, 1 << 20]),
        dictionary_pagesize_limit=random.choice([100, 1 << 20]),
        write_batch_size=random.choice([17, 1024]),
        write_statistics=random.random() < 0.7,
        write_page_index=random.random() < 0.3,
        **options,
    )


def list_encodings(dtype):
    if types.is_boolean(dtype):
        return ["PLAIN", "RLE"]
    if types.is_integer(dtype) or types.is_temporal(dtype):
        return ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
    if types.is_floating(dtype):
        return ["PLAIN", "BYTE_STREAM_SPLIT"]
    if types.is_decimal(dtype) or types.is_fixed_size_binary(dtype):
        return ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]
    if types.is_dictionary(dtype):  # pyarrow cannot read a delta encoding into a dictionary.
        return ["PLAIN"]
    return ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]


def write_with_polars(random, table, path, codec, row_group_size):
    pl.DataFrame(table).write_parquet(
        path,
        compression=codec,
        row_group_size=row_group_size,
        data_page_size=random.choice([200, 1 << 20]),
        statistics=random.random() < 0.7,
    )


def write_with_duckdb(random, table, path, codec, row_group_size):
    nested_types = {t for f in table.schema if types.is_nested(f.type) for t in list_types(f.type)}
    # pyarrow rejects some of DuckDB's delta encodings of 32-bit integers.
    version = "V1" if nested_types & {pa.int32(), pa.uint32()} else random.choice(["V1", "V2"])
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.register("source", table)
        connection.execute(
            f"COPY source TO ? (FORMAT parquet, COMPRESSION {codec}, "
            f"ROW_GROUP_SIZE {row_group_size}, PARQUET_VERSION {version})",
            [str(path)],
        )


WRITERS = {"pyarrow": write_with_pyarrow, "polars": write_with_polars, "duckdb": write_with_duckdb}
