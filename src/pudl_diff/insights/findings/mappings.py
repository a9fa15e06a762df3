"""Findings about inferred mappings, which replace the findings that they explain."""

from collections.abc import Iterator, Sequence

from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.insights.findings.columns import VALUES_CHANGED, format_transition, format_value
from pudl_diff.insights.findings.model import Finding, FindingKind, Severity
from pudl_diff.utilities.formatting import format_count, format_list
from pudl_diff.utilities.labels import format_label

IDS_RENUMBERED = FindingKind("ids_renumbered", Severity.BREAKING)
LABELS_RECODED = FindingKind("labels_recoded", Severity.BREAKING, "group")
KEY_SHIFTED = FindingKind("key_shifted", Severity.BREAKING)
RESIDUAL_ROWS = FindingKind("residual_rows", Severity.BREAKING)

_KINDS = {"renumbered": IDS_RENUMBERED, "recoded": LABELS_RECODED, "shifted": KEY_SHIFTED}
_ROW_KINDS = {"rows_removed", "rows_added", "rows_changed", "rows_moved", "rows_unpaired"}
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))


def apply_mappings(findings: list[Finding], mappings: Sequence[InferredMapping]) -> list[Finding]:
    """Return the findings of `mappings`, and those of `findings` that they do not explain."""
    explained_columns = {name for mapping in mappings for name in mapping.explained_columns}
    key_mapping = next((mapping for mapping in mappings if mapping.is_key), None)

    def is_explained(finding: Finding) -> bool:
        if key_mapping and key_mapping.explained_columns and finding.kind in _ROW_KINDS:
            return True
        is_about_values = (
            finding.kind.severity == Severity.REVISION or finding.kind == VALUES_CHANGED
        )
        return (
            is_about_values
            and bool(finding.columns)
            and explained_columns.issuperset(finding.columns)
        )

    # The anomaly of a swap has its sentence.
    return [
        *(
            _KINDS[m.kind].create(describe_mapping(m), m.columns)
            for m in mappings
            if m.kind in _KINDS
        ),
        *(_describe_residual_rows(key_mapping) if key_mapping else ()),
        *(finding for finding in findings if not is_explained(finding)),
    ]


def describe_mapping(mapping: InferredMapping) -> str:
    """Return the sentence of a renumbering, a recoding or a shift."""
    rows = format_count(mapping.row_count, "row")
    parent = format_label(mapping.parent_column or "")
    scope = "" if mapping.parent_column is None else f" within each {parent}"
    if mapping.shift_seconds is not None:
        text = f"shifted {_format_shift(mapping.shift_seconds)} in {rows}"
        if mapping.parent_column is not None:
            values = format_list([format_value(value) for value in mapping.parent_values])
            text += f", only for {parent} {values}"
    elif mapping.kind == "recoded":
        pairs = [format_transition(left, right, "text") for left, right in mapping.examples]
        text = f"recoded{scope} in {rows}: {', '.join(pairs)}"
        if omitted_count := mapping.value_count - len(pairs):
            text += f" and {omitted_count:,} more"
    else:
        text = f"{format_count(mapping.value_count, 'id')} renumbered{scope} in {rows}"
        if not mapping.value_count:
            text = f"regrouped{scope}"
        if mapping.is_key:
            text += f", such as {format_transition(*mapping.examples[0], 'number')}"
        else:
            text += (
                f"; {format_count(mapping.merge_count, 'merge')}, "
                f"{format_count(mapping.split_count, 'split')}, "
                f"{format_count(mapping.regrouped_row_count, 'row')} changed group"
            )
    label = "inferred, in a sample" if mapping.is_sampled else "inferred"
    return f"{format_label(mapping.columns[0])}: {text} ({label})"


def _format_shift(seconds: float) -> str:
    direction = "later" if seconds > 0 else "earlier"
    for unit, unit_seconds in _UNITS:
        if seconds % unit_seconds == 0:
            return f"{format_count(int(abs(seconds) // unit_seconds), unit)} {direction}"
    return f"{abs(seconds):g} seconds {direction}"


def _describe_residual_rows(mapping: InferredMapping) -> Iterator[Finding]:
    if mapping.residual_counts is None:
        return
    left_count, right_count = mapping.residual_counts
    is_one_sided = not (left_count and right_count)
    clauses = []
    for count, keys, change, age in zip(
        mapping.residual_counts,
        mapping.residual_keys,
        ("removed", "added"),
        ("old", "new"),
        strict=True,
    ):
        if count:
            labels = ", ".join(f"({', '.join(map(format_value, key))})" for key in keys)
            clauses.append(
                f"{format_count(count, 'row')} {change}{'' if is_one_sided else ' or edited'}, "
                f"{'such as' if count > len(keys) else 'with'} {age} key {labels}"
            )
    if clauses:
        yield RESIDUAL_ROWS.create(f"After that mapping: {'; '.join(clauses)} (inferred)")
