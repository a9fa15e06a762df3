"""The real job, in one process: its reports, checks and metadata."""

import gzip
import json
import shutil
from html import unescape

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import host_project
from support.dagster_runs import (
    COMPLETED,
    ONE_EDIT,
    TAG,
    UNCHANGED,
    VS_NIGHTLY,
    VS_STABLE,
    build_asset_config,
    execute_in_process,
    write_build,
)
from support.embedded_data import expand_embedded_data
from support.pudl_deploys import read_files

from pudl_diff.datasets.root import Root
from pudl_diff.definitions import defs
from pudl_diff.engine import equal_bytes
from pudl_diff.orchestration.pipeline import reports as pipeline
from pudl_diff.orchestration.pipeline.reports import assemble_build
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.views import html

BRANCH = "branch-2026-09-16-1939-3e5887d46-fix/fuels"


def test_asset_writes_two_reports_for_nightly_build(
    build_environment, run_nightly_job, monkeypatch
):
    monkeypatch.setenv("PUDL_GCS_OUTPUT", "gs://builds/1")
    run = run_nightly_job()

    reports = build_environment.read_reports()
    assert {name: r.verdict for name, r in reports.items()} == {
        VS_NIGHTLY: "parity",
        VS_STABLE: "fail",
    }
    assert reports[VS_STABLE].right_dataset.root == "gs://builds/1/parquet"
    assert (run.succeeded, run.check_results) == (True, (True, False))
    assert [step.split("[")[1] for step in run.table_steps] == ["001_plants]", "002_fuels]"]
    metadata = {key: entry.value for key, entry in run.materialized["pudl_diff"].items()}
    directory = build_environment.report_root / VS_STABLE
    assert (metadata["nightly/rows_changed"], metadata["stable/rows_changed"]) == (0, 1)
    assert metadata["stable/report"] == str(directory)
    assert metadata["stable/page"] == str(directory / "pudl_diff_report.html")
    assert metadata["stable/summary"] == (directory / "pudl_diff_report.md").read_text("utf-8-sig")
    changes = run.materialized["pudl_diff"]["stable/changes"].records
    assert [(row.data["table"], row.data["changed"]) for row in changes] == [("fuels", 1)]


@pytest.mark.parametrize(
    ("git_tag", "build_id", "directories"),
    [
        (
            BRANCH,
            BRANCH,
            {
                f"{left}-vs-{BRANCH.replace('/', '-')}"
                for left in ("nightly-2026-09-15", "v2026.9.0")
            },
        ),
        ("", "", {"nightly-2026-09-15-vs-local"}),
        ("experiment", "", {"nightly-2026-09-15-vs-experiment"}),
        ("v2026.10.0", "stable-2026-10-01-0600-3e5887d46-v2026.10.0", set()),
    ],
)
def test_asset_selects_baselines_by_build_type(
    build_environment, run_nightly_job, monkeypatch, git_tag, build_id, directories
):
    write_build(build_environment.parquet, None)
    monkeypatch.setenv("GIT_TAG", git_tag)
    monkeypatch.setenv("BUILD_ID", build_id)
    run = run_nightly_job()
    assert run.succeeded
    assert set(build_environment.read_reports()) == directories
    assert ("pudl_diff" in run.materialized) == bool(directories)
    assert ("written by its deploy" in run.log) == (not directories)


@pytest.mark.parametrize(
    ("config", "variable", "reason"),
    [
        (True, "false", "PUDL_DIFF_RUN is false"),
        (False, "true", "sets run to false"),
    ],
)
def test_asset_writes_nothing_when_disabled(
    build_environment, run_nightly_job, s3, monkeypatch, config, variable, reason
):
    monkeypatch.setenv("PUDL_DIFF_RUN", variable)
    run = run_nightly_job(run=config, public_root=s3.create_bucket())
    assert run.succeeded
    assert reason in run.log
    assert (list(run.materialized), run.checks, s3.requests) == (["pudl_datapackage"], {}, [])
    assert not build_environment.report_root.exists()


@pytest.mark.parametrize("selection", [["pudl_diff"], ["pudl_datapackage", "pudl_diff"]])
def test_asset_is_enabled_when_no_host_asset_is_selected(build_environment, selection):
    job = defs.resolve_implicit_global_asset_job_def()
    run = execute_in_process(job, asset_selection=list(map(dg.AssetKey, selection)))
    assert list(run.materialized) == selection
    assert run.check_results == (True, False)


def test_asset_reads_baselines_from_bucket(build_environment, run_nightly_job, store):
    public = store.upload(build_environment.public, store.create_bucket("pudl.catalyst.coop"))
    run = run_nightly_job(public_root=public)
    reports = build_environment.read_reports()
    assert run.check_results == (True, False)
    assert reports[VS_NIGHTLY].is_identical
    assert reports[VS_STABLE].left_dataset.root == f"{public}/stable"
    assert reports[VS_STABLE].tables["fuels"].column_changes == {"value": 1}


@pytest.mark.parametrize(("git_tag", "is_cached"), [("", True), (TAG, False)])
def test_asset_caches_downloads_only_in_local_build(
    build_environment, run_nightly_job, s3, monkeypatch, tmp_path, git_tag, is_cached
):
    monkeypatch.setenv("GIT_TAG", git_tag)
    monkeypatch.setenv("PUDL_DIFF_CACHE", str(tmp_path / "cache"))
    run_nightly_job(
        baselines="stable", public_root=s3.upload(build_environment.public, s3.create_bucket())
    )
    baseline_table = (build_environment.public / "stable/fuels.parquet").read_bytes()
    entries = read_files(tmp_path / "cache").values()
    assert any(baseline_table in entry for entry in entries) == is_cached


def test_table_ops_neither_list_the_bucket_nor_read_its_descriptor(
    build_environment, run_nightly_job, s3
):
    def count_listing_requests(table_count):
        tables = {f"t{number}": [number] for number in range(table_count)}
        for directory in (build_environment.parquet, build_environment.public / "nightly"):
            shutil.rmtree(directory)
            write_build(directory, TAG, tables)
        public = s3.upload(build_environment.public, s3.create_bucket(f"bucket-{table_count}"))
        s3.reset_requests()
        assert run_nightly_job(public_root=public, baselines="nightly").check_results == (
            True,
            True,
        )
        return len(s3.find_requests("list-type|datapackage"))

    assert count_listing_requests(1) == count_listing_requests(5) > 0


def test_asset_supports_right_and_report_roots_in_bucket(
    build_environment, run_nightly_job, store, monkeypatch
):
    monkeypatch.delenv("PUDL_OUTPUT")
    build = store.upload(build_environment.output, store.create_bucket("builds"))
    run = run_nightly_job(
        right_root=f"{build}/parquet", report_root=f"{build}/diff", baselines="stable"
    )
    assert run.check_results == (True, False)
    assert {"pudl_diff_report.json", "pudl_diff_report.html", "fuels_left_only.parquet"} <= set(
        store.names(f"{build}/diff/{VS_STABLE}")
    )


def test_asset_deduplicates_baselines_of_same_build(build_environment, run_nightly_job):
    shutil.rmtree(build_environment.public / "stable")
    shutil.copytree(build_environment.public / "nightly", build_environment.public / "stable")
    assert run_nightly_job().check_results == (True, True)
    assert list(build_environment.read_reports()) == [VS_NIGHTLY]


def test_asset_separates_distinct_baselines_with_same_label(build_environment, run_nightly_job):
    write_build(build_environment.public / "stable", "nightly-2026-09-15", ONE_EDIT, id="another")
    run_nightly_job()
    assert sorted(report.verdict for report in build_environment.read_reports().values()) == [
        "fail",
        "parity",
    ]


def test_asset_maps_special_table_names_to_distinct_ops(build_environment, run_nightly_job):
    tables = {name: [1] for name in ("a-b", "a_b", "type", "é")}
    for directory in ("old", "new"):
        write_build(build_environment.output / directory, directory, tables)
    run = run_nightly_job(
        left_root=str(build_environment.output / "old"),
        right_root=str(build_environment.output / "new"),
    )
    assert len(set(run.table_steps)) == 4
    assert set(build_environment.read_reports()["old-vs-new"].tables) == set(tables)


def test_asset_passes_options_to_comparison(build_environment, run_nightly_job):
    write_build(build_environment.public / "stable", "v2026.9.0", {"fuels": [1.1, 9.0, 9.0]})
    write_build(build_environment.parquet, TAG, {"fuels": [1.0, 2.0, 3.0]}, descriptor=None)
    run_nightly_job(
        baselines="stable", tables=["fu*"], rtol=0.2, max_output_rows=1, memory_limit="1GB"
    )
    report = build_environment.read_reports()[VS_STABLE]
    assert (list(report.tables), report.summary.rows_changed) == (["fuels"], 2)
    assert report.options.max_output_rows == 1


def test_asset_compares_renamed_table_and_column_under_row_condition(
    build_environment, run_nightly_job, tmp_path
):
    (build_environment.parquet / "fuels.parquet").unlink()
    renamed_table = pa.table({"id": [0, 1, 2], "amount": [10, 20, 3]})
    pq.write_table(renamed_table, build_environment.parquet / "fuel_types.parquet")
    (rules := tmp_path / "rules.toml").write_text('[tables.fuel_types]\nrenamed_from = "fuels"')
    run = run_nightly_job(
        baselines="nightly", rules=str(rules), rename_columns={"value": "amount"}, where="id > 0"
    )
    report = build_environment.read_reports()[VS_NIGHTLY]
    assert (run.check_results, report.is_limited) == ((True, False), True)
    assert report.tables["fuels"].column_changes == {"amount": 1}
    assert run.materialized["pudl_diff"]["nightly/tables_dropped"].value == 0


@pytest.mark.parametrize("is_remote", [False, True])
def test_fan_out_changed_starts_ops_only_for_differing_tables(
    build_environment, run_nightly_job, s3, is_remote
):
    public = build_environment.public
    public_root = s3.upload(public, s3.create_bucket()) if is_remote else str(public)
    run = run_nightly_job(fan_out="changed", public_root=public_root)
    assert [step.split("[")[1] for step in run.table_steps] == ["002_fuels]"]
    assert run.check_results == (True, False)
    assert {
        name: [(table.rows.unchanged, table.rows.changed) for table in report.tables.values()]
        for name, report in build_environment.read_reports().items()
    } == {VS_NIGHTLY: [(3, 0), (1000, 0)], VS_STABLE: [(2, 1), (1000, 0)]}


def test_fan_out_changed_reads_equal_files_once(build_environment, run_nightly_job, monkeypatch):
    def record_and_compare(*arguments):
        compared_sizes.append(arguments[-1])
        return are_ranges_equal(*arguments)

    compared_sizes, are_ranges_equal = [], equal_bytes.are_ranges_equal
    monkeypatch.setattr(equal_bytes, "are_ranges_equal", record_and_compare)
    run_nightly_job(fan_out="changed", baselines="nightly")
    file_sizes = [path.stat().st_size for path in build_environment.parquet.glob("*.parquet")]
    assert sorted(compared_sizes) == sorted(file_sizes)


def test_fan_out_changed_verifies_tables_that_have_no_op(
    build_environment, run_nightly_job, monkeypatch
):
    def replace_table_and_assemble(*arguments):
        write_build(build_environment.parquet, TAG, {"fuels": [0]}, descriptor=None)
        return assemble_build(*arguments)

    monkeypatch.setattr(pipeline, "assemble_build", replace_table_and_assemble)
    run = run_nightly_job(fan_out="changed", baselines="nightly")
    assert (run.table_steps, run.check_results) == ([], (False, False))
    assert "fuels.parquet was replaced" in run.checks[COMPLETED].description


@pytest.mark.parametrize("git_tag", [TAG, BRANCH])
def test_asset_writes_no_local_path_for_published_build(
    build_environment, run_nightly_job, monkeypatch, tmp_path, git_tag
):
    def assert_no_local_path():
        for name, content in read_files(build_environment.report_root).items():
            content = gzip.decompress(content) if name.endswith(".gz") else content
            assert tmp_path.name.encode() not in expand_embedded_data(content), name

    def verify_and_commit(directory, report):
        assert_no_local_path()  # the journal exists only until the commit
        commit_report(directory, report)

    commit_report = ReportDirectory.commit_report
    monkeypatch.setattr(ReportDirectory, "commit_report", verify_and_commit)
    monkeypatch.setenv("GIT_TAG", git_tag)
    write_build(build_environment.parquet, TAG, ONE_EDIT)
    (build_environment.parquet / "plants.parquet").write_bytes(b"not Parquet")
    shutil.rmtree(build_environment.public / "stable")
    run = run_nightly_job(history=[str(tmp_path / "missing history")])

    assert_no_local_path()
    reports = build_environment.read_reports()
    assert reports[f"baseline-vs-{TAG}"].error == "<local baseline> doesn't exist"
    assert "<local build>/plants.parquet" in reports[VS_NIGHTLY].tables["plants"].error
    assert "<local history>" in run.materialized["pudl_diff"]["nightly/history_warnings"].value


@pytest.mark.parametrize("source", ["config", "environment"])
def test_unchanged_check_applies_rules(
    build_environment, run_nightly_job, tmp_path, monkeypatch, source
):
    rules = tmp_path / "rules.toml"
    rules.write_text('[[expected]]\ntable = "fuels"\nchange = "values_changed"\nreason = "fix"')
    monkeypatch.setenv("PUDL_DIFF_RULES", str(rules) if source == "environment" else "overridden")
    run = run_nightly_job(baselines="stable", rules=str(rules) if source == "config" else None)
    assert build_environment.read_reports()[VS_STABLE].verdict == "parity_with_notes"
    assert run.check_results == (True, True)
    assert run.checks[UNCHANGED].description.startswith("1 of 2 tables changed as expected")
    metadata = run.materialized["pudl_diff"]
    assert metadata["stable/tables_changed"].value == 0
    assert metadata["stable/tables_changed_as_expected"].value == 1


@pytest.mark.parametrize(("git_tag", "is_allowed"), [(TAG, False), ("", True)])
def test_asset_allows_missing_table_only_in_local_build(
    build_environment, run_nightly_job, monkeypatch, git_tag, is_allowed
):
    monkeypatch.setenv("GIT_TAG", git_tag)
    (build_environment.parquet / "fuels.parquet").unlink()
    assert run_nightly_job(baselines="nightly").check_results == (True, is_allowed)


def test_asset_fails_only_checks_on_unreadable_table(build_environment, run_nightly_job):
    (build_environment.parquet / "fuels.parquet").write_bytes(b"not Parquet")
    run = run_nightly_job()
    assert (run.succeeded, run.check_results) == (True, (False, False))
    summary = run.checks[COMPLETED].description.splitlines()[0]
    assert summary.startswith("fuels: ") and summary.endswith("(against nightly; 1 more failure)")
    assert len(unescape(summary)) < 150
    assert "nightly: fuels: " in run.checks[COMPLETED].description
    assert build_environment.read_reports()[VS_NIGHTLY].tables["plants"].is_identical


def test_check_description_escapes_markup(build_environment, run_nightly_job):
    name = "![x](y)\n```"
    for directory in (build_environment.parquet, build_environment.public / "nightly"):
        (directory / f"{name}.parquet").write_text(str(directory))
    run = run_nightly_job(baselines="nightly")
    summary, _, first, failure, *_, last = run.checks[COMPLETED].description.splitlines()
    assert summary.startswith("!&#91;x&#93;(y)")
    assert first == last == "```"
    assert failure.startswith("- nightly: ![x](y)")


def test_asset_writes_error_report_for_missing_baseline(build_environment, run_nightly_job):
    shutil.rmtree(build_environment.public / "stable")
    run = run_nightly_job()
    reports = build_environment.read_reports()
    assert (run.succeeded, run.check_results) == (True, (False, False))
    assert "stable doesn't exist" in run.checks[COMPLETED].description.splitlines()[0]
    assert reports[f"baseline-vs-{TAG}"].verdict == "error"
    assert reports[VS_NIGHTLY].is_identical


def test_asset_isolates_unwritable_report_directory(build_environment, run_nightly_job):
    build_environment.report_root.mkdir()
    (build_environment.report_root / VS_STABLE).write_text("a file")
    run = run_nightly_job()
    assert (run.succeeded, run.check_results) == (True, (False, False))
    assert "stable: no report: Can't write" in run.checks[COMPLETED].description
    assert list(build_environment.read_reports()) == [VS_NIGHTLY]


def test_asset_fails_only_checks_on_unwritable_report_root(build_environment, run_nightly_job):
    build_environment.report_root.write_text("a file")
    run = run_nightly_job()
    assert (run.succeeded, run.check_results) == (True, (False, False))
    assert str(build_environment.report_root) in run.checks[COMPLETED].description
    assert "pudl_diff" not in run.materialized


def test_asset_isolates_renderer_failure(build_environment, run_nightly_job, monkeypatch):
    monkeypatch.setattr(html, "render_html_files", lambda saved: 1 / 0)
    run = run_nightly_job(baselines="nightly")
    assert (run.succeeded, run.check_results) == (True, (False, True))
    assert "no HTML report: ZeroDivisionError" in run.checks[COMPLETED].description
    written = {path.suffix for path in (build_environment.report_root / VS_NIGHTLY).glob("*.*")}
    assert written == {".json", ".md", ".txt"}


@pytest.mark.parametrize(
    ("config", "environment", "message"),
    [
        ({"rtol": -1.0}, {}, "rtol: Input should be greater than or equal to 0"),
        ({}, {"PUDL_DIFF_RUN": "perhaps"}, "PUDL_DIFF_RUN: 'perhaps' is not true or false"),
        (
            {},
            {"PUDL_DIFF_SCRATCH": "/no/such/directory"},
            "PUDL_DIFF_SCRATCH names /no/such/directory",
        ),
    ],
)
def test_asset_fails_only_checks_on_invalid_setting(
    build_environment, run_nightly_job, monkeypatch, config, environment, message
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    run = run_nightly_job(**config)
    assert (run.succeeded, run.check_results) == (True, (False, False))
    assert message in run.checks[COMPLETED].description
    assert not build_environment.report_root.exists()


class TestStaleReports:
    def test_plan_deletes_stale_reports_and_preserves_other_files(
        self, build_environment, run_nightly_job
    ):
        run_nightly_job()
        notes = build_environment.report_root / VS_STABLE / "notes.txt"
        notes.write_text("user file")
        shutil.copytree(
            build_environment.report_root / VS_NIGHTLY, build_environment.report_root / "kept"
        )
        write_build(build_environment.parquet, "nightly-2026-09-17")

        run = run_nightly_job(baselines="nightly")

        assert set(build_environment.read_reports()) == {
            "kept",
            "nightly-2026-09-15-vs-nightly-2026-09-17",
        }
        (archive_path,) = read_files(build_environment.report_root / VS_NIGHTLY)
        assert archive_path.startswith("pudl_diff_details/history_archive/")
        assert list(notes.parent.iterdir()) == [notes]
        assert f"Removed {VS_STABLE}" in run.log

    def test_plan_preserves_report_until_table_is_rebuilt(self, build_environment, run_nightly_job):
        run_nightly_job(baselines="stable")
        run_nightly_job(baselines="nightly")
        assert set(build_environment.read_reports()) == {VS_NIGHTLY, VS_STABLE}
        write_build(build_environment.parquet, TAG, ONE_EDIT, descriptor=None)
        run_nightly_job(baselines="nightly")
        assert set(build_environment.read_reports()) == {VS_NIGHTLY}

    def test_plan_names_undeletable_report(self, build_environment, run_nightly_job):
        stale_report = ReportDirectory(
            Root.at(build_environment.report_root / "a-vs-b"), producer="asset"
        )
        with stale_report.acquire_lock():
            stale_report.clear_previous_run()
            run = run_nightly_job(baselines="nightly")
        assert run.check_results == (False, True)
        assert "An earlier report may remain" in run.checks[COMPLETED].description

    def test_plan_preserves_reports_in_custom_report_root(
        self, build_environment, run_nightly_job, tmp_path
    ):
        for tag in (TAG, "nightly-2026-09-17"):
            write_build(build_environment.parquet, tag)
            run_nightly_job(baselines="nightly", report_root=str(tmp_path / "archive"))
        assert len(list(tmp_path.glob("archive/*/pudl_diff_report.json"))) == 2


class TestDatapackage:
    def test_asset_preserves_existing_descriptor(self, build_environment, run_nightly_job):
        descriptor = build_environment.parquet / "datapackage.json"
        before = descriptor.stat().st_mtime_ns
        assert (
            run_nightly_job(run=False).materialized["pudl_datapackage"]["generated"].value is False
        )
        assert descriptor.stat().st_mtime_ns == before

    def test_asset_generates_marked_descriptor(
        self, build_environment, run_nightly_job, monkeypatch
    ):
        monkeypatch.delenv("GIT_TAG")
        descriptor = build_environment.parquet / "datapackage.json"
        descriptor.unlink()
        (build_environment.parquet / "fuels.parquet").unlink()
        assert run_nightly_job().check_results == (True, True)
        assert json.loads(descriptor.read_text())["generated_by_pudl_diff"] is True
        report = build_environment.read_reports()["nightly-2026-09-15-vs-local"]
        assert (report.unbuilt_tables, report.tables["plants"].key_columns) == (["fuels"], ["id"])

    def test_asset_names_invalid_descriptor(self, build_environment, run_nightly_job):
        (build_environment.parquet / "datapackage.json").write_text("{")
        run = run_nightly_job()
        [failure] = run.get_events("STEP_FAILURE")
        assert "datapackage.json: Invalid JSON" in failure.event_specific_data.error.message


class TestHostProject:
    def test_asset_runs_after_host_asset_without_blocking(self, build_environment):
        shutil.rmtree(build_environment.output)
        run = execute_in_process(
            host_project.defs.resolve_job_def("etl"), build_asset_config(run=True)
        )
        assert (run.succeeded, run.check_results) == (True, (True, False))
        assert list(run.materialized) == ["pudl_datapackage", "pudl_diff", "downstream_asset"]
        assert "nightly: " in run.checks[UNCHANGED].description
        assert build_environment.read_reports()[VS_STABLE].is_identical

    def test_asset_is_disabled_by_default(self, build_environment):
        run = execute_in_process(host_project.defs.resolve_job_def("etl"))
        assert run.succeeded
        assert "pudl_diff" not in run.materialized
        assert "nothing enabled it" in run.log

    def test_asset_selected_alone_finds_origin_in_host_graph(self, build_environment):
        build_directories = build_environment.public / "nightly", build_environment.parquet
        for directory, value in zip(build_directories, (17, 42), strict=True):
            write_build(directory, TAG, {"plants": [1, 2, value], "fuels": [1, 2, value]})
        run = execute_in_process(
            host_project.defs.resolve_job_def("etl"),
            build_asset_config(baselines="nightly"),
            asset_selection=[dg.AssetKey("pudl_diff")],
        )
        [report] = build_environment.read_reports().values()
        assert report.lineage == {"_merged": ["plants"], "fuels": ["_merged"], "plants": []}
        [group] = run.materialized["pudl_diff"]["nightly/grouped_changes"].records
        assert (group.data["inferred_origins"], group.data["tables"]) == ("plants", "plants, fuels")

    def test_asset_depends_only_on_descriptor(self):
        asset = host_project.defs.resolve_assets_def("pudl_diff")
        assert asset.dependency_keys == {dg.AssetKey("pudl_datapackage")}
