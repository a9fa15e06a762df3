"""Changed geometries."""

import polars as pl
import pytest
import shapely
from support.comparisons import compare_values

from pudl_diff.analysis.geometry import measure_geometry_change
from pudl_diff.parquet.logical_type import LogicalType
from pudl_diff.utilities.geometry import format_wkb_text
from pudl_diff.views.text.terminal import format_report


@pytest.mark.parametrize(
    ("crs_names", "distance", "unit"),
    [
        (["OGC:CRS84"], pytest.approx(111_195, rel=1e-3), "m"),
        (["EPSG:32613"], 1, "m"),
        (["EPSG:2263"], 1, None),
        (["EPSG:2263", "EPSG:3857"], None, None),
    ],
)
def test_distance_is_in_meters_only_for_a_known_crs(crs_names, distance, unit):
    sides = (pl.Series([shapely.box(-105, 40, -104, north).wkb]) for north in (41, 42))
    types = [LogicalType("Geometry", (f"crs={name}",)) for name in crs_names]
    change = measure_geometry_change(*sides, types)
    assert (change.left_types, change.max_distance, change.unit) == (["Polygon"], distance, unit)


def test_summary_states_type_and_distance(tmp_path):
    values = [shapely.Point(0, 0).wkb], [shapely.Point(3, 4).wkb]
    text = " ".join(format_report(compare_values(tmp_path, {"sites": values})).split())
    assert "Point geometry moved by about 5 coordinate units (inferred)" in text


def test_only_complete_wkb_is_formatted():
    text = "0x" + shapely.Point(1, 2.5).wkb.hex()
    assert format_wkb_text(text) == "Point (1 2.5)"
    for other in (text + "00", text[:-2], "0xdeadbeef"):
        assert format_wkb_text(other) == other
