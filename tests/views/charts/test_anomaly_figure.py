import pytest

from pudl_diff.dataset_report.anomalies import PeriodStatistic
from pudl_diff.insights.anomalies import AnomalySummary
from pudl_diff.views.charts.anomalies import build_anomaly_figure


@pytest.mark.parametrize(
    ("values", "expected_labels"),
    [
        ([20, 30, 9000], ["10", "100", "1,000", "10,000"]),
        ([0, 0, 1], ["0", "0.5", "1"]),
        ([10, None, -10], ["-10", "-5", "0", "5", "10"]),
        ([0, 0, None], ["0", "0.5"]),
    ],
)
def test_axis_encloses_all_values(values, expected_labels):
    series = [PeriodStatistic(period=str(2020 + i), value=v) for i, v in enumerate(values)]
    figure = build_anomaly_figure(AnomalySummary("t", "level_shift", ["x"], "", series=series))
    assert figure.params["yLabels"] == expected_labels
