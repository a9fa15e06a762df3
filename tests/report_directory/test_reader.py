"""Opening a saved report."""

import pytest
from support.comparisons import compare_values

from pudl_diff import open_report


@pytest.mark.parametrize("name", ["", "pudl_diff_report.json", "pudl_diff_report.html"])
def test_report_opens_by_its_directory_or_main_files(tmp_path, name):
    saved = compare_values(tmp_path, {"plants": ([1, 2], [1, 3])})
    assert open_report(tmp_path / "report" / name).report.run_id == saved.report.run_id
