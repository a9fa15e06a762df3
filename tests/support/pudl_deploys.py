"""Small builds with PUDL's layout, and a simulation of PUDL's own deploy."""

import hashlib
import io
import json
import re
import zipfile
from pathlib import Path
from urllib.parse import unquote

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.root import Root
from support.tables import write_dataset

JSON = "pudl_diff_report.json"
INDEX_PATHS = {"pudl_diff/index.html", "pudl_diff/pudl_diff_summary.txt"}
WRITES = "^(PUT|POST|DELETE)"


def make_build(directory, tag, row_count, *, has_id=True):
    """Write a successful build. `plants` has `row_count` rows, and `codes` is constant."""
    ids = list(range(row_count))
    tables = {
        "plants": {"id": ids, "mw": [i * 1.5 for i in ids]},
        "codes": {"id": [1, 2], "fuel": ["gas", "sun"]},
    }
    build_id, keys = f"{tag}-{row_count}" if has_id else None, dict.fromkeys(tables, ("id",))
    write_dataset(directory / "parquet", tables, keys, id=build_id, git_tags=[tag])
    (directory / "success").touch()
    return directory


def add_report_to_build(build, baseline, name, *, published_root=None):
    """Write a report into a build, as the asset does."""
    return run_comparison(
        open_dataset(Root.at(baseline)),
        open_dataset(Root.at(build / "parquet"), published_root=published_root),
        Root.at(build / "pudl_diff" / name),
        ComparisonRequest(),
    )


def upload_data(build, prefix):
    """Empty a prefix, and fill it with a build's flattened tables and renamed descriptor."""
    root = Root.at(prefix, authenticated=True)
    for name in root.walk():
        root.delete(name)
    for path in (build / "parquet").iterdir():
        root.write(path.name.replace("datapackage", "pudl_parquet_datapackage"), path)


def flatten_build(build):
    """Move a build's tables and renamed descriptor up to its root, as PUDL's deploy does."""
    for path in list((build / "parquet").iterdir()):
        path.rename(build / path.name.replace("datapackage", "pudl_parquet_datapackage"))


def read_files(directory):
    paths = (path for path in sorted(Path(directory).rglob("*")) if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def filter_by_prefix(files, prefix):
    return {n.removeprefix(prefix): data for n, data in files.items() if n.startswith(prefix)}


def extract_archive(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def list_complete_reports(files):
    """Return the finished reports in `files`, asserting that each has all of its files."""
    reports = {}
    for name in files:
        if name.startswith("pudl_diff/") and name.endswith(f"/{JSON}"):
            report_files = filter_by_prefix(files, name.removesuffix(JSON))
            report = reports[name.split("/")[1]] = json.loads(report_files[JSON])
            assert {
                *json.loads(report_files["pudl_diff_details/files.json"])
            } <= report_files.keys()
            for table in report["tables"].values():
                for side in ("left_only_parquet", "right_only_parquet"):
                    if file := (table["row_diff"] or {}).get(side):
                        digest = hashlib.sha256(report_files[file["path"]]).hexdigest()
                        assert file["hash"] == f"sha256:{digest}"
    return reports


def list_indexed_reports(files):
    """Return the reports that `index.html` links to, asserting that each link resolves."""
    links = map(unquote, re.findall(r'<a href="([^"]+)"', files["pudl_diff/index.html"].decode()))
    paths = [f"pudl_diff/{link}" for link in links]
    assert {*paths} <= files.keys()
    assert files["pudl_diff/pudl_diff_summary.txt"].count(b"=" * 80 + b"\n") == len(paths)
    return [path.split("/")[1] for path in paths]


def list_published_reports(files):
    """Like `list_complete_reports`, but also assert that the views, index and archive match."""
    reports = list_complete_reports(files)
    directory_files = {name: data for name, data in files.items() if name.startswith("pudl_diff/")}
    assert extract_archive(files["pudl_diff.zip"]) == directory_files
    assert {name.split("/")[1] for name in directory_files.keys() - INDEX_PATHS} == reports.keys()
    assert INDEX_PATHS & files.keys() == (INDEX_PATHS if reports else set())
    if reports:
        assert list_indexed_reports(files) == sorted(reports)
    for name in reports:
        for view in ("pudl_diff_report.html", "pudl_diff_report.md"):
            assert files[f"pudl_diff/{name}/{view}"]
    return reports
