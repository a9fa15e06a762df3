import os
from unittest.mock import patch

import pytest

from pudl_diff.errors import SettingsError
from pudl_diff.orchestration.pipeline.settings import SettingsResolver

NIGHTLY, STABLE = "s3://pudl.catalyst.coop/nightly", "s3://pudl.catalyst.coop/stable"


def resolve_settings(config=None, **environment):
    with patch.dict(os.environ, {"PUDL_OUTPUT": "/out"} | environment):
        return SettingsResolver(config or {}).resolve_settings()


@pytest.mark.parametrize(
    ("config", "environment", "roots"),
    [
        ({}, {"GIT_TAG": "nightly-2026-09-16"}, [NIGHTLY, STABLE]),
        ({}, {"GIT_TAG": "branch-2026-10-31-1939-3e5887d46-fix"}, [NIGHTLY, STABLE]),
        ({}, {"GIT_TAG": "v2026.10.0"}, []),
        ({}, {"GIT_TAG": "experiment"}, [NIGHTLY]),
        ({}, {}, [NIGHTLY]),
        ({}, {"PUDL_DIFF_BASELINES": "", "PUDL_DIFF_LEFT_ROOT": ""}, [NIGHTLY]),
        ({}, {"GIT_TAG": "v2026.10.0", "PUDL_DIFF_BASELINES": "stable"}, [STABLE]),
        ({"baselines": "both"}, {"PUDL_DIFF_BASELINES": "stable"}, [NIGHTLY, STABLE]),
        ({}, {"PUDL_DIFF_BASELINES": "both", "PUDL_DIFF_LEFT_ROOT": "/old"}, ["/old"]),
        ({"baselines": "stable"}, {"PUDL_DIFF_LEFT_ROOT": "/old"}, [STABLE]),
        ({"left_root": "/mine"}, {"PUDL_DIFF_LEFT_ROOT": "/old"}, ["/mine"]),
        ({}, {"PUDL_DIFF_PUBLIC_ROOT": "gs://mirror/"}, ["gs://mirror/nightly"]),
        ({"public_root": "/public"}, {"PUDL_DIFF_PUBLIC_ROOT": "/other"}, ["/public/nightly"]),
    ],
)
def test_resolver_selects_baselines(config, environment, roots):
    assert [
        baseline.root.url for baseline in resolve_settings(config, **environment).baselines
    ] == roots


@pytest.mark.parametrize(
    ("run", "variable", "is_only_selection", "is_enabled"),
    [
        (None, "", False, False),
        (None, "", True, True),
        (True, "", False, True),
        (None, "true", False, True),
        (None, "1", False, True),
        (True, "False", True, False),
        (False, "true", True, False),
    ],
)
def test_skip_reason_follows_config_and_environment(
    monkeypatch, run, variable, is_only_selection, is_enabled
):
    monkeypatch.setenv("PUDL_DIFF_RUN", variable)
    resolver = SettingsResolver({"run": run})
    assert (resolver.get_skip_reason(is_only_selection=is_only_selection) is None) == is_enabled


def test_resolver_sets_published_root_only_for_build_output():
    copied = {"PUDL_GCS_OUTPUT": "gs://builds/1/"}
    assert resolve_settings(**copied).right_published_root == "gs://builds/1/parquet"
    assert resolve_settings({"right_root": "/elsewhere"}, **copied).right_published_root is None


def test_resolver_accepts_buckets_without_pudl_output():
    settings = SettingsResolver(
        {"right_root": "gs://b/parquet", "report_root": "gs://b/diff"}
    ).resolve_settings()
    assert (settings.right.url, settings.report_root.url) == ("gs://b/parquet", "gs://b/diff")
    assert not settings.stores_reports_in_build


@pytest.mark.parametrize(
    ("config", "environment", "message"),
    [
        ({"rtol": -1.0}, {}, "rtol: .* greater than or equal to 0"),
        ({"atol": float("nan")}, {}, "atol: .* finite"),
        ({"max_output_rows": -1}, {}, "max_output_rows"),
        ({"memory_limit": "lots"}, {}, "memory limit 'lots'"),
        ({"memory_limit": 0}, {}, "memory limit 0"),
        ({"baselines": "all"}, {}, "^baselines: 'all' is not nightly, stable or both"),
        ({}, {"PUDL_DIFF_FAN_OUT": "some"}, "^PUDL_DIFF_FAN_OUT: 'some' is not all or changed"),
        ({"lineage": "/no/lineage.json"}, {}, "^lineage: .*/no/lineage.json"),
        ({"left_root": ""}, {}, "^left_root: .* empty"),
        ({}, {"PUDL_DIFF_BASELINES": "all"}, "^PUDL_DIFF_BASELINES: 'all'"),
        (
            {},
            {"PUDL_DIFF_PUBLIC_ROOT": "ftp://x"},
            "^PUDL_DIFF_PUBLIC_ROOT: unsupported URL scheme ftp",
        ),
        ({}, {"PUDL_DIFF_RULES": "/no/rules.toml"}, "^PUDL_DIFF_RULES: .*/no/rules.toml"),
        ({}, {"PUDL_OUTPUT": ""}, "Set PUDL_OUTPUT"),
    ],
)
def test_invalid_setting_error_names_setting(config, environment, message):
    with pytest.raises(SettingsError, match=message):
        resolve_settings(config, **environment)
