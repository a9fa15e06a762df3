"""Synchronizing a prefix's reports and archive with a local directory's, safely if interrupted.

A directory with a JSON report is always complete: that file is written last and deleted first.
The remaining work is computed from the prefix alone, so a rerun completes an interrupted run.
Only files that a run or a deploy wrote are replaced or deleted. While manifests are incomplete, a
journal in the prefix lists those files.

Nothing locks a prefix. Instead, after its last write, each deploy deletes any JSON report whose
files it or another deploy has changed. Of two overlapping deploys, the one that writes last sees
the other's writes.
"""

import filecmp
import json
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path

from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import (
    TEMPORARY_DIRECTORY,
    get_report_directory_name,
    get_report_json_path,
    list_complete_reports,
    list_report_files,
    select_generated_files,
)
from pudl_diff.errors import DeployError, PudlDiffError, ReportError
from pudl_diff.report_directory.layout import ARCHIVE_NAME, REPORTS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.concurrency import iter_concurrently, map_concurrently


@dataclass(frozen=True)
class ReportSync:
    """Copies a local directory's finished reports, their index and their archive to one prefix."""

    source: Root
    target: Root
    log: Callable[[str], None]
    dry_run: bool = False
    index_files: Mapping[str, Path] = field(default_factory=dict)
    """The local path of each index file, by its path in the target."""
    _verified_versions: dict[str, str] = field(default_factory=dict, init=False)
    """The version of each target file at the time when it was found equal to its source."""
    _modified_names: set[str] = field(default_factory=set, init=False)
    """The target files that this sync copied or deleted."""

    def run(self, preserved_reports: Collection[str] = ()) -> None:
        """Copy the files that differ, then delete the outdated ones.

        Args:
            preserved_reports: The report directories of the target to leave unchanged.

        Raises:
            DeployError: A copy would replace a file that no run wrote, a copy failed
                verification, or another deploy changed a copied file.
            DatasetError: A storage call failed.
        """
        source_files = list_report_files(self.source)
        reports = {*list_complete_reports(source_files)} - {*preserved_reports}
        expected_files = {
            name for name in source_files if get_report_directory_name(name) in reports
        } | self.index_files.keys()
        target_files = {
            name
            for name in list_report_files(self.target)
            if get_report_directory_name(name) not in preserved_reports
        }
        if self.source.stat(ARCHIVE_NAME):
            if not self.target.has_entry(ARCHIVE_NAME):
                expected_files.add(ARCHIVE_NAME)
            elif not preserved_reports:
                expected_files.add(ARCHIVE_NAME)
                target_files.add(ARCHIVE_NAME)
        candidates = sorted(expected_files & target_files)
        differing_files = expected_files - self._filter_files(
            partial(self._verify_file, allow_download=False), candidates
        )
        outdated_files = self._select_outdated_files(target_files, expected_files, differing_files)
        json_paths = {
            get_report_json_path(directory)
            for directory in list_complete_reports(expected_files | target_files)
        }
        modified_json_paths = {
            get_report_json_path(directory)
            for name in differing_files
            if (directory := get_report_directory_name(name))
        }
        superseded_json_paths = {
            name for name in modified_json_paths & target_files if not self._is_same_run(name)
        }
        temporary_files = {n for n in outdated_files if n.startswith(f"{TEMPORARY_DIRECTORY}/")}
        journal_path = f"{TEMPORARY_DIRECTORY}/{uuid.uuid4().hex}.json"
        pending_files = differing_files | outdated_files - temporary_files
        index_paths = {*self.index_files}

        self._write_journal(journal_path, pending_files)
        try:
            self._apply_to_files("delete", self._delete_file, superseded_json_paths)
            self._apply_to_files(
                "copy", self._copy_file, differing_files - json_paths - index_paths - {ARCHIVE_NAME}
            )
            self._require_unchanged(expected_files - json_paths)
            self._apply_to_files("copy", self._copy_file, differing_files & {ARCHIVE_NAME})
            self._apply_to_files(
                "copy", self._copy_file, differing_files & json_paths | superseded_json_paths
            )
            self._apply_to_files("copy", self._copy_file, differing_files & index_paths)
            self._apply_to_files("delete", self._delete_file, outdated_files & json_paths)
            self._apply_to_files(
                "delete", self._delete_file, outdated_files - json_paths - temporary_files
            )
            self._apply_to_files("delete", self._delete_file, temporary_files)
            self._require_unchanged(expected_files)
        except PudlDiffError:
            with suppress(PudlDiffError):  # it would mask the deploy's error
                self._retract_incomplete_reports(expected_files)
                self._write_journal(journal_path, pending_files)  # another deploy may delete it
            raise
        if not self.dry_run:
            self._retract_incomplete_reports(expected_files)
            if pending_files:
                self.target.delete(journal_path)
            for directory in {
                TEMPORARY_DIRECTORY,
                *("/".join(n.split("/")[:2]) for n in outdated_files),
            }:
                self.target.remove_empty_directories(directory)
            if not self.target.list_directory(REPORTS_DIRECTORY).subdirectories:
                self.target.remove_empty_directories(REPORTS_DIRECTORY)

    def _select_outdated_files(
        self, target_files: set[str], expected_files: set[str], differing_files: set[str]
    ) -> set[str]:
        """Return the files to delete, or raise `DeployError` if one to replace is not generated."""
        surplus_files, replaced_files = (
            target_files - expected_files,
            target_files & differing_files,
        )
        if not (surplus_files or replaced_files):
            return set()
        candidates = target_files - ({ARCHIVE_NAME} - replaced_files)
        generated_files = select_generated_files(self.target, candidates)
        for name in sorted(replaced_files - generated_files):
            if not self._verify_by_download(name):
                raise DeployError(
                    f"Can't replace {self.target / name}, which no run or deploy recorded as its "
                    "own file: move or delete it"
                )
        for name in sorted(surplus_files - generated_files):
            self.log(f"Keeping {self.target / name}, which no run recorded as its own file")
        return surplus_files & generated_files

    def _write_journal(self, journal_path: str, names: set[str]) -> None:
        if names and not self.dry_run:
            self.target.write_atomically(
                journal_path,
                json.dumps(sorted(names)).encode(),
                temporary_name=_generate_temporary_name(),
            )

    def _get_source_path(self, name: str) -> Path:
        return self.index_files.get(name) or self.source.get_path(name)

    def _require_unchanged(self, names: set[str]) -> None:
        if changed_names := self._find_changed_files(names):
            raise DeployError(
                f"Another deploy replaced or deleted {self.target / min(changed_names)}. "
                "When it has finished, rerun the deploy of the latest build."
            )

    def _find_changed_files(self, names: set[str]) -> set[str]:
        """Return those of `names` that were verified earlier and now differ from their source."""

        def has_changed(name: str) -> bool:
            if not (target_file := self.target.stat(name)):
                return True
            is_same_version = target_file.version == self._verified_versions[name]
            return not (is_same_version or self._verify_file(name))

        verified_names = sorted(names & self._verified_versions.keys())
        return self._filter_files(has_changed, verified_names)

    def _filter_files(self, predicate: Callable[[str], bool], names: list[str]) -> set[str]:
        results = map_concurrently(predicate, names, self.target.store.limits.report_files)
        return set(compress(names, results))

    def _retract_incomplete_reports(self, source_names: set[str]) -> None:
        """Delete each JSON report whose directory may lack its files, or contain another run's."""
        for directory in sorted(
            {*filter(None, map(get_report_directory_name, self._modified_names | source_names))}
        ):
            json_path = get_report_json_path(directory)
            if not (target_file := self.target.stat(json_path)):
                continue
            names = {
                name
                for name in source_names
                if get_report_directory_name(name) == directory and name != json_path
            }
            changed_names = self._find_changed_files(names)
            is_unchanged = target_file.version == self._verified_versions.get(json_path)
            if json_path in source_names and (is_unchanged or self._is_same_run(json_path)):
                is_incomplete = bool(changed_names)
            else:  # another deploy's: incomplete if a modification by this one is still in effect
                is_incomplete = any(
                    not self.target.stat(name) or name in names - changed_names
                    for name in self._modified_names - {json_path}
                    if get_report_directory_name(name) == directory
                )
            if is_incomplete:
                self.target.delete(json_path)
                self.log(f"delete {self.target / json_path}, whose files another deploy changed")

    def _delete_file(self, name: str) -> None:
        self.target.delete(name)
        self._modified_names.add(name)
        self._verified_versions.pop(name, None)

    def _apply_to_files(
        self, operation: str, action: Callable[[str], None], names: Iterable[str]
    ) -> None:
        sorted_names = sorted(names)
        if self.dry_run:
            for name in sorted_names:
                self.log(f"would {operation} {self.target / name}")
            return
        worker_count = self.target.store.limits.report_files
        with closing(
            iter_concurrently(action, sorted_names, worker_count, drain_on_error=True)
        ) as results:
            for name, _ in zip(sorted_names, results, strict=True):
                self.log(f"{operation} {self.target / name}")

    def _copy_file(self, name: str) -> None:
        self.target.write_atomically(
            name, self._get_source_path(name), temporary_name=_generate_temporary_name()
        )
        self._modified_names.add(name)
        if not self._verify_file(name):
            self.target.delete(name)
            self._verified_versions[name] = ""
            raise DeployError(
                f"{self.target / name} was uploaded with the wrong size or checksum, "
                "or another deploy changed it"
            )

    def _verify_file(self, name: str, *, allow_download: bool = True) -> bool:
        """Return whether a target file equals its source, and if so record its version."""
        if not (target_file := self.target.stat(name)):
            return False
        is_equal = self.target.is_copy_of(target_file, self._get_source_path(name)) or (
            allow_download and self._verify_by_download(name)
        )
        if is_equal:
            self._verified_versions[name] = target_file.version
        return is_equal

    def _verify_by_download(self, name: str) -> bool:
        """Verify a file whose ETag is not a checksum, as under KMS encryption."""
        with create_scratch_directory() as scratch:
            self.target.download(name, copy := Path(scratch, "copy"))
            return filecmp.cmp(self._get_source_path(name), copy, shallow=False)

    def _is_same_run(self, json_path: str) -> bool:
        """If so, only the views differ, and the target may be the only copy: keep its JSON."""
        try:
            reports = [SavedReport.open(r / json_path).report for r in (self.target, self.source)]
        except ReportError:
            return False
        return len({report.run_id or report.created for report in reports}) == 1


def _generate_temporary_name() -> str:
    return f"{TEMPORARY_DIRECTORY}/{uuid.uuid4().hex}"
