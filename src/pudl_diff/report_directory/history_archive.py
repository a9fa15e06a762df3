"""The history files that runs have replaced in a report directory.

No manifest lists them, so they are neither deleted nor copied with the report.
"""

import uuid
from compression import zstd
from contextlib import suppress
from pathlib import Path

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.report_directory.layout import DETAILS_DIRECTORY, HISTORY_PATH
from pudl_diff.storage.scratch import create_scratch_directory

ARCHIVE_DIRECTORY = f"{DETAILS_DIRECTORY}/history_archive"
HISTORY_SUFFIX = ".jsonl.zst"
HISTORY_HEADER = b'{"format":"pudl_diff_history","version":1}'

_MAX_EMPTY_FILE_BYTES = 100


def generate_archive_path() -> str:
    """Return an unused relative path in `ARCHIVE_DIRECTORY`."""
    return f"{ARCHIVE_DIRECTORY}/{uuid.uuid4().hex}{HISTORY_SUFFIX}"


def list_archived_files(root: Root) -> list[FileMetadata]:
    """Return the archived history files of the report directory `root`."""
    files = root.list_directory(ARCHIVE_DIRECTORY).files
    return [file for name, file in sorted(files.items()) if name.endswith(HISTORY_SUFFIX)]


def archive_history_file(root: Root, archive_path: str) -> None:
    """Move the history file, readable or not, to `archive_path`. Delete it if it has no entry."""
    if (file := root.stat(HISTORY_PATH)) is None:
        return
    if file.size > _MAX_EMPTY_FILE_BYTES or not _is_empty_history(root.read(file)):
        if local_path := root.find_local_path(HISTORY_PATH):
            root.move_file(local_path, archive_path)
        else:
            with create_scratch_directory() as scratch:
                root.download(file, download_path := Path(scratch, "history"))
                root.move_file(download_path, archive_path)
    root.delete(HISTORY_PATH)


def delete_archived_duplicates(root: Root) -> None:
    """Delete each archived file that is identical to the history file."""
    if current := root.stat(HISTORY_PATH):
        for file in list_archived_files(root):
            if file.size == current.size and root.read(file) == root.read(current):
                root.delete(file.name)


def _is_empty_history(content: bytes) -> bool:
    with suppress(zstd.ZstdError):
        return zstd.decompress(content) == HISTORY_HEADER + b"\n"
    return False
