"""The public form of messages and reports."""

import pytest
from support.tables import write_dataset

from pudl_diff import compare_datasets
from pudl_diff.report_directory.redaction import redact_report, redact_text


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/data/my build doesn't exist", "<build> doesn't exist"),
        ("Can't read /data/my build/a b/t.parquet: I/O", "Can't read <build>/a b/t.parquet: I/O"),
        ("Can't list /data/my build: I/O error", "Can't list <build>: I/O error"),
        ("No history in /home/My Projects/jo's review/x", "No history in <local path>"),
        ("Can't read '/data/my build copy/secret'", "Can't read '<local path>"),
        ("Can't read /data/my build.old/t.parquet", "Can't read <local path>"),
        ("A link to file:///home/a b/c", "A link to <local path>"),
        ("A link to /secret", "A link to <local path>"),
        (
            "s3://bucket/data/my build/t is in USD / MWh",
            "s3://bucket/data/my build/t is in USD / MWh",
        ),
    ],
)
def test_message_is_public_up_to_its_first_unknown_path(message, expected):
    assert redact_text(message, {"/data/my build": "<build>"}) == expected


def test_public_report_has_no_part_of_any_local_directory(tmp_path):
    left, right = (
        write_dataset(tmp_path / f"private {side}", {"t": {"id": [value]}}, {}, id=side)
        for value, side in enumerate(["old", "new"])
    )
    (right / "broken.parquet").symlink_to(tmp_path / "private target/t.parquet")
    with compare_datasets(left, right, history=f"{right} private") as diff:
        assert diff.report.history.warnings
        report = redact_report(diff.report)
    assert "private" not in report.model_dump_json()
    assert report.tables["t"].left_table_path == "<local baseline>/t.parquet"
