import pytest

from pudl_diff.pudl.builds import Build
from pudl_diff.pudl.tags import find_previous_release, parse_build_type, parse_release

BRANCH = "branch-2026-10-31-1939-3e5887d46-fix/plants"


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("nightly-2026-09-16", "nightly"),
        (BRANCH, "branch"),
        ("v2026.10.0", "stable"),
        (None, "local"),
        ("", "local"),
        ("nightly", "local"),
        ("v2026.13.0", "local"),
        ("v2026.1.0rc1", "local"),
        ("v2026.1.0\n", "local"),
        ("v0.5.0", "local"),
    ],
)
def test_build_type_is_parsed_from_tag(tag, expected):
    assert parse_build_type(tag) == expected


@pytest.mark.parametrize(
    ("git_tag", "build_id", "expected", "is_complete"),
    [
        (None, None, "local", False),
        ("experiment", "mine", "local", False),
        (None, BRANCH, "branch", True),
        ("v2026.10.0", BRANCH, "stable", True),
        ("experiment", BRANCH, "local", True),
    ],
)
def test_build_type_prefers_tag_to_build_id(git_tag, build_id, expected, is_complete):
    build = Build(git_tag, build_id)
    assert (build.type, build.is_complete) == (expected, is_complete)


@pytest.mark.parametrize(
    ("this", "previous"),
    [
        ("v2026.11.0", "v2026.10.0"),
        ("v2026.10.0", "v2026.9.10"),
        ("v2026.9.10", "v2026.9.2"),
        ("v2025.12.0", None),
    ],
)
def test_releases_are_in_numeric_order(this, previous):
    tags = ["stable", "v2026.10.0", "v2026.9.10", "v2026.9.2", "v2025.12.0", "v2027.1.0"]
    found = find_previous_release(parse_release(this), tags)
    assert (found and found.tag) == previous
