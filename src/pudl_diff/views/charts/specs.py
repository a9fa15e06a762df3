"""The Altair charts, each built once over named data, since a report has thousands of figures.

A dataset is one record of lists of equal length. Names and cell values are passed only as data,
never in an expression, a field name or a scale's domain. The foreground color is `currentColor`,
so a chart follows the theme of its page.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import altair as alt

from pudl_diff.views.charts.figure import COLORS, ChartName, Figure

_FOREGROUND_COLOR = "currentColor"
_GRID_COLOR = "rgba(128, 138, 152, 0.16)"
_DENSITY_COLORS = ["#8ecdf7", "#3b82f6", "#a21caf"]
_BY_KIND, _BY_DENSITY = "kind of change", "density"


def build_vega_template(name: ChartName) -> dict[str, Any]:
    """Return the Vega-Lite spec of chart `name`, without `Figure.to_spec_overrides()`."""
    return _build_chart(name).to_dict(validate=False)


def altair_chart(figure: Figure) -> alt.LayerChart:
    """Convert `figure` to an Altair chart, to display in a notebook or to save."""
    overrides = figure.to_spec_overrides()
    params = [alt.param(**param) for param in overrides.pop("params")]
    return _build_chart(figure.chart).properties(**overrides).add_params(*params)


@cache
def _build_chart(name: ChartName) -> alt.LayerChart:
    autosize = alt.AutoSizeParams(type="fit-x", contains="padding")
    return apply_theme(_BUILDERS[name]().properties(width="container", autosize=autosize))


def apply_theme[Chart: alt.TopLevelMixin](chart: Chart) -> Chart:
    """Return `chart` as an SVG that takes the foreground and background colors of its page."""
    # One call, because each of Altair's `configure_*` methods copies the whole chart.
    themed_chart: Chart = chart.configure(
        background="transparent",
        font="system-ui, sans-serif",
        padding=2,
        view=alt.ViewConfig(stroke=None),
        mark=alt.MarkConfig(aria=False),
        text=alt.MarkConfig(color=_FOREGROUND_COLOR, fontSize=12),
        axis=alt.AxisConfig(
            labelColor=_FOREGROUND_COLOR,
            labelFontSize=11,
            labelOpacity=0.8,
            titleColor=_FOREGROUND_COLOR,
            titleFontSize=12,
            gridColor=_GRID_COLOR,
            domain=False,
            ticks=False,
            labelPadding=5,
        ),
        legend=alt.LegendConfig(labelColor=_FOREGROUND_COLOR, titleColor=_FOREGROUND_COLOR),
        title=alt.TitleConfig(color=_FOREGROUND_COLOR),
    )
    themed_chart["usermeta"] = {"embedOptions": {"renderer": "svg", "actions": False}}  # type: ignore[index]
    return themed_chart


def _flatten_dataset(name: str, *fields: str) -> alt.Chart:
    return alt.Chart(alt.NamedData(name)).transform_flatten(list(fields))


def _build_scale(end: str, *, start: str = "0", reverse: bool = False) -> alt.Scale:
    domain = [alt.ExprRef(start), alt.ExprRef(end)]
    return alt.Scale(domain=domain, nice=False, zero=False, reverse=reverse)


def _build_axis(name: str, **settings: Any) -> alt.Axis:
    """Build an axis from the parameters `<name>Ticks` and `<name>Labels`."""
    settings = {"labelOverlap": "greedy", "labelSeparation": 4, "title": None, **settings}
    return alt.Axis(
        values=alt.ExprRef(f"{name}Ticks"),
        labelExpr=f"{name}Labels[indexof({name}Ticks, datum.value)]",
        tickCount=1000,
        labelFlush=False,
        **settings,
    )


def _replace_field[Channel: (alt.X, alt.Y)](channel: Channel, field: str) -> Channel:
    """Copy `channel` for another `field`. Vega-Lite can't merge layers whose axes differ."""
    copy = channel.copy()
    copy.shorthand = f"{field}:Q"
    return copy


def _build_kind_scale() -> alt.Scale:
    return alt.Scale(domain=list(COLORS), range=list(COLORS.values()))


def _build_kind_fill() -> alt.Fill:
    return alt.Fill("kind:N", scale=_build_kind_scale(), legend=None)


def _build_tooltips(**fields: str) -> list[alt.Tooltip]:
    rows = alt.Tooltip("rows:Q", title="rows", format=",")
    return [*(alt.Tooltip(f"{field}:N", title=title) for title, field in fields.items()), rows]


def _build_unit_title() -> alt.TitleParams:
    """Show the parameter `unitLabel` below the chart, since an axis title must be a constant."""
    return alt.TitleParams(
        alt.ExprRef("unitLabel"),
        orient="bottom",
        color=_FOREGROUND_COLOR,
        fontSize=11,
        fontWeight="normal",
        offset=4,
    )


def _build_bars() -> alt.LayerChart:
    """Build rows of a label and a note above a bar, whose segments lie between 0 and 1."""
    y = alt.Y("top:Q", scale=_build_scale("count", reverse=True), axis=None)
    rows = (
        _flatten_dataset("rows", "label", "medium", "short", "note", "tooltip")
        .transform_window(number="row_number()")
        .transform_calculate(
            top="datum.number - 1",
            start="0",
            end="1",
            capacity="width - 7.5 * length(datum.note) - 12",
            text="6.6 * length(datum.label) <= datum.capacity ? datum.label : "
            "6.6 * length(datum.medium) <= datum.capacity ? datum.medium : datum.short",
        )
    )
    x = alt.X("start:Q", scale=_build_scale("1"), axis=None)
    bar: dict[str, Any] = {"yOffset": 19, "y2Offset": 28, "cornerRadius": 2}
    max_label_width = alt.ExprRef("max(40, width - 7.5 * length(datum.note) - 8)")
    segments = _flatten_dataset("segments", "top", "start", "end", "kind")
    return alt.LayerChart(
        layer=[
            rows.mark_rect(fill=_GRID_COLOR, **bar).encode(x, y, x2="end:Q", y2="top:Q"),
            segments.mark_rect(**bar).encode(x, y, _build_kind_fill(), x2="end:Q", y2="top:Q"),
            rows.mark_text(align="left", dy=9, limit=max_label_width).encode(x, y, text="text:N"),
            rows.mark_text(align="right", dy=9, fontWeight=600).encode(
                _replace_field(x, "end"), y, text="note:N"
            ),
            rows.mark_rect(fill="transparent").encode(
                x, y, x2="end:Q", y2="number:Q", tooltip="tooltip:N"
            ),
        ]
    )


def _build_faceted_histogram() -> alt.LayerChart:
    """Build stacked histograms on one x axis. A bar's `size` is a fraction of its facet."""
    is_rotated = "containerSize()[0] < labelWidth"
    labels = {
        "labelAngle": alt.ExprRef(f"{is_rotated} ? -45 : 0"),
        "labelAlign": alt.ExprRef(f"{is_rotated} ? 'right' : 'center'"),
        # Vega tests rotated labels by their bounding boxes, which overlap before the glyphs do.
        "labelOverlap": alt.ExprRef(
            f"{is_rotated} && width > 17 * length(xTicks) ? false : 'greedy'"
        ),
    }
    x = alt.X(
        "start:Q",
        scale=_build_scale("end", start="start"),
        axis=_build_axis("x", labelLimit=0, grid=False, **labels),
    )
    y = alt.Y("baseline:Q", scale=_build_scale("count", reverse=True), axis=None)
    facets = (
        _flatten_dataset("facets", "label")
        .transform_window(baseline="row_number()")
        .transform_calculate(start="start", end="end", top="datum.baseline - 1")
    )
    bars = _flatten_dataset("bars", "facet", "start", "size", "kind", "rows").transform_calculate(
        baseline="datum.facet + 1",
        top="datum.baseline - max(0.03, (1 - 26 * count / height) * datum.size)",
        end="datum.start + 0.9",
        name="names[datum.start - start]",
    )
    return alt.LayerChart(
        layer=[
            facets.mark_rule(stroke=_FOREGROUND_COLOR, opacity=0.3).encode(x, y, x2="end:Q"),
            facets.mark_text(align="left", dy=14).encode(
                x, _replace_field(y, "top"), text="label:N"
            ),
            bars.mark_rect().encode(
                x,
                y,
                _build_kind_fill(),
                x2="end:Q",
                y2="top:Q",
                tooltip=_build_tooltips(value="name"),
            ),
        ],
        title=_build_unit_title(),
    )


def _build_histogram_2d() -> alt.LayerChart:
    """Build a 2-D histogram with its diagonal and two marginal histograms."""
    modes = [_BY_KIND, _BY_DENSITY]
    color_mode = alt.param(
        name="color_mode",
        value=_BY_KIND,
        bind=alt.binding_radio(
            options=modes, labels=[f" {mode}\N{EN SPACE}" for mode in modes], name="Colour by "
        ),
    )
    by_density = f"color_mode == '{_BY_DENSITY}'"
    x = alt.X(
        "x:Q",
        scale=_build_scale("bins * 1.16", start="xStart"),
        axis=_build_axis("x", title="left (old)", labelAngle=-45, labelOverlap=False, grid=False),
    )
    y = alt.Y(
        "y:Q",
        scale=_build_scale("bins * 1.16", start="yStart"),
        axis=_build_axis("y", title="right (new)", grid=False),
    )
    extent: dict[str, Any] = {"x2": "x2:Q", "y2": "y2:Q"}
    cells = _flatten_dataset("cells", "left", "right", "kind", "rows").transform_calculate(
        x="datum.left < 0 ? xStripStarts[-datum.left - 1] : datum.left",
        y="datum.right < 0 ? yStripStarts[-datum.right - 1] : datum.right",
        x2="datum.x + (datum.left < 0 ? stripWidth : 1)",
        y2="datum.y + (datum.right < 0 ? stripWidth : 1)",
        leftName="datum.left < 0 ? stripNames[-datum.left - 1] : names[datum.left]",
        rightName="datum.right < 0 ? stripNames[-datum.right - 1] : names[datum.right]",
        opacity="0.45 + 0.55 * log(datum.rows + 1) / log(maxCount + 1)",
    )
    tooltips = _build_tooltips(left="leftName", right="rightName", change="kind")
    legend_opacity = alt.ExprRef(f"{by_density} ? 1 : 0")
    legend = alt.Legend(
        title="rows",
        orient="top",
        titleOrient="left",
        offset=2,
        gradientThickness=8,
        gradientLength=140,
        format="~s",
        tickCount=3,
        gradientOpacity=legend_opacity,
        labelOpacity=legend_opacity,
        titleOpacity=legend_opacity,
    )
    density_scale = alt.Scale(
        type="log", domain=[1, alt.ExprRef("max(maxCount, 2)")], range=_DENSITY_COLORS
    )
    bar_start, bar_end = "bins * (1.02 + 0.14 * datum.start)", "bins * (1.02 + 0.14 * datum.end)"
    margins = _flatten_dataset(
        "margins", "side", "bin", "start", "end", "kind", "rows"
    ).transform_calculate(
        x=f"datum.side == 'left' ? datum.bin : {bar_start}",
        x2=f"datum.side == 'left' ? datum.bin + 0.9 : {bar_end}",
        y=f"datum.side == 'left' ? {bar_start} : datum.bin",
        y2=f"datum.side == 'left' ? {bar_end} : datum.bin + 0.9",
        name="names[datum.bin]",
    )
    areas = _flatten_dataset("areas", "x", "x2", "y", "y2")
    diagonal = areas.transform_filter("datum.x == 0 && datum.y == 0")
    return alt.LayerChart(
        layer=[
            areas.mark_rect(fill=_GRID_COLOR, opacity=0.6).encode(x, y, **extent),
            cells.transform_filter(f"!({by_density})")
            .mark_rect()
            .encode(
                x,
                y,
                _build_kind_fill(),
                alt.Opacity("opacity:Q", scale=None),
                tooltip=tooltips,
                **extent,
            ),
            cells.transform_filter(by_density)
            .mark_rect()
            .encode(
                x,
                y,
                alt.Color("rows:Q", scale=density_scale, legend=legend),
                tooltip=tooltips,
                **extent,
            ),
            diagonal.mark_rule(stroke=_FOREGROUND_COLOR, opacity=0.55, strokeDash=[4, 4]).encode(
                x, y, **extent
            ),
            margins.mark_rect().encode(
                x,
                y,
                _build_kind_fill(),
                tooltip=_build_tooltips(side="side", value="name", change="kind"),
                **extent,
            ),
        ],
        title=_build_unit_title(),
    ).add_params(color_mode)


def _build_transition_heatmap() -> alt.LayerChart:
    """Build a heatmap of left labels (x) by right labels (y), with a count in each cell."""
    labels: dict[str, Any] = {"labelOverlap": False, "labelLimit": 0}
    x = alt.X(
        "x:Q",
        scale=_build_scale("length(xTicks) - 0.5", start="-0.5"),
        axis=_build_axis("x", title="left (old)", labelAngle=-45, **labels),
    )
    y = alt.Y(
        "y:Q",
        scale=_build_scale("length(yTicks) - 0.5", start="-0.5", reverse=True),
        axis=_build_axis("y", title="right (new)", **labels),
    )
    cells = _flatten_dataset("cells", "left", "right", "kind", "rows").transform_calculate(
        x="datum.left - 0.44",
        x2="datum.left + 0.44",
        y="datum.right - 0.42",
        y2="datum.right + 0.42",
        leftName="xNames[datum.left]",
        rightName="yNames[datum.right]",
        # At most 0.45, so that the foreground color of either theme contrasts with the fill.
        opacity="0.15 + 0.3 * log(datum.rows + 1) / log(maxCount + 1)",
        count="format(datum.rows, datum.rows < 1000 ? 'd' : '.2~s')",
    )
    tooltips = _build_tooltips(left="leftName", right="rightName", change="kind")
    opacity = alt.FillOpacity("opacity:Q", scale=None)
    stroke = alt.Stroke("kind:N", scale=_build_kind_scale(), legend=None)
    separators = _flatten_dataset("separators", "x", "x2", "y", "y2")
    return alt.LayerChart(
        layer=[
            separators.mark_rule(stroke=_FOREGROUND_COLOR, opacity=0.5).encode(
                x, y, x2="x2:Q", y2="y2:Q"
            ),
            cells.mark_rect(cornerRadius=2, strokeWidth=1).encode(
                x, y, _build_kind_fill(), opacity, stroke, x2="x2:Q", y2="y2:Q", tooltip=tooltips
            ),
            cells.mark_text(fontSize=11, fontWeight=600).encode(
                _replace_field(x, "left"),
                _replace_field(y, "right"),
                text="count:N",
                tooltip=tooltips,
            ),
        ]
    )


def _build_minimap() -> alt.LayerChart:
    """Build a heatmap of a table's columns (x) by bins of row positions (y)."""
    x = alt.X("x:Q", scale=_build_scale("end"), axis=None)
    y = alt.Y("y:Q", scale=_build_scale("bins", reverse=True), axis=_build_axis("y", grid=False))
    columns = _flatten_dataset(
        "columns", "x", "x2", "label", "name", "kind", "opacity", "label_opacity"
    ).transform_calculate(y="0", y2="bins", middle="(datum.x + datum.x2) / 2")
    cells = _flatten_dataset("cells", "series", "y", "y2", "rows", "opacity").transform_calculate(
        x="seriesStarts[datum.series]",
        x2="seriesEnds[datum.series]",
        kind="seriesKinds[datum.series]",
        name="seriesNames[datum.series]",
    )
    encodings: dict[str, Any] = {
        "x2": "x2:Q",
        "y2": "y2:Q",
        "opacity": alt.Opacity("opacity:Q", scale=None),
    }
    return alt.LayerChart(
        layer=[
            columns.mark_rect().encode(x, y, _build_kind_fill(), tooltip="name:N", **encodings),
            cells.mark_rect().encode(
                x,
                y,
                _build_kind_fill(),
                tooltip=_build_tooltips(where="name", change="kind"),
                **encodings,
            ),
            columns.mark_text(align="left", angle=305, dx=5, fontSize=11).encode(
                _replace_field(x, "middle"),
                y,
                alt.FillOpacity("label_opacity:Q", scale=None),
                text="label:N",
            ),
        ]
    )


def _build_series() -> alt.LayerChart:
    """Build a line of values by period. A marked period has a diamond and a dashed rule."""
    x = alt.X(
        "index:Q",
        scale=_build_scale("count - 0.5", start="-0.5"),
        axis=_build_axis("x", grid=False),
    )
    y = alt.Y("position:Q", scale=_build_scale("yEnd", start="yStart"), axis=_build_axis("y"))
    points = _flatten_dataset("points", "index", "period", "position", "label", "marked").encode(
        x=x, tooltip=[alt.Tooltip("period:N"), alt.Tooltip("label:N", title="value")]
    )
    marked = points.transform_filter("datum.marked")
    return alt.LayerChart(
        layer=[
            marked.mark_rule(color=COLORS["removed"], strokeDash=[4, 3]),
            points.mark_line(color=COLORS["unchanged"]).encode(y=y),
            points.mark_circle(color=COLORS["unchanged"], size=36, opacity=1).encode(y=y),
            marked.mark_point(
                shape="diamond", color=COLORS["removed"], filled=True, size=170, opacity=1
            ).encode(y=y),
        ]
    )


_BUILDERS: dict[ChartName, Callable[[], alt.LayerChart]] = {
    "bars": _build_bars,
    "faceted_histogram": _build_faceted_histogram,
    "histogram_2d": _build_histogram_2d,
    "heatmap": _build_transition_heatmap,
    "minimap": _build_minimap,
    "series": _build_series,
}
