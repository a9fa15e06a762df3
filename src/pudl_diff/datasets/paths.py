"""Classifying a file by its path: its format, its Hive partition, and whether it is data."""

import re
from collections.abc import Collection
from urllib.parse import unquote

_PARQUET_SUFFIX = re.compile(r"\.(parquet|parq|pq)\Z", re.IGNORECASE)
_NONSTANDARD_NAME = re.compile(
    r".*\.(geoparquet|pqt|parquet\.(gzip|gz|snappy|zstd|zst|lz4|br|brotli|bz2))"
    r"|(part-\d+|\d{6,}_\d+)[^.]*",  # Hive and Athena write part files without an extension
    re.IGNORECASE,
)
_SIDECAR_SUFFIX = re.compile(r"\.(crc|crc32c?|md5|sha\d+|json)\Z", re.IGNORECASE)
_PART_FILE_NAME = re.compile(r"part[-.]([mr]-)?\d+")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMAT_LOGS = {
    "Delta": re.compile(r"(?:(.*?)/)?_delta_log/.*"),
    "Iceberg": re.compile(r"(?:(.*)/)?metadata/[^/]*\.metadata\.json(?:\.gz)?"),
    "Hudi": re.compile(r"(?:(.*?)/)?\.hoodie/.*"),
}
_REPORT_MARKER = re.compile(
    r"(.+?)/(?:pudl_diff_report\.json|pudl_diff_details/.*)"
    r"|((?:.*/)?pudl_diff/[^/]+-vs-[^/]+)/.*"  # the JSON is absent while a deploy copies it
)
_REPORT_FILE_NAME = re.compile(r".*(_(left|right)_only\.parquet|/pudl_diff_report\.(json|md|html))")


def get_basename(path: str) -> str:
    """Return the last segment of `path`."""
    return path.rpartition("/")[2]


def list_ancestors(path: str) -> list[str]:
    """Return the directories that contain `path`, innermost first. The root is `""`."""
    segments = path.split("/")
    return ["/".join(segments[:length]) for length in reversed(range(len(segments)))]


def has_parquet_suffix(path: str) -> bool:
    """Whether `path` ends in `.parquet`, `.parq` or `.pq`, in any letter case."""
    return bool(_PARQUET_SUFFIX.search(path))


def remove_parquet_suffix(path: str) -> str:
    """Return `path` without its Parquet extension, if it has one."""
    return _PARQUET_SUFFIX.sub("", path)


def has_archive_suffix(path: str) -> bool:
    """Whether `path` ends in `.zip`, in any letter case."""
    return path.lower().endswith(".zip")


def is_parquet_like(path: str) -> bool:
    """Whether `path` has a Parquet extension, or another name that Parquet writers use."""
    return has_parquet_suffix(path) or bool(_NONSTANDARD_NAME.fullmatch(get_basename(path)))


def has_inner_parquet_extension(path: str) -> bool:
    """Whether the base name contains `.parquet`, and is not that of a checksum or JSON file."""
    return ".parquet" in get_basename(path).lower() and not _SIDECAR_SUFFIX.search(path)


def is_hidden(relative_path: str) -> bool:
    """Whether a path in a table's directory is writer metadata, such as `_SUCCESS` or `.crc`."""
    return any(
        segment.startswith(("_", ".")) and "=" not in segment and not has_parquet_suffix(segment)
        for segment in relative_path.split("/")
    )


def is_part_path(relative_path: str) -> bool:
    """Whether a path is a Spark part file, or starts with a Hive partition directory."""
    first_segment, separator, _ = relative_path.partition("/")
    return "=" in first_segment[1:] if separator else bool(_PART_FILE_NAME.match(first_segment))


def parse_partition_values(path: str) -> list[tuple[str, str | None]]:
    """Return the column and value of each `column=value` directory in `path`."""
    # The default, errors="replace", would give different invalid bytes the same value.
    return [
        (
            unquote(column, errors="backslashreplace"),
            None if value == _HIVE_NULL else unquote(value, errors="backslashreplace"),
        )
        for column, separator, value in (name.partition("=") for name in path.split("/")[:-1])
        if column and separator
    ]


def find_table_formats(paths: Collection[str]) -> dict[str, str]:
    """Map each directory that has a transaction log to the name of its table format."""
    return {
        match[1] or "": table_format
        for table_format, pattern in _TABLE_FORMAT_LOGS.items()
        for match in filter(None, map(pattern.fullmatch, paths))
    }


def find_report_files(paths: Collection[str]) -> set[str]:
    """Return the files that reports consist of. Other files beside a report are data."""
    directories = {m[1] or m[2] for m in filter(None, map(_REPORT_MARKER.fullmatch, paths))}
    return {
        path
        for path in paths
        if "/pudl_diff_details/" in f"/{path}"
        or (path.rpartition("/")[0] in directories and _REPORT_FILE_NAME.fullmatch(path))
    }
