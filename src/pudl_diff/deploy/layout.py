"""Finding the report directories in a build or a public prefix, and the files that runs wrote."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DeployError, ReportError
from pudl_diff.report_directory.layout import (
    ARCHIVE_NAME,
    HISTORY_PATH,
    JOURNAL_DIRECTORY,
    MANIFEST_PATH,
    REPORT_JSON,
    REPORTS_DIRECTORY,
)
from pudl_diff.report_directory.writer import ReportDirectory
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.views.report_index import INDEX_FILES, is_generated_index_file

TEMPORARY_DIRECTORY = f"{REPORTS_DIRECTORY}/.interim"
"""Contains the journal and the partial files of each unfinished deploy."""

EMPTY_ARCHIVE_COMMENT = b"This build has no diff report."

_TEMPORARY_FILE_PATTERN = re.compile(rf"{re.escape(TEMPORARY_DIRECTORY)}/[0-9a-f]{{32}}(\.json)?")


def list_report_files(root: Root) -> dict[str, FileMetadata]:
    """Return every file under `pudl_diff/`, by path relative to `root`.

    Raises:
        DeployError: There is a symbolic link, through which unrelated files would be published
            or deleted.
    """
    directory = root / REPORTS_DIRECTORY
    if link := directory.store.find_symlink(directory.url):
        raise DeployError(
            f"{link} is a symbolic link, which may resolve outside {directory}: remove it"
        )
    return root.walk(REPORTS_DIRECTORY)


def get_report_directory_name(name: str) -> str | None:
    """Return the subdirectory of `pudl_diff/` that contains the file `name`, or None."""
    segments = name.split("/")
    return segments[1] if len(segments) > 2 else None


def get_report_json_path(directory: str) -> str:
    """Return the path of the file that marks a report directory as finished."""
    return f"{REPORTS_DIRECTORY}/{directory}/{REPORT_JSON}"


def list_complete_reports(names: Iterable[str]) -> list[str]:
    """Return the sorted names of the report directories whose JSON is in `names`."""
    return sorted(
        directory
        for name in names
        if (directory := get_report_directory_name(name))
        and name == get_report_json_path(directory)
    )


def select_generated_files(root: Root, names: Collection[str]) -> set[str]:
    """Return those of the existing files `names` that a run or a deploy wrote under `root`."""
    generated_names = set(filter(_TEMPORARY_FILE_PATTERN.fullmatch, names))
    for journal_path in [name for name in generated_names if name.endswith(".json")]:
        with suppress(ValidationError):
            generated_names |= TypeAdapter(set[str]).validate_json(root.read(journal_path))
    names_by_directory = defaultdict(set)
    for name in names:
        if directory := get_report_directory_name(name):
            prefix = f"{REPORTS_DIRECTORY}/{directory}"
            names_by_directory[prefix].add(name.removeprefix(f"{prefix}/"))
    for prefix, relative_names in names_by_directory.items():
        generated_names |= {f"{prefix}/{n}" for n in _list_run_files(root / prefix, relative_names)}
    generated_names |= {
        path
        for name in INDEX_FILES
        if (path := f"{REPORTS_DIRECTORY}/{name}") in names
        and is_generated_index_file(root / REPORTS_DIRECTORY, name)
    }
    if ARCHIVE_NAME in {*names} - generated_names and _is_generated_archive(root):
        generated_names.add(ARCHIVE_NAME)
    return generated_names & {*names}


def _list_run_files(directory: Root, names: set[str]) -> set[str]:
    journal_paths = {name for name in names if name.startswith(f"{JOURNAL_DIRECTORY}/")}
    try:
        recorded_names = ReportDirectory(directory).list_previous_files()
    except ReportError:  # an invalid manifest or JSON proves nothing
        return set()
    return {*recorded_names, *journal_paths, MANIFEST_PATH, HISTORY_PATH, REPORT_JSON}


def _is_generated_archive(root: Root) -> bool:
    """`StagingDirectory` leaves every member's timestamp at its default."""
    with create_scratch_directory() as scratch:
        root.download(ARCHIVE_NAME, path := Path(scratch, ARCHIVE_NAME))
        try:
            with zipfile.ZipFile(path) as archive:
                members, comment = archive.infolist(), archive.comment
        except zipfile.BadZipFile:
            return False
    if not members:
        return comment == EMPTY_ARCHIVE_COMMENT
    return all(
        member.filename.startswith(f"{REPORTS_DIRECTORY}/")
        and member.date_time == zipfile.ZipInfo().date_time
        for member in members
    )
