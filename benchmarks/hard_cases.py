"""Tables that are hard on memory, each in order on the left and shuffled on the right."""

import json
from collections import Counter

import numpy as np
import polars as pl

from benchmarks.cases import Case
from benchmarks.data import (
    SHAPES,
    ExpectedCounts,
    Shape,
    generate_batches,
    generate_rows,
    hash_row_numbers,
    write_descriptor,
    write_frames,
)

_LONG, _WIDE = SHAPES["long"], SHAPES["wide"]
_RAISED = pl.col("amount_0") * 1.5 + 1


def _generate_all_changed(numbers, is_right):
    return generate_rows(_LONG, numbers, 1).with_columns(_RAISED if is_right else [])


def _generate_no_common_key(numbers, is_right):
    return generate_rows(_LONG, numbers, 1).with_columns(pl.col("plant_id") + 10**6 * is_right)


def _generate_one_key(numbers, is_right):
    return generate_rows(_WIDE, numbers, 1).with_columns(
        _RAISED if is_right else "amount_0", record_id=0
    )


def _generate_only_floats(numbers, is_right):
    """Noise in every row, and one in a thousand edited."""
    columns = {f"x{n}": hash_row_numbers(numbers, n) / 2**31 + 1e-9 * is_right for n in range(12)}
    columns["x0"] += 10 * (is_right & (numbers % 1000 == 0))
    return pl.DataFrame(columns)


def _generate_large_rows(numbers, is_right):
    words = pl.concat_str(pl.col("id").hash(n).cast(pl.String).str.zfill(20) for n in range(50))
    text = words.repeat_by(10).list.join("")
    return pl.DataFrame({"id": numbers}).with_columns(
        text=text, amount_0=pl.col("id") + 1 * is_right
    )


def _generate_repeated_text(numbers, is_right):
    """Twenty strings of 100 kB, which a dictionary page stores once."""
    labels = pl.Series([f"{n:05}" * 20_000 for n in range(20)])
    columns = {"id": numbers, "text": labels.gather(numbers % 20), "amount_0": numbers + is_right}
    return pl.DataFrame(columns)


def _generate_long_lists(numbers, is_right):
    lists = pl.zeros(1000 * len(numbers), eager=True).reshape((-1, 1000)).arr.to_list()
    return pl.DataFrame({"id": numbers, "values": lists, "amount_0": numbers + is_right})


def _expect_all_changed(count):
    return ExpectedCounts(changed=count, columns=Counter(amount_0=count))


# Each has its rows, its row count, its key, and its expected counts by row count.
HARD_CASES = {
    "all changed": (_generate_all_changed, 20_000_000, _LONG.key, _expect_all_changed),
    "no common key": (
        _generate_no_common_key,
        20_000_000,
        _LONG.key,
        lambda n: ExpectedCounts(added=n, removed=n),
    ),
    "one key": (_generate_one_key, 1_000_000, _WIDE.key, _expect_all_changed),
    "only floats": (
        _generate_only_floats,
        10_000_000,
        (),
        lambda n: ExpectedCounts(added=-(-n // 1000), removed=-(-n // 1000)),
    ),
    "large rows": (_generate_large_rows, 300_000, ("id",), _expect_all_changed),
    "repeated text": (_generate_repeated_text, 20_000, ("id",), _expect_all_changed),
    "long lists": (_generate_long_lists, 30_000, ("id",), _expect_all_changed),
    "small row groups": (_generate_all_changed, 200_000, _LONG.key, _expect_all_changed),
}
_WRITE_OPTIONS = {
    "repeated text": {"compression": "gzip"},
    "small row groups": {"row_group_size": 10},
}


def build_hard_case(directory, name, scale):
    make, count, key, answer = HARD_CASES[name]
    count = int(count * scale)
    base = directory / f"{name.replace(' ', '_')}-{count}"
    case = Case(f"hard {name}", base / "left", base / "right")
    if not (case.right / "answer.json").exists():
        order = np.random.default_rng(1).permutation(count)
        for side, is_right in ((case.left, False), (case.right, True)):
            batches = (
                order[numbers] if is_right else numbers
                for numbers in generate_batches(count, 100_000)
            )
            options = {"compression": "snappy", **_WRITE_OPTIONS.get(name, {})}
            write_frames(side / "table.parquet", (make(n, is_right) for n in batches), **options)
            write_descriptor(side, {"table": Shape(key, {})})
        (case.right / "answer.json").write_text(json.dumps({"table": vars(answer(count))}))
    return case
