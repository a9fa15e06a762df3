"""The forkserver's preload modules, each imported in a new interpreter."""

import os
import subprocess
import sys
from unittest.mock import patch
from urllib.request import getproxies_environment

import pytest
import yaml
from support.dagster_runs import PROJECT_ROOT

from pudl_diff.orchestration.fork_safety import disable_system_proxy_lookup
from pudl_diff.orchestration.jobs import FORKSERVER_CONFIG


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_nightly_preload_modules_freeze_objects_and_start_no_thread():
    run_config = yaml.safe_load((PROJECT_ROOT / "dg_nightly.yml").read_text())
    start_method = run_config["execution"]["config"]["multiprocess"]["start_method"]
    assert start_method == FORKSERVER_CONFIG["start_method"]
    result = run_python(f"""
import gc, threading, {", ".join(start_method["forkserver"]["preload_modules"])}
assert gc.get_freeze_count() > 0 and gc.isenabled() and threading.active_count() == 1
""")
    assert result.stderr == ""


def test_library_caches_are_filled_by_preload():
    result = run_python("""
import threading, pudl_diff.orchestration.library_caches, pudl_diff.orchestration.preload
assert threading.active_count() == 1
import aiobotocore.session, botocore.session, dagster
from alembic.script import ScriptDirectory

def assert_cache_hit(function, call):
    before = function.cache_info()
    call()
    after = function.cache_info()
    assert after.hits > before.hits and after.misses == before.misses, (before, after)

assert_cache_hit(ScriptDirectory.from_config, dagster.DagsterInstance.get)
session = aiobotocore.session.AioSession()
assert_cache_hit(botocore.session.create_loader, lambda: session.get_component("data_loader"))
""")
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("variables", "proxies"),
    [({}, {"no": "localhost"}), ({"HTTPS_PROXY": "http://proxy"}, {"https": "http://proxy"})],
)
def test_disable_system_proxy_lookup_preserves_proxy_variables(variables, proxies):
    with patch.dict(os.environ, variables, clear=True), patch.object(sys, "platform", "darwin"):
        disable_system_proxy_lookup()
        assert getproxies_environment() == proxies


def test_host_preload_patches_no_library_and_continues_after_failed_import():
    result = run_python("""
import gc, sys
import botocore.session
from alembic.script import ScriptDirectory

originals = ScriptDirectory.from_config, botocore.session.create_loader
sys.modules["gcsfs"] = None
import pudl_diff.orchestration.preload

assert (ScriptDirectory.from_config, botocore.session.create_loader) == originals
assert "s3fs" in sys.modules and gc.get_freeze_count() > 0
""")
    assert "import of gcsfs halted" in result.stderr
