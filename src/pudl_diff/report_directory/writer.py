"""Writing a report directory, which may contain unrelated files and those of earlier runs.

A run records each file's name in a journal before it writes the file, and deletes only recorded
names. The JSON report is written last, and is the first file that the next run deletes. The history
file is archived instead.
"""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pudl_diff.dataset_report.dataset import Producer, PudlDiffReport
from pudl_diff.dataset_report.table import RelativePath
from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DatasetError, ReportError, SettingsError, format_validation_error
from pudl_diff.report_directory.history_archive import archive_history_file, generate_archive_path
from pudl_diff.report_directory.layout import (
    DETAILS_DIRECTORY,
    HISTORY_PATH,
    JOURNAL_DIRECTORY,
    MANIFEST_PATH,
    RELEASE_NOTES,
    REPORT_JSON,
    REPORT_MARKDOWN,
    get_row_file_path,
    is_report_file,
    is_table_file,
)
from pudl_diff.utilities.concurrency import map_concurrently

type FileContents = Mapping[str, bytes | Path]


@dataclass(frozen=True)
class ReportDirectory:
    """One run's access to a report directory. Copies of it work from any process or machine.

    Methods raise `DatasetError` if a storage call fails.
    """

    root: Root
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    producer: Producer = "other"
    """Recorded in the run's marker file, because an unfinished report has no JSON."""

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory against other runs on this machine, if its store supports that.

        Raises:
            ReportError: Another run has the lock, or the directory can't be created.
        """
        with ExitStack() as stack:
            try:
                stack.enter_context(self.root.store.lock_directory(self.root.url))
            except BlockingIOError as error:
                raise ReportError(f"Another run is writing to {self.root}") from error
            except OSError as error:
                raise ReportError(f"Can't write to {self.root}: {error.strerror}") from error
            yield

    def list_previous_files(self) -> set[str]:
        """Return the relative paths of earlier runs' files: `clear_previous_run` deletes them."""
        return (
            self._read_recorded_names([*self._list_journal(), MANIFEST_PATH])
            | self._read_row_file_names()
        )

    def is_untracked_file(self, name: str) -> bool:
        """Return whether `name` exists and no run recorded it, so that no run may replace it."""
        return self._has_entry(name) and name not in self._read_recorded_names(
            [*self._list_journal(), MANIFEST_PATH]
        )

    def list_unfinished_producers(self) -> set[str]:
        """Return the producer of each unfinished run. Runs before format 1.3.0 recorded none."""
        markers = [
            name.removesuffix(".run") for name in self._list_journal() if name.endswith(".run")
        ]
        return {Path(name).suffix.removeprefix(".") for name in markers} - {""}

    def list_current_files(self) -> dict[str, FileMetadata]:
        """Return the existing files in the locations where a run writes, whoever wrote them."""
        return self.root.list_directory().files | self.root.walk(DETAILS_DIRECTORY)

    def clear_previous_run(self) -> None:
        """Delete the files of earlier runs, then take ownership. Deleting needs no free space."""
        journal_paths = [name for name in self._list_journal() if name != self._marker_path]
        recorded_names = self._read_recorded_names([*journal_paths, MANIFEST_PATH])
        if unrecorded_names := self._read_row_file_names() - recorded_names:
            # Format 1.1.0 lists its row files only in the JSON, which is deleted before them.
            journal_paths.append(self._append_journal_entry(unrecorded_names))
        # If the cleanup is interrupted, the marker identifies the producer of what remains.
        with suppress(DatasetError):  # the disk may be full until the cleanup has finished
            self.root.write(self._marker_path, b"")
        self._delete_files(name for name in journal_paths if name.endswith(".run"))
        self.root.delete(REPORT_JSON)
        self._delete_files((recorded_names | unrecorded_names) - {HISTORY_PATH})
        self.archive_history()
        self._delete_files([MANIFEST_PATH, *journal_paths])
        self.root.write(self._marker_path, b"")

    def archive_history(self) -> None:
        """Move any history file into the archive."""
        archive_path = generate_archive_path()
        self._require_inside(HISTORY_PATH)
        self._require_inside(archive_path)
        archive_history_file(self.root, archive_path)

    def reopen(self) -> None:
        """Make this run's report writable again, by deleting its JSON and views if it finished.

        Several processes may call this concurrently.

        Raises:
            ReportError: Another run has replaced the report, or it was deleted.
        """
        is_finished = self.root.stat(REPORT_JSON) is not None
        if is_finished and self._read_run_id() == self.run_id:
            self.root.write(self._marker_path, b"")
            self.root.delete(REPORT_JSON)
            recorded_names = self._read_recorded_names([MANIFEST_PATH]) - {HISTORY_PATH}
            self._delete_files(name for name in recorded_names if not is_table_file(name))
        self._require_ownership()

    def delete_files_except(self, names: Collection[str]) -> None:
        """Delete every file that this run has written, except `names`."""
        self._require_ownership()
        if other_names := self.list_current_files().keys() - names:
            self._delete_files(
                other_names & self._read_recorded_names([*self._list_journal(), MANIFEST_PATH])
            )

    def write_files(self, files: FileContents) -> None:
        """Add files, given as bytes or as scratch files that may be moved.

        Raises:
            ReportError: Another run owns the directory, a name is not that of a report file,
                or a file exists that no run wrote.
        """
        self._require_ownership()
        if invalid_names := [name for name in files if not is_report_file(name)]:
            raise ReportError(f"{invalid_names[0]} is not a valid name for a report file")
        existing_names = {name for name in files if self._has_entry(name)}
        if existing_names and (
            untracked_names := existing_names
            - self._read_recorded_names([*self._list_journal(), MANIFEST_PATH])
        ):
            raise ReportError(
                f"Can't write {self.root / min(untracked_names)}: the file exists and is not "
                f"listed in {MANIFEST_PATH}. Delete it or use another output directory."
            )
        self._append_journal_entry(files)
        try:
            map_concurrently(
                lambda name: self._write_file(name, files[name]),
                files,
                self.root.store.limits.report_files,
                drain_on_error=True,
            )
        except DatasetError:
            # On a full disk, a truncated file occupies the space that the error report needs.
            with suppress(DatasetError):
                self._delete_files(files)
            raise

    def commit_report(self, report: PudlDiffReport) -> None:
        """Write the JSON report, which marks the directory as complete.

        Raises:
            ReportError: Another run owns the directory.
        """
        self._require_ownership()
        journal_paths = self._write_manifest()
        text = report.model_dump_json(indent=2, ensure_ascii=True) + "\n"
        self.root.write_atomically(
            REPORT_JSON, text.encode(), temporary_name=self._generate_temporary_name()
        )
        self._delete_journal(journal_paths)

    def delete_report(self) -> None:
        """Delete every file that a run wrote except history, and the directory if it is empty."""
        with self.acquire_lock():
            self.clear_previous_run()
            self._delete_journal([self._marker_path])
        if not self.root.list_directory().subdirectories:
            self.root.remove_empty_directories()

    def add_files(self, files: FileContents) -> None:
        """Add views to a finished report."""
        with self.acquire_lock():
            self.root.write(self._marker_path, b"")
            try:
                self.write_files(files)
            finally:
                self._delete_journal(self._write_manifest())

    @property
    def _marker_path(self) -> str:
        return f"{JOURNAL_DIRECTORY}/{self.run_id}.{self.producer}.run"

    def _generate_temporary_name(self) -> str:
        return f"{JOURNAL_DIRECTORY}/{uuid.uuid4().hex}.partial"

    def _require_ownership(self) -> None:
        if not self.root.stat(self._marker_path):
            raise ReportError(f"Another run has taken over {self.root}, or it was deleted")

    def _read_run_id(self) -> str | None:
        try:
            return PudlDiffReport.model_validate_json(self.root.read(REPORT_JSON)).run_id
        except DatasetError:
            if self.root.stat(REPORT_JSON):
                raise
            return None  # a concurrent `reopen` deleted it
        except ValidationError:
            return None

    def _has_entry(self, name: str) -> bool:
        self._require_inside(name)
        return self.root.has_entry(name)

    def _require_inside(self, name: str) -> None:
        if not self.root.is_inside(name):
            raise ReportError(
                f"{self.root / name} resolves outside the report directory. "
                "Remove the symbolic link or use another output directory."
            )

    def _write_file(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, Path):
            self.root.move_file(content, name)
        else:
            self.root.write(name, content)

    def _append_journal_entry(self, names: Iterable[str]) -> str:
        entry_path = f"{JOURNAL_DIRECTORY}/{uuid.uuid4().hex}.json"
        self.root.write_atomically(
            entry_path,
            _get_name_list_adapter().dump_json(sorted(names), ensure_ascii=True),
            temporary_name=self._generate_temporary_name(),
        )
        return entry_path

    def _list_journal(self) -> list[str]:
        self._require_inside(self._marker_path)
        return list(self.root.list_directory(JOURNAL_DIRECTORY).files)

    def _write_manifest(self) -> list[str]:
        journal_paths = self._list_journal()
        names = sorted(
            self._read_recorded_names([*journal_paths, MANIFEST_PATH])
            & self.list_current_files().keys()
        )
        self.root.write_atomically(
            MANIFEST_PATH,
            _get_name_list_adapter().dump_json(names, ensure_ascii=True),
            temporary_name=self._generate_temporary_name(),
        )
        return journal_paths

    def _read_recorded_names(self, list_paths: Iterable[str]) -> set[str]:
        names = set()
        for list_path in list_paths:
            if list_path.endswith(".json") and self.root.stat(list_path):
                try:
                    names.update(_get_name_list_adapter().validate_json(self.root.read(list_path)))
                except ValidationError as error:
                    raise ReportError(
                        f"{self.root / list_path}: {format_validation_error(error)}"
                    ) from error
        return set(filter(is_report_file, names))

    def _read_row_file_names(self) -> set[str]:
        """Return the row files that the JSON lists. A format 1.1.0 report has no manifest."""
        if not self.root.stat(REPORT_JSON):
            return set()
        try:
            report = PudlDiffReport.model_validate_json(self.root.read(REPORT_JSON))
        except ValidationError as error:
            if self.root.stat(MANIFEST_PATH):
                return set()  # a run wrote it, and it has been damaged since
            raise ReportError(
                f"{self.root / REPORT_JSON} exists and is not a valid report "
                f"({format_validation_error(error)}). Delete it or use another output directory."
            ) from error
        files = [file.path for table in report.tables.values() for file in table.row_files]
        return set(filter(is_report_file, files))

    def _delete_files(self, names: Iterable[str]) -> None:
        for name in names:
            self._require_inside(name)
            self.root.delete(name)

    def _delete_journal(self, journal_paths: list[str]) -> None:
        self._delete_files(journal_paths)
        self.root.remove_empty_directories(DETAILS_DIRECTORY)


@cache
def _get_name_list_adapter() -> TypeAdapter[list[str]]:
    return TypeAdapter(list[RelativePath])


def list_dataset_files(dataset: Dataset) -> Iterator[Root]:
    """Yield the locations of the root, the descriptor and every table file of `dataset`."""
    yield dataset.root
    if dataset.descriptor_file:
        yield dataset.root / dataset.descriptor_file.name
    for table in dataset.tables.values():
        yield from (table.root / file.name for file in table.files)


def require_inputs_preserved(
    directory: ReportDirectory, inputs: Iterable[Root], table_names: Iterable[str] = ()
) -> None:
    """Raise `SettingsError` if a report on `table_names` would replace any of `inputs`."""
    names = {REPORT_JSON, REPORT_MARKDOWN, RELEASE_NOTES, MANIFEST_PATH}
    names |= directory.list_previous_files()
    for table_name in table_names:
        names |= {get_row_file_path(table_name, side) for side in ("left", "right")}
    output_urls = {
        directory.root.store.resolve_symlinks((directory.root / name).url) for name in names
    }
    for location in inputs:
        if location.store.resolve_symlinks(location.url) in output_urls:
            raise SettingsError(
                f"Writing a report to {directory.root} would overwrite or delete the input "
                f"{location}. Use another output directory."
            )
