"""A table that gains one month, and the rules that accept its rows and its anomaly."""

from datetime import date

import numpy as np
import pyarrow as pa

KEY = ["plant_id", "report_date"]
ROWS_RULE = '[[expected]]\ntable = "*"\nchange = "rows_added"\nreason = "new month"\n'
ANOMALY_RULE = (
    '[[expected]]\ntable = "generation"\nchange = "anomaly"\nkind = "level_shift"\n'
    'columns = ["net_mwh"]\nreason = "checked against the source"\n'
)
_PLANT_COUNT = 60
_BASELINE_MONTH_COUNT = 36


def build_monthly_table(new_month_factor=None):
    """Return the baseline, or the baseline and one more month multiplied by `new_month_factor`."""
    month_count = _BASELINE_MONTH_COUNT + (new_month_factor is not None)
    generator = np.random.default_rng(0)
    levels = generator.uniform(100, 1000, _PLANT_COUNT)
    values = levels * generator.uniform(0.9, 1.1, (month_count, _PLANT_COUNT))
    values[_BASELINE_MONTH_COUNT:] *= new_month_factor or 1
    months = [date(2023 + index // 12, index % 12 + 1, 1) for index in range(month_count)]
    return pa.table(
        {
            "plant_id": list(range(_PLANT_COUNT)) * month_count,
            "report_date": [month for month in months for _ in range(_PLANT_COUNT)],
            "net_mwh": values.ravel(),
        }
    )
