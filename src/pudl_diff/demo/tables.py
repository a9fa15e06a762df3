"""Synthetic tables in PUDL's style, as they stood in three successive builds, and their lineage."""

from datetime import date, datetime
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

type BuildStage = Literal["stable", "nightly", "new"]

_PLANT_COUNT = 250
_UNITS_PER_PLANT = 2
_STATES = ["CA", "CO", "FL", "IL", "NY", "OH", "PA", "TX", "WA", "WY"]
_NAME_PREFIXES = ["Cedar", "Eagle", "Granite", "Juniper", "Otter", "Prairie", "Sage", "Willow"]
_NAME_SUFFIXES = ["Bend", "Bluff", "Creek", "Falls", "Flats", "Point", "Ridge"]
_FUELS = {"gas": 0.45, "coal": 0.15, "solar": 0.15, "wind": 0.12, "hydro": 0.08, "oil": 0.05}

LINEAGE: dict[str, list[str]] = {
    "raw_eia860": [],
    "raw_eia923": [],
    "raw_epacems": [],
    "core_pudl__codes_states": [],
    "core_eia860__scd_plants": ["raw_eia860"],
    "core_eia923__fuel_receipts_costs": ["raw_eia923"],
    "core_eia923__monthly_generation": ["raw_eia923"],
    "core_eia__entity_plants": ["raw_eia860", "core_pudl__codes_states"],
    "core_eia__entity_utilities": ["raw_eia860"],
    "core_epacems__hourly_emissions": ["raw_epacems"],
    "_out_eia__plants_utilities": ["core_eia__entity_plants", "out_eia__yearly_utilities"],
    "out_eia__yearly_generators": ["core_eia__entity_plants", "core_eia923__monthly_generation"],
    "out_eia__yearly_plants": ["_out_eia__plants_utilities"],
    "out_eia__yearly_utilities": ["core_eia__entity_utilities"],
}
"""Each asset's parents. Those whose names start with `raw_` or `_` are not tables."""


class DemoTable(NamedTuple):
    """Rows, and the key that the descriptor declares for them."""

    frame: pl.DataFrame
    key: list[str]


def generate_tables(stage: BuildStage) -> dict[str, DemoTable]:
    """All of one build's tables."""
    tables = {
        "core_eia860__scd_plants": _generate_scd_plants(stage),
        "core_eia923__fuel_receipts_costs": _generate_fuel_receipts(stage),
        "core_eia923__monthly_generation": _generate_monthly_generation(stage),
        "core_eia__entity_plants": _generate_entity_plants(stage),
        "core_epacems__hourly_emissions": _generate_hourly_emissions(stage),
        "core_pudl__codes_states": DemoTable(pl.DataFrame({"state": _STATES}), ["state"]),
        "out_eia__yearly_generators": _generate_yearly_generators(stage),
        **_generate_utility_tables(stage),
    }
    if stage != "new":
        links = _generate_plants().select("plant_id_eia", "utility_id_eia")
        tables["core_pudl__assn_plants_utilities"] = DemoTable(links, ["plant_id_eia"])
    return tables


def _generate_yearly_generators(stage: BuildStage) -> DemoTable:
    """The new build adds a sound year, renames a fuel, puts 40 capacities in kW, loses 7 rows."""
    random = np.random.default_rng(1)
    years = pl.DataFrame({"report_date": [date(year, 1, 1) for year in range(2015, 2026)]})
    frame = years.join(_generate_generators(), how="cross", maintain_order="left_right")
    year, row = pl.col("report_date").dt.year(), pl.int_range(pl.len())
    capacity, fuel = pl.col("capacity_mw"), pl.col("fuel_type_code_pudl")
    factor = pl.Series("capacity_factor", random.beta(3, 4, frame.height)).round(3)
    frame = frame.with_columns(factor, net_generation_mwh=(capacity * 8760 * factor).round())
    if stage == "new":
        kilowatt_indices = random.choice(
            frame.select(row.filter(year == 2023)).to_series(), 40, False
        )
        removed_indices = random.choice(
            frame.select(row.filter(year == 2017)).to_series(), 7, False
        )
        frame = frame.with_columns(
            fuel.replace("gas", "natural_gas"),
            capacity * pl.when(row.is_in(kilowatt_indices.tolist())).then(1000).otherwise(1),
        ).filter(~row.is_in(removed_indices.tolist()))
    else:
        frame = frame.filter(year < 2025)
    frame = frame.with_columns(pl.col("fuel_type_code_pudl", "state").cast(pl.Categorical))
    return DemoTable(frame, ["plant_id_eia", "generator_id", "report_date"])


def _generate_fuel_receipts(stage: BuildStage) -> DemoTable:
    """No key. The new build fills some null prices, and adds a month with 1,000-fold quantities."""
    random, count = np.random.default_rng(2), 12_000
    months = pl.date_range(date(2023, 1, 1), date(2025, 1, 1), "1mo", eager=True)
    price = pl.col("fuel_cost_per_mmbtu")
    frame = pl.DataFrame(
        {
            "report_date": months.gather(np.sort(random.integers(0, len(months), count))),
            "plant_id_eia": random.choice(_generate_plants()["plant_id_eia"], count),
            "energy_source_code": random.choice(["NG", "SUB", "BIT", "DFO", "LIG"], count),
            "fuel_received_units": random.lognormal(9, 1.2, count).round(),
            "fuel_cost_per_mmbtu": random.lognormal(1.1, 0.4, count).round(3),
        }
    )
    if stage != "new":
        was_missing = pl.Series(random.random(count) < 0.01)
        frame = frame.with_columns(pl.when(~was_missing).then(price))
        frame = frame.filter(pl.col("report_date") < months[-1])
    else:
        factor = pl.when(pl.col("report_date") == months[-1]).then(1000).otherwise(1)
        frame = frame.with_columns(pl.col("fuel_received_units") * factor)
    return DemoTable(frame, [])


def _generate_utility_tables(stage: BuildStage) -> dict[str, DemoTable]:
    """The new build corrects one utility's name, which two downstream tables copy."""
    plants = _generate_plants().select("plant_id_eia", "plant_name_eia", "utility_id_eia")
    utilities = plants.unique("utility_id_eia", keep="first", maintain_order=True).select(
        "utility_id_eia", utility_name_eia=pl.col("plant_name_eia") + " Power"
    )
    if stage != "new":
        name, is_misspelled = pl.col("utility_name_eia"), pl.int_range(pl.len()) == 0
        utilities = utilities.with_columns(
            pl.when(is_misspelled).then(name.str.replace("Power", "Pwoer")).otherwise(name)
        )
    years = pl.DataFrame({"report_date": [date(year, 1, 1) for year in range(2015, 2025)]})
    yearly_utilities = years.join(utilities, how="cross", maintain_order="left_right")
    yearly_plants = yearly_utilities.join(plants, "utility_id_eia", maintain_order="left_right")
    return {
        "core_eia__entity_utilities": DemoTable(utilities, ["utility_id_eia"]),
        "out_eia__yearly_utilities": DemoTable(yearly_utilities, ["utility_id_eia", "report_date"]),
        "out_eia__yearly_plants": DemoTable(yearly_plants, ["plant_id_eia", "report_date"]),
    }


def _generate_scd_plants(stage: BuildStage) -> DemoTable:
    """The new build widens a type and changes no value."""
    years = pl.DataFrame({"report_date": [date(year, 1, 1) for year in range(2020, 2025)]})
    frame = years.join(
        _generate_plants().select("plant_id_eia", "utility_id_eia", "state"), how="cross"
    )
    dtype = pl.Int64 if stage == "new" else pl.Int32
    return DemoTable(frame.cast({"utility_id_eia": dtype}), ["plant_id_eia", "report_date"])


def _generate_monthly_generation(stage: BuildStage) -> DemoTable:
    """Revised since the release. The new build only reorders it and adds rounding noise."""
    random = np.random.default_rng(3)
    months = pl.date_range(date(2021, 1, 1), date(2024, 12, 1), "1mo", eager=True)
    frame = months.to_frame("report_date").join(
        _generate_generators(), how="cross", maintain_order="left_right"
    )
    key = ["plant_id_eia", "generator_id", "report_date"]
    output = pl.col("capacity_mw") * 730 * pl.Series(random.beta(3, 4, frame.height))
    if stage == "stable":
        is_provisional = pl.col("report_date") >= date(2024, 7, 1)
        estimate = output * pl.Series(random.lognormal(0, 0.15, frame.height))
        output = pl.when(is_provisional).then(estimate).otherwise(output)
    frame = frame.select(*key, net_generation_mwh=output.round(1))
    if stage == "new":
        frame = frame.with_columns(pl.col("net_generation_mwh") * (1 + 1e-12))
        frame = frame.sample(fraction=1, shuffle=True, seed=3)
    return DemoTable(frame, key)


def _generate_entity_plants(stage: BuildStage) -> DemoTable:
    """The release had one state's names in capitals."""
    frame = _generate_plants().drop("utility_id_eia")
    if stage == "stable":
        name = pl.col("plant_name_eia")
        uppercase_names = (
            pl.when(pl.col("state") == "TX").then(name.str.to_uppercase()).otherwise(name)
        )
        frame = frame.with_columns(uppercase_names)
    return DemoTable(frame, ["plant_id_eia"])


def _generate_hourly_emissions(stage: BuildStage) -> DemoTable:
    """The biggest table. A quarter was appended after the release."""
    random = np.random.default_rng(4)
    hours = pl.datetime_range(datetime(2024, 1, 1), datetime(2025, 3, 31, 23), "1h", eager=True)
    units = (
        _generate_generators().head(24).select("plant_id_eia", emissions_unit_id_epa="generator_id")
    )
    frame = hours.to_frame("operating_datetime_utc").join(
        units, how="cross", maintain_order="left_right"
    )
    load = pl.Series(random.gamma(4, 40, frame.height))
    frame = frame.with_columns(gross_load_mw=load.round(), co2_mass_tons=(load * 0.45).round(1))
    if stage == "stable":
        frame = frame.filter(pl.col("operating_datetime_utc").dt.year() < 2025)
    return DemoTable(frame, ["plant_id_eia", "emissions_unit_id_epa", "operating_datetime_utc"])


def _generate_generators() -> pl.DataFrame:
    random, count = np.random.default_rng(5), _PLANT_COUNT * _UNITS_PER_PLANT
    units = pl.DataFrame({"generator_id": [f"G{unit + 1}" for unit in range(_UNITS_PER_PLANT)]})
    plants = _generate_plants().select("plant_id_eia", "plant_name_eia", "state")
    return plants.join(units, how="cross", maintain_order="left_right").with_columns(
        fuel_type_code_pudl=pl.Series(random.choice(list(_FUELS), count, p=list(_FUELS.values()))),
        capacity_mw=pl.Series(random.lognormal(4, 1, count)).round(1),
    )


def _generate_plants() -> pl.DataFrame:
    random = np.random.default_rng(6)
    names = zip(
        random.choice(_NAME_PREFIXES, _PLANT_COUNT),
        random.choice(_NAME_SUFFIXES, _PLANT_COUNT),
        strict=True,
    )
    return pl.DataFrame(
        {
            "plant_id_eia": np.sort(
                random.choice(np.arange(1, 60_000), _PLANT_COUNT, replace=False)
            ),
            "plant_name_eia": [f"{prefix} {suffix}" for prefix, suffix in names],
            "utility_id_eia": random.integers(100, 20_000, _PLANT_COUNT),
            "state": random.choice(_STATES, _PLANT_COUNT),
            "latitude": random.uniform(26, 48, _PLANT_COUNT).round(4),
            "longitude": random.uniform(-123, -70, _PLANT_COUNT).round(4),
        }
    )
