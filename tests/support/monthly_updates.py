"""Comparisons in which tables gain a month, with or without a defect."""

from datetime import date

import numpy as np
import polars as pl

from support.comparisons import compare_frames

_ENTITY_COUNT = 50


def compare_monthly_updates(directory, factors, *, column="mwh", last_months=None, **options):
    """Append a month to each table of `factors`, with `column` multiplied by the table's factor.

    `last_months` has the number of the new month of 2026 by table name. The default is 6.
    """
    left, right = {}, {}
    for name, factor in factors.items():
        last_month = date(2026, (last_months or {}).get(name, 6), 1)
        months = pl.date_range(date(2024, 1, 1), last_month, "1mo", eager=True)
        entities = pl.DataFrame({"plant_id": range(_ENTITY_COUNT)})
        frame = months.to_frame("report_date").join(entities, how="cross")
        noise = pl.Series(np.random.default_rng(0).lognormal(0, 0.05, frame.height))
        is_new = pl.col("report_date") == last_month
        values = (pl.col("plant_id") + 100) * noise * pl.when(is_new).then(factor).otherwise(1)
        right[name] = frame.with_columns(values.alias(column))
        left[name] = right[name].filter(~is_new)
    return compare_frames(directory, left, right, key=("plant_id", "report_date"), **options)
