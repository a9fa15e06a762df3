"""Recognizing identifier columns."""

from pudl_diff.analysis.roles import find_identifiers
from pudl_diff.datasets.descriptor import DeclaredSchema


def test_identifiers_come_from_descriptor_and_names():
    schema = DeclaredSchema.model_validate(
        {
            "fields": [{"name": "mw_by_id", "unit": "MW"}, {"name": "units", "type": "integer"}],
            "foreignKeys": [{"fields": "owner", "reference": {"resource": "u", "fields": "x"}}],
        }
    )
    identifiers = {"units", "owner", "id", "PlantID", "plantIds", "zip_code", "account_number2"}
    measures = {"mw_by_id", "paid", "grid_mw", "code_fraction", "IDLE_HOURS"}
    assert find_identifiers(identifiers | measures, [schema, None]) == identifiers
