"""The pairs of datasets that are timed. Each is made once, and kept with its counts."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.data import CHANGES, SHAPES, write_descriptor, write_left, write_right

ROWS = {"long": 20_000_000, "wide": 4_000_000, "keyless": 10_000_000}
BUILD_ROWS = 100_000_000
# PUDL's tables by their number of digits, in proportion, as 350 tables.
_TABLES_BY_DIGITS = {(1, 4): 100, (4, 5): 106, (5, 6): 104, (6, 7): 30, (7, 8): 6, (8, 9): 4}


@dataclass(frozen=True)
class Case:
    name: str
    left: Path
    right: Path

    @property
    def expected_counts(self):
        """For each table that differs: rows added, changed and removed, and changes by column."""
        return json.loads((self.right / "answer.json").read_text())


def build_table_case(directory, shape, count, change, seed):
    """One table of a shape, against a change of it."""
    base = directory / f"{shape}-{count}-{seed}"
    case = Case(f"{shape} {change}", base / "left", base / change)
    return _ensure_case_files(case, [("table", SHAPES[shape], count, seed, change)])


def build_case(directory, total, seed):
    """A whole build, in which one table in nine has one of the changes."""
    random = np.random.default_rng(seed)
    digits = np.concatenate([random.uniform(*span, n) for span, n in _TABLES_BY_DIGITS.items()])
    digits = np.sort(digits)[::-1]
    # The largest tables contain most of the rows, so they are scaled down to fit `total`.
    squeezes = (np.minimum(digits, 5 + (digits - 5) * k) for k in np.linspace(1, 0, 500))
    sizes = next(10**squeezed for squeezed in squeezes if (10**squeezed).sum() <= BUILD_ROWS)
    changes = list(random.permutation(CHANGES[1:]))
    tables = []
    for index, size in enumerate(sizes * total / BUILD_ROWS):
        shares = [0.63, 0.15, 0.22] if index >= 10 else [1, 0, 0]
        shape = SHAPES[random.choice(list(ROWS), p=shares)]
        change = changes[index // 9 % len(changes)] if index % 9 == 4 else "same"
        tables.append((f"table_{index:03}", shape, int(size) + 1, seed + index % 4, change))
    base = directory / f"build-{total}-{seed}"
    return _ensure_case_files(Case("whole build", base / "left", base / "right"), tables)


def _ensure_case_files(case, tables):
    shapes = {name: shape for name, shape, *_ in tables}
    if not (case.left / "datapackage.json").exists():
        for name, shape, count, seed, _ in tables:
            write_left(case.left / f"{name}.parquet", shape, count, seed)
        write_descriptor(case.left, shapes)
    if not (case.right / "answer.json").exists():
        counts_by_table = {}
        for name, *parameters in tables:
            counts = write_right(
                case.right / f"{name}.parquet", case.left / f"{name}.parquet", *parameters
            )
            if counts.added or counts.changed or counts.removed:
                counts_by_table[name] = vars(counts)
        write_descriptor(case.right, shapes)
        (case.right / "answer.json").write_text(json.dumps(counts_by_table))
    changes = {name: change for name, *_, change in tables}
    (case.right / "changes.json").write_text(json.dumps(changes))
    return case
