"""Eleven nightlies and a release, through the real job and the real deploy."""

import json

from support.dagster_runs import build_asset_config, execute_in_process
from support.history_series import get_tag, write_dataset
from support.pudl_deploys import upload_data

from pudl_diff.api.history import open_history
from pudl_diff.config import defaults
from pudl_diff.datasets.root import Root
from pudl_diff.definitions import defs
from pudl_diff.deploy.run import run_deploy
from pudl_diff.report_directory.reader import SavedReport

FAILED_DAY, RELEASE_DAY, DAMAGED_DAY, LAST_DAY = 4, 6, 7, 11


def write_build(directory, day, tag):
    """`noisy` changes in every build, and `plants` only in the last."""
    tables = {
        "noisy": {"id": range(5), "mw": [day, day, 2, 3, 4]},
        "plants": {"id": [1, 2], "fuel": ["gas", "wind" if day == LAST_DAY else "coal"]},
    }
    write_dataset(directory / "parquet", tables, tag)
    return directory


def test_last_nightly_report_has_complete_series(s3, gcs, tmp_path, monkeypatch):
    public, builds = (
        s3.create_bucket(defaults.PUBLIC_BUCKET),
        gcs.create_bucket("builds.catalyst.coop"),
    )
    gcs_public = gcs.create_bucket(defaults.PUBLIC_BUCKET)
    job = defs.resolve_job_def("pudl_diff_nightly")
    upload_data(write_build(tmp_path / "first", 0, get_tag(0)), f"{public}/nightly")
    for prefix in ("stable", "v2025.12.0"):
        upload_data(write_build(tmp_path / prefix, -1, "v2025.12.0"), f"{public}/{prefix}")

    for day in range(1, LAST_DAY + 1):
        tag = get_tag(day)
        build = write_build(tmp_path / tag, day, tag)
        if day == FAILED_DAY:
            (build / "parquet" / "noisy.parquet").write_bytes(b"truncated")
        if day == DAMAGED_DAY:
            nightly = Root.at(f"{public}/nightly", authenticated=True)
            for name in (name for name in nightly.walk() if "/history." in name):
                nightly.write(name, b"damaged")
        monkeypatch.setenv("GIT_TAG", tag)
        monkeypatch.setenv("PUDL_OUTPUT", str(build))
        monkeypatch.setenv("PUDL_GCS_OUTPUT", f"{builds}/{tag}")
        result = execute_in_process(job, build_asset_config(run=True))
        assert result.check_results == (day != FAILED_DAY, False)
        assert ("Can't read the history" in result.log) == (day == DAMAGED_DAY)
        if day != FAILED_DAY:
            (build / "success").touch()
        outputs = gcs.upload(build, f"{builds}/{tag}")
        if day != FAILED_DAY:
            upload_data(build, f"{public}/nightly")
            run_deploy(tag, "production", outputs=outputs, buckets=[public])
        if day == RELEASE_DAY:
            for prefix in ("stable", "v2026.1.0"):
                for bucket in (public, gcs_public):
                    upload_data(build, f"{bucket}/{prefix}")
            run_deploy("v2026.1.0", "production", outputs=outputs)

    tags = [get_tag(day) for day in range(1, LAST_DAY + 1) if day != FAILED_DAY]
    last_report = f"{public}/nightly/pudl_diff/{tags[-2]}-vs-{tags[-1]}"
    history = open_history(last_report)
    assert [build.label for build in history.builds] == tags
    assert [build.predecessor_label for build in history.builds] == [get_tag(0), *tags[:-1]]
    assert history.notes == []
    tables = SavedReport.open(Root.at(last_report)).report.tables
    assert {name: table.history.classification for name, table in tables.items()} == {
        "noisy": "recurring",
        "plants": "unusual",
    }
    markdown = Root.at(last_report).read("pudl_diff_report.md").decode()
    assert "first change in 10 builds" in markdown
    assert "changed in 9 of the last 9 builds, usually about 2 rows" in markdown

    release_history = open_history(f"{gcs_public}/v2026.1.0")
    assert [build.label for build in release_history.builds] == tags[: RELEASE_DAY - 1]
    search = json.loads(open_history(builds).render("noisy", {"id": 1}, "json"))
    assert [change["build"] for change in search["changes"]] == tags
    assert search["unsearched_builds"] == []
