"""The models of the JSON report and of the profiles that are saved with it."""

from pudl_diff.dataset_report.dataset import PudlDiffReport

__all__ = ["PudlDiffReport"]
