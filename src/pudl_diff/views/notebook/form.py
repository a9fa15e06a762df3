"""The notebook's inputs: its command-line arguments, its form and its text fields."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import marimo as mo
from pydantic import TypeAdapter, ValidationError

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.errors import SettingsError, format_suggestion, format_validation_error

_FIELDS = ("report", "left", "right", "table")
_DEMO_REPORT_GLOB = "demo_output/build/pudl_diff/*-vs-*"
_QUOTES = ("'", '"')


class NotebookInputs(NamedTuple):
    """A report, or two roots, or neither. An omitted value is ""."""

    report: str
    left: str
    right: str
    table: str


def parse_notebook_arguments() -> dict[str, str]:
    """Return the `report`, `left`, `right` and `table` arguments, each "" if it is omitted.

    Without a report or a root, `report` is the demo's report directory, if that exists. Invalid
    arguments add an `error` entry.
    """
    # Not `mo.cli_args()`, which reads a name such as `2025_01` as a number.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in _FIELDS:
        parser.add_argument(f"--{name}", default="")
    try:
        values = vars(parser.parse_args(sys.argv[1:]))
    except argparse.ArgumentError as error:
        options = ", ".join(f"--{name}" for name in _FIELDS)
        return dict.fromkeys(_FIELDS, "") | {"error": f"{error}. The options are {options}."}
    if not (values["report"] or values["left"] or values["right"]):
        values["report"] = str(min(Path().glob(_DEMO_REPORT_GLOB), default=""))
    return values


def build_input_form(arguments: Mapping[str, str]) -> mo.ui.form:  # type: ignore[type-arg]
    """Build the form, filled with `arguments`. Its value is None until it is submitted."""
    fields = {
        name: mo.ui.text(arguments[name], placeholder=name, full_width=name == "report")
        for name in _FIELDS
    }
    layout = mo.md(
        "Open a report directory, on a disk or in a bucket: {report}\n\n"
        "Or compare two roots now: {left} {right}\n\n"
        "With either, optionally one table: {table}"
    )
    return layout.batch(**fields).form(submit_button_label="Show")


def validate_inputs(values: Mapping[str, str]) -> NotebookInputs:
    """Trim the white space and the quotes around pasted `values`, and check their combination.

    Raises:
        SettingsError: An argument is invalid, or a value would be ignored.
    """
    if "error" in values:
        raise SettingsError(values["error"])
    inputs = NotebookInputs(*(_trim_pasted_text(values[name]) for name in _FIELDS))
    roots = [name for name in ("left", "right") if getattr(inputs, name)]
    if inputs.report and roots:
        raise SettingsError(
            f"Both report and {' and '.join(roots)} are set. Clear report to compare two roots, "
            f"or clear {' and '.join(roots)} to open the report."
        )
    if len(roots) == 1:
        raise SettingsError(f"Only {roots[0]} is set. A comparison needs both left and right.")
    if inputs.table and not (inputs.report or roots):
        raise SettingsError("Only table is set. Also set report, or both left and right.")
    return inputs


def require_compared_table(report: PudlDiffReport, name: str) -> None:
    """Raise `SettingsError` unless `name` is "" or a compared table of `report`."""
    if name and name not in report.tables:
        suggestion = format_suggestion(name, list(report.tables))
        raise SettingsError(f"The report has no comparison of the table {name!r}.{suggestion}")


def parse_group_mapping(text: str) -> dict[str, str] | None:
    """Parse a JSON object from each value to its group, or return None if `text` is blank.

    Raises:
        SettingsError: `text` is not a JSON object of strings.
    """
    try:
        return TypeAdapter(dict[str, str]).validate_json(text) if text.strip() else None
    except ValidationError as error:
        raise SettingsError(
            f'The mapping must be a JSON object such as {{"BIT": "coal"}}: '
            f"{format_validation_error(error)}"
        ) from error


def _trim_pasted_text(text: str) -> str:
    text = text.strip()
    is_quoted = len(text) > 1 and text.startswith(_QUOTES) and text[0] == text[-1]
    return text[1:-1] if is_quoted else text
