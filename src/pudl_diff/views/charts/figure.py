"""A chart's data and text, independent of its Vega-Lite spec."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

type ChartName = Literal[
    "bars", "faceted_histogram", "histogram_2d", "heatmap", "minimap", "series"
]
type ColumnarData = dict[str, list[Any]]

COLORS = {"added": "#2da44e", "changed": "#e5a800", "removed": "#e5484d", "unchanged": "#8b949e"}
SIGNS = {"added": "+", "changed": "~", "removed": "\N{MINUS SIGN}", "unchanged": "="}


@dataclass(frozen=True)
class Figure:
    """The name of a chart in `specs`, with its data and parameters."""

    chart: ChartName
    title: str
    caption: str
    height: int
    data: dict[str, ColumnarData]
    params: dict[str, Any] = field(default_factory=dict)
    min_width: int = 0
    """In pixels. A narrower container scrolls."""
    max_width: int | None = None
    is_column_selector: bool = False
    """True when its bars are labelled with the table's columns."""

    def to_spec_overrides(self) -> dict[str, Any]:
        """Return the Vega-Lite properties that the chart's template lacks."""
        return {
            "height": self.height,
            "datasets": {name: [columns] for name, columns in self.data.items()},
            "params": [{"name": name, "value": value} for name, value in self.params.items()],
        }


def to_columnar(fields: str, records: Iterable[Sequence[Any]]) -> ColumnarData:
    """Transpose `records` to one list per field, which halves their size in JSON.

    Args:
        fields: The field names, separated by spaces.
        records: One value for each field.

    Raises:
        ValueError: A record's length differs from the number of fields.
    """
    names = fields.split()
    columns = list(zip(*records, strict=True)) or [()] * len(names)
    return {name: list(column) for name, column in zip(names, columns, strict=True)}


def build_axis_params(name: str, ticks: Mapping[float, str]) -> dict[str, list[Any]]:
    """Build the Vega parameters for axis `name` (`x` or `y`) from labels keyed by position."""
    positions = sorted(ticks)
    return {f"{name}Ticks": positions, f"{name}Labels": [ticks[position] for position in positions]}


def format_change_kind(kind: str) -> str:
    """Prefix `kind` with its sign, so that color is never the only indicator."""
    return f"{SIGNS[kind]} {kind}"
