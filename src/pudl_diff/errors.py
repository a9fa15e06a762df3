"""The package's exceptions, and the formatting of error messages."""

import difflib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MAX_MESSAGE_LENGTH = 600
_MAX_VALUE_LENGTH = 60
# For these Pydantic errors, the input is the enclosing object or the message already describes it.
_ERROR_TYPES_WITHOUT_VALUE = ("missing", "json_invalid", "value_error", "too_short", "too_long")


class PudlDiffError(Exception):
    """Base of every expected error. Its message names the cause and needs no traceback."""


class SettingsError(PudlDiffError, ValueError):
    """An option, an environment value or a rules file is invalid."""


class DatasetError(PudlDiffError):
    """A root, a descriptor or a table can't be read."""


class InvalidInputError(DatasetError):
    """A run has nothing to compare, and its error report would replace a finished report."""


class ReportError(PudlDiffError):
    """A report directory can't be written or opened."""


class DeployError(PudlDiffError):
    """Reports can't be prepared or published."""


def is_failure(error: BaseException) -> bool:
    """Return whether `error` is no interruption. A Polars panic is not an `Exception`."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def format_error(error: BaseException) -> str:
    """Format `error` on one line of bounded length, for a terminal or a published report."""
    text = " ".join(str(error).split())
    if not isinstance(error, PudlDiffError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text if len(text) <= _MAX_MESSAGE_LENGTH else text[:_MAX_MESSAGE_LENGTH] + "..."


def format_validation_error(error: ValidationError) -> str:
    """Format the first three validation errors, each with its field path and the actual value."""
    messages = []
    for detail in error.errors()[:3]:
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            message = "no such setting"
        elif detail["type"] not in _ERROR_TYPES_WITHOUT_VALUE:
            message += f", got {_format_actual_value(detail['input'])}"
        field_path = ".".join(str(segment) for segment in detail["loc"])
        messages.append(f"{field_path}: {message}" if field_path else message)
    if error.error_count() > len(messages):
        messages.append(f"and {error.error_count() - len(messages):,} more")
    return "; ".join(messages)


def format_suggestion(name: str, names: list[str]) -> str:
    """Return ` Did you mean ...?` for the closest match to `name` in `names`, or `""`."""
    matches = difflib.get_close_matches(name, names, n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def _format_actual_value(value: object) -> str:
    """Return the `repr` of a short scalar, or else the name of the type of `value`."""
    is_scalar = value is None or isinstance(value, str | int | float)
    if is_scalar and len(text := repr(value)) <= _MAX_VALUE_LENGTH:
        return text
    return type(value).__name__
