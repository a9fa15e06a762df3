"""The forkserver's preload modules, each imported in a new interpreter."""

import os
import subprocess
import sys
from unittest.mock import patch
from urllib.request import getproxies_environment

import pytest
import yaml
from support.dagster_runs import PROJECT_ROOT

from pudl_diff.orchestration.nightly_job import FORKSERVER_CONFIG
from pudl_diff.orchestration.warm_up import disable_system_proxy_lookup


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


@pytest.mark.parametrize(
    ("variables", "proxies"),
    [({}, {"no": "localhost"}), ({"HTTPS_PROXY": "http://proxy"}, {"https": "http://proxy"})],
)
def test_disable_system_proxy_lookup_preserves_proxy_variables(variables, proxies):
    with patch.dict(os.environ, variables, clear=True), patch.object(sys, "platform", "darwin"):
        disable_system_proxy_lookup()
        assert getproxies_environment() == proxies


@pytest.mark.parametrize("module", ["preload", "preload_pool"])
def test_preload_continues_after_failed_import(module):
    result = run_python(f"""
import gc, sys
sys.modules["gcsfs"] = None
import pudl_diff.orchestration.{module}
assert "s3fs" in sys.modules and gc.get_freeze_count() > 0
""")
    assert "import of gcsfs halted" in result.stderr
