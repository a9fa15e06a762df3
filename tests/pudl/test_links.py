"""Links to PUDL's commits and data dictionary."""

from support.report_fixtures import build_frames_report

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.pudl import links


def test_links_require_pudl_names_and_valid_commits(tmp_path):
    saved = build_frames_report(tmp_path, {"id": [1]}, {"id": [1]})
    left = DatasetInfo(root="a", git_sha="a" * 40)
    right = DatasetInfo(root="b", git_sha="b" * 40, git_tags=["v2026.5.0"])
    report = saved.report.model_copy(update={"left_dataset": left, "right_dataset": right})
    assert links.build_commit_range_link(report).url.endswith(
        f"/pudl/compare/{'a' * 40}...{'b' * 40}"
    )
    assert links.build_table_links(report, "core_eia__entity_plants")[0].url == (
        "https://docs.catalyst.coop/pudl/en/v2026.5.0/data_dictionaries/pudl_db.html"
        "#core-eia-entity-plants"
    )
    assert links.build_table_links(report, "my_table") == []
    assert links.build_commit_link(DatasetInfo(root="a", git_sha="../../elsewhere")) is None
    assert links.build_file_link("", "javascript:a#b").url == "./javascript%3Aa%23b"
