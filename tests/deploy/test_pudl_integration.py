"""The functions that docs/deploying.md gives for PUDL's deploy, with only the values it has."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.pudl_deploys import (
    add_report_to_build,
    flatten_build,
    list_published_reports,
    make_build,
    read_files,
    upload_data,
)

from pudl_diff.deploy.anomaly_gate import BuildRefusedError

TAG = "nightly-2026-09-16"
ABSENT_VARIABLES = (
    "PUDL_OUTPUT",
    "PUDL_GCS_OUTPUT",
    "GIT_TAG",
    "DEPLOYMENT_ENVIRONMENT",
    "BUILD_ID",
    "DEPLOY_TO_GCS",
    "DEPLOY_TO_S3",
)


@pytest.fixture
def documented(monkeypatch, tmp_path):
    for name in ABSENT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PUDL_DIFF_PUBLIC_ROOT", str(tmp_path / "public"))
    manual, namespace = (Path(__file__).parents[2] / "docs/deploying.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(code, namespace)
    return SimpleNamespace(**namespace)


@pytest.fixture
def outputs(tmp_path):
    upload_data(make_build(tmp_path / "old", "v2026.9.0", 10), tmp_path / "public/v2026.9.0")
    outputs = make_build(tmp_path / "build", TAG, 12)
    add_report_to_build(outputs, tmp_path / "public/v2026.9.0", f"v2026.9.0-vs-{TAG}")
    (make_build(tmp_path / "ferc", "ferc", 1) / "parquet").rename(outputs / "ferc1_xbrl")
    return outputs


def resolve_build(outputs, git_tag=TAG, *, upload_to_gcs=True, upload_to_s3=False):
    plan = SimpleNamespace(
        git_tag=git_tag,
        environment="production",
        upload_to_gcs=upload_to_gcs,
        upload_to_s3=upload_to_s3,
    )
    return SimpleNamespace(build_path=outputs, local_copy_path=outputs, plan=plan)


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize(
    ("git_tag", "label"), [("nightly-2026-09-17", TAG), ("v2026.10.0", "v2026.10.0")]
)
def test_prepare_diff_reports_writes_only_to_local_copy(
    documented, outputs, public, git_tag, label, is_flat
):
    if is_flat:
        flatten_build(outputs)
    documented.prepare_diff_reports(resolve_build(outputs, git_tag))
    ((name, report),) = list_published_reports(read_files(outputs)).items()
    assert (name, report["summary"]["rows_added"]) == (f"v2026.9.0-vs-{label}", 2)
    assert report["tables_only_in_right"] == []
    assert not any(store.names(url) for url, store in public.items())


def test_prepare_diff_reports_drops_rejected_report_without_raising(documented, outputs, caplog):
    (outputs / "parquet/codes.parquet").unlink()
    documented.prepare_diff_reports(resolve_build(outputs))
    assert not list(outputs.glob("pudl_diff*"))
    assert "the build lacks: codes" in caplog.text


@pytest.mark.parametrize("flags", [(True, False), (False, True)])
def test_publish_diff_reports_follows_upload_flags(documented, outputs, public, flags):
    build = resolve_build(outputs, upload_to_gcs=flags[0], upload_to_s3=flags[1])
    documented.publish_diff_reports(build)
    assert tuple(bool(store.names(url)) for url, store in public.items()) == flags


def test_prepare_diff_reports_raises_refusal(documented, outputs):
    (outputs / "pudl_diff").rename(outputs / "moved")
    with pytest.raises(BuildRefusedError, match="not searched"):
        documented.prepare_diff_reports(resolve_build(outputs), fail_on="anomaly")
