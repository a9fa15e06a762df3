"""Classifying a file by its path, and indexing the recursive listing of a root."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote

from pudl_diff.datasets.root import FileMetadata, Root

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


def may_contain_parquet(file: FileMetadata) -> bool:
    """Whether `file` is named like Parquet, or is a dangling link that may be a directory's."""
    is_directory_link = file.dangling_target and "." not in get_basename(file.name)
    return is_parquet_like(file.name) or bool(is_directory_link)


def is_temporary(path: str) -> bool:
    """Whether `path` starts with a dot directory or a writer's staging directory."""
    directory = path.partition("/")[0]
    return directory == "_temporary" or (directory.startswith(".") and is_hidden(directory))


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


@dataclass(frozen=True)
class Inventory:
    """The files under a root, except report files and file system metadata."""

    files: dict[str, FileMetadata] = field(default_factory=dict)
    directories: dict[str, list[FileMetadata]] = field(default_factory=dict)
    """The files at any depth in each directory, sorted by path. The root is `""`."""
    table_formats: dict[str, str] = field(default_factory=dict)
    """The format of each directory that has a transaction log."""
    listing_errors: dict[str, str] = field(default_factory=dict)
    """The cause for each local subdirectory that can't be listed."""

    @classmethod
    def from_root(cls, root: Root) -> Self:
        """List `root`. A bucket takes one request for each 1,000 objects, at any depth."""
        listing = root.list_tree()
        files = listing.files
        directories: dict[str, list[FileMetadata]] = defaultdict(
            list, {directory: [] for directory in ("", *listing.subdirectories)}
        )
        report_files = find_report_files(files)
        parents = {ancestor for path in files for ancestor in list_ancestors(path)}
        files = {
            path: file
            for path, file in sorted(files.items())
            if path not in report_files
            and not get_basename(path).startswith("._")  # macOS extended attributes
            and not path.endswith("_$folder$")  # Hadoop's two kinds of directory marker
            and (file.size or path not in parents)
        }
        for path, file in files.items():
            for ancestor in list_ancestors(path):
                directories[ancestor].append(file)
        return cls(files, dict(directories), find_table_formats(files), listing.errors)

    def list_parts(self, directory: str, *, any_extension: bool = False) -> list[FileMetadata]:
        """Return the data files in `directory`. A Parquet suffix on it implies `any_extension`."""
        any_extension |= has_parquet_suffix(directory)
        return [
            file
            for file in self.directories.get(directory, [])
            if not is_hidden(file.name.removeprefix(directory))
            and (any_extension or may_contain_parquet(file))
        ]

    def is_single_table(self) -> bool:
        """Whether the root has only Spark part files or Hive partitions, or has a table log."""
        parts = [
            file
            for file in self.directories.get("", [])
            if may_contain_parquet(file) and not is_temporary(file.name)
        ]
        is_partitioned = bool(parts) and all(is_part_path(file.name) for file in parts)
        return is_partitioned or "" in self.table_formats
