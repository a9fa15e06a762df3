"""The prefixes for each tag and environment."""

import pytest

from pudl_diff.errors import SettingsError
from pudl_diff.pudl.destinations import (
    DestinationPrefix,
    get_destination_prefixes,
    is_from_later_build,
    select_public_buckets,
)

BRANCH = "branch-2026-09-16-0400-0123abcde-fix/units"


@pytest.mark.parametrize(
    ("tag", "environment", "prefixes"),
    [
        ("nightly-2026-09-16", "production", [DestinationPrefix("nightly")]),
        ("nightly-2026-09-16", "staging", [DestinationPrefix("staging/nightly")]),
        (BRANCH, "staging", [DestinationPrefix("staging/nightly")]),
        (
            "v2026.9.0",
            "production",
            [DestinationPrefix("v2026.9.0", True, True), DestinationPrefix("stable")],
        ),
        (
            "v2026.9.0",
            "staging",
            [DestinationPrefix("staging/v2026.9.0", True), DestinationPrefix("staging/stable")],
        ),
    ],
)
def test_get_destination_prefixes_maps_tag_and_environment(tag, environment, prefixes):
    assert get_destination_prefixes(tag, environment) == prefixes


@pytest.mark.parametrize(
    ("tag", "environment", "cause"),
    [
        (BRANCH, "production", "only go to staging"),
        ("v2026.9.0", "prod", "staging or production"),
        ("v2026.9.0/../eel-hole", "production", "not a tag"),
        ("", "staging", "not a tag"),
    ],
)
def test_get_destination_prefixes_rejects_invalid_input(tag, environment, cause):
    with pytest.raises(SettingsError, match=cause):
        get_destination_prefixes(tag, environment)


@pytest.mark.parametrize(
    ("tag", "variables", "arguments", "schemes"),
    [
        ("nightly-2026-09-16", {}, {}, ["gs", "s3"]),
        ("v2026.9.0", {"DEPLOY_TO_GCS": "false", "DEPLOY_TO_S3": ""}, {}, ["s3"]),
        (BRANCH, {}, {}, ["gs"]),
        (BRANCH, {"DEPLOY_TO_S3": "true"}, {}, ["gs", "s3"]),
        (BRANCH, {"DEPLOY_TO_S3": "true"}, {"deploy_gcs": False, "deploy_s3": False}, []),
    ],
)
def test_select_public_buckets_prefers_arguments_then_variables(
    monkeypatch, tag, variables, arguments, schemes
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [url[:2] for url in select_public_buckets(tag, **arguments)] == schemes


@pytest.mark.parametrize(
    ("report", "tag", "is_later"),
    [
        ("v2026.9.0-vs-v2026.10.0", "v2026.9.0", True),
        ("v2026.8.0-vs-v2026.9.0", "v2026.10.0", False),
        ("v2026.8.0-vs-v2026.9.0", "v2026.9.0", False),
        ("v2026.8.0-vs-nightly-2026-09-17", "nightly-2026-09-16", True),
        ("v2026.8.0-vs-nightly-2026-09-16", "nightly-2026-09-16", False),
        ("nightly-2026-09-15-vs-v2026.9.0", "nightly-2026-09-16", False),
        ("v2026.8.0-vs-nightly-2026-09-17", BRANCH, False),
    ],
)
def test_is_from_later_build_compares_tags_of_same_type(report, tag, is_later):
    assert is_from_later_build(report, tag) is is_later
