"""The command as PUDL's build script calls it, and the files that the script relies on."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.browser import launch_chromium
from support.tables import run_command, write_dataset

import pudl_diff
from pudl_diff.config import defaults

ADOPTING_PAGE = Path(__file__).parents[2] / "docs/adopting.md"
LEFT = {"id": [1, 2, 3], "mw": [1.0, 2.0, 3.0]}
RIGHT = {"id": [2, 3, 4], "mw": [2.0, 3.3, 4.0]}
KEYS = {"plants": ["id"]}
SUMMARY = "pudl_diff_summary.txt"
HEADING = "CHANGED plants  key  cols +0/~0/-0  rows +1/~1/-1"


@pytest.fixture
def left(tmp_path):
    return write_dataset(tmp_path / "old", {"plants": LEFT, "same": LEFT}, KEYS)


@pytest.fixture
def right(tmp_path):
    return write_dataset(tmp_path / "output/parquet", {"plants": RIGHT, "same": LEFT}, KEYS)


@pytest.fixture
def report(left, right, tmp_path):
    assert run_command("-l", left, "-r", right, "-o", tmp_path / "report").exit_code == 1
    return tmp_path / "report"


def run_shell(command, **variables):
    script = f'pudl_diff() {{ "$PYTHON" -m pudl_diff "$@"; }}; {command}'
    environment = os.environ | {k: str(v) for k, v in variables.items()}
    return subprocess.run(
        ["bash", "-c", script],
        env=environment | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
        check=False,
    )


def copy_without_details(report, target):
    return shutil.copytree(report, target, ignore=shutil.ignore_patterns("pudl_diff_details"))


def read_displayed_text(gcs, url):
    """Return the text that Chromium displays for the object, served with its content type."""
    with launch_chromium() as browser:
        page = browser.new_page()
        page.goto(gcs.get_download_url(url))
        return page.text_content("pre")


def read_documented_script():
    [script] = re.findall(r"```sh\n([^`]*gcloud storage cp[^`]*)```", ADOPTING_PAGE.read_text())
    return f"set -e\n{script}"


@pytest.fixture
def build_variables(s3, gcs, gcloud, left, right, tmp_path):
    """The variables of PUDL's build script, with the default baseline on the loopback S3 server."""
    (left / "datapackage.json").rename(left / "pudl_parquet_datapackage.json")
    s3.create_bucket(defaults.PUBLIC_BUCKET)
    s3.upload(left, defaults.NIGHTLY_ROOT)
    return {
        "PUDL_OUTPUT": right.parent,
        "PUDL_GCS_OUTPUT": f"{gcs.create_bucket('builds')}/build",
        "DIR": tmp_path / "diff",
        "GIT_TAG": "nightly-2026-06-01",
        "BUILD_ID": "nightly-2026-06-01-0600-abcdef123-main",
    }


def test_documented_commands_upload_whole_report(gcs, build_variables):
    directory = build_variables["DIR"]
    destination = f"{build_variables['PUDL_GCS_OUTPUT']}/pudl-diff"
    result = run_shell(read_documented_script(), **build_variables)
    assert result.returncode == 0, result.stderr
    assert gcs.contents(destination) == {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }
    summary = gcs.get(f"{destination}/{SUMMARY}").decode("utf-8-sig")
    assert HEADING in summary
    assert f"Left:  {defaults.NIGHTLY_ROOT}\n" in summary
    result = run_command("--from-report", f"{destination}/pudl_diff_report.json")
    assert (result.exit_code, result.stdout) == (1, summary)

    assert gcs.content_type(f"{destination}/{SUMMARY}") == "text/plain"
    assert read_displayed_text(gcs, f"{destination}/{SUMMARY}") == summary


def test_documented_upload_fails_without_recursive_option(gcs, build_variables):
    result = run_shell(read_documented_script().replace("cp -r", "cp"), **build_variables)
    assert result.returncode == 1
    assert "pudl_diff_details" in result.stderr
    uploaded_names = gcs.names(f"{build_variables['PUDL_GCS_OUTPUT']}/pudl-diff")
    assert SUMMARY in uploaded_names
    assert [name for name in uploaded_names if "/" in name] == []


def test_redirected_summary_is_displayed_with_explicit_charset(gcs, gcloud, left, right, report):
    summary = (report / SUMMARY).read_text("utf-8-sig")
    url = f"{gcs.create_bucket()}/{SUMMARY}"
    result = run_shell(
        f'pudl_diff --from-report "$DIR/pudl_diff_report.json" > "$DIR/{SUMMARY}"; '
        f'gcloud storage cp --content-type "text/plain; charset=utf-8" "$DIR/{SUMMARY}" "$URL"',
        DIR=report,
        URL=url,
    )
    assert result.returncode == 0, result.stderr
    assert gcs.get(url).decode() == summary
    assert read_displayed_text(gcs, url) == summary
    assert run_command("-l", left, "-r", right, "-o", report).exit_code == 1


def test_summary_is_written_by_command_api_and_copy(left, right, report, tmp_path):
    summary = (report / SUMMARY).read_text("utf-8-sig")
    assert summary == run_command("--from-report", report).stdout
    run_command("--from-report", report, "-o", tmp_path / "copy")
    assert (tmp_path / "copy" / SUMMARY).read_text("utf-8-sig") == summary
    diff = pudl_diff.compare_datasets(left, right, output=tmp_path / "api")
    assert (tmp_path / "api" / SUMMARY).read_text("utf-8-sig") == f"{diff}\n"
    run_command("-l", left, "-r", left, "-o", report)
    assert "Parity" in (report / SUMMARY).read_text("utf-8-sig")


def test_untracked_summary_is_kept_and_reported(left, right, tmp_path):
    output = tmp_path / "report"
    output.mkdir()
    (output / SUMMARY).write_text("mine")
    for _ in range(2):
        result = run_command("-l", left, "-r", right, "-o", output)
        assert result.exit_code == 1
        assert f"{SUMMARY} was not replaced" in result.stderr
        assert (output / SUMMARY).read_text("utf-8-sig") == "mine"


def test_comparison_output_can_be_redirected_to_summary(left, right, tmp_path):
    result = run_shell(
        f'pudl_diff -l "$LEFT" -r "$RIGHT" -o "$DIR" --verbose > "$DIR/{SUMMARY}"',
        LEFT=left,
        RIGHT=right,
        DIR=tmp_path,
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert "IDENTICAL same" in (tmp_path / SUMMARY).read_text("utf-8-sig")


@pytest.mark.parametrize("output_format", ["text", "markdown", "json"])
def test_report_without_subdirectory_says_what_is_missing(report, tmp_path, output_format):
    copy = copy_without_details(report, tmp_path / "flat")
    result = run_command("--from-report", copy, "--format", output_format)
    assert result.exit_code == 1
    assert "plants" in result.stdout
    assert " ".join(result.output.split()).count("missing 2 files of pudl_diff_details/") == 1
    assert "copy" not in run_command("--from-report", report, "--format", output_format).output


def test_report_without_subdirectory_renders_html_and_is_copied(report, tmp_path):
    copy = copy_without_details(report, tmp_path / "flat")
    second_copy = tmp_path / "second"
    assert run_command("--from-report", copy, "-o", second_copy, "--html").exit_code == 1
    assert run_command("--from-report", copy, "--html").exit_code == 1
    for directory in (copy, second_copy):
        assert "missing 2 files" in (directory / "pudl_diff_report.html").read_text()
        assert (directory / "plants_left_only.parquet").exists()


def test_html_page_of_report_without_manifest_is_kept(report, tmp_path):
    run_command("--from-report", report, "--html")
    copy = copy_without_details(report, tmp_path / "flat")
    result = run_command("--from-report", copy, "--html")
    assert result.exit_code == 1
    assert "pudl_diff_report.html was not replaced" in result.stderr


def test_open_report_without_subdirectory_reads_rows(report, tmp_path):
    copy = copy_without_details(report, tmp_path / "flat")
    diff = pudl_diff.open_report(copy)
    assert diff.missing_files == [
        "pudl_diff_details/plants.profile.json",
        "pudl_diff_details/plants.sample.parquet",
    ]
    assert diff["plants"].profile is None
    assert diff["plants"].changed().rows() == [(3, 3.0, 3.3)]
    assert diff["plants"].removed()["id"].to_list() == [1]
    assert "max_rows = 1" in diff.suggest_rules()
    (copy / "plants_left_only.parquet").unlink()
    with pytest.raises(pudl_diff.ReportError, match=r"plants_left_only\.parquet is missing"):
        pudl_diff.open_report(copy)["plants"].removed()


def test_side_directories_keep_named_tables(store, left, right, tmp_path):
    url = store.upload(left, f"{store.create_bucket()}/nightly")
    result = run_command(
        *("plants", "-l", url, "-r", right, "-o", tmp_path / "report"),
        *("--left-dir", tmp_path / "a", "--right-dir", tmp_path / "b"),
    )
    assert HEADING in result.stdout
    for source, copy in ((left, tmp_path / "a"), (right, tmp_path / "b")):
        assert [path.name for path in copy.glob("*.parquet")] == ["plants.parquet"]
        assert (copy / "plants.parquet").read_bytes() == (source / "plants.parquet").read_bytes()


def test_zip_archives_are_roots(s3, left, right, tmp_path):
    for directory in (left, right):
        with zipfile.ZipFile(tmp_path / f"{directory.name}.zip", "w") as archive:
            for path in directory.iterdir():
                archive.write(path, path.name)
    url = f"{s3.create_bucket()}/pudl_parquet.zip"
    s3.put(url, tmp_path / "old.zip")
    result = run_command(url, tmp_path / "parquet.zip", "-o", tmp_path / "report")
    assert HEADING in result.stdout


def test_billing_project_reaches_every_request(gcs, left, right, tmp_path, monkeypatch):
    monkeypatch.setenv("GCP_BILLING_PROJECT", "default-project")
    url = gcs.upload(left, f"{gcs.create_bucket()}/nightly")
    result = run_command("-l", url, "-r", right, "-o", tmp_path / "o", "--billing-project", "payer")
    assert result.exit_code == 1
    assert gcs.requests
    assert all("userProject=payer" in request.line for request in gcs.requests)
    assert os.environ["GCP_BILLING_PROJECT"] == "default-project"


@pytest.mark.parametrize("interface", ["command", "api"])
def test_cache_is_written_unless_disabled(s3, left, right, tmp_path, monkeypatch, interface):
    cache = tmp_path / "cache"
    monkeypatch.setenv("PUDL_DIFF_CACHE", str(cache))
    url = s3.upload(left, f"{s3.create_bucket()}/nightly")
    for use_cache in (False, True):
        if interface == "api":
            verdict = pudl_diff.compare_datasets(url, right, cache=use_cache).verdict
        else:
            flags = ["--format", "json", *([] if use_cache else ["--no-cache"])]
            result = run_command("-l", url, "-r", right, "-o", tmp_path / "o", *flags)
            verdict = json.loads(result.stdout)["verdict"]
        assert verdict == "fail"
        assert any(path.is_file() for path in cache.rglob("*")) == use_cache
