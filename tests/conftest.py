"""The environment of every test: no real bucket, no metadata server, no telemetry, no settings.

It is set up before any test module is imported, because cloud clients read it on import.
"""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support.loopback import LoopbackServer
from support.stores import FakeGcsServer, FakeHttpServer, FakeS3Server, redirect_clients_to_loopback

_BUILD_SETTINGS = ("PUDL_", "DAGSTER_", "GIT_TAG", "BUILD_ID", "DEPLOY")

# Clients are cached with their endpoint, so each process keeps its ports until it exits.
_S3, _GCS, _WEB, _UNREACHABLE_SERVER = (
    FakeS3Server(),
    FakeGcsServer(),
    FakeHttpServer(),
    LoopbackServer(),
)
_DAGSTER_HOME = tempfile.TemporaryDirectory(prefix="dagster-home-")
_CACHE_DIRECTORY = tempfile.TemporaryDirectory(prefix="test-cache-")


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(_BUILD_SETTINGS) or name == "PYTHONDONTWRITEBYTECODE":
            del os.environ[name]
    redirect_clients_to_loopback(_S3, _GCS)
    # A background job ignores SIGINT, Dagster copies that to SIGTERM, and children inherit both.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Path(_DAGSTER_HOME.name, "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    os.environ.update(
        PUDL_DIFF_CACHE=_CACHE_DIRECTORY.name,
        DAGSTER_HOME=_DAGSTER_HOME.name,
        DAGSTER_DISABLE_TELEMETRY="true",
        DAGSTER_TELEMETRY_URL=_UNREACHABLE_SERVER.endpoint,
    )


def pytest_unconfigure():
    for server in (_S3, _GCS, _WEB, _UNREACHABLE_SERVER):
        server.stop()
    _DAGSTER_HOME.cleanup()
    _CACHE_DIRECTORY.cleanup()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def cache_directory(monkeypatch):
    """An empty cache for each test. Fixtures of a wider scope share `_CACHE_DIRECTORY`."""
    with tempfile.TemporaryDirectory(dir=_CACHE_DIRECTORY.name) as directory:
        monkeypatch.setenv("PUDL_DIFF_CACHE", directory)
        yield Path(directory)


def _serve(store):
    yield store.start()
    store.reset()


@pytest.fixture
def s3():
    """An empty S3 server, which serves every `s3://` URL."""
    yield from _serve(_S3)


@pytest.fixture
def gcs():
    """An empty GCS server, which serves every `gs://` URL."""
    yield from _serve(_GCS)


@pytest.fixture
def gcloud(gcs, tmp_path_factory, monkeypatch):
    """Restrict the `gcloud` on PATH to the GCS server, or skip the test if there is none."""
    if shutil.which("gcloud") is None:
        pytest.skip("gcloud isn't on PATH")
    for name, value in {
        "CLOUDSDK_CONFIG": str(tmp_path_factory.mktemp("gcloud")),
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"{gcs.endpoint}/storage/v1/",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def web():
    """An empty web server."""
    yield from _serve(_WEB)


@pytest.fixture(params=["s3", "gcs"])
def store(request):
    """Each kind of bucket in turn."""
    return request.getfixturevalue(request.param)
