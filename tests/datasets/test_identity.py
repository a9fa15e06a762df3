"""The strictness levels of build identity."""

import pytest

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.datasets.identity import Strictness, is_same_build

BUILD = DatasetInfo(root="/build", id="1", git_sha="abc", created="2026-09-16")


@pytest.mark.parametrize(
    ("changes", "expected_levels"),
    [
        ({}, {"COMPATIBLE", "SAME_ID", "SAME_ORIGIN", "EXACT"}),
        ({"git_tags": ["v2026.9.0"]}, {"COMPATIBLE", "SAME_ID", "SAME_ORIGIN"}),
        ({"root": "/copy"}, {"COMPATIBLE", "SAME_ID", "SAME_ORIGIN"}),
        ({"git_sha": None}, {"COMPATIBLE", "SAME_ID"}),
        ({"git_sha": "def"}, {"SAME_ID"}),
        ({"id": None}, {"COMPATIBLE"}),
        ({"id": "2"}, set()),
    ],
)
def test_is_same_build_compares_fields_of_each_level(changes, expected_levels):
    changed_build = BUILD.model_copy(update=changes)
    levels = {level.name for level in Strictness if is_same_build(BUILD, changed_build, level)}
    assert levels == expected_levels
