"""The notebook's history charts, rendered by Vega."""

import pytest
import vl_convert
from support.history_series import get_tag, make_entry

from pudl_diff.insights.history.series import History
from pudl_diff.insights.history.summary import HistoryView
from pudl_diff.views.charts.history import build_history_heatmap, build_table_timeline

VIEW = HistoryView(History((make_entry(1), make_entry(2, (3, 20, 0, {"mw": 20}, ())))))


@pytest.mark.parametrize(
    "build_chart", [build_history_heatmap, lambda view: build_table_timeline(view, "plants")]
)
def test_history_chart_shows_builds_with_commit_links(build_chart):
    svg = vl_convert.vegalite_to_svg(build_chart(VIEW).to_json())
    assert get_tag(2) in svg
    assert f"/commit/{2:040x}" in svg
    assert "changed: 20" in svg
