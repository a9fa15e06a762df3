"""The formatting of validation errors."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field, ValidationError

from pudl_diff.errors import format_validation_error


class Settings(BaseModel, extra="forbid"):
    change: Literal["added"]
    rtol: float = Field(0, ge=0)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ('{"change": "new"}', "change: Input should be 'added', got 'new'"),
        ('{"change": null}', "change: Input should be 'added', got None"),
        ('{"change": "\\u001b[2J"}', "change: Input should be 'added', got '\\x1b[2J'"),
        ('{"change": ["new"]}', "change: Input should be 'added', got list"),
        (f'{{"change": "{"x" * 100}"}}', "change: Input should be 'added', got str"),
        (
            '{"change": "added", "rtol": -1}',
            "rtol: Input should be greater than or equal to 0, got -1",
        ),
        ('{"change": "added", "rtl": 1}', "rtl: no such setting"),
        ("{}", "change: Field required"),
        ("text", "Invalid JSON: expected ident at line 1 column 2"),
    ],
)
def test_validation_error_names_the_field_and_the_actual_value(document, expected):
    with pytest.raises(ValidationError) as raised:
        Settings.model_validate_json(document)
    assert format_validation_error(raised.value) == expected
