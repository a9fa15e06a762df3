"""The name of every file and directory of a report. docs/report.md describes them."""

import hashlib
from urllib.parse import quote

from pudl_diff.dataset_report.table import TableDiffReport

REPORTS_DIRECTORY = "pudl_diff"
"""The parent of the report directories in a build or in a public prefix."""
ARCHIVE_NAME = "pudl_diff.zip"

REPORT_JSON = "pudl_diff_report.json"
REPORT_MARKDOWN = "pudl_diff_report.md"
RELEASE_NOTES = "pudl_diff_release_notes.md"
REPORT_SUMMARY = "pudl_diff_summary.txt"
REPORT_HTML = "pudl_diff_report.html"
DETAILS_DIRECTORY = "pudl_diff_details"
MANIFEST_PATH = f"{DETAILS_DIRECTORY}/files.json"
HISTORY_PATH = f"{DETAILS_DIRECTORY}/history.jsonl.zst"
FINGERPRINT_PATH = f"{DETAILS_DIRECTORY}/fingerprint.json"
JOURNAL_DIRECTORY = f"{DETAILS_DIRECTORY}/.unfinished"

_PROFILE_SUFFIX = ".profile.json"
_SAMPLE_SUFFIX = ".sample.parquet"
_PAIRS_SUFFIX = ".pairs.parquet"
_CROSSWALK_SUFFIX = ".crosswalk.parquet"
_MAX_STEM_BYTES = 180


def get_file_stem(table_name: str) -> str:
    """Return `table_name` as one path segment: escaped and shortened only if necessary."""
    stem = "".join(
        quote(char, safe="", errors="surrogateescape")
        if char in "/\\%:" or not char.isprintable()
        else char
        for char in table_name
    )
    if len(stem.encode()) <= _MAX_STEM_BYTES:
        return stem
    return f"{stem[: _MAX_STEM_BYTES // 5]}-{hashlib.sha256(stem.encode()).hexdigest()[:16]}"


def get_row_file_path(table_name: str, side: str) -> str:
    """Return the relative path of a table's row file for `side`, which is `left` or `right`."""
    return f"{get_file_stem(table_name)}_{side}_only.parquet"


def get_profile_path(table_name: str) -> str:
    """Return the relative path of a table's profile."""
    return f"{DETAILS_DIRECTORY}/{get_file_stem(table_name)}{_PROFILE_SUFFIX}"


def get_sample_path(table_name: str) -> str:
    """Return the relative path of a table's sample of differing rows."""
    return f"{DETAILS_DIRECTORY}/{get_file_stem(table_name)}{_SAMPLE_SUFFIX}"


def get_pairs_path(table_name: str) -> str:
    """Return the relative path of a table's inferred pairs of rows."""
    return f"{DETAILS_DIRECTORY}/{get_file_stem(table_name)}{_PAIRS_SUFFIX}"


def get_crosswalk_path(table_name: str) -> str:
    """Return the relative path of a table's crosswalk from old to new ids and labels."""
    return f"{DETAILS_DIRECTORY}/{get_file_stem(table_name)}{_CROSSWALK_SUFFIX}"


def list_table_files(table: TableDiffReport, *, include_optional: bool = True) -> list[str]:
    """Return the relative paths of a table's row files, profile and sample, if it has any.

    Args:
        include_optional: Also list the inferred pairs and the crosswalk, which few tables have.
    """
    names = [file.path for file in table.row_files]
    if table.profile_path:
        names.append(table.profile_path)
        if table.row_files:
            stem = table.profile_path.removesuffix(_PROFILE_SUFFIX)
            names.append(stem + _SAMPLE_SUFFIX)
            if include_optional:
                names += [stem + _PAIRS_SUFFIX, stem + _CROSSWALK_SUFFIX]
    return names


def is_table_file(name: str) -> bool:
    """Return whether the report file `name` is a row file, profile or sample, and not a view."""
    return name.endswith((".parquet", _PROFILE_SUFFIX))


def is_report_file(name: str) -> bool:
    """Return whether a manifest may list the relative path `name`."""
    is_row_file = "/" not in name and name.endswith(("_left_only.parquet", "_right_only.parquet"))
    return (
        is_row_file
        or name in (REPORT_MARKDOWN, RELEASE_NOTES, REPORT_SUMMARY, REPORT_HTML)
        or name.startswith(f"{DETAILS_DIRECTORY}/")
    )
