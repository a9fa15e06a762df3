"""Three nightly builds and two releases, deployed in order with the default settings."""

import pytest
from support.pudl_deploys import (
    WRITES,
    add_report_to_build,
    list_published_reports,
    make_build,
    upload_data,
)

from pudl_diff.deploy.run import run_deploy
from pudl_diff.errors import DeployError

S3_ROOT = "s3://pudl.catalyst.coop"
BUILDS = [
    ("v2026.9.0", {}),
    ("nightly-2026-09-28", {"v2026.9.0": 1}),
    ("nightly-2026-09-29", {"nightly-2026-09-28": 1, "v2026.9.0": 2}),
    ("v2026.10.0", {"v2026.9.0": 3}),
    ("nightly-2026-10-01", {"nightly-2026-09-29": 2, "v2026.10.0": 1}),
]
"""Each build has one more row than the last. Its reports: rows added, by baseline."""


def is_deployed_file(name, prefixes):
    return any(
        name == f"{prefix}/pudl_diff.zip" or name.startswith(f"{prefix}/pudl_diff/")
        for prefix in prefixes
    )


def test_deploy_sequence_recovers_from_bucket_failures(public, gcs, tmp_path):
    builds = gcs.create_bucket("builds.catalyst.coop")
    for build_index, (tag, added_counts) in enumerate(BUILDS):
        build = make_build(tmp_path / tag, tag, 10 + build_index)
        is_release = tag.startswith("v")
        for baseline in [] if is_release else added_counts:
            source = f"{S3_ROOT}/{'stable' if baseline.startswith('v') else 'nightly'}"
            add_report_to_build(
                build, source, f"{baseline}-vs-{tag}", published_root=f"{builds}/{tag}/parquet"
            )
        outputs = gcs.upload(build, f"{builds}/{tag}")
        prefixes = [tag, "stable"] if is_release else ["nightly"]
        for url in public:
            for prefix in [*prefixes, *([] if is_release else ["eel-hole"])]:
                upload_data(build, f"{url}/{prefix}")
        original_files = {url: store.contents(url) for url, store in public.items()}

        (failing_url, failing_store), (healthy_url, healthy_store) = [*public.items()][
            :: 1 if build_index % 2 else -1
        ]
        failing_store.inject_fault(403, WRITES, after=build_index)
        with pytest.raises(DeployError, match=f"failed in 1 of 2 buckets. {failing_url}: Can't"):
            run_deploy(tag, "production", outputs=outputs)
        assert len(
            list_published_reports(healthy_store.contents(f"{healthy_url}/{prefixes[-1]}"))
        ) == len(added_counts)
        failing_store.clear_faults()
        result = run_deploy(tag, "production", outputs=outputs)

        assert result.destinations == [f"{url}/{p}" for url in public for p in prefixes]
        copies = [store.contents(f"{url}/{p}") for url, store in public.items() for p in prefixes]
        assert all(copy == copies[0] for copy in copies)
        reports = list_published_reports(copies[0])
        assert {name: report["summary"]["rows_added"] for name, report in reports.items()} == {
            f"{baseline}-vs-{tag}": row_count for baseline, row_count in added_counts.items()
        }
        for url, store in public.items():
            other_files = {
                n: d for n, d in store.contents(url).items() if not is_deployed_file(n, prefixes)
            }
            assert other_files == original_files[url]
        assert gcs.contents(outputs).keys() == {
            str(path.relative_to(build)) for path in build.rglob("*") if path.is_file()
        }

    for url, store in public.items():
        directory = f"{url}/v2026.10.0/pudl_diff/v2026.9.0-vs-v2026.10.0"
        assert store.content_type(f"{directory}/pudl_diff_report.json") == "application/json"
        assert store.content_type(f"{directory}/pudl_diff_report.html").startswith("text/html")
        (report,) = list_published_reports(store.contents(f"{url}/v2026.10.0")).values()
        assert report["left_dataset"]["root"] == f"{S3_ROOT}/v2026.9.0"
        assert report["right_dataset"]["root"] == f"{S3_ROOT}/v2026.10.0"
