"""A table shaped like PUDL's hourly emissions, and the changes that builds make to it."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq

ROW_GROUP_SIZE = 100_000


def build_hourly_table(row_count):
    """Return 16 columns. A smaller `row_count` gives a prefix of the same rows."""
    index = np.arange(row_count)
    columns = {
        "plant_id": index // 8760,
        "hour": pl.Series(index % 8760 * 3_600_000_000).cast(pl.Datetime("us")),
        "year": 2020 + index // 1_000_000,
        "unit_id": index // 2190 % 4,
    }
    for seed in range(4):
        codes = np.random.default_rng(seed).integers(4, size=row_count)
        labels = pl.Series(["measured", "calculated", "substitute", "other"], dtype=pl.Categorical)
        columns[f"code_{seed}"] = labels.gather(codes)
    for seed in range(8):
        columns[f"value_{seed}"] = np.random.default_rng(seed).gamma(2, 100, row_count).round(1)
    return pl.DataFrame(columns)


def build_table_change(change, row_count):
    """Return the old table and the new one."""
    table = build_hourly_table(row_count + row_count // 50)
    old = table.head(row_count)
    is_edited = pl.int_range(pl.len()) % 1000 == 0
    return old, {
        "appended": table,
        "one column": old.with_columns(pl.col("value_3") * 1.01),
        "scattered": old.with_columns(pl.col("^value_.*$") + is_edited * 0.123),
        "shuffled": old.reverse(),
    }[change]


def write_hourly_table(table, directory, writer):
    """Write `t.parquet` with `polars`, or `pyarrow` and its default row groups. Return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / "t.parquet"
    if writer == "polars":
        table.write_parquet(path, compression="zstd", row_group_size=ROW_GROUP_SIZE)
    else:
        pq.write_table(table.to_arrow(), path, compression="zstd")
    return path
