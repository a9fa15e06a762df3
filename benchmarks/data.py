"""Seeded, PUDL-shaped tables, and changed versions of them whose differences are known.

A row is a function of its number, so a table of any size can be written in any order, a
batch at a time.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from shutil import copyfile

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

CHANGES = ("same", "appended", "recompressed", "noise", "column", "scattered", "shuffled")
HOURS = 8760
_POOL = 1 << 20
_ONE_IN = 1500  # each of edits, inserts and deletes: 0.2% together
_MICROSECONDS_2000 = 946_684_800_000_000


@dataclass(frozen=True)
class Shape:
    key: tuple[str, ...]
    columns: dict[str, str]
    """The kind of each column outside the key. The first is a float, and never null."""
    compression: str = "snappy"


def _build_columns(**counts):
    return {f"{kind}_{n}": kind for kind, count in counts.items() for n in range(count)}


_HOURLY_KEY = ("plant_id", "unit_id", "operating_datetime_utc")
SHAPES = {
    "long": Shape(_HOURLY_KEY, _build_columns(amount=1, reading=3, ratio=3, code=4, id=1, year=1)),
    "wide": Shape(
        ("record_id",),
        _build_columns(
            amount=1, reading=17, ratio=16, name=10, code=14, id=8, date=5, flag=6, year=2
        ),
    ),
    "keyless": Shape(
        (), _build_columns(amount=1, reading=2, ratio=3, id=2, date=1, code=2, name=1)
    ),
    # As in CEMS, most measurements are null or round, and a row takes few bytes on disk.
    "cems": Shape(_HOURLY_KEY, _build_columns(hours=1, rare=6, status=4, plant=1, year=1), "zstd"),
}


@dataclass
class ExpectedCounts:
    added: int = 0
    changed: int = 0
    removed: int = 0
    columns: Counter = field(default_factory=Counter)


def hash_row_numbers(numbers, salt):
    bits = (numbers.astype(np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(31)
    return (bits * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(33)).astype(np.int64)


@cache
def _generate_value_pool(kind, seed):
    """Return the values of one `kind` that columns are sampled from."""
    random = np.random.default_rng([seed, *kind.encode()])

    def insert_nulls(values, fraction):
        return pl.Series(values).scatter(np.flatnonzero(random.random(_POOL) < fraction), None)

    def sample_choices(choices):
        return pl.Series(choices).gather(np.minimum(random.zipf(1.6, _POOL), len(choices)) - 1)

    codes = ["Measured", "Calculated", "Substitute", "LME", "Measured and Substitute", "Other"]
    match kind:
        case "amount":
            return pl.Series(random.lognormal(5, 2, _POOL).round(3))
        case "reading":
            return insert_nulls(random.lognormal(3, 1, _POOL).round(1), 0.3)
        case "ratio":
            return insert_nulls(random.random(_POOL), 0.1)
        case "hours":
            return sample_choices([1.0, 0.0, 0.5, 0.25, 0.75])
        case "rare":
            return insert_nulls(random.integers(0, 200, _POOL) / 2, 0.7)
        case "code" | "status":
            return sample_choices(codes if kind == "code" else codes[:2]).cast(pl.Categorical)
        case "name":
            names = [f"{word} Power and Light {n}" for n in range(999) for word in codes[:4]]
            return pl.Series(names).gather(random.integers(0, len(names), _POOL))
        case "id":
            return pl.Series(random.integers(1, 60_000, _POOL))
        case "date":
            return pl.Series(random.integers(0, 280, _POOL) * 30 + 11_000).cast(pl.Date)
        case "flag":
            return insert_nulls(random.random(_POOL) < 0.3, 0.2)


def generate_rows(shape, numbers, seed):
    """The rows that have these numbers."""
    unit, hour = np.divmod(numbers, HOURS)
    year = unit // 100 % 25
    if shape.key == _HOURLY_KEY:
        time = _MICROSECONDS_2000 + (year * HOURS + hour) * 3_600_000_000
        names = pl.Series(["1", "2", "CT3", "GT-4A"]).gather(unit % 4)
        plant = unit // 2500 * 25 + unit % 100 // 4
        key = [pl.Series(plant), names, pl.Series(time).cast(pl.Datetime("us"))]
    elif shape.key:
        key = [pl.Series(numbers).cast(pl.String) + "_2024_plant_gen_total_owned_by_utility_0195"]
    else:
        key = []
    columns = dict(zip(shape.key, key, strict=True))
    draws = [hash_row_numbers(numbers, seed * 4 + salt) for salt in range(3)]
    for index, (name, kind) in enumerate(shape.columns.items()):
        if kind in ("year", "plant"):
            columns[name] = pl.Series(2000 + year if kind == "year" else unit // 4)
        else:
            columns[name] = _generate_value_pool(kind, seed).gather(
                (draws[index % 3] + index * 7919) % _POOL
            )
    return pl.DataFrame(columns)


def write_frames(path, batches, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    first = next(batches)

    def yield_batches(*_):
        yield first
        yield from batches

    options = {"row_group_size": 100_000, **options}
    register_io_source(yield_batches, schema=first.schema).sink_parquet(path, **options)


def generate_batches(count, size=1_000_000):
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def write_left(path, shape, count, seed):
    """Write the baseline."""
    write_frames(
        path,
        (generate_rows(shape, n, seed) for n in generate_batches(count)),
        compression=shape.compression,
    )


def write_right(path, left, shape, count, seed, change):
    """Write a changed version of the baseline at `left`, and return the expected counts."""
    expected = ExpectedCounts()
    floats = [name for name in shape.columns if name.startswith(("amount", "ratio", "hours"))]
    floats += [name for name in shape.columns if name.startswith(("reading", "rare"))]
    options = {"compression": shape.compression}

    def edit_column(frame, name, mask):
        edits = int(mask.sum())
        if shape.key:
            expected.changed += edits
            expected.columns += Counter({name: edits})
        else:
            expected.added += edits
            expected.removed += edits
        new = pl.when(pl.lit(pl.Series(mask))).then(pl.col(name).fill_null(0) * 1.5 + 1)
        return frame.with_columns(new.otherwise(pl.col(name)).alias(name))

    def generate_scattered_edits(numbers):
        edit_kinds = hash_row_numbers(numbers, seed * 4 + 3) % _ONE_IN
        expected.removed += int((edit_kinds == 0).sum())
        expected.added += int((edit_kinds == 1).sum())
        copies = np.where(edit_kinds == 0, 0, np.where(edit_kinds == 1, 2, 1))
        numbers, edit_kinds = np.repeat(numbers, copies), np.repeat(edit_kinds, copies)
        numbers[np.cumsum(copies)[copies == 2] - 1] += count
        frame = generate_rows(shape, numbers, seed)
        for index, name in enumerate(floats[:3]):
            frame = edit_column(frame, name, (edit_kinds == 2) & (numbers % 3 == index))
        return frame

    def generate_changed_rows(numbers):
        if change in ("scattered", "shuffled"):
            return generate_scattered_edits(numbers)
        frame = generate_rows(shape, numbers, seed)
        if change == "noise":
            noise = 1 + (hash_row_numbers(numbers, 99) % 1000 + 1) * 1e-12
            return frame.with_columns(pl.col(floats) * pl.Series(noise))
        return edit_column(frame, floats[0], numbers >= 0) if change == "column" else frame

    batches = generate_batches(count)
    if change == "same":
        path.parent.mkdir(parents=True, exist_ok=True)
        copyfile(left, path)
        return expected
    if change == "appended":
        expected.added = max(count // 50, 1)
        batches = generate_batches(count + expected.added)
    elif change == "recompressed":
        options = {"compression": "zstd", "row_group_size": 122_880}
    elif change == "shuffled":
        order = np.random.default_rng(seed).permutation(count)
        batches = (order[numbers] for numbers in batches)
    write_frames(path, map(generate_changed_rows, batches), **options)
    return expected


def write_descriptor(directory, shapes):
    """Declare the keys of tables, given their shapes by name."""
    resources = [
        {"name": name, "path": f"{name}.parquet", "schema": {"primaryKey": shape.key}}
        for name, shape in shapes.items()
    ]
    (directory / "datapackage.json").write_text(json.dumps({"resources": resources}))
