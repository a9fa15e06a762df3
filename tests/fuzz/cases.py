"""Generating a pair of tables and the settings with which to compare them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fuzz.values import generate_type, generate_value

LARGE_MEMORY_BYTES = 1_600_000_000


@dataclass
class Case:
    left: pa.Table
    right: pa.Table
    key: list[str]
    key_kind: str
    rtol: float
    atol: float
    memory_bytes: int
    has_same_layout: bool
    """Whether both sides are written alike, which the byte-level shortcuts need."""


@dataclass(frozen=True)
class Scenario:
    """The options from which each property of a case is chosen at random."""

    row_counts: Sequence = (0, 1, 7, 60, 60, 60, 300, 300, 300, 300, 1200, 1200, 3000)
    key_kinds: Sequence = ("none", "none", "none", "unique", "unique", "duplicate", "null")
    has_id_without_key: Sequence = (True, False)
    float_columns: Sequence = ("", "x", "x", "xy")
    float_ranges: Sequence = (1, 2e-4)
    noise_levels: Sequence = (0, 0, 0, 1e-9, 9e-6, 2e-5, 9)
    other_column_counts: Sequence = (0, 1, 2, 3, 4)
    max_depths: Sequence = (0, 1, 1, 3)
    edits: Sequence = ("update", "update", "rewrite", "insert", "append", "delete", "duplicate")
    edit_counts: Sequence = (0, 1, 1, 2, 4)
    orders: Sequence = ("same", "same", "same", "shuffled", "shuffled", "rotated")
    memory_ratios: Sequence = (None, None, 3, 10, 30)
    """The memory budget as a multiple of the table's size. None is `LARGE_MEMORY_BYTES`."""
    has_same_layout: Sequence = (True, False, False)


# Unrestricted choices alone would seldom meet the conditions of some engine paths.
IN_PLACE_UPDATE = Scenario(
    row_counts=[60, 300, 1200],
    float_columns=["x", "xy"],
    other_column_counts=[0, 1, 2],
    max_depths=[0],
    edits=["update", "append"],
    edit_counts=[1],
    orders=["same"],
    memory_ratios=[None, None, 30],
    has_same_layout=[True],
)
REWRITTEN_COLUMN = replace(
    IN_PLACE_UPDATE,
    key_kinds=["none"],
    other_column_counts=[3, 4],
    max_depths=[0, 1],
    edits=["rewrite"],
    memory_ratios=[10],
)
DENSE_FLOATS = Scenario(
    row_counts=[60, 300, 1200],
    key_kinds=["none", "none", "duplicate"],
    has_id_without_key=[False],
    float_columns=["x", "xy"],
    float_ranges=[2e-4],
    noise_levels=[9e-6, 2e-5],
    other_column_counts=[0, 0, 1],
)
SCENARIOS = [*[Scenario()] * 6, *[IN_PLACE_UPDATE] * 2, REWRITTEN_COLUMN, DENSE_FLOATS]


def generate_case(random):
    """Return a random left table, an edited copy of it, and settings."""
    numpy_random = np.random.default_rng(random.getrandbits(64))
    scenario = random.choice(SCENARIOS)
    row_count, key_kind = random.choice(scenario.row_counts), random.choice(scenario.key_kinds)
    domains = generate_domains(random, numpy_random, scenario, row_count, key_kind)
    key = [] if key_kind == "none" else ["id"]
    if key and random.random() < 0.3:
        key.append(random.choice([name for name in domains if name != "id"]))

    # A row is one index into each column's domain.
    sizes = [len(domain) for domain in domains.values()]
    left = numpy_random.integers(0, sizes, (row_count, len(sizes)))
    if "id" in domains and key_kind != "duplicate":
        left[:, 0] = np.arange(row_count)
    right = edit_rows(random, numpy_random, left, sizes, scenario)
    left_table, right_table = (
        pa.table({name: domains[name].take(rows[:, i]) for i, name in enumerate(domains)})
        for rows in (left, right)
    )
    right_table = perturb_floats(random, numpy_random, right_table, scenario)
    rtol, atol = random.choice([(1e-5, 1e-8)] * 4 + [(0, 0), (0, 2e-5), (1.5, 0.1)])
    ratio = random.choice(scenario.memory_ratios)
    memory_bytes = max(left_table.nbytes * ratio, 20_000) if ratio else LARGE_MEMORY_BYTES
    has_same_layout = random.choice(scenario.has_same_layout)
    if not has_same_layout and random.random() < 0.5:
        right_table = right_table.select(right_table.column_names[::-1])
    return Case(left_table, right_table, key, key_kind, rtol, atol, memory_bytes, has_same_layout)


def generate_domains(random, numpy_random, scenario, row_count, key_kind):
    """Return each column's possible values. The column `id`, if there is one, is first."""
    domains = {}
    id_count = 2 * row_count + 2
    if key_kind == "duplicate":
        domains["id"] = pa.array(range(random.choice([1, 3, row_count // 2 + 1])))
    elif key_kind != "none" or random.choice(scenario.has_id_without_key):
        is_null = (numpy_random.random(id_count) < 0.1) & (key_kind == "null")
        ids = pa.array(np.arange(id_count), mask=is_null)
        domains["id"] = ids.cast(random.choice([pa.int32(), pa.int64(), pa.string()]))
    for name in random.choice(scenario.float_columns):
        domains[name] = pa.array(
            1 + numpy_random.random(id_count) * random.choice(scenario.float_ranges)
        )
    max_depth = random.choice(scenario.max_depths)
    for index in range(max(random.choice(scenario.other_column_counts), "x" not in domains)):
        dtype, null_probability = generate_type(random, max_depth), random.choice([0, 0.1, 0.4])
        count = random.choice([2, 5, 40])
        values = [generate_value(random, dtype, null_probability) for _ in range(count)]
        domains[f"column {index}"] = pa.array(values, dtype)
    return domains


def edit_rows(random, numpy_random, rows, sizes, scenario):
    """Return a copy of `rows` with random updates, inserts, deletes and reordering."""
    rows = rows.copy()
    for edit in random.sample(scenario.edits, random.choice(scenario.edit_counts)):
        count = random.choice([1, 3, len(rows) // 5]) if len(rows) else 0
        indices = numpy_random.integers(0, max(len(rows), 1), count)
        column = random.randrange(len(sizes))
        new_rows = numpy_random.integers(0, sizes, (count or 1, len(sizes)))
        match edit:
            case "update":
                rows[indices, column] = new_rows[:count, column]
            case "rewrite":
                rows[:, column] = (rows[:, column] + 1) % sizes[column]
            case "insert":
                rows = np.insert(rows, indices, new_rows[:count], axis=0)
            case "append":
                rows = np.concatenate([rows, new_rows])
            case "delete":
                rows = np.delete(rows, indices, axis=0)
            case "duplicate":
                rows = np.insert(rows, indices, rows[indices], axis=0)
    order = random.choice(scenario.orders)
    if order == "shuffled":
        return numpy_random.permutation(rows)
    return np.roll(rows, len(rows) // 3, axis=0) if order == "rotated" else rows


def perturb_floats(random, numpy_random, table, scenario):
    """Add noise to `x` and `y` that is within, near or far beyond the default tolerance."""
    for name in ("x", "y"):
        if name in table.column_names:
            noise = numpy_random.uniform(-1, 1, len(table)) * random.choice(scenario.noise_levels)
            values = pa.array(table[name].to_numpy() * (1 + noise))
            table = table.set_column(table.column_names.index(name), name, values)
    return table
