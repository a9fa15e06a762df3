import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.pudl.builds import Build
from pudl_diff.pudl.report_names import build_directory_names, format_left_label, format_right_label

BRANCH = "branch-2026-10-31-1939-3e5887d46-fix/plants"


def build_dataset_info(*tags, id=None):
    return DatasetInfo(root="/data", id=id, git_tags=list(tags))


@pytest.mark.parametrize(
    ("dataset", "label"),
    [
        (build_dataset_info("branch-1", "nightly-2026-09-15", "v2026.9.0"), "v2026.9.0"),
        (build_dataset_info("v2026.10.0", "v2026.9.0"), "v2026.10.0"),
        (
            build_dataset_info("branch-1", "nightly-2026-09-15", "nightly-2026-09-14"),
            "nightly-2026-09-15",
        ),
        (build_dataset_info("other", "branch-1"), "branch-1"),
        (build_dataset_info(id="0123abcd-4567"), "0123abcd"),
        (build_dataset_info("..", id="0123abcd-4567"), "0123abcd"),
        (build_dataset_info(), "baseline"),
    ],
)
def test_format_left_label_selects_tag_or_id(dataset, label):
    assert format_left_label(dataset) == label


@pytest.mark.parametrize(
    ("dataset", "build", "label"),
    [
        (build_dataset_info("v2026.9.0"), Build("nightly-2026-09-16", "id"), "v2026.9.0"),
        (
            build_dataset_info(id="0123abcd"),
            Build("nightly-2026-09-16", "id"),
            "nightly-2026-09-16",
        ),
        (build_dataset_info(), Build(None, "id"), "id"),
        (build_dataset_info(id="0123abcd"), Build(), "local"),
        (
            build_dataset_info("v2026.9.0"),
            Build("branch-2026-10-31-x", BRANCH),
            BRANCH.replace("/", "-"),
        ),
    ],
)
def test_format_right_label_depends_on_build_type(dataset, build, label):
    assert format_right_label(dataset, build) == label


@given(st.lists(st.text(max_size=3) | st.text(min_size=150), min_size=3, max_size=3))
def test_directory_names_are_unique_path_segments(tags):
    baselines = {"nightly": build_dataset_info(tags[0]), "stable": build_dataset_info(tags[1])}
    names = build_directory_names(baselines, build_dataset_info(tags[2]), Build()).values()
    assert len({name.lower() for name in names}) == 2
    assert all(re.fullmatch(r"\w[\w.-]{0,254}", name, re.ASCII) for name in names)


def test_directory_names_append_baseline_on_collision():
    assert build_directory_names(
        {"nightly": build_dataset_info(), "stable": build_dataset_info()},
        build_dataset_info(),
        Build(),
    ) == {
        "nightly": "baseline-nightly-vs-local",
        "stable": "baseline-stable-vs-local",
    }
