"""Measure how far the geometries of a column moved."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from pudl_diff.dataset_report.geometry import GeometryChange
from pudl_diff.parquet.logical_type import LogicalType
from pudl_diff.utilities.arrays import FloatArray
from pudl_diff.utilities.geometry import parse_wkb

_EARTH_RADIUS_METERS = 6_371_008.8
# WGS 84, NAD83, NAD27, ETRS89 and GDA, in degrees.
_GEOGRAPHIC_CRS_PATTERN = re.compile(
    r"OGC:CRS(84|83|27)|EPSG:(4326|4979|4269|6318|4267|4258|4283|7844)"
)
# UTM zones, and national or equal-area grids. The unit of Web Mercator varies with the latitude.
_METRIC_CRS_PATTERN = re.compile(
    r"EPSG:(32[67](0[1-9]|[1-5]\d|60)|269(0[1-9]|1\d|2[0-3])|258(2[89]|3[0-8])"
    r"|5070|6350|3310|3338|2163|9311|3035|27700|2154)|ESRI:10200[38]"
)


def measure_geometry_change(
    left: pl.Series, right: pl.Series, types: Sequence[LogicalType]
) -> GeometryChange | None:
    """Compare aligned values, or return None unless all of their non-null pairs are WKB.

    Args:
        left: The old values.
        right: The new values.
        types: The column's logical type on each side, which may name a CRS.
    """
    if not left.dtype == right.dtype == pl.Binary:
        return None
    crs_names = {_get_crs(logical_type) for logical_type in types}
    crs = min(crs_names)
    is_geographic = bool(_GEOGRAPHIC_CRS_PATTERN.fullmatch(crs))
    type_pairs, distances = [], []
    for values in zip(left, right, strict=True):
        if None in values:
            continue
        old, new = map(parse_wkb, values)
        if old is None or new is None:
            return None
        type_pairs.append((old.geom_type, new.geom_type))
        if len(crs_names) == 1:
            distances.append(_compute_distance(old, new, is_geographic=is_geographic))
    if not type_pairs:
        return None
    finite = [distance for distance in distances if np.isfinite(distance)]
    left_types, right_types = (
        [name for name, _ in Counter(names).most_common()]
        for names in zip(*type_pairs, strict=True)
    )
    return GeometryChange(
        count=len(type_pairs),
        left_types=left_types,
        right_types=right_types,
        retyped_count=sum(old != new for old, new in type_pairs),
        measured_count=len(finite),
        median_distance=float(np.median(finite)) if finite else None,
        max_distance=max(finite, default=None),
        unit="m" if is_geographic or _METRIC_CRS_PATTERN.fullmatch(crs) else None,
    )


def _get_crs(logical_type: LogicalType) -> str:
    """Return the authority code of the CRS if it has one, or else its description."""
    if logical_type.name != "Geometry":
        return "unknown"
    return str(logical_type.parameters[0]).removeprefix("crs=")


def _compute_distance(old: Any, new: Any, *, is_geographic: bool) -> float:
    """Return the greatest distance from a vertex of either geometry to the other's outline.

    It is NaN if a geometry is empty or has an invalid coordinate.
    """
    import shapely

    vertices = [shapely.get_coordinates(geometry) for geometry in (old, new)]
    if not all(len(v) and np.isfinite(v).all() for v in vertices):
        return np.nan
    if is_geographic:
        if any((np.abs(v) > (360, 90)).any() for v in vertices):
            return np.nan
        # The projection is exact at its center, so center it on the vertex that moved farthest.
        center = vertices[0][0]
        if max(map(len, vertices)) > 1:
            center = _find_farthest_vertex(_project((old, new), center), vertices)[1]
        old, new = _project((old, new), center)
    return _find_farthest_vertex((old, new), vertices)[0]


def _find_farthest_vertex(
    geometries: Sequence[Any], vertices: Sequence[FloatArray]
) -> tuple[float, FloatArray]:
    """Return the Hausdorff distance of two `geometries`, and the one of `vertices` that has it."""
    import shapely

    distances = []
    for source, target in (geometries, geometries[::-1]):
        points = shapely.points(shapely.get_coordinates(source))
        # An index of segments avoids the quadratic time of `shapely.hausdorff_distance`.
        index = shapely.STRtree(_list_segments(target))
        distances.append(index.query_nearest(points, return_distance=True, all_matches=False)[1])
    combined = np.concatenate(distances)
    if not len(combined):  # the squared distances overflow
        return np.nan, vertices[0][0]
    return float(combined.max()), np.concatenate(vertices)[combined.argmax()]


def _list_segments(geometry: Any) -> Any:
    """Return the points and the line segments that form the outline of `geometry`."""
    import shapely

    if geometry.geom_type == "Point" or geometry.is_empty:
        return [geometry]
    if geometry.geom_type in ("LineString", "LinearRing"):
        vertices = shapely.get_coordinates(geometry)
        segments = shapely.linestrings(np.stack([vertices[:-1], vertices[1:]], axis=1))
        return [*segments, shapely.Point(vertices[0])]
    parts = shapely.get_rings(geometry) if geometry.geom_type == "Polygon" else geometry.geoms
    return [segment for part in parts for segment in _list_segments(part)]


def _project(geometries: Sequence[Any], center: FloatArray) -> Any:
    """Convert degrees to meters with the spherical azimuthal equidistant projection at `center`."""
    import shapely

    sin_center, cos_center = np.sin(np.radians(center[1])), np.cos(np.radians(center[1]))

    def project_coordinates(degrees: FloatArray) -> FloatArray:
        longitude, latitude = np.radians(degrees[:, 0] - center[0]), np.radians(degrees[:, 1])
        east = np.cos(latitude) * np.sin(longitude)
        meridian = np.cos(latitude) * np.cos(longitude)
        north = cos_center * np.sin(latitude) - sin_center * meridian
        up = sin_center * np.sin(latitude) + cos_center * meridian
        radius = _EARTH_RADIUS_METERS * np.arctan2(np.hypot(east, north), up)
        azimuth = np.arctan2(east, north)
        return np.column_stack([radius * np.sin(azimuth), radius * np.cos(azimuth)])

    return shapely.transform(np.array(geometries), project_coordinates)
