"""Selecting the history of a group's own change from that of its table."""

from pudl_diff.explain.change_group import ChangeGroup
from pudl_diff.history.patterns import is_zero
from pudl_diff.history_report import ComponentHistory, ComponentKind, TableHistory


def select_components(group: ChangeGroup, history: TableHistory) -> list[ComponentHistory]:
    """Return the components of a table's `history` that are a part of the change of `group`."""
    kinds = _list_component_kinds(group)
    return [
        component
        for component in history.components
        if component.kind in kinds and (not group.columns or component.column in group.columns)
    ]


def _list_component_kinds(group: ChangeGroup) -> list[ComponentKind]:
    match group.kind:
        case "columns_added":
            return ["column_added"]
        case "columns_removed":
            return ["column_removed"]
        case "column_renamed":
            return ["column_added", "column_removed"]
        case "type_changed":
            return ["column_retyped"]
        case "constant":
            return ["edited", "factor", "offset", "shift"]
        case "value_pairs":
            kinds: list[ComponentKind] = ["edited"]
            if any(is_zero(pair.right) for pair in group.pairs):
                kinds.append("became_zero")
            values = {(value or "").lower() for p in group.pairs for value in (p.left, p.right)}
            return [*kinds, "non_finite"] if values & {"nan", "inf", "-inf"} else kinds
    return [group.kind]
