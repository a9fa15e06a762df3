"""Bundling Vega in a child process."""

import pytest

from pudl_diff.errors import ReportError
from pudl_diff.views.html import vega_bundle


def test_get_vega_bundle_reports_failure_and_then_retries(monkeypatch, tmp_path):
    vega_bundle._submit_bundling.cache_clear()
    (tmp_path / "vl_convert.py").write_text("raise ImportError('the library is damaged')")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        with pytest.raises(ReportError, match=r"code 1\. ImportError: the library is damaged"):
            vega_bundle.get_vega_bundle()
    assert b"vegaEmbed" in vega_bundle.get_vega_bundle()
