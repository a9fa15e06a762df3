"""The descriptor's optional fields."""

import pytest

from pudl_diff.datasets.descriptor import DeclaredColumn, DeclaredSchema


@pytest.mark.parametrize(
    ("unit", "expected"), [("MWh", "MWh"), (1, "1"), (True, "true"), (None, None), (["a"], None)]
)
def test_declared_column_formats_scalar_unit(unit, expected):
    assert DeclaredColumn.model_validate({"name": "a", "unit": unit}).unit == expected


def test_declared_schema_formats_foreign_keys_and_skips_malformed_ones():
    entries = [
        {"fields": ["a", "b"], "reference": {"resource": "other", "fields": ["c", "d"]}},
        {"fields": "parent", "reference": {"resource": "", "fields": "id"}},
        {"fields": 1, "reference": {"fields": "id"}},
        {"fields": "a"},
        "text",
    ]
    schema = DeclaredSchema.model_validate({"foreignKeys": entries})
    assert [*map(str, schema.foreign_keys)] == ["a, b → other(c, d)", "parent → (id)"]
    assert DeclaredSchema.model_validate({"foreignKeys": 1}).foreign_keys == []
