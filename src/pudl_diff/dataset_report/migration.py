"""Migrating reports and profiles of earlier formats on load, so that views need no version.

A copy of a report keeps its `schema_version` and gains the later fields with their defaults, so
each migration is idempotent and never relies on a field's absence alone.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pudl_diff.config.rules import ChangeKind
from pudl_diff.dataset_report.profile import ColumnProfile, Constant, TableProfile
from pudl_diff.dataset_report.table import TableDiffReport

if TYPE_CHECKING:
    from pudl_diff.dataset_report.dataset import PudlDiffReport

_MAX_APPROXIMATE_ERROR = 1e-6
_MAX_EXACT_ERROR = 1e-12


def migrate_report[Report: PudlDiffReport](data: Any, validate: Callable[[Any], Report]) -> Report:
    """Return `validate(data)`, with the fields that formats 1.1.0 to 1.3.0 only imply."""
    version = str(data.get("schema_version")) if isinstance(data, dict) else ""
    if not version.startswith(("1.1.", "1.2.", "1.3.")):
        return validate(data)
    if isinstance(tables := data.get("tables"), dict):
        data = data | {"tables": {name: _migrate_warnings(t) for name, t in tables.items()}}
    report = validate(data)
    is_format_1_1 = version.startswith("1.1.")
    tables = {}
    for name, table in report.tables.items():
        rule = report.options.resolve_table_rule(table.right_table_name)
        unexpected = _count_changes(table) if is_format_1_1 else table.unexpected
        tables[name] = table.model_copy(
            update={"unexpected": unexpected, "unrecorded_tolerances": rule.tolerance}
        )
    return report.model_copy(
        update={
            "tables": tables,
            "predates_anomalies": True,
            "has_manifest": not is_format_1_1,
            "has_uncounted_selection": version.startswith("1.2.") and bool(report.options.tables),
            "ignores_descriptor_changes": not version.startswith("1.3."),
        }
    )


def migrate_profile(profile: TableProfile) -> TableProfile:
    """Return `profile` with the approximate constants of format 1.2.0 verified or removed."""
    columns = [
        column.model_copy(
            update={
                name: _verify_constant(column, constant)
                for name in ("factor", "offset", "shift_seconds")
                if (constant := getattr(column, name)) and constant.precision == "approximate"
            }
        )
        for column in profile.columns
    ]
    return profile.model_copy(update={"columns": columns})


def _migrate_warnings(table: Any) -> Any:
    """Format 1.2.0 stores only the messages. Validation rejects an invalid `table` later."""
    if not isinstance(table, dict) or not isinstance(table.get("warnings"), list):
        return table
    details = [
        {"kind": "no_descriptor" if str(m).startswith("No descriptor") else "other", "message": m}
        for m in table["warnings"]
    ]
    return {"warning_details": details} | table


def _count_changes(table: TableDiffReport) -> dict[ChangeKind, int]:
    """Format 1.1.0 has no rules, so every change is unexpected."""
    counts: dict[ChangeKind, int] = {}
    if rows := table.rows:
        counts["rows_added"] = rows.added
        counts["rows_removed"] = rows.removed
        counts["values_changed"] = rows.changed
    if schema := table.schema_diff:
        counts["column_added"] = len(schema.columns_only_in_right)
        counts["column_removed"] = len(schema.columns_only_in_left)
        counts["dtype_changed"] = len(schema.dtype_changes)
    return {kind: count for kind, count in counts.items() if count}


def _verify_constant(column: ColumnProfile, constant: Constant) -> Constant | None:
    """Return `constant` with the precision that the examples prove, or None if they refute it."""
    exact_constant = constant.model_copy(update={"precision": "exact"})
    if constant.value == 0:
        return exact_constant
    errors = []
    for example in column.examples:
        if example.left is None or example.right is None:
            continue
        try:
            left, right = (_parse_value(text, column) for text in (example.left, example.right))
            expected = left * constant.value if constant is column.factor else left + constant.value
            errors.append(abs((right - expected) / (right - left)))
        except ValueError, ZeroDivisionError:
            return constant
    mismatch_count = sum(not error <= _MAX_APPROXIMATE_ERROR for error in errors)
    if mismatch_count > min(column.examined - constant.count, len(errors) - 1):
        return None
    is_exact = sum(error <= _MAX_EXACT_ERROR for error in errors) == constant.count
    return exact_constant if is_exact else constant


def _parse_value(text: str, column: ColumnProfile) -> float:
    if column.kind != "time":
        return float(text)
    timestamp = datetime.fromisoformat(text)
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()
