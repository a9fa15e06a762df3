"""A deploy neither deletes nor replaces a file that no run wrote."""

import shutil
import zipfile

import pytest
from support.pudl_deploys import JSON, add_report_to_build, make_build, read_files

from pudl_diff.datasets.root import Root
from pudl_diff.deploy.run import run_deploy
from pudl_diff.deploy.save import save_reports
from pudl_diff.errors import DeployError

TAG = "nightly-2026-09-16"
CONTENT = b"the only copy"


@pytest.fixture
def build(tmp_path):
    build = make_build(tmp_path / "build", TAG, 12)
    baseline = make_build(tmp_path / "old", "nightly-2026-09-15", 10) / "parquet"
    for name in ("a-vs-b", "unfinished-vs-b"):
        add_report_to_build(build, baseline, name)
    (build / "pudl_diff/unfinished-vs-b" / JSON).unlink()
    return build


@pytest.fixture(params=["prepare", "publish", "save"])
def operation(request, build, tmp_path):
    """A function that writes the build's reports, and the directory to which it writes them."""
    target = shutil.copytree(build, tmp_path / "bucket/nightly")
    settings = {"buckets": [target.parent], "public_root": target.parent}

    def run_operation():
        if request.param == "save":
            save_reports(Root.at(build), Root.at(target), print)
        elif request.param == "publish":
            run_deploy(TAG, "production", outputs=build, **settings)
        else:
            run_deploy(TAG, "production", outputs=target, prepare_only=True, **settings)

    return run_operation, target


def test_untracked_files_are_kept(operation):
    run_operation, target = operation
    names = [
        "a-vs-b/review_notes.md",
        "a-vs-b/mine_left_only.parquet",
        "a-vs-b/pudl_diff_details/notes.txt",
        "unfinished-vs-b/notes.md",
        "coal-vs-gas/analysis.ipynb",
        "coal-vs-gas/pudl_diff_report.md",
        ".interim/notes.txt",
    ]
    for name in names:
        Root.at(target / "pudl_diff").write(name, CONTENT)
    (target / "pudl_diff/empty").mkdir()
    run_operation()
    files = read_files(target / "pudl_diff")
    assert {name: files.get(name) for name in names} == dict.fromkeys(names, CONTENT)
    assert list(read_files(target / "pudl_diff/unfinished-vs-b")) == ["notes.md"]
    assert (target / "pudl_diff/empty").is_dir()


def test_untracked_index_is_not_replaced(operation):
    run_operation, target = operation
    (target / "pudl_diff/index.html").write_bytes(CONTENT)
    original_files = read_files(target)
    with pytest.raises(DeployError, match=r"Can't replace .*index\.html"):
        run_operation()
    assert read_files(target) == original_files


@pytest.mark.parametrize("name", ["pudl_diff.zip", "pudl_diff/a-vs-b/pudl_diff_report.md"])
def test_prepare_only_replaces_no_untracked_archive_or_view(build, tmp_path, name):
    with zipfile.ZipFile(build / name, "w") as archive:
        archive.writestr("pudl_diff/notes.md", CONTENT)
    original_files = read_files(build)
    with pytest.raises(DeployError, match=f"Can't replace .*{name}"):
        run_deploy(TAG, "production", outputs=build, public_root=tmp_path, prepare_only=True)
    assert read_files(build) == original_files
