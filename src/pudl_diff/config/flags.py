"""Boolean environment variables."""

import os

from pydantic import TypeAdapter, ValidationError

from pudl_diff.errors import SettingsError


def read_flag(variable: str) -> bool | None:
    """Return the value of the environment variable `variable`, or None if it is unset or empty.

    Raises:
        SettingsError: The value is not a boolean.
    """
    if not (text := os.environ.get(variable, "").strip()):
        return None
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValidationError as error:
        raise SettingsError(f"{variable}: {text!r} is not true or false") from error
