"""The model of the changes of a geometry column."""

from typing import Literal

from pudl_diff.config.rules import ReportModel


class GeometryChange(ReportModel):
    """How geometries differ, in examined changes that have a value on both sides."""

    count: int
    left_types: list[str]
    right_types: list[str]
    """The geometry types, such as `Point`, the most frequent first."""
    retyped_count: int = 0
    measured_count: int = 0
    """The changes that have a distance: both values have finite coordinates in one CRS."""
    median_distance: float | None = None
    max_distance: float | None = None
    """The distances are discrete Hausdorff distances in the horizontal plane."""
    unit: Literal["m"] | None = None
    """Null for coordinate units, if the CRS is not known to be geographic or metric."""
