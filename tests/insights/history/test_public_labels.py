"""A published history names no local directory."""

from compression import zstd
from itertools import pairwise

import pytest
from support.history_series import compare_builds, list_labels, write_dataset

from pudl_diff.datasets.root import Root
from pudl_diff.insights.history.file import redact_history, store_history
from pudl_diff.insights.history.loading import read_saved_history
from pudl_diff.report_directory.layout import HISTORY_PATH
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import redact_report
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.views.renderers import get_renderers


def list_private_files(directory):
    return [
        path.name
        for path in directory.rglob("*.*")
        if path.is_file()
        if b"Acme" in (zstd.decompress if path.suffix == ".zst" else bytes)(path.read_bytes())
    ]


def publish(saved, output):
    public = redact_history(SavedReport(redact_report(saved.report), saved.root))
    return public.copy_to(Root.at(output), get_renderers(html=False))


@pytest.fixture
def saved(tmp_path):
    builds = [
        write_dataset(tmp_path / f"Acme {n}", {"plants": {"id": range(n + 1)}}) for n in range(3)
    ]
    for build in builds:
        (build / "datapackage.json").unlink()
    for left, right in pairwise(builds):
        saved = compare_builds(left, right, tmp_path / "report")
    return saved


def test_redact_history_replaces_own_and_inherited_labels(saved, tmp_path):
    warnings = ["The history has no entry for the baseline, nightly. Its last entry is Acme 1."]
    summary = saved.report.history.model_copy(update={"warnings": warnings})
    saved = SavedReport(saved.report.model_copy(update={"history": summary}), saved.root)
    public = publish(saved, tmp_path / "public")
    assert list_private_files(tmp_path / "public") == []
    assert list_labels(saved) == ["Acme 1", "Acme 2"]
    assert list_labels(public) == [e.build.key[:8] for e in read_saved_history(saved).entries]
    assert public.report.history.entry_label == list_labels(public)[-1]


def test_redact_history_omits_unreadable_file(saved, tmp_path):
    path = tmp_path / "report" / HISTORY_PATH
    path.write_bytes(zstd.compress(zstd.decompress(path.read_bytes()) + b"{"))
    assert publish(saved, tmp_path / "public").root.stat(HISTORY_PATH) is None
    assert list_private_files(tmp_path / "public") == []


def test_asset_stores_only_public_labels(saved, tmp_path):
    entries = read_saved_history(saved).entries
    directory = ReportDirectory(saved.root, producer="asset")
    directory.clear_previous_run()
    store_history(directory, entries[1:])
    assert len(list((tmp_path / "report").rglob("*.zst"))) == 2
    assert list_private_files(tmp_path / "report") == []
