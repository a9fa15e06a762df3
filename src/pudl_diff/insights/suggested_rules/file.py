"""Rendering and writing the suggested rules file. Polars loads only when it is rendered."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pudl_diff.config.rules import ExpectedChange, TableRule
from pudl_diff.errors import ReportError, SettingsError
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.formatting import escape_control_characters

_MAX_LINE_LENGTH = 100
_ANOMALY_NOTE = (
    "The entries below accept anomalies. They are commented out because each may be a defect,",
    "and a rule that accepts rows does not accept an anomaly in them. Uncomment an entry only",
    "after you have checked the data: it accepts every such anomaly, in later comparisons too.",
)
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def render_suggested_rules(saved: SavedReport) -> str:
    """Return a rules file with the report's own rules, and entries for what they don't cover."""
    from pudl_diff.insights.suggested_rules import entries

    report = saved.report
    new_entries = list(entries.suggest_expected_changes(saved))
    header = [
        "Rules suggested by pudl_diff. Use them with --rules, and the same other options.",
        f'Edit each reason that starts with "{entries.REASON_PREFIX}", '
        "and delete the entry of any change that is a mistake.",
    ]
    if any(rename.is_inferred for rename in report.renamed_tables) or any(
        rename.is_inferred
        for table in report.tables.values()
        if table.schema_diff
        for rename in table.schema_diff.renamed_columns
    ):
        header.append("New `rename` and `renamed_from` settings were inferred: check them.")
    if note := saved.describe_missing_files():
        header.append(f"{note} Entries may lack a `where` because of that.")
    if failures := list(entries.describe_uncoverable_results(report)):
        header += ["", "No rule can cover the following, so the comparison will still fail:"]
        header += [f"- {failure}" for failure in failures]
    blocks = [
        format_comment(header),
        *(format_table_rule(*item) for item in entries.build_table_rules(report).items()),
        *map(format_expected_change, report.options.rules.expected),
    ]
    if not new_entries:
        blocks.append(format_comment(["No difference needs a new `expected` entry."]))
    elif report.options.rules.expected:
        blocks.append(format_comment(["The entries above were already in force. These are new."]))
    blocks += map(format_expected_change, new_entries)
    if anomaly_entries := entries.suggest_anomaly_entries(report):
        blocks.append(format_comment(_ANOMALY_NOTE))
        blocks += (format_comment(format_expected_change(e).split("\n")) for e in anomaly_entries)
    return "\n\n".join(blocks) + "\n"


def validate_rules_path(location: str | os.PathLike[str]) -> Path:
    """Return the local path at which a new rules file can be created.

    Raises:
        SettingsError: `location` is a URL, exists, or is not in a writable directory.
    """
    text = os.fspath(location)
    if not text or "://" in text:
        raise SettingsError(
            "Suggested rules need the path of a new local file, such as rules.toml, "
            f"got {'a URL' if text else 'an empty path'}"
        )
    path = Path(text).expanduser().absolute()
    if os.path.lexists(path):
        raise SettingsError(f"{path} already exists: name a new file for the suggested rules")
    ancestor = next(parent for parent in path.parents if os.path.lexists(parent))
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise SettingsError(f"Can't create {path}: {ancestor} is not a writable directory")
    return path


def write_suggested_rules(saved: SavedReport, path: Path) -> str:
    """Create the file `path` with the suggested rules, and return its text.

    Raises:
        ReportError: `path` exists or can't be written.
    """
    text = render_suggested_rules(saved)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("x", encoding="utf-8")
        try:
            with file:
                file.write(text)
        except OSError:
            path.unlink()  # a truncated file may be valid, with a `max_rows` cut off
            raise
    except OSError as error:
        raise ReportError(f"Can't write the suggested rules to {path}: {error.strerror}") from error
    return text


def format_table_rule(pattern: str, rule: TableRule) -> str:
    """Format the `[tables]` section for `pattern`, with only the settings that are set."""
    return _format_section(
        f"[tables.{_format_key(pattern)}]", rule.model_dump(exclude_defaults=True)
    )


def format_expected_change(rule: ExpectedChange) -> str:
    """Format one `[[expected]]` entry, with its reason last."""
    settings = rule.model_dump(exclude_defaults=True, exclude={"reason"})
    return _format_section("[[expected]]", settings | {"reason": rule.reason})


def format_comment(lines: Iterable[str]) -> str:
    """Format each of `lines` as exactly one comment line."""
    return "\n".join(f"# {escape_control_characters(line)}".rstrip() for line in lines)


def _format_section(header: str, settings: Mapping[str, Any]) -> str:
    lines = _format_assignments(settings)
    return "\n".join([header, *map(_wrap_condition, lines)])


def _wrap_condition(line: str) -> str:
    """Break a long `where` before each AND. TOML removes the escaped line breaks."""
    if len(line) <= _MAX_LINE_LENGTH or not line.startswith('where = "'):
        return line
    text = line.removeprefix('where = "').replace(" AND ", " \\\n    AND ")
    # A multi-line string needs an escape only for a quote that precedes another.
    text = re.sub(r'(\\\\)|\\(")(?!\\?")', r"\1\2", text)
    return f'where = """\n{text}""'


def _format_assignments(settings: Mapping[str, Any]) -> list[str]:
    return [f"{_format_key(key)} = {_format_value(value)}" for key, value in settings.items()]


def _format_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _format_value(key)


def _format_value(value: Any) -> str:
    match value:
        case str():
            return f'"{"".join(map(_escape_character, value))}"'
        case list():
            return f"[{', '.join(map(_format_value, value))}]"
        case dict():
            return f"{{ {', '.join(_format_assignments(value))} }}"
        case _:
            return repr(value)


def _escape_character(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable():
        return character
    code_point = ord(character)
    return f"\\u{code_point:04X}" if code_point <= 0xFFFF else f"\\U{code_point:08X}"
