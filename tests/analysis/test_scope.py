"""Concentrations of differing rows, and the affected entities."""

import json

import numpy as np
import polars as pl
import pytest
from support.embedded_data import expand_embedded_data

from pudl_diff import compare_datasets
from pudl_diff.analysis.roles import find_name_column

SITE, STATE = pl.col("site_id"), pl.col("state")
SITES = pl.DataFrame({"id": range(200), "name": [f"Mill <{index}>" for index in range(200)]})
OUTPUT = pl.DataFrame(
    [
        (site, year, "PR" if site % 20 == 0 else f"S{site % 7}", site % 10 > 0, site + year / 7)
        for site in range(200)
        for year in range(2010, 2020)
    ],
    schema=["site_id", "year", "state", "is_active", "energy"],
    orient="row",
)


def compare_builds(directory, left, right, **settings):
    """Compare tables by name. Each has a foreign key to `sites`."""
    foreign_key = {"fields": ["site_id"], "reference": {"resource": "sites", "fields": ["id"]}}
    for side, tables in (("left", left), ("right", right)):
        (directory / side).mkdir()
        resources = []
        for name, frame in ({"sites": SITES} | tables).items():
            frame.write_parquet(directory / side / f"{name}.parquet")
            schema = {"primaryKey": ["site_id", "year"], "foreignKeys": [foreign_key]}
            schema = {"primaryKey": ["id"]} if name == "sites" else schema
            resources.append({"name": name, "path": f"{name}.parquet", "schema": schema})
        (directory / side / "datapackage.json").write_text(json.dumps({"resources": resources}))
    output = directory / "report"
    return compare_datasets(directory / "left", directory / "right", output=output, **settings)


def summarize(directory, left, right, **settings):
    compare_builds(directory, {"output": left}, {"output": right}, **settings)
    return " ".join((directory / "report/pudl_diff_summary.txt").read_text().split())


def scale_energy(condition):
    return OUTPUT.with_columns(pl.col("energy") * pl.when(condition).then(0.6).otherwise(1))


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        (OUTPUT.filter(STATE != "PR"), "100 rows removed, all with state = PR, and none remains"),
        (
            OUTPUT.filter((STATE != "PR") | (pl.col("year") > 2013)),
            "40 rows removed, all with state = PR (such rows: 100 → 60, down 40.0%)",
        ),
        (
            OUTPUT.filter(STATE != "PR", (SITE != 1) | (pl.col("year") != 2010)),
            "101 rows removed, 100 of them with state = PR, and none remains",
        ),
        (scale_energy(SITE == 3), "all with site_id = 3 (Mill <3>) (100% of such rows)"),
        (
            OUTPUT.filter(~SITE.is_in([3, 4])),
            "all with site_id = 3 (Mill <3>) or 4 (Mill <4>), and none remains",
        ),
    ],
)
def test_summary_states_concentration(tmp_path, right, expected):
    assert expected in summarize(tmp_path, OUTPUT, right)


def test_summary_states_new_value(tmp_path):
    summary = summarize(tmp_path, OUTPUT.filter(STATE != "PR"), OUTPUT)
    assert "100 rows added, all with state = PR, which no row had before" in summary


@pytest.mark.parametrize(
    "right",
    [
        *(OUTPUT.filter(np.random.default_rng(n).random(2000) > n / 2000) for n in (6, 20, 300)),
        OUTPUT.slice(3),
        OUTPUT.filter(~SITE.is_in([1, 8, 2, 9, 16])),
        OUTPUT.filter(pl.col("year") != 2015),
        scale_energy(pl.lit(True)),
    ],
)
def test_summary_omits_concentration_that_chance_explains(tmp_path, right):
    summary = summarize(tmp_path, OUTPUT, right)
    assert "all with" not in summary
    assert "of them with" not in summary


def test_summary_discloses_sample(tmp_path):
    left = pl.DataFrame({"site_id": range(60_000), "year": 2020, "state": [*"ABCDE"] * 12_000})
    summary = summarize(tmp_path, left, left.filter(STATE != "A"))
    assert "all of a sample of 10,000 with state = A, and none remains" in summary


def test_row_filter_omits_counts_of_whole_table(tmp_path):
    right = OUTPUT.filter((STATE != "PR") | (pl.col("year") > 2015))
    summary = summarize(tmp_path, OUTPUT, right, where="year <= 2015")
    assert "60 rows removed, all with state = PR" in summary
    assert "none remains" not in summary


def test_entity_has_name_from_parent_and_rows_by_table(tmp_path):
    left = {"output": OUTPUT, "costs": OUTPUT}
    right = {
        "output": OUTPUT.filter(SITE != 3),
        "costs": scale_energy((SITE == 3) & (pl.col("year") < 2014)),
        "sites": SITES.filter(pl.col("id") != 3),
    }
    [entity] = compare_builds(tmp_path, left, right, html=True).affected_entities
    assert (entity.entity_type, entity.id, entity.name) == ("sites.id", "3", "Mill <3>")
    assert entity.row_counts == {"output": 10, "costs": 4, "sites": 1}
    report = tmp_path / "report"
    text = (report / "pudl_diff_summary.txt").read_text()
    assert "Affected: Mill <3> (sites.id 3): 15 rows in output, costs and 1 more" in text
    assert "**Affected:** Mill &#60;3&#62;" in (report / "pudl_diff_report.md").read_text()
    page = (report / "pudl_diff_report.html").read_bytes()
    assert b"Most affected entities" in expand_embedded_data(page)


def test_summary_omits_equally_affected_entities(tmp_path):
    assert "Affected" not in summarize(tmp_path, OUTPUT.filter(pl.col("year") < 2019), OUTPUT)


def test_failure_preserves_comparison(tmp_path, monkeypatch):
    monkeypatch.setattr("pudl_diff.analysis.scope.find_entities", lambda *_: 1 / 0)
    assert "10 rows removed, all with site_id = 0," in summarize(tmp_path, OUTPUT, OUTPUT.slice(10))


@pytest.mark.parametrize(
    ("identifier", "names", "is_key", "expected"),
    [
        ("plant_id_eia", ["utility_name_eia", "plant_name_eia"], False, "plant_name_eia"),
        ("plant_id_eia", ["plant_name_ferc1", "name"], False, None),
        ("StoreID", ["City", "StoreName"], False, "StoreName"),
        ("store_id", ["owner_name", "name"], True, "name"),
        ("store_id", ["owner_name"], True, None),
    ],
)
def test_find_name_column(identifier, names, is_key, expected):
    assert find_name_column(identifier, names, is_key=is_key) == expected


def test_summary_omits_entity_whose_id_changed(tmp_path):
    right = OUTPUT.with_columns(SITE.replace(3, 900))
    assert "Affected" not in summarize(tmp_path, OUTPUT, right)
