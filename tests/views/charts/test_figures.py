"""The data of each figure, from real comparisons with known results."""

import math
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.report_fixtures import build_frames_report

from pudl_diff.dataset_report.table import RowCountDiffSummary
from pudl_diff.errors import SettingsError
from pudl_diff.report_directory.unchanged_rows import read_unchanged_rows
from pudl_diff.views.charts.column import column_view, list_column_choices, list_column_groupings
from pudl_diff.views.charts.distinct_labels import build_distinct_labels
from pudl_diff.views.charts.layout import MIN_BAR_FRACTION
from pudl_diff.views.charts.overview import build_overview_figures
from pudl_diff.views.charts.specs import altair_chart
from pudl_diff.views.charts.table import build_table_figures
from pudl_diff.views.detail import TableDetail


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Of 1,000 rows, 10 are removed, 100 are added, 2 change fuel and 30 double `mw`."""
    row = pl.col("id")
    table = pl.DataFrame({"id": range(1100)}).with_columns(
        report_date=pl.date(2015 + row // 100, 1, 1),
        mw=row + 0.5,
        fuel=pl.lit("coal"),
        state=pl.lit("CO"),
    )
    left = table.head(1000).with_columns(removed_column=1)
    right = table.slice(10).with_columns(
        pl.col("mw") * pl.when(row.is_between(500, 529)).then(2).otherwise(1),
        fuel=pl.when(row.is_in([500, 700])).then(pl.lit("gas")).otherwise("fuel"),
        state=pl.col("state").cast(pl.Categorical),
    )
    return build_frames_report(tmp_path_factory.mktemp("charts"), left, right, ["id"])


@pytest.fixture(scope="module")
def detail(saved):
    return TableDetail.read(saved, "t")


@pytest.fixture(scope="module")
def figures(detail):
    return {figure.title: figure for figure in build_table_figures(detail.table, detail.profile)}


def get_dataset(figure, name):
    return pl.DataFrame(figure.data[name], strict=False)


def get_bar_notes(figure):
    return dict(get_dataset(figure, "rows").select("label", "note").rows())


def get_heatmap_counts(figure):
    left_names, right_names = figure.params["xNames"], figure.params["yNames"]
    cells = get_dataset(figure, "cells").rows()
    return {(left_names[x], right_names[y]): row_count for x, y, _, row_count in cells}


def read_frames_detail(directory, left, right, key=("id",)):
    return TableDetail.read(build_frames_report(directory, left, right, key), "t")


def test_overview_figures_count_tables_rows_and_columns(saved):
    counts = {
        f.title: list(get_bar_notes(f).values()) for f in build_overview_figures(saved.report)
    }
    assert counts == {
        "1 table differs": ["0", "1", "0"],
        "141 rows differ": ["100", "31", "10"],
        "4 columns differ": ["0", "3", "1"],
    }


def test_table_figures_show_counts_and_percentages(figures):
    assert list(get_bar_notes(figures["Rows"]).values()) == [
        "959 unchanged (87.2%)",
        "100 (9.1%)",
        "31 (2.8%)",
        "10 (0.91%)",
    ]
    assert get_bar_notes(figures["Changes by column"]) == {
        "mw": "30 changed (2.7%)",
        "fuel": "2 changed (0.18%)",
    }


def test_row_bars_have_minimum_length_for_small_counts(detail):
    row_counts = RowCountDiffSummary(left_row_count=10**9, right_row_count=10**9 + 90)
    rows, *_ = build_table_figures(
        detail.table.model_copy(update={"row_count_diff": row_counts}), None
    )
    segments = get_dataset(rows, "segments")
    assert (segments["end"] - segments["start"]).min() > 0.9 * MIN_BAR_FRACTION
    assert segments["end"].max() == 1
    assert get_bar_notes(rows)["All rows"] == "999,999,959 unchanged (>99.9%)"
    assert get_bar_notes(rows)["~ changed"] == "31 (<0.01%)"


def test_partition_histogram_sorts_and_fills_years(figures):
    figure = figures["Changes by year of report_date"]
    names = figure.params["names"]
    bars = get_dataset(figure, "bars").select("kind", "start", "rows").rows()
    assert names == [*map(str, range(2015, 2025)), "2025 (new)"]
    assert {(kind, names[position]): rows for kind, position, rows in bars} == {
        ("added", "2025 (new)"): 100,
        ("changed", "2020"): 30,
        ("changed", "2022"): 1,
        ("removed", "2015"): 10,
    }


def test_minimap_positions_changes_by_column_and_row(figures):
    figure = figures["Minimap"]
    relative_position = pl.col("y") / figure.params["bins"]
    series_groups = get_dataset(figure, "cells").group_by("series")
    extents = {
        (figure.params["seriesKinds"][series], figure.params["seriesNames"][series]): statistics
        for series, *statistics in series_groups.agg(
            pl.sum("rows"), top=relative_position.min(), bottom=relative_position.max()
        ).rows()
    }
    assert extents == {
        ("removed", "whole rows"): pytest.approx([10, 0, 0.01], abs=0.02),
        ("added", "whole rows"): pytest.approx([100, 0.91, 1], abs=0.021),
        ("changed", "mw"): pytest.approx([30, 0.45, 0.476], abs=0.02),
        ("changed", "fuel"): pytest.approx([2, 0.45, 0.633], abs=0.02),
    }
    assert figure.data["columns"]["label"][2:] == [
        "id",
        "report_date",
        "~ mw",
        "~ fuel",
        "state",
        "\N{MINUS SIGN} removed_column",
    ]


def test_histogram_2d_has_increased_values_above_diagonal(detail):
    note, (histogram_2d, differences) = column_view(detail.sample, "mw")
    cells = get_dataset(histogram_2d, "cells")
    changed = cells.filter(kind="changed")
    assert note == "Drawn from all 30 changed values, all 100 added rows, all 10 removed rows."
    assert (changed["right"] > changed["left"]).all()
    assert dict(cells.group_by("kind").agg(pl.sum("rows")).rows()) == {
        "added": 100,
        "changed": 30,
        "removed": 10,
    }
    margins = get_dataset(histogram_2d, "margins").group_by("side").agg(pl.sum("rows"))
    assert dict(margins.rows()) == {"left": 40, "right": 130}
    assert sum(differences.data["bars"]["rows"]) == 30


def test_column_view_builds_heatmap_and_frequencies_for_categories(detail):
    _, (heatmap, frequencies) = column_view(detail.sample, "fuel")
    assert get_heatmap_counts(heatmap) == {
        ("coal", "gas"): 2,
        ("+ added", "coal"): 100,
        ("coal", "\N{MINUS SIGN} removed"): 10,
    }
    assert get_bar_notes(frequencies) == {"coal": "\N{MINUS SIGN}12  +100", "gas": "+2"}


def test_heatmap_labels_keep_the_words_that_differ(tmp_path):
    turbines = [f"Natural Gas Fired {kind} Turbine" for kind in ("Combustion", "Steam")]
    left = {"id": [1, 2, 3], "type": [*turbines, "+ added"]}
    right = {"id": [1, 2, 3], "type": [*turbines[::-1], "x"]}
    _, (heatmap, _) = column_view(read_frames_detail(tmp_path, left, right).sample, "type")
    assert sorted(heatmap.params["xLabels"]) == [
        "+ added #2",
        "Natural Gas…Steam Turbine",
        "Natural…Combustion Turbine",
    ]


@given(st.lists(st.none() | st.text("ab …#2\n\xa0", max_size=40)), st.integers(8, 30))
def test_build_distinct_labels_never_repeats_a_label(suffixes, max_length):
    texts = [suffix and "common prefix " * 3 + suffix for suffix in suffixes] + ["null"]
    labels = build_distinct_labels(texts, max_length)
    assert len(set(labels.values())) == len(set(texts))


def test_number_figures_separate_null_nan_and_infinities(tmp_path):
    values = [None, math.nan, math.inf, -math.inf]
    left, right = ({"id": range(4), "n": n} for n in ([1.0] * 4, values))
    _, (histogram,) = column_view(read_frames_detail(tmp_path / "a", left, right).sample, "n")
    assert histogram.params["yLabels"][:4] == ["null", "NaN", "+inf", "-inf"]
    assert len(set(histogram.data["cells"]["right"])) == 4
    keyless = read_frames_detail(tmp_path / "b", {"n": [1.0]}, {"n": values}, ())
    _, (distributions,) = column_view(keyless.sample, "n")
    assert distributions.params["xLabels"][:4] == ["null", "NaN", "+inf", "-inf"]


def test_column_choices_mark_removed_column(detail):
    assert list_column_choices(detail.sample)["removed_column"] == "removed column"


def test_unmatched_caption_names_the_side_that_is_counted(tmp_path):
    detail = read_frames_detail(tmp_path, {"n": [1, 2, 3]}, {"n": [7]}, ())
    figure = build_table_figures(detail.table, detail.profile)[1]
    assert get_bar_notes(figure) == {"n": "1 unmatched"}
    assert "values of the 1 added row " in figure.caption
    assert "of the 3 removed rows" in figure.caption


def test_column_view_with_unchanged_rows_counts_every_row_of_each_side(saved, detail):
    unchanged = read_unchanged_rows(saved, "t")
    note, (histogram_2d, _) = column_view(detail.sample, "mw", unchanged)
    margins = get_dataset(histogram_2d, "margins").group_by("side").agg(pl.sum("rows"))
    assert dict(margins.rows()) == {"left": 1000, "right": 1090}
    assert "the 1 row that changed only in other columns" in note
    _, (heatmap, _) = column_view(detail.sample, "fuel", unchanged)
    assert get_heatmap_counts(heatmap)["coal", "coal"] == 988


def test_column_view_groups_categories_by_column_or_mapping(tmp_path):
    fuels = {"BIT": "coal", "NG": "gas", "SUB": "coal", "LFG": "gas"}
    left, right = (
        {"id": range(12), "code": codes * 3, "fuel": [fuels[code] for code in codes] * 3}
        for codes in (["BIT", "NG", "SUB", "LFG"], ["SUB", "LFG", "NG", "NG"])
    )
    sample = read_frames_detail(tmp_path, left, right).sample
    for group_by in ("fuel", fuels):
        _, (heatmap, totals, frequencies) = column_view(sample, "code", group_by=group_by)
        assert [name.split(":")[0] for name in heatmap.params["xNames"]] == ["coal"] * 2 + [
            "gas"
        ] * 2
        assert get_heatmap_counts(heatmap)["coal: SUB", "gas: NG"] == 3
        assert get_dataset(heatmap, "separators").rows() == [
            (1.5, 1.5, -0.5, 2.5),
            (-0.5, 3.5, 0.5, 0.5),
        ]
        assert get_heatmap_counts(totals) == {
            ("coal", "coal"): 3,
            ("coal", "gas"): 3,
            ("gas", "gas"): 6,
        }
        assert get_bar_notes(frequencies)["gas"] == "\N{MINUS SIGN}6  +9"
    assert list(list_column_groupings(sample, "code")) == ["by fuel"]
    assert list_column_groupings(sample, "fuel") == {}
    _, (_, totals, _) = column_view(sample, "code", group_by={"NG": "gas"})
    assert get_heatmap_counts(totals)["(ungrouped)", "gas"] == 6
    with pytest.raises(SettingsError, match="group_by='fule' is not a column"):
        column_view(sample, "code", group_by="fule")


def test_altair_chart_is_valid_vega_lite_for_every_chart(detail, figures):
    all_figures = [*figures.values()]
    all_figures += [f for name in ("mw", "fuel") for f in column_view(detail.sample, name)[1]]
    by_chart = {figure.chart: figure for figure in all_figures}
    assert len(by_chart) == 5
    for figure in by_chart.values():
        assert altair_chart(figure).to_dict(validate=True)["datasets"].keys() == figure.data.keys()


def test_column_view_states_sampling_and_includes_rare_change(tmp_path):
    left = pl.DataFrame({"id": range(60_000)}).with_columns(noisy="id", rare=0)
    right = left.with_columns(pl.col("noisy") + 1, rare=(pl.col("id") == 31_337).cast(pl.Int32))
    detail = TableDetail.read(build_frames_report(tmp_path, left, right, ["id"]), "t")
    note, (histogram_2d, _) = column_view(detail.sample, "noisy")
    assert "a sample of" in note
    assert sum(histogram_2d.data["cells"]["rows"]) == pytest.approx(60_000, rel=0.002)
    assert column_view(detail.sample, "rare")[0] == "Drawn from the 1 changed value."


def test_keyless_table_has_distributions_and_no_minimap(tmp_path):
    day = [date(2020, 1, 1)] * 3
    left, right = {"day": day, "n": [1, 2, None]}, {"day": day, "n": [1, 7, 7]}
    detail = TableDetail.read(build_frames_report(tmp_path, left, right), "t")
    _, (figure,) = column_view(detail.sample, "n")
    names, start = figure.params["names"], figure.params["start"]
    bars = get_dataset(figure, "bars").select("kind", "start", "rows").rows()
    assert {(kind, names[position - start]): rows for kind, position, rows in bars} == {
        ("removed", "2"): 1,
        ("removed", "null"): 1,
        ("added", "7"): 2,
    }
    assert list(list_column_choices(detail.sample)) == ["n", "day"]
    assert "minimap" not in [f.chart for f in build_table_figures(detail.table, detail.profile)]
