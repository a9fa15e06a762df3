"""Row hashes of Categorical columns."""

import polars as pl
import pyarrow as pa

from pudl_diff.engine.comparator import RowComparator
from pudl_diff.engine.spec import ComparisonSpec

LABELS = ["coal", "gas", "", None]


def hash_labels(columns, namespace, seed=0):
    """Each `namespace` assigns its own codes, in order of first use."""
    schema = pa.schema(dict.fromkeys(columns, pa.string()))
    aliases = {name: name for name in columns}
    comparator = RowComparator(schema, schema, aliases, ComparisonSpec(list(columns)))
    frame = pl.DataFrame(columns).cast(pl.Categorical(pl.Categories(namespace)))
    return comparator.hash_rows(frame, frame.columns, seed).tolist()


def test_hash_rows_depends_on_labels_and_not_on_codes():
    hashes = hash_labels({"a": LABELS}, "left")
    assert hashes == hash_labels({"a": LABELS[::-1]}, "right")[::-1]
    assert len({*hashes, *hash_labels({"a": ["oil"]}, "other")}) == len(LABELS) + 1


def test_hash_rows_depends_on_column_and_seed():
    columns = {"a": LABELS, "b": LABELS[::-1]}
    hashes = {value for seed in (0, 1) for value in hash_labels(columns, "left", seed)}
    assert len(hashes) == 2 * len(LABELS)
